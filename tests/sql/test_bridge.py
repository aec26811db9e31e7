import os
import subprocess
import sys
from pathlib import Path

import pytest

from colspark.core import sql_extra

HERE = Path(__file__).parent
pytestmark = pytest.mark.skipif(sql_extra.client_folder() is None, reason="needs the sql extra")


def test_mixed_scripts_print_what_they_do_on_pyspark(tmp_path):
    command = [sys.executable, "-m", "colspark", "run", HERE / "run_scripts.py", tmp_path]
    subprocess.run(
        command, cwd=tmp_path, env=os.environ | {"TZ": "America/New_York"}, timeout=600, check=True
    )
    for script in (HERE / "scripts").glob("*.py"):
        name = f"{script.stem}.txt"
        assert (tmp_path / name).read_text() == (HERE / "expected" / name).read_text(), name


def test_the_example():
    example = HERE.parents[1] / "examples" / "rdds_and_sql.py"
    done = subprocess.run([sys.executable, "-m", "colspark", "run", example], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.splitlines() == ["Kyoto 220000.0", "Lima 165000.0", "Oslo 110000.0"]


def test_sail_runs_on_loopback_from_the_first_dataframe_until_the_context_stops(run):
    source = """
        import os, socket, sys
        from colspark.sql import SparkSession

        spark = SparkSession.builder.config("spark.local.dir", "scratch").getOrCreate()
        spark.conf.set("spark.sql.ansi.enabled", False)
        print(spark.sparkContext.range(4).sum(), hasattr(spark, "_repr_html_"), "pyspark" in sys.modules)
        print(spark.sql("select cast('x' as int) as n").rdd.toDF("n int").collect())
        host, port = spark.client._builder.endpoint.split(":")
        print(host, socket.socket().connect_ex((host, int(port))) == 0)
        spark.sparkContext.stop()
        print(socket.socket().connect_ex((host, int(port))) == 0, os.listdir("scratch"))
        print(SparkSession.builder.getOrCreate().range(3).count())
    """
    assert run(source) == ["6 False False", "[Row(n=None)]", "127.0.0.1 True", "False []", "3"]


def test_tables_cross_and_udfs_run_without_python_rows(run):
    source = """
        from colspark.sql import Row, SparkSession, Window, functions as F
        from colspark.sql.types import *
        from colspark.errors import AnalysisException
        from colspark.dataframes import bound_call
        from colspark.sql._bridge import from_spark, to_spark
        import pyspark.sql

        to_spark.from_rows = from_spark.make_rows = bound_call.python_values = None
        spark = SparkSession.builder.config("colspark.compile", "require").getOrCreate()
        sc, N = spark.sparkContext, 100_000
        frame = sc.range(N).map(lambda i: Row(i=i, s=Row(x=i / 2), words=[str(i)], gap=i % 2 or None)).toDF()
        print(frame.rdd.map(lambda r: r.i + r.s.x + len(r.words) + (r.gap or 0)).sum() == 0.75 * N * (N + 1))
        print(sc.range(N).map(lambda i: f"{i},a".split(",")).toDF(["n", "s"]).count())
        halve = F.udf(lambda *row: row[0] / 2 if row[1] else 0, DoubleType())
        print(frame.agg(F.sum(halve("i", "gap"))).first()[0] == N * N / 8)
        print(sc.parallelize(frame.take(20)).map(lambda r: r.i).sum(), pyspark.sql.Row is Row)
    """
    assert run(source) == ["True", "100000", "True", "190 True"]


def test_a_udf_adds_to_accumulators_and_leaves_the_scripts_classes_alone(run):
    source = """
        from pyspark.sql import SparkSession, functions as F

        factor = 2

        class Scale:
            def of(self, n):
                return n * factor

        spark = SparkSession.builder.getOrCreate()
        print(spark.range(2, 3).select(F.udf(lambda n: Scale().of(n), "int")("id")).first()[0])
        calls = spark.sparkContext.accumulator(0)
        spark.range(5).select(F.udf(lambda n: calls.add(1))("id")).collect()
        print(calls.value)
        factor = 3
        print(Scale().of(2))
        for line in "from pyspark.ml import Pipeline", "import pyspark.mllib.clustering":
            try:
                exec(line)
            except ImportError as error:
                print("colspark does not offer" in str(error))
    """
    assert run(source, "colspark", "run") == ["4", "5", "6", "True", "True"]


def test_on_a_cluster(run):
    source = """
        from pyspark.sql import SparkSession

        spark = SparkSession.builder.master("local-cluster[1,2,1024]").getOrCreate()
        frame = spark.sparkContext.range(200_000, numSlices=3).map(lambda i: (i, {"k": i})).toDF(["i", "m"])
        print(frame.select("i").rdd.map(lambda r: r.i).collect() == list(range(200_000)))
        print(frame.limit(2).rdd.map(lambda r: r.m).collect())
    """
    assert run(source, "colspark", "run") == ["True", "[{'k': 0}, {'k': 1}]"]


def test_a_program_without_a_file():
    program = """
import sys
from colspark.sql import SparkSession, functions

numbers = SparkSession.builder.master("local[1]").getOrCreate().range(5)
print(numbers.select(functions.sum("id")).first()[0], hasattr(sys, "ps1"))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout.split() == ["10", "False"], done.stderr
