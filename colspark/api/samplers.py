"""Partition functions that sample. Each draws the random numbers that PySpark does, in its order."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from itertools import repeat
from random import Random
from typing import Any

# From this mean on, a product of uniform draws gets too small to compare reliably.
_LARGE_MEAN = 20


def between(low: float, high: float, seed: int, partition: int, rows: Iterable[Any]) -> Iterator[Any]:
    """The rows whose draw from [0, 1) falls in [low, high)."""
    draw = _stream(seed, partition).random
    return (row for row in rows if low <= draw() < high)


def repeated(mean: float, seed: int, partition: int, rows: Iterable[Any]) -> Iterator[Any]:
    """Each row a Poisson number of times."""
    stream = _stream(seed, partition)
    for row in rows:
        yield from repeat(row, _poisson(stream, mean))


def by_key(
    fractions: Mapping[Any, float], replace: bool, seed: int, partition: int, rows: Iterable[Any]
) -> Iterator[Any]:
    stream = _stream(seed, partition)
    for key, value in rows:
        copies = _poisson(stream, fractions[key]) if replace else int(stream.random() < fractions[key])
        yield from repeat((key, value), copies)


def _stream(seed: int, partition: int) -> Random:
    stream = Random(seed ^ partition)
    for _ in range(10):
        stream.randint(0, 1)
    return stream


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
