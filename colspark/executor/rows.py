"""A partition in interpreted code: as chunks or as live rows, and the way from each to the other."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from colspark.columns.column import Chunk, Column
from colspark.columns.decode import decode
from colspark.columns.encode import encode, pickle_rows

# Python objects are many times the size of their column; this many still fit in the processor's cache.
DECODE_ROWS = 4096
# What a batch of live rows grows to, if neither limit is met first.
BATCH_ROWS = 32768
BATCH_BYTES = 2**21
# One row is a poor guide to the size of the others, so batches start small and grow by steps.
_FIRST_BATCH_ROWS = 512
_GROWTH = 8


class Rows:
    """Read it once: by iterating over its rows, or through `chunks`."""

    def __init__(self, chunks: Iterable[Chunk] | None = None, rows: Iterable[Any] = ()) -> None:
        self._chunks = chunks
        self._rows = rows

    @property
    def is_live(self) -> bool:
        """Whether the rows are Python objects already, so that `chunks` would have to encode them."""
        return self._chunks is None

    def __iter__(self) -> Iterator[Any]:
        if self._chunks is None:
            return iter(self._rows)
        return itertools.chain.from_iterable(map(decode, _pieces(self._chunks)))

    def chunks(self, as_columns: bool = True) -> Iterator[Chunk]:
        """The chunks as they came; or the live rows, encoded where they fit and `as_columns` allows."""
        if self._chunks is not None:
            return iter(self._chunks)
        return itertools.chain.from_iterable(batches(iter(self._rows), as_columns))


def batches(rows: Iterator[Any], as_columns: bool) -> Iterator[list[Chunk]]:
    """The rows, a bounded batch at a time. The rows before an error come out before it is raised."""
    wanted = 0
    while True:
        batch: list[Any] = []
        error = None
        try:
            if not wanted:
                batch.extend(itertools.islice(rows, 2))
                wanted = _first_batch_rows(batch)
            batch.extend(itertools.islice(rows, wanted - len(batch)))
        except Exception as raised:
            error = raised
        count = len(batch)
        if count:
            chunks: list[Chunk] = encode(batch) if as_columns else [pickle_rows(batch)]
            del batch
            yield chunks
        if error is not None:
            raise error
        if count < wanted:
            return
        fitting = count * BATCH_BYTES // max(1, sum(chunk.nbytes for chunk in chunks))
        wanted = max(1, min(fitting, count * _GROWTH, BATCH_ROWS))


def _first_batch_rows(first: list[Any]) -> int:
    if len(first) == 2:
        # If they do not pickle, the batch as a whole will say so.
        with contextlib.suppress(Exception):
            return max(2, min(2 * BATCH_BYTES // pickle_rows(first).nbytes, _FIRST_BATCH_ROWS))
    return 2


def _pieces(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    for chunk in chunks:
        if isinstance(chunk, Column):
            for start in range(0, chunk.length, DECODE_ROWS):
                yield chunk.slice(start, min(start + DECODE_ROWS, chunk.length))
        else:
            yield chunk
