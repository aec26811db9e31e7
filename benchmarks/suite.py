"""What `asv run` tracks from commit to commit. COLSPARK_BENCHMARK_SCALE multiplies the workloads' rows."""

import os
import subprocess
import sys
import tempfile
from operator import add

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

    def setup(self):
        self.sc = colspark.SparkContext(f"local[{CORES}]")
        self.time_ten_row_job()

    def teardown(self):
        self.sc.stop()

    def time_ten_row_job(self):
        self.sc.parallelize([(i % 3, i) for i in range(10)]).reduceByKey(add).collect()

    def time_a_thousand_empty_tasks(self):
        self.sc.parallelize([], 1000).collect()

    def time_a_thousand_python_worker_tasks(self):
        self.sc.parallelize(range(1000), 1000).map(lambda _: os.getpid()).collect()

    def time_shuffle_of_200_by_200_partitions(self):
        self.sc.range(10_000, numSlices=200).map(lambda x: (x, x)).reduceByKey(add, 200).count()
