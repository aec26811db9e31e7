"""Patterns and flags as values: captured, or made by `re.compile` of text that is known while compiling."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from colspark.columns.shapes import BYTES, INT, STR
from colspark.compiler.emit import origins
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.rule_table import attribute, rule
from colspark.compiler.ir.operands import Operand
from colspark.compiler.model import captures
from colspark.compiler.model.captures import Ref
from colspark.compiler.model.values import UNKNOWN, OwnType, Value, boolean, integer
from colspark.compiler.python import objects
from colspark.compiler.refusals import Unsupported
from colspark.compiler.rules.objects.guessing import one_of, with_each_possible
from colspark.compiler.rules.text.views import TEXT, size_of, text_rule, written
from colspark_kernels import matching

Pattern = re.Pattern[Any]


@dataclass(frozen=True)
class PatternType(OwnType):
    """Its part is the pattern's place among those that the kernel knows."""

    name = "re.Pattern"
    kinds = ("i64",)
    python_class = re.Pattern


@dataclass(frozen=True)
class Flags(OwnType):
    number: int
    name = "re.RegexFlag"
    python_class = re.RegexFlag


FLAGS = (Flags, INT)
SOURCE = (PatternType, STR, BYTES)


def _known(out: Emitter) -> dict[Pattern, int]:
    known: dict[Pattern, int] = out.once("patterns", dict)
    return known


def place_of(out: Emitter, pattern: Pattern) -> int:
    return _known(out).setdefault(pattern, len(_known(out)))


def _constant(out: Emitter, pattern: Pattern) -> Value:
    return Value(PatternType(), [place_of(out, pattern)], pattern)


def candidates(out: Emitter, pattern: Value) -> tuple[Pattern, ...]:
    """The patterns that code is written for. A row with another steps aside."""
    return tuple(dict.fromkeys(origins.possible(out, pattern) or _known(out)))


def by_pattern(
    out: Emitter, place: Operand, patterns: Sequence[Pattern], action: Callable[[Pattern], Value]
) -> Value:
    """Do `action` for whichever of the patterns is at that place."""

    def is_it(pattern: Pattern) -> Operand:
        own = place_of(out, pattern)
        return boolean(place == own).word if isinstance(place, int) else out.compare("eq", place, own)

    return one_of(out, patterns, is_it, action)


_definition = captures.pinned(lambda pattern: (pattern.pattern, pattern.flags))
_number = captures.pinned(int)


def _captured_pattern(out: Emitter, ref: Ref) -> Value:
    out.fetch(ref, _definition)
    return _constant(out, ref.object)


objects.CONVERTERS[re.Pattern] = _captured_pattern
objects.CONVERTERS[re.RegexFlag] = lambda out, ref: Value(Flags(out.fetch(ref, _number).object.value))


def as_number(value: Value) -> Value:
    """Flags are ints too."""
    return integer(value.type.number) if isinstance(value.type, Flags) else value


def _flag_bits(out: Emitter, flags: Value | None) -> int:
    if (number := 0 if flags is None else out.constant(as_number(flags))) is UNKNOWN:
        raise Unsupported("a pattern whose flags vary", "one with constant or captured flags does")
    return int(number)


def _combining(function: Callable[[Any, Any], Any]) -> None:
    @rule(function, Flags, FLAGS)
    @rule(function, INT, Flags)
    def combine(out: Emitter, a: Value, b: Value, /) -> Value:
        number = function(_flag_bits(out, a), _flag_bits(out, b))
        # `|` gives flags again, and `+` a plain int.
        return integer(number) if function is operator.add else Value(Flags(int(re.RegexFlag(number))))


_combining(operator.or_)
_combining(operator.add)


@rule(re.compile, SOURCE, FLAGS)
def compiled(out: Emitter, /, pattern: Value, flags: Value | None = None) -> Value:
    bits = _flag_bits(out, flags)
    if isinstance(pattern.type, PatternType):
        if bits:
            raise out.throw(ValueError)
        return pattern
    if bits & re.DEBUG:
        raise Unsupported("a pattern with `re.DEBUG`", "one with any other flags does")
    made: list[Pattern] = []

    def make(source: str | bytes) -> Value:
        try:
            made.append(re.compile(source, bits))
        except (re.error, ValueError, OverflowError) as error:
            raise out.throw(type(error)) from None
        return _constant(out, made[-1])

    unknown = Unsupported(
        "a pattern that is not known before the rows are",
        "one that is a constant, or is compiled outside the function, does",
    )
    result = with_each_possible(out, pattern, make, unknown)
    origins.note(out, result, lambda: made)
    return result


@attribute("pattern", PatternType)
def _source(out: Emitter, pattern: Value, /) -> Value:
    return by_pattern(out, pattern.word, candidates(out, pattern), lambda own: out.text(own.pattern))


@rule(operator.truth, PatternType)
def _is_true(out: Emitter, _: Value, /) -> Value:
    return boolean(True)


_SPECIAL = bytes(len(re.escape(bytes([byte]))) - 1 for byte in range(256))


@text_rule(re.escape, TEXT)
def _escape(out: Emitter, /, pattern: Value) -> Value:
    if pattern.const is not UNKNOWN:
        return out.text(re.escape(pattern.const))
    write = partial(out.run, matching.escape, *pattern.parts, out.text(_SPECIAL).parts[0])
    return written(out, pattern.type, out.op("mul", size_of(pattern), 2), write)
