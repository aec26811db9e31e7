"""`timedelta`: microseconds in one word."""

from __future__ import annotations

import operator
from datetime import timedelta
from typing import Any

from colspark.columns.shapes import FLOAT, INT
from colspark.columns.time_zones import SECOND
from colspark.columns.types.pandas_times import PandasTimedelta
from colspark.columns.types.times import TIMEDELTA
from colspark.compiler.emit.dispatch import apply
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.rule_table import attribute, method, rule
from colspark.compiler.ir.operands import Operand, double
from colspark.compiler.model.values import Record, Value, boolean, integer
from colspark.compiler.rules.dates.arithmetic import bind
from colspark.compiler.rules.dates.zones import microseconds_of
from colspark.compiler.rules.numbers import floats
from colspark.compiler.rules.numbers.integers import PREDICATES, checked, floor_divide
from colspark_kernels.zones import DAY

# The parameters of `timedelta`, in their order.
UNITS = {"days": DAY, "seconds": SECOND, "microseconds": 1, "milliseconds": 1000}
UNITS |= {"minutes": 60 * SECOND, "hours": 3600 * SECOND, "weeks": 7 * DAY}
DURATION = (TIMEDELTA, PandasTimedelta)


def _duration(microseconds: Operand) -> Value:
    return Value(TIMEDELTA, [microseconds])


@rule(timedelta, rest=(INT, FLOAT))
def _new_duration(out: Emitter, /, *arguments: Value, **keywords: Value) -> Value:
    """As in CPython, fractions of a microsecond add up from the smallest unit on, and are rounded once."""
    given = bind("timedelta", tuple(UNITS), arguments, keywords)
    total: Operand = 0
    left = None
    for name in sorted(given, key=UNITS.__getitem__):
        amount = given[name]
        if amount.type == FLOAT:
            amount, fraction = _split(out, amount.word)
            extra, fraction = _split(out, out.float_op("fmul", fraction, double(UNITS[name])))
            total = checked(out, "add", total, extra.word)
            left = fraction if left is None else out.float_op("fadd", left, fraction)
        total = checked(out, "add", total, checked(out, "mul", amount.word, UNITS[name]))
    if left is None:
        return _duration(total)
    near = out.intrinsic("rint", "double", left)
    error = out.float_op("fsub", left, near)
    total = checked(out, "add", total, floats.to_int(out, near).word)
    # A tie rounds to the even total.
    is_half = out.compare_floats("oeq", out.intrinsic("fabs", "double", error), double(0.5))
    towards = out.select(out.compare_floats("ogt", error, floats.ZERO), 1, -1)
    correction = out.select(is_half, out.op("mul", out.op("and", total, 1), towards), 0)
    return _duration(checked(out, "add", total, correction))


def _split(out: Emitter, x: Operand) -> tuple[Value, Operand]:
    whole = out.intrinsic("trunc", "double", x)
    return floats.to_int(out, whole), out.float_op("fsub", x, whole)


@attribute("days", DURATION)
def _days(out: Emitter, duration: Value, /) -> Value:
    return integer(floor_divide(out, microseconds_of(out, duration), DAY)[0])


@attribute("seconds", DURATION)
def _seconds(out: Emitter, duration: Value, /) -> Value:
    return integer(floor_divide(out, floor_divide(out, microseconds_of(out, duration), DAY)[1], SECOND)[0])


@attribute("microseconds", DURATION)
def _spare_microseconds(out: Emitter, duration: Value, /) -> Value:
    return integer(floor_divide(out, microseconds_of(out, duration), SECOND)[1])


@method("total_seconds", TIMEDELTA)
def _total_seconds(out: Emitter, duration: Value, /) -> Value:
    return apply(out, operator.truediv, integer(duration.word), integer(SECOND))


