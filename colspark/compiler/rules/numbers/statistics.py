"""`statistics`. CPython works out a mean in exact fractions, and rounds it once."""

from __future__ import annotations

import math
import statistics
from collections import Counter
from collections.abc import Iterable
from typing import Any

from colspark.columns.shapes import FLOAT, INT
from colspark.compiler.emit.dispatch import apply
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.iteration import for_each, gather
from colspark.compiler.emit.patterns import ANY
from colspark.compiler.emit.rule_table import rule
from colspark.compiler.ir.operands import FALSE, TRUE, Operand, double
from colspark.compiler.model.values import Value, boolean, describe, integer, none, options_of, real
from colspark.compiler.python.functions import inline, own_function
from colspark.compiler.refusals import Unsupported
from colspark.compiler.rules.numbers.floats import ZERO, LongSum, rounding_error
from colspark.compiler.rules.numbers.integers import exact_float
from colspark.compiler.rules.numbers.variance import spread

# Between these, no step of a sum or of its division overflows or underflows.
_SMALLEST, _LARGEST = 1e-200, 1e200


@rule(statistics.mean, ANY)
def _mean(out: Emitter, data: Value) -> Value:
    """The sum is kept in two floats. If what they lose could change the rounding, the row steps aside."""
    total = LongSum(out)
    count, has_floats, types = out.variable(0), out.variable(FALSE, "i1"), set()

    def add(item: Value) -> Value:
        if item.type not in (INT, FLOAT):
            raise Unsupported(f"the mean of {describe(item.type)}", "that of `int` or `float` does")
        types.add(item.type)
        x = item.word if item.type == FLOAT else exact_float(out, item).word
        if item.type == FLOAT:
            out.set(has_floats, TRUE)
            is_tiny = out.both(out.compare_floats("olt", _size(out, x), double(_SMALLEST)), _is_some(out, x))
            out.step_aside_if(out.either(is_tiny, out.compare_floats("ugt", _size(out, x), double(_LARGEST))))
        total.add(x)
        out.increase(count)
        return none()

    for_each(out, data, lambda item: out.cases(item, add))
    out.raise_if(out.compare("eq", out.get(count), 0), statistics.StatisticsError)
    number = integer(out.get(count))
    if not types:
        raise out.step_aside()
    high, low, lost = total.parts()

    def of_floats() -> Value:
        return real(_quotient(out, high, low, lost, exact_float(out, number).word))

    def of_ints() -> Value:
        out.step_aside_if(out.either(_is_some(out, low), _is_some(out, lost)))
        return inline(out, _whole_if_possible, apply(out, int, real(high)), number)

    if len(types) == 1:
        return of_floats() if FLOAT in types else of_ints()
    return out.branch(out.get(has_floats), of_floats, of_ints)


def _whole_if_possible(total: int, count: int) -> float:
    return total / count if total % count else total // count


def _size(out: Emitter, x: Operand) -> Operand:
    return out.intrinsic("fabs", "double", x)


def _is_some(out: Emitter, x: Operand) -> Operand:
    return out.compare_floats("une", x, ZERO)


def _quotient(out: Emitter, high: Operand, low: Operand, lost: Operand, count: Operand) -> Operand:
    """`(high + low) / count`, rounded once. The true sum may differ by up to `lost`."""

    def summed(a: Operand, b: Operand) -> tuple[Operand, Operand]:
        return (total := out.float_op("fadd", a, b)), rounding_error(out, a, b, total)

    def divided(x: Operand) -> tuple[Operand, Operand]:
        """The rounded quotient, and the exact remainder."""
        quotient = out.float_op("fdiv", x, count)
        return quotient, out.intrinsic("fma", "double", out.float_op("fneg", quotient), count, x)

    high, low = summed(high, low)
    first, remainder = divided(high)
    rest, dropped = summed(remainder, low)
    second, remainder = divided(rest)
    doubt = out.float_op("fadd", lost, out.float_op("fadd", _size(out, dropped), _size(out, remainder)))
    # Wide enough to survive being rounded itself. Without any doubt, a tie is a true one.
    margin = out.float_op("fadd", doubt, out.float_op("fmul", _size(out, second), double(2.0**-50)))
    margin = out.select(_is_some(out, doubt), out.float_op("fadd", margin, margin), ZERO, "double")
    less, more = (
        out.float_op("fadd", first, out.float_op(name, second, margin)) for name in ("fsub", "fadd")
    )
    out.step_aside_if(out.compare_floats("une", less, more))
    return more


def _float_mean(data: Iterable[Any]) -> float:
    items = list(data)
    if not items:
        raise statistics.StatisticsError
    return math.fsum(items) / len(items)


def _in_order(data: Iterable[Any]) -> list[Any]:
    if not (items := sorted(data)):
        raise statistics.StatisticsError
    return items


def _median(data: Iterable[Any]) -> Any:
    items = _in_order(data)
    half = len(items) // 2
    return items[half] if len(items) % 2 else (items[half - 1] + items[half]) / 2


def _low_median(data: Iterable[Any]) -> Any:
    items = _in_order(data)
    return items[(len(items) - 1) // 2]


def _high_median(data: Iterable[Any]) -> Any:
    items = _in_order(data)
    return items[len(items) // 2]


def _mode(data: Iterable[Any]) -> Any:
    if not (counts := Counter(iter(data))):
        raise statistics.StatisticsError
    return max(counts.items(), key=lambda pair: pair[1])[0]


def _define(function: Any, recipe: Any) -> None:
    rule(function, ANY)(lambda out, data: own_function(out, recipe).call(out, [data], {}))


_define(statistics.fmean, _float_mean)
_define(statistics.median, _median)
_define(statistics.median_low, _low_median)
_define(statistics.median_high, _high_median)
_define(statistics.mode, _mode)


def _define_spread(function: Any, lost: int, is_root: bool) -> None:
    """`lost` is the degrees of freedom that the mean takes."""

    @rule(function, ANY)
    def write(out: Emitter, data: Value) -> Value:
        items = gather(out, data)
        if not set(options_of(own := items.type.item_type(out) or INT)) <= {INT, FLOAT}:
            raise Unsupported(f"the spread of {describe(own)}", "that of `int` or `float` does")
        out.raise_if(out.compare("sle", items.type.length(out, items), lost), statistics.StatisticsError)
        return inline(out, spread, items, integer(lost), boolean(is_root))


_define_spread(statistics.variance, 1, is_root=False)
_define_spread(statistics.pvariance, 0, is_root=False)
_define_spread(statistics.stdev, 1, is_root=True)
_define_spread(statistics.pstdev, 0, is_root=True)
