"""Routers: the bucket of each row, worked out alike by native code and by Python.

A bucket's number is a partition followed by some bits that split the partition further.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from colspark.columns.column import Column, PickledRows
from colspark.columns.encode import encode_as
from colspark.columns.pairs import as_pairs
from colspark.columns.pickling import pickle_rows
from colspark.columns.shapes import INT, Shape
from colspark.core import pickling
from colspark.core.pairs import plain_pairs
from colspark.executor.operators.buckets.plain import plain_rows
from colspark.keys.bounds import Bounds
from colspark.keys.buckets import HashBuckets
from colspark.keys.kinds import for_ordering, is_hashable
from colspark.keys.nan import holds_nan
from colspark.keys.normalized import Keys
from colspark.plan.operations import Combine, Group, Join, Sort
from colspark.plan.partitioners import HashPartitioner, RangePartitioner, RoundRobinPartitioner
from colspark.plan.stage import ShuffleSpec
from colspark.shuffle.output import MapOutput
from colspark.shuffle.writer import Dealt

# A batch cut this many ways still has pieces of some thousands of bytes, which copy at full speed.
BUCKETS = 128
# A combine keeps only its distinct keys in the cache, so its buckets can be larger.
COMBINE_BUCKETS = 64


class Routed(NamedTuple):
    column: Column
    buckets: np.ndarray
    # The positions of the rows that have those buckets, if some are left out.
    rows: np.ndarray | None = None


class Router:
    """It pickles, so that a Python worker can use it."""

    partitions: int
    # The most bits that it can add to a partition.
    bits = 0
    # Whether an executor's thread may use it on plain rows.
    is_plain = True

    def route(self, column: Column, bits: int) -> Routed | None:
        """The rows to write and their buckets, or None if that takes Python."""
        raise NotImplementedError

    def route_rows(self, rows: list[Any], bits: int) -> Iterable[tuple[int, Any]]:
        """The bucket of each row, with the row to write."""
        raise NotImplementedError

    def advance(self, rows: int) -> None:
        """Note that some rows have been routed, here or by a copy."""

    def noted(self, output: MapOutput) -> MapOutput:
        """The output of all the rows that it has routed, with what later stages should know of them."""
        return output

    def deal_in_worker(self, rows: Iterable[Any]) -> Iterator[Dealt]:
        yield self.deal(list(rows), 0)

    def deal(self, rows: list[Any], bits: int) -> Dealt:
        buckets = defaultdict(list)
        for bucket, row in self.route_rows(rows, bits):
            buckets[bucket].append(row)
        return [(bucket, pickle_rows(buckets[bucket])) for bucket in sorted(buckets)]


class KeyRouter(Router):
    """For (key, value) rows. With `allow_longer`, as in PySpark's joins, further fields are dropped."""

    allow_longer = False

    def route(self, column: Column, bits: int) -> Routed | None:
        pairs = as_pairs(column, self.allow_longer)
        buckets = None if pairs is None else self._of_column(pairs.children[0], bits)
        return None if pairs is None or buckets is None else Routed(pairs, buckets)

    def route_rows(self, rows: list[Any], bits: int) -> Iterable[tuple[int, Any]]:
        pairs = list(plain_pairs(rows, self.allow_longer))
        return zip(self._of_keys([key for key, _ in pairs], bits), pairs, strict=True)

    def _of_column(self, keys: Column, bits: int) -> np.ndarray | None:
        raise NotImplementedError

    def _of_keys(self, keys: list[Any], bits: int) -> list[int]:
        raise NotImplementedError


class HashRouter(KeyRouter):
    def __init__(self, partitions: int, bits: int, depth: int = 0, allow_longer: bool = False) -> None:
        self.partitions = partitions
        self.bits = bits
        self.allow_longer = allow_longer
        self._buckets = HashBuckets(partitions, depth)

    def _of_column(self, keys: Column, bits: int) -> np.ndarray | None:
        return self._buckets.of_column(keys, bits) if is_hashable(keys.shape) else None

    def _of_keys(self, keys: list[Any], bits: int) -> list[int]:
        return self._buckets.of_values(keys, bits)


