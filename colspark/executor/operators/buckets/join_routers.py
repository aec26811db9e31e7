"""The routers of a join with a small side.

That side is written first, and reports the hashes of its keys. The other side then leaves out the rows that
can match none, and is not split within its partitions if each has a table that fits the cache.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from colspark.columns.column import Column
from colspark.columns.gather import take_array
from colspark.columns.pairs import as_pairs
from colspark.executor.operators.buckets.limits import WORK_BYTES_PER_ROW, Limits
from colspark.executor.operators.buckets.routers import HashRouter, Routed
from colspark.keys.column_hashing import hashes_of
from colspark.keys.filter import HashFilter
from colspark.keys.hashing import portable_hash
from colspark.keys.kinds import is_hashable
from colspark.shuffle.output import MapOutput, keys_digest

# After a batch in which every row passes the filter, this many go untested.
UNTESTED_BATCHES = 7


class _JoinRouter(HashRouter):
    def __init__(self, partitions: int, bits: int) -> None:
        super().__init__(partitions, bits, allow_longer=True)

    def __reduce__(self) -> tuple[Any, ...]:
        """In a worker it only routes."""
        return HashRouter, (self.partitions, self.bits, 0, True)


class SmallSideRouter(_JoinRouter):
    def __init__(self, partitions: int, bits: int, most_keys: int) -> None:
        super().__init__(partitions, bits)
        self._room = most_keys
        self._hashes = [np.zeros(0, np.int64)]

    def noted(self, output: MapOutput) -> MapOutput:
        # There may have been too many rows, or a worker may have routed some.
        has_all = sum(map(len, self._hashes)) == output.rows.sum()
        return replace(output, key_hashes=np.concatenate(self._hashes)) if has_all else output

    def _of_column(self, keys: Column, bits: int) -> np.ndarray | None:
        self._room -= keys.length
        if self._room < 0 or not is_hashable(keys.shape):
            return super()._of_column(keys, bits)
        self._hashes.append(hashes_of(keys))
        return self._buckets.of_hashes(self._hashes[-1], bits)

    def _of_keys(self, keys: list[Any], bits: int) -> list[int]:
        self._room -= len(keys)
        if self._room >= 0:
            self._hashes.append(np.fromiter(map(portable_hash, keys), np.int64, len(keys)))
        return super()._of_keys(keys, bits)


class SmallSide:
    """What the map tasks of the large side know of the small one."""

    def __init__(self, outputs: Sequence[MapOutput], partitions: int, filters: bool) -> None:
        self.outputs = outputs
        weight = sum([int(each.sizes.sum() + WORK_BYTES_PER_ROW * each.rows.sum()) for each in outputs])
        self.partition_weight = weight // partitions
        self.digest = keys_digest(outputs) if filters and outputs else None
        hashes: list[Any] = [output.key_hashes for output in outputs]
        self.filter = HashFilter(np.concatenate(hashes)) if self.digest else None


class LargeSideRouter(_JoinRouter):
    def __init__(self, partitions: int, bits: int, small: SmallSide, limits: Limits) -> None:
        super().__init__(partitions, bits if 2 * small.partition_weight > limits.unit_weight else 0)
        self._filter = small.filter
        self._digest = small.digest
        self._untested = 0

    def noted(self, output: MapOutput) -> MapOutput:
        return replace(output, filtered_by=self._digest)

    def route(self, column: Column, bits: int) -> Routed | None:
        self._untested -= 1
        pairs = as_pairs(column, allow_longer=True)
        if (
            self._filter is None
            or self._untested >= 0
            or not (pairs and is_hashable(pairs.children[0].shape))
        ):
            return super().route(column, bits)
        hashes = hashes_of(pairs.children[0])
        rows = self._filter.rows_of(hashes)
        if len(rows) == pairs.length:
            self._untested = UNTESTED_BATCHES
            return Routed(pairs, self._buckets.of_hashes(hashes, bits))
        return Routed(pairs, self._buckets.of_hashes(take_array(hashes, rows), bits), rows)
