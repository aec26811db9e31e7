"""Partitioners: which partition of a shuffle's output each row goes to."""

from __future__ import annotations

import random
from bisect import bisect_left
from collections.abc import Callable, Sequence
from itertools import accumulate, filterfalse
from typing import Any

from colspark.core.frozen import Frozen
from colspark.keys.hashing import portable_hash
from colspark.keys.nan import holds_nan

# PySpark samples this many keys per output partition, so with no more rows its bounds are exact.
_KEYS_PER_PARTITION = 20
# Enough keys in all to cut a large input into fine ranges of similar size.
_KEYS_FOR_FINE_RANGES = 4096
# A fine range of this many rows sorts within the processor's cache.
_ROWS_PER_RANGE = 40_000
# More ranges than this would make the pieces of a batch too small to copy quickly.
_MOST_RANGES = 512


class Partitioner:
    """Two RDDs with equal partitioners hold each key in the same partition."""

    def __init__(self, num_partitions: int) -> None:
        self.num_partitions = num_partitions

    def __call__(self, key: Any) -> int:
        return self.partitionFunc(key) % self.num_partitions

    @property
    def numPartitions(self) -> int:
        return self.num_partitions

    @property
    def partitionFunc(self) -> Callable[[Any], int]:
        raise TypeError(f"A {type(self).__name__} does not place rows by key.")


class HashPartitioner(Partitioner):
    """By `portable_hash` of the key."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, HashPartitioner) and other.num_partitions == self.num_partitions

    def __hash__(self) -> int:
        return self.num_partitions

    @property
    def partitionFunc(self) -> Callable[[Any], int]:
        return portable_hash


class FunctionPartitioner(Partitioner):
    """By a function of the user's, which is frozen when the partitioner is made."""

    def __init__(self, num_partitions: int, function: Callable[[Any], int]) -> None:
        super().__init__(num_partitions)
        self._function = function

        def address(row: Any) -> Any:
            key, value = row
            return function(key) % num_partitions, (key, value)

        address.__wrapped__ = function  # type: ignore[attr-defined]
        # The arguments of one MAP step, from a row to (partition, row).
        self.addressing = Frozen([(address,)])

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, FunctionPartitioner)
            and other.num_partitions == self.num_partitions
            and other._function == self._function
        )

    def __hash__(self) -> int:
        return self.num_partitions

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_function": None}

    @property
    def partitionFunc(self) -> Callable[[Any], int]:
        return self._function


def by_function(num_partitions: int, function: Callable[[Any], int] = portable_hash) -> Partitioner:
    """The partitioner for the `numPartitions` and `partitionFunc` arguments of an RDD method."""
    if function is portable_hash:
        return HashPartitioner(num_partitions)
    return FunctionPartitioner(num_partitions, function)


class RangePartitioner(Partitioner):
    """By where the key falls among sorted bounds; a key equal to a bound goes to its left.

    Each partition is cut into `2**bits` finer ranges, which a reducer sorts one at a time.
    `key` is what the sort applied to the user's keys. Only calls on the driver use it.
    """

    def __init__(
        self,
        num_partitions: int,
        bounds: list[Any],
        ascending: bool = True,
        bits: int = 0,
        key: Callable[[Any], Any] | None = None,
    ) -> None:
        super().__init__(num_partitions)
        self.ascending = ascending
        self.bits = bits
        self.bounds = Frozen(bounds)
        self.bound_count = len(bounds)
        self._coarse = bounds[(1 << bits) - 1 :: 1 << bits]
        self._key = key

    @staticmethod
    def sketch_size(num_partitions: int, input_partitions: int) -> int:
        """The argument of the SKETCH step over the keys whose results `from_sketches` takes."""
        exact = _KEYS_PER_PARTITION * num_partitions
        share = -(-max(3 * exact, _KEYS_FOR_FINE_RANGES) // max(input_partitions, 1))
        return max(share, min(exact, 10 * _KEYS_PER_PARTITION))

    @classmethod
    def from_sketches(
        cls,
        num_partitions: int,
        sketches: Sequence[tuple[int, Sequence[Any]]],
        ascending: bool = True,
        key: Callable[[Any], Any] | None = None,
    ) -> RangePartitioner:
        """Bounds that share the rows evenly, given each input partition's row count and some of its keys."""
        total = sum(count for count, _ in sketches)
        bits = max(1, min(total // _ROWS_PER_RANGE, _MOST_RANGES) // num_partitions).bit_length() - 1
        return cls(num_partitions, cls.even_bounds(sketches, num_partitions << bits), ascending, bits, key)

    @staticmethod
    def even_bounds(sketches: Sequence[tuple[int, Sequence[Any]]], ranges: int) -> list[Any]:
        """The keys between so many ranges of equal size, or none if there are no keys."""
        # A NaN is neither before nor after anything, so it would leave the bounds out of order.
        keys, weights = list[Any](), list[float]()
        for count, sample in sketches:
            keys += filterfalse(holds_nan, sample)
            weights += [count / max(len(sample), 1)] * (len(keys) - len(weights))
        if not keys:
            return []
        order = sorted(range(len(keys)), key=keys.__getitem__)
        ranks = list(accumulate(map(weights.__getitem__, order)))
        places = (bisect_left(ranks, round(ranks[-1]) * i // ranges + 1) for i in range(1, ranges))
        return [keys[order[min(place, len(keys) - 1)]] for place in places]

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_coarse": [], "_key": None}

    @property
    def partitionFunc(self) -> Callable[[Any], int]:
        return self._place

    def _place(self, key: Any) -> int:
        place = bisect_left(self._coarse, self._key(key) if self._key else key)
        return place if self.ascending else self.num_partitions - 1 - place


class RoundRobinPartitioner(Partitioner):
    """Deals whole rows, which need not be pairs, to the partitions in turn."""

    def first(self, map_partition: int) -> int:
        """Where a map partition's first row goes. It varies, so that short partitions spread too."""
        return random.Random(map_partition).randrange(self.num_partitions)
