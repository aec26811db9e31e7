"""Starts an engine and loads a workload's inputs into it: tables in memory, text on disk."""

import os
import sys
from functools import partial

import pyarrow.parquet as pq

from . import inputs, variants, workloads

ALL_WORKLOADS = workloads.WORKLOADS | variants.VARIANTS
ENGINES = ("colspark", "polars", "duckdb", "numba", "pyspark")


def runs(engine, workload):
    if engine == "pyspark":
        # It has no RDD reader for Parquet.
        return not _takes_paths(workload)
    return engine == "colspark" or hasattr(workload, engine)


def prepare(engine, workload, scale, cores, master=None):
    """A function that builds the job anew, runs it and returns its answer."""
    paths = inputs.materialise(workload.inputs, scale)

    def load(table, text=str):
        if _takes_paths(workload):
            return [str(path) for path in paths.values()]
        return [table(path) if path.suffix == ".parquet" else text(str(path)) for path in paths.values()]

    if engine == "colspark":
        import cloudpickle

        from colspark import SparkContext

        # As in a script, whose functions travel whole. Python workers cannot import this package under asv.
        cloudpickle.register_pickle_by_value(workloads)
        sc = SparkContext(master or f"local[{cores}]", "race")
        return partial(workload.rdd, sc, *load(lambda path: sc.fromArrow(pq.read_table(path)), sc.textFile))
    if engine == "pyspark":
        os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
        from pyspark.sql import SparkSession

        settings = {"spark.ui.enabled": "false", "spark.driver.memory": "4g"}
        spark = SparkSession.builder.master(f"local[{cores}]").config(map=settings).getOrCreate()

        def cached(path):
            rdd = spark.read.parquet(str(path)).rdd.map(tuple).cache()
            rdd.count()
            return rdd

        return partial(workload.rdd, spark.sparkContext, *load(cached, spark.sparkContext.textFile))
    if engine == "polars":
        os.environ["POLARS_MAX_THREADS"] = str(cores)
        import polars

        return partial(workload.polars, polars, *load(lambda path: polars.read_parquet(path).lazy()))
    if engine == "duckdb":
        import duckdb

        db = duckdb.connect(config={"threads": cores})
        db.execute("set enable_progress_bar = false")

        def create_table(path):
            db.execute(f"create table {path.stem} as from read_parquet(?)", [str(path)])

        return partial(workload.duckdb, db, *filter(None, load(create_table)))
    return partial(workload.numba, *load(lambda path: [c.to_numpy() for c in pq.read_table(path).columns]))


def _takes_paths(workload):
    return getattr(workload, "takes_paths", False)
