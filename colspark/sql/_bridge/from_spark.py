"""Sail's arrays as the values that PySpark gives Python: structs are `Row`s, maps dicts, timestamps naive."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pyarrow as pa
from pyspark.sql.conversion import ArrowTableToRowsConversion
from pyspark.sql.pandas.types import from_arrow_type

from colspark.columns.arrow_in import from_batch, is_flat, lazy_column
from colspark.columns.column import Chunk, Column, LazyColumn
from colspark.columns.encode import encode
from colspark.columns.shapes import Shape, Struct
from colspark.core.row import make_rows
from colspark.sql._bridge import clocks


class RowMaker:
    """Makes `Row`s of the batches of one DataFrame."""

    def __init__(self, schema: pa.Schema, names: list[str]) -> None:
        self._names = names
        self._needs_objects = any(_needs_objects(kind) for kind in schema.types if not _is_instant(kind))
        self._instants = [i for i, kind in enumerate(schema.types) if _is_instant(kind)]
        self._has_struct = any(map(_has_struct, schema.types))
        self._is_flat = all(map(is_flat, schema.types))
        # By which columns have nulls. Finding a shape takes longer than a kernel does over the batch.
        self._shapes: dict[tuple[bool, ...], Shape] = {}

    def read(self, batch: pa.RecordBatch) -> list[Chunk]:
        """Objects are made only if there is a map, a variant, or a timestamp within a value."""
        arrays = batch.columns
        if self._needs_objects:
            return encode(make_rows(self._names, zip(*map(_objects, arrays), strict=True)))
        for i in self._instants:
            arrays[i] = clocks.to_local(arrays[i])
        nulls = tuple([array.null_count > 0 for array in arrays])
        if self._is_flat and (shape := self._shapes.get(nulls)):
            return [Column(shape, len(batch), (), list(map(lazy_column, arrays, shape.children)))]
        rows = from_batch(pa.record_batch(arrays, self._names) if arrays else batch)
        self._shapes[nulls] = rows.shape
        return [_with_rows(rows) if self._has_struct else rows]


def values_of(array: pa.Array) -> pa.Array | list[Any]:
    """The array as an argument of a udf."""
    if _is_instant(array.type):
        return clocks.to_local(array)
    return _objects(array) if _needs_objects(array.type) or _has_struct(array.type) else array


def _within(kind: pa.DataType) -> Iterator[pa.DataType]:
    yield kind
    for i in range(kind.num_fields):
        yield from _within(kind.field(i).type)


def _is_instant(kind: pa.DataType) -> bool:
    return pa.types.is_timestamp(kind) and kind.tz is not None


def _has_struct(kind: pa.DataType) -> bool:
    return any(map(pa.types.is_struct, _within(kind)))


def _needs_objects(kind: pa.DataType) -> bool:
    # A variant is a struct whose fields are marked.
    fields = [part.field(i) for part in _within(kind) for i in range(part.num_fields)]
    is_variant = any(b"variant" in (field.metadata or ()) for field in fields)
    return is_variant or any(pa.types.is_map(part) or _is_instant(part) for part in _within(kind))


def _objects(array: pa.Array) -> list[Any]:
    if not array.type.num_fields:
        return (clocks.to_local(array) if _is_instant(array.type) else array).to_pylist()
    convert = ArrowTableToRowsConversion._create_converter(from_arrow_type(array.type, True))
    return list(map(convert, array.to_pylist()))


def _with_rows(column: Column) -> Column:
    """The column with `Row`s for the dicts that pyarrow makes of structs."""
    shape = _shape_with_rows(column.shape)
    if shape == column.shape:
        return column
    return LazyColumn(
        shape,
        column.length,
        lambda: Column(shape, column.length, column.buffers, [*map(_with_rows, column.children)]),
    )


def _shape_with_rows(shape: Shape) -> Shape:
    shape = shape.with_children([_shape_with_rows(child) for child in shape.children])
    return replace(shape, kind="row") if isinstance(shape, Struct) else shape
