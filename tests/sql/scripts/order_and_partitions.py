"""What stays in order, and in its partition, on the way over and back."""

from pyspark.sql import SparkSession
from pyspark.sql import functions as F

spark = SparkSession.builder.master("local[2]").getOrCreate()
sc = spark.sparkContext

N = 400_000
frame = sc.range(N, numSlices=5).map(lambda i: (i, i * 7919 % N)).toDF(["i", "scrambled"])
print(frame.take(2), frame.rdd.keys().collect() == list(range(N)))
print(frame.orderBy(F.desc("scrambled")).rdd.values().collect() == list(range(N))[::-1])
frame.createOrReplaceTempView("t")
print(
    spark.sql("select scrambled from t order by 1")
    .rdd.zipWithIndex()
    .filter(lambda p: p[0][0] != p[1])
    .count()
)
print(frame.repartition(3).rdd.getNumPartitions(), frame.coalesce(1).rdd.getNumPartitions())
keyed = frame.select((F.col("i") % 10).alias("k"), "i").repartition(4, "k")
for grouped in keyed, keyed.sortWithinPartitions("k"):
    print(grouped.rdd.mapPartitions(lambda rows: {r.k for r in rows}).count())
print(spark.range(0, 10, 1, 3).rdd.map(lambda r: r.id).glom().collect())
print(spark.range(2).repartition(5).rdd.getNumPartitions(), frame.filter("i < 0").orderBy("i").rdd.collect())
print(sc.parallelize([(3,), (1,), (2,), (0,)], 4).sortBy(lambda r: -r[0]).toDF().filter("_1 > 0").collect())
spark.stop()
