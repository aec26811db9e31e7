"""Which operators run some steps on the task's own thread, given the shape of their rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from colspark.columns.shapes import INT, Shape, Struct
from colspark.compiler.emit.lasting import HOLDS_ROWS
from colspark.compiler.model.notes import (
    ASSIGNS_FIELDS,
    CHANGES_OBJECTS,
    CHANGES_OUTPUTS,
    CHANGES_ROWS,
    SHOWS_SET_ORDER,
)
from colspark.compiler.refusals import Refusal
from colspark.compiler.stage import sinks
from colspark.compiler.stage.programs import Program
from colspark.executor.lines import line_of_steps
from colspark.executor.operators import chunkwise
from colspark.executor.operators.aggregate import FusedAggregate
from colspark.executor.operators.growing import GatheredAggregate, GatheredFold
from colspark.executor.operators.interface import Operator
from colspark.executor.operators.kernel import Fused, FusedSummary, FusedTake
from colspark.executor.operators.sampling import Sampler
from colspark.executor.planner import growing
from colspark.executor.planner.functions import arguments_of, fused, planned
from colspark.plan.steps import ROW_WISE, BoundStep, Kind
from colspark.runtime import summaries
from colspark.runtime.ranking import Top
from colspark.runtime.table.sink import ANY_LAYOUT

# Each step nests in the compiler's own stack, so a longer run is cut into several kernels.
MAX_STEPS_PER_KERNEL = 24
# Steps that need to look at no row, or at a few, and so take chunks of any kind.
ON_CHUNKS = (Kind.COUNT, Kind.TAKE, Kind.SKETCH)
SHAPELESS = "it has no rows of a type that columns hold"
_SUMMARIES: dict[Kind, Callable[..., summaries.Summary]] = {
    Kind.COUNT: summaries.Count,
    Kind.SUM: summaries.Sum,
    Kind.REDUCE: summaries.Fold,
    Kind.FOLD: summaries.Fold,
    Kind.TOP: Top,
}
_SINKS = (*_SUMMARIES, Kind.TAKE, Kind.COMBINE)


class Native(NamedTuple):
    operator: Operator
    program: Program | None = None

    def has_note(self, note: str) -> bool:
        return self.program is not None and note in self.program.kernel.notes

    @property
    def gathers(self) -> bool:
        return isinstance(self.operator, GatheredAggregate | GatheredFold)

    def may_spoil(self, later: Native) -> bool:
        """Whether columns between the two would hide that a container is shared, and changed."""
        if self.program is None or not self.may_alias:
            return False
        changes = any(map(later.has_note, (CHANGES_ROWS, CHANGES_OBJECTS, ASSIGNS_FIELDS)))
        is_changed = self.program.kernel.sink_plan.has_old_containers and changes
        is_changing = self.has_note(CHANGES_OUTPUTS) or self.has_note(CHANGES_OBJECTS)
        return is_changed or (later.gathers and is_changing)

    @property
    def may_alias(self) -> bool:
        """Whether one list, dict or array may be in several of its rows, which columns would not show."""
        gives_rows = type(self.operator) in (Fused, FusedTake)
        return gives_rows and self.program is not None and self.program.kernel.sink_plan.may_alias


class Refused(NamedTuple):
    # How many steps come before the one to blame.
    step: int
    reason: str


def leading_operator(
    steps: Sequence[BoundStep], shape: Shape | None, drains: bool, is_final: bool
) -> Native | Refused:
    """The operator for as many of the first steps as one can take. If it `drains`, all its rows are read."""
    first = steps[0]
    if first.kind in ON_CHUNKS or first.kind is Kind.INDEX or _sampler(first):
        return Native(_on_chunks(first, shape))
    if shape is None:
        return Refused(0, SHAPELESS)
    if (filtered := _filtered_partition(steps, shape)) is not None:
        return filtered
    row_steps, sink = fusible(steps)
    kernel = fused(row_steps, sink or row_steps[-1])
    arguments: tuple[Any, ...] = arguments_of(sink) if sink else ()
    make: Callable[..., Operator]
    if sink is None:
        program, make = kernel.program(shape, sinks.Columns()), Fused
    elif sink.kind is Kind.TAKE:
        program, make = (
            kernel.program(shape, sinks.Columns(is_limited=True)),
            partial(FusedTake, wanted=arguments[0]),
        )
    elif sink.kind is Kind.COMBINE:
        program = kernel.program(shape, ANY_LAYOUT, arguments[:2])
        make = partial(FusedAggregate, functions=arguments, is_final=is_final)
    else:
        new_summary = partial(_SUMMARIES[sink.kind], *arguments)
        program, make = new_summary().program(kernel, shape), partial(FusedSummary, new_summary=new_summary)
    taken = [*row_steps, sink] if sink else row_steps
    if isinstance(program, Refusal) and sink and program.step >= len(row_steps):
        if row_steps:
            apart = _apart(row_steps, sink, shape, drains, is_final)
        else:
            apart = _gathering(sink, shape, is_final, program) if sink.kind in growing.FOLDS else None
        if isinstance(apart, Native) or (apart and growing.is_of_container(program)):
            return apart
    if isinstance(program, Refusal):
        return Refused(min(program.step, len(taken) - 1), program.reason)
    if program.kernel.layout.accumulators and not drains:
        return Refused(0, "it adds to an accumulator, and only some of its rows may be asked for")
    plan = program.kernel.sink_plan
    output = plan.output.shape if plan.output else pairs_of(program)
    line = line_of_steps(list(map(planned, taken)), None if sink and sink.kind in _SUMMARIES else output)
    if not plan.is_reached:
        line = replace(line, title=f"{line.title}, but each row of this type is dropped or steps aside")
    return Native(make(line, kernel, shape), program)


def _filtered_partition(steps: Sequence[BoundStep], shape: Shape) -> Native | None:
    """One kernel for filters and the function of a partition after them, so that no rows are copied."""
    count = next((i for i, step in enumerate(steps) if step.kind is not Kind.FILTER), 0)
    whole = steps[count]
    if not (0 < count <= MAX_STEPS_PER_KERNEL and whole.kind is Kind.MAP_PARTITIONS and whole.has_user_code):
        return None
    taken = [*steps[:count], *fusible(steps[count:])[0]]
    kernel = fused(taken, taken[-1])
    program = kernel.program(shape, sinks.Columns())
    if isinstance(program, Refusal) or not (output := program.kernel.sink_plan.output):
        return None
    # Rows that the filters drop would be held too.
    if HOLDS_ROWS in program.kernel.notes or program.kernel.layout.accumulators:
        return None
    return Native(Fused(line_of_steps(list(map(planned, taken)), output.shape), kernel, shape), program)


def _apart(
    row_steps: Sequence[BoundStep], sink: BoundStep, shape: Shape, drains: bool, is_final: bool
) -> Native | Refused | None:
    """The steps' own operator, if their sink can take their rows only by way of columns."""
    steps = leading_operator(row_steps, shape, drains, is_final)
    if isinstance(steps, Refused):
        return None
    if steps.has_note(SHOWS_SET_ORDER) and any(step.kind is Kind.FLAT_MAP for step in row_steps):
        return steps
    after = leading_operator([sink], steps.operator.line.shape, drains, is_final)
    if isinstance(after, Refused):
        return after._replace(step=len(row_steps)) if steps.operator.line.shape else None
    return steps if after.gathers else None


