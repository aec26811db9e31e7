"""Combining by key, after a shuffle: each map's rows are folded by themselves, and then the maps in order."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, groupby, islice
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from colspark.columns.column import Chunk
from colspark.compiler.model.json_sample import offering
from colspark.core.frozen import Frozen
from colspark.core.metrics import RowCounts
from colspark.executor.lines import Line
from colspark.executor.operators import combiner
from colspark.executor.operators.buckets.combined import Buckets, has_hashable_keys, rows_of
from colspark.executor.operators.buckets.limits import Limits
from colspark.executor.operators.buckets.routers import Router
from colspark.executor.operators.buckets.segments import Side, batched, chunks_of, hold, rows_in, unpickled
from colspark.executor.operators.buckets.units import UnitCutter
from colspark.executor.operators.by_key import object_budget
from colspark.executor.operators.exchange import ShuffledFlow
from colspark.executor.operators.flow import DeferredFlow, Flow, computed
from colspark.executor.operators.gathered import GatheredTable, GroupKernels
from colspark.executor.operators.interface import Operator, Shapes
from colspark.runtime.folding import Folder
from colspark.runtime.loop import StepLoop
from colspark.runtime.steps import FusedSteps
from colspark.runtime.table.keyed import KeyedTable
from colspark.runtime.table.merging import BucketMerger, MergeKernels
from colspark.runtime.table.sink import KeyedSink
from colspark.shuffle.tags import Role, Tag

if TYPE_CHECKING:
    from colspark.executor.state import TaskState

# The types within parsed JSON are guessed from this many maps' combiners.
SAMPLED_CHUNKS = 2


class MergeAggregates(Operator):
    """One row per key of what aggregates have given: their combiners, and the values that they left."""

    def __init__(self, line: Line, functions: Frozen, choose: Callable[[Shapes], MergePlan]) -> None:
        """`choose` is given the shapes of the two."""
        super().__init__(line)
        self._functions, self._choose = functions, choose
        self._known_kernels: dict[Shapes, MergeKernels | None] = {}

    def line_for(self, shapes: Shapes) -> Line:
        return self._choose((shapes[0], None)).line

    def run(self, task: TaskState, inputs: Sequence[Flow], partition: int) -> Flow:
        (flow,) = inputs
        if isinstance(flow, ShuffledFlow):
            return Flow(task, partial(self._shuffled, flow))
        return DeferredFlow(
            task, lambda: flow if flow.is_live else Flow(task, partial(self._unshuffled, flow))
        )

    def _unshuffled(self, flow: Flow) -> Iterator[Chunk]:
        """The rows keep their first-seen order, unless they have outgrown memory."""
        combined = flow.with_roles()
        for role, chunk in combined:
            if role is Role.WHOLE:
                yield chunk
            else:
                tagged = ((Tag(role), chunk) for role, chunk in chain([(role, chunk)], combined))
                yield from self._merged(flow.task, hold(flow.task, tagged, Limits(flow.task.memory)), None)

    def _merged(self, task: TaskState, side: Side, router: Router | None) -> Iterator[Chunk]:
        if not side:
            return
        limits, loaded = Limits(task.memory), unpickled(side) if task.as_columns else None
        plan = self._planned(_usual_shapes(loaded or []), lambda: chunks_of(loaded or [], limits))
        counts = task.counts(plan.line)
        if plan.check:
            plan.check(plan.line)
        if plan.groups and loaded and task.is_worth_compiling(rows_in(loaded)):
            for (unit,), _ in UnitCutter(task, limits).units([loaded], router):
                states = _gathered(GatheredTable(plan.groups, task, counts), unit, limits)
                yield from self._in_worker(task, unit, counts) if states is None else states
            return
        if plan.steps is None or loaded is None:
            yield from self._in_worker(task, side, counts)
            return
        tables, rows_left = _Tables(plan, task, counts), rows_in(loaded)
        for (unit,), _ in _cutter(task).units([loaded], router):
            rows_left -= rows_in(unit)
            yield from tables.merged(unit, keeps_room=rows_left > 0)

    def _in_worker(self, task: TaskState, side: Side, counts: RowCounts) -> Iterator[Chunk]:
        counts.rows_interpreted += rows_in(side)
        runs = [(tag, rows_in(list(segments))) for tag, segments in groupby(side, attrgetter("tag"))]
        combine = partial(combiner.combine, self._functions, object_budget(task), runs)
        return computed(task, combine, [Flow(task, partial(chunks_of, side, Limits(task.memory)))]).chunks()

    def _shuffled(self, flow: ShuffledFlow) -> Iterator[Chunk]:
        """Native code takes many buckets at a time, if the rows are all of the usual kinds."""
        task, pieces = flow.task, flow.fetch_pieces()
        buckets = Buckets.of(pieces, _cutter(task)) if task.is_worth_compiling(flow.length or 0) else None
        plan = buckets and self._planned(
            buckets.shapes, lambda: chunks_of([*pieces.runs()], Limits(task.memory))
        )
        if not (buckets and plan and plan.steps and (kernels := self._kernels(plan, buckets.shapes))):
            yield from self._merged(task, [*pieces.runs()], flow.router)
            return
        counts, merger, tables = task.counts(plan.line), None, None
        for table, fits in buckets.batches():
            done = 0
            if fits:
                merger = merger or BucketMerger(kernels, task, *buckets.likely_keys)
                rows, done = merger.merge(table, buckets.shift, buckets.roles, *buckets.columns(table))
                counts.rows_compiled += rows_of(table[:done])
                yield rows
            if done < len(table):
                merger, tables = None, tables or _Tables(plan, task, counts)
                for unit in buckets.units(table[done:]):
                    yield from tables.merged(unit, keeps_room=True)

    def _planned(self, shapes: Shapes, chunks: Callable[[], Iterator[Chunk]]) -> MergePlan:
        with offering(lambda: islice(chunks(), SAMPLED_CHUNKS)):
            return self._choose(shapes)

    def _kernels(self, plan: MergePlan, shapes: Shapes) -> MergeKernels | None:
        if shapes not in self._known_kernels:
            assert plan.steps is not None
            self._known_kernels[shapes] = MergeKernels.find(plan.steps, plan.functions, *shapes)
        return self._known_kernels[shapes]


def _gathered(table: GatheredTable, unit: Side, limits: Limits) -> list[Chunk] | None:
    """The unit's states, or None if only Python could give them."""
    for segment in unit:
        for chunk in chunks_of([segment], limits):
            # Only a unit that is mostly one key is too large to be folded at once.
            if not table.add(segment.tag, chunk) or (
                table.is_due(limits.largest_unit_weight) and not table.fold()
            ):
                return None
    return table.finish()


