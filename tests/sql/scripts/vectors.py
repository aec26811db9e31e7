"""MLlib's rows, and the small modules that libraries import."""

import pyspark.version
from pyspark import cloudpickle
from pyspark.mllib.linalg import SparseVector, Vectors
from pyspark.mllib.regression import LabeledPoint
from pyspark.sql import SparkSession

spark = SparkSession.builder.master("local[2]").getOrCreate()
sc = spark.sparkContext

frame = spark.createDataFrame([(1, 2.0, 3.0), (0, 4.0, 0.0)], "label int, x double, y double")
points = frame.rdd.map(lambda r: LabeledPoint(r.label, [r.x, r.y])).cache()
print(points.collect(), points.first(), points.map(lambda p: p.features).reduce(lambda a, b: a + b))
weights = SparseVector(2, {1: 2.0})
print(points.map(lambda p: (p.label, float(weights.dot(p.features)))).toDF().collect())
print(sc.range(2).map(lambda i: Vectors.sparse(3, [i], [1.0])).collect())
print(cloudpickle.loads(cloudpickle.dumps(lambda: 5))(), pyspark.version.__version__[:2])
spark.stop()