class RangeRouter(KeyRouter):
    """Buckets are in output order. With `equal_apart`, every other one holds one bound's equals."""

    def __init__(
        self, partitions: int, bits: int, bounds: PickledRows, ascending: bool, equal_apart: bool = False
    ) -> None:
        self.partitions = partitions
        self.bits = self._all_bits = bits
        self.equal_apart = equal_apart
        self._pickled = bounds
        self._last = None if ascending else 2 * len(bounds) if equal_apart else (partitions << bits) - 1
        self._plain = plain_rows(bounds)
        self.is_plain = self._plain is not None
        self._native: dict[Shape, Bounds | None] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_native": {}, "_plain": None}

    @cached_property
    def _bounds(self) -> list[Any]:
        return pickling.loads(self._pickled.data) if self._plain is None else self._plain

    def _of_column(self, keys: Column, bits: int) -> np.ndarray | None:
        ordered = for_ordering(keys)
        if ordered is None:
            return None
        if not self._bounds:
            return np.zeros(keys.length, np.int64)
        if ordered.shape not in self._native:
            column = encode_as(self._bounds, ordered.shape)
            self._native[ordered.shape] = None if column is None else Bounds(Keys(column))
        if (bounds := self._native[ordered.shape]) is None:
            return None
        own = Keys(ordered)
        places = bounds.search(own)
        if self.equal_apart:
            places += bounds.search(own, or_equal=True)
        if self._last is not None:
            np.subtract(self._last, places, out=places)
        if bits < self._all_bits:
            places >>= self._all_bits - bits
        return places

    def _of_keys(self, keys: list[Any], bits: int) -> list[int]:
        bounds, last, shift = self._bounds, self._last, self._all_bits - bits
        places = [bisect_left(bounds, key) for key in keys]
        if self.equal_apart:
            places = [
                place + bisect_right(bounds, key, place) if not holds_nan(key) else 0
                for place, key in zip(places, keys, strict=True)
            ]
        return [(place if last is None or not bounds else last - place) >> shift for place in places]


class AddressRouter(Router):
    """For (partition, (key, value)) rows, as a `FunctionPartitioner`'s step makes them."""

    def __init__(self, partitions: int) -> None:
        self.partitions = partitions

    def route(self, column: Column, bits: int) -> Routed | None:
        addresses, pairs = column.children
        if addresses.shape != INT:
            return None
        # Native code trusts these, and an object's own `%` can give anything.
        buckets = addresses.buffers[0]
        return Routed(pairs, buckets) if 0 <= buckets.min() <= buckets.max() < self.partitions else None

    def route_rows(self, rows: list[Any], bits: int) -> Iterable[tuple[int, Any]]:
        valid = range(self.partitions)
        for address, row in rows:
            if not hasattr(address, "__index__") or address.__index__() not in valid:
                raise TypeError(f"A partition function must return an int, not {type(address).__name__}.")
            yield address.__index__(), row


class RoundRobinRouter(Router):
    def __init__(self, partitions: int, first: int) -> None:
        self.partitions = partitions
        self._next = first
        self._cycle = np.zeros(0, np.int64)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_cycle": self._cycle[:0]}

    def advance(self, rows: int) -> None:
        self._next = (self._next + rows) % self.partitions

    def route(self, column: Column, bits: int) -> Routed | None:
        if len(self._cycle) < self._next + column.length:
            self._cycle = np.tile(np.arange(self.partitions), column.length // self.partitions + 2)
        return Routed(column, self._cycle[self._next : self._next + column.length])

    def route_rows(self, rows: list[Any], bits: int) -> Iterable[tuple[int, Any]]:
        return [(i % self.partitions, row) for i, row in enumerate(rows, self._next)]


def router_for(spec: ShuffleSpec, map_partition: int = 0) -> Router:
    """A shuffle's router. It splits partitions only for a reader that does not keep the rows' order."""
    partitioner, reader = spec.partitioner, spec.reader
    count = partitioner.num_partitions
    if isinstance(partitioner, HashPartitioner):
        buckets = COMBINE_BUCKETS if isinstance(reader, Combine) else BUCKETS
        bits = max(1, buckets // count).bit_length() - 1 if isinstance(reader, Combine | Group | Join) else 0
        return HashRouter(count, bits, allow_longer=isinstance(reader, Join))
    if isinstance(partitioner, RangePartitioner):
        bounds = PickledRows(partitioner.bound_count, partitioner.bounds.data)
        router = RangeRouter(count, partitioner.bits, bounds, partitioner.ascending)
        if not isinstance(reader, Sort) or reader.ascending != partitioner.ascending:
            router.bits = 0
        return router
    if isinstance(partitioner, RoundRobinPartitioner):
        return RoundRobinRouter(count, partitioner.first(map_partition))
    return AddressRouter(count)