def _cutter(task: TaskState) -> UnitCutter:
    return UnitCutter(task, Limits(task.memory), folds_rows=True, streams_rows=True)


@dataclass(frozen=True)
class MergePlan:
    line: Line
    # None if it is interpreted.
    steps: FusedSteps | None = None
    functions: tuple[Any, ...] = ()
    # Raises if such a line may not run.
    check: Callable[[Line], None] | None = None
    # In place of `steps`, for states that grow.
    groups: GroupKernels | None = None


class _Tables:
    """Merges a unit of any rows: one table has all the maps so far, and the other the current one."""

    def __init__(self, plan: MergePlan, task: TaskState, counts: RowCounts) -> None:
        assert plan.steps is not None
        self._total, self._current = (
            _MergedTable(StepLoop(plan.steps, task, counts), plan.functions) for _ in range(2)
        )
        self._limits = Limits(task.memory)

    def merged(self, unit: Side, keeps_room: bool) -> list[Chunk]:
        total, current, limits = self._total, self._current, self._limits
        # A map's seeds and raw rows carry its number; those of the maps that combined everything do not.
        for owner, run in groupby(unit, lambda s: None if s.tag.role is Role.WHOLE else s.tag.map_partition):
            target = total if owner is None or not len(total.table) else current
            for role, segments in groupby(run, attrgetter("tag.role")):
                part = list(segments)
                chunks = chunks_of(part, limits)
                for chunk in batched(chunks, limits) if len(part) > 2 else chunks:
                    (target.values if role is Role.RAW else target.combiners).fold(chunk)
            for chunk in current.table.drain(keeps_room=True) if target is current else ():
                total.combiners.fold(chunk)
        return total.table.drain(keeps_room)


class _MergedTable:
    def __init__(self, loop: StepLoop, functions: tuple[Any, ...]) -> None:
        create, merge_value, merge_combiners = functions
        self.table = KeyedTable(functions[1:], loop.steps, loop.host)
        self.values = Folder(loop, KeyedSink(self.table, create, merge_value))
        self.combiners = Folder(
            StepLoop(loop.steps, loop.host, loop.counts), KeyedSink(self.table, None, merge_combiners)
        )


def _usual_shapes(side: Side) -> Shapes:
    """Those of the combiners and of the values. Neither, unless this thread can hash all the keys."""
    columns = [segment for segment in side if segment.shape is not None]
    if not all(map(has_hashable_keys, {segment.shape for segment in columns})):
        return None, None
    usual = {
        segment.tag.role is Role.RAW: segment.shape for segment in sorted(columns, key=attrgetter("rows"))
    }
    return usual.get(False), usual.get(True)
