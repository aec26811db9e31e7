"""The pieces of many map outputs in one table, so that a reducer does no work per map."""

from __future__ import annotations

import numpy as np

from colspark.shuffle.files import OpenFile
from colspark.shuffle.pieces import merge
from colspark.shuffle.writer import Index
from colspark_kernels.pieces import PARTITION, SPANS

# A file of up to this many times its index's size has pieces too small to repay a system call each.
LOADED_PER_INDEX_BYTE = 2


class Unreadable(Exception):
    """A map partition's output is missing or damaged."""

    def __init__(self, map_partition: int, reason: str) -> None:
        super().__init__(map_partition, reason)
        self.map_partition = map_partition
        self.reason = reason


class Catalog:
    """The outputs' files stay open, and their batches in memory, for as long as this lives."""

    def __init__(self, indexes: dict[int, Index], partitions: int) -> None:
        """`indexes` are by map partition, in order."""
        self._indexes, self._files = indexes, dict[int, OpenFile]()
        self._table, self.layouts = merge([(index.table, index.layouts) for index in indexes.values()])
        stop = 0
        for map_partition, index in indexes.items():
            start, stop = stop + index.held_pieces, stop + len(index.table)
            if index.path is not None:
                try:
                    small = LOADED_PER_INDEX_BYTE * index.table.nbytes
                    self._files[map_partition] = OpenFile(index.path, index.size, loaded_below=small)
                except OSError as error:
                    raise Unreadable(map_partition, str(error)) from None
                self._table[start:stop, SPANS::2] += self._files[map_partition].address
        owners = self._table[:, PARTITION].astype(np.min_scalar_type(partitions))
        self._order = np.argsort(owners, kind="stable")
        self._starts = [0, *np.cumsum(np.bincount(owners, minlength=partitions)).tolist()]
        # The partitions that have rows and that no task has asked for yet.
        self.unread = set(np.flatnonzero(np.diff(self._starts)).tolist())

    def pieces(self, partition: int) -> np.ndarray:
        """A new table of the partition's pieces, in map order."""
        return self._table.take(self._order[self._starts[partition] : self._starts[partition + 1]], 0)
