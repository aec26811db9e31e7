"""RDD methods that answer by a deadline, from the partitions that have finished by then.

`timeout` is in milliseconds. If no partition has finished when it runs out, it starts again. The rest of
the job is cancelled. The bounds take the finished partitions to be a random sample of them all.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from colspark.api.estimates import BoundedFloat
from colspark.api.steps import row_functions
from colspark.plan.steps import Kind

if TYPE_CHECKING:
    from colspark.api.rdd.rdd import RDD


def countApprox(self: RDD[Any], timeout: int, confidence: float = 0.95) -> int:
    """`count` or, if that takes over `timeout` milliseconds, an estimate from the finished partitions.

    >>> sc.range(500).countApprox(timeout=60_000)
    500
    """
    return round(_total(self._then(Kind.COUNT, built_in=True), timeout, confidence))


def sumApprox(self: RDD[Any], timeout: int, confidence: float = 0.95) -> BoundedFloat:
    """`sum` as a float or, if that takes over `timeout` milliseconds, an estimate with bounds.

    >>> total = sc.range(5).sumApprox(timeout=60_000)
    >>> total, total.low, total.high
    (10.0, 10.0, 10.0)
    """
    return _total(self._then(Kind.SUM, built_in=True), timeout, confidence)


def meanApprox(self: RDD[Any], timeout: int, confidence: float = 0.95) -> BoundedFloat:
    """`mean` or, if that takes over `timeout` milliseconds, an estimate with bounds.

    >>> sc.range(5).meanApprox(timeout=60_000)
    2.0
    """
    floats = self._then(Kind.MAP, float, built_in=True)
    states = _finished(
        floats._then(Kind.FOLD, row_functions.update_mean, (0, 0.0), built_in=True), timeout, confidence
    )
    rows = sum(count for count, _ in states)
    average = sum(count * mean for count, mean in states) / rows if rows else 0.0
    # A partition pulls the mean in proportion to its rows. Without any rows, nothing bounds it.
    pulls = [(mean - average) * count * len(states) / rows if rows else math.inf for count, mean in states]
    return _bounded(average, pulls, self.getNumPartitions(), confidence)


def countApproxDistinct(self: RDD[Any], relativeSD: float = 0.05) -> int:
    """The number of different rows. It is exact, and so within any `relativeSD`.

    >>> sc.range(1000).map(lambda x: x % 37).countApproxDistinct()
    37
    """
    if relativeSD < 0.000017:
        raise ValueError("relativeSD should be greater than 0.000017")
    return self.distinct().count()


def _finished(summaries: RDD[Any], timeout: int, confidence: float) -> list[Any]:
    if not 0 <= confidence <= 1:
        raise ValueError(f"The confidence must be from 0 to 1, but it is {confidence}.")
    return summaries.ctx._jobs.collect_for(summaries._recipe.freeze(), timeout / 1000)


def _total(subtotals: RDD[Any], timeout: int, confidence: float) -> BoundedFloat:
    partitions = subtotals.getNumPartitions()
    known = list(map(float, _finished(subtotals, timeout, confidence)))
    total = sum(known) * (partitions / len(known)) if known else 0.0
    return _bounded(total, [subtotal * partitions - total for subtotal in known], partitions, confidence)


def _bounded(
    estimate: float, deviations: Sequence[float], partitions: int, confidence: float
) -> BoundedFloat:
    """`deviations` says how far from `estimate` each finished partition alone would have put it."""
    from statistics import NormalDist

    known = len(deviations)
    if known == partitions:
        return BoundedFloat(estimate, 1.0, estimate, estimate)
    margin = math.inf
    if known > 1 and confidence < 1:
        variance = sum(d * d for d in deviations) / (known - 1) / known * (1 - known / partitions)
        margin = NormalDist().inv_cdf((1 + confidence) / 2) * math.sqrt(variance)
    return BoundedFloat(estimate, confidence, estimate - margin, estimate + margin)
