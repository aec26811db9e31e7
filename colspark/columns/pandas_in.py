"""pandas' columns as columns of exactly the values that pandas would hand to a function."""

from __future__ import annotations

from collections.abc import Callable
from datetime import date
from functools import partial
from itertools import compress, repeat
from operator import countOf, is_
from types import NoneType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from colspark.columns.arrow_buffers import validity_of
from colspark.columns.arrow_in import shape_of_arrays, to_column
from colspark.columns.blanks import blank
from colspark.columns.buffers import copy_of
from colspark.columns.column import Column, LazyColumn
from colspark.columns.encode import encode_whole
from colspark.columns.gather import take
from colspark.columns.reshape import cast, concat, options_of, unify_all
from colspark.columns.shapes import (
    BOOL,
    BYTES,
    DATE,
    FLOAT,
    INT,
    NONE,
    STR,
    NumpyScalar,
    Scalar,
    Shape,
    union,
)
from colspark.columns.types.arrays import DTYPE_NAMES
from colspark.columns.types.missing import NA, NAT
from colspark.columns.types.pandas_times import InUnits

_PYTHON_SHAPES = {"b": BOOL, "i": INT, "u": INT, "f": FLOAT}
_ARROW_TYPES = {str: pa.large_string(), date: pa.date32()}
# pandas' own nullable arrays.
MASKED = (pd.arrays.IntegerArray, pd.arrays.FloatingArray, pd.arrays.BooleanArray)
# A column of objects of more classes than this would make a large kernel for little gain.
_MOST_CLASSES = 4


class SeriesReader(NamedTuple):
    shape: Shape
    # Converts the rows from a start up to a stop.
    load: Callable[[int, int], Column]

    def slice(self, start: int, stop: int) -> Column:
        return LazyColumn(self.shape, stop - start, partial(self.load, start, stop))


def in_rows_of(dtype: Any, series: pd.Series) -> SeriesReader | None:
    """A frame's column as it is within the rows of `apply(axis=1)`, which all have this dtype."""
    if isinstance(dtype, np.dtype) and dtype in DTYPE_NAMES:
        # pandas gives a row of numbers one type, so ints beside floats are floats.
        has_gaps = isinstance(series.dtype, pd.CategoricalDtype) and series.hasnans
        return None if has_gaps else _numbers(series.to_numpy(), NumpyScalar(DTYPE_NAMES[dtype]))
    if dtype == np.dtype(object):
        return python_values(series)
    if isinstance(dtype, pd.CategoricalDtype):
        return python_values(series) if isinstance(dtype.categories.dtype, pd.StringDtype) else None
    try:
        series = series.astype(dtype)
    except (ValueError, TypeError):
        return None
    if isinstance(series.array, MASKED):
        return _masked(series, NumpyScalar(DTYPE_NAMES[dtype.numpy_dtype]))
    return python_values(series)


def python_values(series: pd.Series) -> SeriesReader | None:
    """The values that `astype(object)` gives, or None if they have no shape."""
    dtype = series.dtype
    if dtype in (np.dtype(np.uint64), pd.UInt64Dtype()) and (series >= 2**63).any():
        return None
    if isinstance(dtype, np.dtype) and dtype in DTYPE_NAMES:
        return _numbers(series.to_numpy(), _PYTHON_SHAPES[dtype.kind])
    if isinstance(series.array, MASKED):
        return _masked(series, _PYTHON_SHAPES[dtype.kind])
    if dtype.kind in "Mm" and _holds_pandas_times(dtype):
        return _times(series)
    if isinstance(dtype, pd.StringDtype):
        return _arrow(pa.chunked_array(series), NA if dtype.na_value is pd.NA else FLOAT)
    if isinstance(dtype, pd.ArrowDtype):
        return _arrow(pa.chunked_array(series), NA)
    if isinstance(dtype, pd.CategoricalDtype):
        return _categories(series)
    if dtype != np.dtype(object):
        return None
    objects = series.tolist()
    if reader := _through_arrow(objects):
        return reader
    column = _objects(objects)
    return None if column is None else SeriesReader(column.shape, column.slice)


def _numbers(values: np.ndarray, shape: Scalar | NumpyScalar) -> SeriesReader:
    def load(start: int, stop: int) -> Column:
        part = values[start:stop]
        is_ready = part.dtype == shape.dtype and part.flags.c_contiguous
        return Column(shape, len(part), (part if is_ready else copy_of(part, shape.dtype),))

    return SeriesReader(shape, load)


def _masked(series: pd.Series, shape: Scalar | NumpyScalar) -> SeriesReader:
    kind = series.dtype.numpy_dtype
    numbers, is_missing = _numbers(series.to_numpy(kind, na_value=kind.type(0)), shape), series.array.isna()
    if not is_missing.any():
        return numbers
    return SeriesReader(union(shape, NA), lambda a, b: _with_gaps(numbers.load(a, b), is_missing[a:b], NA))


