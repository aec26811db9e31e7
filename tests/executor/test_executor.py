"""The executor alone, given hand-made lineage."""

import os
import pickle
import threading
from collections import namedtuple

import numpy as np
import pytest

from colspark.columns.column import Column
from colspark.columns.decode import decode
from colspark.columns.encode import encode
from colspark.columns.pickling import pickle_rows
from colspark.columns.shapes import INT
from colspark.core import accumulators
from colspark.core.accumulators import Accumulator
from colspark.core.frozen import Frozen
from colspark.core.settings import Settings
from colspark.core.storage_level import StorageLevel
from colspark.executor.executor import Executor
from colspark.executor.operators import pairing
from colspark.executor.planner.stage import StagePlanner
from colspark.executor.state import TaskState
from colspark.executor.task import Task
from colspark.plan.lineage import Axis, NarrowDependency, Neighbours, Node, Offset, ShuffleDependency
from colspark.plan.operations import Cartesian, Concatenate, Narrow, Source, Zip
from colspark.plan.partitioners import RoundRobinPartitioner
from colspark.plan.stage import StagePlan
from colspark.plan.steps import Kind, Step
from colspark.runtime.cancel import Cancel


class Peers:
    def __init__(self):
        self.executors = {}

    def fetch_block(self, executor, block):
        return self.executors[executor].serve_block(block)


class Held(namedtuple("Held", "chunks")):
    def read(self):
        return iter(self.chunks)


@pytest.fixture
def start(tmp_path):
    peers = Peers()

    def start(name="a", **settings):
        settings = Settings({"spark.local.dir": tmp_path, **settings})
        peers.executors[name] = Executor(name, 2, settings, peers)
        return peers.executors[name]

    yield start
    for executor in peers.executors.values():
        executor.stop()


def source(*partitions):
    return Node(Source([Held(chunks) for chunks in partitions], 0), (), len(partitions), "source")


def then(parent, kind, *arguments, level=None):
    operation = Narrow((Step(kind, kind.name),), Frozen([arguments]))
    return Node(operation, (NarrowDependency(parent),), parent.num_partitions, "step", storage_level=level)


def union(a, b):
    first, second = Offset(0, a.num_partitions), Offset(a.num_partitions, b.num_partitions)
    dependencies = NarrowDependency(a, first), NarrowDependency(b, second)
    return Node(Concatenate(), dependencies, a.num_partitions + b.num_partitions, "union")


def coalesced(parent):
    dependency = NarrowDependency(parent, Neighbours(parent.num_partitions, 1))
    return Node(Concatenate(), (dependency,), 1, "coalesce")


def zipped(a, b):
    return Node(Zip(), (NarrowDependency(a), NarrowDependency(b)), a.num_partitions, "zip")


def product(a, b):
    return Node(Cartesian(), (NarrowDependency(a, Axis(1, 1)), NarrowDependency(b, Axis(1, 1))), 1, "product")


def task_of(node, partition=0, **extras):
    return Task(0, 0, 0, partition, 0, StagePlan.for_result(node, lambda chunks, *_: list(chunks)), **extras)


def run(executor, node, partition=0, **extras):
    return executor.run(task_of(node, partition, **extras), Cancel())


def rows(result):
    assert result.failure is None, result.failure.traceback
    return [row for chunk in result.value for row in decode(chunk)]


def test_source_columns_pass_through_union_and_zip_without_copies(start):
    values = np.arange(100)
    whole = source([Column(INT, 100, (values,))])
    halves = source([Column(INT, 50, (values[:50],)), Column(INT, 50, (values[50:],))])
    result = run(start(), union(whole, zipped(whole, halves)), 1)
    assert rows(result) == [(i, i) for i in range(100)]
    assert all(np.shares_memory(c.buffers[0], values) for chunk in result.value for c in chunk.children)
    assert result.metrics.worker_seconds == 0


def test_zip_lines_up_columns_with_pickled_rows(start):
    left = source([*encode([1, 2]), pickle_rows([{3}, {4}]), *encode([5])])
    right = source([pickle_rows([1j]), *encode(list("bcde"))])
    assert rows(run(start(), zipped(left, right))) == [(1, 1j), (2, "b"), ({3}, "c"), ({4}, "d"), (5, "e")]


@pytest.mark.parametrize(("left", "right"), [([1, 2], [1]), ([1], [1, 2]), ([], [1])])
def test_zip_of_unequal_lengths_fails(start, left, right):
    failure = run(start(), zipped(source(encode(left)), source(encode(right)))).failure
    assert "same number of elements" in failure.summary


@pytest.mark.parametrize("left", [[], ["a", "", "ccc"], [[1], [], [2, 3]], [{1}, 2]])
@pytest.mark.parametrize("right", [[], [(1, "x"), (None, "yy")], [1j, 2], range(2000)])
def test_cartesian_is_left_major(start, monkeypatch, left, right):
    monkeypatch.setattr(pairing, "BATCH_ROWS", 1000)
    executor = start(**{"colspark.memory": "64k"})
    result = run(executor, product(source(encode(left)), source(encode(list(right)))))
    assert rows(result) == [(a, b) for a in left for b in right]
    assert not list(executor.scratch.path.glob("spill/*"))


def test_cartesian_streams(start):
    many = source(encode(list(range(100_000))))
    assert rows(run(start(), then(product(many, many), Kind.TAKE, 2))) == [(0, 0), (0, 1)]


