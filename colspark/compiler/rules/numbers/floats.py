"""Floats, alone and with ints. Nothing is rearranged or contracted, so every bit is CPython's."""

from __future__ import annotations

import math
import operator
import platform
import sys
from typing import Any

from colspark.columns.shapes import FLOAT, INT
from colspark.compiler.emit.dispatch import apply
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.rule_table import Priority, attribute, method, rule
from colspark.compiler.ir.graph import Variable
from colspark.compiler.ir.operands import FALSE, Operand, double
from colspark.compiler.model.values import UNKNOWN, Record, Value, boolean, integer, real
from colspark.compiler.rules.numbers.integers import outside

NUMBER = (INT, FLOAT)
ZERO, ONE, INFINITY = double(0.0), double(1.0), double(math.inf)
PREDICATES = {
    operator.lt: "olt", operator.le: "ole", operator.eq: "oeq",
    operator.ne: "une", operator.gt: "ogt", operator.ge: "oge",
}  # fmt: skip
# Whether `sum` carries the rounding errors of floats along, and those of the ints among them too.
SUM_COMPENSATES = sys.version_info >= (3, 12)
SUM_COMPENSATES_INTS = sys.version_info >= (3, 14)


def _glibc_version() -> tuple[int, ...]:
    name, version = platform.libc_ver() if sys.platform == "linux" else ("", "")
    return tuple(map(int, version.split(".")[:2])) if name == "glibc" else ()


# Whether the C library's `pow` is known to be within 0.515 of a last place, for results from 1e-30 to 1e30.
POW_IS_TIGHT = _glibc_version() >= (2, 28)


def as_float(out: Emitter, value: Value) -> Operand:
    return (value if value.type == FLOAT else apply(out, float, value)).word


def is_finite(out: Emitter, x: Operand) -> Operand:
    return out.compare_floats("olt", out.intrinsic("fabs", "double", x), INFINITY)


def finite(out: Emitter, x: Operand) -> Value:
    """A library function's result. Infinities and NaNs step aside, as CPython has rules for them."""
    out.step_aside_if(out.negate(is_finite(out, x)))
    return real(x)


def to_int(out: Emitter, x: Operand) -> Value:
    """Truncates."""
    out.step_aside_if(out.compare_floats("uge", out.intrinsic("fabs", "double", x), double(2.0**63)))
    return integer(out.cast("fptosi", "double", x, "i64"))


def rounding_error(out: Emitter, a: Operand, b: Operand, total: Operand) -> Operand:
    """What `total = a + b` lost, computed as CPython's `sum` does."""
    a_is_larger = out.compare_floats(
        "oge", out.intrinsic("fabs", "double", a), out.intrinsic("fabs", "double", b)
    )
    larger, smaller = out.select(a_is_larger, a, b, "double"), out.select(a_is_larger, b, a, "double")
    return out.float_op("fadd", out.float_op("fsub", larger, total), smaller)


def _define_arithmetic(function: Any, name: str) -> None:
    @rule(function, NUMBER, NUMBER, priority=Priority.WIDE)
    def write(out: Emitter, a: Value, b: Value, /) -> Value:
        return real(out.float_op(name, as_float(out, a), as_float(out, b)))


def _define_comparison(function: Any) -> None:
    @rule(function, NUMBER, NUMBER, priority=Priority.WIDE)
    def write(out: Emitter, a: Value, b: Value, /) -> Value:
        x, y = as_float(out, a), as_float(out, b)
        for whole in (value for value in (a, b) if value.type == INT):
            # Rounding an int may make it equal to a float, but never carries it past one.
            if (may_round := outside(out, whole.word, -(2**53), 2**53)) is not FALSE:
                out.step_aside_if(out.both(may_round, out.compare_floats("oeq", x, y)))
        return boolean(out.compare_floats(PREDICATES[function], x, y))


def _define_rounding(function: Any, name: str) -> None:
    rule(function, FLOAT)(lambda out, x, /: to_int(out, out.intrinsic(name, "double", x.word)))


for _function, _name in ((operator.add, "fadd"), (operator.sub, "fsub"), (operator.mul, "fmul")):
    _define_arithmetic(_function, _name)
for _function in PREDICATES:
    _define_comparison(_function)
for _rounding, _name in ((math.floor, "floor"), (math.ceil, "ceil"), (round, "rint")):
    _define_rounding(_rounding, _name)


def _divisor(out: Emitter, value: Value) -> Operand:
    y = as_float(out, value)
    if value.const is UNKNOWN or value.const == 0:
        out.raise_if(out.compare_floats("oeq", y, ZERO), ZeroDivisionError)
    return y


@rule(operator.truediv, NUMBER, NUMBER, priority=Priority.WIDE)
def _divide(out: Emitter, a: Value, b: Value, /) -> Value:
    return real(out.float_op("fdiv", as_float(out, a), _divisor(out, b)))


