"""Schemas that the script gives, and rows that do not fit them."""

from pyspark.sql import SparkSession
from pyspark.sql.types import ArrayType, DoubleType, IntegerType, StringType, StructField, StructType

spark = SparkSession.builder.master("local[2]").getOrCreate()
sc = spark.sparkContext

schema = StructType(
    [
        StructField("name", StringType(), False),
        StructField("age", IntegerType()),
        StructField("scores", ArrayType(DoubleType())),
    ]
)
people = spark.createDataFrame(sc.parallelize([("Ann", 31, [1.5]), ("Bo", None, [])]), schema)
people.printSchema()
people.show()
print(spark.createDataFrame(sc.range(3), "int").collect(), sc.parallelize("ab").toDF(StringType()).collect())
print(sc.parallelize([(1, 0.1, 5)]).toDF("a tinyint, b float, c string").collect())
print(spark.createDataFrame(sc.emptyRDD(), schema).count(), sc.parallelize([]).toDF("a int").rdd.collect())
print(spark.createDataFrame(sc.parallelize([("x", 2**31, [1])]), schema, verifySchema=False).collect())
for rows, declared in [
    ([(None, 1, [])], schema),
    ([("x", 2**31, [])], schema),
    ([("x", "1", [])], schema),
    ([("x", 1, [1])], schema),
    ([("x", 1)], schema),
    ([1, 2], None),
    ([], None),
    ([(None,)], None),
    ([(1, 2), (1,)], None),
]:
    try:
        print(spark.createDataFrame(sc.parallelize(rows), declared).collect())
    except Exception:
        print("refused", rows)
spark.stop()