def test_steps_behind_a_union_see_their_own_partition(start):
    tagged = then(source(encode([1]), encode([2])), Kind.MAP_PARTITIONS, lambda i, rows: [(i, *rows)], True)
    outer = then(union(tagged, tagged), Kind.MAP_PARTITIONS, lambda i, rows: [(i, *rows)], True)
    assert rows(run(start(), outer, 3)) == [(3, (1, 2))]


def test_empty_partition_needs_no_worker(start):
    result = run(start(), then(then(source([]), Kind.MAP, lambda x: {x}), Kind.FOLD, max, 7))
    assert (rows(result), result.metrics.worker_seconds) == ([7], 0)


def test_ten_thousand_narrow_nodes(start):
    node = source(encode([0, 1]))
    for _ in range(10_000):
        node = then(node, Kind.MAP, abs)
    assert rows(run(start(**{"colspark.compile": "never"}), node)) == [0, 1]


def test_ten_thousand_unions_flatten_and_pickle():
    node = leaf = Node(Source([None], 1), (), 1, "source")
    for _ in range(10_000):
        node = union(node, leaf)
    plan = pickle.loads(pickle.dumps(StagePlan.for_result(node, print)))
    assert len(plan.nodes) == 2
    assert plan.nodes[plan.root].reads(7777) == [(leaf.id, 0)]


def test_ten_thousand_cached_nodes(start):
    node = source(encode([1, 2]))
    for _ in range(10_000):
        node = then(node, Kind.TAKE, 5, level=StorageLevel.MEMORY_ONLY)
    result = run(start(), node)
    assert (rows(result), len(result.block_updates)) == ([1, 2], 10_000)


def test_deep_unions_and_coalesces_through_the_worker(start):
    node, one = source(encode([0])), source(encode([0]))
    for _ in range(300):
        node = then(coalesced(union(node, one)), Kind.MAP, lambda x: x + 1)
    assert rows(run(start(**{"colspark.compile": "never"}), node)) == [300, *range(300, 0, -1)]


def test_lineage_that_reads_each_cached_node_twice(start):
    node = source(encode([1]))
    for _ in range(100):
        node = then(zipped(node, node), Kind.MAP, sum, level=StorageLevel.MEMORY_ONLY)
    assert rows(run(start(**{"colspark.compile": "never"}), node)) == [2**100]


def test_block_is_read_from_its_holder_or_else_recomputed(start):
    node = then(source(encode([1, 2])), Kind.TAKE, 5, level=StorageLevel.DISK_ONLY)
    holder, reader, where = start("a"), start("b"), {(node.id, 0): "a"}
    run(holder, node)
    fetched = run(reader, node, block_locations=where)
    assert (rows(fetched), fetched.metrics.input_rows, fetched.block_updates) == ([1, 2], 0, [])
    holder.remove_blocks(node.id)
    again = run(reader, node, block_locations=where)
    assert rows(again) == [1, 2]
    assert [(block.executor, block.is_stored) for block in again.block_updates] == [("a", False), ("b", True)]


def test_lost_block_over_an_unknown_shuffle_is_a_fetch_failure(start):
    shuffle = ShuffleDependency(source(encode([1])), RoundRobinPartitioner(1))
    node = Node(Concatenate(), (shuffle,), 1, "repartition", storage_level=StorageLevel.MEMORY_ONLY)
    result = run(start(), node, block_locations={(node.id, 0): "a"})
    assert (result.failure.kind, result.failure.map_partition) == ("fetch", None)
    assert [block.is_stored for block in result.block_updates] == [False]


@pytest.mark.parametrize("mode", ["never", "always"])
def test_restart_does_not_count_rows_twice(start, mode):
    calls = Accumulator(0)
    node = then(source(encode(list(range(5000)))), Kind.MAP, lambda x: calls.add(1) or complex(x))
    executor, task = start(**{"colspark.compile": mode}), task_of(node)
    planner = StagePlanner(task.plan, executor.settings)
    state = TaskState(executor, task, Cancel(), planner.compiled_rows)
    with planner.world.entered():
        flow = planner.flow(state)
        assert len(next(flow.chunks())) < 5000
        assert sum(map(len, flow.restart())) == 5000
    accumulators.merge(state.finish())
    state.close()
    assert calls.value == 5000


def test_cancel_kills_a_busy_worker(start, tmp_path):
    fifo = tmp_path / "started"
    os.mkfifo(fifo)
    node = then(source(encode([1])), Kind.MAP, lambda x: fifo.write_text("x") and 10**10**10)
    executor, cancel = start(), Cancel()
    watcher = threading.Thread(target=lambda: fifo.read_text() and cancel.set("enough"))
    watcher.start()
    failure = executor.run(task_of(node), cancel).failure
    watcher.join()
    assert (failure.kind, failure.summary) == ("killed", "enough")
    assert rows(run(executor, then(source(encode([1])), Kind.MAP, complex))) == [1 + 0j]


def test_compiling_follows_the_stage_not_the_chunk(start):
    def decides(mode, estimated_rows, at_hand):
        rows = Node(Source([Held(encode(list(range(at_hand))))], estimated_rows), (), 1, "source")
        executor = start(f"{mode}{estimated_rows}{at_hand}", **{"colspark.compile": mode})
        return run(executor, then(rows, Kind.MAP, abs)).metrics.rows_compiled == at_hand

    assert [decides("auto", 10, 10), decides("auto", 10**6, 10), decides("auto", 1, 10**4)] == [0, 1, 1]
    assert [decides("never", 10**6, 10**4), decides("require", 1, 1)] == [False, True]
