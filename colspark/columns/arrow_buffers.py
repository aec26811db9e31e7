"""The buffers of Arrow arrays as NumPy arrays, and back, without copying."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from colspark.columns.buffers import copy_of
from colspark.columns.lazy_arrow import pa


def values_of(array: pa.Array, dtype: type | str | None = None, extra: int = 0) -> np.ndarray:
    """The array's first buffer after its validity, as numbers of its own width unless `dtype` says."""
    kind = array.type
    if dtype is None:
        letter = "f" if pa.types.is_floating(kind) else "u" if pa.types.is_unsigned_integer(kind) else "i"
        dtype = f"{letter}{kind.byte_width}"
    if not len(array):
        return np.zeros(extra, dtype)
    return np.frombuffer(array.buffers()[1], dtype, array.offset + len(array) + extra)[array.offset :]


def offsets_in(array: pa.Array, is_large: bool) -> np.ndarray:
    return values_of(array, np.int64, 1) if is_large else copy_of(values_of(array, np.int32, 1), np.int64)


def even_offsets(array: pa.Array, size: int) -> np.ndarray:
    """The offsets of an array whose runs all have one size."""
    return np.arange(array.offset, array.offset + len(array) + 1, dtype=np.int64) * size


def bits_of(array: pa.Array, buffer: int) -> np.ndarray:
    """One of the array's bitmaps, with a byte for each row."""
    skipped, first = divmod(array.offset, 8)
    packed = np.frombuffer(array.buffers()[buffer], np.uint8)[skipped:]
    return np.unpackbits(packed, count=first + len(array), bitorder="little")[first:]


def validity_of(array: pa.Array) -> np.ndarray:
    """A byte for each row, which is zero for a null."""
    if array.null_count in (0, len(array)):
        return np.full(len(array), not array.null_count, np.uint8)
    return bits_of(array, 0)


def bitmap(flags: np.ndarray) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def array_of(
    kind: pa.DataType,
    length: int,
    validity: pa.Buffer | None,
    buffers: Sequence[np.ndarray | pa.Buffer] = (),
    children: Sequence[pa.Array] = (),
) -> pa.Array:
    return pa.Array.from_buffers(
        kind, length, [validity, *map(pa.py_buffer, buffers)], children=list(children) or None
    )
