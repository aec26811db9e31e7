"""Telling, by their hashes alone, keys that cannot be among some others."""

from __future__ import annotations

import numpy as np

from colspark.columns.buffers import allocate
from colspark.native import call
from colspark_kernels import filters

# With this many bits for each key, a Bloom filter lets through under one in a hundred of the others.
BITS_PER_KEY = 16
# A filter of a few keys may be far sparser than that, and still stay in a core's own cache.
FEWEST_BITS = 1 << 20
# Ids, which are their own hashes, mostly lie in a range this many times as wide at most. A bit each is exact.
WIDEST_RANGE = 8


class HashFilter:
    def __init__(self, hashes: np.ndarray) -> None:
        bits = max(FEWEST_BITS, BITS_PER_KEY * len(hashes))
        low, high = (int(hashes.min()), int(hashes.max())) if len(hashes) else (0, 0)
        if high - low < WIDEST_RANGE * bits:
            size, shift = (high - low) // 64 + 1, 0
        else:
            size = 1 << (bits // 64 - 1).bit_length()
            shift = 65 - size.bit_length()
        self._words = np.zeros(size, np.int64)
        self._placing = low, shift
        call(filters.mark_hashes, hashes, len(hashes), *self._placing, self._words)

    def rows_of(self, hashes: np.ndarray) -> np.ndarray:
        """The positions of all the hashes that are in the filter, and of a few that are not."""
        rows = allocate(len(hashes), np.int64)
        own = *self._placing, self._words, len(self._words)
        return rows[: call(filters.marked_rows, hashes, len(hashes), *own, rows)]
