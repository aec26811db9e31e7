"""The map outputs that one executor holds."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from colspark.columns.pickling import dumps
from colspark.shuffle.allowance import Allowance
from colspark.shuffle.catalog import Catalog, Unreadable
from colspark.shuffle.files import bytes_at, read_pieces
from colspark.shuffle.output import FetchReply, FetchRequest, MapOutput, Summary
from colspark.shuffle.writer import BucketWriter, Index
from colspark_kernels.pieces import BYTES, LAYOUT, PARTITION, ROWS, SPANS

_NOTHING = np.zeros(0, np.int64)


@dataclass
class _Shuffle:
    partitions: int = 0
    # By map partition and attempt.
    indexes: dict[tuple[int, int], Index] = field(default_factory=dict)
    # The catalog in use, with the bytes of the `maps` that it is for.
    catalog: tuple[bytes, Catalog] | None = None
    summary: Summary | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)


class ShuffleStore:
    """Safe to use from many threads."""

    def __init__(self, executor: str, folder: Path, held_bytes: int = 0) -> None:
        """Up to `held_bytes` of outputs stay in memory."""
        self._allowance = Allowance(held_bytes, kept_for_small=held_bytes // 4)
        self.executor = executor
        self.folder = folder
        self._shuffles: dict[int, _Shuffle] = {}

    def writer(
        self, shuffle_id: int, map_partition: int, attempt: int, partitions: int, waiting_bytes: int = 0
    ) -> BucketWriter:
        name = f"{shuffle_id}-{map_partition}-{attempt}.arrows"
        return BucketWriter(lambda: self.folder / name, partitions, self._allowance, waiting_bytes)

    def commit(self, shuffle_id: int, map_partition: int, attempt: int, writer: BucketWriter) -> MapOutput:
        """Finish a map task's file and make it readable."""
        if not writer.rows_added:
            return MapOutput(self.executor, attempt, _NOTHING, _NOTHING, 0, (_NOTHING, writer.partitions))
        index, shuffle = writer.finish(), self._shuffle(shuffle_id)
        shuffle.partitions = writer.partitions
        shuffle.indexes[map_partition, attempt] = index
        table = index.table
        rows, sizes = [np.bincount(table[:, PARTITION], table[:, column]) for column in (ROWS, BYTES)]
        filled = rows.nonzero()[0]
        rows, sizes = rows[filled].astype(np.int64), sizes[filled].astype(np.int64)
        pickled = [number for number, layout in enumerate(index.layouts) if layout.shape is None]
        pickled_rows = sum(int(table[table[:, LAYOUT] == number, ROWS].sum()) for number in pickled)
        return MapOutput(self.executor, attempt, rows, sizes, pickled_rows, (filled, writer.partitions))

    def summary(self, shuffle_id: int, outputs: Sequence[MapOutput], partitions: int) -> Summary:
        """Worked out once for all the tasks that share the list of `outputs`."""
        shuffle = self._shuffle(shuffle_id)
        with shuffle.lock:
            if shuffle.summary is None or shuffle.summary.outputs is not outputs:
                shuffle.summary = Summary(outputs, partitions)
            return shuffle.summary

    def open(self, shuffle_id: int, maps: np.ndarray, partition: int) -> tuple[Catalog, np.ndarray]:
        """A partition's pieces, with the catalog that keeps their memory alive. Raises `Unreadable`."""
        shuffle, key = self._shuffle(shuffle_id), maps.tobytes()
        with shuffle.lock:
            held, shuffle.catalog = shuffle.catalog, None
            if held is None or held[0] != key:
                indexes = {}
                for map_partition, attempt in maps.tolist():
                    if (map_partition, attempt) not in shuffle.indexes:
                        raise Unreadable(map_partition, f"executor {self.executor} does not have it")
                    indexes[map_partition] = shuffle.indexes[map_partition, attempt]
                held = key, Catalog(indexes, shuffle.partitions)
            catalog = held[1]
            table = catalog.pieces(partition)
            catalog.unread.discard(partition)
            # The files hold descriptors or memory, so they are let go once all have been read.
            if catalog.unread or not len(table):
                shuffle.catalog = held
            return catalog, table

    def serve(self, request: FetchRequest) -> FetchReply | Unreadable:
        """The reply to a peer's request. A missing file is reported in it; the peer checks the bytes."""
        try:
            catalog, table = self.open(request.shuffle_id, request.maps, request.partition)
        except Unreadable as error:
            return error.with_traceback(None)
        table = table[request.start :]
        count = max(1, int(np.searchsorted(np.cumsum(table[:, BYTES]), request.most_bytes, "right")))
        table, is_last = table[:count], count >= len(table)
        # The data has the first buffer of every piece, then the second of every piece, and so on.
        sizes = table[:, SPANS + 1 :: 2].T
        offsets = (np.cumsum(sizes).reshape(sizes.shape) - sizes).T
        if any(layout.shape is not None for layout in catalog.layouts):
            data = np.empty(int(sizes.sum()), np.uint8)
            read_pieces(table, [data[start:] for start in offsets[:1].ravel()], checks=False)
        else:
            # A job that is small or interpreted should not wait for native code.
            spans = table[:, SPANS : SPANS + 2].tolist()
            data = np.frombuffer(b"".join([bytes_at(at, size).ljust(size) for at, size in spans]), np.uint8)
        table[:, SPANS::2] = offsets
        return FetchReply(table, dumps(catalog.layouts), data, is_last)

    def remove(self, shuffle_id: int) -> None:
        """Delete a shuffle's files."""
        shuffle = self._shuffles.pop(shuffle_id, None)
        for index in list(shuffle.indexes.values()) if shuffle else ():
            if index.path is not None:
                index.path.unlink(missing_ok=True)

    def close(self) -> None:
        """Delete every file."""
        for shuffle_id in list(self._shuffles):
            self.remove(shuffle_id)

    def _shuffle(self, shuffle_id: int) -> _Shuffle:
        return self._shuffles.get(shuffle_id) or self._shuffles.setdefault(shuffle_id, _Shuffle())
