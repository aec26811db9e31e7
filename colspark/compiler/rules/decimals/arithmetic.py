"""Arithmetic on `Decimal`s, alone and with ints, and rounding them."""

from __future__ import annotations

import math
import operator
from typing import Any

from colspark.columns.shapes import DECIMAL, INT, NONE, STR, AnyDecimal, FixedDecimal
from colspark.columns.types.decimals import WORD_DIGITS
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.rule_table import attribute, method, rule
from colspark.compiler.ir.operands import FALSE, TRUE, Operand
from colspark.compiler.model.values import UNKNOWN, Record, Value, boolean, integer
from colspark.compiler.refusals import Unsupported
from colspark.compiler.rules.decimals.operands import (
    ROUNDINGS,
    aligned,
    by_routine,
    coefficient,
    context,
    exponent_of,
    full_product,
    general,
    halves,
    in_context,
    is_exact,
    is_one_word,
    mixed_rule,
)
from colspark.compiler.rules.numbers.integers import checked, outside
from colspark_kernels import decimal_arithmetic as routines

# A sum of decimals with up to this many places stays in one word, which holds 9e14 at least. With more
# places, real totals would leave it and step aside.
MAX_FIXED_PLACES = 4


def _unless_valid(out: Emitter, is_valid: Operand, quick: Value, slow: Any) -> Value:
    return out.branch(out.negate(is_valid), slow, lambda: quick, is_rare=True)


def _words_are_exact(out: Emitter) -> bool:
    """Whether sums of one word are as for ints. When rounding down, `1 - 1` is a negative zero."""
    return context(out).precision > WORD_DIGITS and context(out).rounding != routines.FLOOR


def _sum(out: Emitter, name: str, a: Value, b: Value) -> Value:
    """`name` is "add" or "sub"."""
    first, second = exponent_of(a), exponent_of(b)
    are_words = first is not None and second is not None and _words_are_exact(out)
    if are_words and (exponent := min(first or 0, second or 0)) >= -MAX_FIXED_PLACES:
        x, y = (units_of(out, side, exponent) for side in (a, b))
        return Value(FixedDecimal(exponent), [checked(out, name, x, y)])

    def slow() -> Value:
        return in_context(out, routines.add_decimals, a, b if name == "add" else _with_other_sign(out, b))

    if context(out).rounding == routines.FLOOR:
        return slow()
    x, y, scale, are_valid = aligned(out, a, b)
    # Two coefficients of 38 digits may wrap round, but never to one that `is_exact`.
    total = out.emit(name, "i128", x, y)
    quick = Value(DECIMAL, [*halves(out, total), scale])
    return _unless_valid(out, out.both(are_valid, is_exact(out, total)), quick, slow)


def units_of(out: Emitter, value: Value, exponent: int) -> Operand:
    """A value of one word, in units that are no larger than its own."""
    shift = (exponent_of(value) or 0) - exponent
    return checked(out, "mul", value.word, 10**shift) if shift else value.word


@mixed_rule(operator.add)
def _add(out: Emitter, a: Value, b: Value, /) -> Value:
    return _sum(out, "add", a, b)


@mixed_rule(operator.sub)
def _subtract(out: Emitter, a: Value, b: Value, /) -> Value:
    return _sum(out, "sub", a, b)


@mixed_rule(operator.mul)
def _multiply(out: Emitter, a: Value, b: Value, /) -> Value:
    (x, _, first), (y, _, second) = general(out, a).parts, general(out, b).parts
    product, scale = full_product(out, x, y), out.op("add", first, second)
    is_valid = out.both(out.both(is_one_word(out, a), is_one_word(out, b)), is_exact(out, product))
    if DECIMAL in (a.type, b.type):
        limit = 2 * routines.MAX_EXPONENT
        is_odd = out.either(outside(out, scale, -limit, limit), _is_set(out, out.op("or", first, second)))
        is_valid = out.both(is_valid, out.negate(is_odd))
    # A negative number times zero is a negative zero.
    is_zero = out.compare("eq", product, 0, "i128")
    scale = out.op("or", scale, out.select(is_zero, out.op("lshr", out.op("or", x, y), 63), 0))
    quick = Value(DECIMAL, [*halves(out, product), scale])
    return _unless_valid(out, is_valid, quick, lambda: in_context(out, routines.multiply_decimals, a, b))


