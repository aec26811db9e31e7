"""Nodes and the dependencies between them."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from colspark.core.storage_level import StorageLevel
from colspark.plan.estimates import Estimate, estimate
from colspark.plan.needs import Use
from colspark.plan.operations import Aggregator, Narrow, Operation
from colspark.plan.partitioners import Partitioner

_node_ids = itertools.count()
_shuffle_ids = itertools.count()


class Mapping:
    """Which partitions of the parent a partition reads: by default, the one with its own index."""

    def parents(self, partition: int) -> Sequence[int]:
        return (partition,)


@dataclass(frozen=True)
class Offset(Mapping):
    """The parent's `count` partitions appear from `start` on, as in a union."""

    start: int
    count: int

    def parents(self, partition: int) -> Sequence[int]:
        return (partition - self.start,) if 0 <= partition - self.start < self.count else ()


@dataclass(frozen=True)
class Neighbours(Mapping):
    """The parent's `count` partitions are dealt into `groups` runs, as in a coalesce."""

    count: int
    groups: int

    def parents(self, partition: int) -> Sequence[int]:
        return range(partition * self.count // self.groups, (partition + 1) * self.count // self.groups)


@dataclass(frozen=True)
class Axis(Mapping):
    """One side of a product: each of the parent's `count` partitions serves `stride` in a row."""

    count: int
    stride: int

    def parents(self, partition: int) -> Sequence[int]:
        return (partition // self.stride % self.count,)


@dataclass(frozen=True, eq=False)
class NarrowDependency:
    parent: Node
    mapping: Mapping = field(default_factory=Mapping)


@dataclass(frozen=True, eq=False)
class ShuffleDependency:
    """Its files are removed when this object is collected."""

    parent: Node
    partitioner: Partitioner
    # Combines on the map side.
    aggregator: Aggregator | None = None
    # The operation that reads it, so that the map side can lay the rows out to suit.
    reader: Operation | None = None
    shuffle_id: int = field(default_factory=_shuffle_ids.__next__)
    # For a join's smaller side: how many of its keys' hashes each map task may report.
    reported_keys: int = 0
    # For its larger side, which is written after the smaller, and may leave out rows that match none there.
    small_side: ShuffleDependency | None = None
    drops_unmatched: bool = False


Dependency = NarrowDependency | ShuffleDependency


@dataclass(eq=False, repr=False)
class Node:
    """An RDD as the engine sees it. Its rows never change, though how they are kept may."""

    # Both are replaced when a checkpoint cuts the lineage.
    operation: Operation
    dependencies: tuple[Dependency, ...]
    num_partitions: int
    # The method that made it, and the user's file and line, such as "map" and "job.py:12".
    name: str
    call_site: str = ""
    partitioner: Partitioner | None = None
    # None unless the node is persisted.
    storage_level: StorageLevel | None = None
    # All the tasks of a stage that holds such a node start together.
    is_barrier: bool = False
    # For a narrow node: gives what each step does with its row, if they are all proven free of effects.
    find_uses: Callable[[Narrow], Sequence[Use] | None] | None = None
    id: int = field(default_factory=_node_ids.__next__)
    estimate: Estimate = field(init=False)

    def __post_init__(self) -> None:
        self.estimate = estimate(self.operation, [each.parent.estimate for each in self.dependencies])
