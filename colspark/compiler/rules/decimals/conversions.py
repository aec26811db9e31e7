"""`Decimal`s from text and ints, and to floats and text."""

from __future__ import annotations

import decimal
import math
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from colspark.columns.shapes import DECIMAL, FLOAT, INT, STR, AnyDecimal, FixedDecimal
from colspark.compiler.emit.dispatch import apply
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.rule_table import rule
from colspark.compiler.ir.operands import Operand
from colspark.compiler.model.values import UNKNOWN, Value, integer, real
from colspark.compiler.refusals import Unsupported
from colspark.compiler.rules.decimals.arithmetic import rescaled
from colspark.compiler.rules.decimals.operands import constant, context, general, in_space, is_one_word
from colspark.compiler.rules.text.format_specs import parse_spec, signed
from colspark.compiler.rules.text.formatting import template_of
from colspark.compiler.rules.text.views import concatenated, sure, written
from colspark_kernels import decimal_arithmetic as routines
from colspark_kernels import decimal_text, decimals, printing


@rule(Decimal, (STR, INT, AnyDecimal))
def _new(out: Emitter, value: Value = integer(0)) -> Value:  # noqa: B008
    if value.type == INT:
        return (
            Value(FixedDecimal(0), value.parts) if value.const is UNKNOWN else constant(Decimal(value.const))
        )
    if value.type != STR:
        return value
    # The usual context raises for text that is no number.
    context(out)
    if value.const is not UNKNOWN:
        try:
            return constant(Decimal(value.const))
        except decimal.InvalidOperation:
            raise out.throw(decimal.InvalidOperation) from None

    def parse(space: Operand) -> Value:
        status = out.run(decimal_text.parse_decimal, *value.parts, space)
        out.raise_if(out.compare("eq", status, decimal_text.INVALID), decimal.InvalidOperation)
        sure(out, status)
        return out.load_value(space, DECIMAL)

    return in_space(out, parse)


@rule(Decimal, FLOAT)
def _from_float(out: Emitter, value: Value, /) -> Value:
    context(out)
    if (known := out.constant(value)) is UNKNOWN:
        raise Unsupported("`Decimal` of a `float`, which has some 50 digits", "`Decimal(str(x))` does")
    return constant(Decimal.from_float(known))


@rule(float, AnyDecimal)
def _to_float(out: Emitter, a: Value, /) -> Value:
    low, _, scale = parts = general(out, a).parts

    def quick() -> Value:
        return integer(out.run(routines.units_to_float, low, out.op("ashr", scale, 1), writes=False))

    def slow() -> Value:
        return in_space(out, lambda space: integer(out.run(routines.decimal_to_float, *parts, space)))

    if a.type == DECIMAL:
        is_short = out.both(is_one_word(out, a), out.compare("eq", out.op("and", scale, 1), 0))
        bits = out.branch(is_short, quick, slow).word
    else:
        bits = quick().word
    out.step_aside_if(out.compare("eq", bits, decimals.UNSURE))
    return real(out.from_word("double", bits))


def _define_through_float(function: Callable[..., Any]) -> None:
    rule(function, AnyDecimal)(lambda out, a, /: apply(out, function, _to_float(out, a)))


for _name in ("sqrt", "exp", "log", "log2", "log10", "log1p", "fabs", "isnan", "isinf", "isfinite"):
    _define_through_float(getattr(math, _name))


def _printed(out: Emitter, a: Value, is_plain: bool) -> Value:
    def write(at: Operand) -> Operand:
        space = out.add(at, 2 * printing.NUMBER_BYTES)
        return sure(
            out, out.run(decimal_text.write_decimal, *general(out, a).parts, int(is_plain), space, at)
        )

    return written(out, STR, 2 * printing.NUMBER_BYTES + routines.SPACE_BYTES, write)


@rule(str, AnyDecimal)
def _text(out: Emitter, a: Value, /) -> Value:
    # A context may ask for a small "e".
    context(out)
    return _printed(out, a, is_plain=False)


@rule(repr, AnyDecimal)
def _source(out: Emitter, a: Value, /) -> Value:
    return concatenated(out, [out.text("Decimal('"), _text(out, a), out.text("')")])


@rule(format, AnyDecimal, STR)
def _formatted(out: Emitter, a: Value, layout: Value | None = None, /) -> Value:
    spec = parse_spec("" if layout is None else template_of(out, layout), Decimal(0))
    if spec.kind not in ("", "f", "F", "%") or (not spec.kind and spec.precision is not None):
        raise Unsupported("this format of a `Decimal`", "the types f and %, and no type or precision, do")
    if spec.kind == "%":
        low, high, scale = general(out, a).parts
        a = Value(DECIMAL, [low, high, out.add(scale, 4)])
    if spec.precision is not None:
        a = rescaled(out, a, -spec.precision, routines.MAX_DIGITS, context(out).rounding)
    digits = _printed(out, a, is_plain=True) if spec.kind else _text(out, a)
    return signed(out, digits, "", "%" * (spec.kind == "%"), spec)
