"""Writing batches of rows in bucket order, for a shuffle or a spill."""

from __future__ import annotations

import contextlib
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from colspark.columns import shapes
from colspark.columns.column import Column, PickledRows
from colspark.columns.gather import CountingSort, is_words, take, take_array
from colspark.columns.layouts import ByteRuns, Offsets, Shape
from colspark.columns.runs import offsets_from
from colspark.core.errors import DamagedFile
from colspark.native import address_of, allow, call, words_of
from colspark.shuffle.allowance import Allowance, HeldBatches
from colspark.shuffle.files import OpenFile
from colspark.shuffle.pieces import Layout, Origin, Pieces, PieceTable, buffer_count, stack
from colspark.shuffle.repeats import Repeats, strip_repeats
from colspark.shuffle.tags import Tag
from colspark_kernels.pieces import (
    BUCKET,
    BUFFER_WORDS,
    BYTES,
    CHECKSUM,
    LAYOUT,
    MAP,
    PARTITION,
    ROWS,
    SPANS,
    index_pieces,
)

if TYPE_CHECKING:
    from colspark.shuffle.ipc import IpcFile

# Pickled rows by bucket, in the order of the buckets.
Dealt = list[tuple[int, PickledRows]]
# About what Python and NumPy need for a buffer in memory, beside its bytes.
_BUFFER_BYTES = 512


@dataclass(frozen=True, eq=False)
class Index:
    """Where a writer's pieces lie: the first few in memory, and any others at offsets in its file."""

    path: Path | None
    size: int
    table: np.ndarray
    layouts: list[Layout]
    held: HeldBatches
    held_pieces: int


