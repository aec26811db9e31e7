"""Starts an engine and loads a workload's inputs into it: tables in memory, other files on disk."""

import os
import sys
from functools import partial

import pyarrow.parquet as pq

from . import dbbench, everyday, inputs, operators, tpch, variants, workloads

SUITES = {
    "race": workloads.WORKLOADS,
    "variants": variants.WORKLOADS,
    "operators": operators.WORKLOADS,
    "everyday": everyday.WORKLOADS,
    "dbbench": dbbench.WORKLOADS,
    "tpch": tpch.WORKLOADS,
}
ALL_WORKLOADS = {name: workload for suite in SUITES.values() for name, workload in suite.items()}
ENGINES = ("colspark", "polars", "duckdb", "numba", "pyspark")


def runs(engine, workload):
    return engine in ("colspark", "pyspark") or hasattr(workload, engine)


def prepare(engine, workload, scale, cores, master=None):
    """A function that builds the job anew, runs it and returns its answer."""
    paths = inputs.materialise(workload.inputs, scale)
    if engine == "colspark":
        return _colspark(workload, paths, master or f"local[{cores}]")
    return {"pyspark": _pyspark, "polars": _polars, "duckdb": _duckdb, "numba": _numba}[engine](
        workload, paths, cores
    )


def _rdds(paths, table, text, scan):
    def folder(path):
        return lambda name: scan(f"{path}/{name}.parquet")

    return [
        {".parquet": table, ".txt": text, ".pq": scan, "": folder}[path.suffix](str(path)) for path in paths
    ]


def _colspark(workload, paths, master):
    import cloudpickle

    from colspark import SparkContext

    # As in a script, whose functions travel whole. Python workers cannot import this package under asv.
    for module in (workloads, variants, operators, everyday, dbbench, tpch.programs):
        cloudpickle.register_pickle_by_value(module)
    sc = SparkContext(master, "race")
    return partial(
        workload.rdd,
        sc,
        *_rdds(paths, lambda path: sc.fromArrow(pq.read_table(path)), sc.textFile, sc.parquetFile),
    )


def _pyspark(workload, paths, cores):
    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
    from pyspark.sql import SparkSession

    settings = {"spark.ui.enabled": "false", "spark.driver.memory": "4g"}
    spark = SparkSession.builder.master(f"local[{cores}]").config(map=settings).getOrCreate()

    def scan(path):
        return spark.read.parquet(path).rdd

    def cached(path):
        # Tuples are quicker there than Rows.
        rows = scan(path) if getattr(workload, "reads_names", False) else scan(path).map(tuple)
        rows.cache().count()
        return rows

    return partial(workload.rdd, spark.sparkContext, *_rdds(paths, cached, spark.sparkContext.textFile, scan))


def _polars(workload, paths, cores):
    os.environ["POLARS_MAX_THREADS"] = str(cores)
    import polars

    loaded = [polars.read_parquet(path).lazy() if path.suffix == ".parquet" else str(path) for path in paths]
    return partial(workload.polars, polars, *loaded)


def _duckdb(workload, paths, cores):
    import duckdb

    db, files = duckdb.connect(config={"threads": cores}), []
    db.execute("set enable_progress_bar = false")
    for path in paths:
        if path.is_dir():
            for file in path.glob("*.parquet"):
                db.read_parquet(str(file)).create_view(file.stem)
        elif path.suffix == ".parquet":
            db.execute(f"create table {path.stem} as from read_parquet(?)", [str(path)])
        else:
            files.append(str(path))
    return partial(workload.duckdb, db, *files)


def _numba(workload, paths, cores):
    return partial(workload.numba, *([c.to_numpy() for c in pq.read_table(path).columns] for path in paths))
