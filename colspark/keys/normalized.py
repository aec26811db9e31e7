"""Normalized keys: a column of keys as words or bytes that routines can match and sort."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from colspark.columns.buffers import allocate, copy_of
from colspark.columns.column import Column
from colspark.columns.gather import take_array
from colspark.columns.pairs import is_tuple
from colspark.columns.runs import offsets_from
from colspark.columns.shapes import (
    BYTES,
    INT,
    NONE,
    Binary,
    NumpyScalar,
    Scalar,
    Set,
    Union,
    VariableTuple,
)
from colspark.keys.column_hashing import wide_numbers
from colspark.native import call
from colspark_kernels import containers, sorting, tables

# Added to the words of a probe's NaNs, which must differ from those of the keys that it is matched with.
_PROBE_SERIAL = 1 << 40
# Sorting by each field in turn, from the last, is quicker than packing them into bytes, up to this many.
MOST_SORTS = 3


class Keys:
    """Keys as one int64 each, or else as runs of bytes, that are equal and ordered as the values are.

    A NaN is equal to nothing and comes first.
    """

    def __init__(self, column: Column, is_probe: bool = False, as_runs: bool = False) -> None:
        """`as_runs` asks for runs that show where they end, and are never empty."""
        self.count = column.length
        self._serial = _PROBE_SERIAL * is_probe
        self._saw = 0
        self._words: np.ndarray | None = None
        # Offsets and data, or nothing for words. None until several leaves are packed.
        self._runs: tuple[np.ndarray, ...] | None = None
        self._leaves = list(self._parts(column, None)) or [np.zeros(self.count, np.int64)]
        if len(self._leaves) == 1 and not as_runs:
            (leaf,) = self._leaves
            self._words, self._runs = (
                (leaf, ()) if isinstance(leaf, np.ndarray) else (None, (*leaf[0].buffers,))
            )

    @property
    def runs(self) -> tuple[np.ndarray, ...]:
        if self._runs is None:
            self._runs = self._pack(self._leaves)
        return self._runs

    @property
    def are_words(self) -> bool:
        return self._runs is not None and not self._runs

    def as_one_word(self) -> Keys:
        """Fields of narrow ranges as the digits of one number. No other keys can be matched with these."""
        fields = [leaf for leaf in self._leaves if isinstance(leaf, np.ndarray)]
        if not self.count or len(fields) < max(len(self._leaves), 2):
            return self
        spans = [int(field.max()) - int(field.min()) + 1 for field in fields]
        if math.prod(spans) > 2**62:
            return self
        # Leaving each field's least value in adds the same to every word, and they may wrap.
        words = copy_of(fields[0])
        for field, span in zip(fields[1:], spans[1:], strict=True):
            words *= span
            words += field
        return Keys(Column(INT, self.count, (words,)))

    @property
    def has_nan(self) -> bool:
        return bool(self._saw & sorting.SAW_NAN)

    @property
    def has_negative_zero(self) -> bool:
        return bool(self._saw & sorting.SAW_NEGATIVE_ZERO)

    @property
    def words(self) -> np.ndarray:
        """The words, or the digests of the runs."""
        if self._words is None:
            self._words = allocate(self.count, np.int64)
            call(tables.digest_runs, *self.runs, self.count, self._words)
        return self._words

    def order(self, ascending: bool) -> np.ndarray:
        """The rows in stable order."""
        first, *later = self._leaves
        words = [leaf for leaf in later if isinstance(leaf, np.ndarray)]
        passes: list[Any] = [*reversed(words), first if isinstance(first, np.ndarray) else first[0].buffers]
        if len(words) < len(later) or len(passes) > MOST_SORTS:
            passes = [self.runs]
        order, flip = None, 0 if ascending else -1
        space = allocate(56 * self.count + sorting.COUNTER_BYTES, np.uint8)
        for keys in passes:
            before, order = order, allocate(self.count, np.int64)
            if not isinstance(keys, np.ndarray):
                call(
                    sorting.order_runs, *keys, 0 if before is None else before, self.count, flip, space, order
                )
            elif before is None:
                call(sorting.order_words, keys, self.count, flip, space, order)
            else:
                call(sorting.order_words, take_array(keys, before), self.count, flip, space, order)
                order = take_array(before, order)
        assert order is not None
        return order

    def heads(self, prefix: np.ndarray) -> np.ndarray:
        """The words, or words in the order of the runs that tell apart most of those with this prefix."""
        if not self.runs:
            return self.words
        heads = allocate(self.count, np.int64)
        call(sorting.head_words, *self.runs, self.count, prefix, len(prefix), heads)
        return heads

    def _parts(
        self, column: Column, present: np.ndarray | None
    ) -> Iterator[np.ndarray | tuple[Column, np.ndarray | None]]:
        """The leaves in order: words, or runs with a mask of the rows that choose their option."""
        shape = column.shape
        if (plainer := shape.compared_as(column)) is not column:
            yield from self._parts(plainer, present)
        elif isinstance(shape, Scalar | NumpyScalar):
            words = wide_numbers(column)
            if words.dtype.kind == "f":
                values, words = words, allocate(self.count, np.int64)
                self._saw |= call(sorting.float_words, values, self.count, self._serial, words)
            yield words if present is None else words * present
        elif isinstance(shape, Binary):
            yield column, present
        elif isinstance(shape, VariableTuple | Set):
            yield self._end_to_end(column.trimmed()), present
        elif isinstance(shape, Union):
            tags = column.buffers[0]
            yield copy_of(tags if present is None else tags * present, np.int64)
            for tag, child in enumerate(column.children):
                if child.shape != NONE:
                    yield from self._parts(child, tags == tag if present is None else (tags == tag) & present)
        else:
            for child in column.children:
                yield from self._parts(child, present)

    def _end_to_end(self, tuples: Column) -> Column:
        """Each tuple's items as one run of bytes. No item's are the start of another's, so order is kept."""
        (offsets,), (items,) = tuples.buffers, tuples.children
        inner = Keys(items, bool(self._serial), as_runs=True)
        self._saw |= inner._saw
        ends, data = inner.runs
        if isinstance(tuples.shape, Set):
            # Equal sets have their members in any order.
            order, data = allocate(items.length, np.int64), allocate(len(data), np.uint8)
            call(containers.sort_members, offsets, tuples.length, *inner.runs, order, data)
        return Column(BYTES, tuples.length, (ends[offsets], data))

    def _pack(self, parts: list[np.ndarray | tuple[Column, np.ndarray | None]]) -> tuple[np.ndarray, ...]:
        sizes = np.full(self.count, sum(8 if isinstance(part, np.ndarray) else 1 for part in parts))
        lengths = {}
        for i, part in enumerate(parts):
            if not isinstance(part, np.ndarray):
                column, present = part
                lengths[i] = np.diff(column.buffers[0]) * (1 if present is None else present)
                sizes += lengths[i] << (column.shape == BYTES)
        offsets = offsets_from(sizes)
        data, cursors = allocate(int(offsets[-1]), np.uint8), copy_of(offsets)
        for i, part in enumerate(parts):
            if isinstance(part, np.ndarray):
                call(sorting.append_words, part, self.count, cursors, data)
            else:
                (own, text), wide = part[0].buffers, int(part[0].shape == BYTES)
                call(sorting.append_runs, own, lengths[i], text, self.count, wide, cursors, data)
        return offsets, data


def leading_words(keys: Column) -> np.ndarray:
    """Words in the order of the keys' first field, though unequal ones may tie. They are `for_ordering`."""
    while is_tuple(keys.shape) and keys.children:
        keys = keys.children[0]
    return Keys(keys).heads(np.zeros(0, np.uint8))
