"""cloudpickle, made safe for pickles that come back to the process that wrote them.

cloudpickle copies a class of `__main__` by value. Loading that copy at home overwrites the real class's
attributes, and leaves its methods bound to a stale copy of the script's globals. `loads` does not.
"""

from __future__ import annotations

import io
import pickle
import weakref
from collections.abc import Callable, Iterable
from typing import Any

import cloudpickle

_CLASS_FILLER = "_class_setstate"
_home_classes: weakref.WeakSet[type] = weakref.WeakSet()


class _HomePickler(cloudpickle.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        reduced = super().reducer_override(obj)
        if reduced is not NotImplemented and isinstance(obj, type):
            _home_classes.add(obj)
        return reduced


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        if name == _CLASS_FILLER and module.startswith("cloudpickle"):
            return lambda cls, state: cls if cls in _home_classes else found(cls, state)
        return found


_pickler: type[cloudpickle.Pickler] = _HomePickler


def follow_class_changes() -> None:
    """Let `loads` refresh every class, as a worker must: it holds nothing but copies."""
    global _pickler
    _pickler = cloudpickle.Pickler


def dumps(value: Any, buffer_callback: Callable[[pickle.PickleBuffer], Any] | None = None) -> bytes:
    file = io.BytesIO()
    _pickler(file, protocol=5, buffer_callback=buffer_callback).dump(value)
    return file.getvalue()


def loads(data: bytes | bytearray, buffers: Iterable[Any] = ()) -> Any:
    if _home_classes and _CLASS_FILLER.encode() in data:
        return _Unpickler(io.BytesIO(data), buffers=buffers).load()
    return pickle.loads(data, buffers=buffers)
