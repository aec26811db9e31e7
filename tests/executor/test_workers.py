"""Python workers, as a user meets them."""

import contextlib
import os
import random
import select
import signal
import subprocess
import sys
import textwrap
import threading
import zipfile
from collections import namedtuple
from operator import add

import numpy as np
import pytest

from colspark import BarrierTaskContext, SparkFiles, TaskContext
from colspark.core.errors import PythonException, WorkerDied


def worker_pid(sc):
    return sc.parallelize([0], 1).map(lambda _: os.getpid()).first()


def parent_pid(sc):
    return sc.parallelize([0], 1).map(lambda _: os.getppid()).first()


def await_end(pid):
    with contextlib.suppress(ProcessLookupError), open(os.pidfd_open(pid), "rb", buffering=0) as process:
        assert select.select([process], [], [], 20)[0]


def kill(pid):
    os.kill(pid, signal.SIGKILL)
    await_end(pid)


def in_two_workers(sc, function):
    def call(_):
        BarrierTaskContext.get().barrier()
        yield function()

    return sc.range(2, numSlices=2).barrier().mapPartitions(call).collect()


def count_own_keys(sc):
    class Key:
        def __init__(self, number):
            self.parts = number, None, int

        def __hash__(self):
            return hash(self.parts)

        def __eq__(self, other):
            return self.parts == other.parts

    def pairs(_):
        BarrierTaskContext.get().barrier()
        return [(Key(number), 1) for number in range(50)]

    return sc.range(2, numSlices=2).barrier().mapPartitions(pairs).reduceByKey(add, 7).values().collect()


def test_worker_is_another_process_and_is_reused(sc):
    assert worker_pid(sc) == worker_pid(sc) != os.getpid()


@pytest.mark.parametrize("then", [lambda x: x, lambda x: {x}])
def test_error_shows_the_users_traceback_and_cause(any_sc, then):
    def invert(x):
        return 1 // (x - 3)

    with pytest.raises(PythonException) as caught:
        any_sc.parallelize(range(4), 2).map(invert).map(then).collect()
    text = str(caught.value)
    assert isinstance(caught.value.__cause__, ZeroDivisionError)
    assert "Partition 1 of stage" in text
    assert "return 1 // (x - 3)" in text
    assert "/colspark/" not in text.replace(os.path.dirname(__file__), "")
    assert any_sc.parallelize(range(4)).count() == 4


