"""Pieces: the rows that one batch holds for one bucket. A table of them is the index of a file."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from colspark.columns.buffers import allocate
from colspark.columns.column import Chunk, Column, PickledRows
from colspark.columns.layouts import ByteRuns, FixedWidth, Offsets, Shape, Union, buffer_types
from colspark.columns.reshape import blank
from colspark.native import call
from colspark.shuffle.files import bytes_at, copy_spans
from colspark.shuffle.repeats import Repeats, restore_repeats
from colspark.shuffle.tags import Role, Tag
from colspark_kernels import gather

# The columns of a table of pieces, which is a two-dimensional int64 array. From SPANS on come an address
# and a length for each buffer of the layout, depth first. In a file's index the addresses are offsets.
MAP, PARTITION, BUCKET, LAYOUT, ROWS, BYTES, CHECKSUM, SPANS = range(8)


@dataclass(frozen=True)
class Layout:
    """What the pieces of a batch have in common."""

    # None for pickled rows.
    shape: Shape | None
    # The shape without its repeats.
    stored: Shape | None
    repeats: Repeats
    # Each partition's rows are in `2**bits` buckets.
    bits: int
    role: Role


@dataclass(frozen=True, eq=False)
class Origin:
    """What keeps some pieces' memory alive, and the error for a damaged one, given its map partition."""

    memory: Any
    damaged: Callable[[int], Exception]


class Pieces:
    """Pieces with one layout and one tag, in the order in which each bucket's rows were written."""

    __slots__ = ("layout", "nbytes", "origin", "rows", "table", "tag")

    def __init__(self, layout: Layout, tag: Tag, table: np.ndarray, origin: Origin) -> None:
        self.layout = layout
        self.tag = tag
        self.table = table
        self.origin = origin
        self.rows, self.nbytes = np.add.reduce(table[:, ROWS : BYTES + 1]).tolist()

    @property
    def shape(self) -> Shape | None:
        return self.layout.shape

    @property
    def bits(self) -> int:
        return self.layout.bits

    def cut(self, bits: int) -> Iterator[tuple[int, Pieces]]:
        """The pieces that share each value of the top `bits` bits of their bucket's number."""
        parts = self.table[:, BUCKET] >> (self.layout.bits - bits)
        table = self.table[np.argsort(parts.astype(np.uint16), kind="stable")]
        stop = 0
        for part, count in enumerate(np.bincount(parts).tolist()):
            if count:
                stop += count
                yield part, Pieces(self.layout, self.tag, table[stop - count : stop], self.origin)

    def chunks(self, most_rows: int, most_bytes: int) -> Iterator[Chunk]:
        """Checked copies of the rows. Only a single piece makes a chunk exceed the limits much."""
        if self.layout.shape is None:
            yield from self._pickles()
        elif self.rows <= most_rows and self.nbytes <= most_bytes:
            yield self._gather(self.table, self.rows)
        else:
            shares = np.maximum(self.table[:, ROWS] / most_rows, self.table[:, BYTES] / most_bytes)
            cuts = np.flatnonzero(np.diff(np.ceil(np.cumsum(shares)))) + 1
            for table in np.split(self.table, cuts):
                yield self._gather(table, int(table[:, ROWS].sum()))

    def _pickles(self) -> Iterator[Chunk]:
        wanted = self.table[:, [MAP, ROWS, CHECKSUM, SPANS, SPANS + 1]]
        for map_partition, rows, checksum, address, size in wanted.tolist():
            data = bytes_at(address, size)
            if zlib.crc32(data) != checksum:
                raise self.origin.damaged(map_partition)
            yield PickledRows(rows, data)

    def _gather(self, table: np.ndarray, rows: int) -> Column:
        layout = self.layout
        assert layout.shape is not None and layout.stored is not None
        sums = np.zeros(len(table), np.int64)
        cells = table.reshape(-1)
        buffers = []
        for i, size in enumerate(
            np.add.reduce(table[:, SPANS + 1 :: 2]).tolist()[: buffer_count(layout.stored)]
        ):
            buffers.append(allocate(size, np.uint8))
            copy_spans(cells[SPANS + 2 * i :], len(table), table.strides[0], buffers[-1], sums)
        if sums.tobytes() != table[:, CHECKSUM].tobytes():
            raise self.origin.damaged(int(table[np.argmax(sums != table[:, CHECKSUM]), MAP]))
        column = _assemble(layout.stored, iter(buffers), table[:, ROWS], rows)
        return restore_repeats(column, layout.repeats, layout.shape)


