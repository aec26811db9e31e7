"""The wide operators on Python objects. They define what the native ones must give, and they spill too."""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import chain, islice, product, repeat
from operator import itemgetter
from typing import Any

from colspark.core.pairs import blame_row
from colspark.core.result_iterable import ResultIterable
from colspark.executor.rows import batches
from colspark.executor.wide.limits import group_too_large
from colspark.executor.wide.spill import POINTER_BYTES, Budget, SpillFile, footprint
from colspark.plan.operations import Aggregator, Group, Join, Sort
from colspark.shuffle.tags import Role, Tag

# Salts from here on differ from those of any native split that came before.
FIRST_DEPTH = 64
# Keys that so many spills have not parted have the same hash, and never will part.
LAST_DEPTH = FIRST_DEPTH + 6
# A dict's entry for a key, and an empty list.
_ENTRY_BYTES = 160
_ABSENT: Any = object()


def run(operation: Group | Join | Sort, budget: Budget, *inputs: Iterable[Any]) -> Iterator[Any]:
    """The operation's rows."""
    if isinstance(operation, Sort):
        return _sort(operation, budget, *inputs)
    if len(inputs) == 1:
        groups = _groups([(0, inputs[0])], 1, budget, FIRST_DEPTH)
        return ((key, ResultIterable(values)) for key, (values,) in groups)
    sides = [(side, map(itemgetter(0, 1), rows)) for side, rows in enumerate(inputs)]
    groups = _groups(sides, len(sides), budget, FIRST_DEPTH)
    if isinstance(operation, Group):
        return ((key, tuple(map(ResultIterable, lists))) for key, lists in groups)
    return _join(operation.how, groups)


def _join(how: str, groups: Iterator[tuple[Any, list[list[Any]]]]) -> Iterator[Any]:
    no_left = [None] if how in ("right", "full") else []
    no_right = [None] if how in ("left", "full") else []
    for key, (left, right) in groups:
        if how == "anti":
            if not right:
                yield from zip(repeat(key), left)
        else:
            for both in product(left or no_left, right or no_right):
                yield key, both


def _groups(
    streams: Iterable[tuple[int, Iterable[Any]]], sides: int, budget: Budget, depth: int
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


def _sort(operation: Sort, budget: Budget, rows: Iterable[Any]) -> Iterator[Any]:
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


class _Combiner:
    def __init__(self, aggregator: Aggregator, budget: Budget) -> None:
        self._create, self._merge_value, self._merge_combiners = aggregator.functions.load()
        self._budget = budget

    def add(self, table: dict[Any, Any], rows: Iterator[Any], are_values: bool, room: int) -> bool:
        """Combine rows into `table` until they end, which gives True, or it takes more than `room`."""
        create, merge = (self._create, self._merge_value) if are_values else (None, self._merge_combiners)
        find = table.get
        # Rows are not gathered in lists, as a generator may hand out one object again and again.
        for first in rows:
            for row in chain([first], islice(rows, self._budget.block_rows(footprint(first)))):
                try:
                    key, value = row
                except Exception as error:
                    blame_row(error, row)
                    raise
                held = find(key, _ABSENT)
                if held is not _ABSENT:
                    table[key] = merge(held, value)
                else:
                    table[key] = value if create is None else create(value)
            if len(table) > 1 and footprint(table) > room:
                return False
        return True

    def merged(self, streams: Iterable[tuple[Tag, Iterable[Any]]], depth: int) -> Iterator[tuple[Any, Any]]:
        """One row per key. A map task's seeds and raw values are combined with each other first."""
        total: dict[Any, Any] = {}
        current: dict[Any, Any] = {}
        memory = self._budget.memory // 2 if depth < LAST_DEPTH else 2**62
        owner = 0
        streams = iter(streams)
        for tag, rows in streams:
            if current and (tag.role is Role.WHOLE or tag.map_partition != owner):
                total, current = self._absorb(total, current), {}
            owner, rows = tag.map_partition, iter(rows)
            fits = len(total) < 2 or footprint(total) <= memory
            if fits and self.add(
                total if tag.role is Role.WHOLE else current, rows, tag.role is Role.RAW, memory
            ):
                continue
            with SpillFile(self._budget) as spill:
                for label, table in (Tag(), total), (Tag(Role.SEED, owner), current):
                    spill.add_by_key(table.items(), label, depth)
                    table.clear()
                for label, rest in chain([(tag, rows)], streams):
                    spill.add_by_key(rest, label, depth)
                for number in spill.numbers:
                    yield from self.merged(spill.read(number), depth + 1)
            return
        yield from self._absorb(total, current).items()

    def _absorb(self, total: dict[Any, Any], later: dict[Any, Any]) -> dict[Any, Any]:
        if total:
            self.add(total, iter(later.items()), False, 2**62)
        return total or later


def combine(
    aggregator: Aggregator, budget: Budget, runs: Sequence[tuple[Tag, int | None]], rows: Iterable[Any]
) -> Iterator[tuple[Any, Any]]:
    """One (key, combined) row per key. `runs` has the tag and the length of each stretch of the rows."""
    source = iter(rows)
    streams = ((tag, islice(source, length)) for tag, length in runs)
    return _Combiner(aggregator, budget).merged(streams, FIRST_DEPTH)


def combine_for_shuffle(
    aggregator: Aggregator, budget: Budget, as_columns: bool, rows: Iterable[Any]
) -> Iterator[Any]:
    """Chunks of combiners, then of the values that came once memory was full, each after their role."""
    table: dict[Any, Any] = {}
    source = iter(rows)
    is_whole = _Combiner(aggregator, budget).add(table, source, True, budget.memory)
    yield Role.WHOLE if is_whole else Role.SEED
    yield from chain.from_iterable(batches(iter(table.items()), as_columns))
    table.clear()
    if not is_whole:
        yield Role.RAW
        yield from chain.from_iterable(batches(((key, value) for key, value in source), as_columns))
