"""Constants and captured ints beyond 64 bits, as bounds, masks and scales for numbers that do fit."""

from __future__ import annotations

import math
import operator
from typing import Any

from colspark.columns.shapes import FLOAT, INT
from colspark.compiler.emit.dispatch import apply
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.patterns import HostType, Predicate
from colspark.compiler.emit.rule_table import rule
from colspark.compiler.model.values import INT_MAX, Value, boolean, integer, real
from colspark.compiler.python import objects
from colspark.compiler.rules.numbers.integers import MIRRORED, compare, exact_float

# Those beyond the range of floats are left out.
_BIG = Predicate(
    (), lambda v: isinstance(v.type, HostType) and type(v.const) is int and v.const.bit_length() < 1000
)


def _define_comparison(function: Any) -> None:
    rule(function, INT, _BIG)(lambda out, a, b, /: boolean(function(0, b.const)))
    rule(function, _BIG, (INT, FLOAT))(lambda out, a, b, /: apply(out, MIRRORED[function], b, a))

    @rule(function, FLOAT, _BIG)
    def write(out: Emitter, x: Value, big: Value, /) -> Value:
        near = float(big.const)
        if near == big.const:
            return apply(out, function, x, real(near))
        if function in (operator.eq, operator.ne):
            return boolean(function is operator.ne)
        below = near if near < big.const else math.nextafter(near, -math.inf)
        return apply(out, operator.le if function(0, 1) else operator.gt, x, real(below))


def _define_arithmetic(function: Any) -> None:
    rule(function, FLOAT, _BIG)(lambda out, x, big, /: apply(out, function, x, _to_float(out, big)))
    rule(function, _BIG, FLOAT)(lambda out, big, x, /: apply(out, function, _to_float(out, big), x))


for _comparison in MIRRORED:
    _define_comparison(_comparison)
for _operation in (
    operator.add,
    operator.sub,
    operator.mul,
    operator.truediv,
    operator.floordiv,
    operator.mod,
):
    _define_arithmetic(_operation)


@rule(float, _BIG)
def _to_float(out: Emitter, big: Value, /) -> Value:
    return real(float(big.const))


@rule(operator.neg, _BIG)
def _negative(out: Emitter, big: Value, /) -> Value:
    return objects.from_constant(out, -big.const)


@rule(operator.truediv, INT, _BIG, only="for a divisor that a `float` holds exactly")
def _divide(out: Emitter, a: Value, big: Value, /) -> Any:
    if float(big.const) != big.const:
        return NotImplemented
    return apply(out, operator.truediv, exact_float(out, a), _to_float(out, big))


@rule(operator.and_, INT, _BIG)
def _mask(out: Emitter, a: Value, big: Value, /) -> Value:
    # A negative number has ones all the way up, so it would keep the mask's upper bits.
    out.step_aside_if(compare(out, operator.lt, a.word, 0))
    return integer(out.op("and", a.word, big.const & INT_MAX))


@rule(operator.and_, _BIG, INT)
def _mask_reflected(out: Emitter, big: Value, a: Value, /) -> Value:
    return _mask(out, a, big)


@rule(operator.mod, INT, _BIG)
def _modulo(out: Emitter, a: Value, big: Value, /) -> Value:
    out.step_aside_if(compare(out, operator.lt if big.const > 0 else operator.gt, a.word, 0))
    return a
