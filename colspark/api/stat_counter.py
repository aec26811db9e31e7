"""Running statistics."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from colspark.api.steps.row_functions import update_spread

# When one side has this many times the other's values, its mean is nudged rather than recomputed.
_LOPSIDED = 10


class StatCounter:
    """The count, mean, variance and extremes of numbers, or of arrays element by element.

    >>> counter = StatCounter([2, 4]).merge(9)
    >>> counter.count(), counter.mean(), counter.sampleVariance()
    (3, 5.0, 13.0)
    """

    def __init__(self, values: Iterable[Any] | None = None) -> None:
        self.n = 0
        self.mu: Any = 0.0
        # The sum of the squared distances from the mean.
        self.m2: Any = 0.0
        self.maxValue: Any = -math.inf
        self.minValue: Any = math.inf
        for value in () if values is None else values:
            self.merge(value)

    def __repr__(self) -> str:
        figures = {
            "count": self.n,
            "mean": self.mu,
            "stdev": self.stdev(),
            "max": self.max(),
            "min": self.min(),
        }
        return "(" + ", ".join(f"{name}: {figure!s}" for name, figure in figures.items()) + ")"

    def merge(self, value: Any) -> StatCounter:
        """Take in one more value, and return this counter."""
        self.n, self.mu, self.m2 = update_spread((self.n, self.mu, self.m2), value)
        self._widen(value, value)
        return self

    def mergeStats(self, other: StatCounter) -> StatCounter:
        """Take in all the values that `other` has seen, and return this counter."""
        if not isinstance(other, StatCounter):
            raise TypeError(f"Can only merge StatCounter but got {type(other)}")
        if not self.n:
            vars(self).update(vars(other))
        elif other.n:
            ours, theirs, total = self.n, other.n, self.n + other.n
            gap = other.mu - self.mu
            if ours > theirs * _LOPSIDED:
                mean = self.mu + gap * theirs / total
            elif theirs > ours * _LOPSIDED:
                mean = other.mu - gap * ours / total
            else:
                mean = (self.mu * ours + other.mu * theirs) / total
            self.n, self.mu, self.m2 = total, mean, self.m2 + (other.m2 + gap * gap * ours * theirs / total)
            self._widen(other.maxValue, other.minValue)
        return self

    def _widen(self, high: Any, low: Any) -> None:
        self.maxValue, self.minValue = np.maximum(self.maxValue, high), np.minimum(self.minValue, low)

    def copy(self) -> StatCounter:
        return copy.deepcopy(self)

    def count(self) -> int:
        return self.n

    def mean(self) -> Any:
        return self.mu

    def sum(self) -> Any:
        return self.n * self.mu

    def min(self) -> Any:
        return self.minValue

    def max(self) -> Any:
        return self.maxValue

    def variance(self) -> Any:
        """The population variance, or NaN of no values."""
        return self.m2 / self.n if self.n else math.nan

    def sampleVariance(self) -> Any:
        """The variance with n - 1 as its divisor, or NaN of fewer than two values."""
        return self.m2 / (self.n - 1) if self.n > 1 else math.nan

    def stdev(self) -> Any:
        return np.sqrt(self.variance())

    def sampleStdev(self) -> Any:
        return np.sqrt(self.sampleVariance())

    def asDict(self, sample: bool = False) -> dict[str, Any]:
        """Every figure by name. As in PySpark, `sample=True` gives the *population* spread."""
        variance = self.variance() if sample else self.sampleVariance()
        totals = {"count": self.n, "mean": self.mu, "sum": self.sum(), "min": self.min(), "max": self.max()}
        return totals | {"stdev": np.sqrt(variance), "variance": variance}
