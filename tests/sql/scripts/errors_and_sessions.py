"""Exceptions that scripts catch, settings, and a second session."""

from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import DataFrame, Row, SparkSession
from pyspark.sql.utils import AnalysisException as OldName

spark = SparkSession.builder.master("local[2]").getOrCreate()
sc = spark.sparkContext

frame = sc.parallelize([Row(a=1)]).toDF()
print(isinstance(frame, DataFrame), isinstance(frame.first(), Row), SparkSession.getActiveSession() is spark)
for name, caught in [
    ("AnalysisException", AnalysisException),
    ("AnalysisException", OldName),
    ("PySparkException", PySparkException),
]:
    try:
        frame.select("absent").collect()
    except caught:
        print("caught", name)
frame.createOrReplaceTempView("mine")
print(spark.catalog.tableExists("mine"), spark.newSession().catalog.tableExists("mine"))
spark.conf.set("spark.sql.session.timeZone", "Asia/Tokyo")
print(spark.conf.get("spark.sql.session.timeZone"), spark.conf.get("spark.sql.absent", "default"))
noon = spark.sql("select timestamp '2024-01-01 12:00:00' as at")
print(noon.rdd.collect(), noon.rdd.toDF().selectExpr("cast(at as string) as text").collect())
spark.stop()
