"""Pieces: the rows that one batch holds for one bucket.

A table of them is a two-dimensional int64 array, whose columns `colspark_kernels.pieces` names.
"""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from colspark.columns.blanks import blank
from colspark.columns.buffers import allocate
from colspark.columns.column import Chunk, Column, PickledRows
from colspark.columns.layouts import ByteRuns, FixedWidth, Offsets, Shape, Union, buffer_types
from colspark.native import call
from colspark.shuffle.files import bytes_at, read_pieces
from colspark.shuffle.repeats import Repeats, restore_repeats
from colspark.shuffle.tags import Role, Tag
from colspark_kernels.pieces import BUCKET, BYTES, CHECKSUM, LAYOUT, MAP, ROWS, SPANS, join_offsets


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

    __slots__ = ("_totals", "layout", "nbytes", "origin", "rows", "table", "tag")

    def __init__(
        self, layout: Layout, tag: Tag, table: np.ndarray, origin: Origin, totals: list[int] | None = None
    ) -> None:
        """`totals` are the sums of the table's columns."""
        self.layout = layout
        self.tag = tag
        self.table = table
        self.origin = origin
        self._totals = totals or np.add.reduce(table).tolist()
        self.rows, self.nbytes = self._totals[ROWS], self._totals[BYTES]

    @property
    def shape(self) -> Shape | None:
        return self.layout.shape

    @property
    def bits(self) -> int:
        return self.layout.bits

    def cut(self, bits: int) -> Iterator[tuple[int, Pieces]]:
        """The pieces that share each value of the top `bits` bits of their bucket's number."""
        parts = self.table[:, BUCKET] >> (self.layout.bits - bits)
        table = self.table.take(np.argsort(parts.astype(np.uint16), kind="stable"), 0)
        counts = np.bincount(parts)
        filled = counts.nonzero()[0]
        stops = np.cumsum(counts[filled])
        starts = stops - counts[filled]
        columns = filled, starts, stops, np.add.reduceat(table, starts)
        for part, start, stop, totals in zip(*[column.tolist() for column in columns], strict=True):
            yield part, Pieces(self.layout, self.tag, table[start:stop], self.origin, totals)

    def chunks(self, most_rows: int, most_bytes: int) -> Iterator[Chunk]:
        """Checked copies of the rows. Only a single piece makes a chunk exceed the limits much."""
        if self.layout.shape is None:
            yield from self._pickles()
        elif self.rows <= most_rows and self.nbytes <= most_bytes:
            yield self.column()
        else:
            shares = np.maximum(self.table[:, ROWS] / most_rows, self.table[:, BYTES] / most_bytes)
            cuts = np.flatnonzero(np.diff(np.ceil(np.cumsum(shares)))) + 1
            for table in np.split(self.table, cuts):
                yield Pieces(self.layout, self.tag, table, self.origin).column()

    def column(self) -> Column:
        """A checked copy of all the rows, which have a shape."""
        layout, table = self.layout, self.table
        assert layout.shape is not None and layout.stored is not None
        sizes = self._totals[SPANS + 1 : SPANS + 2 * buffer_count(layout.stored) : 2]
        buffers = [allocate(size, np.uint8) for size in sizes]
        if (damaged := read_pieces(table, buffers)) >= 0:
            raise self.origin.damaged(table.item(damaged, MAP))
        column = _assemble(layout.stored, iter(buffers), table[:, ROWS], self.rows)
        return restore_repeats(column, layout.repeats, layout.shape) if layout.repeats else column

    def _pickles(self) -> Iterator[Chunk]:
        wanted = self.table[:, [MAP, ROWS, CHECKSUM, SPANS, SPANS + 1]]
        for map_partition, rows, checksum, address, size in wanted.tolist():
            data = bytes_at(address, size)
            if zlib.crc32(data) != checksum:
                raise self.origin.damaged(map_partition)
            yield PickledRows(rows, data)


@dataclass(frozen=True, eq=False)
class PieceTable:
    """Pieces of any layouts, in the order in which they were written."""

    table: np.ndarray
    layouts: list[Layout]
    origin: Origin

    @property
    def nbytes(self) -> int:
        return int(np.add.reduce(self.table[:, BYTES]))

    def runs(self) -> list[Pieces]:
        """The table cut wherever the layout or the tag changes."""
        table, layouts = self.table, self.layouts
        if not len(table):
            return []
        by_map = [layout.role is not Role.WHOLE for layout in layouts]
        if by_map == [False]:
            return [Pieces(layouts[0], Tag(), table, self.origin)]
        changes = table[1:, LAYOUT] != table[:-1, LAYOUT]
        if any(by_map):
            changes |= (table[1:, MAP] != table[:-1, MAP]) & np.array(by_map)[table[1:, LAYOUT]]
        starts = [0, *(changes.nonzero()[0] + 1).tolist()]
        runs = []
        for start, stop in zip(starts, [*starts[1:], len(table)], strict=True):
            number = table.item(start, LAYOUT)
            tag = Tag(layouts[number].role, table.item(start, MAP) if by_map[number] else 0)
            runs.append(Pieces(layouts[number], tag, table[start:stop], self.origin))
        return runs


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
    call(join_offsets, offsets, lengths, len(lengths))
    offsets = offsets[: rows + 1]
    if isinstance(shape, ByteRuns):
        return Column(shape, rows, (offsets, next(buffers)))
    return Column(
        shape, rows, (offsets,), (_assemble(shape.children[0], buffers, lengths, int(offsets[-1])),)
    )


def stack(tables: list[np.ndarray]) -> np.ndarray:
    """One new table of all the pieces, as wide as the widest."""
    widths = {table.shape[1] for table in tables}
    if len(widths) == 1:
        return np.concatenate(tables)
    width = max(widths, default=SPANS)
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
