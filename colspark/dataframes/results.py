"""A udf's answers as one Arrow array, of the type that was asked for."""

from __future__ import annotations

import datetime
import sys
import types
import typing
from bisect import bisect_left
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import reduce
from typing import Any

import pyarrow as pa

from colspark.columns.arrow_columns import ColumnsToArrow
from colspark.columns.arrow_out import from_values, to_array
from colspark.columns.arrow_types import Misfit, common_type, conform
from colspark.columns.column import Column
from colspark.columns.encode import encode_whole
from colspark.columns.shapes import NONE, STR, union
from colspark.core.failed_rows import shortened
from colspark.dataframes.answers import Answers

_TO_ARROW = ColumnsToArrow()
_OPTIONAL_TEXT = union(NONE, STR)
_OF_CLASSES = {
    bool: pa.bool_(),
    int: pa.int64(),
    float: pa.float64(),
    str: pa.large_string(),
    bytes: pa.large_binary(),
    datetime.date: pa.date32(),
    datetime.datetime: pa.timestamp("us"),
    datetime.time: pa.time64("us"),
    datetime.timedelta: pa.duration("us"),
}


def arrow_type(kind: Any) -> pa.DataType:
    """The Arrow type for what may be given as `returns`."""
    if isinstance(kind, pa.DataType):
        return kind
    origin, inner = typing.get_origin(kind), [a for a in typing.get_args(kind) if a is not types.NoneType]
    if origin in (types.UnionType, typing.Union) and len(inner) == 1:
        return arrow_type(inner[0])
    if origin is list and inner:
        return pa.large_list(arrow_type(inner[0]))
    if isinstance(kind, type) and kind in _OF_CLASSES:
        return _OF_CLASSES[kind]
    if isinstance(kind, str):
        with suppress(ValueError):
            return pa.type_for_alias(kind)
    elif getattr(kind, "__module__", "").startswith("polars."):
        return sys.modules["polars"].Series(dtype=kind).to_arrow().type
    elif origin is None:
        with suppress(TypeError, pa.ArrowNotImplementedError):
            return pa.from_numpy_dtype(kind)
    raise TypeError(
        f"{kind!r} does not name the type of a column. Give a type of pyarrow, NumPy or Polars, or one of "
        "bool, int, float, str, bytes, date, datetime, time, timedelta and list[...] of those."
    )


def annotated_type(f: Callable[..., Any]) -> pa.DataType | None:
    """The type that the function is annotated to return, if a column can have it."""
    try:
        return arrow_type(typing.get_type_hints(f)["return"])
    except (KeyError, NameError, TypeError):
        return None


def to_arrow(
    parts: Sequence[Answers | list[Any]], returns: pa.DataType | None, may_chunk: bool
) -> pa.Array | pa.ChunkedArray:
    try:
        arrays = [_part_to_arrow(part, returns) for part in parts]
        if len(arrays) == 1:
            return arrays[0]
        kind = reduce(
            common_type,
            [array.type for array in arrays],
        )
        return (pa.chunked_array if may_chunk else pa.concat_arrays)([conform(a, kind) for a in arrays])
    except Misfit:
        # A shape may have room for more than its rows hold, so the values themselves decide.
        values = [value for part in parts for value in (part if isinstance(part, list) else part.as_list())]
    return _from_values_or_blame(values, returns)


def _part_to_arrow(part: Answers | list[Any], returns: pa.DataType | None) -> pa.Array:
    column: Column | None = encode_whole(part) if isinstance(part, list) else part.as_column()
    if column is None:
        return _from_values(part if isinstance(part, list) else part.as_list(), returns)
    return as_type(column_to_arrow(column), returns)


def column_to_arrow(column: Column) -> pa.Array:
    if column.shape == _OPTIONAL_TEXT:
        # Nothing but blanks or valid text lies under these nulls, so the text need not be moved.
        return _TO_ARROW.convert(column.children[1], column.buffers[0])
    return to_array(column)


def _from_values(values: list[Any], returns: pa.DataType | None) -> pa.Array:
    if pandas := sys.modules.get("pandas"):
        values = [None if value is pandas.NA or value is pandas.NaT else value for value in values]
    if returns is not None and pa.types.is_floating(returns):
        with suppress(OverflowError):
            values = [float(value) if type(value) is int else value for value in values]
    if returns is not None and pa.types.is_map(returns):
        values = [list(value.items()) if isinstance(value, dict) else value for value in values]
    return as_type(from_values(values), returns)


def as_type(array: pa.Array, returns: pa.DataType | None) -> pa.Array:
    if returns is None or array.type == returns:
        return array
    wanted, found = returns, array.type
    while pa.types.is_large_list(found) and (pa.types.is_list(wanted) or pa.types.is_large_list(wanted)):
        wanted, found = wanted.value_type, found.value_type
    if not pa.types.is_nested(wanted) and not pa.types.is_decimal(wanted):
        # Arrow's cast alone would turn numbers into text, and text into numbers.
        common_type(wanted, found)
    return conform(array, returns)


def _from_values_or_blame(values: list[Any], returns: pa.DataType | None) -> pa.Array:
    try:
        return _from_values(values, returns)
    except Misfit as misfit:
        reasons = [misfit]

    def fails(row: int) -> bool:
        try:
            _from_values(values[: row + 1], returns)
        except Misfit as misfit:
            reasons.append(misfit)
            return True
        return False

    row = bisect_left(range(len(values) - 1), True, key=fails)
    wanted = "one Arrow type with the rows before it" if returns is None else f"the type {returns}"
    raise ValueError(
        f"The result of row {row}, {shortened(values[row])}, does not fit {wanted}: {reasons[-1]}."
    )
