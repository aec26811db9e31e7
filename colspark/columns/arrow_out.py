"""Chunks as the Arrow arrays that users expect, on the same memory wherever the layouts agree."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date, datetime
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from colspark.columns.arrow_types import Misfit, positional_names, widest_decimal
from colspark.columns.column import Chunk, Column
from colspark.columns.decode import decode
from colspark.columns.leaves import offsets_of
from colspark.columns.reshape import select, spread
from colspark.columns.shapes import (
    BOOL,
    BYTES,
    DATE,
    DATETIME,
    FLOAT,
    INT,
    NONE,
    STR,
    List,
    NumpyScalar,
    Shape,
    Struct,
    Union,
    Vector,
)
from colspark.core.result_iterable import ResultIterable
from colspark.core.row import Row, field_names

_IN_PLACE: dict[Shape, pa.DataType] = {
    INT: pa.int64(),
    FLOAT: pa.float64(),
    DATETIME: pa.timestamp("us"),
    STR: pa.large_string(),
    BYTES: pa.large_binary(),
}
# Every int up to this size is exactly a float.
EXACT_FLOAT_LIMIT = 2**53


def to_array(chunk: Chunk) -> pa.Array:
    """The chunk's rows; raises Misfit if no one type holds them exactly."""
    return _from_column(chunk, None) if isinstance(chunk, Column) else _from_values(decode(chunk))


def _bitmap(flags: np.ndarray) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def _from_column(column: Column, valid: np.ndarray | None) -> pa.Array:
    """`valid` marks the rows that are not null. The others must be blank."""
    shape, length = column.shape, column.length

    def array(kind: pa.DataType, *buffers: Any, children: list[pa.Array] | None = None) -> pa.Array:
        validity = None if valid is None else _bitmap(valid)
        return pa.Array.from_buffers(kind, length, [validity, *map(pa.py_buffer, buffers)], children=children)

    if shape in _IN_PLACE:
        return array(_IN_PLACE[shape], *column.buffers)
    if shape == NONE:
        return pa.nulls(length)
    if shape in (BOOL, NumpyScalar("bool")):
        return array(pa.bool_(), _bitmap(column.buffers[0]))
    if shape == DATE:
        return array(pa.date32(), column.buffers[0].astype(np.int32))
    if isinstance(shape, NumpyScalar):
        return array(pa.type_for_alias(shape.dtype), column.buffers[0])
    if isinstance(shape, Vector):
        flat = Column(NumpyScalar(shape.dtype), length * shape.width, (column.buffers[0].reshape(-1),))
        items = _from_column(flat, None)
        return array(pa.list_(items.type, shape.width), children=[items])
    if isinstance(shape, List):
        offsets = column.buffers[0]
        items = _from_column(column.children[0].slice(int(offsets[0]), int(offsets[-1])), None)
        return array(
            pa.large_list(items.type), offsets - offsets[0] if offsets[0] else offsets, children=[items]
        )
    if isinstance(shape, Struct):
        fields = [_from_column(child, valid) for child in column.children]
        names = shape.names or positional_names(len(fields))
        return array(pa.struct(list(zip(names, (f.type for f in fields), strict=True))), children=fields)
    if isinstance(shape, Union) and (merged := _from_options(column, shape, valid)) is not None:
        return merged
    if valid is None:
        return _from_values(decode(column))
    values = iter(decode(select(column, valid)))
    return _from_values([next(values) if is_valid else None for is_valid in valid.tolist()])


def _from_options(column: Column, shape: Union, valid: np.ndarray | None) -> pa.Array | None:
    tags, options = column.buffers[0], dict(zip(shape.options, column.children, strict=True))
    if options.pop(NONE, None) is not None:
        valid = tags != 0 if valid is None else valid & (tags != 0)
    if options.keys() == {INT, FLOAT}:
        is_int = tags == shape.options.index(INT)
        ints = options[INT].buffers[0] * (is_int if valid is None else is_int & valid)
        if max(int(ints.max(initial=0)), -int(ints.min(initial=0))) > EXACT_FLOAT_LIMIT:
            return None
        return _from_column(
            Column(FLOAT, len(tags), (np.where(is_int, ints, options[FLOAT].buffers[0]),)), valid
        )
    if len(options) != 1 or valid is None:
        return None
    (values,) = options.values()
    if isinstance(values.shape, Struct | List) or values.shape in (STR, BYTES):
        # What lies under a null could otherwise fail to convert, or to validate.
        values = spread(select(values, valid), valid)
    return _from_column(values, None if valid.all() else valid)


