"""A script of the days before SparkSession."""

from pyspark import SparkConf, SparkContext
from pyspark.sql import Row, SQLContext

sc = SparkContext(conf=SparkConf().setMaster("local[2]").set("spark.sql.ansi.enabled", "false"))
sql = SQLContext(sc)
spark = sql.sparkSession
Sale = Row("shop", "amount")
sales = (
    sc.parallelize(["a,1", "b,5", "a,3"])
    .map(lambda line: line.split(","))
    .map(lambda p: Sale(p[0], int(p[1])))
)
sql.registerDataFrameAsTable(sql.createDataFrame(sales), "sales")
totals = sql.sql("select shop, sum(amount) from sales group by shop order by shop")
print(totals.columns, totals.rdd.map(tuple).collect(), sql.tableNames(), sales.toDF().count())
print(sql.getConf("spark.sql.ansi.enabled"), sql.sql("select cast('x' as int) as n").collect())
spark.stop()
