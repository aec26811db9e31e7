"""Decides how many of a run of steps compile, and says why the next does not."""

from __future__ import annotations

import operator
import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from colspark.columns.column import Column
from colspark.columns.shapes import INT, Shape, Struct
from colspark.compiler.model import words
from colspark.compiler.refusals import Refusal
from colspark.compiler.stage import sinks
from colspark.compiler.stage.programs import Program
from colspark.core.errors import NotCompiled
from colspark.executor.fusion.chain import Chain, arguments_of
from colspark.executor.interpret import BoundStep
from colspark.plan.steps import Kind

if TYPE_CHECKING:
    from colspark.executor.state import TaskState

ROW_WISE = (Kind.MAP, Kind.FILTER, Kind.FLAT_MAP)
SINKS = (Kind.COUNT, Kind.SUM, Kind.REDUCE, Kind.FOLD, Kind.TOP, Kind.TAKE)
# Each step nests in the compiler's own stack, so a longer run is cut into several kernels.
MAX_STEPS_PER_KERNEL = 24
# And each kernel nests in the task's stack. The steps beyond are interpreted.
MAX_KERNELS = 48
SHAPELESS = "its rows are not of a type that columns hold"


@dataclass(frozen=True)
class Segment:
    """Steps that run in one kernel, or an INDEX step, which needs none."""

    steps: Sequence[BoundStep]
    sink: BoundStep | None = None

    def __len__(self) -> int:
        return len(self.steps) + (self.sink is not None)

    def chain(self) -> Chain:
        return Chain(self.steps, (self.sink or self.steps[-1]).arguments)


def segments(steps: Sequence[BoundStep]) -> Iterator[Segment]:
    start = 0
    while start < len(steps):
        kind = steps[start].step.kind
        if kind not in (*ROW_WISE, *SINKS, Kind.MAP_PARTITIONS):
            segment = Segment((), steps[start])
        else:
            stop = start + (kind is Kind.MAP_PARTITIONS)
            while stop < min(len(steps), start + MAX_STEPS_PER_KERNEL) and steps[stop].step.kind in ROW_WISE:
                stop += 1
            has_sink = (
                stop < len(steps) and steps[stop].step.kind in SINKS and kind is not Kind.MAP_PARTITIONS
            )
            segment = Segment(steps[start:stop], steps[stop] if has_sink else None)
        yield segment
        start += len(segment)


@dataclass(frozen=True)
class Verdict:
    # How many of the leading steps compile, and the shape of their output if that is known.
    count: int
    shape: Shape | None
    # Why the step at `blamed` does not. Steps between the two give rows that cannot pass as columns.
    reason: str | None = None
    blamed: int = 0


def judge(steps: Sequence[BoundStep], shape: Shape, drains: bool = True) -> Verdict:
    """`drains` says that whatever follows the steps reads all their rows."""
    done = 0
    known: Shape | None = shape
    for number, segment in enumerate(segments(steps)):
        if known is None or number == MAX_KERNELS:
            return Verdict(done, known, "it follows too many steps" if known else None, done)
        outcome = _try(segment, known, drains and not _stops_early(steps[done + len(segment.steps) :]))
        if isinstance(outcome, Refusal):
            blamed = min(outcome.step, len(segment) - 1)
            verdict = _longest_before(steps, done + blamed, shape, drains)
            return Verdict(verdict.count, verdict.shape, outcome.reason, done + blamed)
        done, known = done + len(segment), outcome[0]
    return Verdict(done, known)


def _longest_before(steps: Sequence[BoundStep], stop: int, shape: Shape, drains: bool) -> Verdict:
    """The longest run whose rows can be handed to CPython, which would notice if one list became two."""
    for count in range(stop, 0, -1):
        known: Shape | None = shape
        done = 0
        for segment in segments(steps[:count]):
            is_drained = drains and not _stops_early(steps[done + len(segment.steps) :])
            outcome = _try(segment, known, is_drained) if known else None
            if outcome is None or isinstance(outcome, Refusal) or outcome[1]:
                break
            done, known = done + len(segment), outcome[0]
        else:
            return Verdict(count, known)
    return Verdict(0, shape)


def _stops_early(steps: Sequence[BoundStep]) -> bool:
    return any(bound.step.kind in (Kind.TAKE, Kind.MAP_PARTITIONS) for bound in steps)


