"""The hash table of groups and joins."""

from __future__ import annotations

import numpy as np

from colspark.columns.buffers import allocate
from colspark.columns.gather import take_array
from colspark.keys.normalized import Keys
from colspark.native import call
from colspark_kernels import tables

# A sparse table rarely probes twice, and so rarely mispredicts, but a large one misses the cache. These are
# the slots wanted per key, each with the most bits that it is worth.
SLOTS_PER_KEY = ((8, 18), (4, 20), (2, 32))
# Ids mostly lie close together, and then need no hash. Slots for so many fit a core's own cache.
SMALL_RANGE = 1 << 16


class KeyTable:
    """Numbers the distinct keys in the order in which they are first seen."""

    def __init__(self, keys: Keys) -> None:
        self._keys = keys
        count = keys.count
        self._bits = max(min((slots * count).bit_length() or 1, most) for slots, most in SLOTS_PER_KEY)
        # The least key, if there is a slot for each value from there to the greatest.
        self._low: int | None = None
        size = 1 << self._bits
        if count and not keys.runs:
            low, high = int(keys.words.min()), int(keys.words.max())
            if high - low < max(size, SMALL_RANGE):
                self._low, size = low, high - low + 2
        self._slots = allocate(size, np.int32)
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
        if self._low is not None:
            table = self._low, self._slots, len(self._slots) - 1
            return rows, call(tables.find_in_range, keys.words, keys.count, *table, int(insert), rows)
        find = tables.find_runs if keys.runs else tables.find_words
        hashed = known.words, *known.runs, self._slots, self._bits
        return rows, call(find, keys.words, *keys.runs, keys.count, *hashed, int(insert), rows)
