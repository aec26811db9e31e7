"""What the rules for `Decimal` are written with: the context, and decimals as words.

A `FixedDecimal` or an int is one word, whose exponent is known while compiling. Any other is a `DECIMAL`.
Rules do the common cases in line, and call `decimal_arithmetic` for the rest, such as all that round.
"""

from __future__ import annotations

import decimal
from collections.abc import Callable
from decimal import Decimal
from typing import NamedTuple

from colspark.columns.encode import shape_of
from colspark.columns.shapes import DECIMAL, INT, AnyDecimal, FixedDecimal
from colspark.columns.types.decimals import WORD_DIGITS
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.rule_table import F, rule
from colspark.compiler.ir.operands import FALSE, TRUE, Operand
from colspark.compiler.model import captures
from colspark.compiler.model.values import Record, Value, boolean, integer
from colspark.compiler.refusals import Unsupported
from colspark_kernels import decimal_arithmetic as routines

ROUNDINGS = {
    decimal.ROUND_HALF_EVEN: routines.HALF_EVEN,
    decimal.ROUND_HALF_UP: routines.HALF_UP,
    decimal.ROUND_HALF_DOWN: routines.HALF_DOWN,
    decimal.ROUND_DOWN: routines.DOWN,
    decimal.ROUND_UP: routines.UP,
    decimal.ROUND_CEILING: routines.CEILING,
    decimal.ROUND_FLOOR: routines.FLOOR,
    decimal.ROUND_05UP: routines.ZERO_FIVE_UP,
}
_USUAL_TRAPS = {decimal.InvalidOperation, decimal.DivisionByZero, decimal.Overflow}


class Context(NamedTuple):
    precision: int
    rounding: int


@captures.pinned
def _thread_context(_: object) -> Context | None:
    own = decimal.getcontext()
    has_room = min(own.Emax, -own.Emin) >= 2 * routines.MAX_EXPONENT and not own.clamp and own.capitals
    is_usual = has_room and {signal for signal, traps in own.traps.items() if traps} == _USUAL_TRAPS
    return Context(min(own.prec, routines.MAX_EXPONENT), ROUNDINGS[own.rounding]) if is_usual else None


def context(out: Emitter) -> Context:
    """The context that the task's functions run in. The kernel serves no other."""
    found: Context | None = out.fetch(out.knowledge.refs[0], _thread_context).object.value
    if found is None:
        raise Unsupported(
            "`Decimal` in a context with other traps or limits", "one with any precision and rounding does"
        )
    return found


def mixed_rule(operation: object) -> Callable[[F], F]:
    """For an operation of two decimals, or of a decimal and an int."""
    return lambda write: rule(operation, INT, AnyDecimal)(
        rule(operation, AnyDecimal, (AnyDecimal, INT))(write)
    )


def constant(value: Decimal) -> Value:
    shape = shape_of(value)
    if not isinstance(shape, AnyDecimal):
        raise Unsupported(f"`Decimal('{value}')`", f"a finite one of up to {routines.MAX_DIGITS} digits does")
    return Value(shape, shape.to_words(value) or (), value)


def exponent_of(value: Value) -> int | None:
    """For a value of one word."""
    return None if value.type == DECIMAL else 0 if value.type == INT else value.type.exponent


def general(out: Emitter, value: Value) -> Value:
    return out.convert(Value(FixedDecimal(0), value.parts) if value.type == INT else value, DECIMAL)


def is_one_word(out: Emitter, value: Value) -> Operand:
    """Whether the first word is the whole coefficient."""
    if value.type != DECIMAL:
        return TRUE
    return out.compare("eq", value.parts[1], out.op("ashr", value.parts[0], 63))


def coefficient(out: Emitter, value: Value) -> Operand:
    """In 128 bits."""
    if value.type != DECIMAL:
        return out.cast("sext", "i64", value.word, "i128")
    low, high = (out.cast("zext", "i64", half, "i128") for half in value.parts[:2])
    return out.emit("or", "i128", low, out.emit("shl", "i128", high, 64))


