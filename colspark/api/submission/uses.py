"""What a node's steps do with the parts of their rows, for `plan.pruning`."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any

from colspark.compiler.python.field_reads import use_of
from colspark.compiler.python.survey import footprint_of
from colspark.core.world.thawing import World
from colspark.plan.needs import EVERYTHING, NOTHING, ROW, USES_EVERYTHING, Packed, Use
from colspark.plan.operations import Narrow
from colspark.plan.steps import Kind, Step

# The scheduler waits while a copy of the closures is made.
MOST_CLOSURE_BYTES = 8 << 20
# These methods of dates have no effects, yet give something else each time.
_CLOCK_READS = frozenset({"now", "today", "utcnow"})

_known: weakref.WeakKeyDictionary[Narrow, Sequence[Use] | None] = weakref.WeakKeyDictionary()


def uses_of(operation: Narrow) -> Sequence[Use] | None:
    """One for each step. None unless they are proven to have no effects, and to give the same each time."""
    if operation not in _known:
        _known[operation] = _find(operation)
    return _known[operation]


def _find(operation: Narrow) -> Sequence[Use] | None:
    # The driver's copy of a module of the user's may not be what workers get.
    if operation.arguments.imports_own or len(operation.arguments.data) > MOST_CLOSURE_BYTES:
        return None
    with (world := World()).entered():
        try:
            steps = list(zip(operation.steps, world.thaw(operation.arguments), strict=True))
        except Exception:
            # Its tasks will say what is wrong.
            return None
        functions = tuple(given[0] for step, given in steps if step.has_user_code and given)
        footprint = footprint_of(functions, opens_broadcasts=False)
        if not footprint.is_pure or footprint.attributes & _CLOCK_READS:
            return None
        uses = [_use(step, given) for step, given in steps]
    last = operation.steps[-1]
    # A sort's sample and the counts of `zipWithIndex` are followed by a job on the same rows, as is many a
    # `count` of them as they are.
    if last.kind is Kind.SKETCH:
        uses[-2:] = [USES_EVERYTHING]
    elif last.kind is Kind.COUNT and last.name == "count" and len(uses) > 1:
        uses[-1] = Use(None, NOTHING)
    return uses


def _use(step: Step, given: tuple[Any, ...]) -> Use:
    match step.kind:
        case Kind.MAP:
            return use_of(given[0])
        case Kind.FILTER | Kind.FLAT_MAP:
            return Use(ROW if step.kind is Kind.FILTER else None, use_of(given[0]).before(EVERYTHING))
        case Kind.INDEX:
            return Use(Packed((ROW, None)))
        case Kind.TAKE:
            return Use(ROW)
    return USES_EVERYTHING
