"""A loop that goes back and forth, with a cache and pandas at its ends."""

import pandas as pd
from pyspark import StorageLevel
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

spark = SparkSession.builder.master("local[2]").getOrCreate()
sc = spark.sparkContext

links = spark.createDataFrame(pd.DataFrame({"src": [0, 0, 1, 2, 3], "dst": [1, 2, 2, 0, 2]}))
links = links.join(links.groupBy("src").count(), "src").persist(StorageLevel.MEMORY_AND_DISK)
ranks = sc.range(4).map(lambda page: (page, 1.0))
for _ in range(3):
    shares = links.join(ranks.toDF(["src", "rank"]), "src").select("dst", F.col("rank") / F.col("count"))
    ranks = shares.rdd.reduceByKey(lambda a, b: a + b).mapValues(lambda r: round(0.15 + 0.85 * r, 6)).cache()
print(ranks.toDF(["page", "rank"]).orderBy("page").toPandas())
spark.stop()
