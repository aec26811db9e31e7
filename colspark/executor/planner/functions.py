"""The users' functions, as kernels and the rows that step aside see them."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from colspark.core.frozen import Frozen
from colspark.executor.lines import PlannedStep
from colspark.plan.steps import BoundStep, Kind
from colspark.runtime.interpreter import LoadedStep
from colspark.runtime.steps import FusedSteps


class _Thawed(NamedTuple):
    value: Any
    # The columns that kernels have made of the containers in it.
    conversions: dict[Hashable, Any]


_thawed: weakref.WeakKeyDictionary[Frozen, _Thawed] = weakref.WeakKeyDictionary()
_lock = threading.RLock()


def thaw(frozen: Frozen) -> _Thawed:
    """One copy for all the tasks of this process, which call only the functions in it that are pure."""
    with _lock:
        if frozen not in _thawed:
            _thawed[frozen] = _Thawed(frozen.load(), {})
        return _thawed[frozen]


def arguments_of(step: BoundStep) -> tuple[Any, ...]:
    return step.arguments_in(thaw(step.arguments).value)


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
