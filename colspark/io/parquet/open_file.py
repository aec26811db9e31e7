"""A Parquet file that a task reads: its bytes, and the batches that pyarrow makes of them."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator

import pyarrow as pa

from colspark.io.parquet.footers import open_parquet, read_footer
from colspark.io.parquet.pages import PageReader, Place
from colspark.io.paths import CHANGED, Location

# Bytes of one column that are read ahead from a local file, so that a huge row group streams.
READ_BYTES = 1 << 20


class OpenFile:
    """A file that is still as the driver saw it."""

    def __init__(self, location: Location, footer_checksum: int) -> None:
        self.location = location
        with location.named_in_errors():
            raw = pa.OSFile(location.path) if location.is_local else location.open()
            self._held: pa.NativeFile | None = raw
            self._version = _version_of(raw) if location.is_local else None
            self.footer = read_footer(raw)
            if self.footer.checksum != footer_checksum:
                raise OSError(CHANGED)

    def let_go(self) -> None:
        """Chunks not yet read must hold no descriptor, so from now on each use opens a local file."""
        self._held = None if self.location.is_local else self._held

    def begin(self, reader: PageReader, place: Place, rows: int) -> None:
        """For a local file."""
        raw = self._raw()
        try:
            reader.begin(raw.fileno(), place, rows)
        finally:
            self._check(raw)

    def batches(
        self, groups: list[int], labels: list[str], int96_unit: str, step: int
    ) -> Iterator[pa.RecordBatch]:
        self._check(raw := self._raw())
        reader = open_parquet(
            raw,
            int96_unit,
            metadata=self.footer.metadata,
            buffer_size=READ_BYTES,
            # This joins the ranges that lie close together into one request.
            pre_buffer=not self.location.is_local,
            page_checksum_verification=True,
        )
        leaves = [leaf for label in labels for leaf in self.footer.leaves[label]]
        # By number, as a name may be repeated, or look like the path of a nested field.
        for batch in reader.reader.iter_batches(step, groups, leaves, use_threads=False):
            yield batch.rename_columns(labels)

    def _raw(self) -> pa.NativeFile:
        held = self._held
        return pa.OSFile(self.location.path) if held is None else held

    def _check(self, raw: pa.NativeFile) -> None:
        if self._version and _version_of(raw) != self._version:
            raise OSError(CHANGED)


def _version_of(raw: pa.NativeFile) -> tuple[int, int]:
    status = os.fstat(raw.fileno())
    return status.st_size, status.st_mtime_ns


class Cursor:
    """Some columns of some row groups. It reads forward, and has the file open only while it is part way."""

    def __init__(self, rows: int, open_batches: Callable[[], Iterator[pa.RecordBatch]]) -> None:
        self._rows, self._open = rows, open_batches
        self._batches: Iterator[pa.RecordBatch] | None = None
        self._position = 0
        self._lock = threading.Lock()

    def read(self, start: int, length: int) -> list[pa.RecordBatch]:
        with self._lock:
            # Left unset meanwhile, so that a read after a failure starts again.
            batches, self._batches = self._batches, None
            if batches is None or start < self._position:
                batches, self._position = self._open(), 0
            found = []
            while self._position < start + length:
                if (batch := next(batches, None)) is None:
                    raise OSError(f"a column ends after {self._position} of its {self._rows} rows")
                found.append(batch[max(start - self._position, 0) : start + length - self._position])
                self._position += len(batch)
            if self._position < self._rows:
                self._batches = batches
            return list(filter(len, found))
