"""Finding a reduce partition's pieces, here and on other executors."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from colspark.core import pickling
from colspark.core.errors import FetchFailed, TaskKilled
from colspark.native import address_of, allow
from colspark.shuffle.catalog import Unreadable
from colspark.shuffle.files import OpenFile
from colspark.shuffle.output import FetchReply, FetchRequest, Summary
from colspark.shuffle.pieces import Layout, Origin, PieceTable, merge
from colspark.shuffle.store import ShuffleStore
from colspark_kernels.pieces import MAP, SPANS

# Large enough to hide a request's latency, and small enough for its copies in transit not to matter.
REPLY_BYTES = 32 << 20


@dataclass
class Reader:
    store: ShuffleStore
    fetch: Callable[[str, FetchRequest], Any]
    # Fetched bytes beyond this many wait in files.
    held_bytes: int
    new_path: Callable[[], Path]

    def read(self, shuffle_id: int, summary: Summary, partition: int) -> PieceTable:
        """The partition's rows in map order, whatever the order in which they arrive."""
        memory: list[Any] = []
        indexes: list[tuple[np.ndarray, list[Layout]]] = []
        for executor, maps in summary.maps.items() if summary.rows[partition] else ():
            try:
                if executor == self.store.executor:
                    catalog, table = self.store.open(shuffle_id, maps, partition)
                    memory.append(catalog)
                    indexes.append((table, catalog.layouts))
                    continue
                start, is_last = 0, False
                while not is_last:
                    reply = self._request(
                        executor, FetchRequest(shuffle_id, partition, maps, start, REPLY_BYTES)
                    )
                    memory.append(kept := self._keep(reply.data))
                    table = reply.table.copy()
                    table[:, SPANS::2] += kept.address if isinstance(kept, OpenFile) else address_of(kept)
                    indexes.append((table, pickling.loads(reply.layouts)))
                    start, is_last = start + len(table), reply.is_last
            except Unreadable as error:
                raise FetchFailed(shuffle_id, error.map_partition, executor, error.reason) from None

        def damaged(map_partition: int) -> Exception:
            executor = summary.outputs[map_partition].executor
            return FetchFailed(shuffle_id, map_partition, executor, "its bytes do not match their checksum")

        if len(indexes) == 1:
            table, layouts = indexes[0]
        else:
            table, layouts = merge(indexes)
            table = table[np.argsort(table[:, MAP], kind="stable")]
        return PieceTable(table, layouts, Origin(memory, damaged))

    def _request(self, executor: str, request: FetchRequest) -> FetchReply:
        try:
            reply = self.fetch(executor, request)
        except TaskKilled:
            raise
        except Exception as error:
            reason = f"executor {executor} did not answer ({type(error).__name__}: {error})"
            raise Unreadable(request.maps.item(0), reason) from error
        if isinstance(reply, Unreadable):
            raise reply
        return reply

    def _keep(self, data: np.ndarray) -> np.ndarray | OpenFile:
        self.held_bytes -= len(data)
        if self.held_bytes >= 0:
            allow(data)
            return data
        path = self.new_path()
        path.write_bytes(data.data)
        return OpenFile(path, len(data), loses_name=True)
