"""What applies to values of every type: truth, identity, classes, and equality between unlike things."""

from __future__ import annotations

import dataclasses
import numbers
import operator
import types
from collections.abc import Set
from datetime import datetime, timedelta
from typing import Any

from colspark.columns.shapes import BOOL, NONE, Binary, Nothing, Scalar
from colspark.columns.types.enums import Member
from colspark.compiler.emit.dispatch import apply, call, truth
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.patterns import ANY, WHOLE, HostType
from colspark.compiler.emit.rule_table import Priority, rule
from colspark.compiler.model import captures
from colspark.compiler.model.values import (
    LOST,
    Choice,
    CompileTimeType,
    HashedType,
    ObjectType,
    Record,
    SequenceType,
    Value,
    boolean,
    describe,
    python_class,
)
from colspark.compiler.python import objects
from colspark.compiler.refusals import Unsupported


@rule(operator.truth, BOOL)
def _itself(out: Emitter, value: Value, /) -> Value:
    return value


@rule("items", NONE)
def _no_items(out: Emitter, _: Value, /) -> Value:
    # From Python 3.12, each arm of `f(xs if test else None)` may have its own copy of the call.
    raise out.throw(TypeError)


@rule(operator.truth, NONE)
def _none_is_false(out: Emitter, value: Value, /) -> Value:
    return boolean(False)


@rule(bool, WHOLE)
def _to_bool(out: Emitter, value: Value, /) -> Value:
    return boolean(truth(out, value))


@rule(operator.not_, WHOLE)
def _not(out: Emitter, value: Value, /) -> Value:
    return boolean(out.negate(truth(out, value)))


@rule(operator.call, WHOLE, rest=WHOLE)
def _call(out: Emitter, function: Value, /, *arguments: Value, **keywords: Value) -> Value:
    return call(out, function, *arguments, **keywords)


def _is_unique(value: Value) -> bool:
    """Whether it is an object, such as a class, that the kernel was compiled for by its identity."""
    if not isinstance(value.type, HostType):
        return False
    return value.type.ref is None or isinstance(captures.signature(value.type.object), captures.Pinned)


def _is_marker(value: Value) -> bool:
    """Whether it is `NotImplemented`, or what a dataclass has as the default of a field with a factory."""
    kind = type(value.type.object) if isinstance(value.type, HostType) else None
    return kind in (types.NotImplementedType, type(dataclasses._HAS_DEFAULT_FACTORY))  # type: ignore[attr-defined]


@rule(
    operator.is_,
    WHOLE,
    WHOLE,
    only="for `None`, `True`, `False`, classes, functions and the members of enums",
)
def _is(out: Emitter, a: Value, b: Value, /) -> Any:
    if LOST in (a.type, b.type):
        return NotImplemented
    if NONE in (a.type, b.type):
        return boolean(out.holds(a if b.type == NONE else b, NONE))
    if isinstance(a, Choice) or isinstance(b, Choice):
        return NotImplemented
    if BOOL in (a.type, b.type):
        return boolean(out.compare("eq", a.word, b.word, "i1") if a.type == b.type else False)
    if _is_unique(a) and _is_unique(b) and not isinstance(a.type.object, int | types.UnionType):
        return boolean(a.type.object is b.type.object)
    if any(map(_is_marker, (a, b))):
        return boolean(_is_marker(a) and _is_marker(b) and type(a.type.object) is type(b.type.object))
    if a.type == b.type and isinstance(a.type, Member | ObjectType):
        return boolean(out.compare("eq", a.word, b.word))
    if any(isinstance(side.type, Member) for side in (a, b)) and python_class(a.type) is not python_class(
        b.type
    ):
        return boolean(False)
    return NotImplemented


@rule(operator.is_not, WHOLE, WHOLE)
def _is_not(out: Emitter, a: Value, b: Value, /) -> Value:
    return boolean(out.negate(apply(out, operator.is_, a, b).word))


_FAMILIES = (numbers.Number, tuple, datetime, timedelta, dict, Set)


def _family(value: Value) -> type | None:
    """Values of different families are never equal."""
    is_plain = isinstance(value.type, Scalar | Binary | Nothing | SequenceType | HashedType) or isinstance(
        value, Record
    )
    if not is_plain or getattr(value.type, "kind", "") in ("series", "view"):
        return None
    cls = python_class(value.type)
    return next((family for family in _FAMILIES if issubclass(cls, family)), cls)


@rule(operator.eq, ANY, ANY, priority=Priority.LAST)
def _equal(out: Emitter, a: Value, b: Value, /) -> Any:
    if a.type == b.type == NONE:
        return boolean(True)
    if _is_unique(a) and _is_unique(b) and type(a.type.object) is type(b.type.object) is type:
        return boolean(a.type.object is b.type.object)
    families = _family(a), _family(b)
    return boolean(False) if None not in families and families[0] != families[1] else NotImplemented


@rule(operator.ne, ANY, ANY, priority=Priority.LAST)
def _unequal(out: Emitter, a: Value, b: Value, /) -> Any:
    equal = _equal(out, a, b)
    return equal if equal is NotImplemented else boolean(not equal.const)


def _is_view(value: Value) -> bool:
    """A dict's keys, values and items are of three classes, which a kernel does not tell apart."""
    return getattr(value.type, "kind", None) == "view"


@rule(type, ANY, only="for numbers, text, dates and containers")
def _class_of(out: Emitter, value: Value, /) -> Any:
    if _is_view(value):
        return NotImplemented
    return objects.from_constant(out, python_class(value.type))


@rule(operator.or_, HostType, HostType, only="for two classes")
def _union_of_classes(out: Emitter, a: Value, b: Value, /) -> Any:
    sides = a.type.object, b.type.object
    if (
        not all(type(side) in (type, types.UnionType) for side in sides)
        or not _is_unique(a)
        or not _is_unique(b)
    ):
        return NotImplemented
    return objects.from_constant(out, sides[0] | sides[1])


def _classes_in(value: Value) -> tuple[type, ...]:
    if isinstance(value, Record) and value.type.kind == "tuple":
        return tuple(cls for item in value.items for cls in _classes_in(item))
    if isinstance(value.type, HostType) and isinstance(value.type.object, type):
        return (value.type.object,)
    if isinstance(value.const, types.UnionType):
        return value.const.__args__
    raise Unsupported(
        f"{describe(value.type)} in place of a class", "a class, or a tuple or union of classes, does"
    )


@rule(isinstance, WHOLE, ANY, priority=Priority.SPECIAL)
def _is_any_instance(out: Emitter, value: Value, classes: Value, /) -> Any:
    """When all the options agree, the branch that none takes need not compile."""
    if not isinstance(value, Choice):
        return NotImplemented
    first, *others = (_is_instance(out, option, classes) for option in value.options)
    agree = all(NotImplemented not in (first, other) and other.const is first.const for other in others)
    return first if agree else NotImplemented


@rule(
    isinstance,
    ANY,
    ANY,
    only="for numbers, text, dates and containers, and classes with no metaclass of their own",
)
def _is_instance(out: Emitter, value: Value, classes: Value, /) -> Any:
    wanted = _classes_in(classes)
    # A metaclass of the user's may look at the value itself.
    if (
        type(value.type) is CompileTimeType
        or _is_view(value)
        or any(type(cls).__module__ not in ("builtins", "abc", "enum") for cls in wanted)
    ):
        return NotImplemented
    return boolean(issubclass(python_class(value.type), wanted))
