"""Adding to accumulators of numbers. A row's additions count only once the whole row is done."""

from __future__ import annotations

import operator
from typing import Any

from colspark.columns.shapes import FLOAT, INT
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.patterns import host
from colspark.compiler.emit.rule_table import method, rule
from colspark.compiler.model import captures, slots
from colspark.compiler.model.values import Value, none
from colspark.compiler.refusals import Unsupported
from colspark.compiler.rules.numbers.floats import NUMBER, as_float
from colspark.compiler.rules.numbers.integers import checked
from colspark.core.accumulators import Accumulator, AddingAccumulatorParam

_ACCUMULATOR = host(Accumulator)


@captures.pinned
def _zero_class(accumulator: Accumulator[Any]) -> type | None:
    return type(accumulator._value) if type(accumulator.accum_param) is AddingAccumulatorParam else None


@method("add", _ACCUMULATOR, NUMBER)
def _add(out: Emitter, accumulator: Value, term: Value) -> Value:
    ref = accumulator.type.ref
    zero_class = out.fetch(ref, _zero_class).object.value
    if zero_class not in (int, float):
        raise Unsupported("this kind of accumulator", "one of ints or floats does")
    shape = FLOAT if zero_class is float else term.type
    if out.layout.accumulators.setdefault(ref.index, shape) != shape:
        raise Unsupported(
            "adding both ints and floats to an accumulator that started as an int",
            "one that starts from `0.0` does",
        )
    # Ints are summed from zero and added afterwards. Floats carry on from the task's total, in order.
    total = out.journalled(
        slots.IntAccumulator(ref.index) if shape == INT else slots.FloatAccumulator(ref.index)
    )
    if shape == INT:
        out.set(total, checked(out, "add", out.get(total), term.word))
    else:
        out.set(total, out.float_op("fadd", out.get(total), as_float(out, term)))
        out.set(out.journalled(slots.HasAdded(ref.index)), 1)
    return none()


@rule(operator.iadd, _ACCUMULATOR, NUMBER)
def _add_in_place(out: Emitter, accumulator: Value, term: Value, /) -> Value:
    _add(out, accumulator, term)
    return accumulator
