"""Grouping, joining and sorting one unit of rows in native code."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from colspark.columns.buffers import allocate
from colspark.columns.column import Column
from colspark.columns.gather import CountingSort, take, take_array
from colspark.columns.pairs import pair
from colspark.columns.reshape import blank, cast, concat, unify_all
from colspark.columns.shapes import NONE, Binary, List, Shape, Struct, Union, children, union
from colspark.executor.wide.limits import Limits
from colspark.executor.wide.segments import Side, columns_of, load, shape_of, sliced, weight_of
from colspark.executor.wide.units import Unit
from colspark.keys.kinds import for_ordering, holds_floats, is_comparable
from colspark.keys.normalized import Keys
from colspark.keys.table import KeyTable
from colspark.native import call
from colspark.plan.operations import Join, Sort
from colspark_kernels import tables


def pair_shapes(unit: Unit) -> list[Struct] | None:
    """For each side a (key, value) shape that holds its rows, with one key shape for all, if there is one."""
    shapes = [shape_of(side) for side in unit]
    found = [shape for shape, side in zip(shapes, unit, strict=True) if side]
    if not found or not all(isinstance(s, Struct) and s.kind == "tuple" and len(s.items) == 2 for s in found):
        return None
    key = unify_all(children(shape)[0] for shape in found if shape)
    return None if key is None else [Struct((key, children(shape)[1] if shape else NONE)) for shape in shapes]


def group(unit: Unit, shapes: list[Struct], limits: Limits) -> Iterator[Column]:
    """Keys come in the order in which they are first seen, and each key's values in their order."""
    sides = [load(side, shape) for side, shape in zip(unit, shapes, strict=True)]
    keys = concat([side.children[0] for side in sides])
    table = KeyTable(Keys(keys))
    count, start, groups = len(table.firsts), 0, []
    for side in sides:
        sort = CountingSort(count, table.ids[start : start + side.length])
        groups.append((sort.starts, sort.apply(side.children[1])))
        start += side.length
    if count:
        yield grouped(take(keys, table.firsts), groups)


def grouped(keys: Column, sides: list[tuple[np.ndarray, Column]]) -> Column:
    """The rows of a group operation, from each side's offsets and values."""
    groups = []
    for offsets, values in sides:
        if values.shape == NONE and values.length:
            # A list of plain NONE stands for lists that are all empty.
            values = cast(values, Union((NONE,)))
        groups.append(Column(List(values.shape, "group"), keys.length, (offsets,), (values,)))
    together = Column(Struct(tuple(each.shape for each in groups)), keys.length, (), groups)
    return pair(keys, together if len(groups) > 1 else groups[0])


def sort(operation: Sort, side: Side, shape: Struct, limits: Limits) -> Iterator[Column] | None:
    """None if only Python can say how these keys sort."""
    rows = load(side, shape)
    column = for_ordering(rows.children[0])
    if column is None or (keys := Keys(column)).has_nan:
        return None
    ordered = take(rows.children[1] if operation.values_only else rows, keys.order(operation.ascending))
    return sliced(ordered, 2 * limits.rows_per_batch(rows.length, ordered.nbytes))


def can_join(unit: Unit, shapes: list[Struct], limits: Limits) -> bool:
    """A join gives every row the first of its equal keys, which takes Python if some are negative zeros."""
    key = shapes[0].items[0]
    return is_comparable(key) and not (
        holds_floats(key)
        and any(
            Keys(column.children[0]).has_negative_zero
            for side, shape in zip(unit, shapes, strict=True)
            for column in columns_of(side, shape, limits)
        )
    )


def built_side(unit: Unit, limits: Limits) -> int:
    """The side of a join to hold in a table: the right, to keep the left's order, unless it is large."""
    left, right = map(weight_of, unit)
    return 0 if right > max(limits.unit_weight, 2 * left) else 1


@dataclass
class HashJoin:
    """One side goes into a table, and the other streams past it."""

    operation: Join
    unit: Unit
    shapes: list[Struct]
    limits: Limits

    def __post_init__(self) -> None:
        self._built = built_side(self.unit, self.limits)
        how = self.operation.how
        # Whether each side keeps its rows that match nothing.
        self._keeps = how in ("left", "full", "anti"), how in ("right", "full")
        self._rows = load(self.unit[self._built], self.shapes[self._built])
        self._table = KeyTable(Keys(self._rows.children[0]))
        self._members: CountingSort | None = None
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
                rows, ids = take(rows, found), take_array(ids, found)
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
                yield self._joined(take(rows, ours[:count]), theirs[:count])

    def _joined(self, streamed: Column, theirs: np.ndarray) -> Column:
        """Streamed rows with the built rows at `theirs`, which is negative where there is none."""
        (keys, own), built = streamed.children, take(self._rows.children[1], theirs)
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
    if not isinstance(shape, Binary | List):
        return sum(buffer.nbytes for buffer in column.buffers) // column.length + sum(
            map(_widest, column.children)
        )
    offsets = column.buffers[0]
    return int(np.diff(offsets).max()) * column.nbytes // max(int(offsets[-1] - offsets[0]), 1)
