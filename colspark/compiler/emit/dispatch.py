"""The table of rules. A rule says which operands an operation takes, and writes its code.

    @rule(operator.floordiv, INT, INT)
    def floor_divide(out, a, b): ...

A pattern is a type, a class of types, a tuple of patterns, or a test of the value. Rules are tried in the
order of their `Priority`; one that returns `NotImplemented` before writing anything passes to the next.
A value of several possible types is split into its options first, unless the pattern is `WHOLE`, and a bool
is retried as an int. Parameters with defaults are optional, and keywords bind as in Python.
"""

from __future__ import annotations

import bisect
import inspect
import operator
import types
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property, partial
from typing import Any, TypeVar

from colspark.columns.shapes import BOOL
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.ir.operands import Operand
from colspark.compiler.model import captures
from colspark.compiler.model.captures import Ref
from colspark.compiler.model.values import (
    UNKNOWN,
    Choice,
    OwnType,
    Record,
    Value,
    describe,
    integer,
    is_mutable,
)
from colspark.compiler.refusals import Unsupported

F = TypeVar("F", bound=Callable[..., Any])

ANY: Any = object
WHOLE: Any = type("Whole", (), {})()

_NAMES = "add sub mul truediv floordiv mod pow lshift rshift and or xor matmul".split()  # noqa: SIM905
_IN_PLACE = {getattr(operator, f"__i{name}__"): getattr(operator, f"__{name}__") for name in _NAMES}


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
        if isinstance(self.object, types.ModuleType | type) or callable(self.object):
            return str(getattr(self.object, "__name__", type(self.object).__name__))
        return type(self.object).__name__


def host(*classes: type) -> Callable[[Value], bool]:
    """A pattern for an object that stays in Python and is of exactly one of these classes."""
    return lambda value: isinstance(value.type, HostType) and type(value.type.object) in classes


def the_class(cls: type) -> Callable[[Value], bool]:
    """A pattern for the class itself, as in `date.fromordinal`."""
    return lambda value: isinstance(value.type, HostType) and value.type.object is cls


def record(*kinds: str) -> Callable[[Value], bool]:
    """A pattern for a record of one of these kinds."""
    return lambda value: isinstance(value, Record) and value.type.kind in kinds


class Priority(IntEnum):
    """Which rule is tried first. No two of one priority may take the same operands, as a test checks."""

    # For some of the operands that a usual rule takes, as a set is among the things that `sorted` takes.
    SPECIAL = 0
    USUAL = 1
    # For what the usual rules leave, as the rules for floats take ints too.
    WIDE = 2
    # For values of any type.
    LAST = 3


@dataclass(frozen=True)
class Rule:
    write: Callable[..., Any]
    # One for each named parameter after `out`, and one for all the other arguments.
    patterns: tuple[Any, ...]
    rest: Any = ANY
    priority: Priority = Priority.USUAL

    @cached_property
    def _signature(self) -> inspect.Signature:
        return inspect.signature(self.write)

    @property
    def keywords(self) -> list[str]:
        """The parameters that may be given by name."""
        code = self.write.__code__
        return list(
            code.co_varnames[max(code.co_posonlyargcount, 1) : code.co_argcount + code.co_kwonlyargcount]
        )

    def patterns_for(self, count: int, keywords: Sequence[str]) -> list[Any] | None:
        """The pattern for each argument of a call, or None if the parameters do not take them."""
        code = self.write.__code__
        if keywords or count != code.co_argcount - 1 or code.co_kwonlyargcount:
            try:
                self._signature.bind(None, *range(count), **dict.fromkeys(keywords))
            except TypeError:
                return None
        names = code.co_varnames[1 : code.co_argcount + code.co_kwonlyargcount]
        by_name = dict(zip(names, self.patterns, strict=False))
        positional = [by_name.get(name, self.rest) for name in names[: code.co_argcount - 1]]
        # A keyword may happen to share the name of a parameter that is only positional.
        for name in code.co_varnames[: code.co_posonlyargcount]:
            by_name.pop(name, None)
        return (positional + [self.rest] * count)[:count] + [
            by_name.get(name, self.rest) for name in keywords
        ]


RULES: dict[Hashable, list[Rule]] = defaultdict(list)


def rule(
    operation: Hashable, *patterns: Any, rest: Any = ANY, priority: Priority = Priority.USUAL
) -> Callable[[F], F]:
    """`operation` is a function or class of Python's, or the name of a piece of syntax."""

    def register(write: F) -> F:
        bisect.insort(RULES[operation], Rule(write, patterns, rest, priority), key=lambda rule: rule.priority)
        if callable(operation):
            captures.known[id(operation)] = operation
        return write

    return register


