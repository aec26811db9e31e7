"""The names and types that rows of each kind give a DataFrame."""

from collections import namedtuple
from datetime import date, datetime
from decimal import Decimal

from pyspark.sql import Row, SparkSession

spark = SparkSession.builder.master("local[2]").getOrCreate()
sc = spark.sparkContext

Tree = namedtuple("Tree", "species height")


class Plot:
    def __init__(self, size, owner):
        self.size, self.owner = size, owner


for rows, names in [
    ([(1, "a", 2.5, True), (2, None, None, False)], None),
    ([(1, 2, 3)], ["only"]),
    ([["a", "b"], ["c", "d"]], ["x", "y"]),
    ([Row(b=1, a="x"), Row(b=None, a="y")], None),
    ([Tree("oak", 31)], ["renamed", "too"]),
    ([{"z": 1, "a": 2.0}, {"a": 3.0}], None),
    ([Plot(3, "Ann")], None),
    ([(None, 1), (None, 2), ("late", 3)], None),
    ([(date(2024, 2, 29), datetime(2024, 7, 1, 12, 30), Decimal("1.50"), b"ab")], None),
    ([([1, 2], {"k": 1.5}, (1, "s"), Row(x=[Row(y=1)]))], ["list", "map", "pair", "row"]),
    ([(1, 1.5, "s"), (2.5, 2, 7), (True, "x", False)], None),
    ([(1, 2)], ["same", "same"]),
]:
    frame = sc.parallelize(rows, 2).toDF(names)
    print(frame.schema.simpleString(), frame.collect(), frame.rdd.collect() == frame.collect())
print(sc.parallelize([(None,)] * 200 + [(1,)]).toDF(sampleRatio=1.0).dtypes)
spark.stop()
