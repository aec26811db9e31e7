"""Everything that a kernel takes from the functions around it: closures, globals, defaults, attributes.

The compiler reaches those objects only through a `CaptureTrace`, which notes each step and a signature of
what it found. A kernel serves other functions exactly when the same steps find the same signatures, so it is
never stale; numbers, strings and containers have only their shape as a signature, and are passed as
arguments.
"""

from __future__ import annotations

import builtins
import functools
import threading
import types
import weakref
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from colspark.columns.column import Column
from colspark.columns.encode import shape_of
from colspark.columns.shapes import Binary, Nothing, NumpyScalar, Scalar
from colspark.core.broadcast import Broadcast
from colspark.core.world import modules, seeding
from colspark.core.world.export import Opaque

Getter = Callable[[Any, Any], Any]

# What a step finds where there is nothing.
MISSING: Any = type("Missing", (), {})()

_BY_IDENTITY = (type, types.ModuleType, types.MethodDescriptorType, types.WrapperDescriptorType)
# What has been converted from each broadcast's value, for as long as this process holds that.
_by_broadcast: weakref.WeakKeyDictionary[Any, dict[Hashable, Any]] = weakref.WeakKeyDictionary()
_converting = threading.RLock()
# Functions and classes that rules exist for.
known: dict[int, Any] = {}


@dataclass(frozen=True)
class Pinned:
    """Makes a value its own signature, for code that depends on the value itself."""

    value: Hashable


@dataclass(eq=False)
class Ref:
    """An object that a trace has reached."""

    index: int
    object: Any
    # Where conversions of the object are kept.
    conversions: dict[Hashable, Any]


def is_known(value: Any) -> bool:
    """Whether there are rules for it. A bound method is a new object each time, but equal to the last."""
    return id(value) in known or (seeding.is_generator_method(value) and value in known.values())


def signature(value: Any) -> Hashable:
    if isinstance(value, types.ModuleType) and not modules.is_library(value.__name__):
        # Each job has a copy of its own, whose attributes have their own signatures.
        return types.ModuleType, value.__name__
    if isinstance(value, Opaque):
        return Opaque, value.description
    if is_known(value) or isinstance(value, _BY_IDENTITY):
        return Pinned(value)
    if isinstance(value, types.FunctionType):
        # Code objects are equal whatever their files, but a refusal names the file.
        return value.__code__, value.__code__.co_filename
    if isinstance(value, types.BuiltinFunctionType | np.ufunc):
        # It has no rule, and its refusal names it.
        return "callable", getattr(value, "__module__", None), value.__name__
    if isinstance(value, Pinned):
        return Pinned((type(value.value), repr(value.value)))
    if isinstance(value, Column):
        return Column, value.shape
    if isinstance(value, tuple):
        return type(value), len(value) if len(value) <= MAX_RECORD_FIELDS else None
    kind: Any = type(value)
    return kind, leaf_shape(value)


# A longer captured tuple is looked up in as a list is.
MAX_RECORD_FIELDS = 32


def leaf_shape(value: Any) -> Scalar | Binary | NumpyScalar | Nothing | None:
    """The shape of a value that a kernel takes as an argument by itself."""
    shape = None if hasattr(value, "__len__") and not isinstance(value, str | bytes) else shape_of(value)
    return shape if isinstance(shape, Scalar | Binary | NumpyScalar | Nothing) else None


def conversion(convert: Getter) -> Getter:
    """Mark a getter as costly, so that it runs once for each object rather than once for each kernel."""
    convert.__dict__["is_conversion"] = True
    return convert


class CaptureTrace:
    def __init__(self) -> None:
        self.steps: list[tuple[int, Getter, Any, Hashable]] = []
        self._indexes: dict[Hashable, int] = {}

    def replay(self, root: Ref) -> list[Ref] | None:
        """What the steps reach from `root`, or None if a signature differs."""
        refs = [root]
        for parent, getter, key, expected in self.steps:
            refs.append(_follow(refs[parent], getter, key, len(refs)))
            if signature(refs[-1].object) != expected:
                return None
        return refs

    def fetch(self, refs: list[Ref], parent: Ref, getter: Getter, key: Hashable = None) -> Ref:
        """Take a step, unless it has been taken. `refs` is what the steps so far have reached."""
        step = parent.index, getter, type(key), key
        if step not in self._indexes:
            self._indexes[step] = len(refs)
            refs.append(_follow(parent, getter, key, len(refs)))
            self.steps.append((parent.index, getter, key, signature(refs[-1].object)))
        return refs[self._indexes[step]]


def _follow(parent: Ref, getter: Getter, key: Any, index: int) -> Ref:
    owner, conversions = parent.object, parent.conversions
    if getter is broadcast_value:
        return Ref(index, owner.value, _by_broadcast.setdefault(owner._shared.get(), {}))
    if not getattr(getter, "is_conversion", False):
        try:
            return Ref(index, getter(owner, key), conversions)
        except (LookupError, AttributeError, ValueError):
            return Ref(index, MISSING, conversions)
    with _converting:
        if (id(owner), getter, key) not in conversions:
            # The owner is kept too, so that its id is not reused.
            conversions[id(owner), getter, key] = getter(owner, key), owner
    return Ref(index, conversions[id(owner), getter, key][0], conversions)


# Getters


def pin(value: Any, _: None) -> Pinned:
    return Pinned(value)


def global_name(function: Any, name: str) -> Any:
    return function.__globals__[name] if name in function.__globals__ else module_attribute(builtins, name)


def module_attribute(module: types.ModuleType, name: str) -> Any:
    if modules.is_library(module.__name__) and (reason := modules.why_unlike_workers(module, name)):
        return Opaque(reason)
    return getattr(module, name)


def cell(function: types.FunctionType, index: int) -> Any:
    assert function.__closure__ is not None
    return function.__closure__[index].cell_contents


def default(function: types.FunctionType, name: str) -> Any:
    code = function.__code__
    positional = reversed(code.co_varnames[: code.co_argcount])
    defaults = dict(zip(positional, reversed(function.__defaults__ or ()), strict=False))
    return (defaults | (function.__kwdefaults__ or {}))[name]


def broadcast_value(broadcast: Broadcast[Any], _: None) -> Any:
    return broadcast.value


def size(container: Any, _: None) -> int:
    return len(container)


def pinned(getter: Callable[[Any], Hashable]) -> Getter:
    """A getter whose result is its own signature."""
    return functools.wraps(getter)(lambda owner, _: Pinned(getter(owner)))


length = pinned(len)
