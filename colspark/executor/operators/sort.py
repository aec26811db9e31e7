"""The sorts."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import chain
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from colspark.columns.column import Chunk, Column
from colspark.columns.decode import row_reader
from colspark.columns.gather import deferred, take_lazily
from colspark.columns.pickling import pickle_rows
from colspark.columns.shapes import Shape, Struct
from colspark.executor.lines import Line
from colspark.executor.operators.buckets.limits import Limits
from colspark.executor.operators.buckets.routers import RangeRouter, Router
from colspark.executor.operators.buckets.segments import chunks_of, columns_of, load, rows_in
from colspark.executor.operators.buckets.spill import ObjectBudget, SpillFile
from colspark.executor.operators.buckets.units import Unit, UnitCutter, total_weight
from colspark.executor.operators.by_key import ByKey
from colspark.executor.operators.flow import Flow
from colspark.keys.kinds import for_ordering, holds_floats, is_hashable
from colspark.keys.nan import may_hold_nan
from colspark.keys.normalized import Keys
from colspark.plan.operations import Sort
from colspark.plan.partitioners import RangePartitioner
from colspark.runtime.rows import POINTER_BYTES, sliced
from colspark.runtime.sketch import SAMPLE_BYTES

if TYPE_CHECKING:
    from colspark.executor.state import TaskState

# The keys sampled for each range when a unit is split again.
KEYS_PER_RANGE = 16


class RangeSort(ByKey):
    """Its units are ranges of keys, in order, and each is sorted by itself."""

    takes_keys = staticmethod(is_hashable)

    def __init__(self, line: Line, operation: Sort) -> None:
        super().__init__(line)
        self._operation = operation

    def run(self, task: TaskState, inputs: Sequence[Flow], partition: int) -> Flow:
        flow = super().run(task, inputs, partition)
        flow.length = inputs[0].length
        return flow

    def interpreted(self, budget: ObjectBudget) -> Callable[..., Iterable[Any]]:
        return partial(_sort_rows, self._operation, budget)

    def shape_of(self, key: Shape, values: list[Shape]) -> Shape:
        return values[0] if self._operation.values_only else Struct((key, values[0]))

    def cutter(self, task: TaskState, limits: Limits) -> UnitCutter:
        return UnitCutter(task, limits, router_for=partial(self._by_range, limits))

    def natively(
        self, cutter: UnitCutter, unit: Unit, shapes: list[Struct], all_equal: bool
    ) -> Iterable[Chunk] | None:
        (side,), (shape,), limits, values_only = unit, shapes, cutter.limits, self._operation.values_only
        if all_equal:
            return (rows.children[1] if values_only else rows for rows in columns_of(side, shape, limits))
        if total_weight(unit) > limits.largest_group_bytes:
            return None
        # `zipWithIndex` first runs a job that only counts, and most jobs drop the key or the value.
        rows = deferred(shape, rows_in(side), partial(load, side, shape))
        column = for_ordering(rows.children[0])
        if column is None or (holds_floats(column.shape) and may_hold_nan(column) and Keys(column).has_nan):
            return None
        kept = rows.children[1] if values_only else rows
        ordered = take_lazily(kept, rows.length, lambda: Keys(column).order(self._operation.ascending))
        return sliced(
            ordered, 2 * limits.rows_per_batch(rows.length, sum(segment.nbytes for segment in side))
        )

    def _by_range(self, limits: Limits, unit: Unit, bits: int, depth: int) -> Router | None:
        """A router with bounds from the unit's own keys, which sets apart the keys equal to each."""
        fitting = SAMPLE_BYTES * rows_in(unit[0]) // total_weight(unit)
        stride = max(1, rows_in(unit[0]) // max(2, min(KEYS_PER_RANGE << bits, fitting)))
        sample: list[Any] = []
        passed = 0
        for chunk in chunks_of(unit[0], limits):
            keys = for_ordering(chunk.children[0]) if isinstance(chunk, Column) else None
            if keys is None:
                return None
            sample += map(row_reader(keys), range(-passed % stride, keys.length, stride))
            passed += keys.length
        bounds = list(dict.fromkeys(RangePartitioner.even_bounds([(len(sample), sample)], 1 << bits)))
        return RangeRouter(1, bits + 1, pickle_rows(bounds), self._operation.ascending, equal_apart=True)


def _sort_rows(operation: Sort, budget: ObjectBudget, rows: Iterable[Any]) -> Iterator[Any]:
    first, reverse = itemgetter(0), not operation.ascending
    pairs: list[Any] = []
    used, spill = 0, None
    with ExitStack() as stack:
        for block, nbytes in budget.blocks(rows):
            pairs += [(key, value) for key, value in block]
            used += nbytes + 2 * POINTER_BYTES * len(block)
            if used > budget.memory:
                spill = spill or stack.enter_context(SpillFile(budget))
                pairs.sort(key=first, reverse=reverse)
                number = len(spill.numbers)
                for part, _ in budget.blocks(pairs):
                    spill.add(number, part)
                pairs, used = [], 0
        pairs.sort(key=first, reverse=reverse)
        ordered: Iterable[Any] = pairs
        if spill is not None:
            runs = [chain.from_iterable(part for _, part in spill.read(number)) for number in spill.numbers]
            ordered = heapq.merge(*runs, pairs, key=first, reverse=reverse)
        yield from map(itemgetter(1), ordered) if operation.values_only else ordered
