"""Writing batches of rows in bucket order, for a shuffle or a spill."""

from __future__ import annotations

import contextlib
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from colspark.columns import shapes
from colspark.columns.column import Column, PickledRows
from colspark.columns.gather import CountingSort, is_words
from colspark.columns.layouts import ByteRuns, Offsets
from colspark.columns.runs import offsets_from
from colspark.core.errors import DamagedFile
from colspark.native import address_of, allow
from colspark.shuffle.files import OpenFile, copy_spans
from colspark.shuffle.pieces import (
    BUCKET,
    BYTES,
    CHECKSUM,
    LAYOUT,
    MAP,
    PARTITION,
    ROWS,
    SPANS,
    Layout,
    Origin,
    Pieces,
    buffer_count,
    runs_of,
    stack,
)
from colspark.shuffle.repeats import strip_repeats
from colspark.shuffle.tags import Tag

if TYPE_CHECKING:
    from colspark.shuffle.ipc import IpcFile

# Pickled rows by bucket, in the order of the buckets.
Dealt = list[tuple[int, PickledRows]]
# Reading a piece takes a system call for each buffer, which costs as much as copying a thousand words.
PIECE_ROWS = 4096


@dataclass(frozen=True, eq=False)
class Index:
    """Where the pieces of a finished file lie. No file is made for no rows."""

    path: Path | None
    size: int
    table: np.ndarray
    layouts: list[Layout]


