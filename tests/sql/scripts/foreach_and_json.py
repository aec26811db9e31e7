"""A DataFrame's methods that need RDDs, and readers of an RDD of lines."""

import json

from pyspark.sql import SparkSession

spark = SparkSession.builder.master("local[2]").getOrCreate()
sc = spark.sparkContext

frame = spark.createDataFrame([(i, f"n{i}") for i in range(10)], ["i", "name"])
total, rows = sc.accumulator(0), sc.accumulator(0)
frame.foreach(lambda r: total.add(r.i))
frame.foreachPartition(lambda part: rows.add(sum(1 for _ in part)))
print(total.value, rows.value, frame.toJSON().map(json.loads).take(2), frame.rdd is frame.rdd)
spark.read.json(sc.parallelize(['{"b": {"c": "x"}, "a": 1}', '{"a": 2}'])).show()
print(spark.read.csv(sc.parallelize(["n,word", "1,oak", "2,ash"], 2), header=True).collect())
spark.stop()
