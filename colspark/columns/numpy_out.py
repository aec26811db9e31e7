"""Chunks as one NumPy array."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Number

import numpy as np

from colspark.columns.column import Chunk, Column
from colspark.columns.decode import decode
from colspark.columns.shapes import BOOL, FLOAT, INT, NumpyScalar, Struct, Vector


def to_ndarray(chunks: Sequence[Chunk]) -> np.ndarray:
    """What `np.array(rows)` gives for numbers and for equal-sized runs of them; else an array of objects."""
    chunks = [chunk for chunk in chunks if len(chunk)]
    parts = [part for part in map(_numbers, chunks) if part is not None]
    if parts and len(parts) == len(chunks) and len({part.shape[1:] for part in parts}) == 1:
        return np.concatenate(parts)
    rows = [row for chunk in chunks for row in decode(chunk)]
    if all(map(_is_numeric, rows)):
        try:
            return np.array(rows)
        except ValueError:
            pass  # The rows differ in length.
    return np.fromiter(rows, object, len(rows))


def _numbers(chunk: Chunk) -> np.ndarray | None:
    if not isinstance(chunk, Column):
        return None
    shape = chunk.shape
    if isinstance(shape, NumpyScalar | Vector):
        return chunk.buffers[0].view(shape.dtype)
    if shape in (INT, FLOAT, BOOL):
        return chunk.buffers[0].view(bool) if shape == BOOL else chunk.buffers[0]
    if isinstance(shape, Struct) and shape.kind not in ("dict", "object") and shape.items:
        fields = [field for field in map(_numbers, chunk.children) if field is not None]
        if len(fields) == len(shape.items) and len({field.shape for field in fields}) == 1:
            return np.stack(fields, axis=1)
    return None


def _is_numeric(value: object) -> bool:
    if isinstance(value, tuple | list):
        return all(map(_is_numeric, value))
    return isinstance(value, Number | np.bool_ | np.ndarray)
