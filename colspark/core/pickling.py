"""cloudpickle, with three changes.

Functions keep the name of their file, which cloudpickle drops, so that tracebacks show the user's lines.

`from random import random` gives a method of the module's generator, which cloudpickle would copy, so that
all tasks drew the same numbers. Unless the calling code sets a seed, each process uses its own generator.

A pickle may come back to the process that wrote it. cloudpickle copies a class of `__main__` by value, and
loading that copy at home would overwrite the real class's attributes, and leave its methods bound to a stale
copy of the script's globals. `loads` leaves such a class alone.
"""

from __future__ import annotations

import io
import pickle
import random
import sys
import threading
import traceback
import weakref
from collections.abc import Callable, Iterable
from functools import partial
from types import CodeType
from typing import Any

import cloudpickle

_NO_FILE = "<dynamic-code>"
# cloudpickle loads a class in two calls: one finds it by an id or makes it empty, and the other fills it.
_CLASS_MAKERS = ("_make_skeleton_class", "_make_skeleton_enum")
_CLASS_FILLER = "_class_setstate"

_SHARED_GENERATOR = random.random.__self__  # type: ignore[attr-defined]

_has_own_classes = True
_copied_classes: weakref.WeakSet[type] = weakref.WeakSet()
_making = threading.RLock()


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        if obj is _SHARED_GENERATOR and not _caller_seeds():
            return _shared_generator, ()
        if type(obj) is not CodeType:
            return super().reducer_override(obj)
        make, parts = self.dispatch_table[CodeType](obj)
        return make, tuple(
            obj.co_filename if isinstance(part, str) and part == _NO_FILE else part for part in parts
        )


def _shared_generator() -> Any:
    return _SHARED_GENERATOR


def _caller_seeds() -> bool:
    """A generator does not say whether it was seeded, so this looks for the name in the running code."""
    return any("seed" in frame.f_code.co_names for frame, _ in traceback.walk_stack(sys._getframe()))


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        if module.startswith("cloudpickle"):
            if name in _CLASS_MAKERS:
                return partial(_make_class, found)
            if name == _CLASS_FILLER:
                return lambda cls, state: found(cls, state) if cls in _copied_classes else cls
        return found


def _make_class(make: Callable[..., type], *arguments: Any) -> type:
    with _making:
        is_new = arguments[-2] not in cloudpickle.cloudpickle._DYNAMIC_CLASS_TRACKER_BY_ID
        cls = make(*arguments)
        if is_new:
            _copied_classes.add(cls)
        return cls


def follow_class_changes() -> None:
    """Let `loads` refresh every class, as suits a worker: it holds nothing but copies."""
    global _has_own_classes
    _has_own_classes = False


def dumps(value: Any, buffer_callback: Callable[[pickle.PickleBuffer], Any] | None = None) -> bytes:
    file = io.BytesIO()
    _Pickler(file, protocol=5, buffer_callback=buffer_callback).dump(value)
    return file.getvalue()


def loads(data: bytes | bytearray, buffers: Iterable[Any] = ()) -> Any:
    if _has_own_classes and _CLASS_FILLER.encode() in data:
        return _Unpickler(io.BytesIO(data), buffers=buffers).load()
    return pickle.loads(data, buffers=buffers)
