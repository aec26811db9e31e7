"""The interpreted form of `aggregate`. It stands apart, as a Python worker should not load the compiler."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from colspark.core.failed_rows import blame
from colspark.core.frozen import Frozen
from colspark.core.pairs import blame_row
from colspark.executor.operators.buckets.spill import FIRST_DEPTH, LAST_DEPTH, ObjectBudget, SpillFile
from colspark.runtime.rows import batches, footprint
from colspark.shuffle.tags import Role, Tag

_ABSENT: Any = object()


class _Combiner:
    def __init__(self, functions: Frozen, budget: ObjectBudget) -> None:
        self._create, self._merge_value, self._merge_combiners = functions.load()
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
                try:
                    held = find(key, _ABSENT)
                    if held is not _ABSENT:
                        table[key] = merge(held, value)
                    else:
                        table[key] = value if create is None else create(value)
                except Exception as error:
                    blame(error, (key, value))
                    raise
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
    functions: Frozen, budget: ObjectBudget, runs: Sequence[tuple[Tag, int | None]], rows: Iterable[Any]
) -> Iterator[tuple[Any, Any]]:
    """One (key, combined) row per key. `runs` has the tag and the length of each stretch of the rows."""
    source = iter(rows)
    streams = ((tag, islice(source, length)) for tag, length in runs)
    return _Combiner(functions, budget).merged(streams, FIRST_DEPTH)


def combine_for_shuffle(
    functions: Frozen, budget: ObjectBudget, as_columns: bool, rows: Iterable[Any], seeds: Iterable[Any] = ()
) -> Iterator[Any]:
    """Chunks of combiners, then of the values that came once memory was full, each after their role.

    `seeds` are the combiners of earlier rows.
    """
    table = dict(seeds)
    source = iter(rows)
    is_whole = _Combiner(functions, budget).add(table, source, True, budget.memory)
    yield Role.WHOLE if is_whole else Role.SEED
    yield from chain.from_iterable(batches(iter(table.items()), as_columns))
    table.clear()
    if not is_whole:
        yield Role.RAW
        yield from chain.from_iterable(batches(((key, value) for key, value in source), as_columns))
