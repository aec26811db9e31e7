"""Putting the rows of a column of any shape in another order."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from colspark.columns.buffers import allocate, copy_of
from colspark.columns.column import Column
from colspark.columns.reshape import blank
from colspark.columns.shapes import (
    Binary,
    List,
    Nothing,
    NumpyScalar,
    Scalar,
    Shape,
    Struct,
    Vector,
    children,
)
from colspark.native import call
from colspark_kernels import gather

# NumPy takes fewer words than this sooner than a routine can be called, let alone compiled.
NATIVE_TAKE_ROWS = 8192

_Move = tuple[list[np.ndarray], np.ndarray]


def take(column: Column, rows: np.ndarray) -> Column:
    """The rows at these int64 positions. Position -1 gives some valid row that takes little room."""
    shape, count = column.shape, len(rows)
    if not column.length or not count:
        return blank(shape, count)
    if not isinstance(shape, Binary | List):
        buffers = [take_array(buffer, rows) for buffer in column.buffers]
        return Column(shape, count, buffers, [take(child, rows) for child in column.children])
    offsets = allocate(count + 1, np.int64)
    offsets[0] = 0
    total = call(gather.take_runs, column.buffers[0], rows, count, 0, 0, 0, offsets[1:], 0)

    def take_items(items: np.ndarray, base: int = 0) -> np.ndarray:
        taken = _like(items, total)
        if taken.size:
            own = column.buffers[0] - base if base else column.buffers[0]
            width = taken.nbytes // total
            call(gather.take_runs, own, rows, count, width, items, items.nbytes, offsets[1:], taken)
        return taken

    if isinstance(shape, Binary):
        return Column(shape, count, (offsets, take_items(column.buffers[1])))
    (child,) = column.children
    if isinstance(child.shape, Scalar | NumpyScalar | Vector):
        return Column(
            shape, count, (offsets,), (Column(child.shape, total, (take_items(child.buffers[0]),)),)
        )
    first, last = int(column.buffers[0][0]), int(column.buffers[0][-1])
    return Column(shape, count, (offsets,), (take(child, take_items(np.arange(first, last), first)),))


def take_array(array: np.ndarray, rows: np.ndarray) -> np.ndarray:
    taken = _like(array, len(rows))
    if array.ndim > 1 or array.itemsize != 8 or len(rows) < NATIVE_TAKE_ROWS or not len(array):
        return array.take(rows, 0, taken, "clip")
    call(gather.take_words, array, rows, len(rows), taken)
    return taken


def _like(array: np.ndarray, count: int) -> np.ndarray:
    if array.ndim == 1:
        return allocate(count, array.dtype)
    return allocate(count * array.shape[1], array.dtype).reshape(count, array.shape[1])


@lru_cache(maxsize=1024)
def is_words(shape: Shape) -> bool:
    """Whether each of the shape's buffers has eight bytes a row."""
    if isinstance(shape, Scalar | NumpyScalar):
        return np.dtype(shape.dtype).itemsize == 8
    return isinstance(shape, Struct | Nothing) and all(map(is_words, children(shape)))


class CountingSort:
    """A stable ordering of rows by bucket, to apply to any number of columns.

    The rows may come in several parts, if their columns' shape `is_words`.
    """

    def __init__(self, bucket_count: int, *parts: np.ndarray) -> None:
        """Each part has the buckets of its rows."""
        self._parts = parts
        self._length = sum(map(len, parts))
        self._order: np.ndarray | None = None
        # Where each bucket begins, and then where the last one ends.
        self.starts = allocate(bucket_count + 1, np.int64)
        self.starts.fill(0)
        for number, buckets in enumerate(parts, 1):
            summed = len(self.starts) if number == len(parts) else 0
            call(gather.count_buckets, buckets, len(buckets), self.starts, summed)

    @property
    def order(self) -> np.ndarray:
        """The rows' positions, bucket by bucket."""
        if self._order is None:
            (buckets,), self._order = self._parts, allocate(self._length, np.int64)
            call(gather.scatter_words, buckets, len(buckets), copy_of(self.starts), 0, self._order, 0, 0)
        return self._order

    def apply(self, *parts: Column) -> Column:
        moves: list[_Move] = []
        ordered = self._plan(parts, moves)
        for i in range(0, len(moves), 2):
            cursors = copy_of(self.starts)
            for number, buckets in enumerate(self._parts):
                arrays = [a for sources, target in moves[i : i + 2] for a in (sources[number], target)]
                call(gather.scatter_words, buckets, len(buckets), cursors, *(*arrays, 0, 0)[:4])
        return ordered

    def _plan(self, parts: Sequence[Column], moves: list[_Move]) -> Column:
        """The column in order, but for its arrays of words: `moves` gets each one's sources and target."""
        shape, buffers = parts[0].shape, []
        if isinstance(shape, Binary | List):
            return take(parts[0], self.order)
        for i, buffer in enumerate(parts[0].buffers):
            if buffer.ndim == 1 and buffer.itemsize == 8:
                buffers.append(allocate(self._length, buffer.dtype))
                moves.append(([part.buffers[i] for part in parts], buffers[-1]))
            else:
                buffers.append(take_array(buffer, self.order))
        fields = zip(*(part.children for part in parts), strict=True)
        return Column(shape, self._length, buffers, [self._plan(field, moves) for field in fields])
