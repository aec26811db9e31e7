"""An operator's input as a list of segments, which can be measured and read any number of times."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from colspark.columns.blanks import blank
from colspark.columns.column import Chunk, Column, PickledRows
from colspark.columns.encode import encode, encode_as
from colspark.columns.reshape import cast, concat, unify_all
from colspark.columns.shapes import Shape
from colspark.executor.operators.buckets.limits import FEW_BYTES, WORK_BYTES_PER_ROW, Limits
from colspark.executor.operators.buckets.plain import has_plain_keys, plain_rows
from colspark.runtime.rows import sliced
from colspark.shuffle.pieces import Pieces
from colspark.shuffle.tags import Tag
from colspark.shuffle.writer import BucketWriter

if TYPE_CHECKING:
    from colspark.executor.state import TaskState

# Pickled rows are worth loading on the executor's thread if columns hold this many times as many.
ROWS_PER_ODD_ROW = 64


class InMemory:
    """A segment that is one chunk in memory. It acts as `Pieces` do."""

    bits = 0

    def __init__(self, chunk: Chunk, tag: Tag) -> None:
        self.chunk = chunk
        self.tag = tag
        self.shape = chunk.shape if isinstance(chunk, Column) else None
        self.rows = chunk.length
        self.nbytes = chunk.nbytes

    def chunks(self, most_rows: int, most_bytes: int) -> Iterator[Chunk]:
        if isinstance(self.chunk, Column):
            yield from sliced(
                self.chunk, max(1, min(most_rows, most_bytes * self.rows // max(self.nbytes, 1)))
            )
        else:
            yield self.chunk


Segment = Pieces | InMemory
# One input of an operator, or a part of one. Rows with equal keys are in their original order.
Side = list[Segment]


def rows_in(side: Side) -> int:
    return sum(segment.rows for segment in side)


def weight_of(side: Side) -> int:
    """The memory that working on the rows would take."""
    return sum(segment.nbytes + WORK_BYTES_PER_ROW * segment.rows for segment in side)


def shape_of(side: Side) -> Shape | None:
    """The shape that holds all the rows, if there are some and none is pickled."""
    shapes = [segment.shape for segment in side if segment.shape is not None]
    return unify_all(shapes) if shapes and len(shapes) == len(side) else None


def batched(chunks: Iterable[Chunk], limits: Limits) -> Iterator[Chunk]:
    """The same rows, with large columns sliced and runs of small ones joined."""
    waiting: list[Column] = []
    share = 0.0
    for chunk in chunks:
        if not chunk.length:
            continue
        most = limits.rows_per_batch(chunk.length, chunk.nbytes)
        is_small = isinstance(chunk, Column) and 4 * chunk.length < most
        if waiting and not (
            isinstance(chunk, Column) and is_small and chunk.shape == waiting[0].shape and share < 0.75
        ):
            yield concat(waiting)
            waiting, share = [], 0.0
        if isinstance(chunk, PickledRows):
            yield chunk
        elif is_small:
            waiting.append(chunk)
            share += chunk.length / most
        else:
            yield from sliced(chunk, most)
    if waiting:
        yield concat(waiting)


def chunks_of(side: Side, limits: Limits) -> Iterator[Chunk]:
    # Buckets differ a little in size, and a unit should not be read in two parts for that.
    for segment in side:
        yield from segment.chunks(2 * limits.batch_rows, 2 * limits.batch_bytes)


def columns_of(side: Side, shape: Shape, limits: Limits) -> Iterator[Column]:
    """The rows of a side that has no pickles, in a shape that holds them."""
    chunks = chunks_of(side, limits)
    for chunk in batched(chunks, limits) if len(side) > 2 else chunks:
        assert isinstance(chunk, Column)
        yield cast(chunk, shape)


def load(side: Side, shape: Shape) -> Column:
    """All the rows of a side that has no pickles, as one column."""
    parts = [chunk for segment in side for chunk in segment.chunks(segment.rows, segment.nbytes + 1)]
    columns = [cast(part, shape) for part in parts if isinstance(part, Column)]
    return concat(columns) if columns else blank(shape, 0)


def hold(task: TaskState, chunks: Iterable[tuple[Tag, Chunk]], limits: Limits) -> Side:
    """The chunks themselves while there is room, and then a file of the rest."""
    side: Side = []
    room = limits.held_bytes
    with BucketWriter(task.spill_path, 1) as writer:
        for tag, chunk in chunks:
            held = InMemory(chunk, tag)
            room -= held.nbytes
            if room >= 0:
                side.append(held)
                continue
            for part in held.chunks(limits.batch_rows, limits.batch_bytes):
                if isinstance(part, Column):
                    writer.add(part, np.zeros(part.length, np.int64), 0, tag)
                else:
                    writer.add_pickles([(0, part)], 0, tag)
        return side if room >= 0 else side + spilled(task, writer)


def spilled(task: TaskState, writer: BucketWriter) -> Side:
    side: Side = [*writer.pieces()]
    task.metrics.spill_rows += writer.rows_written
    task.metrics.spill_bytes += writer.bytes_written
    return side


def unpickled(side: Side, are_pairs: bool = True) -> Side | None:
    """The side with its pickled rows as columns where they fit one.

    None if they are not few and plain, so that only a worker should load them.
    """
    pickles = [segment for segment in side if segment.shape is None]
    if not pickles:
        return side
    if sum(p.nbytes for p in pickles) > FEW_BYTES and rows_in(pickles) * ROWS_PER_ODD_ROW > rows_in(side):
        return None
    usual = max(side, key=lambda segment: (segment.shape is not None, segment.rows)).shape
    result: Side = []
    for (tag, shape), segments in groupby(side, attrgetter("tag", "shape")):
        if shape is not None:
            result += segments
            continue
        rows: list[Any] = []
        for chunk in (chunk for segment in segments for chunk in segment.chunks(0, 0)):
            if (loaded := plain_rows(chunk)) is None:
                return None
            rows += loaded
        if are_pairs and not has_plain_keys(rows):
            return None
        column = None if usual is None else encode_as(rows, usual)
        result += [InMemory(chunk, tag) for chunk in (encode(rows) if column is None else [column])]
    return result