def _family(value: Any) -> object:
    """Values of one family share a type. Left to itself, Arrow would also turn times into dates."""
    if isinstance(value, bool | np.bool_):
        return bool
    if isinstance(value, int | float | np.integer | np.floating):
        return float
    if isinstance(value, datetime):
        return datetime, value.tzinfo is None
    if isinstance(value, tuple | dict):
        return tuple
    if isinstance(value, list | ResultIterable | np.ndarray):
        return list
    if isinstance(value, bytes | bytearray):
        return bytes
    return next((base for base in (str, date) if isinstance(value, base)), type(value))


def _from_values(values: Sequence[Any]) -> pa.Array:
    present = [value for value in values if value is not None]
    families = {_family(value): value for value in present}
    if len(families) > 1:
        first, second, *_ = families.values()
        raise Misfit(f"{second!r:.60} does not go with {first!r:.60}")
    validity = _bitmap(np.array([value is not None for value in values], bool))
    if tuple in families:
        names, fields = _fields(values, present[0])
        kind = pa.struct(list(zip(names, (field.type for field in fields), strict=True)))
        return pa.Array.from_buffers(kind, len(values), [validity], children=fields)
    if list in families:
        runs = [() if value is None else value.reshape(-1) if _is_bare(value) else value for value in values]
        items = _from_values(list(chain.from_iterable(runs)))
        buffers = [validity, pa.py_buffer(offsets_of(runs))]
        return pa.Array.from_buffers(pa.large_list(items.type), len(values), buffers, children=[items])
    try:
        return _from_leaves(values, present, next(iter(families), None))
    except (pa.ArrowException, OverflowError, UnicodeError, TypeError) as error:
        raise Misfit(str(error)) from error


def _is_bare(value: Any) -> bool:
    return isinstance(value, np.ndarray) and not value.ndim


def _from_leaves(values: Sequence[Any], present: list[Any], family: object) -> pa.Array:
    if family in (str, bytes):
        return pa.array(values, pa.large_string() if family is str else pa.large_binary())
    if family is float:
        if len(set(map(type, present))) > 1:
            values = [value.item() if isinstance(value, np.generic) else value for value in values]
        if all(isinstance(value, int | np.integer) for value in present) and max(present) >= 2**63:
            return pa.array(values, pa.uint64())
    if any(getattr(value, "nanosecond", 0) or getattr(value, "nanoseconds", 0) for value in present):
        # pandas' own times and durations, which Arrow would round to microseconds.
        kind = pa.array(present[:1]).type
        return pa.array(
            values, pa.timestamp("ns", kind.tz) if pa.types.is_timestamp(kind) else pa.duration("ns")
        )
    array = pa.array(values)
    if pa.types.is_decimal(array.type):
        return array.cast(widest_decimal(array.type.scale, array.type.precision))
    return array


def _names(record: Any) -> list[Any]:
    if isinstance(record, dict):
        return list(record)
    names = field_names(record) if isinstance(record, Row) else getattr(record, "_fields", None)
    return list(names or positional_names(len(record)))[: len(record)]


def _fields(records: Sequence[Any], first: Any) -> tuple[list[str], list[pa.Array]]:
    names = _names(first)
    if not all(isinstance(name, str) for name in names):
        raise Misfit("a dict needs keys that are strings")
    rows: list[Sequence[Any]] = []
    for record in records:
        if record is None:
            rows.append([None] * len(names))
            continue
        own, values = _names(record), list(record.values() if isinstance(record, dict) else record)
        if len(values) != len(names) or (own != names and set(own) != set(names)):
            raise Misfit(f"it has the fields {own}, not {names}")
        rows.append(values if own == names else [values[own.index(name)] for name in names])
    return names, [_from_values(field) for field in zip(*rows, strict=True)]
