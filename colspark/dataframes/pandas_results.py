"""Answers as the array that pandas would make of them, without making a Python object of each.

The dtype that pandas gives depends on the input's dtype, on its options and on its version. So pandas is
shown a few answers that stand for all the others, and chooses.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from colspark.columns.arrow_columns import ColumnsToArrow
from colspark.columns.column import Column
from colspark.columns.decode import decode, row_reader
from colspark.columns.gather import select
from colspark.columns.shapes import BOOL, DATE, DATETIME, FLOAT, INT, NONE, STR, NumpyScalar, Shape, Union
from colspark.columns.types.missing import Missing
from colspark.columns.types.pandas_times import InUnits
from colspark.columns.types.times import TIMEDELTA
from colspark.dataframes.answers import Answers


class _Option(NamedTuple):
    """The rows of a column that are of one type."""

    values: Column
    # A mask of those rows, or None if they are all the rows.
    chosen: np.ndarray | None

    @property
    def numbers(self) -> np.ndarray:
        return self.values.buffers[0] if self.chosen is None else self.values.buffers[0][self.chosen]


def as_array(parts: Sequence[Answers], infer: Callable[[list[Any]], pd.Series]) -> Any:
    """`infer` is pandas' own way from a list of answers to a series. None if they have to go that way."""
    columns = [column for column in map(Answers.as_column, parts) if column is not None]
    options = [list(_options(column)) for column in columns]
    shapes = {option.values.shape for own in options for option in own}
    if len(columns) < len(parts) or not all(
        is_number(s) or _is_gap(s) or s in (STR, DATE) or _unit_of(s) for s in shapes
    ):
        return None
    samples = list({repr(s): s for own in options for option in own for s in _samples(option)}.values())
    model = infer(samples)
    dtype = model.dtype
    if dtype == np.dtype(object):
        return _objects(columns, options)
    if DATE in shapes:
        return None
    if units := set(filter(None, map(_unit_of, shapes))):
        is_plain = isinstance(dtype, np.dtype | pd.DatetimeTZDtype) and dtype.kind in "Mm"
        is_alike = is_plain and units == {model.dt.unit} and not any(map(is_number, shapes))
        return _times(columns, options, dtype, *units) if is_alike else None
    if STR in shapes:
        if not isinstance(dtype, pd.StringDtype) and not _is_arrow_text(dtype):
            return None
        text = [_text(own, column.length) for own, column in zip(options, columns, strict=True)]
        return pd.array(pa.chunked_array(text), dtype)
    kind = getattr(dtype, "numpy_dtype", dtype)
    # Whether pandas narrows floats depends on every one of them.
    narrows = kind == np.float32 and not all(_is_gap(s) or s == NumpyScalar("float32") for s in shapes)
    if not isinstance(kind, np.dtype) or kind.kind not in "biuf" or narrows:
        return None
    values, is_missing = _numbers(columns, options, kind)
    if dtype is kind:
        return values
    nans = [isinstance(sample, float | np.floating) and sample != sample for sample in samples]
    if model[nans].isna().any():
        is_missing |= np.concatenate([_are_nans(o, c.length) for o, c in zip(options, columns, strict=True)])
    if isinstance(dtype, pd.ArrowDtype):
        return pd.arrays.ArrowExtensionArray(pa.array(values, dtype.pyarrow_dtype, is_missing))
    return dtype.construct_array_type()(values, is_missing)


def shapes_chosen(column: Column) -> set[Shape]:
    """The shapes that the rows really have, which leaves out the unused options of a union."""
    return {option.values.shape for option in _options(column)}


def _options(column: Column) -> Iterator[_Option]:
    if not isinstance(column.shape, Union):
        yield _Option(column, None)
        return
    for tag, values in enumerate(column.children):
        if (chosen := column.buffers[0] == tag).any():
            yield _Option(values, None if chosen.all() else chosen)


def is_number(shape: Shape) -> bool:
    return shape in (BOOL, INT, FLOAT) or isinstance(shape, NumpyScalar)


def _is_float(shape: Shape) -> bool:
    return shape in (FLOAT, NumpyScalar("float64"), NumpyScalar("float32"))


def _is_gap(shape: Shape) -> bool:
    return shape == NONE or isinstance(shape, Missing)


def _unit_of(shape: Shape) -> str | None:
    """For a time or a duration, what it counts."""
    return shape.unit if isinstance(shape, InUnits) else "us" if shape in (DATETIME, TIMEDELTA) else None


def _is_arrow_text(dtype: Any) -> bool:
    return isinstance(dtype, pd.ArrowDtype) and dtype.pyarrow_dtype in (pa.string(), pa.large_string())


def _samples(option: _Option) -> list[Any]:
    """Of ints and times, the least and the greatest. Of floats, a number and a NaN if there are such."""
    shape = option.values.shape
    if not is_number(shape) and not _unit_of(shape):
        return [row_reader(option.values)(0 if option.chosen is None else int(option.chosen.argmax()))]
    numbers = option.numbers
    if not _is_float(shape):
        extremes = [numbers.min(), numbers.max()]
    else:
        extremes = [np.nan, np.fmax.reduce(numbers)] if np.isnan(numbers).any() else [numbers[0]] * 2
    return list(map(row_reader(Column(shape, 2, (np.array(extremes, numbers.dtype),))), range(2)))


def _numbers(
    columns: list[Column], options: list[list[_Option]], dtype: np.dtype
) -> tuple[np.ndarray, np.ndarray]:
    """All the rows as this dtype, and which of them are `None` or `pd.NA`."""
    length = sum(column.length for column in columns)
    values, is_missing, start = np.empty(length, dtype), np.zeros(length, bool), 0
    for column, own in zip(columns, options, strict=True):
        rows, start = slice(start, start + column.length), start + column.length
        for part, chosen in own:
            where = True if chosen is None else chosen
            if _is_gap(part.shape):
                is_missing[rows] |= where
            source: Any = part.buffers[0] if part.buffers else np.nan if dtype.kind == "f" else 0
            with np.errstate(all="ignore"):
                np.copyto(values[rows], source, "unsafe", where)
    return values, is_missing


def _times(columns: list[Column], options: list[list[_Option]], dtype: Any, unit: str) -> Any:
    counts, is_missing = _numbers(columns, options, np.dtype(np.int64))
    times = counts.view(f"{dtype.kind}8[{unit}]")
    times[is_missing] = None
    if isinstance(dtype, pd.DatetimeTZDtype):
        return pd.array(times, copy=False).tz_localize("UTC").tz_convert(dtype.tz)
    return times


def _objects(columns: list[Column], options: list[list[_Option]]) -> np.ndarray:
    values, start = np.empty(sum(column.length for column in columns), object), 0
    for column, own in zip(columns, options, strict=True):
        rows, start = values[start : start + column.length], start + column.length
        for part, chosen in own:
            items = decode(part if chosen is None else select(part, chosen))
            rows[slice(None) if chosen is None else chosen] = np.fromiter(items, object, len(items))
    return values


def _are_nans(options: list[_Option], length: int) -> np.ndarray:
    found = np.zeros(length, bool)
    for part, chosen in options:
        if _is_float(part.shape):
            found |= np.isnan(part.buffers[0]) & (True if chosen is None else chosen)
    return found


def _text(options: list[_Option], length: int) -> pa.Array:
    """pandas has found that all the rows that are not text are missing."""
    for part, chosen in options:
        if part.shape == STR:
            return ColumnsToArrow().convert(part, chosen)
    return pa.nulls(length, pa.large_string())
