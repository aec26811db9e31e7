"""The joins."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product, repeat
from typing import TYPE_CHECKING, Any

import numpy as np

from colspark.columns.blanks import blank
from colspark.columns.buffers import allocate
from colspark.columns.column import Chunk, Column
from colspark.columns.gather import CountingSort, take, take_array, take_lazily
from colspark.columns.layouts import Offsets
from colspark.columns.pairs import pair
from colspark.columns.reshape import cast
from colspark.columns.shapes import NONE, Shape, Struct, Union, union
from colspark.columns.spans import with_spans
from colspark.executor.lines import Line
from colspark.executor.operators.buckets.limits import Limits
from colspark.executor.operators.buckets.segments import columns_of, load, rows_in, weight_of
from colspark.executor.operators.buckets.spill import ObjectBudget
from colspark.executor.operators.buckets.units import Unit, UnitCutter
from colspark.executor.operators.by_key import ByKey
from colspark.executor.operators.group import cogrouped
from colspark.keys.kinds import holds_floats
from colspark.keys.normalized import Keys
from colspark.keys.table import KeyTable
from colspark.native import call
from colspark.plan.operations import Join
from colspark.runtime.rows import sliced
from colspark_kernels import tables

if TYPE_CHECKING:
    from colspark.executor.state import TaskState

# With more streamed rows than this for each built one, the output points at the built side's strings.
REPEATS_FOR_SPANS = 2


class HashJoin(ByKey):
    def __init__(self, line: Line, operation: Join) -> None:
        super().__init__(line)
        self._operation, self._how = operation, operation.how

    def interpreted(self, budget: ObjectBudget) -> Callable[..., Iterable[Any]]:
        return partial(_join_rows, self._how, budget)

    def shape_of(self, key: Shape, values: list[Shape]) -> Shape:
        if self._how == "anti":
            return Struct((key, values[0]))
        left = union(NONE, values[0]) if self._how in ("right", "full") else values[0]
        right = union(NONE, values[1]) if self._how in ("left", "full") else values[1]
        return Struct((key, Struct((left, right))))

    def cutter(self, task: TaskState, limits: Limits) -> UnitCutter:
        return UnitCutter(
            task, limits, lambda unit: weight_of(unit[_built_side(unit, limits)]), streams_rows=True
        )

    def natively(
        self, cutter: UnitCutter, unit: Unit, shapes: list[Struct], all_equal: bool
    ) -> Iterable[Chunk] | None:
        # Every row gets the first of its equal keys, which takes Python if some are negative zeros.
        if holds_floats(shapes[0].items[0]) and any(
            Keys(column.children[0]).has_negative_zero
            for side, shape in zip(unit, shapes, strict=True)
            for column in columns_of(side, shape, cutter.limits)
        ):
            return None
        return _UnitJoin(self._operation, unit, shapes, cutter.limits)


def _join_rows(how: str, budget: ObjectBudget, *inputs: Iterable[Any]) -> Iterator[Any]:
    no_left = [None] if how in ("right", "full") else []
    no_right = [None] if how in ("left", "full") else []
    for key, (left, right) in cogrouped(budget, inputs):
        if how == "anti":
            if not right:
                yield from zip(repeat(key), left)
        else:
            for both in product(left or no_left, right or no_right):
                yield key, both


def _built_side(unit: Unit, limits: Limits) -> int:
    """The side of a join to hold in a table: the right, to keep the left's order, unless it is large."""
    left, right = map(weight_of, unit)
    return 0 if right > max(limits.unit_weight, 2 * left) else 1