@lru_cache(maxsize=1024)
def buffer_count(shape: Shape) -> int:
    return len(buffer_types(shape)) + sum(map(buffer_count, shape.children))


def _assemble(shape: Shape, buffers: Iterator[np.ndarray], lengths: np.ndarray, rows: int) -> Column:
    """A column from its pieces' bytes; `lengths` has each piece's number of rows at this depth."""
    if isinstance(shape, FixedWidth):
        return Column(shape, rows, (next(buffers).view(shape.dtype).reshape(rows, *shape.dimensions),))
    if not isinstance(shape, Offsets):
        tags = (next(buffers),) if isinstance(shape, Union) else ()
        return Column(
            shape, rows, tags, [_assemble(child, buffers, lengths, rows) for child in shape.children]
        )
    if not rows:
        for _ in range(buffer_count(shape)):
            next(buffers)
        return blank(shape, 0)
    offsets, lengths = next(buffers).view(np.int64), lengths.copy()
    call(gather.join_offsets, offsets, lengths, len(lengths))
    offsets = offsets[: rows + 1]
    if isinstance(shape, ByteRuns):
        return Column(shape, rows, (offsets, next(buffers)))
    return Column(
        shape, rows, (offsets,), (_assemble(shape.children[0], buffers, lengths, int(offsets[-1])),)
    )


def runs_of(table: np.ndarray, layouts: list[Layout], origin: Origin) -> list[Pieces]:
    """The table cut wherever the layout or the tag changes."""
    if not len(table):
        return []
    changes = table[1:, LAYOUT] != table[:-1, LAYOUT]
    by_map = [layout.role is not Role.WHOLE for layout in layouts]
    if any(by_map):
        changes |= (table[1:, MAP] != table[:-1, MAP]) & np.array(by_map)[table[1:, LAYOUT]]
    starts = [0, *(changes.nonzero()[0] + 1).tolist()]
    runs = []
    for start, stop in zip(starts, [*starts[1:], len(table)], strict=True):
        number = table.item(start, LAYOUT)
        tag = Tag(layouts[number].role, table.item(start, MAP) if by_map[number] else 0)
        runs.append(Pieces(layouts[number], tag, table[start:stop], origin))
    return runs


def stack(tables: list[np.ndarray]) -> np.ndarray:
    """One new table of all the pieces, as wide as the widest."""
    width = max((table.shape[1] for table in tables), default=SPANS)
    stacked = np.zeros((sum(map(len, tables)), width), np.int64)
    start = 0
    for table in tables:
        stacked[start : start + len(table), : table.shape[1]] = table
        start += len(table)
    return stacked


def merge(indexes: list[tuple[np.ndarray, list[Layout]]]) -> tuple[np.ndarray, list[Layout]]:
    """One table and one list of layouts from several."""
    table = stack([own for own, _ in indexes])
    numbers: dict[Layout, int] = {}
    start = 0
    for own, layouts in indexes:
        renumbered = [numbers.setdefault(layout, len(numbers)) for layout in layouts]
        if renumbered != list(range(len(layouts))):
            table[start : start + len(own), LAYOUT] = np.array(renumbered)[own[:, LAYOUT]]
        start += len(own)
    return table, list(numbers)
