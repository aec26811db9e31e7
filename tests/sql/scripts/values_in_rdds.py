"""The Python values that each of Spark's types has in `df.rdd`."""

from pyspark.sql import SparkSession

spark = SparkSession.builder.master("local[2]").getOrCreate()
sc = spark.sparkContext

for columns in [
    "1y as a, 2s as b, 3 as c, 4l as d, cast(0.1 as float) as e, 0.5d as f, true as g, null as h",
    "'é' as text, x'0102' as data, 12.50 as price, date '2024-02-29' as day",
    "timestamp '2024-07-01 12:00:00' as summer, timestamp '2024-01-01 00:30:00.5' as winter",
    "timestamp_ntz '2024-07-01 12:00:00' as wall, interval 90 minutes as wait",
    "array(1, null) as list, named_struct('x', 1, 'y', array(named_struct('z', 'q'))) as record",
    "map('k', named_struct('v', 1)) as table, array(timestamp '2024-07-01 12:00:00') as moments, 7 as n",
]:
    rows = spark.sql(f"select {columns}").rdd
    print(rows.collect(), rows.map(lambda r: [type(value).__name__ for value in r]).first())
nested = spark.sql("select id, if(id = 1, null, named_struct('twice', id * 2)) as s from range(0, 3, 1, 1)")
print(nested.rdd.map(lambda r: r.s and r.s.twice + r["id"]).collect(), nested.rdd.first().asDict(True))
spark.stop()
