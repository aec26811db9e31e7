"""Writes an operation by the rule that takes its operands."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

from colspark.columns.shapes import BOOL
from colspark.compiler.emit import origins
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.missing_rules import no_rule_takes
from colspark.compiler.emit.patterns import WHOLE, matches
from colspark.compiler.emit.rule_table import IN_PLACE, RULES
from colspark.compiler.ir.operands import Operand
from colspark.compiler.model.values import (
    UNKNOWN,
    Choice,
    Value,
    integer,
    is_mutable,
)


def find_attribute(out: Emitter, value: Value, name: str) -> Value | None:
    return _first_match(out, ("attribute", name), [value], ())


def apply(out: Emitter, operation: Hashable, /, *arguments: Value, **keywords: Value) -> Value:
    """Write an operation by the first rule that takes these operands."""
    values, names = [*arguments, *keywords.values()], tuple(keywords)
    if (result := _first_match(out, operation, values, names)) is not None:
        origins.note_result(out, result, operation, values, names)
        return result
    if operation in IN_PLACE and not is_mutable(values[0].type):
        return apply(out, IN_PLACE[operation], *arguments)
    has_bools = any(value.type == BOOL for value in values)
    if has_bools and (result := _first_match(out, operation, values, names, widens=True)) is not None:
        return result
    raise no_rule_takes(operation, values, names)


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


class Invocable(Value):
    """A function or method that exists only while compiling."""

    def call(self, out: Emitter, arguments: Sequence[Value], keywords: dict[str, Value]) -> Value:
        raise NotImplementedError


def call(out: Emitter, function: Value, /, *arguments: Value, **keywords: Value) -> Value:
    """Call a value."""
    if isinstance(function, Invocable):
        return function.call(out, arguments, keywords)
    return apply(out, "call", function, *arguments, **keywords)


def call_method(out: Emitter, value: Value, name: str, /, *arguments: Value, **keywords: Value) -> Value:
    return apply(out, ("method", name), value, *arguments, **keywords)


def truth(out: Emitter, value: Value) -> Operand:
    return value.word if value.type == BOOL else apply(out, operator.truth, value).word


def as_int(out: Emitter, value: Value) -> Value:
    """An int or a bool as an int."""
    if value.type != BOOL:
        return value
    return integer(out.to_word("i1", value.word) if value.const is UNKNOWN else int(value.const))
