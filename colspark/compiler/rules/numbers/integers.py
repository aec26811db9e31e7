"""Ints and bools. An int is one word, so a result that needs more steps aside."""

from __future__ import annotations

import math
import operator
from typing import Any

from colspark.columns.shapes import BOOL, INT
from colspark.compiler.emit.dispatch import apply
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.rule_table import attribute, method, rule
from colspark.compiler.ir.operands import Operand, Truth, literal
from colspark.compiler.model.values import INT_MAX, INT_MIN, UNKNOWN, Record, Value, boolean, integer, real

PREDICATES = {
    operator.lt: "slt", operator.le: "sle", operator.eq: "eq",
    operator.ne: "ne", operator.gt: "sgt", operator.ge: "sge",
}  # fmt: skip
# The comparison that gives the same with its operands swapped.
MIRRORED = {
    operator.lt: operator.gt, operator.le: operator.ge, operator.eq: operator.eq,
    operator.ne: operator.ne, operator.gt: operator.lt, operator.ge: operator.le,
}  # fmt: skip
# A product this near the end of a word steps aside too, so that adding a constant needs no second check.
_HEADROOM = 2**32
_FOLDS = {"add": operator.add, "sub": operator.sub, "mul": operator.mul}


def checked(out: Emitter, name: str, a: Operand, b: Operand) -> Operand:
    """ "add", "sub" or "mul", stepping aside on overflow."""
    x, y = literal(a), literal(b)
    if x is not None and y is not None:
        result = _FOLDS[name](x, y)
        out.step_aside_if(Truth(not INT_MIN <= result <= INT_MAX))
        return int(result)
    if name == "mul" and (factor := x if y is None else y) is not None and factor > 0:
        # A range check does not wait for the product, and leaves LLVM free to use shifts and adds.
        limit = (INT_MAX - _HEADROOM) // factor
        _on_overflow(out, outside(out, a if x is None else b, -limit, limit))
        out.bounds[product := out.op("mul", a, b)] = -limit * factor, limit * factor
        return product
    if name != "mul" and y is not None and a in out.bounds:
        low, high = (_FOLDS[name](bound, y) for bound in out.bounds[a])
        if low >= INT_MIN and high <= INT_MAX:
            return out.op(name, a, b)
    wrapped, overflows = out.checked_op("s" + name, a, b)
    _on_overflow(out, overflows)
    return wrapped


def _on_overflow(out: Emitter, overflows: Operand) -> None:
    out.graph.seldom.add(overflows)
    out.step_aside_if(overflows)


def outside(out: Emitter, value: Operand, low: int, high: int) -> Operand:
    """Whether a value is below `low` or above `high`."""
    if (known := literal(value)) is not None:
        return Truth(not low <= known <= high)
    return out.compare("ugt", out.op("sub", value, low), high - low)


def compare(out: Emitter, function: Any, a: Operand, b: Operand) -> Operand:
    """One of `operator`'s comparisons, on words."""
    x, y = literal(a), literal(b)
    if x is not None and y is not None:
        return Truth(function(x, y))
    if y is not None and a in out.bounds:
        low, high = out.bounds[a]
        # The answer changes only at `y`.
        if function(low, y) == function(high, y) == function(min(max(y, low), high), y):
            return Truth(function(low, y))
    if y == 0 and function in (operator.eq, operator.ne):
        a = out.zero_when.get(a, a)
    return out.compare(PREDICATES[function], a, b)


def _define_arithmetic(name: str) -> None:
    rule(_FOLDS[name], INT, INT)(lambda out, a, b, /: integer(checked(out, name, a.word, b.word)))


def _define_bitwise(name: str) -> None:
    function = getattr(operator, f"__{name}__")
    rule(function, BOOL, BOOL)(lambda out, a, b, /: boolean(out.emit(name, "i1", a.word, b.word)))
    rule(function, INT, INT)(lambda out, a, b, /: integer(out.op(name, a.word, b.word)))


def _define_comparison(function: Any) -> None:
    rule(function, INT, INT)(lambda out, a, b, /: boolean(compare(out, function, a.word, b.word)))


for _name in _FOLDS:
    _define_arithmetic(_name)
for _name in ("and", "or", "xor"):
    _define_bitwise(_name)
for _function in PREDICATES:
    _define_comparison(_function)


def floor_divide(out: Emitter, a: Operand, b: Operand) -> tuple[Operand, Operand]:
    """The quotient and remainder. The machine rounds towards zero, and Python downwards."""
    divisor = literal(b)
    if divisor is not None and divisor > 0 and divisor.bit_count() == 1:
        return out.op("ashr", a, divisor.bit_length() - 1), out.op("and", a, divisor - 1)
    if divisor in (None, 0, -1):
        out.raise_if(compare(out, operator.eq, b, 0), ZeroDivisionError)
        out.step_aside_if(out.both(out.compare("eq", a, INT_MIN), out.compare("eq", b, -1)))
    quotient, remainder = out.divide("sdiv", a, b), out.divide("srem", a, b)
    if divisor is not None and divisor > 0:
        correction = out.op("ashr", remainder, 63)
    else:
        differs = out.op("ashr", out.op("xor", remainder, b), 63)
        correction = out.select(out.compare("ne", remainder, 0), differs, 0)
    floored = out.add(remainder, out.op("and", b, correction))
    out.zero_when[floored] = remainder
    return out.add(quotient, correction), floored


@rule(operator.floordiv, INT, INT)
def _floor_divide(out: Emitter, a: Value, b: Value, /) -> Value:
    return integer(floor_divide(out, a.word, b.word)[0])


@rule(operator.mod, INT, INT)
def _modulo(out: Emitter, a: Value, b: Value, /) -> Value:
    return integer(floor_divide(out, a.word, b.word)[1])


