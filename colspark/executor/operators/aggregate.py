"""Combining by key, before a shuffle. `merge` is what follows it.

A map task combines until its table grows large without saving much. It then writes the table as seeds, and
its later rows as they are. A reducer folds each map's rows into that map's seeds before it merges the maps,
so every key sees the same calls in the same order, however much memory there was.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import repeat
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from colspark.columns.buffers import BATCH_ROWS
from colspark.columns.column import Chunk, Column
from colspark.columns.shapes import Shape
from colspark.core.frozen import Frozen
from colspark.executor.lines import Line
from colspark.executor.operators import combiner
from colspark.executor.operators.buckets.limits import Limits
from colspark.executor.operators.by_key import object_budget
from colspark.executor.operators.flow import Flow, Tail, computed, messages, resumed
from colspark.executor.operators.interface import Operator
from colspark.executor.operators.kernel import Fused, outputs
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
TRIAL_PAIRS = 16_384
# A trial with no repeat at all may be of keys that go round, as `i % n` does. One row in this many is then
# combined before judging, which costs keys that never repeat about a twentieth of their time.
ROWS_PER_PATIENT_ROW = 24
# Chance makes a trial's count of keys wrong by about a hundredth.
SHARE_MARGIN = 1.02
# The keys in this many first rows show how many pairs a `flatMap` makes of each.
TRIAL_ROWS = 256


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
                folded = self._fold(loop, head.chunks(), head.source_length or 0)
        if folded is None:
            # With the steps apart, the table gets their outputs a batch at a time.
            pairs, loop = outputs(loop, head.restart()), StepLoop(self.steps.none, task)
            folded = self._fold(loop, pairs, 0)
        table, left = folded
        if left is not None:
            # Where a key's first value is its state, a seed is a value like the others.
            yield from zip(repeat(Role.RAW if self._functions[0] is None else Role.SEED), table.drain())
            yield from zip(repeat(Role.RAW), outputs(loop, left) if loop.steps.kinds else left)
            yield from zip(repeat(Role.RAW), tail.chunks())
        elif tail.is_empty():
            yield from zip(repeat(Role.WHOLE), table.drain())
        else:
            yield from _in_worker(
                self.line.steps[-1].step.arguments, task, [tail.flow, Flow(task, table.drain)]
            )

    def _fold(
        self, loop: StepLoop, chunks: Iterator[Chunk], length: int
    ) -> tuple[KeyedTable, Iterator[Chunk] | None]:
        """The table, and the chunks that are left if it gives up. `length` is their rows, or zero."""
        table, limits = KeyedTable(self._functions[1:], self.steps.none, loop.host), Limits(loop.host.memory)
        folder, forecast = Folder(loop, KeyedSink(table, *self._functions[:2])), _Forecast(length)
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

    def __init__(self, length: int) -> None:
        self._patience = min(length // ROWS_PER_PATIENT_ROW, MOST_KEYS)
        self._trial_pairs = TRIAL_PAIRS
        # The share of the pairs that are drawn so. The rest repeat a few heavy keys, which the trial shows.
        self._share: float | None = None

    def saves_little(self, keys: int, pairs: float) -> bool:
        if keys == pairs >= TRIAL_PAIRS:
            self._trial_pairs = self._patience
        if pairs < self._trial_pairs:
            return False
        expected = MOST_KEYS * -math.expm1(-pairs * (self._share or 1) / MOST_KEYS)
        if self._share is None and keys < MOST_KEYS:
            self._share = -math.log1p(-keys / MOST_KEYS) * MOST_KEYS / pairs * SHARE_MARGIN
        return keys > max(expected, MOST_KEYS_PER_PAIR * pairs)
