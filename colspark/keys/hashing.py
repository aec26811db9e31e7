"""The hash that places a key, which is the same in every process and in native code.

It is CPython's own under the workers' seed. So any object that claims to equal a string, a date or a number,
and hashes as that does, meets it without our knowing its class.
"""

from __future__ import annotations

import _imp
import dataclasses
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import lru_cache, wraps
from numbers import Real
from types import BuiltinFunctionType, FunctionType, MethodDescriptorType, ModuleType
from typing import Any

from colspark.keys.nan import is_nan

TUPLE_SEED = 0x345678
TUPLE_MULTIPLIER = 1000003
# What `hash(None)` is from Python 3.12 on. Before that it is an address.
NONE_HASH = 0xFCA86420
_LOW_63_BITS = 2**63 - 1

_PORTABLE_TYPES = frozenset(
    {type(None), bool, int, float, str, bytes, date, datetime, time, timedelta, Decimal}
)
# These hash by their address, which differs from worker to worker, but pickle by their name.
_NAMED_TYPES = (type, FunctionType, BuiltinFunctionType, MethodDescriptorType, ModuleType)
# All that a `__hash__` names if it only hands over to that of its base, `tuple`.
_DELEGATING_NAMES = frozenset({"super", "tuple", "hash", "__hash__"})

# Set when `portable_hash` gives a hash that an unrelated process might not. Workers clear it for each task.
used_own_hash = False


def portable_hash(key: Any) -> int:
    """The hash that PySpark's workers give a key, on the driver too.

    Where theirs would hold an address, this one does not: classes and functions go by name, and so do those
    within frozen sets and dataclasses. An object with a `__hash__` of its own gets that.
    """
    kind: type = type(key)
    if kind is int or (kind is str and _HAS_WORKERS_SEED):
        return hash(key)
    if kind is tuple or (isinstance(key, tuple) and _goes_by_items(kind)):
        total = TUPLE_SEED
        for item in key:
            total = (total ^ portable_hash(item)) * TUPLE_MULTIPLIER & _LOW_63_BITS
        return total ^ len(key)
    return 0 if key is None else worker_hash(key)


def worker_hash(key: Any) -> int:
    """`hash(key)` under the workers' seed, with a fixed number in the place of each address."""
    own = hash(key)
    kind: type = type(key)
    if kind.__hash__ is Enum.__hash__:
        return worker_hash(key._name_)
    if isinstance(kind.__hash__, FunctionType):
        names = _hashed_fields(kind)
        return _noted(own) if names is None else worker_hash(tuple(getattr(key, name) for name in names))
    if key is None:
        return NONE_HASH
    if is_nan(key):
        return 0
    if isinstance(key, tuple | frozenset):
        hashes = [_Hashed(worker_hash(item)) for item in key]
        return hash(tuple(hashes) if isinstance(key, tuple) else frozenset(hashes))
    if isinstance(key, _NAMED_TYPES):
        return worker_hash(key.__name__)
    if isinstance(key, str | bytes | date | time):
        data = None if _HAS_WORKERS_SEED else _hashed_bytes(key)
        return own if data is None else _hash_of_bytes(data)
    return (
        own
        if isinstance(key, int | float | Decimal | timedelta) or kind.__module__ == "numpy"
        else _noted(own)
    )


@wraps(hash)
def hash_in_tasks(key: Any, /) -> int:
    # A task's functions call this for `hash` where they run outside a worker, and kernels have a rule for it.
    return worker_hash(key)


def is_portable(key: Any) -> bool:
    """Whether `portable_hash(key)` is known to be the same in every process."""
    if isinstance(key, tuple):
        return _goes_by_items(type(key)) and all(map(is_portable, key))
    kind = type(key)
    return kind in _PORTABLE_TYPES or (kind.__module__ == "numpy" and isinstance(key, Real))


@dataclasses.dataclass(eq=False, slots=True)
class _Hashed:
    """Stands in a tuple or a set for an item that has this hash."""

    value: int

    def __hash__(self) -> int:
        return self.value


def _noted(own_hash: int) -> int:
    global used_own_hash
    used_own_hash = True
    return own_hash


def _hashed_bytes(key: str | bytes | date | time) -> bytes | None:
    """The bytes that CPython hashes. A time with a zone or nanoseconds has none: it hashes as numbers do."""
    if isinstance(key, str):
        widest = 0 if str.isascii(key) else ord(max(str.__iter__(key)))
        encoding = "latin-1" if widest < 2**8 else "utf-16-le" if widest < 2**16 else "utf-32-le"
        return str.encode(key, encoding, "surrogatepass")
    if isinstance(key, bytes):
        return key
    if isinstance(key, datetime | time) and (
        key.utcoffset() is not None or getattr(key, "nanosecond", False)
    ):
        return None
    state: Any = next(cls for cls in (datetime, date, time) if isinstance(key, cls)).__reduce__(key)
    return state[1][0]


def _hash_of_bytes(data: bytes) -> int:
    # CPython's SipHash-1-3, which it exposes with a key of our choice only for stamping compiled modules.
    value = int.from_bytes(_imp.source_hash(0, data), "little", signed=True) if data else 0
    return -2 if value == -1 else value


_HAS_WORKERS_SEED = hash("seed") == _hash_of_bytes(b"seed")


@lru_cache
def _goes_by_items(kind: type) -> bool:
    """Whether tuples of this class are one key only if their items are, unlike an unordered pair's."""
    if kind.__eq__ is tuple.__eq__ or not isinstance(kind.__hash__, FunctionType):
        return True
    return _DELEGATING_NAMES.issuperset(kind.__hash__.__code__.co_names)


@lru_cache
def _hashed_fields(kind: type) -> tuple[str, ...] | None:
    """The fields behind the class's `__hash__`, if that is the one that `dataclass` writes."""
    owner = next(base for base in kind.__mro__ if "__hash__" in vars(base))
    if not dataclasses.is_dataclass(owner) or "__create_fn__" not in kind.__hash__.__code__.co_qualname:
        return None
    return tuple(f.name for f in dataclasses.fields(owner) if (f.compare if f.hash is None else f.hash))
