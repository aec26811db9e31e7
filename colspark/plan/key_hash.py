"""The hash that places a key, which is the same in every process and in native code."""

from __future__ import annotations

from datetime import date, datetime, timedelta
from numbers import Real
from types import FunctionType
from typing import Any
from zlib import crc32

TUPLE_SEED = 0x345678
TUPLE_MULTIPLIER = 1000003
_LOW_63_BITS = 2**63 - 1

_EPOCH = datetime(1970, 1, 1)
_EPOCH_DAY = _EPOCH.toordinal()
_MICROSECOND = timedelta(microseconds=1)
_PORTABLE_TYPES = frozenset({type(None), bool, int, float, str, bytes, date, datetime})


def portable_hash(key: Any) -> int:
    """PySpark's hash for numbers, `None` and tuples, and one without a seed for text, bytes and dates.

    Any other key gets its own `hash`, which is repeatable only in a Python worker.
    """
    kind = type(key)
    if kind is int:
        return hash(key)
    if kind is str:
        return crc32(key.encode("utf-8", "surrogatepass"))
    if isinstance(key, tuple):
        total = TUPLE_SEED
        for item in key:
            total = (total ^ portable_hash(item)) * TUPLE_MULTIPLIER & _LOW_63_BITS
        return total ^ len(key)
    if key is None:
        return 0
    own = hash(key)
    if isinstance(key, float):
        # A NaN hashes by its address, which a retry would not repeat.
        return own if key == key else 0
    if isinstance(kind.__hash__, FunctionType):
        return own
    if isinstance(key, str):
        return crc32(str.encode(key, "utf-8", "surrogatepass"))
    if isinstance(key, bytes):
        return crc32(key)
    if isinstance(key, datetime):
        return (
            own if key.utcoffset() is not None else hash((key.replace(tzinfo=None) - _EPOCH) // _MICROSECOND)
        )
    if isinstance(key, date):
        return hash(key.toordinal() - _EPOCH_DAY)
    return 0 if kind.__module__ == "numpy" and key != key else own


def is_portable(key: Any) -> bool:
    """Whether `portable_hash(key)` is known to be the same in every process."""
    if isinstance(key, tuple):
        return all(map(is_portable, key))
    kind = type(key)
    return kind in _PORTABLE_TYPES or (kind.__module__ == "numpy" and isinstance(key, Real))