@rule(operator.truediv, TIMEDELTA, INT)
def _divide(out: Emitter, duration: Value, divisor: Value, /) -> Value:
    """A tie rounds to the even microsecond."""
    quotient, remainder = floor_divide(out, duration.word, divisor.word)
    below, size = (apply(out, abs, side).word for side in (integer(remainder), divisor))
    is_up = out.compare("sgt", out.add(below, out.op("and", quotient, 1)), out.op("sub", size, below))
    return _duration(out.add(quotient, out.to_word("i1", is_up)))


@rule(operator.mul, TIMEDELTA, FLOAT)
def _scale(out: Emitter, duration: Value, factor: Value, /) -> Value:
    """The exact product, rounded once. A factor is its mantissa, shifted right."""
    bits = out.to_word("double", factor.word)
    biased = out.op("and", out.op("lshr", bits, 52), 2047)
    out.step_aside_if(out.compare("sge", biased, 1075))
    size = out.op("or", out.op("and", bits, 2**52 - 1), 2**52)
    mantissa = out.select(out.compare("slt", bits, 0), out.op("sub", 0, size), size)
    # Past this shift every product rounds to zero, so a zero's missing leading bit does not matter.
    places = out.cast("zext", "i64", out.intrinsic("smin", "i64", out.op("sub", 1075, biased), 120), "i128")

    def wide(name: str, a: Operand, b: Operand) -> Operand:
        return out.emit(name, "i128", a, b)

    product = wide("mul", *(out.cast("sext", "i64", side, "i128") for side in (duration.word, mantissa)))
    almost_half = wide("sub", wide("lshr", wide("shl", 1, places), 1), 1)
    is_odd = wide("and", wide("ashr", product, places), 1)
    rounded = wide("ashr", wide("add", wide("add", product, almost_half), is_odd), places)
    word = out.cast("trunc", "i128", rounded, "i64")
    out.step_aside_if(out.compare("ne", out.cast("sext", "i64", word, "i128"), rounded, "i128"))
    return _duration(word)


rule(operator.mul, FLOAT, TIMEDELTA)(lambda out, factor, duration, /: _scale(out, duration, factor))


@rule(divmod, TIMEDELTA, TIMEDELTA)
def _divmod(out: Emitter, a: Value, b: Value, /) -> Value:
    quotient, remainder = floor_divide(out, a.word, b.word)
    return Record([integer(quotient), _duration(remainder)])


def _as_for_ints(function: Any, *patterns: Any, gives_duration: bool = True) -> None:
    """The operation is the same as on the numbers of microseconds."""

    def write(out: Emitter, *operands: Value) -> Value:
        result = apply(out, function, *(integer(operand.word) for operand in operands))
        return _duration(result.word) if gives_duration else result

    unary, binary = (lambda out, a, /: write(out, a)), (lambda out, a, b, /: write(out, a, b))
    rule(function, *patterns)(unary if len(patterns) == 1 else binary)


_as_for_ints(operator.add, TIMEDELTA, TIMEDELTA)
_as_for_ints(operator.sub, TIMEDELTA, TIMEDELTA)
_as_for_ints(operator.mod, TIMEDELTA, TIMEDELTA)
_as_for_ints(operator.mul, TIMEDELTA, INT)
_as_for_ints(operator.mul, INT, TIMEDELTA)
_as_for_ints(operator.floordiv, TIMEDELTA, INT)
_as_for_ints(operator.neg, TIMEDELTA)
_as_for_ints(operator.pos, TIMEDELTA)
_as_for_ints(abs, TIMEDELTA)
_as_for_ints(operator.floordiv, TIMEDELTA, TIMEDELTA, gives_duration=False)
_as_for_ints(operator.truediv, TIMEDELTA, TIMEDELTA, gives_duration=False)
_as_for_ints(operator.truth, DURATION, gives_duration=False)


def _define_comparison(function: Any) -> None:
    predicate = PREDICATES[function]
    rule(function, TIMEDELTA, TIMEDELTA)(lambda out, a, b, /: boolean(out.compare(predicate, a.word, b.word)))


for _function in PREDICATES:
    _define_comparison(_function)
