"""Combining by key, on both sides of a shuffle.

A map task combines until its table grows large without saving much. It then writes the table as seeds, and
its later rows as they are. A reducer folds each map's rows into that map's seeds before it merges the maps,
so every key sees the same calls in the same order, however much memory there was.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, groupby, islice, repeat
from operator import attrgetter, itemgetter
from typing import TYPE_CHECKING, Any

from colspark.columns.buffers import BATCH_ROWS
from colspark.columns.column import Chunk, Column
from colspark.columns.pairs import is_tuple
from colspark.columns.shapes import Shape, children
from colspark.compiler.model.json_sample import offering
from colspark.core.frozen import Frozen
from colspark.executor.lines import Line
from colspark.executor.operators import combiner
from colspark.executor.operators.buckets.limits import Limits
from colspark.executor.operators.buckets.routers import Router
from colspark.executor.operators.buckets.segments import (
    Side,
    batched,
    chunks_of,
    hold,
    rows_in,
    unpickled,
)
from colspark.executor.operators.buckets.units import UnitCutter
from colspark.executor.operators.by_key import SegmentFlow, object_budget
from colspark.executor.operators.flow import DeferredFlow, Flow, Tail, computed, messages, resumed
from colspark.executor.operators.interface import Operator, Shapes
from colspark.executor.operators.kernel import Fused, outputs
from colspark.keys.kinds import is_hashable
from colspark.plan.steps import Kind
from colspark.runtime.folding import Folder
from colspark.runtime.loop import StepLoop
from colspark.runtime.steps import FusedSteps
from colspark.runtime.table.entries import TableFull
from colspark.runtime.table.keyed import KeyedTable
from colspark.runtime.table.sink import KeyedSink
from colspark.shuffle.tags import Role, Tag

if TYPE_CHECKING:
    from colspark.executor.state import TaskState

# A table with more keys than this misses the cache, and then a row costs about as much to fold as to shuffle.
MOST_KEYS = 400_000
# It goes on all the same while its keys are at most this share of its pairs, as with the words of a text.
MOST_KEYS_PER_PAIR = 0.25
# This many pairs show from their repeats whether that many keys are to come.
TRIAL_PAIRS = 32_768
# Chance makes a trial's count of keys wrong by about a hundredth.
SHARE_MARGIN = 1.02
# The keys in this many first rows show how many pairs a `flatMap` makes of each.
TRIAL_ROWS = 256
# The types within parsed JSON are guessed from this many maps' combiners.
SAMPLED_CHUNKS = 2


Combined = Iterator[tuple[Role, Chunk]]


class CombinedFlow(Flow):
    def __init__(self, task: TaskState, combined: Callable[[], Combined]) -> None:
        super().__init__(task, lambda: map(itemgetter(1), combined()))
        self._combined = combined

    def with_roles(self) -> Combined:
        return self._combined()


class PythonAggregate(Operator):
    def __init__(self, line: Line, is_final: bool) -> None:
        """If it `is_final`, no shuffle follows."""
        super().__init__(line)
        self._functions, self._is_final = line.steps[-1].step.arguments, is_final

    def run(self, task: TaskState, inputs: Sequence[Flow], partition: int) -> Flow:
        (flow,), counts = inputs, task.counts(self.line)
        if not flow.is_live:
            inputs = [flow.interpreted((), partition, counts)]
        if self._is_final:
            runs = [(Tag(Role.RAW), None)]
            return computed(
                task, partial(combiner.combine, self._functions, object_budget(task), runs), inputs
            )
        return CombinedFlow(task, partial(_in_worker, self._functions, task, inputs))


def _in_worker(functions: Frozen, task: TaskState, rows_and_seeds: Sequence[Flow]) -> Combined:
    role, combine = (
        Role.WHOLE,
        partial(combiner.combine_for_shuffle, functions, object_budget(task), task.as_columns),
    )
    for item in messages(task, combine, rows_and_seeds):
        if isinstance(item, Role):
            role = item
        else:
            yield role, item


class FusedAggregate(Fused):
    """Combines as far as pays; or if it `is_final`, as far as memory allows."""

    def __init__(
        self, line: Line, steps: FusedSteps, shape: Shape, functions: tuple[Any, ...], is_final: bool
    ) -> None:
        super().__init__(line, steps, shape)
        self._functions, self._is_final = functions, is_final
        self._expands = Kind.FLAT_MAP in steps.kinds

    def _run(self, new_loop: Callable[[], StepLoop], head: Flow, tail: Tail) -> Flow:
        return CombinedFlow(head.task, lambda: self._combined(new_loop(), head, tail))

    def _combined(self, loop: StepLoop, head: Flow, tail: Tail) -> Combined:
        task, folded = head.task, None
        # A `flatMap` may have to start again, which rows that come from Python should not.
        if not (tail.is_live and self._expands):
            with suppress(TableFull):
                folded = self._fold(loop, head.chunks())
        if folded is None:
            # With the steps apart, the table gets their outputs a batch at a time.
            pairs, loop = outputs(loop, head.restart()), StepLoop(self.steps.none, task)
            folded = self._fold(loop, pairs)
        table, left = folded
        if left is not None:
            yield from zip(repeat(Role.SEED), table.drain())
            yield from zip(repeat(Role.RAW), outputs(loop, left) if loop.steps.kinds else left)
            yield from zip(repeat(Role.RAW), tail.chunks())
        elif tail.is_empty():
            yield from zip(repeat(Role.WHOLE), table.drain())
        else:
            yield from _in_worker(
                self.line.steps[-1].step.arguments, task, [tail.flow, Flow(task, table.drain)]
            )

    def _fold(self, loop: StepLoop, chunks: Iterator[Chunk]) -> tuple[KeyedTable, Iterator[Chunk] | None]:
        """The table, and the chunks that are left if it gives up."""
        table, limits = KeyedTable(self._functions[1:], self.steps.none, loop.host), Limits(loop.host.memory)
        folder, forecast = Folder(loop, KeyedSink(table, *self._functions[:2])), _Forecast()
        pairs_per_row, rows = None if Kind.FLAT_MAP in loop.steps.kinds else 1.0, 0
        # Chunks are cut by rows alone, as measuring a column would load the fields that no step reads.
        most = limits.batch_rows if limits.batch_rows < BATCH_ROWS else 2 * BATCH_ROWS
        for chunk in chunks:
            rest: Chunk | None = chunk
            while rest is not None:
                pairs = rows * (pairs_per_row or 0)
                saves_little = not self._is_final and forecast.saves_little(len(table), pairs)
                if saves_little or table.nbytes > limits.table_bytes:
                    return table, resumed(deque([rest]), chunks)
                trial = math.ceil((TRIAL_PAIRS - pairs) / pairs_per_row) if pairs_per_row else TRIAL_ROWS
                wanted, part, rest = min(trial, most) if trial > 0 else most, rest, None
                if isinstance(part, Column) and wanted < part.length:
                    part, rest = part.slice(0, wanted), part.slice(wanted, part.length)
                folder.fold(part)
                rows += part.length
                if pairs_per_row is None and rows >= TRIAL_ROWS:
                    pairs_per_row = max(1.0, len(table) / rows)
        return table, None


class _Forecast:
    """Compares a table's growth with that of one whose keys are drawn evenly from MOST_KEYS."""

    def __init__(self) -> None:
        # The share of the pairs that are drawn so. The rest repeat a few heavy keys, which the trial shows.
        self._share: float | None = None

    def saves_little(self, keys: int, pairs: float) -> bool:
        if pairs < TRIAL_PAIRS:
            return False
        expected = MOST_KEYS * -math.expm1(-pairs * (self._share or 1) / MOST_KEYS)
        if self._share is None and keys < MOST_KEYS:
            self._share = -math.log1p(-keys / MOST_KEYS) * MOST_KEYS / pairs * SHARE_MARGIN
        return keys > max(expected, MOST_KEYS_PER_PAIR * pairs)


