"""The sinks that make one row of a partition by counting, summing or folding it."""

from __future__ import annotations

import copy
import functools
import math
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from colspark.columns.column import Chunk, Column
from colspark.columns.shapes import INT
from colspark.compiler.model import slots, words
from colspark.compiler.refusals import Refusal
from colspark.compiler.rules.numbers.floats import SUM_COMPENSATES, SUM_COMPENSATES_INTS
from colspark.compiler.stage import sinks
from colspark.compiler.stage.programs import Program
from colspark.runtime.arena import Arena
from colspark.runtime.folding import Folder, FoldingSink
from colspark.runtime.frame import KernelFrame
from colspark.runtime.long_totals import fresh_start, ignores_order
from colspark.runtime.loop import LateRows, StepLoop
from colspark.runtime.steps import FusedSteps


class Summary(FoldingSink):
    """Between chunks it pickles, so that another process can finish it."""

    def program(self, steps: FusedSteps, shape: Any) -> Program | Refusal:
        """The kernel that it would start with."""
        raise NotImplementedError

    def fold(self, loop: StepLoop, chunks: Iterable[Chunk]) -> None:
        folder = Folder(loop, self)
        for chunk in chunks:
            folder.fold(chunk)

    def finish(self, outputs: Iterable[Any] = ()) -> Iterator[Any]:
        """Its row, if it has one, after these last outputs of the steps."""
        raise NotImplementedError


class Count(Summary):
    reads_outputs = False

    def __init__(self) -> None:
        self._count = 0

    def program(self, steps: FusedSteps, shape: Any) -> Program | Refusal:
        return steps.program(shape, sinks.Count())

    def frame_for(self, loop: StepLoop, chunk: Column) -> KernelFrame | None:
        return loop.frame(chunk, sinks.Count())

    def lend(self, frame: KernelFrame, row: int) -> bool:
        frame[slots.COUNT] = 0
        return True

    def take_back(self, frame: KernelFrame) -> None:
        self._count += frame[slots.COUNT]

    def drop_last(self, outputs: int) -> None:
        self._count -= outputs

    def needs_order(self) -> bool:
        return False

    def takes_late_rows(self, frame: KernelFrame) -> bool:
        return True

    def add_late_rows(self, frame: KernelFrame, late: LateRows) -> int:
        counts = [len(list(outputs)) for _, outputs in late]
        self._count += frame[slots.COUNT] + sum(counts)
        return len(counts)

    def add(self, outputs: Iterable[Any]) -> None:
        self._count += sum(1 for _ in outputs)

    def finish(self, outputs: Iterable[Any] = ()) -> Iterator[Any]:
        self.add(outputs)
        yield self._count


class Fold(Summary):
    """`functools.reduce`, from a copy of the zero if there is one."""

    def __init__(self, function: Callable[[Any, Any], Any], *zero: Any) -> None:
        self._function = function
        self._may_be_empty = self._is_empty = not zero
        self._state: Any = copy.deepcopy(zero[0]) if zero else None
        # The state's shape is kept while it holds, so that its values do not each call for a kernel.
        self._least = words.state_shape(self._state) if zero else None
        self._ignores_order = ignores_order(function)
        # What the strings and wide vectors of a state that is lent point into.
        self._heap = Arena()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_heap": Arena()}

    def program(self, steps: FusedSteps, shape: Any) -> Program | Refusal:
        if self._least is None and not self._may_be_empty:
            construct = f"a fold that starts from this `{type(self._state).__name__}`"
            return Refusal(
                len(steps.steps), construct, "one from a number, text, tuple, array or short list does"
            )
        program = steps.program(shape, sinks.Fold(self._least, self._may_be_empty), [self._function])
        if isinstance(program, Refusal) and (functions := self._starting_functions()):
            other = steps.program(shape, sinks.Fold(None, True), functions)
            return program if isinstance(other, Refusal) else other
        return program

    def _starting_functions(self) -> list[Any] | None:
        """For a kernel that leaves a number behind with its first row, as a sum of vectors does."""
        is_number = type(self._state) in (int, float) and fresh_start(self._function, self._state) is None
        return [self._function, self._state] if is_number else None

    def frame_for(self, loop: StepLoop, chunk: Column) -> KernelFrame | None:
        frame = self._frame(loop, chunk)
        if frame and not self.lend(frame, 0):
            self._least = words.state_shape(self._state)
            frame = self._frame(loop, chunk) if self._least else None
        return frame

    def _frame(self, loop: StepLoop, chunk: Column) -> KernelFrame | None:
        if self._least is None and not self._may_be_empty:
            self._least = words.state_shape(self._state)
            if self._least is None:
                return None
        frame = loop.frame(chunk, sinks.Fold(self._least, self._may_be_empty), [self._function])
        if frame is None and (functions := self._starting_functions()):
            frame = loop.frame(chunk, sinks.Fold(None, True), functions)
        if frame:
            frame.borrow_from(self)
        return frame

    def lend(self, frame: KernelFrame, row: int) -> bool:
        self._heap.reset()
        frame.use_arena(slots.KEPT, self._heap)
        _, *number = frame.program.refs[0].object[-len(frame.sink_plan.functions) :]
        is_empty = self._is_empty or any(own is self._state for own in number)
        frame[slots.HAS_STATE], shape = not is_empty, frame.sink_plan.state
        if is_empty or shape is None:
            return True
        start = fresh_start(self._function, self._state) if shape == INT else None
        held: list[Any] = []
        packed = words.pack(shape, self._state if start is None else start, held)
        self._heap.adopt(held)
        frame.set_words(slots.State, packed or [])
        return packed is not None

    def grant(self, frame: KernelFrame, request: int, detail: int, amount: int) -> bool:
        return frame.grow_arena(slots.KEPT, self._heap, 2 * amount)

    def take_back(self, frame: KernelFrame) -> None:
        shape = frame.sink_plan.state
        may_be_empty = self._is_empty or len(frame.sink_plan.functions) > 1
        if shape is None or (may_be_empty and not frame[slots.HAS_STATE]):
            return
        taken = words.unpack(shape, iter(frame.get_words(slots.State, words.count(shape))))
        is_partial = fresh_start(self._function, self._state) is not None
        self._state, self._is_empty = self._function(self._state, taken) if is_partial else taken, False

    def needs_order(self) -> bool:
        return not (self._ignores_order and type(self._state) is int)

    def takes_late_rows(self, frame: KernelFrame) -> bool:
        return frame.sink_plan.state == INT and not self.needs_order()

    def add_late_rows(self, frame: KernelFrame, late: LateRows) -> int:
        groups = [list(outputs) for _, outputs in late]
        terms = [term for group in groups for term in group]
        if not {*map(type, terms)} <= {int}:
            return 0
        self.take_back(frame)
        self._state = functools.reduce(self._function, terms, self._state)
        return len(groups)

    def add(self, outputs: Iterable[Any]) -> None:
        outputs = iter(outputs)
        for first in outputs if self._is_empty else ():
            self._state, self._is_empty = first, False
            break
        self._state = functools.reduce(self._function, outputs, self._state)

    def finish(self, outputs: Iterable[Any] = ()) -> Iterator[Any]:
        self.add(outputs)
        if not self._is_empty:
            yield self._state


