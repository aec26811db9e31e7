"""cloudpickle, with two changes.

Functions keep the name of their file, which cloudpickle drops, so that tracebacks show the user's lines.

A pickle may come back to the process that wrote it. cloudpickle copies a class of `__main__` by value, and
loading that copy at home would overwrite the real class's attributes, and leave its methods bound to a stale
copy of the script's globals. `loads` leaves such a class alone.
"""

from __future__ import annotations

import io
import pickle
import weakref
from collections.abc import Callable, Iterable
from types import CodeType
from typing import Any

import cloudpickle

_CLASS_FILLER = "_class_setstate"
_NO_FILE = "<dynamic-code>"
_is_home = True
_home_classes: weakref.WeakSet[type] = weakref.WeakSet()


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        if type(obj) is CodeType:
            make, parts = self.dispatch_table[CodeType](obj)
            return make, tuple(
                obj.co_filename if type(part) is str and part == _NO_FILE else part for part in parts
            )
        reduced = super().reducer_override(obj)
        if _is_home and reduced is not NotImplemented and isinstance(obj, type):
            _home_classes.add(obj)
        return reduced


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        if name == _CLASS_FILLER and module.startswith("cloudpickle"):
            return lambda cls, state: cls if cls in _home_classes else found(cls, state)
        return found


def follow_class_changes() -> None:
    """Let `loads` refresh every class, as a worker must: it holds nothing but copies."""
    global _is_home
    _is_home = False


def dumps(value: Any, buffer_callback: Callable[[pickle.PickleBuffer], Any] | None = None) -> bytes:
    file = io.BytesIO()
    _Pickler(file, protocol=5, buffer_callback=buffer_callback).dump(value)
    return file.getvalue()


def loads(data: bytes | bytearray, buffers: Iterable[Any] = ()) -> Any:
    if _home_classes and _CLASS_FILLER.encode() in data:
        return _Unpickler(io.BytesIO(data), buffers=buffers).load()
    return pickle.loads(data, buffers=buffers)
