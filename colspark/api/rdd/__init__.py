"""`RDD`. `rdd.py` lists its methods, which are written as functions in one module per topic."""
