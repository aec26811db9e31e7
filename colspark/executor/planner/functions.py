"""The users' functions, as kernels and the rows that step aside see them."""

from __future__ import annotations

import os
import weakref
from collections.abc import Hashable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from colspark.core.frozen import Frozen
from colspark.core.world import thawing
from colspark.core.world.export import Export, NotExported, Opaque, export
from colspark.core.world.thawing import World
from colspark.executor.lines import PlannedStep
from colspark.executor.state import TaskState
from colspark.executor.worker.pipeline import Call
from colspark.plan.steps import BoundStep, Kind
from colspark.runtime.interpreter import LoadedStep
from colspark.runtime.steps import FusedSteps


class _Thawed(NamedTuple):
    value: Any
    # The columns that kernels have made of the containers in it.
    conversions: dict[Hashable, Any]
    # What stands for the user's functions, if this process cannot have them as a worker does.
    stand_in: Opaque | None = None


_by_stage: weakref.WeakKeyDictionary[World, dict[Frozen, _Thawed]] = weakref.WeakKeyDictionary()
# Those that hold neither classes nor imports are the same in every stage.
_for_any_stage: weakref.WeakKeyDictionary[Frozen, _Thawed] = weakref.WeakKeyDictionary()


def thaw(frozen: Frozen) -> _Thawed:
    """One copy for all the tasks of the stage, which call only the functions in it that are pure."""
    world = thawing.current()
    assert world is not None
    with world.lock:
        known = _by_stage.setdefault(world, {}) if frozen.classes or frozen.imports_own else _for_any_stage
        if frozen not in known:
            try:
                known.setdefault(frozen, _Thawed(world.thaw(frozen), {}))
            except NotExported as error:
                known[frozen] = _Thawed(frozen.load(), {}, Opaque(str(error)))
        return known[frozen]


def exported_by_worker(task: TaskState, frozen: Frozen) -> Export:
    (found,) = task.worker.messages(Call(partial(_export, frozen), []))
    if isinstance(found, NotExported):
        raise found
    return found


def _export(frozen: Frozen) -> Iterator[Export | NotExported]:
    try:
        yield export(frozen)
    except NotExported as error:
        yield error


def arguments_of(step: BoundStep) -> tuple[Any, ...]:
    value, _, stand_in = thaw(step.arguments)
    arguments = step.arguments_in(value)
    return tuple(stand_in if callable(a) else a for a in arguments) if stand_in else arguments


def loaded(step: BoundStep) -> LoadedStep:
    return step.kind, arguments_of(step)


def functions_of(step: BoundStep) -> list[Any]:
    """Those that may be the user's."""
    arguments = arguments_of(step) if step.has_user_code else ()
    return [f for f in (arguments if step.kind is Kind.COMBINE else arguments[:1]) if f is not None]


def fused(steps: Sequence[BoundStep], last: BoundStep) -> FusedSteps:
    """`last` is the last of them, or their sink."""
    return FusedSteps(list(map(loaded, steps)), thaw(last.arguments).conversions)


def planned(step: BoundStep, reason: str | None = None, function: Any = None) -> PlannedStep:
    """An aggregator goes by the function that adds a value, unless another is given."""
    functions = functions_of(step)
    return PlannedStep(step, _name_of(function or functions[-2:][0]) if functions else None, reason)


def _name_of(function: Any) -> str | None:
    function = getattr(function, "__wrapped__", function)
    if code := getattr(function, "__code__", None):
        return f"{code.co_name} ({os.path.basename(code.co_filename)}:{code.co_firstlineno})"
    return getattr(function, "__name__", None)