class MergeAggregates(Operator):
    """One row per key of what aggregates have given: their combiners, and the values that they left."""

    def __init__(self, line: Line, functions: Frozen, choose: Callable[[Shapes], MergePlan]) -> None:
        """`choose` is given the shapes of the two."""
        super().__init__(line)
        self._functions, self._choose = functions, choose

    def line_for(self, shapes: Shapes) -> Line:
        return self._choose((shapes[0], None)).line

    def run(self, task: TaskState, inputs: Sequence[Flow], partition: int) -> Flow:
        (flow,) = inputs
        if isinstance(flow, SegmentFlow):
            return Flow(task, lambda: self._merged(task, flow.fetch(), flow.router))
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
        with offering(lambda: islice(chunks_of(loaded or [], limits), SAMPLED_CHUNKS)):
            plan = self._choose(_usual_shapes(loaded or []))
        counts = task.counts(plan.line)
        if plan.check:
            plan.check(plan.line)
        if plan.steps is None or loaded is None:
            counts.rows_interpreted += rows_in(side)
            runs = [(tag, rows_in(list(segments))) for tag, segments in groupby(side, attrgetter("tag"))]
            combine = partial(combiner.combine, self._functions, object_budget(task), runs)
            yield from computed(task, combine, [Flow(task, partial(chunks_of, side, limits))]).chunks()
            return
        total, current = (_MergedTable(StepLoop(plan.steps, task, counts), plan.functions) for _ in range(2))
        rows_left = rows_in(loaded)
        for (unit,), _ in UnitCutter(task, limits, folds_rows=True, streams_rows=True).units(
            [loaded], router
        ):
            rows_left -= rows_in(unit)
            # A map's seeds and raw rows carry its number; those of the maps that combined everything do not.
            for owner, run in groupby(
                unit, lambda s: None if s.tag.role is Role.WHOLE else s.tag.map_partition
            ):
                target = total if owner is None or not len(total.table) else current
                for role, segments in groupby(run, attrgetter("tag.role")):
                    part = list(segments)
                    chunks = chunks_of(part, limits)
                    for chunk in batched(chunks, limits) if len(part) > 2 else chunks:
                        (target.values if role is Role.RAW else target.combiners).fold(chunk)
                for chunk in current.table.drain(keeps_room=True) if target is current else ():
                    total.combiners.fold(chunk)
            yield from total.table.drain(keeps_room=rows_left > 0)


@dataclass(frozen=True)
class MergePlan:
    line: Line
    # None if it is interpreted.
    steps: FusedSteps | None = None
    functions: tuple[Any, ...] = ()
    # Raises if such a line may not run.
    check: Callable[[Line], None] | None = None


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
    for shape in {segment.shape for segment in columns}:
        if not (shape and is_tuple(shape) and len(children(shape)) == 2 and is_hashable(children(shape)[0])):
            return None, None
    usual = {
        segment.tag.role is Role.RAW: segment.shape for segment in sorted(columns, key=attrgetter("rows"))
    }
    return usual.get(False), usual.get(True)
