"""RDD methods that choose rows at random. A seed picks the rows that it picks in PySpark."""

from __future__ import annotations

import math
import random
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any, TypeVar

from colspark.api.steps import samplers
from colspark.executor.operators.sampling import Between, FractionByKey
from colspark.plan.steps import Kind

if TYPE_CHECKING:
    from colspark.api.rdd.rdd import RDD

T = TypeVar("T")
K = TypeVar("K")
V = TypeVar("V")

# The chance that `takeSample`, without replacement, draws too few rows and must try again.
_SHORTFALL_CHANCE = 5e-5
# Ten standard deviations below the longest possible list.
_LARGEST_SAMPLE = sys.maxsize - int(10 * math.sqrt(sys.maxsize))


def sample(self: RDD[T], withReplacement: bool, fraction: float, seed: int | None = None) -> RDD[T]:
    """Keep each row with probability `fraction` or, with replacement, that many times on average.

    >>> sc.range(20, numSlices=2).sample(False, 0.3, seed=7).collect()
    [0, 2, 4, 9, 10, 16, 19]
    """
    if not fraction >= 0:
        raise ValueError("Fraction must be nonnegative.")
    if withReplacement:
        return _sampled(self, partial(samplers.repeated, fraction, _or_random(seed)))
    return _sampled(self, Between(_or_random(seed), 0.0, fraction))


def sampleByKey(
    self: RDD[tuple[K, V]], withReplacement: bool, fractions: Mapping[K, float], seed: int | None = None
) -> RDD[tuple[K, V]]:
    """Like `sample`, with a fraction for each key. Every key needs one.

    >>> trees = sc.parallelize([("oak", 31), ("ash", 24), ("oak", 12)])
    >>> trees.sampleByKey(False, {"oak": 1.0, "ash": 0.0}).collect()
    [('oak', 31), ('oak', 12)]
    """
    for fraction in fractions.values():
        if not fraction >= 0:
            # The type that PySpark raises.
            raise AssertionError(f"Negative fraction value: {fraction}")
    if withReplacement:
        return _sampled(self, partial(samplers.repeated_by_key, fractions, _or_random(seed)))
    return _sampled(self, FractionByKey(_or_random(seed), fractions))


def randomSplit(self: RDD[T], weights: Sequence[float], seed: int | None = None) -> list[RDD[T]]:
    """Deal each row to one of several RDDs, with chances in proportion to `weights`.

    >>> training, held_out = sc.range(1000).randomSplit([4, 1], seed=3)
    >>> training.count() + held_out.count(), 150 < held_out.count() < 250
    (1000, True)
    """
    if not all(weight >= 0 for weight in weights):
        raise ValueError("Weights must be nonnegative")
    total = float(sum(weights))
    if not total > 0:
        raise ValueError("Sum of weights must be positive")
    seed = random.randint(0, 2**32 - 1) if seed is None else seed
    edges = accumulate((weight / total for weight in weights), initial=0.0)
    return [_sampled(self, Between(seed, low, high)) for low, high in pairwise(edges)]


def takeSample(self: RDD[T], withReplacement: bool, num: int, seed: int | None = None) -> list[T]:
    """`num` rows in random order; without replacement, at most all of them.

    >>> sc.range(20, numSlices=2).takeSample(False, 3, seed=7)
    [17, 15, 11]
    """
    if num < 0:
        raise ValueError("Sample size cannot be negative.")
    if num > _LARGEST_SAMPLE:
        raise ValueError(f"Sample size cannot be greater than {_LARGEST_SAMPLE}.")
    total = self.count() if num else 0
    if not total:
        return []
    shuffler = random.Random(seed)
    if num >= total and not withReplacement:
        rows = self.collect()
    else:
        fraction = _ample_fraction(num, total, withReplacement)
        while len(rows := self.sample(withReplacement, fraction, seed).collect()) < num:
            seed = shuffler.randint(0, sys.maxsize)
    shuffler.shuffle(rows)
    return rows[:num]


def _ample_fraction(wanted: int, total: int, with_replacement: bool) -> float:
    """A fraction of `total` rows that almost always gives `wanted` or more."""
    share = wanted / total
    if with_replacement:
        # The Poisson distribution's lower tail matters more when its mean is small.
        return share + (9 if wanted < 12 else 5) * math.sqrt(share / total)
    # From a Chernoff bound on the binomial distribution.
    slack = -math.log(_SHORTFALL_CHANCE) / total
    return min(1, share + slack + math.sqrt(slack * slack + 2 * slack * share))


def _or_random(seed: int | None) -> int:
    return random.randint(0, sys.maxsize) if seed is None else seed


def _sampled(rdd: RDD[T], sampler: Callable[..., Any]) -> RDD[T]:
    return rdd._then(Kind.MAP_PARTITIONS, sampler, True, keeps_keys=True, built_in=True)