def _arrow(values: pa.ChunkedArray, missing: Shape) -> SeriesReader | None:
    shape = shape_of_arrays(values.type, [])
    is_plain = shape in (BOOL, INT, FLOAT, STR, BYTES, DATE) or pa.types.is_decimal(values.type)
    if not is_plain or pa.types.is_dictionary(values.type):
        return None

    def convert(array: pa.Array) -> Column:
        column = to_column(array, shape)
        return _with_gaps(column, validity_of(array) == 0, missing) if values.null_count else column

    whole = union(shape, missing) if values.null_count else shape
    return SeriesReader(whole, lambda a, b: concat([convert(array) for array in values[a:b].chunks]))


def _holds_pandas_times(dtype: Any) -> bool:
    """Arrow's dates are of the same kind, but are Python's own."""
    return not (isinstance(dtype, pd.ArrowDtype) and pa.types.is_date(dtype.pyarrow_dtype))


def _times(series: pd.Series) -> SeriesReader | None:
    """Timestamps or timedeltas. If the first and the last in time have a shape, it holds all of them."""
    is_missing = series.isna().to_numpy()
    if is_missing.all():
        return None
    ends = encode_whole(series.take([series.argmin(), series.argmax()]).astype(object).tolist())
    if ends is None or not isinstance(shape := ends.shape, InUnits):
        return None
    if isinstance(series.dtype, pd.ArrowDtype):
        missing: Shape = NA
        counts = pa.chunked_array(series).cast(pa.int64()).fill_null(0).to_numpy()
    else:
        missing, counts = NAT, series.array.view(np.int64)
    if not is_missing.any():
        return _numbers(counts, shape)
    numbers = _numbers(np.where(is_missing, 0, counts), shape)
    return SeriesReader(
        union(shape, missing), lambda a, b: _with_gaps(numbers.load(a, b), is_missing[a:b], missing)
    )


def _with_gaps(column: Column, is_missing: np.ndarray, missing: Shape) -> Column:
    """The column with `None`, `pd.NA` or `pd.NaT` in some rows; or with NaN, if `missing` is FLOAT."""
    shape, length = union(column.shape, missing), column.length
    gaps = Column(FLOAT, length, (np.full(length, np.nan),)) if missing == FLOAT else blank(missing, length)
    if options_of(shape)[0] == missing:
        return Column(shape, length, ((~is_missing).view(np.uint8),), (gaps, column))
    return Column(shape, length, (is_missing.view(np.uint8),), (column, gaps))


def _categories(series: pd.Series) -> SeriesReader | None:
    codes, count = series.cat.codes.to_numpy(), len(series.dtype.categories)
    # A missing value has the code -1, and comes last here.
    every = pd.Categorical.from_codes([*range(count), *[-1] * series.hasnans], dtype=series.dtype)
    if (values := _objects(every.astype(object).tolist())) is None:
        return None
    return SeriesReader(values.shape, lambda a, b: take(values, codes[a:b].astype(np.int64) % values.length))


def _through_arrow(objects: list[Any]) -> SeriesReader | None:
    """Text or dates with one kind of gap, as most columns of objects are. Arrow reads those faster."""
    classes = set(map(type, objects))
    own, others = classes & _ARROW_TYPES.keys(), classes - _ARROW_TYPES.keys()
    if len(own) != 1 or others not in (set(), {NoneType}, {float}):
        return None
    try:
        array = pa.array(objects, _ARROW_TYPES[own.pop()], from_pandas=True)
    except (pa.ArrowException, UnicodeError):
        return None
    if others == {float} and array.null_count != countOf(map(type, objects), float):
        return None
    return _arrow(pa.chunked_array([array]), FLOAT if others == {float} else NONE)


def _objects(values: list[Any]) -> Column | None:
    """Unlike `encode`, this takes a few classes of any kind together, such as text among NaNs."""
    classes = list(map(type, values))
    distinct = dict.fromkeys(classes)
    if len(distinct) == 1 or len(distinct) > _MOST_CLASSES:
        return encode_whole(values)
    masks = [bytes(map(is_, classes, repeat(cls))) for cls in distinct]
    parts = [part for mask in masks if (part := encode_whole(list(compress(values, mask)))) is not None]
    if len(parts) < len(masks) or (shape := unify_all(part.shape for part in parts)) is None:
        return None
    places = np.empty(len(values), np.int64)
    places[np.concatenate([np.flatnonzero(np.frombuffer(mask, bool)) for mask in masks])] = np.arange(
        len(values)
    )
    return take(concat([cast(part, shape) for part in parts]), places)