@dataclass
class _UnitJoin:
    """One side goes into a table, and the other streams past it."""

    operation: Join
    unit: Unit
    shapes: list[Struct]
    limits: Limits

    def __post_init__(self) -> None:
        self._built = _built_side(self.unit, self.limits)
        # Whether each side keeps its rows that match nothing.
        self._keeps = self.operation.keeps_unmatched
        self._rows = load(self.unit[self._built], self.shapes[self._built])
        self._table = KeyTable(Keys(self._rows.children[0]))
        self._members: CountingSort | None = None
        self._values = self._rows.children[1]
        if rows_in(self.unit[1 - self._built]) > REPEATS_FOR_SPANS * self._rows.length:
            self._values = with_spans(self._values)
        self._row_bytes = self._rows.nbytes // max(self._rows.length, 1), _widest(self._rows)

    def __iter__(self) -> Iterator[Column]:
        built, streamed, is_anti = self._built, 1 - self._built, self.operation.how == "anti"
        # The last element takes the marks of the keys that were not found.
        matched = np.zeros(len(self._table.firsts) + 1 if self._keeps[built] else 0, bool)
        for rows in columns_of(self.unit[streamed], self.shapes[streamed], self.limits):
            ids, misses = self._table.find(Keys(rows.children[0], is_probe=True))
            if self._keeps[built]:
                matched[ids] = True
            if not is_anti:
                yield from self._matches(rows, ids, misses)
            elif self._keeps[streamed] and misses:
                yield take(rows, np.flatnonzero(ids < 0))
        if self._keeps[built] and len(left_over := np.flatnonzero(~matched[self._table.ids])):
            rows = take(self._rows, left_over)
            yield rows if is_anti else self._unmatched(rows)

    def _matches(self, rows: Column, ids: np.ndarray, misses: int) -> Iterator[Column]:
        keep = self._keeps[1 - self._built]
        mean, widest = self._row_bytes
        if not self._table.is_unique:
            widest += _widest(rows)
        # Any row may be repeated any number of times, so even a batch of the widest must fit.
        room = self.limits.rows_per_batch(1, max(mean + rows.nbytes // rows.length, widest // 16) // 2)
        if self._table.is_unique:
            if misses and not keep:
                found = np.flatnonzero(ids >= 0)
                rows, ids = _taken(rows, found), take_array(ids, found)
            start = 0
            for part in sliced(rows, 2 * room):
                yield self._joined(part, ids[start : start + part.length])
                start += part.length
            return
        if self._members is None:
            self._members = CountingSort(len(self._table.firsts), self._table.ids)
        members, cursor = (self._members.starts, self._members.order), np.zeros(2, np.int64)
        while cursor[0] < rows.length:
            ours, theirs = allocate(room, np.int64), allocate(room, np.int64)
            if count := call(
                tables.pair_rows, ids, len(ids), *members, int(keep), cursor, room, ours, theirs
            ):
                yield self._joined(_taken(rows, ours[:count]), theirs[:count])

    def _joined(self, streamed: Column, theirs: np.ndarray) -> Column:
        """Streamed rows with the built rows at `theirs`, which is negative where there is none."""
        (keys, own), built = streamed.children, _taken(self._values, theirs)
        if self._keeps[self._built]:
            own = _or_none(own, np.full(len(theirs), True))
        if self._keeps[1 - self._built]:
            built = _or_none(built, theirs >= 0)
        return self._rows_of(keys, own, built)

    def _unmatched(self, rows: Column) -> Column:
        """Built rows with `None` for the streamed side."""
        keys, built = rows.children
        if self._keeps[1 - self._built]:
            built = _or_none(built, np.full(rows.length, True))
        absent = blank(union(NONE, self.shapes[1 - self._built].items[1]), rows.length)
        return self._rows_of(keys, absent, built)

    def _rows_of(self, keys: Column, streamed: Column, built: Column) -> Column:
        return pair(keys, pair(streamed, built) if self._built else pair(built, streamed))


def _taken(column: Column, rows: np.ndarray) -> Column:
    """The step after a join seldom reads the key, or all the fields of both sides."""
    return take_lazily(column, len(rows), lambda: rows)


def _or_none(column: Column, present: np.ndarray) -> Column:
    shape = union(NONE, column.shape)
    if shape == NONE:
        return Column(NONE, column.length)
    if not isinstance(column.shape, Union):
        return Column(shape, column.length, (present.view(np.uint8),), (Column(NONE, column.length), column))
    column = cast(column, shape)
    return Column(shape, column.length, (column.buffers[0] * present,), column.children)


def _widest(column: Column) -> int:
    """About the most bytes that one row has."""
    shape: Shape = column.shape
    if not column.length:
        return 0
    if not isinstance(shape, Offsets):
        return sum(buffer.nbytes for buffer in column.buffers) // column.length + sum(
            map(_widest, column.children)
        )
    offsets = column.buffers[0]
    return int(np.diff(offsets).max()) * column.nbytes // max(int(offsets[-1] - offsets[0]), 1)
