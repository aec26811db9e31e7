"""The bytes of a shuffle or spill file: an Arrow IPC stream for each run of batches with one shape."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path
from typing import Any

import pyarrow as pa

from colspark.columns.column import Column
from colspark.columns.shapes import Shape
from colspark.columns.wire import to_record_batch, wire_schema

# The format lays a batch's buffers end to end after its header, each padded to this many bytes.
PADDING = 8
# Writing into room that was reserved beforehand is about a sixth quicker on ext4, once it is this much.
LEAST_RESERVED = 1 << 20


class IpcFile:
    def __init__(self, path: Path) -> None:
        self._file = pa.OSFile(str(path), "wb")
        self._stream: Any = None
        self._shape: Shape | None = None

    def write(self, column: Column, sizes: list[int]) -> list[int]:
        """Append a compact column. Returns where its last buffers, which have these `sizes`, begin."""
        if self._shape != column.shape:
            if self._stream is not None:
                self._stream.close()
            self._stream, self._shape = pa.ipc.new_stream(self._file, wire_schema(column.shape)), column.shape
        self._reserve(sum(sizes))
        self._stream.write_batch(to_record_batch(column))
        offsets = [self._file.tell()]
        for size in reversed(sizes):
            offsets.append(offsets[-1] - -(-size // PADDING) * PADDING)
        return offsets[:0:-1]

    def finish(self) -> int:
        """Close the file, and return its size."""
        self._stream.close()
        size: int = self._file.tell()
        self._file.close()
        return size

    def abandon(self) -> None:
        self._file.close()

    def _reserve(self, size: int) -> None:
        if size > LEAST_RESERVED and hasattr(os, "posix_fallocate"):
            # If it does not fit, writing will say so.
            with contextlib.suppress(OSError):
                os.posix_fallocate(self._file.fileno(), self._file.tell(), size)
