"""Columns of strings that have not been copied out of their dictionary, or out of the pages of their file."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from functools import partial

import numpy as np

from colspark import native
from colspark.columns.buffers import allocate
from colspark.columns.column import DATA, ENDS, Column, LazyColumn
from colspark.columns.layouts import ByteRuns, Fields, Shape, Union
from colspark_kernels import spans


class SpanColumn(LazyColumn):
    """Kernels read each row's string where it lies. For anything else, the strings are put end to end."""

    __slots__ = ("_nbytes", "ends", "owners", "starts")

    def __init__(
        self, shape: Shape, starts: np.ndarray, ends: np.ndarray, owners: Sequence[np.ndarray]
    ) -> None:
        """`starts` and `ends` are addresses within the `owners`, each of which has `spans.SLACK` to spare."""
        super().__init__(shape, len(starts), partial(_end_to_end, shape, starts, ends, owners))
        self.starts, self.ends, self.owners = starts, ends, owners
        self._nbytes: int | None = None

    def slice(self, start: int, stop: int) -> Column:
        if start == 0 and stop == self.length:
            return self
        return SpanColumn(self.shape, self.starts[start:stop], self.ends[start:stop], self.owners)

    def for_kernel(self, buffer: int) -> np.ndarray | None:
        return None if buffer == DATA else self.ends if buffer == ENDS else self.starts

    def narrow(self) -> None:
        return None

    def innermost(self) -> Column:
        return self

    @property
    def nbytes(self) -> int:
        """Those that the strings take end to end."""
        if self._nbytes is None:
            text_bytes = native.call(spans.total_bytes, self.starts, self.ends, self.length)
            self._nbytes = 8 * (self.length + 1) + text_bytes
        return self._nbytes

    def taken(self, rows: np.ndarray) -> SpanColumn:
        """The strings at these positions, still where they lie. Position -1 gives an empty one."""
        starts, ends = allocate(len(rows), np.int64), allocate(len(rows), np.int64)
        text_bytes = native.call(spans.take_spans, self.starts, self.ends, rows, len(rows), starts, ends)
        taken = SpanColumn(self.shape, starts, ends, self.owners)
        taken._nbytes = 8 * (len(rows) + 1) + text_bytes
        return taken


def _end_to_end(shape: Shape, starts: np.ndarray, ends: np.ndarray, owners: Sequence[np.ndarray]) -> Column:
    offsets = allocate(len(starts) + 1, np.int64)
    total = native.call(spans.span_offsets, starts, ends, len(starts), offsets)
    data = allocate(total + spans.SLACK, np.uint8)
    native.call(spans.copy_spans, starts, len(starts), offsets, data)
    return Column(shape, len(starts), (offsets, data[:total]))


def places_of(strings: Column) -> tuple[np.ndarray, np.ndarray, np.ndarray | int, int]:
    """Where they start and end, what both are counted from, and the address up to which one may read."""
    if isinstance(own := strings.innermost(), SpanColumn):
        return own.starts, own.ends, 0, sys.maxsize
    offsets, data = own.buffers
    return offsets, offsets[1:], data, native.address_of(data) + len(data)


def as_spans(strings: Column) -> SpanColumn:
    if isinstance(own := strings.innermost(), SpanColumn):
        return own
    offsets, data = own.trimmed().buffers
    padded = allocate(len(data) + spans.SLACK, np.uint8)
    padded[: len(data)] = data
    native.allow(padded)
    addresses = offsets + native.address_of(padded)
    return SpanColumn(own.shape, addresses[:-1], addresses[1:], [padded])


def with_spans(column: Column) -> Column:
    """For a column that rows will be taken from again and again: its strings become spans when first read."""
    # Kernels take other runs of bytes, such as arrays, to end where the next row's begin.
    if isinstance(column.shape, ByteRuns) and column.shape.python_class in (str, bytes):
        return LazyColumn(column.shape, column.length, partial(as_spans, column))
    if isinstance(column.shape, Fields | Union):
        return Column(column.shape, column.length, column.buffers, list(map(with_spans, column.children)))
    return column


def by_codes(dictionary: Column, codes: np.ndarray) -> Column:
    """The strings of a dictionary that the codes name. One that is out of range gives any of them."""
    entries, count = as_spans(dictionary), len(codes)
    starts, ends = allocate(count, np.int64), allocate(count, np.int64)
    native.call(spans.look_up_spans, entries.starts, entries.ends, entries.length, codes, count, starts, ends)
    return SpanColumn(dictionary.shape, starts, ends, entries.owners)