@rule(divmod, INT, INT)
def _divmod(out: Emitter, a: Value, b: Value, /) -> Value:
    return Record([integer(part) for part in floor_divide(out, a.word, b.word)])


def exact_float(out: Emitter, value: Value) -> Value:
    """An int as a float, stepping aside where that might round."""
    out.step_aside_if(outside(out, value.word, -(2**53), 2**53))
    return apply(out, float, value)


@rule(operator.truediv, INT, INT)
def _divide(out: Emitter, a: Value, b: Value, /) -> Value:
    # CPython rounds the exact quotient once, so neither operand may be rounded first.
    return apply(out, operator.truediv, exact_float(out, a), exact_float(out, b))


@rule(operator.pow, INT, INT)
@rule(pow, INT, INT)
def _power(out: Emitter, base: Value, exp: Value) -> Value:
    if exp.const is not UNKNOWN and exp.const < 0:
        return apply(out, operator.pow, apply(out, float, base), exp)
    if exp.const is not UNKNOWN and exp.const <= 4:
        result: Operand = 1
        for i in range(exp.const):
            result = checked(out, "mul", result, base.word) if i else base.word
        return integer(result)
    # A negative exponent gives a float, which would cost every later operation a second version.
    out.step_aside_if(compare(out, operator.lt, exp.word, 0))
    return integer(_square_and_multiply(out, base.word, exp.word, lambda a, b: checked(out, "mul", a, b)))


@rule(pow, INT, INT, INT)
def _modular_power(out: Emitter, base: Value, exp: Value, mod: Value) -> Value:
    # Up to this modulus, a product of two residues fits in a word.
    out.step_aside_if(out.either(outside(out, mod.word, 2, 2**32), compare(out, operator.lt, exp.word, 0)))

    def multiply(a: Operand, b: Operand) -> Operand:
        return out.divide("urem", out.op("mul", a, b), mod.word)

    return integer(_square_and_multiply(out, floor_divide(out, base.word, mod.word)[1], exp.word, multiply))


def _square_and_multiply(out: Emitter, base: Operand, exponent: Operand, multiply: Any) -> Operand:
    result, square, bits = out.variable(1), out.variable(base), out.variable(exponent)
    with out.loop() as done:
        with out.when(out.compare("ne", out.op("and", out.get(bits), 1), 0)):
            out.set(result, multiply(out.get(result), out.get(square)))
        out.set(bits, out.op("lshr", out.get(bits), 1))
        out.jump_if(out.compare("eq", out.get(bits), 0), done)
        out.set(square, multiply(out.get(square), out.get(square)))
    return out.get(result)


@rule(operator.lshift, INT, INT)
def _shift_left(out: Emitter, a: Value, b: Value, /) -> Value:
    out.step_aside_if(outside(out, b.word, 0, 63))
    count = out.op("and", b.word, 63)
    result = out.op("shl", a.word, count)
    out.step_aside_if(out.compare("ne", out.op("ashr", result, count), a.word))
    return integer(result)


@rule(operator.rshift, INT, INT)
def _shift_right(out: Emitter, a: Value, b: Value, /) -> Value:
    out.raise_if(compare(out, operator.lt, b.word, 0), ValueError)
    return integer(out.op("ashr", a.word, out.intrinsic("umin", "i64", b.word, 63)))


@rule(operator.neg, INT)
def _negative(out: Emitter, a: Value, /) -> Value:
    return integer(checked(out, "sub", 0, a.word))


@rule(operator.invert, INT)
def _invert(out: Emitter, a: Value, /) -> Value:
    return integer(out.op("xor", a.word, -1))


@rule(abs, INT)
@rule(operator.abs, INT)
def _absolute(out: Emitter, a: Value, /) -> Value:
    out.step_aside_if(out.compare("eq", a.word, INT_MIN))
    return integer(out.intrinsic("smax", "i64", a.word, out.op("sub", 0, a.word)))


@rule(operator.pos, INT)
@rule(operator.index, INT)
@rule(int, INT)
@rule(round, INT)
@rule(math.floor, INT)
@rule(math.ceil, INT)
@rule(math.trunc, INT)
@attribute("real", INT)
def _itself(out: Emitter, a: Value, /) -> Value:
    return a


@rule(round, INT, INT)
def _round(out: Emitter, number: Value, ndigits: Value) -> Value:
    digits = out.constant(ndigits)
    if digits is UNKNOWN or digits >= 0 or digits < -18:
        out.step_aside_if(compare(out, operator.lt, ndigits.word, 0))
        return number
    unit = 10**-digits
    quotient, remainder = floor_divide(out, number.word, unit)
    # A tie rounds to the even multiple.
    is_up = out.compare("sgt", out.add(remainder, out.op("and", quotient, 1)), unit // 2)
    return integer(checked(out, "mul", out.add(quotient, out.to_word("i1", is_up)), unit))


@rule(float, INT)
def _to_float(out: Emitter, a: Value, /) -> Value:
    return real(out.cast("sitofp", "i64", a.word, "double") if a.const is UNKNOWN else float(a.const))


@rule(operator.truth, INT)
def _truth(out: Emitter, a: Value, /) -> Value:
    return boolean(compare(out, operator.ne, a.word, 0))


@method("bit_length", INT)
def _bit_length(out: Emitter, a: Value, /) -> Value:
    zeros = out.intrinsic("ctlz", "i64", _absolute(out, a).word)
    return integer(out.op("sub", 64, zeros))


@method("bit_count", INT)
def _bit_count(out: Emitter, a: Value, /) -> Value:
    return integer(out.intrinsic("ctpop", "i64", _absolute(out, a).word))