def test_a_later_step_can_catch_an_earlier_steps_error(any_sc):
    def until_error(rows):
        try:
            yield from ({row} for row in rows)
        except ZeroDivisionError:
            yield "stopped"

    rdd = any_sc.parallelize([2, 1, 0, 5], 1).map(lambda x: 2 // x).mapPartitions(until_error)
    assert rdd.collect() == [{1}, {2}, "stopped"]


def test_but_it_cannot_swallow_an_error_of_its_input(any_sc):
    def careless(rows):
        try:
            return [{row} for row in rows]
        except Exception:
            return []

    unequal = any_sc.parallelize([1, 2], 1).zip(any_sc.parallelize([1], 1))
    with pytest.raises(PythonException, match="same number of elements"):
        unequal.map(lambda pair: pair[0]).mapPartitions(careless).collect()


def test_rows_between_steps_stay_live(any_sc):
    rdd = any_sc.parallelize(range(3), 1).map(lambda x: (threading.Lock(), (y for y in range(x))))
    assert rdd.map(lambda row: sum(row[1])).collect() == [0, 0, 1]
    with pytest.raises(PythonException, match="cannot pickle"):
        rdd.collect()


def test_take_calls_the_function_only_for_its_rows(any_sc):
    calls = any_sc.accumulator(0)
    rdd = any_sc.parallelize(range(20_000), 1).map(lambda x: calls.add(1) or {1 / (x - 2)})
    assert (rdd.take(2), calls.value) == ([{-0.5}, {-1.0}], 2)


def test_error_in_a_later_row_waits_behind_a_coalesce(any_sc):
    rdd = any_sc.parallelize(range(10), 2).map(lambda x: {1 / (x - 2)}).coalesce(1)
    assert rdd.take(2) == [{-0.5}, {-1.0}]


def test_local_classes_come_back_as_themselves(any_sc):
    Point = namedtuple("Point", "x y")

    class Box:
        def __init__(self, content):
            self.content = content

    boxes = any_sc.parallelize([Point(1, 2)], 1).map(Box).collect()
    assert (type(boxes[0]), type(boxes[0].content)) == (Box, Point)
    assert type(any_sc.parallelize([1], 1).map(lambda x: Point(x, os.getpid())).first()) is Point


def test_large_rows_and_slices_cross_whole(sc):
    texts = [str(i) * 1000 for i in range(3000)]
    assert sc.parallelize(texts, 7).map(lambda s: {s}).map(set.pop).collect() == texts
    [back] = sc.parallelize([1], 1).map(lambda _: np.eye(1000)).collect()
    assert back.trace() == 1000


def test_a_seed_does_not_outlive_its_task(make_sc):
    sc = make_sc("local[1]")

    def draw_then_seed(_):
        drawn = random.random(), np.random.random()
        random.seed(1)
        np.random.seed(1)
        return drawn

    assert all(len(set(draws)) == 4 for draws in zip(*sc.range(4, numSlices=4).map(draw_then_seed).collect()))  # noqa: B905


@pytest.mark.parametrize(
    ("crash", "message"),
    [(lambda _: os._exit(3), "exited with status 3"), (lambda _: signal.raise_signal(9), "SIGKILL")],
)
def test_dead_worker_fails_its_task_and_is_replaced(sc, crash, message):
    with pytest.raises(PythonException, match=message) as caught:
        sc.parallelize([1], 1).map(crash).collect()
    assert isinstance(caught.value.__cause__, WorkerDied)
    assert worker_pid(sc) != os.getpid()


def test_worker_that_died_while_idle_is_not_used(sc):
    pid = worker_pid(sc)
    kill(pid)
    assert worker_pid(sc) != pid


def test_what_a_crashed_worker_started_ends_with_it(sc, tmp_path):
    def crash(_):
        (tmp_path / "pid").write_text(str(subprocess.Popen(["sleep", "100"]).pid))
        os._exit(1)

    with pytest.raises(PythonException, match="exited with status 1"):
        sc.parallelize([1], 1).map(crash).collect()
    await_end(int((tmp_path / "pid").read_text()))


@pytest.mark.parametrize("threads", ["1", "2"])
def test_workers_and_their_replacements_agree_on_hashes_of_addresses(make_sc, threads):
    sc = make_sc(**{"spark.executorEnv.OMP_NUM_THREADS": threads})

    def look():
        return os.getpid(), hash((None, int, ..., range(1))), random.random(), np.random.random()

    seen = in_two_workers(sc, look)
    kill(seen[0][0])
    kill(seen[1][0])
    seen += in_two_workers(sc, look)
    assert [len(set(column)) for column in zip(*seen, strict=True)] == [4, 1, 4, 4]


def test_keys_with_a_hash_of_their_own_meet(any_sc):
    assert count_own_keys(any_sc) == [2] * 50


@pytest.mark.parametrize(("threads", "has_numpy"), [("1", True), ("2", False)])
def test_parent_loads_nothing_that_starts_threads(make_sc, threads, has_numpy):
    parent = parent_pid(make_sc(**{"spark.executorEnv.OMP_NUM_THREADS": threads}))
    with open(f"/proc/{parent}/maps") as maps:
        libraries = maps.read()
    assert ("_multiarray_umath" in libraries, "libarrow" in libraries) == (has_numpy, False)
    assert len(os.listdir(f"/proc/{parent}/task")) == 1


def test_running_task_outlasts_its_workers_parent(sc):
    def orphan(row):
        parent = os.getppid()
        os.kill(parent, signal.SIGKILL)
        while os.getppid() == parent:
            os.sched_yield()
        return row

    assert sc.parallelize([1], 1).map(orphan).collect() == [1]


def test_dead_parent_is_replaced(make_sc):
    sc = make_sc(**{"colspark.compile": "never"})
    counts = sc.parallelize("abab", 2).map(lambda letter: ((letter, None, True), 1))
    assert counts.reduceByKey(add).values().collect() == [2, 2]
    kill(parent_pid(sc))
    assert counts.reduceByKey(add).values().collect() == [2, 2]
    assert count_own_keys(sc) == [2] * 50


@pytest.mark.parametrize(
    "shuffle", [count_own_keys, lambda sc: sc.parallelize([(None, 1)]).partitionBy(3, hash).count()]
)
def test_hashes_of_a_dead_parents_workers_never_meet_those_of_the_next(sc, shuffle):
    parent = parent_pid(sc)
    shuffle(sc)
    kill(parent)
    with pytest.raises(PythonException, match="equal keys might not meet"):
        shuffle(sc)
    assert parent_pid(sc) != parent


def test_parent_that_cannot_start_is_named(make_sc):
    sc = make_sc(**{"spark.executorEnv.PYTHONHASHSEED": "none"})
    with pytest.raises(PythonException, match="starts Python workers exited with status 1"):
        worker_pid(sc)


def test_stopping_leaves_no_process(sc):
    pids = worker_pid(sc), parent_pid(sc)
    sc.stop()
    assert not any(os.path.exists(f"/proc/{pid}") for pid in pids)


def test_sys_exit_is_an_ordinary_error(sc):
    with pytest.raises(PythonException, match="SystemExit: 4"):
        sc.parallelize([4], 1).map(sys.exit).collect()


def test_workers_follow_the_drivers_surroundings(make_sc, tmp_path, monkeypatch):
    sc = make_sc("local[1]", **{"spark.executorEnv.GREETING": "hello"})
    worker_pid(sc)
    (tmp_path / "on_the_path.py").write_text("VALUE = 1")
    (tmp_path / "data.txt").write_text("3")
    with zipfile.ZipFile(tmp_path / "library.zip", "w") as archive:
        archive.writestr("in_the_zip.py", "VALUE = 2")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    sc.addPyFile("library.zip")
    sc.addFile("data.txt")

    def look(_):
        import in_the_zip
        import on_the_path

        with open(SparkFiles.get("data.txt")) as file:
            return on_the_path.VALUE, in_the_zip.VALUE, file.read(), os.getcwd(), os.environ["GREETING"]

    assert sc.parallelize([0], 1).map(look).collect() == [(1, 2, "3", str(tmp_path), "hello")]


def test_broadcast_reaches_a_worker_once_until_it_is_unpersisted(make_sc):
    sc = make_sc("local[1]", **{"colspark.compile": "never"})
    shared = sc.broadcast([])
    rdd = sc.range(2, numSlices=2).map(lambda x: shared.value.append(x) or len(shared.value))
    assert rdd.collect() == [1, 2]
    shared.unpersist()
    assert rdd.collect() == [1, 2]
    shared.destroy()
    with pytest.raises(PythonException, match="destroyed"):
        rdd.collect()


def test_threads_of_a_task_can_read_its_input_and_context(make_sc):
    sc = make_sc(**{"colspark.compile": "never"})
    offset = sc.broadcast(1)

    def through_a_thread(rows):
        from queue import Queue

        queue = Queue(100)

        def feed():
            for row in rows:
                queue.put(row + offset.value + TaskContext.get().partitionId())
            queue.put(None)

        threading.Thread(target=feed).start()
        return iter(queue.get, None)

    rdd = sc.range(20_000, numSlices=2).map(abs).coalesce(1).mapPartitions(through_a_thread)
    again = rdd.union(sc.parallelize([0], 1)).coalesce(1).mapPartitions(through_a_thread)
    assert again.collect() == [*range(2, 20_002), 1]
    assert again.take(1) == [2]


def test_barrier_tasks_exchange_messages(sc):
    def greet(rows):
        context = BarrierTaskContext.get()
        yield context.allGather(f"from {context.partitionId()}"), len(context.getTaskInfos())

    assert (
        sc.range(2, numSlices=2).barrier().mapPartitions(greet).collect() == [(["from 0", "from 1"], 2)] * 2
    )


def test_map_batches_between_row_steps(any_sc):
    import pyarrow as pa

    rdd = any_sc.fromArrow(pa.table({"x": range(5)}), 1).filter(lambda row: {row.x} != {0})
    for _ in range(20):
        rdd = rdd.mapBatches(lambda batch: batch).filter(lambda row: row.x != 1)
    assert rdd.mapBatches(lambda batch: batch.slice(1)).map(lambda row: row.x).collect() == [3, 4]


def test_killed_driver_leaves_no_process_and_the_next_run_sweeps_its_files(make_sc, tmp_path):
    script = """
        import subprocess, sys
        from colspark import SparkConf, SparkContext

        def busy(_):
            subprocess.Popen(["sleep", "100"])
            print("working")
            return 10 ** 10 ** 10

        SparkContext(conf=SparkConf().set("spark.local.dir", sys.argv[1])).range(1).map(busy).collect()
    """
    command = [sys.executable, "-c", textwrap.dedent(script), str(tmp_path)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as driver:
        try:
            assert driver.stdout.readline() == b"working\n"
        finally:
            driver.kill()
        # The pipe ends only once the worker and its child, which share it, have gone too.
        assert select.select([driver.stdout], [], [], 20)[0]
        assert driver.stdout.read() == b""
    [abandoned] = tmp_path.iterdir()
    make_sc(**{"spark.local.dir": str(tmp_path)})
    assert not abandoned.exists()
