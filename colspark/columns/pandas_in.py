"""pandas' columns as columns of exactly the values that pandas would hand to a function."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa

from colspark.columns.arrow_in import to_column
from colspark.columns.buffers import copy_of
from colspark.columns.column import Column, LazyColumn
from colspark.columns.encode import encode
from colspark.columns.pickling import dumps
from colspark.columns.reshape import concat
from colspark.columns.runs import bytes_buffers
from colspark.columns.shapes import (
    BOOL,
    FLOAT,
    INT,
    NONE,
    OPAQUE,
    STR,
    NumpyScalar,
    Scalar,
    Shape,
    Struct,
    union,
)
from colspark.columns.types.arrays import DTYPE_NAMES

# Makes the column for the rows from a start up to a stop.
Slicer = Callable[[int, int], Column]

_PYTHON_SHAPES = {"b": BOOL, "i": INT, "u": INT, "f": FLOAT}


def rows_of_frame(frame: pd.DataFrame) -> Slicer | None:
    """The rows that `apply(axis=1)` passes, or None if they have no shape."""
    names = tuple(frame.columns)
    if set(map(type, names)) != {str} or len(set(names)) < len(names):
        return None
    dtype = frame.iloc[0].dtype
    if isinstance(dtype, np.dtype) and dtype in DTYPE_NAMES:
        # pandas gives a row of numbers one type, so ints beside floats are floats.
        shape = NumpyScalar(DTYPE_NAMES[dtype])
        fields = [_lazy(shape, partial(_numbers, frame[name].to_numpy(), shape)) for name in names]
    elif dtype == np.dtype(object) or is_text(dtype):
        fields = [
            python_values(frame[name]) or _lazy(OPAQUE, partial(_pickles, frame[name])) for name in names
        ]
    else:
        return None

    def rows(start: int, stop: int) -> Column:
        columns = [field(start, stop) for field in fields]
        return Column(Struct(tuple(c.shape for c in columns), "series", names), stop - start, (), columns)

    return rows


def is_text(dtype: object) -> bool:
    """Whether this is the default type of text, in which a missing value is NaN."""
    return isinstance(dtype, pd.StringDtype) and dtype.na_value is not pd.NA


def python_values(series: pd.Series) -> Slicer | None:
    """The values that `astype(object)` gives, or None if they have no shape."""
    dtype = series.dtype
    if is_text(dtype):
        text = pa.chunked_array(series)
        shape = union(FLOAT, STR) if text.null_count else STR
        return _lazy(shape, partial(_text, text, shape))
    if isinstance(dtype, np.dtype) and dtype in DTYPE_NAMES:
        values, number = series.to_numpy(), _PYTHON_SHAPES[dtype.kind]
        is_large = dtype == np.uint64 and values.max() >= 2**63
        return None if is_large else _lazy(number, partial(_numbers, values, number))
    if dtype == np.dtype(object) or isinstance(dtype, pd.CategoricalDtype):
        first, *others = encode(np.asarray(series.astype(object)).tolist())
        return first.slice if isinstance(first, Column) and not others else None
    return None


def _lazy(shape: Shape, load: Slicer) -> Slicer:
    return lambda start, stop: LazyColumn(shape, stop - start, partial(load, start, stop))


def _numbers(values: np.ndarray, shape: Scalar | NumpyScalar, start: int, stop: int) -> Column:
    part = values[start:stop]
    is_ready = part.dtype == shape.dtype and part.flags.c_contiguous
    return Column(shape, len(part), (part if is_ready else copy_of(part, shape.dtype),))


def _text(text: pa.ChunkedArray, shape: Shape, start: int, stop: int) -> Column:
    read_as = STR if shape == STR else union(NONE, STR)
    column = concat([to_column(array, read_as) for array in text[start:stop].chunks])
    if shape == STR:
        return column
    missing = Column(FLOAT, column.length, (np.full(column.length, np.nan),))
    return Column(shape, column.length, column.buffers, (missing, column.children[1]))


def _pickles(series: pd.Series, start: int, stop: int) -> Column:
    values = np.asarray(series.iloc[start:stop].astype(object))
    return Column(OPAQUE, len(values), bytes_buffers(list(map(dumps, values))))
