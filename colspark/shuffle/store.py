"""The map outputs that one executor holds."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from colspark.columns.pickling import dumps
from colspark.shuffle.catalog import Catalog, Unreadable
from colspark.shuffle.files import bytes_at, copy_spans
from colspark.shuffle.output import FetchReply, FetchRequest, MapOutput, Summary
from colspark.shuffle.pieces import BYTES, LAYOUT, PARTITION, ROWS, SPANS
from colspark.shuffle.writer import BucketWriter, Index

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

    def __init__(self, executor: str, folder: Path) -> None:
        self.executor = executor
        self.folder = folder
        self._shuffles: dict[int, _Shuffle] = {}

    def writer(
        self, shuffle_id: int, map_partition: int, attempt: int, partitions: int, waiting_bytes: int = 0
    ) -> BucketWriter:
        name = f"{shuffle_id}-{map_partition}-{attempt}.arrows"
        return BucketWriter(lambda: self.folder / name, partitions, waiting_bytes=waiting_bytes)

    def commit(self, shuffle_id: int, map_partition: int, attempt: int, writer: BucketWriter) -> MapOutput:
        """Finish a map task's file and make it readable."""
        if not writer.rows_added:
            return MapOutput(self.executor, attempt, _NOTHING, _NOTHING, 0, (_NOTHING, writer.partitions))
        index, shuffle = writer.finish(), self._shuffle(shuffle_id)
        shuffle.partitions = writer.partitions
        shuffle.indexes[map_partition, attempt] = index
        table = index.table
        filled, places = np.unique(table[:, PARTITION], return_inverse=True)
        rows, sizes = (np.bincount(places, table[:, column]).astype(np.int64) for column in (ROWS, BYTES))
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
        spans = np.ascontiguousarray(table[:, SPANS:]).reshape(-1, 2)
        if any(layout.shape is not None for layout in catalog.layouts):
            data = np.empty(int(spans[:, 1].sum()), np.uint8)
            copy_spans(spans, len(spans), 16, data, np.zeros(len(spans), np.int64))
        else:
            # A job that is small or interpreted should not wait for native code.
            data = np.frombuffer(
                b"".join([bytes_at(at, size).ljust(size) for at, size in spans.tolist()]), np.uint8
            )
        table[:, SPANS::2] = (np.cumsum(spans[:, 1]) - spans[:, 1]).reshape(table[:, SPANS::2].shape)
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
