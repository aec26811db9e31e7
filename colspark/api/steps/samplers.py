"""Partition functions that sample with replacement, from the random numbers that PySpark draws."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from itertools import repeat
from random import Random
from typing import Any

from colspark.executor.operators.sampling import stream_of

# From this mean on, a product of uniform draws gets too small to compare reliably.
_LARGE_MEAN = 20


def repeated(mean: float, seed: int, partition: int, rows: Iterable[Any]) -> Iterator[Any]:
    """Each row a Poisson number of times."""
    stream = stream_of(seed, partition)
    for row in rows:
        yield from repeat(row, _poisson(stream, mean))


def repeated_by_key(
    fractions: Mapping[Any, float], seed: int, partition: int, rows: Iterable[Any]
) -> Iterator[Any]:
    stream = stream_of(seed, partition)
    for key, value in rows:
        yield from repeat((key, value), _poisson(stream, fractions[key]))


def _poisson(stream: Random, mean: float) -> int:
    """The arrivals of a Poisson process before one unit of time has passed."""
    arrivals = 0
    if mean < _LARGE_MEAN:
        floor, product = math.exp(-mean), 1.0
        while (product := product * stream.random()) > floor:
            arrivals += 1
    else:
        time = 0.0
        while (time := time + stream.expovariate(mean)) < 1:
            arrivals += 1
    return arrivals
