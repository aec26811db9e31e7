"""Users' Arrow arrays as columns whose values are those that pyarrow gives."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import date, datetime
from functools import partial

import numpy as np
import pyarrow as pa
from pyarrow import types

from colspark.columns.buffers import copy_of
from colspark.columns.column import Column, LazyColumn
from colspark.columns.leaves import EPOCH, EPOCH_ORDINAL, MICROSECOND, bytes_buffers
from colspark.columns.pickling import dumps
from colspark.columns.reshape import blank, offsets_from, spread
from colspark.columns.shapes import (
    BOOL,
    BYTES,
    DATE,
    DATETIME,
    FLOAT,
    INT,
    NONE,
    OPAQUE,
    STR,
    List,
    Shape,
    Struct,
    Union,
    union,
)

_LEAVES: dict[pa.DataType, Shape] = {
    pa.null(): NONE,
    pa.bool_(): BOOL,
    **dict.fromkeys(
        [pa.int8(), pa.int16(), pa.int32(), pa.int64(), pa.uint8(), pa.uint16(), pa.uint32()], INT
    ),
    **dict.fromkeys([pa.float16(), pa.float32(), pa.float64()], FLOAT),
    **dict.fromkeys([pa.string(), pa.large_string(), pa.string_view()], STR),
    **dict.fromkeys([pa.binary(), pa.large_binary(), pa.binary_view()], BYTES),
    **dict.fromkeys([pa.date32(), pa.date64()], DATE),
    # Nanoseconds come as pandas Timestamps, and so are opaque.
    **dict.fromkeys([pa.timestamp("s"), pa.timestamp("ms"), pa.timestamp("us")], DATETIME),
}
_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType)
_WITHOUT_VIEWS = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
_MICROSECONDS = {"s": 1_000_000, "ms": 1000, "us": 1}
_MILLISECONDS_PER_DAY = 86_400_000


def shape_of_arrays(kind: pa.DataType, arrays: Sequence[pa.Array] | None) -> Shape:
    """The one shape for these arrays, optional only where they hold nulls.

    Arrays not yet read are None if they may hold nulls, and an empty list if they are known not to.
    """

    def inner(item: pa.DataType, part: Callable[[pa.Array], pa.Array]) -> Shape:
        return shape_of_arrays(item, arrays and [part(array) for array in arrays])

    shape: Shape
    if isinstance(kind, pa.BaseExtensionType):
        shape = OPAQUE
    elif kind in _LEAVES:
        shape = _LEAVES[kind]
    elif kind == pa.uint64():
        is_small = arrays and all(_values(array, np.int64).min(initial=0) >= 0 for array in arrays)
        shape = INT if is_small else union(INT, OPAQUE)
    elif types.is_fixed_size_binary(kind):
        shape = BYTES
    elif types.is_dictionary(kind) and not types.is_nested(kind.value_type):
        shape = inner(kind.value_type, lambda array: array.dictionary)
    elif types.is_struct(kind) and len({field.name for field in kind}) == kind.num_fields:
        items = [inner(field.type, partial(_field, i)) for i, field in enumerate(kind)]
        shape = Struct(tuple(items), "dict", tuple(field.name for field in kind))
    elif types.is_map(kind):
        keys = shape_of_arrays(kind.key_type, [array.keys for array in arrays or ()])
        shape = List(Struct((keys, inner(kind.item_type, lambda array: array.items))))
    elif isinstance(kind, _LISTS):
        item = inner(kind.value_type, lambda array: array.values)
        shape = List(Union((NONE,)) if item == NONE else item)
    else:
        shape = OPAQUE
    return union(NONE, shape) if arrays is None or any(array.null_count for array in arrays) else shape


def _field(index: int, array: pa.StructArray) -> pa.Array:
    return array.field(index)


def is_in_place(kind: pa.DataType, shape: Shape) -> bool:
    """Whether `to_column` uses an array's memory as it is."""
    return shape in (INT, FLOAT, STR, BYTES) and str(kind) in (
        "int64",
        "double",
        "large_string",
        "large_binary",
    )


def from_batch(batch: pa.RecordBatch) -> Column:
    """The batch's rows as `Row`s. A field is converted when it is first read."""
    columns = [lazy_column(array, shape_of_arrays(array.type, [array])) for array in batch.columns]
    shape = Struct(tuple(column.shape for column in columns), "row", tuple(batch.schema.names))
    return Column(shape, len(batch), (), columns)


def lazy_column(array: pa.Array, shape: Shape) -> Column:
    if is_in_place(array.type, shape):
        return to_column(array, shape)
    return LazyColumn(shape, len(array), partial(to_column, array, shape))


