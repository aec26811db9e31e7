"""The columns in version 1 of checkpoints and of pickle files, which described them in two ways."""

from __future__ import annotations

import json
from base64 import b64decode
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from colspark.columns.column import Chunk, Column, PickledRows
from colspark.columns.frames import FileFrame
from colspark.columns.layouts import Offsets, buffer_types
from colspark.columns.lazy_arrow import pa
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
    NumpyScalar,
    Shape,
    Struct,
    Union,
    Vector,
)
from colspark.core.pickling import loads

_LEAVES = {shape.stored_as: shape for shape in (BOOL, INT, FLOAT, DATE, DATETIME, STR, BYTES, OPAQUE)}


def _shape(form: Sequence[Any], children: Sequence[Shape]) -> Shape:
    match form:
        case ["scalar", name, _] | ["binary", name]:
            return _LEAVES[name]
        case ["numpy", dtype]:
            return NumpyScalar(dtype)
        case ["vector", dtype, width]:
            return Vector(dtype, width)
        case ["struct", kind, names, cls]:
            return Struct(tuple(children), kind, tuple(names), cls)
        case ["list", kind]:
            return List(children[0], kind)
    return Union(tuple(children)) if form[0] == "union" else NONE


def pickled_chunk(rows: int, payload: bytes) -> Chunk:
    """A pickle file's frame: a pickle of either the rows' own pickle or a column as built-in types."""
    content = loads(payload)
    return PickledRows(rows, content) if isinstance(content, bytes) else _rebuilt(*content)


def _rebuilt(form: Sequence[Any], length: int, buffers: list[Any], described: list[Any]) -> Column:
    children = [_rebuilt(*child) for child in described]
    arrays = [np.frombuffer(data, dtype).reshape(dimensions) for dtype, dimensions, data in buffers]
    return Column(_shape(form, [child.shape for child in children]), length, arrays, children)


def checkpoint_chunk(frame: FileFrame) -> Chunk:
    """A checkpoint's frame, in which a column's body is an Arrow IPC stream of one batch with one field."""
    if not frame.description:
        return frame.chunk()
    array = pa.ipc.open_stream(pa.py_buffer(frame.body)).read_next_batch().column(0)
    return _from_arrow(iter(array.buffers()), _from_json(json.loads(frame.description)), frame.rows)


def _from_json(entry: list[Any]) -> Shape:
    match entry:
        case ["list", item, kind]:
            return _shape(["list", kind], [_from_json(item)])
        case ["union", options]:
            return _shape(["union"], list(map(_from_json, options)))
        case ["struct", items, kind, names, pickled]:
            cls = None if pickled is None else loads(b64decode(pickled))
            return _shape(["struct", kind, names, cls], list(map(_from_json, items)))
    return _shape(entry, ())


def _from_arrow(found: Iterator[pa.Buffer | None], shape: Shape, length: int) -> Column:
    # Arrow lists the buffers depth first, each array's starting with its validity, which these lack. A union
    # is a struct whose first field holds its tags.
    for _ in range(2 if isinstance(shape, Union) else 1):
        next(found)
    buffers, count = [], length
    for i, (dtype, dimensions) in enumerate(buffer_types(shape)):
        data, is_offsets = next(found), isinstance(shape, Offsets) and i == 0
        buffer = np.zeros((count + is_offsets, *dimensions), dtype)
        if count:
            buffer.reshape(-1)[:] = np.frombuffer(data, dtype, buffer.size)  # type: ignore[arg-type]
        buffers.append(buffer)
        count = buffer.item(-1) if is_offsets else count
    return Column(shape, length, buffers, [_from_arrow(found, child, count) for child in shape.children])
