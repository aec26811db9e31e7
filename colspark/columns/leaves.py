"""Which Python types have a shape, and how a list of values of one simple type becomes buffers."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from datetime import date, datetime, timedelta
from functools import partial
from itertools import repeat
from operator import attrgetter, floordiv, sub
from typing import Any

import numpy as np

from colspark.columns.buffers import SMALLEST_POOLED, allocate
from colspark.columns.column import Column
from colspark.columns.reshape import offsets_from
from colspark.columns.shapes import BOOL, BYTES, DATE, DATETIME, FLOAT, INT, NONE, STR, NumpyScalar, Shape

EPOCH = datetime(1970, 1, 1)
EPOCH_ORDINAL = EPOCH.toordinal()
MICROSECOND = timedelta(microseconds=1)

NUMPY_DTYPES = (
    *("bool", "int8", "int16", "int32", "int64"),
    *("uint8", "uint16", "uint32", "uint64", "float32", "float64"),
)
# Native byte order only. Looking a name up here is far faster than `dtype.name`.
DTYPE_NAMES = {np.dtype(name): name for name in NUMPY_DTYPES}

LEAF_SHAPES: dict[type, Shape] = {
    type(None): NONE,
    bool: BOOL,
    int: INT,
    float: FLOAT,
    str: STR,
    bytes: BYTES,
    date: DATE,
    datetime: DATETIME,
    **{np.dtype(name).type: NumpyScalar(name) for name in NUMPY_DTYPES},
}
LEAF_TYPES = {shape: cls for cls, shape in LEAF_SHAPES.items()}


def _is_unicode(text: str) -> bool:
    try:
        return text.isascii() or bool(text.encode())
    except UnicodeEncodeError:
        return False


# For the types of which only some values have a shape: whether this one does.
FITS: dict[type, Callable[[Any], bool]] = {
    int: lambda value: -(2**63) <= value < 2**63,
    str: _is_unicode,
    datetime: lambda value: value.tzinfo is None and not value.fold,
}


def _pack(code: str, values: Sequence[Any]) -> np.ndarray:
    # `struct` reads Python numbers about twice as fast as NumPy does.
    dtype, count = (np.int64 if code == "q" else np.float64), len(values)
    array = np.empty(count, dtype) if count * 8 < SMALLEST_POOLED else allocate(count, dtype)
    array.data.cast("B")[:] = struct.Struct(f"{count}{code}").pack(*values)
    return array


def offsets_of(runs: Sequence[Any]) -> np.ndarray:
    """The offsets of these sized values, laid end to end."""
    return offsets_from(np.fromiter(map(len, runs), np.int64, len(runs)))


def bytes_buffers(values: Sequence[bytes]) -> tuple[np.ndarray, ...]:
    return offsets_of(values), np.frombuffer(b"".join(values), np.uint8)


def _ints(values: Sequence[int]) -> tuple[np.ndarray, ...] | None:
    try:
        return (_pack("q", values),)
    except struct.error:
        return None


def _strings(values: Sequence[str]) -> tuple[np.ndarray, ...] | None:
    text = "".join(values)
    if text.isascii():
        return offsets_of(values), np.frombuffer(text.encode(), np.uint8)
    try:
        return bytes_buffers(list(map(str.encode, values)))
    except UnicodeEncodeError:
        return None


def _datetimes(values: Sequence[datetime]) -> tuple[np.ndarray, ...] | None:
    if set(map(type, map(attrgetter("tzinfo"), values))) != {type(None)} or any(
        map(attrgetter("fold"), values)
    ):
        return None
    return _ints(list(map(floordiv, map(sub, values, repeat(EPOCH)), repeat(MICROSECOND))))


def _numpy_scalars(dtype: str, values: Sequence[Any]) -> tuple[np.ndarray, ...]:
    return (np.array(values, dtype),)


_BUFFERS: dict[type, Callable[[Sequence[Any]], tuple[np.ndarray, ...] | None]] = {
    type(None): lambda values: (),
    bool: lambda values: (np.frombuffer(bytes(values), np.uint8),),
    int: _ints,
    float: lambda values: (_pack("d", values),),
    str: _strings,
    bytes: bytes_buffers,
    date: lambda values: (_pack("q", list(map(date.toordinal, values))) - EPOCH_ORDINAL,),
    datetime: _datetimes,
    **{np.dtype(name).type: partial(_numpy_scalars, name) for name in NUMPY_DTYPES},
}


def leaf_column(cls: type, values: Sequence[Any]) -> Column | None:
    """A column of one or more values of exactly this type; None if any of them does not fit."""
    buffers = _BUFFERS[cls](values)
    return None if buffers is None else Column(LEAF_SHAPES[cls], len(values), buffers)
