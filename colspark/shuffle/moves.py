"""Putting the rows of a column of any shape in another order."""

from __future__ import annotations

import numpy as np

from colspark.columns.buffers import allocate, copy_of
from colspark.columns.column import Column
from colspark.columns.reshape import blank
from colspark.columns.shapes import Binary, List, NumpyScalar, Scalar, Vector
from colspark.compiler.native import call
from colspark_kernels import gather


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
    return array.take(rows, 0, _like(array, len(rows)), "clip")


def _like(array: np.ndarray, count: int) -> np.ndarray:
    if array.ndim == 1:
        return allocate(count, array.dtype)
    return allocate(count * array.shape[1], array.dtype).reshape(count, array.shape[1])


class CountingSort:
    """A stable ordering of rows by bucket, to apply to any number of columns."""

    def __init__(self, buckets: np.ndarray, bucket_count: int) -> None:
        self._buckets = buckets
        self._order: np.ndarray | None = None
        # Where each bucket begins, and then where the last one ends.
        self.starts = allocate(bucket_count + 1, np.int64)
        self.starts.fill(0)
        call(gather.count_buckets, buckets, len(buckets), self.starts, bucket_count)

    @property
    def order(self) -> np.ndarray:
        """The rows' positions, bucket by bucket."""
        if self._order is None:
            self._order = allocate(len(self._buckets), np.int64)
            self._scatter(0, self._order)
        return self._order

    def apply(self, column: Column) -> Column:
        moves: list[np.ndarray] = []
        ordered = self._plan(column, moves)
        for i in range(0, len(moves), 4):
            self._scatter(*moves[i : i + 4])
        return ordered

    def _plan(self, column: Column, moves: list[np.ndarray]) -> Column:
        """The column in order, but for its arrays of words: `moves` gets each one's source and target."""
        shape, buffers = column.shape, []
        if isinstance(shape, Binary | List):
            return take(column, self.order)
        for buffer in column.buffers:
            if buffer.ndim == 1 and buffer.itemsize == 8:
                buffers.append(_like(buffer, len(buffer)))
                moves += buffer, buffers[-1]
            else:
                buffers.append(take_array(buffer, self.order))
        return Column(shape, column.length, buffers, [self._plan(child, moves) for child in column.children])

    def _scatter(self, source: np.ndarray | int, *others: np.ndarray) -> None:
        arrays = (source, *others, 0, 0)[:4]
        call(gather.scatter_words, self._buckets, len(self._buckets), copy_of(self.starts), *arrays)
