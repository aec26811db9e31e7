"""Real worker processes on loopback. The tests share one cluster, which replaces the workers they kill."""

import os
import signal
import subprocess
import sys
import time
from collections import namedtuple
from operator import add

import numpy as np
import pytest

from colspark import BarrierTaskContext, SparkConf, SparkContext, SparkFiles, TaskContext
from colspark.core import events, shared
from colspark.core.errors import JobFailed


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("scratch")


@pytest.fixture(scope="module")
def cluster_context(scratch):
    settings = {
        "spark.local.dir": scratch,
        "spark.speculation": True,
        "spark.speculation.quantile": 0.5,
        # A worker that has just started can be slow, and must not lose its tasks to the other for that.
        "spark.speculation.minTaskRuntime": "1h",
        "spark.locality.wait": "60s",
    }
    with SparkContext("local-cluster[2,1,1024]", "test", conf=SparkConf().setAll(settings.items())) as sc:
        yield sc


@pytest.fixture
def sc(cluster_context, until):
    def is_whole():
        executors = cluster_context.statusTracker().getExecutorInfos()
        return [executor.numRunningTasks for executor in executors] == [0, 0]

    until(is_whole)
    return cluster_context


def workers(sc):
    return list(sc._jobs.driver._backend._cluster._workers)


def killer(sc, mark, partition):
    """A function for mapPartitionsWithIndex that kills the Dask worker under it, once, half way through."""
    psutil = pytest.importorskip("psutil")
    ours = {worker.pid for worker in workers(sc)}

    def pass_on(index, rows):
        for count, row in enumerate(rows):
            if index == partition and count == 5 and not mark.exists():
                mark.touch()
                executor = psutil.Process(os.getppid()).ppid()
                assert executor in ours
                os.kill(executor, signal.SIGKILL)
                time.sleep(60)
            yield row

    return pass_on


def pairs(sc):
    return sc.range(6000, numSlices=6).map(lambda x: (x % 100, x))


SUMS = [(key, sum(range(key, 6000, 100))) for key in range(100)]