class BucketWriter:
    """Appends batches to one file, and indexes their pieces.

    A bucket's number is its partition followed by `bits` bits. The first `held_bytes` stay in memory,
    which only `pieces` can read. Columns of words wait, up to `waiting_bytes`, to share a batch with the
    next ones. Leaving the `with` block by an exception deletes the file.
    """

    def __init__(
        self, new_path: Callable[[], Path], partitions: int, held_bytes: int = 0, waiting_bytes: int = 0
    ) -> None:
        self._new_path = new_path
        self.partitions = partitions
        self._room = held_bytes
        self._held: list[np.ndarray | OpenFile] = []
        self._held_pieces = 0
        self._waiting_bytes = waiting_bytes
        # Stored columns with their buckets, and what they have in common.
        self._waiting: list[tuple[Column, np.ndarray]] = []
        self._waiting_as: tuple[Layout, Tag] | None = None
        self._tables: list[np.ndarray] = []
        self._layouts: dict[Layout, int] = {}
        self._path: Path | None = None
        self._file: IpcFile | None = None
        self.rows_added = 0
        # What has gone to the file, which is all of it only after `finish`.
        self.rows_written = 0
        self.bytes_written = 0

    def __enter__(self) -> BucketWriter:
        return self

    def __exit__(self, kind: object, *details: object) -> None:
        if kind is not None and self._path is not None:
            with contextlib.suppress(OSError):
                if self._file is not None:
                    self._file.abandon()
            self._path.unlink(missing_ok=True)

    def add(self, column: Column, buckets: np.ndarray, bits: int, tag: Tag) -> None:
        """Write some rows, given each one's bucket as an int64."""
        stored, repeats = strip_repeats(column)
        kind = Layout(column.shape, stored.shape, repeats, bits, tag.role), tag
        if kind != self._waiting_as:
            self._flush()
        self._waiting_as = kind
        self._waiting.append((stored, buckets))
        self.rows_added += column.length
        rows = sum(part.length for part, _ in self._waiting)
        if (
            not is_words(stored.shape)
            or rows >= PIECE_ROWS * self.partitions << bits
            or 8 * (rows + column.length) * max(buffer_count(stored.shape), 1) > self._waiting_bytes
        ):
            self._flush()

    def _flush(self) -> None:
        if self._waiting_as is None:
            return
        (layout, tag), (columns, buckets) = self._waiting_as, zip(*self._waiting, strict=True)
        self._waiting, self._waiting_as = [], None
        sort = CountingSort(self.partitions << layout.bits, *buckets)
        stored, starts = sort.apply(*columns), sort.starts
        filled = (starts[1:] != starts[:-1]).nonzero()[0]
        first, last = starts[filled], starts[filled + 1]
        spans = list(_spans(stored, first, last))
        table = self._new_table(layout, tag, filled, last - first, len(spans))
        cells, sums = table.reshape(-1), np.zeros(len(table), np.int64)
        for i, (buffer, start, size) in enumerate(spans):
            allow(buffer)
            table[:, SPANS + 2 * i] = start + address_of(buffer)
            table[:, SPANS + 2 * i + 1] = size
            table[:, BYTES] += size
            copy_spans(cells[SPANS + 2 * i :], len(table), table.strides[0], 0, sums)
        table[:, CHECKSUM] = sums
        self._keep(stored, [buffer for buffer, _, _ in spans], table, stored.length)

    def add_pickles(self, dealt: Dealt, bits: int, tag: Tag) -> None:
        """Write a batch of pickled rows, which the file holds as one binary value per piece."""
        self._flush()
        self.rows_added += sum(chunk.length for _, chunk in dealt)
        pickles = [chunk.data for _, chunk in dealt]
        offsets = offsets_from(np.array([len(data) for data in pickles]))
        data = np.frombuffer(b"".join(pickles), np.uint8)
        filled, rows = np.array([(bucket, chunk.length) for bucket, chunk in dealt]).T
        table = self._new_table(Layout(None, None, (), bits, tag.role), tag, filled, rows, 1)
        table[:, SPANS] = offsets[:-1] + address_of(data)
        table[:, SPANS + 1] = table[:, BYTES] = offsets[1:] - offsets[:-1]
        table[:, CHECKSUM] = list(map(zlib.crc32, pickles))
        self._keep(Column(shapes.BYTES, len(dealt), (offsets, data)), [data], table, int(rows.sum()))

    def _new_table(
        self, layout: Layout, tag: Tag, filled: np.ndarray, rows: np.ndarray, spans: int
    ) -> np.ndarray:
        table = np.zeros((len(filled), SPANS + 2 * spans), np.int64)
        table[:, MAP] = tag.map_partition
        table[:, PARTITION] = filled >> layout.bits
        table[:, BUCKET] = filled & ((1 << layout.bits) - 1)
        table[:, LAYOUT] = self._layouts.setdefault(layout, len(self._layouts))
        table[:, ROWS] = rows
        self._tables.append(table)
        return table

    def _keep(self, column: Column, buffers: list[np.ndarray], table: np.ndarray, rows: int) -> None:
        """Hold or write a batch. `buffers` are the last of its buffers, to which `table` points."""
        self._room -= sum(buffer.nbytes for buffer in buffers) + 1
        if self._room >= 0:
            self._held += buffers
            self._held_pieces += len(table)
            return
        if self._file is None:
            # Python workers import this package, and should not wait for Arrow.
            from colspark.shuffle.ipc import IpcFile

            self._path = self._new_path()
            self._file = IpcFile(self._path)
        self.rows_written += rows
        for i, offset in enumerate(self._file.write(column, [buffer.nbytes for buffer in buffers])):
            table[:, SPANS + 2 * i] += offset - address_of(buffers[i])

    def finish(self) -> Index:
        self._flush()
        if self._file is not None:
            self.bytes_written = self._file.finish()
        return Index(self._path, self.bytes_written, stack(self._tables), list(self._layouts))

    def pieces(self) -> list[Pieces]:
        """Finish, and give what was written. The file loses its name, and goes when the pieces do."""
        index = self.finish()
        if index.path is not None:
            self._held.append(file := OpenFile(index.path, index.size, loses_name=True))
            index.table[self._held_pieces :, SPANS::2] += file.address
        origin = Origin(self._held, lambda _: DamagedFile(f"The spill file {index.path} was altered."))
        return runs_of(index.table, index.layouts, origin)


def _spans(
    column: Column, first: np.ndarray, last: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Each buffer of a compact column, with where each range of rows starts in it and its size, in bytes."""
    if isinstance(column.shape, Offsets):
        offsets = column.buffers[0]
        # Arrow writes nothing for an array without rows, not even its one offset.
        sizes = (last - first + 1) * 8 if column.length else last - first
        yield offsets if column.length else offsets[:0], first * 8, sizes
        first, last = offsets[first], offsets[last]
        if isinstance(column.shape, ByteRuns):
            yield column.buffers[1], first, last - first
    else:
        for buffer in column.buffers:
            width = buffer.nbytes // max(column.length, 1)
            yield buffer, first * width, (last - first) * width
    for child in column.children:
        yield from _spans(child, first, last)
