"""An unchanged PySpark script that parses with an RDD, adds up in SQL, and goes back to an RDD.

pip install '.[sql]'
colspark run examples/rdds_and_sql.py
"""

from pyspark.sql import Row, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import DoubleType

CITIES = ["Oslo", "Lima", "Kyoto"]


def parse(line):
    city, km = line.split(",")
    return Row(city=city, km=float(km))


@F.udf(DoubleType())
def fare(km):
    return 1.1 if km < 1 else 0.55 * (km + 2)


spark = SparkSession.builder.appName("fares").getOrCreate()
lines = spark.sparkContext.range(300_000).map(lambda i: f"{CITIES[i % 3]},{i % 3}")

trips = lines.map(parse).toDF()
trips.withColumn("fare", fare("km")).createOrReplaceTempView("trips")
totals = spark.sql("select city, sum(fare) as total from trips group by city order by total desc")

for line in totals.rdd.map(lambda r: f"{r.city} {r.total:.1f}").collect():
    print(line)
spark.stop()
