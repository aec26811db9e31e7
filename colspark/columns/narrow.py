"""Columns whose numbers, or whose strings' offsets, Arrow holds in fewer than 64 bits."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from colspark.columns.buffers import copy_of
from colspark.columns.column import Column, LazyColumn
from colspark.columns.layouts import Shape, buffer_types


class NarrowColumn(LazyColumn):
    """Kernels and gathers read it where it lies. For anything else, its first buffer is widened."""

    __slots__ = ("_stored",)

    def __init__(self, stored: Column) -> None:
        # A wide table makes one for each field of each chunk, and few of them are ever widened.
        self.shape, self.length, self._stored, self._loaded = stored.shape, stored.length, stored, None

    def loaded(self) -> Column:
        if self._loaded is None:
            self._loaded = _widened(self._stored)
        return self._loaded

    def narrow(self) -> Column:
        return self._stored

    def slice(self, start: int, stop: int) -> Column:
        if start == 0 and stop == self.length:
            return self
        return NarrowColumn(self._stored.slice(start, stop))

    def load_ahead(self) -> None:
        pass

    @property
    def nbytes(self) -> int:
        """Those that it takes once it is widened."""
        first = self._stored.buffers[0]
        return self._stored.nbytes + 8 * len(first) - first.nbytes


def from_narrow(shape: Shape, length: int, buffers: Sequence[np.ndarray]) -> Column:
    """A column without children, whose first buffer may be narrower than its shape's."""
    column = Column(shape, length, buffers)
    if not buffers or buffers[0].itemsize == np.dtype(buffer_types(shape)[0][0]).itemsize:
        return column
    # Few processors convert half-precision floats.
    return _widened(column) if buffers[0].dtype == np.float16 else NarrowColumn(column)


def _widened(stored: Column) -> Column:
    first, *others = stored.buffers
    return Column(stored.shape, stored.length, (copy_of(first, buffer_types(stored.shape)[0][0]), *others))
