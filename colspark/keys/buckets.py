"""The bucket that a key's hash chooses: its partition, then some bits that split the partition further."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from colspark.columns.buffers import allocate
from colspark.columns.column import Column
from colspark.columns.shapes import INT
from colspark.keys.column_hashing import hashes_of
from colspark.keys.hashing import portable_hash
from colspark.native import call
from colspark_kernels import hashing

_WORD = 2**64 - 1


class HashBuckets:
    """Gives a key the same bucket whether it comes in a column or as a Python value."""

    def __init__(self, partitions: int, depth: int = 0) -> None:
        """Keys that share a bucket at one `depth` of splitting part at the next."""
        self._partitions = partitions
        self._salt = depth * hashing.MIX_SECOND % 2**62
        self._ints_are_small = True

    def of_column(self, keys: Column, bits: int) -> np.ndarray:
        """The keys' shape must be one that `is_hashable`."""
        if keys.shape == INT and self._ints_are_small:
            buckets, self._ints_are_small = self._choose(keys.buffers[0], bits)
            if self._ints_are_small:
                return buckets
        return self.of_hashes(hashes_of(keys), bits)

    def of_hashes(self, hashes: np.ndarray, bits: int) -> np.ndarray:
        return self._choose(hashes, bits)[0]

    def _choose(self, hashes: np.ndarray, bits: int) -> tuple[np.ndarray, bool]:
        """The buckets, and whether ints with these values are their own hashes."""
        buckets = allocate(len(hashes), np.int64)
        own = self._partitions, bits, self._salt
        return buckets, not call(hashing.choose_buckets, hashes, len(hashes), *own, buckets)

    def of_values(self, keys: Iterable[Any], bits: int) -> list[int]:
        partitions = self._partitions
        if not bits:
            return [value % partitions for value in map(portable_hash, keys)]
        return [
            value % partitions << bits | self._mix(value) >> 64 - bits for value in map(portable_hash, keys)
        ]

    def _mix(self, value: int) -> int:
        mixed = (value + self._salt) * hashing.MIX_FIRST & _WORD
        return (mixed ^ mixed >> 32) * hashing.MIX_SECOND & _WORD
