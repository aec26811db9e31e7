"""RDD methods that describe numbers."""

from __future__ import annotations

import builtins
import functools
import math
import operator
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any, TypeVar

from colspark.api.rdd.actions import reduce_with
from colspark.api.stat_counter import StatCounter
from colspark.api.steps import row_functions
from colspark.plan.steps import Kind

if TYPE_CHECKING:
    from colspark.api.rdd.rdd import RDD

T = TypeVar("T")

# Buckets whose widths differ by less than this are found by division, as in PySpark.
_EVEN_WIDTHS = 1e-10


def sum(self: RDD[T]) -> T:
    """The sum of the rows, or 0 if there are none. Ints never overflow.

    >>> sc.parallelize([2**62] * 4).sum() == 2**64
    True
    """
    # Not the built-in `sum`, which compensates from Python 3.12 on; PySpark's merge does not.
    total: Any = functools.reduce(operator.add, self._summaries(Kind.SUM, built_in=True), 0)
    return total


def max(self: RDD[T], key: Callable[[T], Any] | None = None) -> T:
    """The first of the largest rows. Raises ValueError if there are none.

    >>> trees = sc.parallelize(["willow", "yew", "poplar"])
    >>> trees.max(), trees.max(key=len)
    ('yew', 'willow')
    """
    larger: Any = builtins.max if key is None else row_functions.larger_by(key)
    return reduce_with(self, larger, built_in=key is None)


def min(self: RDD[T], key: Callable[[T], Any] | None = None) -> T:
    """The first of the smallest rows. Raises ValueError if there are none.

    >>> trees = sc.parallelize(["willow", "yew", "poplar"])
    >>> trees.min(), trees.min(key=len)
    ('poplar', 'yew')
    """
    smaller: Any = builtins.min if key is None else row_functions.smaller_by(key)
    return reduce_with(self, smaller, built_in=key is None)


def stats(self: RDD[Any]) -> StatCounter:
    """The count, mean, variance and extremes of the rows, from one job.

    >>> sc.parallelize([1, 5, 5, 1]).stats()
    (count: 4, mean: 3.0, stdev: 2.0, max: 5.0, min: 1.0)
    """
    return _moments(self, row_functions.update_stats, 5)


def _moments(rdd: RDD[Any], update: Callable[[Any, Any], Any], fields: int) -> StatCounter:
    """A counter of which only the first `fields` are filled in, since each costs time for every row."""
    zero = (0, 0.0, 0.0, -math.inf, math.inf)
    total = StatCounter()
    for state in rdd._summaries(Kind.FOLD, update, zero[:fields], built_in=True):
        partial = StatCounter()
        partial.n, partial.mu, partial.m2, high, low = state + zero[fields:]
        if partial.n:
            partial._widen(high, low)
        total.mergeStats(partial)
    return total


def mean(self: RDD[Any]) -> Any:
    """The mean of the rows, or 0.0 if there are none.

    >>> sc.parallelize([31, 24, 20]).mean()
    25.0
    """
    return _moments(self, row_functions.update_mean, 2).mean()


def variance(self: RDD[Any]) -> Any:
    """The population variance of the rows.

    >>> sc.parallelize([1, 5, 5, 1]).variance()
    4.0
    """
    return _moments(self, row_functions.update_spread, 3).variance()


def sampleVariance(self: RDD[Any]) -> Any:
    """The variance of the rows, with n - 1 as its divisor.

    >>> sc.parallelize([2, 5, 8]).sampleVariance()
    9.0
    """
    return _moments(self, row_functions.update_spread, 3).sampleVariance()


def stdev(self: RDD[Any]) -> Any:
    """The population standard deviation of the rows.

    >>> print(sc.parallelize([1, 5, 5, 1]).stdev())
    2.0
    """
    return _moments(self, row_functions.update_spread, 3).stdev()


def sampleStdev(self: RDD[Any]) -> Any:
    """The standard deviation of the rows, with n - 1 as its divisor.

    >>> print(sc.parallelize([2, 5, 8]).sampleStdev())
    3.0
    """
    return _moments(self, row_functions.update_spread, 3).sampleStdev()


def histogram(self: RDD[Any], buckets: int | list[Any] | tuple[Any, ...]) -> tuple[Sequence[Any], list[int]]:
    """The edges of some buckets, and the number of rows in each.

    `buckets` is their rising edges, or how many of equal width should span the rows. Each holds its
    lower edge, and the last its upper edge too. None, NaN and rows outside the edges are not counted.

    >>> heights = sc.parallelize([10, 12, 24, 31, 40, None])
    >>> heights.histogram(3)
    ([10, 20, 30, 40], [2, 1, 2])
    >>> heights.histogram([0, 25, 35])
    ([0, 25, 35], [3, 1])
    """
    edges: Sequence[Any]
    if isinstance(buckets, int):
        if buckets < 1:
            raise ValueError("number of buckets must be >= 1")
        usable = self._then(Kind.FILTER, row_functions.is_orderable, built_in=True)
        spans = usable._then(Kind.MAP, row_functions.doubled, built_in=True)
        low, high = reduce_with(spans, row_functions.widest, built_in=True)
        if buckets == 1 or low == high:
            return [low, high], [usable.count()]
        width = _width_to_span(low, high, buckets)
        # The last edge is the largest row itself, which rounding might otherwise leave outside.
        edges = [*(i * width + low for i in range(buckets)), high]
    else:
        edges = _checked_edges(buckets)
        width = _common_width(edges)
    inside = self._then(Kind.FILTER, row_functions.lies_within(edges[0], edges[-1]), built_in=True)
    find = row_functions.uneven_bucket(edges) if width is None else row_functions.even_bucket(edges[0], width)
    counts = [0] * (len(edges) - 1)
    for bucket, count in inside._then(Kind.MAP, find, built_in=True).countByValue().items():
        counts[builtins.min(bucket, len(counts) - 1)] += count
    return edges, counts


def _width_to_span(low: Any, high: Any, buckets: int) -> Any:
    """An int if that is exact, so that edges over ints are ints."""
    try:
        width = (high - low) / buckets
    except TypeError:
        raise TypeError("Can not generate buckets with non-number in RDD") from None
    if math.isinf(width):
        raise ValueError("Can not generate buckets with infinite value")
    return int(width) if int(width) * buckets == high - low else (high - low) * 1.0 / buckets


def _checked_edges(edges: Any) -> Sequence[Any]:
    if not isinstance(edges, list | tuple):
        raise TypeError(f"buckets should be a list or tuple or number, not {type(edges).__name__}")
    if len(edges) < 2:
        raise ValueError("buckets should have more than one value")
    if not all(map(row_functions.is_orderable, edges)):
        raise ValueError("can not have None or NaN in buckets")
    if any(upper < lower for lower, upper in pairwise(edges)):
        raise ValueError("buckets should be sorted")
    if any(upper == lower for lower, upper in pairwise(edges)):
        raise ValueError("buckets should not contain duplicated values")
    return edges


def _common_width(edges: Sequence[Any]) -> Any:
    """None unless the edges are numbers at even distances."""
    try:
        widths = [upper - lower for lower, upper in pairwise(edges)]
        is_even = builtins.max(widths) - builtins.min(widths) < _EVEN_WIDTHS
    except TypeError:
        return None
    return (edges[-1] - edges[0]) / len(widths) if is_even else None
