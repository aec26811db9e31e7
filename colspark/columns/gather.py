"""Putting the rows of a column of any shape in another order."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TypeVar

import numpy as np

from colspark.columns.blanks import blank
from colspark.columns.buffers import allocate, copy_of
from colspark.columns.column import Column, LazyColumn
from colspark.columns.layouts import ByteRuns, Fields, FixedWidth, ItemRuns, Offsets, Shape, Union
from colspark.columns.runs import offsets_from
from colspark.columns.spans import SpanColumn
from colspark.native import call, words_of
from colspark_kernels import gather

T = TypeVar("T")

# NumPy takes fewer words than this sooner than a routine can be called, let alone compiled.
NATIVE_TAKE_ROWS = 8192


def take(column: Column, rows: np.ndarray, is_native: bool = True) -> Column:
    """The rows at these int64 positions. Position -1 gives some valid row that takes little room.

    Without `is_native`, no routine is called for fewer than `NATIVE_TAKE_ROWS`, and so none is compiled.
    """
    shape, count = column.shape, len(rows)
    if not column.length or not count:
        return blank(shape, count)
    if count >= NATIVE_TAKE_ROWS and (stored := column.narrow()) and stored.buffers[0].dtype == np.int32:
        return _take_narrow(stored, rows)
    if not isinstance(shape, Offsets):
        buffers = [take_array(buffer, rows) for buffer in column.buffers]
        return Column(shape, count, buffers, [take(child, rows, is_native) for child in column.children])
    if (singles := _single_items(column)) is not None:
        return _as_singles(shape, take(singles, rows, is_native))
    take_runs = _take_runs if is_native or count >= NATIVE_TAKE_ROWS else _take_few_runs
    if isinstance(shape, ByteRuns):
        if isinstance(own := column.innermost(), SpanColumn):
            return own.taken(rows).loaded()
        return Column(shape, count, take_runs(column.buffers[0], column.buffers[1], rows))
    (runs,), (child,) = column.buffers, column.children
    if isinstance(child.shape, FixedWidth):
        offsets, items = take_runs(runs, child.buffers[0], rows)
        return Column(shape, count, (offsets,), (Column(child.shape, len(items), (items,)),))
    offsets, places = take_runs(runs - runs[0], np.arange(runs[0], runs[-1]), rows)
    return Column(shape, count, (offsets,), (take(child, places, is_native),))


def _take_narrow(stored: Column, rows: np.ndarray) -> Column:
    if isinstance(stored.shape, ByteRuns):
        return Column(stored.shape, len(rows), _take_runs(stored.buffers[0], stored.buffers[1], rows))
    words = allocate(len(rows), np.int64)
    call(gather.take_half_words, stored.buffers[0], rows, len(rows), words)
    return Column(stored.shape, len(rows), (words,))


def take_lazily(column: Column, count: int, find_rows: Callable[[], np.ndarray]) -> Column:
    """As `take`, but each field is gathered when it is first read, and the rows are found only if one is."""
    return _lazily(column, count, _once(find_rows))


def deferred(shape: Shape, length: int, load: Callable[[], Column]) -> Column:
    """A column that is loaded, once, when any of its fields is first read."""
    return _field_of(_once(load), (), shape, length)


def _field_of(whole: Callable[[], Column], path: tuple[int, ...], shape: Shape, length: int) -> Column:
    if not isinstance(shape, Fields):
        return LazyColumn(shape, length, lambda: whole().at(path))
    return Column(
        shape, length, (), [_field_of(whole, (*path, i), s, length) for i, s in enumerate(shape.items)]
    )


def _once(make: Callable[[], T]) -> Callable[[], T]:
    made: list[T] = []

    def get() -> T:
        if not made:
            made.append(make())
        return made[0]

    return get


def _lazily(column: Column, count: int, rows: Callable[[], np.ndarray]) -> Column:
    if isinstance(column.shape, Fields):
        return Column(column.shape, count, (), [_lazily(child, count, rows) for child in column.children])
    return LazyColumn(column.shape, count, lambda: _take_in_place(column, rows()))


def _take_in_place(column: Column, rows: np.ndarray) -> Column:
    """Strings that are spans stay so."""
    if not column.length or not len(rows):
        return take(column, rows)
    if column.narrow() is None and isinstance(own := column.innermost(), SpanColumn):
        return own.taken(rows)
    if isinstance(column.shape, Union):
        options = [_lazily(option, len(rows), lambda: rows) for option in column.children]
        return Column(column.shape, len(rows), [take_array(column.buffers[0], rows)], options)
    return take(column, rows)


def _single_items(column: Column) -> Column | None:
    """The items, if each row has just one, as the lists and sets that `reduceByKey` is to join often do."""
    if not isinstance(column.shape, ItemRuns):
        return None
    offsets = column.buffers[0]
    first, last = offsets.item(0), offsets.item(-1)
    has_one_each = last - first == column.length and (offsets[1:] != offsets[:-1]).all()
    return column.children[0].slice(first, last) if has_one_each else None


def _as_singles(shape: Shape, items: Column) -> Column:
    offsets = _counting(1 << items.length.bit_length())[: items.length + 1]
    return Column(shape, items.length, (offsets,), (items,))


@lru_cache(maxsize=4)
def _counting(count: int) -> np.ndarray:
    return np.arange(count)


def _take_runs(own: np.ndarray, items: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    count = len(rows)
    starts, offsets = allocate(count, np.int64), allocate(count + 1, np.int64)
    total = call(gather.measure_runs, own, own.itemsize == 4, rows, count, starts, offsets)
    taken = _like(items, total)
    if taken.size:
        call(gather.copy_runs, starts, offsets, count, taken.nbytes // total, items, items.nbytes, taken)
    return offsets, taken


def _take_few_runs(own: np.ndarray, items: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    starts = own[rows]
    stops = np.where(rows < 0, starts, own[rows + 1])
    # Runs that lie end to end, as they do around nulls, are copied as one.
    gaps = np.flatnonzero(starts[1:] != stops[:-1])
    spans = map(slice, starts[np.r_[0, gaps + 1]].tolist(), stops[np.r_[gaps, -1]].tolist())
    return offsets_from(stops - starts), np.concatenate([items[span] for span in spans])


def select(column: Column, mask: np.ndarray) -> Column:
    """The rows where the boolean `mask` is set. A small job that decodes compiles nothing for this."""
    rows = np.flatnonzero(mask)
    return column if len(rows) == column.length else take(column, rows, is_native=False)


def spread(column: Column, mask: np.ndarray) -> Column:
    """The inverse of `select`: the column's rows where `mask` is set, and blank rows between them."""
    if column.length == len(mask):
        return column
    if isinstance(column.shape, Offsets):
        offsets, *data = column.buffers
        return Column(column.shape, len(mask), (offsets[offsets_from(mask)], *data), column.children)
    buffers = []
    for buffer in column.buffers:
        buffers.append(np.zeros((len(mask), *buffer.shape[1:]), buffer.dtype))
        buffers[-1][mask] = buffer
    return Column(column.shape, len(mask), buffers, [spread(child, mask) for child in column.children])


