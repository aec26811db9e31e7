"""What a rule says of the operands that it takes.

A pattern is a type, a class of types or of values, a `Predicate`, or a tuple of alternative patterns.
"""

from __future__ import annotations

import types
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

from colspark.columns.shapes import Binary, NumpyScalar, Vector
from colspark.compiler.model.captures import Ref
from colspark.compiler.model.names import full_name
from colspark.compiler.model.values import (
    OwnType,
    Record,
    RecordType,
    SequenceType,
    Value,
    describe,
    quoted,
)

ANY: Any = object
# As ANY, but a value of several possible types is not split into its options first.
WHOLE: Any = type("Whole", (), {})()


@dataclass(frozen=True, eq=False)
class HostType(OwnType):
    """An object that stays in Python, such as a module, class or dict. Without `ref`, it is a constant."""

    object: Any
    ref: Ref | None

    def __eq__(self, other: Any) -> bool:
        return isinstance(other, HostType) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    @property
    def _key(self) -> Hashable:
        return ("captured", self.ref.index) if self.ref else id(self.object)

    @property
    def python_class(self) -> type:
        return type(self.object)

    @property
    def may_have_effects(self) -> bool:
        return self.ref is not None

    @property
    def name(self) -> str:
        if isinstance(self.object, int):
            return "an int beyond 64 bits"
        if isinstance(self.object, type | types.ModuleType) or callable(self.object):
            return full_name(self.object)
        return f"a captured `{full_name(self.object)}`" if self.ref else full_name(self.object)


@dataclass(frozen=True)
class Predicate:
    """The values that pass a test. `names` say which they are, for refusals."""

    names: tuple[str, ...]
    test: Callable[[Value], bool]

    def __call__(self, value: Value) -> bool:
        return self.test(value)


def host(*classes: type) -> Predicate:
    """An object that stays in Python and is of exactly one of these classes."""
    names = tuple(f"a captured `{cls.__name__}`" for cls in classes)
    return Predicate(
        names, lambda value: isinstance(value.type, HostType) and type(value.type.object) in classes
    )


def the_class(cls: type) -> Predicate:
    """The class itself, as in `date.fromordinal`."""
    names = (f"the class `{cls.__name__}`",)
    return Predicate(names, lambda value: isinstance(value.type, HostType) and value.type.object is cls)


def record(*kinds: str) -> Predicate:
    """A record of one of these kinds."""
    return Predicate(_names_of(kinds), lambda value: isinstance(value, Record) and value.type.kind in kinds)


def sequence(*kinds: str) -> Predicate:
    """A sequence of one of these kinds, whose length is not fixed."""
    return Predicate(
        _names_of(kinds), lambda value: isinstance(value.type, SequenceType) and value.type.kind in kinds
    )


def _names_of(kinds: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(describe(RecordType((), "tuple" if kind == "named" else kind)) for kind in kinds)


def matches(pattern: Any, value: Value) -> bool:
    if pattern is WHOLE or pattern is ANY:
        return True
    if isinstance(pattern, tuple):
        return any(matches(option, value) for option in pattern)
    if isinstance(pattern, type):
        return isinstance(value.type, pattern) or isinstance(value, pattern)
    return bool(pattern(value) if isinstance(pattern, Predicate) else value.type == pattern)


_CLASS_NAMES: dict[type, list[str]] = {
    NumpyScalar: ["a NumPy scalar"],
    Vector: ["`ndarray`"],
    Binary: ["`str`", "`bytes`"],
    SequenceType: ["`list`"],
}


def names_of(pattern: Any) -> list[str]:
    """What a user would call the values that match. Those that have no everyday name are left out."""
    if isinstance(pattern, tuple):
        return [name for option in pattern for name in names_of(option)]
    if isinstance(pattern, Predicate):
        return list(pattern.names)
    if isinstance(pattern, NumpyScalar):
        return _CLASS_NAMES[NumpyScalar]
    if isinstance(pattern, type):
        name = getattr(pattern, "name", None)
        return _CLASS_NAMES.get(pattern) or ([quoted(name)] if isinstance(name, str) else [])
    return [] if pattern is WHOLE else [describe(pattern)]
