"""RDD methods that arrange whole partitions, without looking at keys."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from colspark.api.rdd.shuffles import share_partitioner
from colspark.plan.lineage import Axis, NarrowDependency, Neighbours, Offset, ShuffleDependency
from colspark.plan.operations import Cartesian, Concatenate, Zip
from colspark.plan.partitioners import RoundRobinPartitioner

if TYPE_CHECKING:
    from colspark.api.rdd.rdd import RDD

T = TypeVar("T")
U = TypeVar("U")


def union(self: RDD[T], other: RDD[U]) -> RDD[T | U]:
    """The rows of both, repeats included: this RDD's partitions, then those of `other`. Also `+`.

    If the two share a partitioner, their partitions are merged one to one, and it is kept.

    >>> (sc.parallelize(["oak"]) + sc.parallelize(["ash", "oak"])).collect()
    ['oak', 'ash', 'oak']
    """
    self.ctx._require_own([other])
    return concatenated([self, other], keeps_keys=self.partitioner == other.partitioner)


def concatenated(rdds: Sequence[RDD[Any]], keeps_keys: bool) -> RDD[Any]:
    context = rdds[0].ctx
    rdds = [rdd for rdd in rdds if rdd.getNumPartitions()] or rdds
    nodes = [rdd._recipe.freeze() for rdd in rdds]
    if share_partitioner(rdds):
        partitioner = rdds[0].partitioner if keeps_keys else None
        aligned = [NarrowDependency(node) for node in nodes]
        return context._derived(Concatenate(), aligned, nodes[0].num_partitions, partitioner)
    dependencies, start = [], 0
    for node in nodes:
        dependencies.append(NarrowDependency(node, Offset(start, node.num_partitions)))
        start += node.num_partitions
    return context._derived(Concatenate(), dependencies, start)


def coalesce(self: RDD[T], numPartitions: int, shuffle: bool = False) -> RDD[T]:
    """Join neighbouring partitions into at most `numPartitions`. With `shuffle`, it is `repartition`.

    >>> sc.range(5, numSlices=5).coalesce(2).glom().collect()
    [[0, 1], [2, 3, 4]]
    """
    wanted = operator.index(numPartitions)
    if wanted < 1:
        raise ValueError("Number of partitions must be positive.")
    if shuffle:
        dealt = ShuffleDependency(
            self._recipe.snapshot(), RoundRobinPartitioner(wanted), reader=Concatenate()
        )
        return self.ctx._derived(Concatenate(), [dealt], wanted)
    parent = self._recipe.freeze()
    groups = min(wanted, parent.num_partitions)
    runs = NarrowDependency(parent, Neighbours(parent.num_partitions, groups))
    return self.ctx._derived(Concatenate(), [runs], groups)


def repartition(self: RDD[T], numPartitions: int) -> RDD[T]:
    """Deal the rows evenly into `numPartitions`, through a shuffle.

    >>> sc.range(90, numSlices=1).repartition(3).glom().map(len).collect()
    [30, 30, 30]
    """
    return self.coalesce(numPartitions, shuffle=True)


def zip(self: RDD[T], other: RDD[U]) -> RDD[tuple[T, U]]:
    """Pair rows by position. The two need as many partitions, and as many rows in each.

    >>> trees = sc.parallelize(["oak", "willow"])
    >>> trees.zip(trees.map(len)).collect()
    [('oak', 3), ('willow', 6)]
    """
    self.ctx._require_own([other])
    ours, theirs = self.getNumPartitions(), other.getNumPartitions()
    if ours != theirs:
        raise ValueError(
            f"Can only zip with RDD which has the same number of partitions: these have {ours} and {theirs}."
        )
    return self.ctx._derived(Zip(), [NarrowDependency(rdd._recipe.freeze()) for rdd in (self, other)], ours)


def cartesian(self: RDD[T], other: RDD[U]) -> RDD[tuple[T, U]]:
    """Every pair of a row here and a row of `other`, in one partition for each pair of partitions.

    >>> sorted(sc.parallelize(["oak", "ash"]).cartesian(sc.range(2)).collect())
    [('ash', 0), ('ash', 1), ('oak', 0), ('oak', 1)]
    """
    self.ctx._require_own([other])
    left, right = self._recipe.freeze(), other._recipe.freeze()
    sides = [
        NarrowDependency(left, Axis(left.num_partitions, right.num_partitions)),
        NarrowDependency(right, Axis(right.num_partitions, 1)),
    ]
    return self.ctx._derived(Cartesian(), sides, left.num_partitions * right.num_partitions)