def _is_set(out: Emitter, scale: Operand) -> Operand:
    """Whether a scale is that of a negative zero."""
    return out.compare("ne", out.op("and", scale, 1), 0)


def is_zero(out: Emitter, a: Value) -> Operand:
    return out.compare("eq", out.op("or", *a.parts[:2]) if a.type == DECIMAL else a.word, 0)


def is_signed(out: Emitter, a: Value) -> Operand:
    _, high, scale = general(out, a).parts
    return out.either(out.compare("slt", high, 0), _is_set(out, scale))


@mixed_rule(operator.truediv)
def _divide(out: Emitter, a: Value, b: Value, /) -> Value:
    return in_context(out, routines.divide_decimals, a, b)


@mixed_rule(divmod)
def _divmod(out: Emitter, a: Value, b: Value, /) -> Record:
    """Unlike an int's, the quotient is cut towards zero, and the remainder has the dividend's sign."""
    *wide, scale, are_valid = aligned(out, a, b)
    x, y = (Value(DECIMAL, [*halves(out, side), 0]) for side in wide)
    fits = out.both(are_valid, out.both(is_one_word(out, x), is_one_word(out, y)))
    out.step_aside_if(out.negate(fits))
    dividend, divisor = x.parts[0], y.parts[0]
    out.step_aside_if(out.either(out.compare("eq", divisor, 0), out.compare("eq", dividend, -(2**63))))

    def result(name: str, scale: Operand, sign: Operand) -> Value:
        word = out.divide(name, dividend, divisor)
        if context(out).precision <= WORD_DIGITS:
            out.step_aside_if(out.negate(is_exact(out, coefficient(out, integer(word)))))
        minus_zero = out.select(out.compare("eq", word, 0), out.op("lshr", sign, 63), 0)
        return Value(DECIMAL, [word, out.op("ashr", word, 63), out.op("or", scale, minus_zero)])

    return Record([result("sdiv", 0, out.op("xor", dividend, divisor)), result("srem", scale, dividend)])


mixed_rule(operator.floordiv)(lambda out, a, b, /: _divmod(out, a, b).items[0])
mixed_rule(operator.mod)(lambda out, a, b, /: _divmod(out, a, b).items[1])


@rule(operator.pow, AnyDecimal, INT)
@rule(pow, AnyDecimal, INT)
def _power(out: Emitter, base: Value, exp: Value) -> Value:
    def positive() -> Value:
        return by_routine(out, routines.raise_decimal, *general(out, base).parts, exp.word, *context(out))

    def others() -> Value:
        out.step_aside_if(out.either(is_zero(out, base), out.compare("ne", exp.word, 0)))
        return general(out, integer(1))

    return out.branch(out.compare("sle", exp.word, 0), others, positive)


# Signs. The operators round to the context, as any arithmetic does, and the `copy_` methods do not.


def _zero_like(out: Emitter, a: Value) -> Value:
    return Value(DECIMAL, [0, 0, out.op("and", a.parts[2], -2)]) if a.type == DECIMAL else Value(a.type, [0])


@rule(operator.neg, AnyDecimal)
def _negative(out: Emitter, a: Value, /) -> Value:
    if a.type != DECIMAL and _words_are_exact(out):
        return Value(a.type, [checked(out, "sub", 0, a.word)])
    return _sum(out, "sub", _zero_like(out, a), a)


@rule(operator.pos, AnyDecimal)
def _positive(out: Emitter, a: Value, /) -> Value:
    return a if a.type != DECIMAL and _words_are_exact(out) else _sum(out, "add", _zero_like(out, a), a)


@rule(abs, AnyDecimal)
@rule(operator.abs, AnyDecimal)
def _absolute(out: Emitter, a: Value, /) -> Value:
    return _positive(out, _without_sign(out, a))


@method("copy_negate", AnyDecimal)
def _with_other_sign(out: Emitter, a: Value, /) -> Value:
    scale = out.op("xor", general(out, a).parts[2], out.to_word("i1", is_zero(out, a)))
    return Value(DECIMAL, [*halves(out, out.emit("sub", "i128", 0, coefficient(out, a))), scale])