def floor_divide(out: Emitter, x: Operand, y: Operand) -> tuple[Operand, Operand]:
    """The quotient and remainder for a divisor that is not zero. The remainder takes the divisor's sign."""

    def signed_zero(sign: Operand) -> Operand:
        return out.intrinsic("copysign", "double", ZERO, sign)

    rest = out.libm("fmod", x, y)
    whole = out.float_op("fdiv", out.float_op("fsub", x, rest), y)
    has_rest = out.compare_floats("une", rest, ZERO)
    signs_differ = out.emit("xor", "i1", *(out.compare_floats("olt", side, ZERO) for side in (y, rest)))
    wraps = out.both(has_rest, signs_differ)
    remainder = out.select(wraps, out.float_op("fadd", rest, y), rest, "double")
    near = out.select(wraps, out.float_op("fsub", whole, ONE), whole, "double")
    # The quotient is within rounding of a whole number, which may be the one above it.
    below = out.intrinsic("floor", "double", near)
    is_up = out.compare_floats("ogt", out.float_op("fsub", near, below), double(0.5))
    quotient = out.select(is_up, out.float_op("fadd", below, ONE), below, "double")
    return (
        out.select(
            out.compare_floats("une", near, ZERO), quotient, signed_zero(out.float_op("fdiv", x, y)), "double"
        ),
        out.select(has_rest, remainder, signed_zero(y), "double"),
    )


@rule(divmod, NUMBER, NUMBER, priority=Priority.WIDE)
def _divmod(out: Emitter, a: Value, b: Value, /) -> Record:
    return Record([real(part) for part in floor_divide(out, as_float(out, a), _divisor(out, b))])


@rule(operator.floordiv, NUMBER, NUMBER, priority=Priority.WIDE)
def _floor_divide(out: Emitter, a: Value, b: Value, /) -> Value:
    return _divmod(out, a, b).items[0]


@rule(operator.mod, NUMBER, NUMBER, priority=Priority.WIDE)
def _modulo(out: Emitter, a: Value, b: Value, /) -> Value:
    return _divmod(out, a, b).items[1]


@rule(operator.pow, NUMBER, NUMBER, priority=Priority.WIDE)
@rule(pow, NUMBER, NUMBER, priority=Priority.WIDE)
def _power(out: Emitter, base: Value, exp: Value) -> Value:
    x, y = as_float(out, base), as_float(out, exp)

    def by_library() -> Value:
        result = out.libm("pow", x, y)
        out.step_aside_if(out.both(out.negate(is_finite(out, result)), out.compare_floats("ord", x, y)))
        return real(result)

    if not (POW_IS_TIGHT and type(exp.const) in (int, float) and exp.const in (2, 0.5)):
        return by_library()
    # The library's last bit is not always that of `x * x` or of `sqrt(x)`. But it is when the exact power is
    # well clear of the middle between two floats, as it is 32 times in 33.
    nearest, lost = exact_square(out, x) if exp.const == 2 else _root(out, x)
    beyond = out.float_op("fadd", nearest, out.float_op("fmul", lost, double(33 / 32)))
    is_clear = out.compare_floats("oeq", beyond, nearest)
    for predicate, limit in ("ogt", 1e-30), ("olt", 1e30):
        is_clear = out.both(is_clear, out.compare_floats(predicate, nearest, double(limit)))
    return out.branch(out.negate(is_clear), by_library, lambda: real(nearest), is_rare=True)


def exact_square(out: Emitter, x: Operand) -> tuple[Operand, Operand]:
    """The nearest float, and what rounding to it has lost."""
    square = out.float_op("fmul", x, x)
    return square, out.intrinsic("fma", "double", x, x, out.float_op("fneg", square))


def _root(out: Emitter, x: Operand) -> tuple[Operand, Operand]:
    root = out.intrinsic("sqrt", "double", x)
    rest = out.intrinsic("fma", "double", out.float_op("fneg", root), root, x)
    return root, out.float_op("fdiv", rest, out.float_op("fadd", root, root))


@rule(operator.neg, FLOAT)
def _negative(out: Emitter, x: Value, /) -> Value:
    return real(out.float_op("fneg", x.word))


@rule(abs, FLOAT)
@rule(operator.abs, FLOAT)
def _absolute(out: Emitter, x: Value, /) -> Value:
    return real(out.intrinsic("fabs", "double", x.word))


@rule(operator.pos, FLOAT)
@rule(float, FLOAT)
@attribute("real", FLOAT)
def _itself(out: Emitter, x: Value, /) -> Value:
    return x


@rule(int, FLOAT)
@rule(math.trunc, FLOAT)
def _truncate(out: Emitter, x: Value, /) -> Value:
    return to_int(out, x.word)


@rule(operator.truth, FLOAT)
def _truth(out: Emitter, x: Value, /) -> Value:
    return boolean(out.compare_floats("une", x.word, ZERO))


@method("is_integer", FLOAT)
def _is_integer(out: Emitter, x: Value, /) -> Value:
    is_whole = out.compare_floats("oeq", out.intrinsic("floor", "double", x.word), x.word)
    return boolean(out.both(is_whole, is_finite(out, x.word)))


class LongSum:
    """A running sum in two floats, `high + low`. `lost` adds up what rounding has dropped from that."""

    def __init__(self, out: Emitter) -> None:
        self._out = out
        self._variables = [out.variable(ZERO, "double") for _ in range(3)]

    def add(self, x: Operand) -> None:
        out, (high, low, lost) = self._out, self._variables
        error = out.intrinsic("fabs", "double", self._add_to(low, self._add_to(high, x)))
        out.set(lost, out.float_op("fadd", out.get(lost), error))

    def parts(self) -> tuple[Operand, Operand, Operand]:
        """`high`, `low` and `lost`, as they are now."""
        high, low, lost = map(self._out.get, self._variables)
        return high, low, lost

    def _add_to(self, variable: Variable, x: Operand) -> Operand:
        out, before = self._out, self._out.get(variable)
        out.set(variable, out.float_op("fadd", before, x))
        return rounding_error(out, before, x, out.get(variable))
