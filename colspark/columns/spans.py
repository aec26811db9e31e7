"""Columns of strings that have not been copied out of their dictionary, or out of the pages of their file."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from colspark import native
from colspark.columns.buffers import allocate
from colspark.columns.column import DATA, ENDS, Column, LazyColumn
from colspark.columns.layouts import Shape
from colspark_kernels import spans


class SpanColumn(LazyColumn):
    """Kernels read each row's string where it lies. For anything else, the strings are put end to end."""

    __slots__ = ("ends", "owners", "starts")

    def __init__(
        self, shape: Shape, starts: np.ndarray, ends: np.ndarray, owners: Sequence[np.ndarray]
    ) -> None:
        """`starts` and `ends` are addresses within the `owners`, each of which has `spans.SLACK` to spare."""
        super().__init__(shape, len(starts), partial(_end_to_end, shape, starts, ends, owners))
        self.starts, self.ends, self.owners = starts, ends, owners

    def slice(self, start: int, stop: int) -> Column:
        if start == 0 and stop == self.length:
            return self
        return SpanColumn(self.shape, self.starts[start:stop], self.ends[start:stop], self.owners)

    def for_kernel(self, buffer: int) -> np.ndarray | None:
        return None if buffer == DATA else self.ends if buffer == ENDS else self.starts


def _end_to_end(shape: Shape, starts: np.ndarray, ends: np.ndarray, owners: Sequence[np.ndarray]) -> Column:
    offsets = allocate(len(starts) + 1, np.int64)
    total = native.call(spans.span_offsets, starts, ends, len(starts), offsets)
    data = allocate(total + spans.SLACK, np.uint8)
    native.call(spans.copy_spans, starts, len(starts), offsets, data)
    return Column(shape, len(starts), (offsets, data[:total]))


def by_codes(dictionary: Column, codes: np.ndarray) -> Column:
    """The strings of a dictionary that the codes name. One that is out of range gives any of them."""
    offsets, data = dictionary.trimmed().buffers
    padded = allocate(len(data) + spans.SLACK, np.uint8)
    padded[: len(data)] = data
    native.allow(padded)
    addresses = offsets + native.address_of(padded)
    starts, ends = allocate(len(codes), np.int64), allocate(len(codes), np.int64)
    native.call(spans.look_up_spans, addresses, dictionary.length, codes, len(codes), starts, ends)
    return SpanColumn(dictionary.shape, starts, ends, [padded])
