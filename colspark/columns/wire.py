"""Columns as Arrow record batches in our own layout, for shuffle, spill and cache files.

A batch has one field. Its type follows from the shape but does not determine it, so the shape is kept
beside the file.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa

from colspark.columns.column import Column
from colspark.columns.layouts import ByteRuns, FixedWidth, ItemRuns, Offsets, Shape, Union


@lru_cache(maxsize=1024)
def _wire_type(shape: Shape) -> pa.DataType:
    if isinstance(shape, FixedWidth):
        return pa.binary(np.dtype(shape.dtype).itemsize * math.prod(shape.dimensions))
    if isinstance(shape, Offsets):
        return pa.large_list(_wire_type(shape.item)) if isinstance(shape, ItemRuns) else pa.large_binary()
    tags = [("tag", pa.uint8())] if isinstance(shape, Union) else []
    return pa.struct(tags + [(str(i), _wire_type(child)) for i, child in enumerate(shape.children)])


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
    if isinstance(shape, Offsets):
        first, last = int(buffers[0][0]), int(buffers[0][-1])
        offsets = buffers[0] - first if first else buffers[0]
        if isinstance(shape, ByteRuns):
            buffers = offsets, buffers[1][first:last]
        else:
            buffers, fields = (
                (offsets,),
                [_to_array(column.children[0].slice(first, last), wire_type.value_type)],
            )
    elif not isinstance(shape, FixedWidth):
        fields = [_from_buffers(pa.uint8(), column.length, buffers, None)] if buffers else []
        for child in column.children:
            fields.append(_to_array(child, wire_type.field(len(fields)).type))
        buffers = ()
    return _from_buffers(wire_type, column.length, buffers, fields)


def _from_buffers(
    kind: pa.DataType, length: int, buffers: Sequence[np.ndarray], fields: list[pa.Array] | None
) -> pa.Array:
    return pa.Array.from_buffers(kind, length, [None, *map(pa.py_buffer, buffers)], 0, children=fields)
