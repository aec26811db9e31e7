"""Sampling without replacement: one draw for each row, which on columns makes a mask."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from random import Random
from typing import Any

import numpy as np

from colspark.columns.column import Chunk, Column, LazyColumn
from colspark.columns.decode import decode
from colspark.columns.encode import encode
from colspark.columns.gather import select
from colspark.columns.shapes import Struct


def stream_of(seed: int, partition: int) -> Random:
    """The generator that PySpark samples this partition with."""
    stream = Random(seed ^ partition)
    for _ in range(10):
        stream.randint(0, 1)
    return stream


@dataclass(frozen=True)
class Sampler:
    """A function of a partition's number and rows, which can also work on its chunks."""

    seed: int

    def __call__(self, partition: int, rows: Iterable[Any]) -> Iterator[Any]:
        return self._kept(rows, stream_of(self.seed, partition).random)

    def of_chunks(self, partition: int, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        # NumPy's legacy generator is CPython's, down to how it makes a float, and is frozen.
        *words, position = stream_of(self.seed, partition).getstate()[1]
        generator = np.random.RandomState(0)
        generator.set_state(("MT19937", np.array(words, np.uint32), position, 0, 0.0))
        for chunk in chunks:
            draws = generator.random_sample(chunk.length)
            if isinstance(chunk, Column) and (mask := self._mask(chunk, draws)) is not None:
                yield selected(chunk, mask)
                continue
            rows: list[Any] = []
            try:
                rows.extend(self._kept(decode(chunk), iter(draws.tolist()).__next__))
            except Exception:
                # A reader that stops early never meets the bad row.
                yield from encode(rows)
                raise
            yield from encode(rows)

    def _kept(self, rows: Iterable[Any], draw: Callable[[], float]) -> Iterator[Any]:
        raise NotImplementedError

    def _mask(self, column: Column, draws: np.ndarray) -> np.ndarray | None:
        """Which rows `_kept` would keep, or None if it must see them."""
        raise NotImplementedError


@dataclass(frozen=True)
class Between(Sampler):
    """Keeps the rows whose draw from [0, 1) falls in [low, high)."""

    low: float
    high: float

    def _kept(self, rows: Iterable[Any], draw: Callable[[], float]) -> Iterator[Any]:
        low, high = self.low, self.high
        return (row for row in rows if low <= draw() < high)

    def _mask(self, column: Column, draws: np.ndarray) -> np.ndarray | None:
        return (draws >= self.low) & (draws < self.high) if _are_plain([self.low, self.high]) else None


@dataclass(frozen=True)
class FractionByKey(Sampler):
    """Keeps the pairs whose draw is below their key's fraction."""

    fractions: Mapping[Any, float]

    def _kept(self, rows: Iterable[Any], draw: Callable[[], float]) -> Iterator[Any]:
        fractions = self.fractions
        return ((key, value) for key, value in rows if draw() < fractions[key])

    def _mask(self, column: Column, draws: np.ndarray) -> np.ndarray | None:
        shape = column.shape
        if not (isinstance(shape, Struct) and shape.kind == "tuple" and len(shape.items) == 2):
            return None
        try:
            limits = list(map(self.fractions.__getitem__, decode(column.children[0])))
        except (KeyError, TypeError):
            return None
        return draws < np.array(limits) if _are_plain(limits) else None


def _are_plain(numbers: Iterable[Any]) -> bool:
    """Other numbers, such as NumPy's float32, compare with an array otherwise than with a float."""
    return set(map(type, numbers)) <= {int, float, np.float64}


def selected(column: Column, mask: np.ndarray) -> Column:
    """The rows where the mask is set. Fields that have not been read stay so."""
    count = int(np.count_nonzero(mask))
    if isinstance(column, LazyColumn):
        return LazyColumn(column.shape, count, lambda: select(column, mask))
    if isinstance(column.shape, Struct):
        return Column(column.shape, count, (), [selected(child, mask) for child in column.children])
    return select(column, mask)
