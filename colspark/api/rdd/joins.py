"""RDD methods that match the rows of several RDDs by key.

Unless `numPartitions` says otherwise, the result has `spark.default.parallelism` partitions if that is
set, and else as many as its inputs together. Inputs that share a partitioner count as one.
"""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any, TypeVar

from colspark.api.rdd.shuffles import aggregator, by_key
from colspark.api.steps import row_functions
from colspark.plan.operations import Combine, Group, Join
from colspark.plan.steps import Kind

if TYPE_CHECKING:
    from colspark.api.rdd.rdd import RDD
    from colspark.core.result_iterable import ResultIterable

T = TypeVar("T")
K = TypeVar("K")
V = TypeVar("V")
W = TypeVar("W")


def join(
    self: RDD[tuple[K, V]], other: RDD[tuple[K, W]], numPartitions: int | None = None
) -> RDD[tuple[K, tuple[V, W]]]:
    """A row `(key, (left, right))` for every two values, one from each side, that have the same key.

    >>> heights = sc.parallelize([("oak", 31), ("ash", 24), ("oak", 12)])
    >>> fruits = sc.parallelize([("oak", "acorn"), ("yew", "aril")])
    >>> sorted(heights.join(fruits).collect())
    [('oak', (12, 'acorn')), ('oak', (31, 'acorn'))]
    """
    return by_key(Join("inner"), [self, other], numPartitions)


def leftOuterJoin(
    self: RDD[tuple[K, V]], other: RDD[tuple[K, W]], numPartitions: int | None = None
) -> RDD[tuple[K, tuple[V, W | None]]]:
    """Like `join`, but a row of this RDD that has no match is paired with None.

    >>> heights = sc.parallelize([("oak", 31), ("ash", 24)])
    >>> sorted(heights.leftOuterJoin(sc.parallelize([("oak", "acorn"), ("yew", "aril")])).collect())
    [('ash', (24, None)), ('oak', (31, 'acorn'))]
    """
    return by_key(Join("left"), [self, other], numPartitions)


def rightOuterJoin(
    self: RDD[tuple[K, V]], other: RDD[tuple[K, W]], numPartitions: int | None = None
) -> RDD[tuple[K, tuple[V | None, W]]]:
    """Like `join`, but a row of `other` that has no match is paired with None.

    >>> heights = sc.parallelize([("oak", 31), ("ash", 24)])
    >>> sorted(heights.rightOuterJoin(sc.parallelize([("oak", "acorn"), ("yew", "aril")])).collect())
    [('oak', (31, 'acorn')), ('yew', (None, 'aril'))]
    """
    return by_key(Join("right"), [self, other], numPartitions)


def fullOuterJoin(
    self: RDD[tuple[K, V]], other: RDD[tuple[K, W]], numPartitions: int | None = None
) -> RDD[tuple[K, tuple[V | None, W | None]]]:
    """Like `join`, but a row of either side that has no match is paired with None.

    >>> heights = sc.parallelize([("oak", 31), ("ash", 24)])
    >>> sorted(heights.fullOuterJoin(sc.parallelize([("oak", "acorn"), ("yew", "aril")])).collect())
    [('ash', (24, None)), ('oak', (31, 'acorn')), ('yew', (None, 'aril'))]
    """
    return by_key(Join("full"), [self, other], numPartitions)


def cogroup(
    self: RDD[tuple[K, V]], other: RDD[tuple[K, W]], numPartitions: int | None = None
) -> RDD[tuple[K, tuple[ResultIterable[V], ResultIterable[W]]]]:
    """Pair each key of either side with two iterables: its values here, and its values in `other`.

    >>> heights = sc.parallelize([("oak", 31), ("ash", 24), ("oak", 12)])
    >>> both = heights.cogroup(sc.parallelize([("oak", "acorn")]))
    >>> sorted((tree, list(metres), list(fruit)) for tree, (metres, fruit) in both.collect())
    [('ash', [24], []), ('oak', [31, 12], ['acorn'])]
    """
    return by_key(Group(), [self, other], numPartitions)


def groupWith(
    self: RDD[tuple[K, Any]], other: RDD[tuple[K, Any]], *others: RDD[tuple[K, Any]]
) -> RDD[tuple[K, tuple[ResultIterable[Any], ...]]]:
    """`cogroup` for any number of RDDs.

    >>> years = [sc.parallelize([("oak", metres)]) for metres in (29, 30, 31)]
    >>> years[0].groupWith(*years[1:]).mapValues(lambda groups: [list(g) for g in groups]).collect()
    [('oak', [[29], [30], [31]])]
    """
    return by_key(Group(), [self, other, *others], None)


def subtractByKey(
    self: RDD[tuple[K, V]], other: RDD[tuple[K, Any]], numPartitions: int | None = None
) -> RDD[tuple[K, V]]:
    """The pairs whose key is not among those of `other`.

    >>> heights = sc.parallelize([("oak", 31), ("ash", 24)])
    >>> heights.subtractByKey(sc.parallelize([("ash", "felled")])).collect()
    [('oak', 31)]
    """
    return by_key(Join("anti"), [self, other], numPartitions)


def subtract(self: RDD[T], other: RDD[Any], numPartitions: int | None = None) -> RDD[T]:
    """The rows that are not in `other`. Repeated ones stay repeated.

    >>> sc.parallelize(["oak", "ash", "oak"]).subtract(sc.parallelize(["ash", "yew"])).collect()
    ['oak', 'oak']
    """
    self.ctx._require_own([other])
    left, right = (rdd._then(Kind.MAP, row_functions.with_none, built_in=True) for rdd in (self, other))
    return left.subtractByKey(right, numPartitions).keys()


def intersection(self: RDD[T], other: RDD[Any]) -> RDD[T]:
    """The rows that are in both RDDs, each once.

    >>> sc.parallelize(["oak", "ash", "oak"]).intersection(sc.parallelize(["oak", "yew"])).collect()
    ['oak']
    """
    self.ctx._require_own([other])
    # Each side has a bit, and a row that gathers both is in both.
    left = self._then(Kind.MAP, row_functions.with_one, built_in=True)
    right = other._then(Kind.MAP, row_functions.with_two, built_in=True)
    sides = by_key(Combine(aggregator(None, operator.or_, operator.or_, built_in=True)), [left + right], None)
    return sides._then(Kind.FILTER, row_functions.has_one_and_two, built_in=True).keys()