def method(name: str, *patterns: Any, **options: Any) -> Callable[[F], F]:
    """The first pattern is for the object whose method it is."""
    return rule(("method", name), *patterns, **options)


def attribute(name: str, pattern: Any) -> Callable[[F], F]:
    return rule(("attribute", name), pattern)


def matches(pattern: Any, value: Value) -> bool:
    if pattern is WHOLE or pattern is ANY:
        return True
    if isinstance(pattern, tuple):
        return any(matches(option, value) for option in pattern)
    if isinstance(pattern, type):
        return isinstance(value.type, pattern) or isinstance(value, pattern)
    return bool(pattern(value) if callable(pattern) else value.type == pattern)


def has_rule(function: Any) -> bool:
    return captures.is_known(function) or any(function is in_place for in_place in _IN_PLACE)


def has_method(name: str, value: Value | None = None) -> bool:
    return any(value is None or matches(r.patterns[0], value) for r in RULES.get(("method", name), ()))


def has_attribute(name: str) -> bool:
    return ("attribute", name) in RULES


def find_attribute(out: Emitter, value: Value, name: str) -> Value | None:
    return _first_match(out, ("attribute", name), [value], ())


def apply(out: Emitter, operation: Hashable, /, *arguments: Value, **keywords: Value) -> Value:
    """Write an operation by the first rule that takes these operands."""
    values, names = [*arguments, *keywords.values()], tuple(keywords)
    if (result := _first_match(out, operation, values, names)) is not None:
        return result
    if operation in _IN_PLACE and not is_mutable(values[0].type):
        return apply(out, _IN_PLACE[operation], *arguments)
    has_bools = any(value.type == BOOL for value in values)
    if has_bools and (result := _first_match(out, operation, values, names, widens=True)) is not None:
        return result
    raise Unsupported(_spell(operation, [describe(value.type) for value in values]))


def _first_match(
    out: Emitter, operation: Hashable, values: list[Value], names: tuple[str, ...], widens: bool = False
) -> Value | None:
    """If it `widens`, a bool that its pattern does not take is tried as an int."""
    count = len(values) - len(names)

    def run(write: Callable[..., Any], values: list[Value]) -> Any:
        return write(*values[:count], **dict(zip(names, values[count:], strict=True)))

    choices = [i for i, value in enumerate(values) if isinstance(value, Choice)]
    for candidate in RULES.get(operation, ()):
        patterns = candidate.patterns_for(count, names)
        if patterns is None or any(patterns[i] is not WHOLE for i in choices):
            continue
        given = [
            as_int(out, value) if widens and not matches(pattern, value) and _takes_int(pattern) else value
            for pattern, value in zip(patterns, values, strict=True)
        ]
        if all(map(matches, patterns, given)):
            result = run(partial(candidate.write, out), given)
            if result is not NotImplemented:
                return result
    if not choices:
        return None
    at = choices[0]

    def with_option(option: Value) -> Any:
        # The same value in two places takes the same option in both.
        chosen = [option if value is values[at] else value for value in values]
        return run(lambda *a, **k: apply(out, operation, *a, **k), chosen)

    return out.cases(values[at], with_option)


def _takes_int(pattern: Any) -> bool:
    return matches(pattern, integer(0))


def _spell(operation: Any, operands: list[str]) -> str:
    if isinstance(operation, tuple):
        return f"{operands[0]}.{operation[1]}({', '.join(operands[1:])})"
    return f"{getattr(operation, '__name__', operation)}({', '.join(operands)})"


def call(out: Emitter, function: Value, /, *arguments: Value, **keywords: Value) -> Value:
    """Call a value."""
    if isinstance(function.type, HostType) or isinstance(function, Choice):
        return apply(out, "call", function, *arguments, **keywords)
    return function.call(out, arguments, keywords)


def call_method(out: Emitter, value: Value, name: str, /, *arguments: Value, **keywords: Value) -> Value:
    return apply(out, ("method", name), value, *arguments, **keywords)


def truth(out: Emitter, value: Value) -> Operand:
    return value.word if value.type == BOOL else apply(out, operator.truth, value).word


def as_int(out: Emitter, value: Value) -> Value:
    """An int or a bool as an int."""
    if value.type != BOOL:
        return value
    return integer(out.to_word("i1", value.word) if value.const is UNKNOWN else int(value.const))
