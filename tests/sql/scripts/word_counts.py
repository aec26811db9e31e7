"""Text to an RDD, counted there, and ranked in SQL."""

from pyspark.sql import SparkSession
from pyspark.sql import functions as F

spark = SparkSession.builder.master("local[2]").getOrCreate()
sc = spark.sparkContext

with open("poem.txt", "w") as file:
    file.write("the oak and the ash\nand the bonny ivy tree\n\nthe end\n")
lines = spark.read.text("poem.txt")
print(lines.rdd.take(2), lines.count(), lines.filter(F.col("value").contains("oak")).rdd.collect())
counts = lines.rdd.flatMap(lambda r: r.value.split()).map(lambda w: (w, 1)).reduceByKey(lambda a, b: a + b)
frame = counts.toDF(["word", "n"])
frame.printSchema()
frame.createOrReplaceTempView("counts")
spark.sql("select word, n from counts order by n desc, word limit 3").show()
print(frame.sparkSession is spark, frame.agg(F.sum("n")).first())
spark.stop()
