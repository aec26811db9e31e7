"""Columns whose rows are never read."""

from __future__ import annotations

import numpy as np

from colspark.columns.column import Column
from colspark.columns.layouts import Offsets, Shape, buffer_types


def blank(shape: Shape, length: int) -> Column:
    """A valid column of zeros and empty runs, as for an option that no row chooses."""
    buffers = [np.zeros((length, *dimensions), dtype) for dtype, dimensions in buffer_types(shape)]
    if isinstance(shape, Offsets):
        buffers = [np.zeros(length + 1, np.int64), *(data[:0] for data in buffers[1:])]
    rows = 0 if isinstance(shape, Offsets) else length
    return Column(shape, length, buffers, [blank(child, rows) for child in shape.children])
