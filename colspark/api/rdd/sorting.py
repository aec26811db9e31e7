"""RDD methods that sort. Every sort is stable, in both directions."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from colspark.api.rdd.shuffles import by_key, partition_count, within_partitions
from colspark.api.steps import row_functions
from colspark.api.steps.row_functions import identity
from colspark.keys.hashing import portable_hash
from colspark.plan.lineage import ShuffleDependency
from colspark.plan.operations import Sort
from colspark.plan.partitioners import RangePartitioner
from colspark.plan.steps import Kind

if TYPE_CHECKING:
    from colspark.api.rdd.rdd import RDD

T = TypeVar("T")
K = TypeVar("K")
V = TypeVar("V")


def sortBy(
    self: RDD[T], keyfunc: Callable[[T], Any], ascending: bool = True, numPartitions: int | None = None
) -> RDD[T]:
    """The rows in order of `keyfunc(row)`. Into several partitions, it first runs a job to sample keys.

    >>> sc.parallelize(["oak", "willow", "ash", "birch"]).sortBy(len, ascending=False).collect()
    ['willow', 'birch', 'oak', 'ash']
    """
    count = partition_count([self], numPartitions)
    keyed = self.keyBy(keyfunc)
    sort = Sort(bool(ascending), values_only=True)
    if count == 1:
        return within_partitions(sort, _in_one_partition(keyed), None)
    ranges = _ranges(keyed, count, sort, None)
    return keyed.values() if ranges is None else _sorted(keyed, sort, ranges, is_keyed=False)


def sortByKey(
    self: RDD[tuple[K, V]],
    ascending: bool = True,
    numPartitions: int | None = None,
    keyfunc: Callable[[K], Any] = identity,
) -> RDD[tuple[K, V]]:
    """The pairs in order of `keyfunc(key)`. Into several partitions, it first runs a job to sample keys.

    >>> trees = sc.parallelize([("oak", 31), ("Yew", 15), ("ash", 24)])
    >>> trees.sortByKey().keys().collect()
    ['Yew', 'ash', 'oak']
    >>> trees.sortByKey(keyfunc=str.lower).keys().collect()
    ['ash', 'oak', 'Yew']
    """
    count = partition_count([self], numPartitions)
    if count == 1:
        return _each_partition_sorted(_in_one_partition(self), ascending, keyfunc)
    is_plain = keyfunc is identity
    keyed = self if is_plain else self.map(row_functions.keyed_by_key(keyfunc))
    sort = Sort(bool(ascending), values_only=not is_plain)
    ranges = _ranges(keyed, count, sort, None if is_plain else keyfunc)
    return self if ranges is None else _sorted(keyed, sort, ranges, is_keyed=True)


def repartitionAndSortWithinPartitions(
    self: RDD[tuple[K, V]],
    numPartitions: int | None = None,
    partitionFunc: Callable[[K], int] = portable_hash,
    ascending: bool = True,
    keyfunc: Callable[[K], Any] = identity,
) -> RDD[tuple[K, V]]:
    """`partitionBy`, with each partition in order of `keyfunc(key)`.

    >>> trees = sc.parallelize([("oak", 31), ("pine", 40), ("ash", 24), ("lime", 35)])
    >>> trees.repartitionAndSortWithinPartitions(2, len).keys().glom().collect()
    [['lime', 'pine'], ['ash', 'oak']]
    """
    if keyfunc is identity:
        return by_key(Sort(bool(ascending), values_only=False), [self], numPartitions, partitionFunc)
    return _each_partition_sorted(self.partitionBy(numPartitions, partitionFunc), ascending, keyfunc)


def _in_one_partition(rdd: RDD[T]) -> RDD[T]:
    return rdd.coalesce(1) if rdd.getNumPartitions() > 1 else rdd


def _each_partition_sorted(pairs: RDD[T], ascending: bool, keyfunc: Callable[[Any], Any]) -> RDD[T]:
    keyed = pairs._then(Kind.MAP, row_functions.keyed_by_key(keyfunc), built_in=keyfunc is identity)
    return within_partitions(Sort(bool(ascending), values_only=True), keyed, pairs.partitioner)


def _ranges(
    keyed: RDD[Any], count: int, sort: Sort, keyfunc: Callable[[Any], Any] | None
) -> RangePartitioner | None:
    """Ranges that share the keys evenly, or None if there are no rows."""
    size = RangePartitioner.sketch_size(count, keyed.getNumPartitions())
    sketches = keyed.keys()._summaries(Kind.SKETCH, size, built_in=True)
    if not any(rows for rows, _ in sketches):
        return None
    return RangePartitioner.from_sketches(count, sketches, sort.ascending, keyfunc)


def _sorted(keyed: RDD[Any], sort: Sort, ranges: RangePartitioner, is_keyed: bool) -> RDD[Any]:
    shuffle = ShuffleDependency(keyed._recipe.snapshot(), ranges, reader=sort)
    return keyed.ctx._derived(sort, [shuffle], ranges.num_partitions, ranges if is_keyed else None)
