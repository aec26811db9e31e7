"""Giving a table's columns back the Arrow types that they came with.

In a column an int32 is an `int`, and a dictionary's entry is a `str`. So the `Row`s of a table remember its
types, as bytes that a worker can carry without Arrow. They apply on the way out, wherever no value changes.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np

from colspark.columns.arrow_buffers import array_of, bitmap, validity_of, values_of
from colspark.columns.lazy_arrow import pa
from colspark.columns.pickling import dumps
from colspark.core.pickling import loads

# The types that convert to each other with nothing lost but range or precision, which a cast checks.
_FAMILIES = ("int", "float", "double", "string", "binary", "date", "timestamp", "duration", "time", "decimal")


class Misfit(Exception):
    """Some value has no Arrow type, or none that it shares with the others."""


def freeze(empty: pa.RecordBatch) -> bytes:
    """A batch without rows, as bytes. It stands for its schema and for the dictionaries of its columns."""
    if any(_has_python_extension(field.type) for field in empty.schema):
        # Only its class knows its values, and a worker may never have registered that.
        return dumps(empty)
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, empty.schema) as writer:
        writer.write_batch(empty)
    return sink.getvalue().to_pybytes()


@lru_cache(maxsize=256)
def thaw(frozen: bytes) -> pa.RecordBatch:
    return loads(frozen) if is_pickled(frozen) else pa.ipc.open_stream(frozen).read_next_batch()


def is_pickled(frozen: bytes) -> bool:
    return frozen.startswith(b"\x80")


def freeze_type(kind: pa.DataType) -> bytes:
    return freeze(pa.record_batch([pa.nulls(0, kind)], ["value"]))


def thaw_type(frozen: bytes) -> pa.DataType:
    return thaw(frozen).schema.field(0).type


def _has_python_extension(kind: pa.DataType) -> bool:
    if isinstance(kind, pa.ExtensionType):
        return True
    if pa.types.is_dictionary(kind):
        return _has_python_extension(kind.value_type)
    kind = getattr(kind, "storage_type", kind)
    return any(_has_python_extension(kind.field(i).type) for i in range(kind.num_fields))


def restore_fields(records: pa.StructArray, frozen: bytes) -> pa.StructArray:
    """A table's rows, with each field in the type that the frozen batch has for it, if it fits."""
    empty = thaw(frozen)
    fields, arrays = list(records.type), [records.field(i) for i in range(records.type.num_fields)]
    for i, field in enumerate(empty.schema):
        with suppress(Misfit):
            fields[i], arrays[i] = _restore_field(records, i, field, empty.column(i))
    return _like(records, pa.struct(fields), children=arrays)


def field_from_values(values: Sequence[Any], number: int, frozen: bytes) -> pa.Array | None:
    """Python values in the type that the frozen batch has for this field, if it holds them exactly."""
    kind = thaw(frozen).schema.field(number).type
    # Arrow would make up a dictionary, and knows nothing of the values of the user's extension types.
    return None if is_pickled(frozen) or "dictionary<" in str(kind) else exact_array(values, kind)


def exact_array(values: Sequence[Any], kind: pa.DataType) -> pa.Array | None:
    """The values in this Arrow type, if they come back from it with the same class, digits and zone."""
    try:
        array = pa.array(values, kind)
        return array if repr(array.to_pylist()) == repr(list(values)) else None
    except (pa.ArrowException, TypeError, ValueError, OverflowError):
        return None


def restore(array: pa.Array, kind: pa.DataType) -> pa.Array:
    """An array that a column gave, with the same values in this type. Raises `Misfit`."""
    return _restore(array, pa.nulls(0, kind))


def _restore(array: pa.Array, model: pa.Array) -> pa.Array:
    kind = model.type
    if array.type == kind:
        return array
    try:
        if isinstance(kind, pa.BaseExtensionType):
            return pa.ExtensionArray.from_storage(kind, _restore(array, model.storage))
        if pa.types.is_dictionary(kind):
            return _dictionary(array, model)
        if pa.types.is_run_end_encoded(kind):
            ends = pa.array(np.arange(1, len(array) + 1), kind.run_end_type)
            return pa.RunEndEncodedArray.from_arrays(ends, _restore(array, model.values), kind)
        if pa.types.is_null(array.type):
            return pa.nulls(len(array), kind)
        if pa.types.is_struct(kind) and pa.types.is_struct(array.type) and array.type.num_fields == len(kind):
            return _struct(array, model, [field.name for field in array.type])
        if hasattr(model, "values") and pa.types.is_large_list(array.type):
            return _lists(array, model)
        return cast_exactly(array, kind)
    except pa.ArrowException as error:
        raise Misfit(str(error)) from error