@method("copy_abs", AnyDecimal)
def _without_sign(out: Emitter, a: Value, /) -> Value:
    if a.type != DECIMAL:
        return Value(a.type, [out.intrinsic("smax", "i64", a.word, checked(out, "sub", 0, a.word))])
    return out.pick(is_signed(out, a), _with_other_sign(out, a), a)


rule(operator.truth, AnyDecimal)(lambda out, a, /: boolean(out.negate(is_zero(out, a))))
method("is_zero", AnyDecimal)(lambda out, a, /: boolean(is_zero(out, a)))
method("is_signed", AnyDecimal)(lambda out, a, /: boolean(is_signed(out, a)))
method("is_finite", AnyDecimal)(lambda out, a, /: boolean(TRUE))
method("is_nan", AnyDecimal)(lambda out, a, /: boolean(FALSE))
method("is_infinite", AnyDecimal)(lambda out, a, /: boolean(FALSE))
attribute("real", AnyDecimal)(lambda out, a, /: a)


# Rounding


def rescaled(out: Emitter, a: Value, exponent: Operand, precision: int, rounding: int) -> Value:
    return by_routine(out, routines.rescale, *general(out, a).parts, exponent, precision, rounding)


def _rounding(out: Emitter, given: Value | None) -> int:
    name = None if given is None else out.constant(given)
    if name is UNKNOWN or (name is not None and name not in ROUNDINGS):
        raise Unsupported("this `rounding`", "a constant such as `ROUND_HALF_UP` does")
    return context(out).rounding if name is None else ROUNDINGS[name]


@method("quantize", AnyDecimal, (AnyDecimal, INT), (STR, NONE))
def _quantize(out: Emitter, a: Value, /, exp: Value, rounding: Value | None = None) -> Value:
    exponent = out.op("ashr", general(out, exp).parts[2], 1)
    return rescaled(out, a, exponent, context(out).precision, _rounding(out, rounding))


@rule(round, AnyDecimal, INT)
def _round_to_places(out: Emitter, number: Value, ndigits: Value) -> Value:
    out.step_aside_if(outside(out, ndigits.word, -routines.MAX_EXPONENT, routines.MAX_EXPONENT))
    return rescaled(out, number, out.op("sub", 0, ndigits.word), *context(out))


@method("to_integral_value", AnyDecimal, (STR, NONE))
@method("to_integral", AnyDecimal, (STR, NONE))
def _to_integral(out: Emitter, a: Value, /, rounding: Value | None = None) -> Value:
    exponent = out.intrinsic("smax", "i64", out.op("ashr", general(out, a).parts[2], 1), 0)
    return rescaled(out, a, exponent, routines.MAX_DIGITS, _rounding(out, rounding))


@method("normalize", AnyDecimal)
def _normalize(out: Emitter, a: Value, /) -> Value:
    # Multiplying by one rounds, and keeps a zero's sign.
    return by_routine(out, routines.normalize, *_multiply(out, a, integer(1)).parts)


@method("scaleb", AnyDecimal, INT)
def _scale_by(out: Emitter, a: Value, /, other: Value) -> Value:
    out.step_aside_if(outside(out, other.word, -routines.MAX_EXPONENT, routines.MAX_EXPONENT))
    return _multiply(out, a, Value(DECIMAL, [1, 0, out.op("shl", other.word, 1)]))


def _define_to_int(function: Any, rounding: int) -> None:
    @rule(function, AnyDecimal)
    def write(out: Emitter, a: Value, /) -> Value:
        if a.type != DECIMAL and (rounding == routines.DOWN or not a.type.exponent):
            return integer(out.divide("sdiv", a.word, 10**-a.type.exponent))
        whole = rescaled(out, a, 0, routines.MAX_DIGITS, rounding)
        out.step_aside_if(out.negate(is_one_word(out, whole)))
        return integer(whole.parts[0])


_define_to_int(int, routines.DOWN)
_define_to_int(math.trunc, routines.DOWN)
_define_to_int(math.floor, routines.FLOOR)
_define_to_int(math.ceil, routines.CEILING)
_define_to_int(round, routines.HALF_EVEN)
