"""Columns of keys in the forms that native routines take: hashes, and words or bytes that compare."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from colspark.columns.buffers import allocate, copy_of
from colspark.columns.column import Column
from colspark.columns.reshape import offsets_from
from colspark.columns.shapes import (
    BYTES,
    FLOAT,
    NONE,
    STR,
    Binary,
    NumpyScalar,
    Scalar,
    Shape,
    Struct,
    Union,
    children,
)
from colspark.native import call
from colspark.plan.key_hash import TUPLE_MULTIPLIER, TUPLE_SEED
from colspark.shuffle.moves import take_array
from colspark_kernels import hashing, sorting, tables

# A sparse table rarely probes twice, and so rarely mispredicts, but a large one misses the cache. These are
# the slots wanted per key, each with the most bits that it is worth.
SLOTS_PER_KEY = ((8, 18), (4, 20), (2, 32))
# A search's guide has up to this many bits, so that it stays in the fastest cache.
GUIDE_BITS = 11
# Added to the words of a probe's NaNs, which must differ from those of the keys that it is matched with.
_PROBE_SERIAL = 1 << 40


def is_tuple(shape: Shape | None) -> bool:
    return isinstance(shape, Struct) and shape.kind in ("tuple", "named", "row")


def pair(first: Column, second: Column) -> Column:
    return Column(Struct((first.shape, second.shape)), first.length, (), (first, second))


def as_pairs(column: Column, allow_longer: bool = False) -> Column | None:
    """The rows as plain (key, value) tuples, or None if it would take Python to say what they are."""
    width = len(children(column.shape))
    if not is_tuple(column.shape) or width < 2 or (width > 2 and not allow_longer):
        return None
    return pair(*column.children[:2])


def is_hashable(shape: Shape) -> bool:
    """Whether `hashes_of` takes keys of this shape."""
    if is_tuple(shape) or isinstance(shape, Union):
        return all(map(is_hashable, children(shape)))
    if isinstance(shape, NumpyScalar):
        return np.can_cast(shape.dtype, np.int64) or np.dtype(shape.dtype).char in "efd"
    return isinstance(shape, Scalar) or shape in (NONE, STR, BYTES)


def is_comparable(shape: Shape) -> bool:
    """Whether `Keys` takes this shape: no two of its values may be equal yet of different types."""
    if isinstance(shape, Union) and (shape.options[0] != NONE or len(shape.options) > 2):
        return False
    return is_hashable(shape) and all(map(is_comparable, children(shape)))


def holds_floats(shape: Shape) -> bool:
    is_float = shape == FLOAT or (isinstance(shape, NumpyScalar) and np.dtype(shape.dtype).kind == "f")
    return is_float or any(map(holds_floats, children(shape)))


def for_ordering(column: Column) -> Column | None:
    """The keys without their Unions, or None if it would take Python to order them, or to refuse to."""
    shape = column.shape
    if isinstance(shape, Union):
        tags = column.buffers[0]
        return for_ordering(column.children[tags[0]]) if tags.min() == tags.max() else None
    if isinstance(shape, Struct) and is_tuple(shape):
        fields = [field for field in map(for_ordering, column.children) if field is not None]
        if len(fields) < len(shape.items):
            return None
        return Column(replace(shape, items=tuple(field.shape for field in fields)), column.length, (), fields)
    return column if shape != NONE and is_hashable(shape) else None


def _numbers(column: Column) -> np.ndarray:
    values = column.buffers[0]
    return values if values.itemsize == 8 else copy_of(values, "f8" if values.dtype.kind == "f" else "i8")


def hashes_of(column: Column) -> np.ndarray:
    """`portable_hash` of each key, in a new array."""
    shape, count = column.shape, column.length
    hashes = allocate(count, np.int64)
    if isinstance(shape, Scalar | NumpyScalar):
        values = _numbers(column)
        call(hashing.hash_numbers, values, count, int(values.dtype.kind == "f"), hashes)
    elif isinstance(shape, Binary):
        call(hashing.hash_runs, *column.buffers, count, hashes)
    elif isinstance(shape, Struct):
        hashes.fill(TUPLE_SEED)
        for child in column.children:
            hashes ^= hashes_of(child)
            hashes *= TUPLE_MULTIPLIER
        # Higher bits never reach lower ones, so dropping the top bit once is the same as at every step.
        hashes &= sorting.HIGHEST
        hashes ^= len(shape.items)
    else:
        hashes.fill(0)
        for tag, child in enumerate(column.children):
            if child.shape != NONE:
                np.copyto(hashes, hashes_of(child), where=column.buffers[0] == tag)
    return hashes


class Keys:
    """Keys as one int64 each, or else as runs of bytes, that are equal and ordered as the values are.

    A NaN is equal to nothing and comes first.
    """

    def __init__(self, column: Column, is_probe: bool = False) -> None:
        self.count = column.length
        self._serial = _PROBE_SERIAL * is_probe
        self._saw = 0
        self._words: np.ndarray | None = None
        # Offsets and data, or nothing for words.
        self.runs: tuple[np.ndarray, ...] = ()
        parts = list(self._parts(column, None))
        if len(parts) != 1:
            self.runs = self._pack(parts)
        elif isinstance(parts[0], np.ndarray):
            self._words = parts[0]
        else:
            self.runs = tuple(parts[0][0].buffers)

    @property
    def has_nan(self) -> bool:
        return bool(self._saw & sorting.SAW_NAN)

    @property
    def has_negative_zero(self) -> bool:
        return bool(self._saw & sorting.SAW_NEGATIVE_ZERO)

    @property
    def words(self) -> np.ndarray:
        """The words, or the hashes of the runs."""
        if self._words is None:
            self._words = allocate(self.count, np.int64)
            call(hashing.hash_runs, *self.runs, self.count, self._words)
        return self._words

    def order(self, ascending: bool) -> np.ndarray:
        """The rows in stable order."""
        order, flip = allocate(self.count, np.int64), 0 if ascending else -1
        if not self.runs:
            space = allocate(40 * self.count + sorting.COUNTER_BYTES, np.uint8)
            call(sorting.order_words, self.words, self.count, flip, space, order)
        else:
            space = allocate(56 * self.count + sorting.COUNTER_BYTES, np.uint8)
            call(sorting.order_runs, *self.runs, self.count, flip, space, order)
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
        """The leaves in order: words, or runs with a mask of the rows that are not under a `None`."""
        shape = column.shape
        if isinstance(shape, Scalar | NumpyScalar):
            words = _numbers(column)
            if words.dtype.kind == "f":
                values, words = words, allocate(self.count, np.int64)
                self._saw |= call(sorting.float_words, values, self.count, self._serial, words)
            yield words if present is None else words * present
        elif isinstance(shape, Binary):
            yield column, present
        elif isinstance(shape, Union):
            present = column.buffers[0] if present is None else column.buffers[0] & present
            yield copy_of(present, np.int64)
            yield from self._parts(column.children[-1], present)
        else:
            for child in column.children:
                yield from self._parts(child, present)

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


class Bounds:
    """Some sorted keys, at least one, among which to find the places of others."""

    def __init__(self, keys: Keys) -> None:
        self._keys = keys
        self._prefix = np.zeros(0, np.uint8)
        if keys.runs:
            offsets, data = keys.runs
            ends = [data[offsets[i] : offsets[i + 1]].tobytes() for i in (0, keys.count - 1)]
            self._prefix = data[offsets[0] :][: len(os.path.commonprefix(ends))]
        self._heads = heads = keys.heads(self._prefix)
        low, high = heads.item(0), heads.item(-1)
        shift = max(0, (high - low).bit_length() - GUIDE_BITS)
        counts = np.bincount(((heads - low).view(np.uint64) >> np.uint64(shift)).view(np.int64))
        span = int(counts.max())
        # What `search_words` needs to start near the answer.
        self._guide = low, high, shift, np.minimum(np.cumsum(counts) - counts, keys.count - span), span

    def search(self, keys: Keys, or_equal: bool = False) -> np.ndarray:
        """For each key, how many of the bounds are less, `or_equal`, which takes distinct bounds."""
        heads, places = keys.heads(self._prefix), allocate(keys.count, np.int64)
        call(sorting.search_words, heads, keys.count, self._heads, *self._guide, places)
        if keys.runs:
            own = *self._keys.runs, self._heads, self._keys.count
            call(sorting.search_runs, *keys.runs, heads, keys.count, *own, int(or_equal), places)
        elif or_equal:
            places += self._heads.take(places, mode="clip") == heads
        return places


class KeyTable:
    """Numbers the distinct keys in the order in which they are first seen."""

    def __init__(self, keys: Keys) -> None:
        self._keys = keys
        count = keys.count
        self._bits = max(min((slots * count).bit_length() or 1, most) for slots, most in SLOTS_PER_KEY)
        self._slots = allocate(1 << self._bits, np.int32)
        self._slots.fill(0)
        # Each row's id, and each id's first row.
        self.ids, distinct = self._find_rows(keys, insert=True)
        self.firsts = self.ids
        self.is_unique = distinct == count
        if not self.is_unique:
            firsts = allocate(distinct + 1, np.int64)
            call(tables.number_rows, self.ids, count, firsts)
            self.firsts = firsts[:-1]

    def find(self, keys: Keys) -> tuple[np.ndarray, int]:
        """Each key's id, or -1, and how many of those there are. The keys must be of the same shape."""
        rows, misses = self._find_rows(keys, insert=False)
        if self.is_unique:
            return rows, misses
        ids = take_array(self.ids, rows)
        if misses:
            rows >>= 63
            ids |= rows
        return ids, misses

    def _find_rows(self, keys: Keys, insert: bool) -> tuple[np.ndarray, int]:
        rows, known = allocate(keys.count, np.int64), self._keys
        find = tables.find_runs if keys.runs else tables.find_words
        table = known.words, *known.runs, self._slots, self._bits
        return rows, call(find, keys.words, *keys.runs, keys.count, *table, int(insert), rows)
