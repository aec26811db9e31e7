"""A stage as executors see it: the nodes between shuffles, in a flat table."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, replace
from typing import Any

from colspark.columns.column import Chunk
from colspark.core.errors import FetchFailed
from colspark.core.storage_level import StorageLevel
from colspark.plan.lineage import Dependency, Mapping, NarrowDependency, Node, Offset, ShuffleDependency
from colspark.plan.needs import EVERYTHING, Needs
from colspark.plan.operations import Aggregator, Concatenate, Operation, Source
from colspark.plan.partitioners import Partitioner

# Turns a result stage's rows into the task's value: (chunks, partition, attempt id).
Consume = Callable[[Iterator[Chunk], int, int], Any]


@dataclass(frozen=True, eq=False)
class ShuffleSpec:
    """A shuffle, without the lineage behind it."""

    shuffle_id: int
    partitioner: Partitioner
    aggregator: Aggregator | None
    reader: Operation | None
    reported_keys: int = 0
    small_side_id: int | None = None
    drops_unmatched: bool = False
    # For its map stage, what its readers need of the rows.
    needs: Needs = EVERYTHING

    @staticmethod
    def of(shuffle: ShuffleDependency) -> ShuffleSpec:
        own = shuffle.shuffle_id, shuffle.partitioner, shuffle.aggregator, shuffle.reader
        small_side_id = shuffle.small_side.shuffle_id if shuffle.small_side else None
        return ShuffleSpec(*own, shuffle.reported_keys, small_side_id, shuffle.drops_unmatched)


@dataclass(frozen=True, slots=True)
class Parent:
    """An input that the same task computes."""

    node_id: int
    mapping: Mapping


@dataclass(frozen=True, slots=True)
class StageNode:
    id: int
    name: str
    call_site: str
    operation: Operation
    inputs: tuple[Parent | ShuffleSpec, ...]
    num_partitions: int
    storage_level: StorageLevel | None
    # For a union, the first partition of each input, so that finding the one to read needs no scan.
    starts: tuple[int, ...] | None = None

    def reads(self, partition: int) -> list[tuple[int, int] | ShuffleSpec]:
        """The shuffles, and the (node id, partition) pairs, that a partition is computed from."""
        inputs = self.inputs
        if self.starts is not None:
            inputs = (inputs[bisect_right(self.starts, partition) - 1],)
        found: list[tuple[int, int] | ShuffleSpec] = []
        for entry in inputs:
            if isinstance(entry, Parent):
                found += [(entry.node_id, index) for index in entry.mapping.parents(partition)]
            else:
                found.append(entry)
        return found


@dataclass(frozen=True, eq=False)
class StagePlan:
    """It refers to no `Node` or `ShuffleDependency`, so it keeps no lineage alive and pickles flat."""

    nodes: dict[int, StageNode]
    root: int
    # A map stage has `write`, and a result stage has `consume`.
    write: ShuffleSpec | None
    consume: Consume | None
    # A guess at the rows of all the stage's sources, shuffles aside.
    source_rows: int
    # And at those of the sources behind its shuffles too.
    job_rows: float = 0

    @staticmethod
    def for_result(
        node: Node, consume: Consume, cut_at: Container[int] = (), needs: dict[int, Needs] | None = None
    ) -> StagePlan:
        """`cut_at` has the ids of cached nodes whose lineage is to be left out.

        `needs` has, by id, the nodes whose rows may lack fields.
        """
        return _plan(node, None, consume, cut_at, needs or {})

    @staticmethod
    def for_shuffle(
        shuffle: ShuffleDependency, cut_at: Container[int] = (), needs: dict[int, Needs] | None = None
    ) -> StagePlan:
        write = replace(ShuffleSpec.of(shuffle), needs=(needs or {}).get(shuffle.parent.id, EVERYTHING))
        return _plan(shuffle.parent, write, None, cut_at, needs or {})


class _LeftOut:
    """Stands for the lineage behind a cached block. Reading it asks for an attempt that has the lineage."""

    def read(self) -> Iterator[Chunk]:
        raise FetchFailed(None, None, None, "it has gone, and the task was sent without its lineage")


def _plan(
    root: Node,
    write: ShuffleSpec | None,
    consume: Consume | None,
    cut_at: Container[int],
    needs: dict[int, Needs],
) -> StagePlan:
    nodes: dict[int, StageNode] = {}
    source_rows = 0
    pending = [root]
    while pending:
        node = pending.pop()
        if node.id in nodes:
            continue
        operation, dependencies, starts = node.operation, node.dependencies, None
        if node.id in cut_at:
            operation, dependencies = Source([_LeftOut()] * node.num_partitions, 0), ()
        elif _is_union(node):
            dependencies, starts = _flat_union(node, cut_at)
        inputs: list[Parent | ShuffleSpec] = []
        for dependency in dependencies:
            if isinstance(dependency, NarrowDependency):
                inputs.append(Parent(dependency.parent.id, dependency.mapping))
                pending.append(dependency.parent)
            else:
                inputs.append(ShuffleSpec.of(dependency))
        if isinstance(node.operation, Source):
            source_rows += node.operation.estimated_rows
        level = node.storage_level
        # Another thread may have persisted it since its needs were found.
        if level is not None and (node.id in needs or not (level.useMemory or level.useDisk)):
            level = None
        if isinstance(operation, Source) and node.id in needs:
            operation = replace(operation, needs=needs[node.id])
        nodes[node.id] = StageNode(
            node.id, node.name, node.call_site, operation, tuple(inputs), node.num_partitions, level, starts
        )
    return StagePlan(nodes, root.id, write, consume, source_rows, root.estimate.source_rows)


def _is_union(node: Node) -> bool:
    return isinstance(node.operation, Concatenate) and all(
        isinstance(entry, NarrowDependency) and isinstance(entry.mapping, Offset)
        for entry in node.dependencies
    )


def _flat_union(union: Node, cut_at: Container[int]) -> tuple[tuple[Dependency, ...], tuple[int, ...]]:
    """The inputs of a union of unions, as those of one: a loop of `a = a.union(b)` then costs no depth."""
    leaves: list[tuple[int, Node]] = []
    pending = [(0, union)]
    while pending:
        start, node = pending.pop()
        if node.num_partitions == 0:
            continue
        if node is union or (node.storage_level is None and node.id not in cut_at and _is_union(node)):
            for entry in node.dependencies:
                assert isinstance(entry, NarrowDependency) and isinstance(entry.mapping, Offset)
                pending.append((start + entry.mapping.start, entry.parent))
        else:
            leaves.append((start, node))
    leaves.sort(key=lambda leaf: leaf[0])
    dependencies = tuple(NarrowDependency(node, Offset(start, node.num_partitions)) for start, node in leaves)
    return dependencies, tuple(start for start, _ in leaves)