class BucketWriter:
    """Appends batches to one file, and indexes their pieces.

    A bucket's number is its partition followed by `bits` bits. The first batches stay in memory, for as long
    as the `allowance` lasts. Columns of words wait, up to `waiting_bytes`, to share a batch with the next
    ones, as reading a piece takes a system call. Leaving the `with` block by an exception deletes the file.
    """

    def __init__(
        self,
        new_path: Callable[[], Path],
        partitions: int,
        allowance: Allowance | None = None,
        waiting_bytes: int = 0,
    ) -> None:
        self._new_path = new_path
        self.partitions = partitions
        self._held = HeldBatches(allowance)
        self._held_pieces = 0
        self._waiting_bytes = waiting_bytes
        # Stored columns, their buckets, what they have in common, and how many more rows may join them.
        self._columns: list[Column] = []
        self._buckets: list[np.ndarray] = []
        self._waiting_as: tuple[Shape, Repeats, int, Tag] | None = None
        self._room = 0
        self._tables: list[np.ndarray] = []
        self._layouts: dict[Layout, int] = {}
        self._path: Path | None = None
        self._file: IpcFile | None = None
        self.rows_added = 0
        # Those of the longest column.
        self.most_rows = 0
        self.bytes_held = 0
        # What has gone to the file, which is known only after `finish`.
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

    def add(
        self, column: Column, buckets: np.ndarray, bits: int, tag: Tag, rows: np.ndarray | None = None
    ) -> None:
        """Write a column's rows, or those at the positions `rows`, given each one's bucket as an int64."""
        if not len(buckets):
            return
        stored, repeats = strip_repeats(column)
        if rows is not None and is_words(stored.shape):
            stored, rows = take(stored, rows), None
        if (kind := (column.shape, repeats, bits, tag)) != self._waiting_as:
            self._flush()
            self._waiting_as, shape = kind, stored.shape
            self._room = self._waiting_bytes // (8 * max(buffer_count(shape), 1)) if is_words(shape) else 0
        self._columns.append(stored)
        self._buckets.append(buckets)
        self.rows_added += len(buckets)
        self.most_rows = max(self.most_rows, len(buckets))
        self._room -= len(buckets)
        if self._room < len(buckets):
            self._flush(rows)

    def _flush(self, rows: np.ndarray | None = None) -> None:
        """`rows` choose among those of a column that did not wait."""
        if self._waiting_as is None:
            return
        shape, repeats, bits, tag = self._waiting_as
        count = self.partitions << bits
        sort = CountingSort(count, *self._buckets)
        stored = (
            sort.apply(*self._columns)
            if rows is None
            else take(self._columns[0], take_array(rows, sort.order))
        )
        self._columns, self._buckets, self._waiting_as = [], [], None
        described: list[Any] = []
        _describe_buffers(stored, -1, described)
        buffers = described[::BUFFER_WORDS]
        is_held = self._hold(buffers)
        table = np.empty((min(count, stored.length), SPANS + 2 * len(buffers)), np.int64)
        own = bits, tag.map_partition, self._number(Layout(shape, stored.shape, repeats, bits, tag.role))
        filled = call(
            index_pieces, sort.starts, count, *own, words_of(described), len(buffers), not is_held, table
        )
        self._keep(
            stored, buffers, table if filled == len(table) else table[:filled].copy(), stored.length, is_held
        )

    def add_pickles(self, dealt: Dealt, bits: int, tag: Tag) -> None:
        """Write a batch of pickled rows, which the file holds as one binary value per piece."""
        self._flush()
        rows = sum(chunk.length for _, chunk in dealt)
        self.rows_added += rows
        pickles = [chunk.data for _, chunk in dealt]
        offsets = offsets_from(np.array([len(data) for data in pickles]))
        data = np.frombuffer(b"".join(pickles), np.uint8)
        table = np.empty((len(dealt), SPANS + 2), np.int64)
        filled, table[:, ROWS] = np.array([(bucket, chunk.length) for bucket, chunk in dealt]).T
        table[:, MAP] = tag.map_partition
        table[:, PARTITION] = filled >> bits
        table[:, BUCKET] = filled & ((1 << bits) - 1)
        table[:, LAYOUT] = self._number(Layout(None, None, (), bits, tag.role))
        table[:, SPANS] = offsets[:-1] + address_of(data)
        table[:, SPANS + 1] = table[:, BYTES] = offsets[1:] - offsets[:-1]
        table[:, CHECKSUM] = list(map(zlib.crc32, pickles))
        self._keep(Column(shapes.BYTES, len(dealt), (offsets, data)), [data], table, rows, self._hold([data]))

    def _number(self, layout: Layout) -> int:
        return self._layouts.setdefault(layout, len(self._layouts))

    def _hold(self, buffers: list[np.ndarray]) -> bool:
        """Keep a batch in memory, if it is allowed."""
        nbytes = sum([buffer.nbytes for buffer in buffers])
        if self._file is not None or not self._held.take(nbytes + _BUFFER_BYTES * (len(buffers) + 1)):
            return False
        self.bytes_held += nbytes
        self._held.objects += buffers
        for buffer in buffers:
            allow(buffer)
        return True

    def _keep(
        self, column: Column, buffers: list[np.ndarray], table: np.ndarray, rows: int, is_held: bool
    ) -> None:
        """`buffers` are the last of the batch's buffers, to which `table` points."""
        self._tables.append(table)
        if is_held:
            self._held_pieces += len(table)
            return
        if self._file is None:
            # Python workers import this package, and should not wait for Arrow.
            from colspark.shuffle.ipc import IpcFile

            self._path = self._new_path()
            self._file = IpcFile(self._path)
        self.rows_written += rows
        offsets = self._file.write(column, [buffer.nbytes for buffer in buffers])
        for i, offset in enumerate(offsets):
            table[:, SPANS + 2 * i] += offset - address_of(buffers[i])

    def finish(self) -> Index:
        self._flush()
        if self._file is not None:
            self.bytes_written = self._file.finish()
        table, layouts = stack(self._tables), list(self._layouts)
        return Index(self._path, self.bytes_written, table, layouts, self._held, self._held_pieces)

    def pieces(self) -> list[Pieces]:
        """Finish, and give what was written. The file loses its name, and goes when the pieces do."""
        index = self.finish()
        if index.path is not None:
            self._held.objects.append(file := OpenFile(index.path, index.size, loses_name=True))
            index.table[self._held_pieces :, SPANS::2] += file.address
        origin = Origin(self._held, lambda _: DamagedFile(f"The spill file {index.path} was altered."))
        return PieceTable(index.table, index.layouts, origin).runs()


def _describe_buffers(column: Column, within: int, words: list[Any]) -> None:
    """Add each buffer of a compact column, as `index_pieces` wants it."""
    if isinstance(column.shape, Offsets):
        # Arrow writes nothing for an array without rows, not even its one offset.
        offsets = column.buffers[0] if column.length else column.buffers[0][:0]
        words += [offsets, 8, int(column.length > 0), within]
        within = len(words) // BUFFER_WORDS - 1
        if isinstance(column.shape, ByteRuns):
            words += [column.buffers[1], 1, 0, within]
    else:
        for buffer in column.buffers:
            words += [buffer, buffer.nbytes // max(column.length, 1), 0, within]
    for child in column.children:
        _describe_buffers(child, within, words)
