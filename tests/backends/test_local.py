import itertools
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from operator import add

import pytest

from colspark import AccumulatorParam, BarrierTaskContext, TaskContext
from colspark.core import events
from colspark.core.errors import JobFailed


def sums(sc):
    return sc.range(100, numSlices=4).map(lambda x: (x % 3, x)).reduceByKey(add, 2)


SUMS = [(0, 1683), (1, 1617), (2, 1650)]


def shuffle_files(folder):
    return sorted(path for path in folder.glob("*/shuffle/**/*") if path.is_file())


def blocked(sc, started, count=1):
    """An RDD whose tasks say that they have started, and then never end."""

    def block(_):
        started.touch()
        time.sleep(600)

    return sc.range(count, numSlices=count).map(block)


@pytest.mark.parametrize("master", ["local[0]", "local[2", "yarn", "spark://host:7077", "local-cluster[2,1]"])
def test_bad_master_is_named(make_sc, master):
    with pytest.raises(ValueError, match="Could not parse the master"):
        make_sc(master)


def test_task_that_can_never_fit_is_an_error_at_the_start(make_sc):
    with pytest.raises(ValueError, match="spark.task.cpus"):
        make_sc("local[2]", **{"spark.task.cpus": 3})


def test_tasks_of_two_cpus_run_two_at_a_time_on_four_cores(make_sc, hear):
    sc = make_sc("local[4]", **{"spark.task.cpus": 2})
    heard = hear(sc)
    sc.range(12, numSlices=12).count()
    steps = [
        1 if isinstance(e, events.TaskStarted) else -1 for e in heard(events.TaskStarted | events.TaskEnded)
    ]
    assert max(itertools.accumulate(steps)) == 2


def test_only_the_master_string_allows_retries_and_failed_attempts_add_nothing(make_sc):
    def run(sc):
        total = sc.accumulator(0)

        def flaky(x):
            total.add(1)
            if TaskContext.get().attemptNumber() < 2:
                raise KeyError(f"attempt {TaskContext.get().attemptNumber()}")
            return x

        return sc.range(2, numSlices=2).map(flaky).collect(), total.value

    assert run(make_sc("local[2,3]")) == ([0, 1], 2)
    for sc_arguments in ("local[2]", "local[2,2]"):
        with pytest.raises(JobFailed, match="attempt 0") as caught:
            run(make_sc(sc_arguments, **{"spark.task.maxFailures": 9}))
        assert isinstance(caught.value.__cause__, KeyError)


@pytest.mark.parametrize("harm", ["truncate one", "delete all"])
def test_damaged_shuffle_is_recomputed(make_sc, hear, tmp_path, harm):
    sc = make_sc(**{"spark.local.dir": tmp_path})
    rdd = sc.range(200_000, numSlices=6).map(lambda x: (x, 1)).partitionBy(2)
    sc.runJob(rdd, lambda rows: [], [0])
    heard = hear(sc)
    files = shuffle_files(tmp_path)
    if harm == "truncate one":
        os.truncate(max(files, key=os.path.getsize), 100)
    else:
        for path in files:
            path.unlink()
    assert rdd.keys().sum() == sum(range(200_000))
    reruns = [event.num_tasks for event in heard(events.StageSubmitted) if event.stage.shuffle_id is not None]
    assert reruns == [1] or harm == "delete all"


def test_shuffle_is_reused_and_removed_with_its_rdd(make_sc, hear, until, tmp_path):
    sc = make_sc(**{"spark.local.dir": tmp_path})
    heard = hear(sc)
    rdd = sums(sc).cache()
    assert sorted(rdd.collect()) == sorted(rdd.collect()) == SUMS
    assert len(heard(events.StageSubmitted)) == 3 and shuffle_files(tmp_path)
    del rdd
    until(lambda: not shuffle_files(tmp_path) and heard(events.NodeUnpersisted))
    assert sc.statusTracker().getExecutorInfos()[0].cacheSize == 0


def test_jobs_from_many_threads(sc):
    with ThreadPoolExecutor(8) as threads:
        answers = list(threads.map(lambda _: sorted(sums(sc).collect()), range(40)))
    assert answers == [SUMS] * 40


def test_cancelling_stops_a_python_worker_and_frees_its_slot(make_sc, until, tmp_path):
    sc = make_sc("local[1]")
    sc.setJobGroup("slow", "")
    job = blocked(sc, tmp_path / "started", 3).collectAsync()
    until((tmp_path / "started").exists)
    sc.cancelJobGroup("slow")
    with pytest.raises(JobFailed, match="SPARK_JOB_CANCELLED.*group slow"):
        job.result()
    assert sc.range(5).count() == 5


