"""What `asv run` tracks from commit to commit. COLSPARK_BENCHMARK_SCALE multiplies the workloads' rows."""

import os
import subprocess
import sys
import tempfile
import timeit
from operator import add

import numpy as np
import pyarrow as pa

import colspark

from . import engines, inputs

SCALE = float(os.environ.get("COLSPARK_BENCHMARK_SCALE", "1"))
CORES = 2

TEN_ROW_JOB = """
from colspark import SparkContext
with SparkContext("local[2]") as sc:
    sc.parallelize([(i % 3, i) for i in range(10)]).reduceByKey(lambda a, b: a + b).collect()
"""
COMPILED_JOB = """
from colspark import SparkContext
with SparkContext("local[2]") as sc:
    sc.range(100_000).map(lambda x: (x % 100, x * 0.5)).reduceByKey(lambda a, b: a + b).collect()
"""


class Workloads:
    """Warm runs of the race's workloads and of their variants. Peak memory includes the loaded input."""

    params = list(engines.ALL_WORKLOADS)
    param_names = ["workload"]
    number, repeat, rounds, warmup_time = 1, 3, 1, 0
    timeout = 900

    def setup_cache(self):
        # In a process of its own, so that generating the inputs counts towards no peak.
        for workload in engines.ALL_WORKLOADS.values():
            inputs.materialise(workload.inputs, SCALE)

    def setup(self, name):
        self.run = engines.prepare("colspark", engines.ALL_WORKLOADS[name], SCALE, CORES)
        self.run()

    def teardown(self, name):
        del self.run
        colspark.SparkContext.getOrCreate().stop()

    def time_run(self, name):
        self.run()

    def peakmem_run(self, name):
        self.run()


class StartUp:
    """Whole scripts, each in a new interpreter, with the kernel cache as an earlier run left it or empty."""

    scripts = {"import pyarrow": "import pyarrow", "ten rows": TEN_ROW_JOB, "compiled": COMPILED_JOB}
    params = [list(scripts), ["empty", "full"]]
    param_names = ["script", "cache"]
    number, repeat, rounds, warmup_time = 1, 3, 1, 0
    timeout = 300

    def setup(self, script, cache):
        self.folder = tempfile.TemporaryDirectory()
        if cache == "full":
            self.time_script(script, cache)

    def teardown(self, script, cache):
        self.folder.cleanup()

    def time_script(self, script, cache):
        env = os.environ | {"COLSPARK_CACHE_DIR": self.folder.name}
        subprocess.run([sys.executable, "-c", self.scripts[script]], env=env, check=True)


class Overhead:
    """What a job and a task cost when there is next to nothing to compute."""

    params = [f"local[{CORES}]", f"local-cluster[{CORES},1,2048]"]
    param_names = ["master"]
    repeat, rounds = 5, 1

    def setup(self, master):
        self.sc = colspark.SparkContext(master)
        self.time_ten_row_job(master)

    def teardown(self, master):
        self.sc.stop()

    def time_ten_row_job(self, master):
        self.sc.parallelize([(i % 3, i) for i in range(10)]).reduceByKey(add).collect()

    def time_a_thousand_empty_tasks(self, master):
        self.sc.parallelize([], 1000).collect()

    def time_a_thousand_python_worker_tasks(self, master):
        self.sc.parallelize(range(1000), 1000).map(lambda _: os.getpid()).collect()

    def time_shuffle_of_200_by_200_partitions(self, master):
        self.sc.range(10_000, numSlices=200).map(lambda x: (x, x)).reduceByKey(add, 200).count()


def best_time(function):
    return min(timeit.repeat(function, number=1, repeat=5))


class OddRows:
    """What each row adds whose square overflows 64 bits, when one in a thousand does."""

    jobs = {
        "sum": lambda rows: rows.map(lambda r: r[1] * r[1]).sum(),
        "reduce": lambda rows: rows.map(lambda r: r[1] * r[1]).reduce(add),
        "float sum": lambda rows: rows.map(lambda r: r[1] * r[1] * 0.5).sum(),
        "by key": lambda rows: rows.mapValues(lambda x: x * x % 1000).reduceByKey(add).collect(),
        "long totals by key": lambda rows: rows.mapValues(lambda x: x * x).reduceByKey(add).collect(),
        "cache": lambda rows: rows.map(lambda r: r[1] * r[1]).cache().count(),
    }
    params = list(jobs)
    param_names = ["job"]
    unit = "microseconds"

    def track_cost_of_a_row(self, job):
        numbers = np.arange(4_000_000)
        is_odd = numbers % 1000 == 500
        with colspark.SparkContext(f"local[{CORES}]") as sc:

            def seconds(values):
                rows = sc.fromArrow(pa.table({"key": numbers % 97, "value": values}))
                return best_time(lambda: self.jobs[job](rows))

            added = seconds(np.where(is_odd, 2**40, numbers % 1000)) - seconds(numbers % 1000)
        return float(1e6 * added / is_odd.sum())


class PandasEngine:
    """A million rows through pandas' own engine and through colspark."""

    params = ["pandas", "colspark"]
    param_names = ["engine"]
    number, repeat, rounds, warmup_time = 1, 3, 1, 0
    timeout = 300

    def setup(self, engine):
        import pandas

        rng = np.random.default_rng(0)
        self.frame = pandas.DataFrame({"price": rng.random(10**6), "qty": rng.integers(-2, 50, 10**6)})
        self.engine = colspark if engine == "colspark" else None
        if self.engine:
            self.time_apply(engine)
            self.time_map(engine)

    def time_apply(self, engine):
        self.frame.apply(lambda r: r["price"] * r["qty"] if r["qty"] > 0 else 0.0, axis=1, engine=self.engine)

    def time_map(self, engine):
        self.frame["price"].map(lambda price: price * 1.2 + 1, engine=self.engine)
