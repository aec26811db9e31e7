"""The operators for states that grow: before a shuffle, and for a whole partition."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, repeat
from typing import TYPE_CHECKING, Any

from colspark.columns.column import Chunk, Column
from colspark.columns.pairs import pair
from colspark.columns.shapes import NONE
from colspark.core.metrics import RowCounts
from colspark.executor.lines import Line
from colspark.executor.operators.aggregate import Combined, CombinedFlow, PythonAggregate
from colspark.executor.operators.buckets.limits import Limits
from colspark.executor.operators.buckets.segments import batched
from colspark.executor.operators.flow import Flow, computed
from colspark.executor.operators.gathered import GatheredTable, GroupKernels
from colspark.executor.operators.interface import Operator
from colspark.plan.steps import BoundStep
from colspark.runtime.rows import Rows
from colspark.shuffle.tags import Role, Tag

if TYPE_CHECKING:
    from colspark.executor.state import TaskState

# With fewer rows than this for each key, folding before the shuffle costs more than it saves.
FEWEST_REPEATS = 4

_VALUES = Tag(Role.RAW)


class GatheredAggregate(Operator):
    """Combines for as long as that makes the rows smaller, and leaves the rest to the reducer."""

    def __init__(self, line: Line, kernels: GroupKernels, is_final: bool) -> None:
        super().__init__(line)
        self._kernels, self._is_final = kernels, is_final

    def run(self, task: TaskState, inputs: Sequence[Flow], partition: int) -> Flow:
        if not task.is_worth_compiling(inputs[0].length or 0):
            return PythonAggregate(self.line, self._is_final).run(task, inputs, partition)
        return CombinedFlow(task, partial(self._combined, task, inputs[0], task.counts(self.line)))

    def _combined(self, task: TaskState, flow: Flow, counts: RowCounts) -> Combined:
        table, limits = GatheredTable(self._kernels, task, counts), Limits(task.memory)
        chunks = batched(flow.chunks(), limits)
        for chunk in chunks:
            if not table.add(_VALUES, chunk):
                chunks = chain([chunk], chunks)
                break
            if table.is_due(limits.unit_weight):
                is_first, nbytes = not table.folded_bytes, table.new_bytes
                if (is_first and table.repeats() < FEWEST_REPEATS) or not table.fold():
                    break
                if 2 * table.folded_bytes > nbytes:
                    break
        else:
            pays = (
                self._is_final
                or table.folded_bytes
                or not table.new_rows
                or table.repeats() >= FEWEST_REPEATS
            )
            if pays and (states := table.finish()) is not None:
                yield from zip(repeat(Role.WHOLE), states)
                return
        yield from table.held()
        del table
        yield from zip(repeat(Role.RAW), chunks)


class GatheredFold(Operator):
    """`reduce`, `fold` or `aggregate` of a partition, as that of one key."""

    def __init__(self, line: Line, kernels: GroupKernels, zero: Column | None) -> None:
        """`zero` has the one (None, state) row to start from."""
        super().__init__(line)
        self._kernels, self._zero = kernels, zero

    def run(self, task: TaskState, inputs: Sequence[Flow], partition: int) -> Flow:
        return Flow(task, partial(self._folded, task, inputs[0], task.counts(self.line)))

    def _folded(self, task: TaskState, flow: Flow, counts: RowCounts) -> Iterator[Chunk]:
        table, limits = GatheredTable(self._kernels, task, counts), Limits(task.memory)
        if self._zero is not None:
            table.add(Tag(Role.SEED), self._zero)
        chunks = batched(flow.chunks(), limits)
        if task.is_worth_compiling(flow.length or 0):
            for chunk in chunks:
                if not (isinstance(chunk, Column) and table.add(_VALUES, without_key(chunk))):
                    chunks = chain([chunk], chunks)
                    break
                if table.is_due(limits.unit_weight) and not table.fold():
                    break
            else:
                if (states := table.finish()) is not None:
                    yield from _states_of(states)
                    return
        # A state that is held comes first, and the values go on from it.
        rows = Flow(task, partial(chain, [held.children[1] for _, held in table.held()], chunks))
        yield from computed(task, partial(_reduced, self.line.steps[-1].step), [rows]).chunks()


def without_key(rows: Column) -> Column:
    return pair(Column(NONE, rows.length), rows)


def _states_of(chunks: list[Chunk]) -> Iterator[Chunk]:
    for chunk in chunks:
        if isinstance(chunk, Column):
            yield chunk.children[1]
        else:
            yield from Rows(rows=(state for _, state in Rows([chunk]))).chunks()


def _reduced(step: BoundStep, rows: Iterable[Any]) -> Iterator[Any]:
    function, rest = step.arguments_in(step.arguments.load())[0], iter(rows)
    for first in rest:
        yield functools.reduce(function, rest, first)
