"""Which instances a kernel may sort. Its comparisons are not CPython's, so `<` must be a true order."""

from __future__ import annotations

import operator
import types
from typing import Any

from colspark.columns.instances import is_generated
from colspark.columns.shapes import FLOAT
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.model.values import Record, Value
from colspark.compiler.python import members
from colspark.compiler.python.control_flow import runs_of
from colspark.compiler.refusals import Unsupported
from colspark.compiler.rules.numbers.floats import is_finite
from colspark.compiler.rules.objects.instances import INSTANCE


def compared_fields(out: Emitter, instance: Value) -> Record:
    """The attributes that may decide the instance's order. Refuses a `__lt__` that may be no true order."""
    method = members.member(out, instance, "__lt__").object
    if not (is_generated(method) or _compares_like_with_like(method)):
        raise Unsupported(
            f"sorting by this `__lt__` of `{members.class_of(instance).__name__}`",
            "sorting with a `key` does, and by a `__lt__` such as `return self.x < other.x`",
        )
    return Record(_leaves(out, instance))


def _leaves(out: Emitter, instance: Value) -> list[Value]:
    """The attributes, with those of the instances among them."""
    found = []
    for field in members.own_attributes(out, instance).values():
        if field.type == FLOAT:
            # Arithmetic on an infinity may give a NaN.
            out.step_aside_if(out.negate(is_finite(out, field.word)))
        found += _leaves(out, field) if INSTANCE(field) else [field]
    return found


def _compares_like_with_like(method: Any) -> bool:
    """Whether it is `<` or `>` between one expression of `self` and the same of the other."""
    if type(method) is not types.FunctionType or method.__code__.co_argcount != 2:
        return False
    run, *others = runs_of(method.__code__).values()
    steps = [step[:2] for step in run.instructions if step[:2] != ("pop", 0)]
    *sides, comparison, ending = steps if len(steps) > 2 else [None] * 2
    if (
        others
        or ending != ("return", None)
        or comparison not in [("apply", (f, 2)) for f in (operator.lt, operator.gt)]
    ):
        return False
    ours, theirs = (("load", name) for name in method.__code__.co_varnames[:2])
    left, right = sides[: len(sides) // 2], sides[len(sides) // 2 :]
    swapped = [theirs if step == ours else ours if step == theirs else step for step in left]
    return swapped == right and not (ours in left and theirs in left)
