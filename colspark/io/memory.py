"""Inputs that the driver holds: ranges, lists and NumPy arrays."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from colspark.columns.buffers import BATCH_BYTES, BATCH_ROWS, allocate
from colspark.columns.column import Chunk, Column
from colspark.columns.encode import encode
from colspark.columns.pickling import dumps
from colspark.columns.reshape import cast, compact, options_of, unify_all
from colspark.columns.shapes import FLOAT, INT, NONE, NumpyScalar, Shape, Vector
from colspark.columns.types.arrays import DTYPE_NAMES
from colspark.core.pickling import loads
from colspark.core.shared import Shared
from colspark.plan.operations import Source

# PySpark deals a list to partitions in batches of at most this many rows.
PYSPARK_BATCH = 1024
# Rows encoded first, to learn how many make a chunk.
PROBE_ROWS = 1024


class Partition(Protocol):
    def chunks(self) -> Iterable[Chunk]: ...


@dataclass(frozen=True)
class SharedSplit:
    """A `Partition` of the driver's, which travels only to the executors that read it."""

    partition: Shared
    length: int
    input_bytes: int
    # A table has a shape even without rows.
    declared_shape: Shape | None = None

    def read(self) -> Iterator[Chunk]:
        return iter(self.partition.get().chunks() if self.length else ())


@dataclass(frozen=True)
class Encoded:
    held: list[Chunk]

    def chunks(self) -> list[Chunk]:
        return self.held

    def __reduce__(self) -> tuple[Any, ...]:
        # A shape may hold a class of the script's, and a slice should not take its whole column along.
        return _decoded, (dumps([compact(c) if isinstance(c, Column) else c for c in self.held]),)


def _decoded(data: bytes) -> Encoded:
    return Encoded(loads(data))


@dataclass(frozen=True)
class RangeSplit:
    numbers: range
    input_bytes = 0

    @property
    def length(self) -> int:
        return len(self.numbers)

    def read(self) -> Iterator[Chunk]:
        numbers = self.numbers
        if not numbers:
            return
        if not all(map(INT.outline_of, (numbers[0], numbers[-1], numbers.step))):
            for start in range(0, len(numbers), BATCH_ROWS):
                yield from encode(list(numbers[start : start + BATCH_ROWS]))
            return
        # These may wrap, but then so do the sums, to the right values.
        steps = (
            np.multiply(_counting(min(len(numbers), BATCH_ROWS)), numbers.step) if numbers.step != 1 else None
        )
        for start in range(0, len(numbers), BATCH_ROWS):
            count = min(BATCH_ROWS, len(numbers) - start)
            values = allocate(count, np.int64)
            np.add(_counting(count) if steps is None else steps[:count], numbers[start], out=values)
            yield Column(INT, count, (values,))


def _counting(count: int) -> np.ndarray:
    return np.arange(count, dtype=np.int64) if count <= PROBE_ROWS else _one_batch_of_counting()[:count]


@functools.cache
def _one_batch_of_counting() -> np.ndarray:
    return np.arange(BATCH_ROWS, dtype=np.int64)


def even_bounds(count: int, slices: int) -> list[tuple[int, int]]:
    return list(itertools.pairwise(i * count // slices for i in range(slices + 1)))


def _list_bounds(count: int, slices: int) -> list[tuple[int, int]]:
    """Where PySpark cuts a list."""
    batch = max(1, min(count // slices, PYSPARK_BATCH))
    return [
        (min(a * batch, count), min(b * batch, count)) for a, b in even_bounds(-(-count // batch), slices)
    ]


def range_source(numbers: range, slices: int) -> Source:
    return Source([RangeSplit(numbers[a:b]) for a, b in even_bounds(len(numbers), slices)], len(numbers))


def shared_source(partitions: Sequence[list[Chunk]]) -> Source:
    splits = [
        SharedSplit(Shared(Encoded(chunks)), sum(map(len, chunks)), sum(chunk.nbytes for chunk in chunks))
        for chunks in partitions
    ]
    return Source(splits, sum(split.length for split in splits))


def rows_per_chunk(rows: int, nbytes: int) -> int:
    """How many rows like these make a chunk."""
    return max(1, min(BATCH_ROWS, 2 * BATCH_BYTES * rows // max(nbytes, 1)))


def list_source(rows: list[Any], slices: int) -> Source:
    """A snapshot of the rows, with one shape for all partitions where one will do."""
    step = BATCH_ROWS
    if len(rows) > 8 * PROBE_ROWS:
        step = rows_per_chunk(PROBE_ROWS, sum(chunk.nbytes for chunk in encode(rows[:PROBE_ROWS])))
    partitions = [
        [chunk for at in range(start, stop, step) for chunk in encode(rows[at : min(at + step, stop)])]
        for start, stop in _list_bounds(len(rows), slices)
    ]
    widest = _widest(chunk.shape for chunks in partitions for chunk in chunks if isinstance(chunk, Column))
    return shared_source(
        [[cast(c, widest[c.shape]) if isinstance(c, Column) else c for c in chunks] for chunks in partitions]
    )


def _widest(shapes: Iterable[Shape]) -> dict[Shape, Shape]:
    """For each shape, one that holds them all, if they differ only by `None`s or by ints among floats."""
    distinct = list(dict.fromkeys(shapes))
    held = unify_all(distinct) if len(distinct) > 1 else None
    return {shape: held if held and _is_plain(held) else shape for shape in distinct}


def _is_plain(shape: Shape) -> bool:
    """Whether its Unions are only those that `encode` makes: optional values, and ints among floats."""
    values = set(options_of(shape)) - {NONE}
    return (len(values) <= 1 or values == {INT, FLOAT}) and all(map(_is_plain, shape.children))


def array_source(array: np.ndarray, slices: int) -> Source | None:
    """A row per element, or per row of a matrix; None if such rows have no shape."""
    dtype = DTYPE_NAMES.get(array.dtype)
    if (
        dtype is None
        or array.ndim not in (1, 2)
        or not array.size
        or array.dtype.type is not np.dtype(dtype).type
    ):
        return None
    if _can_change(array) or not (array.flags.c_contiguous and array.flags.aligned):
        array = np.array(array, order="C")
    shape = NumpyScalar(dtype) if array.ndim == 1 else Vector(dtype, array.shape[1])
    whole, step = Column(shape, len(array), (np.asarray(array),)), rows_per_chunk(len(array), array.nbytes)
    return shared_source(
        [
            [whole.slice(at, min(at + step, stop)) for at in range(start, stop, step)]
            for start, stop in _list_bounds(len(array), slices)
        ]
    )


def _can_change(array: Any) -> bool:
    """A read-only view of a writable array can still change."""
    while isinstance(array, np.ndarray):
        if array.flags.writeable:
            return True
        array = array.base
    return isinstance(array, bytearray) or (isinstance(array, memoryview) and not array.readonly)
