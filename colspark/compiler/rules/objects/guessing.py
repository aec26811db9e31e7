"""Code for each of the objects that a value may be, such as the formats in a list. See `emit/origins.py`."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from colspark.compiler.emit import origins
from colspark.compiler.emit.dispatch import apply
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.ir.operands import Operand
from colspark.compiler.model.values import UNKNOWN, Value
from colspark.compiler.python.objects import from_constant
from colspark.compiler.refusals import Unsupported

T = TypeVar("T")


def is_object(out: Emitter, value: Value, constant: Any) -> Operand:
    return apply(out, operator.eq, value, from_constant(out, constant)).word


def one_of(
    out: Emitter, options: Sequence[T], is_it: Callable[[T], Operand], action: Callable[[T], Value]
) -> Value:
    """Do `action` for the first option that `is_it`. If none is, the row steps aside."""

    def from_option(i: int) -> Value:
        if i == len(options):
            raise out.step_aside()
        return out.branch(is_it(options[i]), partial(act, i), partial(from_option, i + 1))

    def act(i: int) -> Value:
        with out.within(("option", i)):
            return action(options[i])

    return from_option(0)


def with_each_possible(
    out: Emitter, value: Value, action: Callable[[Any], Value], unknown: Unsupported
) -> Value:
    """Do `action` for the object that the value is. If the code does not show which it may be, refuse."""
    if (constant := out.constant(value)) is not UNKNOWN:
        return action(constant)
    if not (objects := list(dict.fromkeys(origins.possible(out, value)))):
        raise unknown
    return one_of(out, objects, partial(is_object, out, value), action)
