"""Row-wise steps and their sink's functions, unpickled once for all the tasks of an executor."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

from colspark.core.frozen import Frozen
from colspark.executor.interpret import BoundStep
from colspark.native import bounds
from colspark.plan.steps import Kind

if TYPE_CHECKING:
    from colspark.compiler.refusals import Refusal
    from colspark.compiler.stage.programs import Program
    from colspark.compiler.stage.sinks import Sink


class _Thawed:
    """Only functions that the compiler has found pure are called from here, so tasks can share them."""

    def __init__(self, frozen: Frozen) -> None:
        self.value = frozen.load()
        self.conversions: dict[Hashable, Any] = {}
        self.programs: dict[Hashable, tuple[Program | Refusal, Sequence[Any]]] = {}


_thawed: weakref.WeakKeyDictionary[Frozen, _Thawed] = weakref.WeakKeyDictionary()
_lock = threading.RLock()


def _thaw(frozen: Frozen) -> _Thawed:
    with _lock:
        if frozen not in _thawed:
            _thawed[frozen] = _Thawed(frozen)
        return _thawed[frozen]


def thawed(frozen: Frozen) -> Any:
    return _thaw(frozen).value


def arguments_of(bound: BoundStep) -> tuple[Any, ...]:
    return thawed(bound.arguments)[bound.index]


class Chain:
    def __init__(self, steps: Sequence[BoundStep], owner: Frozen) -> None:
        """What is found out about the steps is kept for as long as `owner`, the last to be frozen."""
        self.steps = steps
        self.kinds = tuple(bound.step.kind for bound in steps)
        self.loaded = [(bound.step, arguments_of(bound)) for bound in steps]
        self._functions = [a if step.kind is Kind.MAP_PARTITIONS else a[0] for step, a in self.loaded]
        self._frozen, self._owner = owner, _thaw(owner)

    def without_steps(self) -> Chain:
        return Chain((), self._frozen)

    def program(self, source: Any, sink: Sink, sink_functions: Sequence[Any] = ()) -> Program | Refusal:
        from colspark.compiler.stage import programs

        spec = programs.KernelSpec(source, self.kinds, sink, bounds.enabled())
        functions = [*self._functions, *sink_functions]
        key = spec, *map(id, functions)
        if (known := self._owner.programs.get(key)) is None:
            # The functions are kept so that their ids stay theirs.
            known = self._owner.programs[key] = (
                programs.find(spec, functions, self._owner.conversions),
                functions,
            )
        return known[0]
