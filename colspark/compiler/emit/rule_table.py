"""The table of rules. A rule says which operands an operation takes, and writes its code.

    @rule(operator.floordiv, INT, INT)
    def floor_divide(out, a, b): ...

`patterns.py` says what a pattern is. Rules are tried in the order of their `Priority`, and one that
returns `NotImplemented` before writing anything passes to the next.
A value of several possible types is split into its options first, unless the pattern is `WHOLE`, and a bool
is retried as an int. Parameters with defaults are optional, and keywords bind as in Python.
"""

from __future__ import annotations

import bisect
import inspect
import operator
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Any, TypeVar

from colspark.compiler.emit.patterns import ANY, matches
from colspark.compiler.model import captures
from colspark.compiler.model.names import ARITHMETIC_SYMBOLS
from colspark.compiler.model.values import (
    Value,
)

F = TypeVar("F", bound=Callable[..., Any])

IN_PLACE = {
    getattr(operator, f"__i{name}__"): getattr(operator, f"__{name}__") for name in ARITHMETIC_SYMBOLS
}


class Priority(IntEnum):
    """Which rule is tried first. No two of one priority may take the same operands, as a test checks."""

    # For an instance of a class of the user's, which says for itself what an operation does.
    FIRST = -1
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
    # For a rule that may return `NotImplemented`: when it does not, as in "with a constant `r`".
    only: str | None = None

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
    operation: Hashable,
    *patterns: Any,
    rest: Any = ANY,
    priority: Priority = Priority.USUAL,
    only: str | None = None,
) -> Callable[[F], F]:
    """`operation` is a function or class of Python's, or the name of a piece of syntax."""

    def register(write: F) -> F:
        bisect.insort(
            RULES[operation], Rule(write, patterns, rest, priority, only), key=lambda rule: rule.priority
        )
        if callable(operation):
            captures.known[id(operation)] = operation
        return write

    return register


def method(name: str, *patterns: Any, **options: Any) -> Callable[[F], F]:
    """The first pattern is for the object whose method it is."""
    return rule(("method", name), *patterns, **options)


def attribute(name: str, pattern: Any) -> Callable[[F], F]:
    return rule(("attribute", name), pattern)


def has_rule(function: Any) -> bool:
    return captures.is_known(function) or any(function is in_place for in_place in IN_PLACE)


def has_method(name: str, value: Value | None = None) -> bool:
    return any(value is None or matches(r.patterns[0], value) for r in RULES.get(("method", name), ()))


def has_attribute(name: str) -> bool:
    return ("attribute", name) in RULES