def saved(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_kernels_run_and_shuffle_data_bypasses_the_driver(sc, hear, monkeypatch):
    from colspark.backends.dask import backend

    heard, sizes, read = hear(sc), [], backend._read_result
    monkeypatch.setattr(backend, "_read_result", lambda i, p: sizes.append(sum(map(len, p))) or read(i, p))
    rdd = sc.range(400_000, numSlices=4).map(lambda x: (x * 7, x)).partitionBy(4)
    assert rdd.values().sum() == sum(range(400_000))
    ended = [event for event in heard(events.TaskEnded) if event.outcome == "succeeded"]
    assert len({event.started.executor_id for event in ended}) == 2
    assert sum(event.metrics.rows_compiled for event in ended) >= 400_000
    assert sum(sizes) < 50_000


def test_broadcasts_closures_and_partitions_travel_once(sc, monkeypatch):
    asked, lookup = [], shared.lookup
    monkeypatch.setattr(shared, "lookup", lambda shared_id: asked.append(shared_id) or lookup(shared_id))
    table, captured = sc.broadcast({1: 10}), np.arange(100_000)
    rdd = sc.parallelize(np.arange(40_000), 4).map(lambda x: table.value.get(x, 0) + int(captured[x]))
    for _ in range(4):
        assert sum(rdd.collect()) == sum(range(40_000)) + 10
    assert asked and max(map(asked.count, asked)) <= 2


def test_errors_files_accumulators_and_barriers_cross_processes(sc, tmp_path):
    with pytest.raises(JobFailed, match="4 times") as caught:
        sc.range(1, numSlices=1).map(lambda x: 1 // x).collect()
    assert isinstance(caught.value.__cause__, ZeroDivisionError)
    (tmp_path / "note.txt").write_text("hello")
    sc.addFile(str(tmp_path / "note.txt"))
    total = sc.accumulator(0)

    def meet(rows):
        total.add(sum(rows))
        with open(SparkFiles.get("note.txt")) as note:
            yield BarrierTaskContext.get().allGather(note.read())

    assert sc.range(5, numSlices=2).barrier().mapPartitions(meet).collect() == [["hello", "hello"]] * 2
    assert total.value == 10


def test_straggler_is_overtaken_and_counts_once(sc, hear, tmp_path, monkeypatch):
    heard, total, tasks = hear(sc), sc.accumulator(0), sc._jobs.driver._loop.scheduler.tasks
    monkeypatch.setattr(tasks, "_speculation", tasks._speculation._replace(min_runtime=3))

    def dawdle(x):
        total.add(1)
        if x == 3 and TaskContext.get().attemptNumber() == 0:
            time.sleep(600)
        return x

    sc.range(4, numSlices=4).map(dawdle).saveAsTextFile(str(tmp_path / "out"))
    files = saved(tmp_path / "out")
    assert files.pop("_SUCCESS") == b"" and files == {f"part-0000{i}": b"%d\n" % i for i in range(4)}
    assert total.value == 4 and any(event.speculative for event in heard(events.TaskStarted))


def test_kernels_use_broadcasts_accumulators_and_named_tuples_of_the_driver(sc, hear):
    heard, rows = hear(sc), sc.accumulator(0)
    Sale = namedtuple("Sale", "item price")
    prices = sc.broadcast({item: item * 3 for item in range(50_000)})

    def sell(item):
        rows.add(1)
        return Sale(item, prices.value.get(item, -1))

    sales = sc.range(200_000, numSlices=4).map(sell).filter(lambda sale: sale.item % 49_999 == 0).collect()
    assert sales == [(0, 0), (49_999, 149_997), (99_998, -1), (149_997, -1), (199_996, -1)]
    assert {type(sale) for sale in sales} == {Sale} and rows.value == 200_000
    ended = [event for event in heard(events.TaskEnded) if event.outcome == "succeeded"]
    assert sum(event.metrics.rows_compiled for event in ended) == 200_000


@pytest.mark.parametrize("stage", ["map", "reduce"])
def test_worker_killed_mid_job_changes_no_saved_file(sc, hear, tmp_path, stage):
    heard, total = hear(sc), sc.accumulator(0)

    def job(in_map, in_reduce):
        counted = pairs(sc).map(lambda pair: total.add(1) or pair)
        return counted.mapPartitionsWithIndex(in_map).reduceByKey(add, 4).mapPartitionsWithIndex(in_reduce)

    def calm(index, rows):
        return rows

    job(calm, calm).saveAsTextFile(str(tmp_path / "calm"))
    kill = killer(sc, tmp_path / "killed", 3)
    rough = job(kill, calm) if stage == "map" else job(calm, kill)
    rough.saveAsTextFile(str(tmp_path / "rough"))
    assert len(heard(events.ExecutorRemoved)) == 1
    assert saved(tmp_path / "rough") == saved(tmp_path / "calm")
    assert sorted(rough.collect()) == SUMS and total.value == 12_000


def test_cached_blocks_draw_their_tasks_and_survive_a_killed_worker(sc, hear, until, tmp_path):
    heard = hear(sc)
    rdd = pairs(sc).reduceByKey(add, 4).cache()
    rdd.saveAsTextFile(str(tmp_path / "before"))
    assert len({event.executor_id for event in heard(events.BlockUpdated)}) == 2
    count = len(heard(events.TaskStarted))
    assert sorted(rdd.collect()) == SUMS
    assert {event.locality for event in heard(events.TaskStarted)[count:]} == {"PROCESS_LOCAL"}
    workers(sc)[0].kill()
    rdd.saveAsTextFile(str(tmp_path / "after"))
    until(lambda: heard(events.ExecutorRemoved))
    assert saved(tmp_path / "after") == saved(tmp_path / "before")
    assert sorted(rdd.collect()) == SUMS


def test_executors_delete_a_collected_shuffle(sc, scratch, until):
    def files():
        return {path for path in scratch.glob("*/shuffle/**/*") if path.is_file()}

    before = files()
    rdd = pairs(sc).partitionBy(2)
    rdd.count()
    new = files() - before
    assert new
    del rdd
    until(lambda: not new & files())


def test_no_process_or_file_outlives_a_killed_driver_without_a_main_guard(until, tmp_path):
    psutil = pytest.importorskip("psutil")
    (tmp_path / "job.py").write_text(
        "import sys, colspark\n"
        f"conf = colspark.SparkConf().set('spark.local.dir', {str(tmp_path / 'scratch')!r})\n"
        "sc = colspark.SparkContext('local-cluster[1,1,512]', conf=conf)\n"
        "print(sc.range(9).map(lambda x: hash(x) % 2).distinct().count(), flush=True)\n"
        "sys.stdin.read()\n"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, tmp_path / "job.py"], text=True, **pipes) as driver:
        try:
            assert driver.stdout.readline() == "2\n"
            children = psutil.Process(driver.pid).children(recursive=True)
        finally:
            driver.kill()
        # They all hold this pipe, so it ends when the last of them has.
        assert driver.stderr.read() == ""
    assert len(children) >= 2
    assert not list((tmp_path / "scratch").glob("*/shuffle"))


def test_frozen_worker_is_killed_and_replaced(tmp_path):
    (tmp_path / "job.py").write_text(
        "import signal, colspark\n"
        "conf = colspark.SparkConf().set('spark.network.timeout', '5s')\n"
        "with colspark.SparkContext('local-cluster[1,1,512]', conf=conf) as sc:\n"
        "    [worker] = sc._jobs.driver._backend._cluster._workers\n"
        "    worker.send_signal(signal.SIGSTOP)\n"
        "    print(sc.range(9).count(), worker.wait())\n"
    )
    done = subprocess.run([sys.executable, tmp_path / "job.py"], capture_output=True, text=True, timeout=120)
    assert done.stdout == f"9 {-signal.SIGKILL}\n" and "did not answer for 5 s" in done.stderr
