"""Leaves out of a `groupByKey`'s shuffle the values that cannot be among the few that its reader ranks first.

A value goes only if enough others of its key are strictly better, and the rest keep their order. So the
reader's own function gives the same answer, ties included.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from colspark.columns.buffers import allocate
from colspark.columns.column import Chunk, Column
from colspark.columns.gather import take
from colspark.columns.pairs import as_pairs
from colspark.columns.shapes import BOOL, BYTES, DATE, FLOAT, INT, NONE, STR, Shape, Struct, Union
from colspark.keys.kinds import for_ordering, is_comparable
from colspark.keys.nan import may_hold_nan
from colspark.keys.normalized import Keys, leading_words
from colspark.keys.table import KeyTable
from colspark.native import call
from colspark.plan.needs import Path, Ranking, field_number
from colspark_kernels import ranking as routines

# A table starts with so many entries, and is replaced by one eight times as large whenever it is half full.
FIRST_BITS = 15
# Past this, the table misses the cache too often to save time.
MOST_TABLE_BYTES = 16 << 20
# Thinning ends if it keeps more than this share of the rows.
MOST_KEPT = 0.75


class Thinner:
    def __init__(self, rankings: Sequence[Ranking], memory: int) -> None:
        self._bests = [_Best(each, min(MOST_TABLE_BYTES, memory // 8)) for each in rankings]
        self._pays = True
        self.has_dropped_rows = False
        # With a NaN, or values that only Python can order, the answer depends on every value of the group.
        self.has_met_odd_rows = False

    def thinned(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        for chunk in chunks:
            rows = None if self.has_met_odd_rows else self._kept(chunk)
            self.has_met_odd_rows = rows is None
            if rows is not None and len(rows) < chunk.length:
                assert isinstance(chunk, Column)
                chunk, self.has_dropped_rows = take(chunk, rows), True
            yield chunk

    def _kept(self, chunk: Chunk) -> np.ndarray | None:
        if not chunk.length:
            return np.zeros(0, np.int64)
        if not isinstance(chunk, Column) or (pairs := as_pairs(chunk, False)) is None:
            return None
        column, values = pairs.children[0], for_ordering(pairs.children[1])
        if values is None or may_hold_nan(values) or not is_comparable(column.shape):
            return None
        ranks = [_ranks(values, best.ranking) for best in self._bests]
        if any(each is None for each in ranks):
            return None
        if not self._pays:
            return np.arange(chunk.length)
        keys, marks = Keys(column), np.zeros(chunk.length, np.uint8)
        has_one_form = _has_one_form(column.shape)
        if lasts := keys.are_words and has_one_form:
            words = keys.words
        else:
            # These keys are known only by their numbers within this chunk.
            words = (table := KeyTable(keys.as_one_word())).ids
            if not has_one_form:
                # A group has the key of its first row.
                marks[table.firsts] = 1
        for best, own in zip(self._bests, ranks, strict=True):
            assert own is not None
            best.mark(words, own, marks, (column.shape, values.shape) if lasts else None)
        rows = np.flatnonzero(marks.view(bool))
        # A table that lasts drops more as it fills.
        self._pays = len(rows) < MOST_KEPT * chunk.length or (lasts and not self._bests[0].is_full)
        return rows


def _has_one_form(shape: Shape) -> bool:
    """False if equal keys may be told apart, as `0.0` and `-0.0` or `Decimal("1.0")` and `Decimal(1)` can."""
    if isinstance(shape, Struct | Union):
        return all(map(_has_one_form, shape.children))
    return shape in (INT, STR, BYTES, BOOL, NONE, DATE)


def _ranks(values: Column, ranking: Ranking) -> np.ndarray | None:
    """Words in the order of the field that leads the values' keys, though unequal ones may tie."""
    leading, *others = (_field(values, path) for path in ranking.fields)
    if leading is None or None in others or (ranking.is_negated and leading.shape not in (INT, FLOAT)):
        return None
    return leading_words(leading)


def _field(column: Column, path: Path) -> Column | None:
    for look in path:
        if (number := field_number(column.shape, look)) is None:
            return None
        column = column.children[number]
    return column


class _Best:
    """It may forget what it has seen at any time, which only keeps more rows."""

    def __init__(self, ranking: Ranking, most_bytes: int) -> None:
        self.ranking = ranking
        self._width = routines.HEAD_WORDS + ranking.count
        self._most_bits = max((most_bytes // (8 * self._width)).bit_length() - 1, 1)
        self._bits, self._room = min(FIRST_BITS, self._most_bits), 1
        self._table = np.zeros(0, np.int64)
        self._shapes: tuple[Shape, Shape] | None = None

    @property
    def is_full(self) -> bool:
        return not self._room and self._bits == self._most_bits

    def mark(
        self, keys: np.ndarray, ranks: np.ndarray, marks: np.ndarray, shapes: tuple[Shape, Shape] | None
    ) -> None:
        """Words mean what they did in the last call only if the `shapes` are given, and the same."""
        grows = not (self._room or self.is_full)
        if grows or shapes is None or shapes != self._shapes:
            self._bits = min(self._bits + 3 * grows, self._most_bits)
            self._table, self._room = allocate(self._width << self._bits, np.int64), 1 << self._bits - 1
            self._table.fill(0)
        self._shapes, own = shapes, self.ranking
        order = -(own.largest != own.is_negated), own.count
        table, slots = (self._table, self._bits, self._room), allocate(len(keys), np.int64)
        self._room = call(routines.mark_lowest, keys, ranks, len(keys), *order, *table, slots, marks)