def take_array(array: np.ndarray, rows: np.ndarray) -> np.ndarray:
    taken = _like(array, len(rows))
    if array.ndim > 1 or array.itemsize not in (1, 8) or len(rows) < NATIVE_TAKE_ROWS or not len(array):
        return array.take(rows, 0, taken, "clip")
    call(gather.take_words if array.itemsize == 8 else gather.take_bytes, array, rows, len(rows), taken)
    return taken


def _like(array: np.ndarray, count: int) -> np.ndarray:
    if array.ndim == 1:
        return allocate(count, array.dtype)
    return allocate(count * math.prod(array.shape[1:]), array.dtype).reshape(count, *array.shape[1:])


@lru_cache(maxsize=1024)
def is_words(shape: Shape) -> bool:
    """Whether each of the shape's buffers has eight bytes a row."""
    if isinstance(shape, FixedWidth):
        return np.dtype(shape.dtype).itemsize == 8 and not shape.dimensions
    return isinstance(shape, Fields) and all(map(is_words, shape.children))


class CountingSort:
    """A stable ordering of rows by bucket, to apply to any number of columns.

    The rows may come in several parts, if their columns' shape `is_words`.
    """

    def __init__(self, bucket_count: int, *parts: np.ndarray) -> None:
        """Each part has the buckets of its rows."""
        self._parts = parts
        self._length = sum(map(len, parts))
        self._order: np.ndarray | None = None
        self._table = words_of([word for part in parts for word in (part, len(part))])
        # Where each bucket begins, and then where the last one ends.
        self.starts = _like(self._table, bucket_count + 1)
        call(gather.count_buckets, self._table, len(parts), self.starts, bucket_count)

    @property
    def order(self) -> np.ndarray:
        """The rows' positions, bucket by bucket."""
        if self._order is None:
            (buckets,), self._order = self._parts, allocate(self._length, np.int64)
            call(gather.scatter_words, buckets, len(buckets), copy_of(self.starts), 0, self._order, 0, 0)
        return self._order

    def apply(self, *parts: Column) -> Column:
        arrays: list[np.ndarray] = []
        ordered = self._plan(parts, arrays)
        if arrays:
            starts, count = self.starts, len(arrays) // (len(parts) + 1)
            own = self._table, len(parts), starts, len(starts) - 1, _like(starts, len(starts))
            call(gather.sort_words, *own, words_of(arrays), count)
        return ordered

    def _plan(self, parts: Sequence[Column], arrays: list[np.ndarray]) -> Column:
        """The column in order, but for its arrays of words: `arrays` gets each one's target and sources."""
        shape, buffers = parts[0].shape, []
        if (items := _single_items(parts[0])) is not None:
            return _as_singles(shape, self._plan([items], arrays))
        if isinstance(shape, Offsets):
            return take(parts[0], self.order)
        for i, buffer in enumerate(parts[0].buffers):
            if buffer.ndim == 1 and buffer.itemsize == 8:
                buffers.append(allocate(self._length, buffer.dtype))
                arrays += [buffers[-1], *[part.buffers[i] for part in parts]]
            else:
                buffers.append(take_array(buffer, self.order))
        fields = zip(*[part.children for part in parts], strict=True)
        return Column(shape, self._length, buffers, [self._plan(field, arrays) for field in fields])
