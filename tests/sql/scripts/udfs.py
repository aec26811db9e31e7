"""Functions that compile, and some that do not, as udfs."""

from datetime import date, datetime

from pyspark.sql import Row, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, DoubleType, IntegerType, StringType

early = F.udf(lambda n: n / 2, IntegerType())

spark = SparkSession.builder.master("local[2]").getOrCreate()
sc = spark.sparkContext
rates = sc.broadcast({"Oslo": 2.5})


@F.udf("double")
def fare(km, city):
    return None if km is None else round(3 + km * rates.value.get(city, 2.0), 2)


rows = [(1, 4.0, "Oslo", datetime(2024, 7, 1, 23, 30), Row(x=1), {"a": 1}), (2, None, "Lima", None, None, {})]
trips = spark.createDataFrame(
    rows, "id int, km double, city string, at timestamp, s struct<x:int>, m map<string,int>"
)
for column in [
    fare("km", "city"),
    fare(city=F.lit("Rome"), km=F.col("km")),
    early("id"),
    F.udf(lambda n: n * 2)("id"),
    F.udf(lambda n: n > 1)("id"),
    F.udf(lambda km: km and km / 3)("km"),
    F.udf(lambda n: n if n > 1 else 0.5, DoubleType())("id"),
    F.udf(lambda n: n if n > 1 else 0.5, DoubleType(), useArrow=False)("id"),
    F.udf(lambda n: n * 2**31, IntegerType(), useArrow=False)("id"),
    F.udf(lambda city: list(city), ArrayType(StringType()))("city"),
    F.udf(lambda n, city: (n + 1, city.upper()), "n int, city string")("id", "city"),
    F.udf(lambda at: at and at.hour, "int")("at"),
    F.udf(lambda at: at and at.replace(month=1), "timestamp")("at"),
    F.udf(lambda n: date(2024, n, 1), "date")("id"),
    F.udf(lambda s, m: repr((s, m)))("s", "m"),
    F.udf(lambda city: {city: len(city)}, "map<string,int>")("city"),
    F.udf(lambda: 7, "int")(),
]:
    print([row.x for row in trips.select("id", column.alias("x")).orderBy("id").collect()])
print(trips.select(fare("km", "city")).columns)
spark.udf.register("letters", lambda city: len(city), "int")
spark.udf.register("fare", fare)
trips.createOrReplaceTempView("trips")
spark.sql("select letters(city) as n, fare(km, city) as fare from trips order by id").show()
try:
    trips.select(F.udf(lambda n: 1 // (n - 2), "int")("id")).collect()
except Exception as error:
    print("ZeroDivisionError" in str(error))
spark.stop()
