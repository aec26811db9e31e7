"""cloudpickle, with these changes.

- Functions keep the name of their file, which cloudpickle drops, so that tracebacks show the user's lines.
- What comes from a module that a worker could not import travels by value, as what the script defines does.
- A function under `functools.cache` travels too, with its cache empty.
- Each process uses its own generator for `from random import random`, unless the program has set a seed.
- Loading never changes a class that this process has defined.
"""

from __future__ import annotations

import copy
import functools
import io
import pickle
import sys
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
from cloudpickle import cloudpickle as internals

from colspark.core import scope
from colspark.core.former_names import find_moved
from colspark.core.world import classes, modules, seeding

_NO_FILE = "<dynamic-code>"
# cloudpickle loads a class in two calls: one finds it by an id or makes it empty, and the other fills it.
_CLASS_MAKERS = ("_make_skeleton_class", "_make_skeleton_enum")
_CLASS_FILLER = "_class_setstate"
_FUNCTION_MAKER = "_make_function"
CACHED_FUNCTION = type(functools.cache(len))


class Pickler(cloudpickle.Pickler):
    def __init__(self, buffer_callback: Callable[[pickle.PickleBuffer], Any] | None = None) -> None:
        self.file = io.BytesIO()
        super().__init__(self.file, protocol=5, buffer_callback=buffer_callback)

    def dumps(self, value: Any) -> bytes:
        self.dump(value)
        return self.file.getvalue()

    def is_by_value(self, module: str) -> bool:
        """Whether what this module defines is copied, although it could be named."""
        return not modules.is_library(module) and module in modules.unimportable()

    def reducer_override(self, obj: Any) -> Any:
        kind = type(obj)
        if kind is CodeType:
            make, parts = self.dispatch_table[CodeType](obj)
            return make, tuple(obj.co_filename if type(p) is str and p == _NO_FILE else p for p in parts)
        if kind is FunctionType and self.is_by_value(obj.__module__):
            return self._dynamic_function_reduce(obj)
        if kind is ModuleType and self.is_by_value(obj.__name__):
            return self.reduce_module(obj)
        if kind is CACHED_FUNCTION and (self.is_by_value(obj.__module__) or not _can_be_named(obj)):
            return _cached, (obj.__wrapped__, obj.cache_parameters())
        if issubclass(kind, type):
            if classes.is_copy(obj) or classes.current(obj) is not obj:
                # Copying a class gives that very class.
                return copy.copy, (classes.original(obj),)
            if self.is_by_value(obj.__module__):
                return internals._dynamic_class_reduce(obj)
        if obj is seeding.GENERATOR and not seeding.is_seeded():
            return _shared_generator, ()
        return super().reducer_override(obj)

    def reduce_module(self, module: ModuleType) -> Any:
        held = {name: value for name, value in vars(module).items() if not name.startswith("__")}
        return ModuleType, (module.__name__,), held


def class_id(reduced: Any) -> str | None:
    """The id of the class, if this is how `reducer_override` pickles one by value."""
    return reduced[1][-2] if reduced is not NotImplemented and reduced[0].__name__ in _CLASS_MAKERS else None


def _can_be_named(function: Any) -> bool:
    found = internals._lookup_module_and_qualname(function)
    return found is not None and not internals._is_registered_pickle_by_value(
        sys.modules[function.__module__]
    )


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _shared_generator() -> Any:
    return seeding.GENERATOR


class _Unpickler(pickle.Unpickler):
    loading: classes.Loading
    built_ins: Mapping[str, Any]

    def find_class(self, module: str, name: str) -> Any:
        if module == "builtins" and name in self.built_ins:
            return self.built_ins[name]
        try:
            found = super().find_class(module, name)
        except (ImportError, AttributeError):
            if (found := find_moved(module, name)) is None:
                raise
        if module.startswith("cloudpickle"):
            if name in _CLASS_MAKERS:
                return partial(self.loading.make, found)
            if name == _CLASS_FILLER:
                return partial(self.loading.fill, found)
            if name == _FUNCTION_MAKER and self.built_ins:
                return partial(_make_function, found, self.built_ins)
        return found


def _make_function(make: Callable[..., Any], built_ins: Mapping[str, Any], *parts: Any) -> Any:
    function = make(*parts)
    for name, replacement in built_ins.items():
        function.__globals__.setdefault(name, replacement)
    return function


def dumps(value: Any, buffer_callback: Callable[[pickle.PickleBuffer], Any] | None = None) -> bytes:
    return Pickler(buffer_callback).dumps(value)


def loads(
    data: bytes | bytearray,
    buffers: Iterable[Any] = (),
    loading: classes.Loading | None = None,
    built_ins: Mapping[str, Any] | None = None,
) -> Any:
    """`built_ins` take the places of Python's, in the pickle and for the functions that it holds by value."""
    built_ins = {name: own for name, own in (built_ins or {}).items() if name.encode() in data}
    if _CLASS_FILLER.encode() not in data and not built_ins:
        try:
            return pickle.loads(data, buffers=buffers)
        except (ImportError, AttributeError):
            # A stored pickle may name something of ours that has moved since.
            if b"colspark." not in data:
                raise
    unpickler, task = _Unpickler(io.BytesIO(data), buffers=buffers), scope.current()
    unpickler.loading = loading or classes.Loading(task.classes if task else {})
    unpickler.built_ins = built_ins
    return unpickler.load()