def _try(segment: Segment, shape: Shape, drains: bool) -> tuple[Shape | None, bool] | Refusal:
    """The shape of the output, if it is rows, and whether they may share a mutable part."""
    kind = segment.sink and segment.sink.step.kind
    if kind is Kind.INDEX:
        return Struct((shape, INT)), False
    if kind is not None and kind not in SINKS:
        return Refusal(0, "a function of record batches", None)
    program = _program(segment, shape)
    if isinstance(program, Refusal):
        return program
    if program.kernel.layout.accumulators and not drains:
        return Refusal(0, "adding to an accumulator when only some of the rows may be asked for", None)
    feed = program.kernel.sink_plan
    is_rows = kind in (None, Kind.TAKE) and feed.output is not None
    return feed.output.shape if is_rows and feed.output else None, feed.may_alias and is_rows


def _program(segment: Segment, shape: Shape) -> Program | Refusal:
    chain = segment.chain()
    if segment.sink is None:
        return chain.program(shape, sinks.Columns())
    arguments = arguments_of(segment.sink)
    match segment.sink.step.kind:
        case Kind.COUNT:
            return chain.program(shape, sinks.Count())
        case Kind.TAKE:
            return chain.program(shape, sinks.Columns(is_limited=True))
        case Kind.TOP:
            return chain.program(shape, sinks.Top(arguments[2]), arguments[:1])
        case Kind.REDUCE:
            return chain.program(shape, sinks.Fold(None, True), arguments)
        case Kind.SUM:
            program = chain.program(shape, sinks.Sum(False))
            is_other = isinstance(program, Refusal) and program.step == len(chain.steps)
            return chain.program(shape, sinks.Fold(INT, False), [operator.add]) if is_other else program
    if (least := words.state_shape(arguments[1])) is None:
        return Refusal(len(chain.steps), f"a fold that starts from a {type(arguments[1]).__name__}", None)
    return chain.program(shape, sinks.Fold(least, False), arguments[:1])


def prefix(steps: Sequence[BoundStep], sample: Column, task: TaskState, drains: bool) -> int:
    """How many leading steps may run on this thread, for rows like `sample`."""
    if task.compile_mode == "never":
        note(steps, task, "colspark.compile is never")
        return 0
    began = time.perf_counter()
    verdict = judge(steps, sample.shape, drains)
    task.metrics.compile_seconds += time.perf_counter() - began
    note(steps[: verdict.count], task, None)
    if verdict.reason is not None:
        blamed = steps[verdict.blamed]
        note(
            steps[verdict.count : verdict.blamed],
            task,
            f"it runs with {blamed.step.name}, which is interpreted",
        )
        note([blamed], task, verdict.reason)
        note(steps[verdict.blamed + 1 :], task, "it follows a step that is interpreted")
        _require(steps[verdict.count :], task, f"{blamed.step.name}: {verdict.reason}")
    return verdict.count


def refuse_shapeless(steps: Sequence[BoundStep], task: TaskState) -> None:
    """Record that the steps are interpreted because no batch of their rows is a column."""
    note(steps, task, "colspark.compile is never" if task.compile_mode == "never" else SHAPELESS)
    _require(steps, task, f"{steps[0].step.name}: {SHAPELESS}")


def _require(interpreted: Sequence[BoundStep], task: TaskState, reason: str) -> None:
    if task.compile_mode == "require" and any(bound.step.has_user_code for bound in interpreted):
        raise not_compiled(reason)


def not_compiled(reason: str) -> NotCompiled:
    return NotCompiled(f"colspark.compile is require, but a step would be interpreted. {reason}")


def note(steps: Sequence[BoundStep], task: TaskState, reason: str | None) -> None:
    for bound in steps[: MAX_STEPS_PER_KERNEL * MAX_KERNELS]:
        entry = task.metrics.step(bound.node_id, bound.index, bound.step.name)
        entry.reason = reason
        if bound.step.has_user_code and entry.function is None and task.compile_mode != "never":
            entry.function = name_of(arguments_of(bound)[0])


def name_of(function: Any) -> str | None:
    """A user's function and where it is."""
    function = getattr(function, "__wrapped__", function)
    if code := getattr(function, "__code__", None):
        return f"{code.co_name} ({os.path.basename(code.co_filename)}:{code.co_firstlineno})"
    return getattr(function, "__name__", None)
