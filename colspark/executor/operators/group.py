"""`groupByKey` and `cogroup`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from colspark.columns.column import Chunk, Column
from colspark.columns.encode import encode_as
from colspark.columns.gather import CountingSort, take
from colspark.columns.pairs import pair
from colspark.columns.reshape import concat
from colspark.columns.shapes import OPAQUE, List, Shape, Struct, union
from colspark.core.result_iterable import ResultIterable
from colspark.executor.operators.buckets.limits import Limits, group_too_large
from colspark.executor.operators.buckets.segments import InMemory, load
from colspark.executor.operators.buckets.spill import FIRST_DEPTH, LAST_DEPTH, ObjectBudget, SpillFile
from colspark.executor.operators.buckets.units import Unit, UnitCutter, total_weight
from colspark.executor.operators.by_key import ByKey, SegmentFlow
from colspark.executor.operators.flow import Flow
from colspark.executor.operators.heavy_groups import grouped, heavy_groups, router_unless_heavy
from colspark.keys.normalized import Keys
from colspark.keys.table import KeyTable
from colspark.runtime.groups.counting import stand_ins
from colspark.runtime.rows import Rows

if TYPE_CHECKING:
    from colspark.executor.state import TaskState

# A dict's entry for a key, and an empty list.
_ENTRY_BYTES = 160


class HashGroup(ByKey):
    """Keys come in the order in which they are first seen, and each key's values in their order."""

    def run(self, task: TaskState, inputs: Sequence[Flow], partition: int) -> Flow:
        groups = super().run(task, inputs, partition)
        if isinstance(inputs[0], SegmentFlow) and inputs[0].is_counted:
            return Flow(task, lambda: stand_ins(groups.chunks()))
        return groups

    def interpreted(self, budget: ObjectBudget) -> Callable[..., Iterable[Any]]:
        return partial(_group_rows, budget)

    def shape_of(self, key: Shape, values: list[Shape]) -> Shape:
        groups = tuple(List(value, "group") for value in values)
        return Struct((key, groups[0] if len(groups) == 1 else Struct(groups)))

    def cutter(self, task: TaskState, limits: Limits) -> UnitCutter:
        return UnitCutter(task, limits, router_for=partial(router_unless_heavy, limits))

    def natively(
        self, cutter: UnitCutter, unit: Unit, shapes: list[Struct], all_equal: bool
    ) -> Iterator[Chunk]:
        task, limits = cutter.task, cutter.limits
        rest = yield from heavy_groups(unit, shapes, task, limits)
        for part, _ in UnitCutter(task, limits).units(rest, None):
            if total_weight(part) <= limits.largest_group_bytes:
                yield from _group_columns(part, shapes)
            else:
                # Many keys that share one hash, as NaNs do.
                yield from self.in_python(task, part, may_be_here=False)

    def with_odd_rows(self, cutter: UnitCutter, unit: Unit, shapes: list[Struct]) -> Iterable[Chunk] | None:
        """A group that may be too large for Python stays a column, with its odd values in it as pickles."""
        if total_weight(unit) <= cutter.limits.largest_unit_weight:
            return None
        wider = [Struct((shape.items[0], union(shape.items[1], OPAQUE))) for shape in shapes]
        unit = [list(side) for side in unit]
        for side, shape in zip(unit, wider, strict=True):
            for i, segment in enumerate(side):
                if segment.shape is None:
                    keys, values, *_ = zip(*Rows(segment.chunks(0, 0)), strict=False)
                    known, pickles = encode_as(keys, shape.items[0]), encode_as(values, OPAQUE)
                    if known is None or pickles is None:
                        return None
                    side[i] = InMemory(pair(known, pickles), segment.tag)
        return self.natively(cutter, unit, wider, False)


def _group_columns(unit: Unit, shapes: list[Struct]) -> Iterator[Column]:
    sides = [load(side, shape) for side, shape in zip(unit, shapes, strict=True)]
    keys = concat([side.children[0] for side in sides])
    table = KeyTable(Keys(keys).as_one_word())
    count, start, groups = len(table.firsts), 0, []
    for side in sides:
        sort = CountingSort(count, table.ids[start : start + side.length])
        groups.append((sort.starts, sort.apply(side.children[1])))
        start += side.length
    if count:
        yield grouped(take(keys, table.firsts), groups)


def _group_rows(budget: ObjectBudget, *inputs: Iterable[Any]) -> Iterator[Any]:
    if len(inputs) > 1:
        return ((key, tuple(map(ResultIterable, lists))) for key, lists in cogrouped(budget, inputs))
    return (
        (key, ResultIterable(values)) for key, (values,) in _groups([(0, inputs[0])], 1, budget, FIRST_DEPTH)
    )


def cogrouped(budget: ObjectBudget, inputs: Sequence[Iterable[Any]]) -> Iterator[tuple[Any, list[list[Any]]]]:
    """Each key with a list of values for each input. Fields past a row's second are dropped."""
    sides = [(side, map(itemgetter(0, 1), rows)) for side, rows in enumerate(inputs)]
    return _groups(sides, len(sides), budget, FIRST_DEPTH)


def _groups(
    streams: Iterable[tuple[int, Iterable[Any]]], sides: int, budget: ObjectBudget, depth: int
) -> Iterator[tuple[Any, list[list[Any]]]]:
    """Each key with a list of values per side, given streams of pairs with the number of their side."""
    tables: list[dict[Any, list[Any]]] = [{} for _ in range(sides)]
    used = 0
    streams = iter(streams)
    for side, rows in streams:
        table, rows = tables[side], iter(rows)
        for block, nbytes in budget.blocks(rows):
            known = len(table)
            for key, value in block:
                if key in table:
                    table[key].append(value)
                else:
                    table[key] = [value]
            used += nbytes + (len(table) - known) * _ENTRY_BYTES
            if used <= budget.memory:
                continue
            if depth < LAST_DEPTH and len({key for each in tables for key in islice(each, 2)}) > 1:
                with SpillFile(budget) as spill:
                    for number, each in enumerate(tables):
                        spill.add_by_key(
                            ((k, v) for k, values in each.items() for v in values), number, depth
                        )
                        each.clear()
                    for number, rest in chain([(side, rows)], streams):
                        spill.add_by_key(rest, number, depth)
                    for number in spill.numbers:
                        yield from _groups(spill.read(number), sides, budget, depth + 1)
                return
            if used > budget.largest_group:
                raise group_too_large(used, budget.largest_group)
    for side, table in enumerate(tables):
        later = tables[side + 1 :]
        for key, values in table.items():
            if sides == 1:
                yield key, [values]
            else:
                yield key, [*([] for _ in range(side)), values, *[other.pop(key, []) for other in later]]
