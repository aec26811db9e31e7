import gc
import pickle
import subprocess
import sys
import threading

import pytest

from colspark.core import accumulators, pickling, scope, shared
from colspark.core.accumulators import Accumulator, AccumulatorParam
from colspark.core.broadcast import Broadcast
from colspark.core.errors import ColsparkError, FetchFailed, TaskKilled
from colspark.core.failure import Failure
from colspark.core.frozen import Frozen
from colspark.core.metrics import TaskMetrics
from colspark.core.shared import Shared
from colspark.core.storage_level import StorageLevel
from colspark.core.task_context import BarrierTaskContext, TaskContext, TaskIdentity


@pytest.fixture
def task():
    running = scope.TaskScope(TaskContext(TaskIdentity(3, 1, 0, 17, 1, {"k": "v"})), TaskMetrics())
    scope.set_for_thread(running)
    yield running
    scope.set_for_thread(None)


def test_frozen_value_ignores_later_changes_and_loads_fresh_copies():
    seen = [1]
    frozen = Frozen(lambda: seen)
    seen.append(2)
    frozen.load()().append(3)
    assert frozen.load()() == [1]


def test_unpicklable_closure_is_named():
    lock = threading.Lock()
    with pytest.raises(pickle.PicklingError, match="Could not serialize object: TypeError.*lock"):
        Frozen(lambda: lock)


def test_loading_a_closure_leaves_the_real_class_alone():
    class Rate:
        value = 1

    frozen = Frozen(Rate)
    Rate.value = 2
    assert frozen.load() is Rate
    assert Rate.value == 2


def test_class_from_another_process_is_filled_and_follows_its_changes():
    script = (
        "from colspark.core.pickling import dumps\n"
        "class Rate: value = 1\n"
        "print(dumps(Rate).hex()); Rate.value = 2; print(dumps(Rate).hex())"
    )
    pickles = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert [pickling.loads(bytes.fromhex(text)).value for text in pickles] == [1, 2]


def test_shared_value_pickles_small_and_lives_as_long_as_what_froze_it():
    released = []
    shared.add_release_hook(released.append)
    try:
        handle = Shared(bytes(10**6))
        shared_id, frozen = handle.id, Frozen(handle)
        del handle
        assert len(frozen.data) < 200
        assert len(frozen.load().get()) == 10**6
        assert shared_id not in released
        del frozen
        gc.collect()
        assert shared_id in released
    finally:
        shared.remove_release_hook(released.append)
    with pytest.raises(ColsparkError, match="destroyed"):
        shared.lookup(shared_id)


def test_foreign_value_is_fetched_once_until_it_is_forgotten():
    asked = []
    shared.set_resolver(lambda shared_id: asked.append(shared_id) or len(asked))
    try:
        assert [shared.lookup("other-1"), shared.lookup("other-1")] == [1, 1]
        shared.forget_origin("other")
        assert shared.lookup("other-1") == 2
    finally:
        shared.set_resolver(None)
        shared.forget("other-1")


def test_tasks_do_not_see_the_drivers_changes_to_a_broadcast():
    broadcast = Broadcast({"rate": 2})
    broadcast.value["rate"] = 0
    first, second = (Frozen(broadcast).load() for _ in range(2))
    assert first.value == {"rate": 2}
    assert first.value is second.value


def test_destroyed_broadcast_cannot_be_sent():
    broadcast = Broadcast(1)
    broadcast.destroy()
    with pytest.raises(pickle.PicklingError, match="after it was destroyed"):
        Frozen(broadcast)


def test_accumulator_updates_count_only_once_merged(task):
    total = Accumulator(10)
    copy = Frozen(total).load()
    copy += 5
    task.is_replaying = True
    copy.add(100)
    assert total.value == 10
    accumulators.merge(accumulators.pack(task.updates))
    assert total.value == 15
    with pytest.raises(RuntimeError, match="not use its value"):
        _ = copy.value


def test_each_task_starts_from_its_own_zero(task):
    class Lists(AccumulatorParam):
        def zero(self, value):
            return []

        def addInPlace(self, a, b):
            a += b
            return a

    copy = Frozen(Accumulator([], Lists())).load()
    copy.add([1])
    task.updates.clear()
    copy.add([2])
    assert list(task.updates.values()) == [[2]]


def test_accumulator_of_unknown_type_needs_a_param():
    with pytest.raises(TypeError, match="AccumulatorParam"):
        Accumulator("text")


def test_task_context_belongs_to_its_thread(task):
    context, elsewhere = TaskContext.get(), []
    assert (context.stageId(), context.partitionId(), context.taskAttemptId()) == (3, 1, 17)
    assert (context.getLocalProperty("k"), context.getLocalProperty("x")) == ("v", None)
    thread = threading.Thread(target=lambda: elsewhere.append(TaskContext.get()))
    thread.start()
    thread.join()
    assert elsewhere == [None]
    with pytest.raises(RuntimeError, match="not a barrier stage"):
        BarrierTaskContext.get()


def test_storage_levels_print_as_pysparks_do():
    assert str(StorageLevel.MEMORY_AND_DISK_2) == "Disk Memory Serialized 2x Replicated"
    assert repr(StorageLevel.DISK_ONLY) == "StorageLevel(True, False, False, False, 1)"
    assert StorageLevel(False, True, False, False) == StorageLevel.MEMORY_ONLY


def test_failure_keeps_an_exception_whose_init_defeats_pickle():
    class Rejected(Exception):
        def __init__(self, row, why):
            super().__init__(f"{row}: {why}")
            self.row = row

    failure = pickling.loads(pickling.dumps(Failure.of(Rejected(7, "odd"))))
    cause = failure.cause()
    assert (type(cause), str(cause), cause.row) == (Rejected, "7: odd", 7)


def test_frozen_function_keeps_the_name_of_its_file():
    inner = Frozen(lambda: lambda: 0).load()()
    assert inner.__code__.co_filename == __file__


def test_exception_that_does_not_pickle_keeps_its_text():
    assert "ValueError: <unlocked" in str(Failure.of(ValueError(threading.Lock())).cause())


def test_failures_are_told_apart():
    fetch = Failure.of(FetchFailed(4, 2, "a", "gone"))
    assert (fetch.kind, fetch.shuffle_id, fetch.map_partition, fetch.executor_id) == ("fetch", 4, 2, "a")
    assert Failure.of(TaskKilled("stop")).kind == "killed"


def test_metrics_add_up_by_step():
    ours, theirs = TaskMetrics(spill_bytes=1), TaskMetrics(spill_bytes=2)
    ours.step(1, 0, "map").reason = "why"
    theirs.step(1, 0, "map").rows_interpreted = 9
    ours.add(theirs)
    assert (ours.spill_bytes, ours.steps[1, 0].rows_interpreted, ours.steps[1, 0].reason) == (3, 9, "why")


@pytest.mark.parametrize("seed", ["0", "7"])
def test_hash_follows_the_workers_seed_in_every_mode(make_sc, seed):
    def hashes(mode):
        sc = make_sc("local[1]", **{"colspark.compile": mode, "spark.executorEnv.PYTHONHASHSEED": seed})
        return sc.parallelize(["oak", "é"], 1).map(lambda s: hash((s, 1))).collect()

    assert hashes("always") == hashes("never")
