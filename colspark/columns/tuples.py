"""Tuples of any length, for what needs their fields: pairs, and Arrow."""

from __future__ import annotations

import numpy as np

from colspark.columns.column import Column
from colspark.columns.gather import take
from colspark.columns.shapes import Struct, VariableTuple

# Longer tuples are sequences rather than records.
MAX_FIELDS = 1024


def with_fields(column: Column) -> Column:
    """The column as a `Struct`, if it is a `VariableTuple` whose rows all have one length."""
    if not isinstance(column.shape, VariableTuple) or not column.length:
        return column
    (offsets,), (items,) = column.buffers, column.children
    lengths = np.diff(offsets)
    if lengths.min() != lengths.max() or not 0 < lengths[0] <= MAX_FIELDS:
        return column
    fields = [take(items, offsets[:-1] + i) for i in range(lengths[0])]
    return Column(Struct((items.shape,) * len(fields)), column.length, (), fields)
