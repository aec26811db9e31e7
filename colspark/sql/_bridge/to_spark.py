"""Columns and Python values as arrays of Spark's types.

A column whose values already have the declared types is cast. Anything else goes value by value, by the rules
that PySpark has for an RDD's rows, under which a value of the wrong type is null.
"""

from __future__ import annotations

import array
import decimal
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import types as spark
from pyspark.sql.conversion import LocalDataToArrowConversion

from colspark.columns.arrow_out import to_array
from colspark.columns.arrow_types import Misfit
from colspark.columns.column import Column
from colspark.columns.shapes import FLOAT, INT, Union
from colspark.columns.types.records import positional_names
from colspark.sql._bridge import clocks

_SAME_KIND = (
    pa.types.is_integer,
    pa.types.is_floating,
    pa.types.is_boolean,
    pa.types.is_decimal,
    pa.types.is_date,
    pa.types.is_duration,
    lambda kind: kind in (pa.string(), pa.large_string()),
    lambda kind: kind in (pa.binary(), pa.large_binary()),
)
_INT_BITS = {spark.ByteType: 8, spark.ShortType: 16, spark.IntegerType: 32, spark.LongType: 64}
_CLASSES: dict[type, Any] = {
    spark.BooleanType: bool,
    spark.FloatType: float,
    spark.DoubleType: float,
    spark.DecimalType: decimal.Decimal,
    spark.BinaryType: bytes | bytearray,
    spark.NullType: (),
}


def cast(column: Column, field: pa.Field, ints_to_floats: bool = False, to_text: bool = False) -> pa.Array:
    """The column as the field's type, without making objects; or else `Misfit`.

    The flags allow ints where floats are declared, and ints and bools where text is.
    """
    if not ints_to_floats and _has_ints_among_floats(column):
        raise Misfit("ints among floats")
    values = to_array(column, restores_types=False)
    is_whole = pa.types.is_integer(values.type)
    try:
        if (is_whole and ints_to_floats and pa.types.is_floating(field.type)) or (
            (is_whole or pa.types.is_boolean(values.type)) and to_text and field.type == pa.string()
        ):
            values = values.cast(field.type)
        return _cast(values, field)
    except pa.ArrowInvalid as error:
        raise Misfit(str(error)) from error


def _has_ints_among_floats(column: Column) -> bool:
    """Arrow would make floats of them."""
    shape = column.shape
    if isinstance(shape, Union) and INT in shape.options and FLOAT in shape.options:
        return bool(np.any(column.buffers[0] == shape.options.index(INT)))
    return any(map(_has_ints_among_floats, column.children))


def _cast(values: pa.Array, field: pa.Field) -> pa.Array:
    have, want = values.type, field.type
    if values.null_count and not field.nullable:
        raise Misfit("a null")
    if values.null_count == len(values):
        return pa.nulls(len(values), want)
    nulls = values.is_null() if values.null_count else None
    if any(is_kind(have) and is_kind(want) for is_kind in _SAME_KIND):
        return values.cast(want)
    if pa.types.is_timestamp(have) and pa.types.is_timestamp(want) and (want.tz or not have.tz):
        return (clocks.from_local(values) if want.tz and not have.tz else values).cast(want)
    if pa.types.is_large_list(have) and pa.types.is_list(want):
        offsets = pc.subtract(values.offsets, values.offsets[0]).cast(pa.int32())
        items = values.values[values.offsets[0].as_py() : values.offsets[-1].as_py()]
        return pa.ListArray.from_arrays(offsets, _cast(items, want.value_field), want, mask=nulls)
    # With other names, it would matter whether the record was a dict or a tuple.
    are_records = pa.types.is_struct(have) and pa.types.is_struct(want)
    if are_records and have.names in (want.names, positional_names(want.num_fields)):
        fields = [_cast(part, own) for part, own in zip(values.flatten(), want, strict=True)]
        return pa.StructArray.from_arrays(fields, fields=list(want), mask=nulls)
    raise Misfit(f"{have} for {want}")


def from_rows(rows: Sequence[Any], schema: spark.StructType) -> pa.Table:
    """There must be some."""
    return LocalDataToArrowConversion.convert([_as_declared(row, schema) for row in rows], schema, False)


def _as_declared(value: Any, kind: spark.DataType) -> Any:
    if value is None:
        return None
    if bits := _INT_BITS.get(type(kind)):
        half = 1 << bits - 1
        fits = isinstance(value, int) and not isinstance(value, bool) and bool(INT.outline_of(value))
        return (value + half) % (2 * half) - half if fits else None
    if isinstance(kind, spark.BinaryType) and isinstance(value, str):
        return value.encode()
    if type(kind) in _CLASSES:
        return value if isinstance(value, _CLASSES[type(kind)]) else None
    if isinstance(kind, spark.ArrayType):
        fits = isinstance(value, list | tuple | array.array)
        return [_as_declared(item, kind.elementType) for item in value] if fits else None
    if isinstance(kind, spark.MapType):
        if not isinstance(value, dict):
            return None
        return {_as_declared(k, kind.keyType): _as_declared(v, kind.valueType) for k, v in value.items()}
    if isinstance(kind, spark.StructType):
        if not isinstance(value, tuple | list | dict) and not hasattr(value, "__dict__"):
            raise ValueError(
                f"[UNEXPECTED_TUPLE_WITH_STRUCT] {value!r:.200} is no record of {kind.simpleString()}."
            )
        if not isinstance(value, tuple | list):
            value = list(map((value if isinstance(value, dict) else vars(value)).get, kind.names))
        if len(value) != len(kind):
            raise ValueError(
                f"[STRUCT_ARRAY_LENGTH_MISMATCH] {value!r:.200} has {len(value)} fields, and "
                f"{kind.simpleString()} has {len(kind)}."
            )
        return tuple(map(_as_declared, value, [field.dataType for field in kind]))
    return value
