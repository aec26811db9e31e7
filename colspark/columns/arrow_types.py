"""Finding one Arrow type for arrays of several, and converting them to it."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
from pyarrow import types

from colspark.columns.arrow_columns import ColumnsToArrow
from colspark.columns.arrow_in import from_array
from colspark.columns.arrow_restore import Misfit, cast_exactly
from colspark.columns.types.records import positional_names

__all__ = ["VALUE", "Misfit", "common_type", "conform", "usual_type", "widest_decimal"]


def common_type(a: pa.DataType, b: pa.DataType) -> pa.DataType:
    """The type that holds both. Numbers and units widen. Text and bytes do not mix, nor dates and times."""
    if a == b or types.is_null(b):
        return a
    if types.is_null(a):
        return b
    if types.is_struct(a) and types.is_struct(b):
        if sorted(field.name for field in a) == sorted(field.name for field in b):
            return pa.struct([_common_field(field, b.field(field.name)) for field in a])
    elif _is_list(a) and _is_list(b):
        item = common_type(a.value_type, b.value_type)
        width = getattr(a, "list_size", None)
        return pa.list_(item, width) if width and width == getattr(b, "list_size", 0) else pa.large_list(item)
    elif types.is_integer(a) and types.is_integer(b) and pa.uint64() in (a, b):
        return pa.uint64()
    elif _is_number(a) and _is_number(b):
        return pa.from_numpy_dtype(np.result_type(a.to_pandas_dtype(), b.to_pandas_dtype()))
    elif types.is_decimal(a) and types.is_decimal(b):
        return widest_decimal(max(a.scale, b.scale), max(a.precision, b.precision))
    elif types.is_timestamp(a) and types.is_timestamp(b) and (a.tz is None) == (b.tz is None):
        return pa.timestamp("ns" if "ns" in (a.unit, b.unit) else "us", a.tz if a.tz == b.tz else "UTC")
    elif types.is_duration(a) and types.is_duration(b):
        return pa.duration("ns" if "ns" in (a.unit, b.unit) else "us")
    elif types.is_time(a) and types.is_time(b):
        return pa.time64("ns" if "ns" in (a.unit, b.unit) else "us")
    elif (usual := (usual_type(a), usual_type(b))) != (a, b):
        return common_type(*usual)
    raise Misfit(f"{b} does not go with {a}")


def _common_field(a: pa.Field, b: pa.Field) -> pa.Field:
    kind = common_type(a.type, b.type)
    return a.with_type(kind).with_nullable(a.nullable or b.nullable or kind != a.type)


def usual_type(kind: pa.DataType) -> pa.DataType:
    """The type that such values go out as when no table is remembered, such as int64 for int8."""
    return _as_usual(pa.nulls(0, kind)).type


def _as_usual(array: pa.Array) -> pa.Array:
    return ColumnsToArrow().convert(from_array(array))


def widest_decimal(scale: int, precision: int) -> pa.DataType:
    """Batches agree more often when each claims all the digits that its width allows."""
    return pa.decimal128(38, scale) if precision <= 38 else pa.decimal256(76, scale)


def _is_list(kind: pa.DataType) -> bool:
    return types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)


def _is_number(kind: pa.DataType) -> bool:
    return types.is_integer(kind) or types.is_floating(kind)


def conform(array: pa.Array, kind: pa.DataType, may_round: bool = True) -> pa.Array:
    """The array as this type. Records are matched by name, and tuples also by position.

    A field that the records lack is null.
    """
    if array.type == kind:
        return array
    if array.null_count == len(array):
        return pa.nulls(len(array), kind)
    nulls = array.is_null() if array.null_count else None
    if types.is_struct(array.type) and types.is_struct(kind):
        have, want = [field.name for field in array.type], [field.name for field in kind]
        fields = [array.field(i) for i in range(len(have))]
        lacks = [field for field in kind if field.name not in have]
        if sorted(have + [field.name for field in lacks]) == sorted(want) and all(f.nullable for f in lacks):
            have, fields = (
                have + [field.name for field in lacks],
                fields + [pa.nulls(len(array))] * len(lacks),
            )
            fields = fields if have == want else [fields[have.index(name)] for name in want]
        elif len(have) != len(want) or have not in (positional_names(len(have)), [VALUE]):
            raise Misfit(f"it has the fields {have}, not {want}")
        fields = [conform(values, field.type, may_round) for values, field in zip(fields, kind, strict=True)]
        for values, field in zip(fields, kind, strict=True):
            if not field.nullable and values.null_count and values.filter(array.is_valid()).null_count:
                raise Misfit(f"the field {field.name!r} is not nullable, so it may not be None")
        return pa.StructArray.from_arrays(fields, fields=list(kind), mask=nulls)
    try:
        if not (types.is_large_list(array.type) or _is_number(array.type)):
            # Arrow has no casts between many of the ways to hold text or lists.
            array = _as_usual(array)
        if types.is_large_list(array.type) and (_is_list(kind) or types.is_map(kind)):
            item = kind.field(0).type
            items = array.values[array.offsets[0].as_py() : array.offsets[-1].as_py()]
            offsets = array.offsets.to_numpy()
            array = pa.LargeListArray.from_arrays(
                offsets - offsets[0], conform(items, item, may_round), mask=nulls
            )
            if types.is_map(kind):
                return pa.array(array.to_pylist(), kind)
        if types.is_large_string(array.type) and (_is_number(kind) or types.is_decimal(kind)):
            raise Misfit(f"text is not converted to {kind}")
        if not may_round and types.is_floating(array.type) and types.is_floating(kind):
            return cast_exactly(array, kind)
        return array.cast(kind)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError) as error:
        raise Misfit(str(error)) from error


# The name of the one column that rows which are not records make.
VALUE = "value"