def halves(out: Emitter, wide: Operand) -> list[Operand]:
    return [out.cast("trunc", "i128", half, "i64") for half in (wide, out.emit("lshr", "i128", wide, 64))]


def full_product(out: Emitter, a: Operand, b: Operand) -> Operand:
    return out.emit("mul", "i128", *(out.cast("sext", "i64", word, "i128") for word in (a, b)))


def is_exact(out: Emitter, wide: Operand) -> Operand:
    """Whether the context keeps every digit of a coefficient. Near the limit it may say no."""
    limit = 10 ** min(context(out).precision, routines.MAX_DIGITS)
    if limit >> 64:
        return out.compare("ult", out.add(halves(out, wide)[1], (limit >> 64) - 1), 2 * (limit >> 64) - 1)
    return out.compare("ult", out.emit("add", "i128", wide, limit - 1), 2 * limit - 1, "i128")


class Aligned(NamedTuple):
    """Two coefficients of 128 bits in the units of one `scale`, if they `are_valid`."""

    first: Operand
    second: Operand
    scale: Operand
    are_valid: Operand


def aligned(out: Emitter, a: Value, b: Value) -> Aligned:
    """Valid for two of one exponent, or if that with the larger has one word; never for a negative zero."""
    scales = [general(out, side).parts[2] for side in (a, b)]

    def result(x: Operand, y: Operand, scale: Operand, are_valid: Operand) -> Value:
        return Record([*map(integer, [*halves(out, x), *halves(out, y), scale]), boolean(are_valid)])

    def shifted(side: Value, by: Operand) -> tuple[Operand, Operand]:
        if isinstance(by, int):
            unit: Operand = 10 ** min(by // 2, WORD_DIGITS)
        else:
            unit = out.run(routines.power_of_ten, out.op("lshr", by, 1), writes=False)
        fits = out.both(is_one_word(out, side), out.compare("sle", by, 2 * WORD_DIGITS))
        return full_product(out, side.parts[0], unit), fits

    def gap(high: Operand, low: Operand) -> Operand:
        return high - low if isinstance(high, int) and isinstance(low, int) else out.op("sub", high, low)

    def shift_first() -> Value:
        x, fits = shifted(a, gap(*scales))
        return result(x, coefficient(out, b), scales[1], fits)

    def shift_second() -> Value:
        y, fits = shifted(b, gap(*reversed(scales)))
        return result(coefficient(out, a), y, scales[0], fits)

    def holds(predicate: str) -> Operand:
        if isinstance(difference := gap(*scales), int):
            return TRUE if (difference > 0 if predicate == "sgt" else difference == 0) else FALSE
        return out.compare(predicate, scales[0], scales[1])

    *words, scale, fits = out.branch(
        holds("eq"),
        lambda: result(coefficient(out, a), coefficient(out, b), scales[0], TRUE),
        lambda: out.branch(holds("sgt"), shift_first, shift_second),
    ).parts
    x, y = (coefficient(out, Value(DECIMAL, [*half, 0])) for half in (words[:2], words[2:]))
    return Aligned(x, y, scale, out.both(fits, out.compare("eq", out.op("and", out.op("or", *scales), 1), 0)))


def in_space(out: Emitter, work: Callable[[Operand], Value]) -> Value:
    """Lend some work the memory that a routine needs."""
    space = out.allocate(routines.SPACE_BYTES)
    result = work(space)
    out.release(space)
    return result


def by_routine(out: Emitter, routine: Callable[..., int], *arguments: Operand) -> Value:
    """The decimal that a routine makes."""

    def work(space: Operand) -> Value:
        out.step_aside_if(out.compare("ne", out.run(routine, *arguments, space), 0))
        return out.load_value(space, DECIMAL)

    return in_space(out, work)


def in_context(out: Emitter, routine: Callable[..., int], a: Value, b: Value) -> Value:
    return by_routine(out, routine, *general(out, a).parts, *general(out, b).parts, *context(out))
