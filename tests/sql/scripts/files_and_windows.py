"""Files that SQL writes and reads, a window, and a join with an RDD."""

from pyspark.sql import SparkSession, Window
from pyspark.sql.functions import col, desc, rank

spark = SparkSession.builder.master("local[2]").getOrCreate()
sc = spark.sparkContext

marks = (
    sc.range(30).map(lambda i: (f"class {i % 3}", f"pupil {i}", i * 37 % 101)).toDF(["form", "name", "mark"])
)
marks.write.mode("overwrite").parquet("marks")
marks.write.mode("overwrite").option("header", True).csv("marks.csv")
print(spark.read.csv("marks.csv", header=True, inferSchema=True).rdd.map(lambda r: r.mark).sum())
ranked = spark.read.parquet("marks").withColumn(
    "rank", rank().over(Window.partitionBy("form").orderBy(desc("mark")))
)
best = ranked.where(col("rank") == 1).rdd.map(lambda r: (r.form, r.name))
teachers = sc.parallelize([("class 0", "Ada"), ("class 2", "Bo")])
best.leftOuterJoin(teachers).sortByKey().toDF(["form", "people"]).show(truncate=False)
spark.stop()