def _gathering(step: BoundStep, shape: Shape, is_final: bool, refusal: Refusal) -> Native | Refused:
    outcome = growing.growing(step, shape, is_final, refusal)
    if isinstance(outcome, Refusal):
        return Refused(0, outcome.reason)
    output = outcome.program.kernel.sink_plan.output
    line = line_of_steps(
        [planned(step)], output.shape if output and step.kind is Kind.COMBINE else None, how=growing.HOW
    )
    return Native(outcome.operator(line), outcome.program)


def pairs_of(program: Program) -> Shape | None:
    """The shape of the (key, state) rows of a kernel that folds by key."""
    table = program.kernel.sink_plan.table
    return Struct((table.key, table.state)) if table else None


def fusible(steps: Sequence[BoundStep]) -> tuple[Sequence[BoundStep], BoundStep | None]:
    """The first steps that would share a kernel, and the sink that would end it."""
    has_whole = steps[0].kind is Kind.MAP_PARTITIONS
    stop = int(has_whole)
    while stop < min(len(steps), MAX_STEPS_PER_KERNEL) and steps[stop].kind in ROW_WISE:
        stop += 1
    has_sink = stop < len(steps) and steps[stop].kind in _SINKS and not has_whole
    return steps[:stop], steps[stop] if has_sink else None


def _sampler(step: BoundStep) -> Sampler | None:
    function = arguments_of(step)[0] if step.kind is Kind.MAP_PARTITIONS and not step.has_user_code else None
    return function if isinstance(function, Sampler) else None


def _on_chunks(step: BoundStep, shape: Shape | None) -> Operator:
    line = partial(line_of_steps, [planned(step)], how="on whole batches")
    if sampler := _sampler(step):
        return chunkwise.Chunkwise(line(shape), sampler.of_chunks)
    if step.kind is Kind.COUNT:
        return chunkwise.CountRows(line(None))
    arguments = arguments_of(step)
    if step.kind is Kind.TAKE:
        return chunkwise.Chunkwise(line(shape), partial(chunkwise.take, *arguments))
    if step.kind is Kind.SKETCH:
        return chunkwise.Chunkwise(line(None), partial(chunkwise.sketched, *arguments))
    return chunkwise.Chunkwise(line(shape and Struct((shape, INT))), partial(chunkwise.indexed, *arguments))
