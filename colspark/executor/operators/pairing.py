"""`zip` and `cartesian`: rows of two flows, side by side."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from colspark.columns.buffers import BATCH_BYTES, BATCH_ROWS
from colspark.columns.column import Chunk, Column
from colspark.columns.decode import decode
from colspark.columns.gather import take
from colspark.columns.pairs import pair
from colspark.columns.reshape import concat, unify_all
from colspark.columns.shapes import Struct
from colspark.executor.lines import Line
from colspark.executor.operators.flow import Flow, messages
from colspark.executor.operators.interface import Operator, Shapes
from colspark.runtime.rows import Rows, sliced
from colspark.storage.spool import Spool

if TYPE_CHECKING:
    from colspark.executor.state import TaskState


class Pairs(Operator):
    def __init__(self, line: Line, is_product: bool) -> None:
        super().__init__(line)
        self._is_product = is_product

    def line_for(self, shapes: Shapes) -> Line:
        left, right = shapes
        return replace(self.line, shape=left and right and Struct((left, right)))

    def run(self, task: TaskState, inputs: Sequence[Flow], partition: int) -> Flow:
        def read() -> Iterator[Chunk]:
            pairing = partial(_product, task.memory // 4, task.spill_path()) if self._is_product else _zip
            # Columns pair up without being read. Loading pickled rows is work for the worker.
            here = all(flow.shape() or flow.is_empty() for flow in inputs)
            return messages(
                task, partial(pairing, task.as_columns), [Flow(task, f.chunks) for f in inputs], here
            )

        task.counts(self.line)
        return Flow(task, read)


class _Cursor:
    """Hands out a stream's rows in pieces of any size up to `available`: views, or lists of live rows."""

    def __init__(self, chunks: Iterator[Chunk]) -> None:
        self._chunks = filter(len, chunks)
        self._current: Column | list[Any] = []
        self._start = 0

    def available(self) -> int:
        if self._start == len(self._current):
            chunk = next(self._chunks, None)
            self._current = [] if chunk is None else chunk if isinstance(chunk, Column) else decode(chunk)
            self._start = 0
        return len(self._current) - self._start

    def take(self, count: int) -> Column | list[Any]:
        start, self._start = self._start, self._start + count
        if isinstance(self._current, Column):
            return self._current.slice(start, self._start)
        return self._current[start : self._start]


def _zip(as_columns: bool, left: Rows, right: Rows) -> Iterator[Chunk]:
    cursors = _Cursor(left.chunks()), _Cursor(right.chunks())
    paired = 0
    while count := min([cursor.available() for cursor in cursors]):
        a, b = (cursor.take(count) for cursor in cursors)
        paired += count
        if isinstance(a, Column) and isinstance(b, Column):
            yield pair(a, b)
        else:
            yield from Rows(rows=zip(_live(a), _live(b), strict=True)).chunks(as_columns)
    if any(cursor.available() for cursor in cursors):
        shorter = "second" if cursors[0].available() else "first"
        raise ValueError(
            "Can only zip RDDs with the same number of elements in each partition, "
            f"but here the {shorter} RDD ends after {paired} and the other goes on."
        )


def _product(most_bytes: int, spill: Path, as_columns: bool, left: Rows, right: Rows) -> Iterator[Chunk]:
    """Each left row with every right row, in that order however the inputs are cut into chunks."""
    inner = Spool(right.chunks(), most_bytes, lambda: spill)
    if inner.rows == 0:
        # The left side still runs, for its errors and effects.
        for _ in left.chunks():
            pass
        return
    is_small = inner.rows <= BATCH_ROWS and inner.nbytes <= BATCH_BYTES
    small = list(inner.chunks()) if is_small else []
    whole = _as_one_column(small)
    for outer in filter(len, left.chunks()):
        if isinstance(outer, Column) and whole is not None:
            yield from _times_column(outer, whole)
        elif is_small:
            pairs = itertools.product(decode(outer), Rows(chunks=small))
            yield from Rows(rows=pairs).chunks(as_columns)
        else:
            cursor = _Cursor(iter([outer]))
            while cursor.available():
                yield from _row_times_chunks(cursor.take(1), inner.chunks(), as_columns)


def _as_one_column(chunks: list[Chunk]) -> Column | None:
    columns = [chunk for chunk in chunks if isinstance(chunk, Column)]
    if not chunks or len(columns) < len(chunks) or unify_all([column.shape for column in columns]) is None:
        return None
    return concat(columns)


def _times_column(outer: Column, inner: Column) -> Iterator[Chunk]:
    row_bytes = outer.nbytes // outer.length + inner.nbytes // inner.length + 1
    rows = max(1, min(BATCH_ROWS, BATCH_BYTES // row_bytes))
    if rows < inner.length:
        for index in range(outer.length):
            yield from _row_times_chunks(outer.slice(index, index + 1), [inner], True)
        return
    stride = min(rows // inner.length, outer.length)
    tiled = take(inner, np.tile(np.arange(inner.length), stride))
    for start in range(0, outer.length, stride):
        repeated = np.arange(start, min(start + stride, outer.length)).repeat(inner.length)
        yield pair(take(outer, repeated), tiled.slice(0, len(repeated)))


def _row_times_chunks(row: Column | list[Any], chunks: Iterable[Chunk], as_columns: bool) -> Iterator[Chunk]:
    for chunk in chunks:
        if isinstance(row, Column) and isinstance(chunk, Column):
            for piece in sliced(chunk, max(1, BATCH_BYTES // (row.nbytes + 1))):
                yield pair(take(row, np.zeros(piece.length, np.int64)), piece)
        else:
            yield from Rows(rows=itertools.product(_live(row), decode(chunk))).chunks(as_columns)


def _live(piece: Column | list[Any]) -> list[Any]:
    return decode(piece) if isinstance(piece, Column) else piece
