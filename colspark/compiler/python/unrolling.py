"""Writing a loop over a few known strings or ints once for each, as in `for key in ("id", "name")`.

The fields of a record or of parsed JSON have their own types, which a loop's variable would mix. So a rule
may ask for a loop to be unrolled. The items are a guess from `origins`, and each is checked as it comes.
"""

from __future__ import annotations

import operator
from collections.abc import Hashable

from colspark.compiler.emit import origins
from colspark.compiler.emit.dispatch import apply, truth
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.model.values import Value, integer
from colspark.compiler.python.control_flow import Run

# The body of a longer loop is not worth a copy for each item.
MAX_ROUNDS = 32


def _loop_items(out: Emitter) -> dict[Value, tuple[Hashable, Value]]:
    items: dict[Value, tuple[Hashable, Value]] = out.once("loop items", dict)
    return items


def note_item(out: Emitter, item: Value, head: Run, cursor: Value) -> Value:
    """The item is the variable of a loop that has not been unrolled."""
    _loop_items(out)[item] = (head, "is unrolled"), cursor
    return item


def want_constant(out: Emitter, value: Value) -> None:
    """Start again with a loop unrolled, if that would make this value a constant."""
    fact, cursor = _loop_items(out).get(value, (None, value))
    if fact and fact not in out.knowledge.facts and _items(out, cursor):
        raise out.learn(fact)


def rounds(out: Emitter, head: Run, stack: list[Value]) -> tuple[str | int, ...]:
    """The items of the loop that begins here, if it is to be unrolled."""
    if (head, "is unrolled") not in out.knowledge.facts:
        return ()
    return _items(out, stack[-head.instructions[-1].argument[1]])


def _items(out: Emitter, cursor: Value) -> tuple[str | int, ...]:
    match origins.possible(out, cursor):
        case [tuple(items)] if len(items) <= MAX_ROUNDS and all(type(item) in (str, int) for item in items):
            return items
    return ()


def checked(out: Emitter, item: Value, expected: str | int) -> Value:
    constant = out.text(expected) if isinstance(expected, str) else integer(expected)
    out.step_aside_if(out.negate(truth(out, apply(out, operator.eq, item, constant))))
    return constant


def is_straight(runs: dict[int, Run], head: int) -> bool:
    """Whether each round of a loop does the same things."""
    body = [run for run in runs.values() if head in run.loops and run.offset != head]
    return not any(i.name in ("branch", "next") for run in body for i in run.instructions)
