"""Comparing `Decimal`s with each other, with ints and with floats. No side is rounded first."""

from __future__ import annotations

import math
import operator
from decimal import Decimal
from fractions import Fraction
from typing import Any

from colspark.columns.shapes import DECIMAL, FLOAT, INT, AnyDecimal, FixedDecimal
from colspark.compiler.emit.dispatch import apply
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.rule_table import rule
from colspark.compiler.ir.operands import TRUE, Operand
from colspark.compiler.model import captures
from colspark.compiler.model.values import INT_MAX, INT_MIN, UNKNOWN, Value, boolean, integer
from colspark.compiler.python import objects
from colspark.compiler.rules.decimals.arithmetic import rescaled, units_of
from colspark.compiler.rules.decimals.operands import (
    aligned,
    context,
    exponent_of,
    general,
    in_space,
    is_one_word,
)
from colspark.compiler.rules.numbers import floats
from colspark.compiler.rules.numbers.integers import MIRRORED, PREDICATES
from colspark_kernels import decimal_arithmetic as routines

# Words whose exponents are up to this far apart are compared as words, which holds for numbers up to 9e14.
MAX_WORD_SHIFT = 4


@captures.conversion
def _neighbours(bound: Decimal | float | int, exponent: int) -> tuple[int, int] | None:
    """The counts of units next below and above a number, which are equal if it is one."""
    if not abs(float(bound)) < 2.0**63 or 0 < abs(float(bound)) < 1e-40:
        return None
    units = Fraction(bound) * 10**-exponent
    return (math.floor(units), math.ceil(units)) if INT_MIN <= units <= INT_MAX else None


def _with_bound(out: Emitter, function: Any, a: Value, bound: Value) -> Operand | None:
    """A column against a constant or a captured number is a comparison of words, which the sieve can do."""
    if not isinstance(a.type, FixedDecimal):
        return None
    if bound.const is not UNKNOWN and (known := _neighbours(bound.const, a.type.exponent)):
        below, above = map(integer, known)
    elif bound.ref and (ref := out.fetch(bound.ref, _neighbours, a.type.exponent)).object:
        below, above = (objects.from_ref(out, out.fetch(ref, operator.getitem, i)) for i in range(2))
    else:
        return None
    if function in (operator.eq, operator.ne):
        is_equal = out.both(out.compare("sle", a.word, below.word), out.compare("sge", a.word, above.word))
        return is_equal if function is operator.eq else out.negate(is_equal)
    return out.compare(
        PREDICATES[function], a.word, (above if function in (operator.lt, operator.ge) else below).word
    )


def _with_decimal(out: Emitter, function: Any, a: Value, b: Value) -> Operand:
    first, second = exponent_of(a), exponent_of(b)
    if first is not None and second is not None and abs(first - second) <= MAX_WORD_SHIFT:
        exponent = min(first, second)
        return out.compare(PREDICATES[function], units_of(out, a, exponent), units_of(out, b, exponent))
    x, y, _, are_valid = aligned(out, a, b)

    def slow(space: Operand) -> Value:
        order = out.run(routines.compare_decimals, *general(out, a).parts, *general(out, b).parts, space)
        return boolean(out.compare(PREDICATES[function], order, 0))

    quick = boolean(out.compare(PREDICATES[function], x, y, "i128"))
    return out.branch(out.negate(are_valid), lambda: in_space(out, slow), lambda: quick, is_rare=True).word


def _with_float(out: Emitter, function: Any, a: Value, b: Value) -> Operand:
    """Rounding the decimal may make it equal to the float, but never carries it past."""
    out.step_aside_if(out.compare_floats("uno", b.word, b.word))
    near = apply(out, float, a).word

    def exactly(space: Operand) -> Value:
        bits = out.to_word("double", near)
        order = out.run(routines.compare_with_float, *general(out, a).parts, bits, space)
        out.step_aside_if(out.compare("eq", order, 2))
        return boolean(out.compare(PREDICATES[function], order, 0))

    quick = boolean(out.compare_floats(floats.PREDICATES[function], near, b.word))
    is_close = out.compare_floats("oeq", near, b.word)
    return out.branch(is_close, lambda: in_space(out, exactly), lambda: quick, is_rare=True).word


def in_type(out: Emitter, a: Value, type: Any) -> tuple[Operand, Value]:
    """Whether a type of ints or decimals has a value that equals `a`, and that value."""
    if type == DECIMAL:
        return TRUE, general(out, a)
    near = rescaled(out, a, 0 if type == INT else type.exponent, routines.MAX_DIGITS, routines.DOWN)
    is_equal = _with_decimal(out, operator.eq, near, a)
    return out.both(is_equal, is_one_word(out, near)), Value(type, near.parts[:1])


@rule("key words", DECIMAL)
def _shortest(out: Emitter, a: Value, /) -> Value:
    """The one form that all equal decimals have."""

    def work(space: Operand) -> Value:
        out.run(routines.normalize, *a.parts, space)
        low, high, scale = out.load_value(space, DECIMAL).parts
        return Value(DECIMAL, [low, high, out.op("and", scale, -2)])

    return in_space(out, work)


def _define(function: Any) -> None:
    @rule(function, AnyDecimal, (AnyDecimal, INT, FLOAT))
    def write(out: Emitter, a: Value, b: Value, /) -> Value:
        if b.type == FLOAT:
            # A context may forbid this.
            context(out)
        result = _with_bound(out, function, a, b)
        if result is None:
            result = _with_bound(out, MIRRORED[function], b, a)
        if result is None:
            result = (_with_float if b.type == FLOAT else _with_decimal)(out, function, a, b)
        return boolean(result)

    rule(function, (INT, FLOAT), AnyDecimal)(lambda out, a, b, /: apply(out, MIRRORED[function], b, a))


for _function in PREDICATES:
    _define(_function)