def to_column(array: pa.Array, shape: Shape) -> Column:
    """The array in a shape that `shape_of_arrays` gave for it, or for it and others."""
    length = len(array)
    if not length or shape == NONE:
        return blank(shape, length)
    if shape == OPAQUE:
        return Column(shape, length, bytes_buffers(list(map(dumps, array.to_pylist()))))
    if types.is_dictionary(array.type):
        values = array.dictionary
        array = (values.cast(_WITHOUT_VIEWS[values.type]) if _is_view(values) else values).take(array.indices)
    if isinstance(shape, Union):
        return _optional(array, shape)
    if isinstance(shape, Struct):
        return Column(shape, length, (), list(map(lazy_column, array.flatten(), shape.items)))
    if isinstance(shape, List):
        return _lists(array, shape)
    if shape in (STR, BYTES):
        return Column(shape, length, _runs_of_bytes(array))
    if shape == BOOL:
        return Column(shape, length, (_bits(array, 1),))
    if shape in (DATE, DATETIME):
        return Column(shape, length, (_moments(array),))
    values = _values(array, np.int64 if array.type == pa.uint64() else _dtype(array.type))
    wanted = np.int64 if shape == INT else np.float64
    return Column(shape, length, (values if values.dtype == wanted else copy_of(values, wanted),))


def _is_view(array: pa.Array) -> bool:
    return types.is_string_view(array.type) or types.is_binary_view(array.type)


def _dtype(kind: pa.DataType) -> str:
    letter = "f" if types.is_floating(kind) else "u" if types.is_unsigned_integer(kind) else "i"
    return f"{letter}{kind.byte_width}"


def _values(array: pa.Array, dtype: type | str, extra: int = 0) -> np.ndarray:
    """A view of the array's first buffer after its validity."""
    if not len(array):
        return np.zeros(extra, dtype)
    return np.frombuffer(array.buffers()[1], dtype, array.offset + len(array) + extra)[array.offset :]


def _bits(array: pa.Array, buffer: int) -> np.ndarray:
    skipped, first = divmod(array.offset, 8)
    packed = np.frombuffer(array.buffers()[buffer], np.uint8)[skipped:]
    return np.unpackbits(packed, count=first + len(array), bitorder="little")[first:]


def _validity(array: pa.Array) -> np.ndarray:
    if array.null_count in (0, len(array)):
        return np.full(len(array), not array.null_count, np.uint8)
    return _bits(array, 0)


def _optional(array: pa.Array, shape: Union) -> Column:
    length, options = len(array), shape.options
    tags = _validity(array) if options[0] == NONE else np.zeros(length, np.uint8)
    if options[-2:] != (INT, OPAQUE):
        return Column(shape, length, (tags,), [to_column(array, option) for option in options])
    # Unsigned numbers, of which only those beyond int64 are pickled.
    is_large = (_values(array, np.int64) < 0) & _validity(array).view(bool)
    large = list(map(dumps, _values(array, np.uint64)[is_large].tolist()))
    pickled = spread(Column(OPAQUE, len(large), bytes_buffers(large)), is_large)
    return Column(shape, length, (tags + is_large,), [*(to_column(array, o) for o in options[:-1]), pickled])


def _offsets(array: pa.Array, is_large: bool) -> np.ndarray:
    return _values(array, np.int64, 1) if is_large else copy_of(_values(array, np.int32, 1), np.int64)


def _runs_of_bytes(array: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    if _is_view(array):
        array = array.cast(_WITHOUT_VIEWS[array.type])
    if types.is_fixed_size_binary(array.type):
        offsets = (
            np.arange(array.offset, array.offset + len(array) + 1, dtype=np.int64) * array.type.byte_width
        )
    else:
        offsets = _offsets(array, types.is_large_string(array.type) or types.is_large_binary(array.type))
    return offsets, np.frombuffer(array.buffers()[-1] or b"", np.uint8)


def _lists(array: pa.Array, shape: List) -> Column:
    if isinstance(array.type, pa.ListViewType | pa.LargeListViewType):
        sizes = array.value_lengths()
        offsets, items = offsets_from(_values(sizes, _dtype(sizes.type)) * _validity(array)), array.flatten()
    else:
        if types.is_fixed_size_list(array.type):
            offsets = (
                np.arange(array.offset, array.offset + len(array) + 1, dtype=np.int64) * array.type.list_size
            )
        else:
            offsets = _offsets(array, types.is_large_list(array.type))
        items = array.values[int(offsets[0]) : int(offsets[-1])]
        offsets = offsets - offsets[0] if offsets[0] else offsets
    return Column(shape, len(array), (offsets,), (lazy_column(items, shape.item),))


def _moments(array: pa.Array) -> np.ndarray:
    """Days or microseconds since 1970, which must be within the years that Python has."""
    values, scale = _values(array, _dtype(array.type)), 1
    if types.is_timestamp(array.type):
        scale = _MICROSECONDS[array.type.unit]
        low, high = ((moment - EPOCH) // MICROSECOND // scale for moment in (datetime.min, datetime.max))
    else:
        values = values // _MILLISECONDS_PER_DAY if types.is_date64(array.type) else values
        low, high = (day.toordinal() - EPOCH_ORDINAL for day in (date.min, date.max))
    if values.min() < low or values.max() > high:
        values = values * _validity(array)
        if values.min() < low or values.max() > high:
            raise OverflowError(f"A {array.type} column has a value outside Python's years, 1 to 9999.")
    if scale != 1:
        return values * scale
    return values if values.dtype == np.int64 else copy_of(values, np.int64)
