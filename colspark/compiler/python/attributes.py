"""Reading an attribute: a field, a method that has a rule, or a part of a captured object."""

from __future__ import annotations

import enum
import inspect
import types
from collections.abc import Sequence
from typing import Any

import numpy as np

from colspark.columns.shapes import NONE
from colspark.compiler.emit.dispatch import Invocable, call, call_method, find_attribute
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.missing_rules import no_such_attribute
from colspark.compiler.emit.patterns import HostType
from colspark.compiler.emit.rule_table import has_attribute, has_method
from colspark.compiler.model import captures
from colspark.compiler.model.captures import MISSING, Ref
from colspark.compiler.model.values import (
    Choice,
    CompileTimeType,
    OwnType,
    Record,
    Value,
    none,
)
from colspark.compiler.python import members
from colspark.compiler.python.objects import from_ref
from colspark.core.broadcast import Broadcast
from colspark.core.row import Row


class Bound(Invocable):
    """A method that has a rule, with the value that it belongs to."""

    def __init__(self, receiver: Value, name: str) -> None:
        super().__init__(CompileTimeType("a method"))
        self.receiver = receiver
        self.name = name

    def call(self, out: Emitter, arguments: Sequence[Value], keywords: dict[str, Value]) -> Value:
        return call_method(out, self.receiver, self.name, *arguments, **keywords)


class _MethodOfAny(Invocable):
    """The method of an instance whose class depends on the row."""

    def __init__(self, owner: Value, name: str) -> None:
        super().__init__(CompileTimeType("a method"))
        self._owner, self._name = owner, name

    def call(self, out: Emitter, arguments: Sequence[Value], keywords: dict[str, Value]) -> Value:
        return out.cases(
            self._owner, lambda o: call(out, get_attribute(out, o, self._name), *arguments, **keywords)
        )


def get_attribute(out: Emitter, value: Value, name: str) -> Value:
    if isinstance(value, Choice):
        if any(members.has_method(out, option, name) for option in value.options):
            out.raise_if(out.holds(value, NONE), AttributeError)
            return _MethodOfAny(out.without(value, NONE), name)
        has_fields = any(
            name in getattr(option.type, "names", ()) or members.class_of(option) is not None
            for option in value.options
        )
        if has_method(name) and not has_fields and not has_attribute(name):
            for option in value.options:
                if option.type == NONE and not hasattr(None, name):
                    out.raise_if(out.holds(value, NONE), AttributeError)
                elif not has_method(name, option):
                    out.step_aside_if(out.holds(value, option.type))
            return Bound(value if has_method(name, none()) else out.without(value, NONE), name)
        return out.cases(value, lambda option: get_attribute(out, option, name))
    if isinstance(value, Record) and name in value.type.names and _shows_field(value, name):
        return value.items[value.type.names.index(name)]
    if (found := members.attribute_of(out, value, name)) is not None:
        return found
    if isinstance(value.type, OwnType) and (found := value.type.attribute(out, value, name)) is not None:
        return found
    if (found := find_attribute(out, value, name)) is not None:
        return found
    if has_method(name, value):
        return Bound(value, name)
    if isinstance(value.type, HostType) and value.type.ref:
        return _captured_attribute(out, value, value.type.ref, name)
    raise no_such_attribute(value, name)


def _shows_field(record: Record, name: str) -> bool:
    """A class's own attributes hide the fields of a `Row` or a `Series`."""
    if record.type.kind == "series":
        import pandas

        return not hasattr(pandas.Series, name)
    if record.type.kind == "row":
        return not hasattr(Row, name) and not name.startswith("__")
    return record.type.kind == "named"


def plain_attribute(owner: Any, name: str) -> Any:
    """An attribute, if reading it runs no code of the user's. Methods come bound."""
    if isinstance(owner, types.ModuleType):
        return captures.module_attribute(owner, name)
    if isinstance(owner, enum.EnumType) and name in owner.__members__:
        return owner.__members__[name]
    found = inspect.getattr_static(owner, name)
    lookup = type(owner).__getattribute__
    safe = (
        types.FunctionType,
        staticmethod,
        classmethod,
        types.MemberDescriptorType,
        types.MethodDescriptorType,
    )
    is_descriptor = hasattr(type(found), "__get__") and not isinstance(found, safe)
    if isinstance(found, types.ClassMethodDescriptorType | types.WrapperDescriptorType):
        is_descriptor = False
    return MISSING if is_descriptor or isinstance(lookup, types.FunctionType) else getattr(owner, name)


def _captured_attribute(out: Emitter, value: Value, owner: Ref, name: str) -> Value:
    if isinstance(owner.object, Broadcast) and name == "value":
        return from_ref(out, out.fetch(owner, captures.broadcast_value))
    is_container = isinstance(owner.object, list | dict | set | frozenset | np.ndarray)
    ref = None if is_container else out.fetch(owner, plain_attribute, name)
    if ref is None or ref.object is MISSING:
        raise no_such_attribute(value, name)
    return from_ref(out, ref)
