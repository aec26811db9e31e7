"""Finding where keys fall among sorted ones, as `bisect` does."""

from __future__ import annotations

import operator
from itertools import takewhile

import numpy as np

from colspark.columns.buffers import allocate
from colspark.keys.normalized import Keys
from colspark.native import call
from colspark_kernels import sorting

# A search's guide has up to this many bits, so that it stays in the fastest cache.
GUIDE_BITS = 11


class Bounds:
    """Some sorted keys, at least one, among which to find the places of others."""

    def __init__(self, keys: Keys) -> None:
        self._keys = keys
        self._prefix = np.zeros(0, np.uint8)
        if keys.runs:
            offsets, data = keys.runs
            ends = [data[offsets[i] : offsets[i + 1]].tobytes() for i in (0, keys.count - 1)]
            self._prefix = data[offsets[0] :][: sum(takewhile(bool, map(operator.eq, *ends)))]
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