def cast_exactly(array: pa.Array, kind: pa.DataType) -> pa.Array:
    """Numbers, text or times in another width or unit. Raises `Misfit` if a value would change."""
    if _family(array.type) is None or _family(array.type) != _family(kind):
        raise Misfit(f"{array.type} does not go with {kind}")
    narrow = array.cast(kind)
    if pa.types.is_floating(kind):
        before, after = (a.to_numpy(zero_copy_only=False) for a in (array, narrow))
        if not np.array_equal(before, after, equal_nan=True):
            raise Misfit(f"{kind} would round it")
    return narrow


def _family(kind: pa.DataType) -> tuple[str, bool] | None:
    if kind.num_fields or pa.types.is_interval(kind) or isinstance(kind, pa.BaseExtensionType):
        return None
    name = next((name for name in _FAMILIES if name in str(kind).partition("[")[0]), None)
    return None if name is None else (name.replace("double", "float"), getattr(kind, "tz", None) is None)


def _like(
    array: pa.Array, kind: pa.DataType, buffers: Sequence[np.ndarray] = (), children: Sequence[pa.Array] = ()
) -> pa.Array:
    """A new array with the nulls of this one."""
    return array_of(
        kind, len(array), bitmap(validity_of(array)) if array.null_count else None, buffers, children
    )


def _restore_field(
    records: pa.Array, number: int, field: pa.Field, model: pa.Array
) -> tuple[pa.Field, pa.Array]:
    array = records.field(number)
    if not field.nullable and array.null_count:
        if array.null_count == records.null_count < len(array):
            # Parquet refuses a null here even when the whole record is null, so any value goes in its place.
            valid = validity_of(array)
            array = array.take(np.where(valid, np.arange(len(array)), valid.argmax()))
        else:
            field = field.with_nullable(True)
    return field, _restore(array, model)


def _struct(array: pa.Array, model: pa.Array, names: list[str]) -> pa.Array:
    if names != [field.name for field in model.type]:
        raise Misfit(f"it has the fields {names}")
    parts = [_restore_field(array, i, field, model.field(i)) for i, field in enumerate(model.type)]
    if pa.struct([field for field, _ in parts]) != model.type:
        raise Misfit("a field that may not be null is")
    return _like(array, model.type, children=[values for _, values in parts])


def _lists(array: pa.Array, model: pa.Array) -> pa.Array:
    kind, offsets = model.type, values_of(array, np.int64, 1)
    items, offsets = array.values[offsets[0] : offsets[-1]], offsets - offsets[0]
    buffers = [offsets]
    if pa.types.is_fixed_size_list(kind):
        if (np.diff(offsets)[validity_of(array) == 1] != kind.list_size).any():
            raise Misfit(f"a list does not have {kind.list_size} items")
        if array.null_count:
            places = (offsets[:-1, None] + np.arange(kind.list_size)).reshape(-1)
            items = items.take(places.clip(0, len(items) - 1)) if len(items) else pa.nulls(len(places))
        buffers = []
    elif isinstance(kind, pa.ListViewType | pa.LargeListViewType):
        buffers = [offsets[:-1], np.diff(offsets)]
    if not isinstance(kind, pa.LargeListType | pa.LargeListViewType):
        if len(items) >= 2**31:
            raise Misfit(f"{kind} cannot hold so many items")
        buffers = [buffer.astype(np.int32) for buffer in buffers]
    if items.null_count and not kind.field(0).nullable:
        raise Misfit("an item that may not be null is")
    if pa.types.is_map(kind) and pa.types.is_struct(items.type) and items.type.num_fields == 2:
        # The entries were tuples, whose fields have no names.
        return _like(
            array, kind, buffers, [_struct(items, model.values, [f.name for f in kind.field(0).type])]
        )
    return _like(array, kind, buffers, [_restore(items, model.values)])


def _dictionary(array: pa.Array, model: pa.Array) -> pa.Array:
    import pyarrow.compute as pc

    kind, known = model.type, model.dictionary
    if kind.value_type.num_fields or isinstance(kind.value_type, pa.BaseExtensionType):
        # Arrow cannot look such values up, so each row has an entry.
        indices = pa.array(np.arange(len(array)), mask=validity_of(array) == 0)
        entries = _restore(array, known)
    else:
        values = _restore(array, known)
        indices, entries = pc.index_in(values, known, skip_nulls=True), known
        if indices.null_count > values.null_count:
            if kind.ordered:
                raise Misfit("the order of its categories is not known")
            encoded = values.dictionary_encode()
            indices, entries = encoded.indices, encoded.dictionary
    return pa.DictionaryArray.from_arrays(indices.cast(kind.index_type), entries, ordered=kind.ordered)
