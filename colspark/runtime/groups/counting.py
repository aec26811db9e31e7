"""Groups of which only `len` is taken, or `sum` if they hold ints, are shuffled as counts and totals.

The reader then gets a stand-in for each group, with the same length and the same sum.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from colspark.columns.buffers import BATCH_ROWS
from colspark.columns.column import Chunk, Column
from colspark.columns.decode import decode
from colspark.columns.encode import encode
from colspark.columns.gather import take
from colspark.columns.pairs import as_pairs, pair
from colspark.columns.shapes import INT, List, Shape, Struct
from colspark.core.result_iterable import ResultIterable
from colspark.keys.kinds import is_comparable
from colspark.keys.nan import may_hold_nan
from colspark.keys.normalized import Keys
from colspark.keys.table import KeyTable
from colspark.native import call
from colspark_kernels import tables

# Up to 2**31 ints within this of zero have a sum that fits a word.
LARGEST_TERM = 2**32
# Counting does not begin if a first chunk of this many rows would keep more than this share of them.
FEWEST_TO_JUDGE, MOST_KEPT = 4096, 0.25
# A chunk of stand-ins has about this many values at most, unless one group has more.
MOST_VALUES = 8 * BATCH_ROWS


class Counter:
    """Turns (key, value) rows into (key, (count, total)) rows, up to the first odd ones."""

    def __init__(self, adds_values: bool) -> None:
        self._adds_values = adds_values
        self.has_dropped_rows = False
        # Rows that are not counted here. If any map has some, all must write their rows as they are.
        self.has_met_odd_rows = False

    def thinned(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        for chunk in filter(len, chunks):
            counted = None if self.has_met_odd_rows else self._counted(chunk)
            self.has_met_odd_rows = counted is None
            self.has_dropped_rows |= counted is not None
            yield chunk if counted is None else counted

    def _counted(self, chunk: Chunk) -> Column | None:
        if not isinstance(chunk, Column) or (pairs := as_pairs(chunk)) is None:
            return None
        keys, values = pairs.children
        if not (keys.shape.is_plain and is_comparable(keys.shape)) or may_hold_nan(keys):
            return None
        if self._adds_values and not _has_small_ints(values):
            return None
        table = KeyTable(Keys(keys).as_one_word())
        saves_little = keys.length >= FEWEST_TO_JUDGE and len(table.firsts) > MOST_KEPT * keys.length
        if saves_little and not self.has_dropped_rows:
            return None
        counts, totals = np.zeros((2, len(table.firsts)), np.int64)
        terms = values.buffers[0] if self._adds_values else 0
        call(tables.count_and_add, table.ids, terms, keys.length, counts, totals)
        return pair(take(keys, table.firsts), pair(_ints(counts), _ints(totals)))


def _ints(words: np.ndarray) -> Column:
    return Column(INT, len(words), (words,))


def _has_small_ints(values: Column) -> bool:
    return values.shape == INT and max(-int(values.buffers[0].min()), values.buffers[0].max()) < LARGEST_TERM


def stand_ins(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    """From (key, group of (count, total)) rows: groups of the whole total, and then zeros."""
    for chunk in chunks:
        if isinstance(chunk, Column) and _are_counted(chunk.shape.children[1]):
            yield from _of_column(chunk)
        else:
            yield from encode([(key, _of_group(group)) for key, group in decode(chunk)])


def _are_counted(shape: Shape) -> bool:
    return shape == List(Struct((INT, INT)), "group")


def _of_group(group: Iterable[Any]) -> ResultIterable[int]:
    count, total = map(sum, zip(*group, strict=True))
    return ResultIterable([total] + [0] * (count - 1))


def _of_column(rows: Column) -> Iterator[Column]:
    keys, groups = rows.children[0], rows.children[1].trimmed()
    counts, totals = (
        np.add.reduceat(own.buffers[0], groups.buffers[0][:-1]) for own in groups.children[0].children
    )
    ends, start = np.concatenate([[0], np.cumsum(counts)]), 0
    while start < rows.length:
        stop = max(start + 1, int(ends.searchsorted(ends[start] + MOST_VALUES, "right")) - 1)
        offsets = ends[start : stop + 1] - ends[start]
        # Pages of zeros that are never written take no memory.
        values = np.zeros(offsets[-1], np.int64)
        values[offsets[:-1]] = totals[start:stop]
        made = Column(List(INT, "group"), stop - start, (offsets,), (_ints(values),))
        yield pair(keys.slice(start, stop), made)
        start = stop