def test_cancelling_stops_a_kernel(make_sc, until):
    sc = make_sc("local[1]", **{"colspark.compile": "require"})

    def spin(x):
        while x >= 0:
            x = (x * 31 + 7) % 1000
        return x

    assert sc.parallelize([-1]).map(spin).collect() == [-1]
    job = sc.parallelize([1]).map(spin).collectAsync()
    until(lambda: sc.statusTracker().getExecutorInfos()[0].numRunningTasks)
    time.sleep(0.2)
    assert job.cancel()
    assert sc.range(5).count() == 5


def test_stopping_fails_running_jobs_and_leaves_no_thread_or_file(make_sc, until, tmp_path):
    before = set(threading.enumerate())
    sc = make_sc(**{"spark.local.dir": tmp_path / "scratch"})
    job = blocked(sc, tmp_path / "started").collectAsync()
    until((tmp_path / "started").exists)
    sc.stop()
    with pytest.raises(JobFailed, match="was stopped"):
        job.result()
    until(lambda: set(threading.enumerate()) <= before)
    assert list((tmp_path / "scratch").iterdir()) == []


def test_ctrl_c_cancels_the_job_and_the_context_goes_on(until, tmp_path):
    script = f"""
import pathlib, signal, time
from colspark import SparkContext
signal.signal(signal.SIGINT, signal.default_int_handler)
sc = SparkContext("local[1]")
try:
    sc.range(1).foreach(lambda _: (pathlib.Path({str(tmp_path / "started")!r}).touch(), time.sleep(600)))
except KeyboardInterrupt:
    print(sc.range(4).count(), sc.statusTracker().getJobInfo(0).status)
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) as driver:
        try:
            until((tmp_path / "started").exists)
            driver.send_signal(signal.SIGINT)
            assert driver.communicate(timeout=60)[0] == "4 FAILED\n"
        finally:
            driver.kill()


def test_accumulator_that_fails_on_the_driver_fails_only_its_job(sc):
    driver = os.getpid()

    class Picky(AccumulatorParam):
        def zero(self, value):
            return 0

        def addInPlace(self, a, b):
            return a + b // (os.getpid() != driver)

    total = sc.accumulator(0, Picky())
    with pytest.raises(JobFailed, match="adding to an accumulator: ZeroDivisionError"):
        sc.range(1, numSlices=1).foreach(lambda _: total.add(1))
    assert sc.range(3).count() == 3


def test_barrier_tasks_exchange_messages(sc):
    def meet(rows):
        context = BarrierTaskContext.get()
        context.barrier()
        yield context.allGather(str(sum(rows))), len(context.getTaskInfos())

    assert sc.range(4, numSlices=2).barrier().mapPartitions(meet).collect() == [(["1", "5"], 2)] * 2
    with pytest.raises(JobFailed, match="needs 3 slots"):
        sc.range(4, numSlices=3).barrier().mapPartitions(meet).collect()


def test_fair_pool_from_a_file_overtakes_an_earlier_job(make_sc, hear, until, tmp_path):
    pools = "<allocations>\r\n<pool name='urgent'><minShare> 1 </minShare></pool></allocations>"
    (tmp_path / "pools.xml").write_text(pools, "utf-8-sig")
    fair = {"spark.scheduler.mode": "FAIR", "spark.scheduler.allocation.file": tmp_path / "pools.xml"}
    sc = make_sc("local[1]", **fair)
    heard, go = hear(sc), tmp_path / "go"
    slow = sc.range(3, numSlices=3).map(lambda _: until(go.exists)).collectAsync()
    sc.setLocalProperty("spark.scheduler.pool", "urgent")
    urgent = sc.range(2, numSlices=2).countAsync()
    until(lambda: len(heard(events.StageSubmitted)) == 2)
    go.touch()
    slow.result(), urgent.result()
    assert [event.stage_id for event in heard(events.TaskStarted)] == [0, 1, 1, 0, 0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "No such file"),
        ("<allocations><pool", "line 1"),
        ("<html/>", "<pool> elements"),
        ("<allocations><pool/></allocations>", "has no name"),
        ("<allocations><pool name='a'/><pool name='a'/></allocations>", "two pools named 'a'"),
        ("<allocations><pool name='a'><weight>0</weight></pool></allocations>", "weight of 'a' is '0'"),
    ],
)
def test_bad_pool_file_is_named_with_the_cause(make_sc, tmp_path, text, cause):
    if text is not None:
        (tmp_path / "pools.xml").write_text(text)
    with pytest.raises(ValueError, match=f"pools.xml.*{cause}"):
        make_sc(**{"spark.scheduler.mode": "FAIR", "spark.scheduler.allocation.file": tmp_path / "pools.xml"})
