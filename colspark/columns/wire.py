"""Columns as Arrow record batches in our own layout, for shuffle, spill and cache files.

A batch has one field. Its type follows from the shape but does not determine it, so the shape is kept
beside the file.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa

from colspark.columns.column import Column
from colspark.columns.shapes import Binary, List, Nothing, NumpyScalar, Scalar, Shape, Union, Vector, children


@lru_cache(maxsize=1024)
def _wire_type(shape: Shape) -> pa.DataType:
    match shape:
        case Scalar(dtype=dtype) | NumpyScalar(dtype=dtype):
            # Arrow's own booleans are bits.
            return pa.type_for_alias("uint8" if dtype == "bool" else dtype)
        case Vector(dtype=dtype, width=width):
            return pa.binary(np.dtype(dtype).itemsize * width)
        case Binary():
            return pa.large_binary()
        case List(item=item):
            return pa.large_list(_wire_type(item))
        case Nothing():
            return pa.struct([])
    tags = [("tag", pa.uint8())] if isinstance(shape, Union) else []
    return pa.struct(tags + [(str(i), _wire_type(child)) for i, child in enumerate(children(shape))])


@lru_cache(maxsize=1024)
def wire_schema(shape: Shape) -> pa.Schema:
    """The schema of every batch of this shape."""
    return pa.schema([("rows", _wire_type(shape))])


def to_record_batch(column: Column) -> pa.RecordBatch:
    """A batch on the column's own memory; only offsets that do not start at zero are copied."""
    schema = wire_schema(column.shape)
    return pa.RecordBatch.from_arrays([_to_array(column, schema.field(0).type)], schema=schema)


def _to_array(column: Column, wire_type: pa.DataType) -> pa.Array:
    shape, buffers, fields = column.shape, column.buffers, None
    if isinstance(shape, Binary | List):
        first, last = int(buffers[0][0]), int(buffers[0][-1])
        offsets = buffers[0] - first if first else buffers[0]
        if isinstance(shape, Binary):
            buffers = offsets, buffers[1][first:last]
        else:
            buffers, fields = (
                (offsets,),
                [_to_array(column.children[0].slice(first, last), wire_type.value_type)],
            )
    elif not isinstance(shape, Scalar | NumpyScalar | Vector):
        fields = [_from_buffers(pa.uint8(), column.length, buffers, None)] if buffers else []
        for child in column.children:
            fields.append(_to_array(child, wire_type.field(len(fields)).type))
        buffers = ()
    return _from_buffers(wire_type, column.length, buffers, fields)


def _from_buffers(
    kind: pa.DataType, length: int, buffers: Sequence[np.ndarray], fields: list[pa.Array] | None
) -> pa.Array:
    return pa.Array.from_buffers(kind, length, [None, *map(pa.py_buffer, buffers)], 0, children=fields)


def from_record_batch(batch: pa.RecordBatch, shape: Shape) -> Column:
    """A column on the memory of a batch, or a slice of one, that `to_record_batch` made for this shape."""
    array = batch.column(0)
    stop = array.offset + len(array)
    return _from_array(iter(array.buffers()), shape, stop).slice(array.offset, stop)


def _from_array(buffers: Iterator[pa.Buffer | None], shape: Shape, length: int) -> Column:
    # Arrow lists the buffers depth first, each array's starting with its validity, which ours lack.
    next(buffers)
    if isinstance(shape, Scalar | NumpyScalar):
        return Column(shape, length, (_view(next(buffers), shape.dtype, length),))
    if isinstance(shape, Vector):
        values = _view(next(buffers), shape.dtype, length * shape.width)
        return Column(shape, length, (values.reshape(length, shape.width),))
    if isinstance(shape, Binary | List):
        held = next(buffers)
        offsets = _view(held, "int64", length + 1) if length else np.zeros(1, np.int64)
        if isinstance(shape, Binary):
            return Column(shape, length, (offsets, _view(next(buffers), "uint8", int(offsets[-1]))))
        return Column(shape, length, (offsets,), (_from_array(buffers, shape.item, int(offsets[-1])),))
    tags: tuple[np.ndarray, ...] = ()
    if isinstance(shape, Union):
        next(buffers)
        tags = (_view(next(buffers), "uint8", length),)
    return Column(shape, length, tags, [_from_array(buffers, child, length) for child in children(shape)])


def _view(buffer: pa.Buffer | None, dtype: str, count: int) -> np.ndarray:
    return np.frombuffer(buffer, dtype, count) if count else np.empty(0, dtype)  # type: ignore[arg-type]
