"""RDD methods that bring together the rows of one RDD that have equal keys.

Unless `numPartitions` says otherwise, the result has `spark.default.parallelism` partitions if that is
set, and else as many as the input. A key goes to partition `partitionFunc(key) % numPartitions`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from colspark.api.rdd.shuffles import aggregator, by_key, partition_count, partitioned
from colspark.api.steps import row_functions
from colspark.keys.hashing import is_portable, portable_hash
from colspark.plan.operations import Combine, Concatenate, Group
from colspark.plan.partitioners import HashPartitioner, RangePartitioner, by_function
from colspark.plan.steps import Kind

if TYPE_CHECKING:
    from colspark.api.rdd.rdd import RDD
    from colspark.core.result_iterable import ResultIterable

T = TypeVar("T")
U = TypeVar("U")
K = TypeVar("K")
V = TypeVar("V")


def partitionBy(
    self: RDD[tuple[K, V]], numPartitions: int | None, partitionFunc: Callable[[K], int] = portable_hash
) -> RDD[tuple[K, V]]:
    """Move each pair to its key's partition. Later operations that partition alike need no shuffle.

    >>> trees = sc.parallelize([("oak", 31), ("birch", 20), ("lime", 35)])
    >>> trees.partitionBy(2, len).keys().glom().collect()
    [['lime'], ['oak', 'birch']]
    """
    partitioner = by_function(partition_count([self], numPartitions), partitionFunc)
    return self if self.partitioner == partitioner else partitioned(Concatenate(), [self], partitioner)


def reduceByKey(
    self: RDD[tuple[K, V]],
    func: Callable[[V, V], V],
    numPartitions: int | None = None,
    partitionFunc: Callable[[K], int] = portable_hash,
) -> RDD[tuple[K, V]]:
    """Combine each key's values with `func`, within each partition and then across them, in order.

    >>> sorted(sc.parallelize([("oak", 31), ("ash", 24), ("oak", 12)]).reduceByKey(max).collect())
    [('ash', 24), ('oak', 31)]
    """
    return by_key(Combine(aggregator(None, func, func)), [self], numPartitions, partitionFunc)


def combineByKey(
    self: RDD[tuple[K, V]],
    createCombiner: Callable[[V], U],
    mergeValue: Callable[[U, V], U],
    mergeCombiners: Callable[[U, U], U],
    numPartitions: int | None = None,
    partitionFunc: Callable[[K], int] = portable_hash,
) -> RDD[tuple[K, U]]:
    """Sum up each key's values in a type of your choice.

    In each partition, `createCombiner` starts from a key's first value and `mergeValue` adds the others.
    `mergeCombiners` then joins the partitions' results. Both may change their first argument.

    >>> trees = sc.parallelize([("oak", 31), ("ash", 24), ("oak", 12)], 2)
    >>> listed = trees.combineByKey(str, lambda text, m: f"{text} {m}", lambda a, b: f"{a} {b}")
    >>> sorted(listed.collect())
    [('ash', '24'), ('oak', '31 12')]
    """
    combine = Combine(aggregator(createCombiner, mergeValue, mergeCombiners))
    return by_key(combine, [self], numPartitions, partitionFunc)


def aggregateByKey(
    self: RDD[tuple[K, V]],
    zeroValue: U,
    seqFunc: Callable[[U, V], U],
    combFunc: Callable[[U, U], U],
    numPartitions: int | None = None,
    partitionFunc: Callable[[K], int] = portable_hash,
) -> RDD[tuple[K, U]]:
    """`aggregate` for each key: in each partition, a key starts from its own copy of `zeroValue`.

    >>> trees = sc.parallelize([("oak", 31), ("ash", 24), ("oak", 12)], 2)
    >>> tall = trees.aggregateByKey(0, lambda n, metres: n + (metres > 25), lambda a, b: a + b)
    >>> sorted(tall.collect())
    [('ash', 0), ('oak', 1)]
    """
    create = row_functions.starting_from(zeroValue, seqFunc)
    return self.combineByKey(create, seqFunc, combFunc, numPartitions, partitionFunc)


def foldByKey(
    self: RDD[tuple[K, V]],
    zeroValue: V,
    func: Callable[[V, V], V],
    numPartitions: int | None = None,
    partitionFunc: Callable[[K], int] = portable_hash,
) -> RDD[tuple[K, V]]:
    """`aggregateByKey` with one function for both roles.

    >>> sorted(sc.parallelize([("oak", 31), ("ash", 24), ("oak", 12)]).foldByKey(20, min).collect())
    [('ash', 20), ('oak', 12)]
    """
    return self.aggregateByKey(zeroValue, func, func, numPartitions, partitionFunc)


def groupByKey(
    self: RDD[tuple[K, V]],
    numPartitions: int | None = None,
    partitionFunc: Callable[[K], int] = portable_hash,
) -> RDD[tuple[K, ResultIterable[V]]]:
    """Pair each key with an iterable of its values. To sum them up, `reduceByKey` moves less data.

    >>> trees = sc.parallelize([("oak", 31), ("ash", 24), ("oak", 12)])
    >>> sorted(trees.groupByKey().mapValues(list).collect())
    [('ash', [24]), ('oak', [31, 12])]
    """
    return by_key(Group(), [self], numPartitions, partitionFunc)


def groupBy(
    self: RDD[T],
    f: Callable[[T], K],
    numPartitions: int | None = None,
    partitionFunc: Callable[[K], int] = portable_hash,
) -> RDD[tuple[K, ResultIterable[T]]]:
    """Pair each result of `f` with an iterable of the rows that gave it.

    >>> sorted(sc.parallelize(["oak", "willow", "ash"]).groupBy(len).mapValues(list).collect())
    [(3, ['oak', 'ash']), (6, ['willow'])]
    """
    return self.keyBy(f).groupByKey(numPartitions, partitionFunc)


def distinct(self: RDD[T], numPartitions: int | None = None) -> RDD[T]:
    """One of each set of equal rows: the first.

    >>> sorted(sc.parallelize([2, 1.0, 2.0, 1]).distinct().collect())
    [1.0, 2]
    """
    keep = aggregator(None, row_functions.keep_first, row_functions.keep_first, built_in=True)
    keyed = self._then(Kind.MAP, row_functions.with_none, built_in=True)
    return by_key(Combine(keep), [keyed], numPartitions).keys()


def lookup(self: RDD[tuple[K, V]], key: K) -> list[V]:
    """The values that have this key. After a sort or a shuffle by hash, it reads one partition only.

    >>> sc.parallelize([("oak", 31), ("ash", 24), ("oak", 12)]).lookup("oak")
    [31, 12]
    """
    found: RDD[Any] = self._then(Kind.FILTER, row_functions.has_key(key), built_in=True).values()
    place = self.partitioner
    # Users' functions and `hash` may answer otherwise on the driver than they did in the workers.
    is_known = isinstance(place, RangePartitioner) or (
        isinstance(place, HashPartitioner) and is_portable(key)
    )
    partitions = [place(key)] if place is not None and place.num_partitions and is_known else None
    return self.ctx._jobs.collect(found._recipe.freeze(), partitions)
