"""The hash that places a key, which is the same in every process and in native code."""

from __future__ import annotations

import dataclasses
from datetime import date, datetime, timedelta
from functools import lru_cache
from numbers import Real
from types import BuiltinFunctionType, FunctionType, MethodDescriptorType, ModuleType
from typing import Any
from zlib import crc32

TUPLE_SEED = 0x345678
TUPLE_MULTIPLIER = 1000003
_LOW_63_BITS = 2**63 - 1

_EPOCH = datetime(1970, 1, 1)
_EPOCH_DAY = _EPOCH.toordinal()
_MICROSECOND = timedelta(microseconds=1)
_PORTABLE_TYPES = frozenset({type(None), bool, int, float, str, bytes, date, datetime})
# These hash by their address, which differs from worker to worker, but pickle by their name.
_NAMED_TYPES = (type, FunctionType, BuiltinFunctionType, MethodDescriptorType, ModuleType)

# Set when `portable_hash` gives a hash that an unrelated process might not. Workers clear it for each task.
used_own_hash = False


def portable_hash(key: Any) -> int:
    """PySpark's hash for numbers, `None` and tuples, and one without a seed for text, bytes and dates.

    Classes and functions go by name, and frozen sets and dataclasses by their parts, as their own hashes
    can hold an address. Any other key gets its own `hash`, on which only one executor's workers agree.
    """
    kind: type = type(key)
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
        names = _hashed_fields(kind)
        if names is None:
            return _noted(own)
        return hash(tuple(portable_hash(getattr(key, name)) for name in names))
    if isinstance(key, frozenset):
        return hash(frozenset(map(portable_hash, key)))
    if isinstance(key, _NAMED_TYPES):
        return portable_hash(key.__name__)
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
    if kind.__module__ == "numpy":
        return 0 if key != key else own
    return own if kind is bool else _noted(own)


def _noted(own_hash: int) -> int:
    global used_own_hash
    used_own_hash = True
    return own_hash


@lru_cache
def _hashed_fields(kind: type) -> tuple[str, ...] | None:
    """The fields behind the class's `__hash__`, if that is the one that `dataclass` writes."""
    owner = next(base for base in kind.__mro__ if "__hash__" in vars(base))
    if not dataclasses.is_dataclass(owner) or "__create_fn__" not in kind.__hash__.__code__.co_qualname:
        return None
    return tuple(f.name for f in dataclasses.fields(owner) if (f.compare if f.hash is None else f.hash))


def is_portable(key: Any) -> bool:
    """Whether `portable_hash(key)` is known to be the same in every process."""
    if isinstance(key, tuple):
        return all(map(is_portable, key))
    kind = type(key)
    return kind in _PORTABLE_TYPES or (kind.__module__ == "numpy" and isinstance(key, Real))
