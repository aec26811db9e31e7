"""Columns as the Arrow arrays that users expect, on the same memory wherever the layouts agree."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from colspark.columns.arrow_buffers import bitmap
from colspark.columns.arrow_in import large_unsigned
from colspark.columns.arrow_restore import restore_fields
from colspark.columns.column import Column
from colspark.columns.gather import select, spread
from colspark.columns.layouts import FixedWidth, Offsets, Parts
from colspark.columns.lazy_arrow import pa
from colspark.columns.shapes import FLOAT, INT, NONE, Struct, Union
from colspark.columns.tuples import with_fields

# Every int up to this size is exactly a float.
EXACT_FLOAT_LIMIT = 2**53


def _refuse(column: Column, valid: np.ndarray | None) -> pa.Array:
    raise TypeError(f"{column.shape.describe()} came from Arrow, but its type has no `to_arrow`.")


@dataclass(frozen=True)
class ColumnsToArrow:
    # Converts a column whose type leaves that to Arrow, given the same arguments as `convert`.
    by_values: Callable[[Column, np.ndarray | None], pa.Array] = _refuse
    # Whether a table's rows get back the types that they came with.
    restores_types: bool = True

    def convert(self, column: Column, valid: np.ndarray | None = None) -> pa.Array:
        """`valid` marks the rows that are not null. The others must be blank."""
        column = with_fields(column)
        shape = column.shape
        if isinstance(shape, Union):
            array = self._options(column, shape, valid)
        else:
            own = column.trimmed()
            children = [self.convert(c, None if isinstance(shape, Offsets) else valid) for c in own.children]
            array = shape.to_arrow(
                Parts(own.buffers, children), own.length, None if valid is None else bitmap(valid)
            )
        if array is None:
            return self.by_values(column, valid)
        if self.restores_types and isinstance(shape, Struct) and shape.arrow_types:
            return restore_fields(array, shape.arrow_types)
        return array

    def _options(self, column: Column, shape: Union, valid: np.ndarray | None) -> pa.Array | None:
        tags, options = column.buffers[0], dict(zip(shape.options, column.children, strict=True))
        if options.pop(NONE, None) is not None:
            valid = tags != 0 if valid is None else valid & (tags != 0)
        if not options:
            return pa.nulls(column.length)
        if len(options) == 2 and INT in options:
            is_int = tags == shape.options.index(INT)
            ints = options.pop(INT).buffers[0] * (is_int if valid is None else is_int & valid)
            (others,) = options.values()
            low, high = int(ints.min(initial=0)), int(ints.max(initial=0))
            fits = max(high, -low) <= EXACT_FLOAT_LIMIT if others.shape == FLOAT else low >= 0
            if not fits or others.shape not in (FLOAT, large_unsigned()):
                return None
            return self.convert(
                Column(others.shape, len(tags), [np.where(is_int, ints, *others.buffers)]), valid
            )
        if len(options) > 1 or valid is None:
            return None
        (values,) = options.values()
        if not isinstance(values.shape, FixedWidth):
            # What lies under a null could otherwise fail to convert, or to validate.
            values = spread(select(values, valid), valid)
        return self.convert(values, None if valid.all() else valid)