class Sum(Fold):
    """The built-in `sum`, a part at a time.

    That adds ints exactly, then floats, carrying their rounding errors along in the versions of CPython that
    do. From the first other term on it uses `+`, so NumPy's numbers and vectors are folded as any values are.
    """

    def __init__(self) -> None:
        super().__init__(operator.add, 0)
        self._error = 0.0
        self._is_plain = False
        # Whether the kernel at hand is a fold's, as opposed to one that sums Python's numbers.
        self._folds = False

    def program(self, steps: FusedSteps, shape: Any) -> Program | Refusal:
        program = steps.program(shape, sinks.Sum(False))
        has_other_terms = isinstance(program, Refusal) and program.step == len(steps.steps)
        return super().program(steps, shape) if has_other_terms else program

    def frame_for(self, loop: StepLoop, chunk: Column) -> KernelFrame | None:
        kind, self._folds = type(self._state), False
        is_number = kind in (int, float) and not self._is_plain
        if is_number and (frame := loop.frame(chunk, sinks.Sum(kind is float))):
            return frame
        self._folds, self._least = True, None
        return None if self._error else super().frame_for(loop, chunk)

    def lend(self, frame: KernelFrame, row: int) -> bool:
        if self._folds:
            return not self._error and super().lend(frame, row)
        kind = type(self._state)
        frame[slots.COUNT] = frame[slots.HIGH] = frame[slots.LOW] = 0
        if not frame.sink_plan.adds_floats:
            return kind is int
        # An int zero adds to a float as 0.0 does.
        if self._is_plain or not (kind is float or (kind is int and self._state == 0)):
            return False
        frame.set_float(slots.TOTAL, self._state)
        frame.set_float(slots.ERROR, self._error)
        return True

    def take_back(self, frame: KernelFrame) -> None:
        if self._folds:
            super().take_back(frame)
        elif not frame.sink_plan.adds_floats:
            self._state += (frame[slots.HIGH] << 64) + frame[slots.LOW] % 2**64
        elif frame[slots.COUNT]:
            self._state, self._error = frame.get_float(slots.TOTAL), frame.get_float(slots.ERROR)

    def takes_late_rows(self, frame: KernelFrame) -> bool:
        return not (self._folds or frame.sink_plan.meets_floats or frame.sink_plan.adds_floats)

    def add(self, outputs: Iterable[Any]) -> None:
        if self._is_plain or not SUM_COMPENSATES:
            super().add(outputs)
            return
        for term in outputs:
            before, kind = self._state, type(term)
            if type(before) is float and not self._is_plain and (kind is float or isinstance(term, int)):
                self._state = after = before + term
                if kind is float or SUM_COMPENSATES_INTS:
                    larger, smaller = (before, term) if abs(before) >= abs(term) else (term, before)
                    self._error += (larger - after) + smaller
            else:
                self._state, self._error = self._total() + term, 0.0
                is_long = type(before) is int and abs(before) >= 2**63
                self._is_plain |= type(self._state) not in (int, float) or (is_long and kind is float)

    def finish(self, outputs: Iterable[Any] = ()) -> Iterator[Any]:
        self.add(outputs)
        yield self._total()

    def _total(self) -> Any:
        return self._state + self._error if self._error and math.isfinite(self._error) else self._state
