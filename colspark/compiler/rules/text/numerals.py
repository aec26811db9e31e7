"""Numbers read from decimal text, and rounded to decimal places."""

from __future__ import annotations

from colspark.columns.shapes import BYTES, FLOAT, INT, STR
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.rule_table import rule
from colspark.compiler.ir.operands import Operand
from colspark.compiler.model.values import UNKNOWN, Value, integer, real
from colspark.compiler.rules.text.views import is_set
from colspark_kernels import decimals, parsing


def _give_up_if(out: Emitter, failed: Operand, s: Value, allows_fraction: bool) -> None:
    """Within a `try`, text that is plainly no number raises here, since dirty columns are full of it."""
    if not out.is_within_try:
        out.step_aside_if(failed)
        return
    with out.when(failed):
        is_bad = out.run(parsing.is_plainly_no_number, *s.parts, int(allows_fraction), writes=False)
        out.raise_if(is_set(out, is_bad), ValueError)
        raise out.step_aside()


@rule(int, (STR, BYTES))
def read_int(out: Emitter, s: Value, /) -> Value:
    number = out.run(parsing.parse_int, *s.parts, writes=False)
    _give_up_if(out, out.compare("eq", number, parsing.NOT_AN_INT), s, allows_fraction=False)
    return integer(number)


@rule(int, (STR, BYTES), INT)
def read_int_in_base(out: Emitter, s: Value, /, base: Value) -> Value:
    out.step_aside_if(out.compare("ugt", out.op("sub", base.word, 2), 34))
    number = out.run(parsing.parse_int_in_base, *s.parts, base.word, writes=False)
    out.step_aside_if(out.compare("eq", number, parsing.NOT_AN_INT))
    return integer(number)


@rule(float, (STR, BYTES))
def read_float(out: Emitter, s: Value, /) -> Value:
    if s.const is not UNKNOWN:
        # Such as `float("inf")`.
        try:
            return real(float(s.const))
        except ValueError:
            raise out.throw(ValueError) from None
    bits = out.run(parsing.parse_float, *s.parts, writes=False)
    _give_up_if(out, out.compare("eq", bits, decimals.UNSURE), s, allows_fraction=True)
    return real(out.from_word("double", bits))


@rule(round, FLOAT, INT)
def round_float(out: Emitter, number: Value, ndigits: Value) -> Value:
    bits = out.run(decimals.round_float, number.word, ndigits.word, writes=False)
    out.step_aside_if(out.compare("eq", bits, decimals.UNSURE))
    return real(out.from_word("double", bits))
