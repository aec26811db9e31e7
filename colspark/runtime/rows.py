"""Rows as Python objects: made from chunks, and into chunks, a few megabytes at a time."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from colspark.columns.column import Chunk, Column
from colspark.columns.decode import decode
from colspark.columns.encode import encode
from colspark.columns.pickling import pickle_rows
from colspark.core.result_iterable import ResultIterable

# Python objects are many times the size of their column; this many still fit in the processor's cache.
DECODE_ROWS = 4096
DECODE_BYTES = 2**20
# What a batch of objects grows to, if neither limit is met first.
OBJECT_BATCH_ROWS = 32768
OBJECT_BATCH_BYTES = 2**22
# A reader may stop early, so batches start small and grow by steps.
_FIRST_BATCH_ROWS = 512
_GROWTH = 8
# At least one row in this many is measured. It is prime, so that rows whose sizes recur are all seen.
_MEASURED_EVERY = 251
# How deep into a value, and at how many items of a list, a set or a dict, a measurement looks.
_DEPTH = 4
_SAMPLED = 4
# A list's pointer to an item, with its room to grow.
POINTER_BYTES = 12


class Rows:
    """Read it once: by iterating over its rows, or through `chunks`."""

    def __init__(self, chunks: Iterable[Chunk] | None = None, rows: Iterable[Any] = ()) -> None:
        self._chunks = chunks
        self._rows = rows

    def __iter__(self) -> Iterator[Any]:
        if self._chunks is None:
            return iter(self._rows)
        return itertools.chain.from_iterable(
            map(decode, itertools.chain.from_iterable(map(pieces, self._chunks)))
        )

    def batches(self, as_columns: bool = True) -> Iterator[list[Chunk]]:
        """The chunks as they came; or the objects, encoded where they fit and `as_columns` allows."""
        if self._chunks is None:
            return batches(iter(self._rows), as_columns)
        return ([chunk] for chunk in self._chunks)

    def chunks(self, as_columns: bool = True) -> Iterator[Chunk]:
        return itertools.chain.from_iterable(self.batches(as_columns))


def pieces(chunk: Chunk) -> Iterable[Chunk]:
    """The chunk in slices that are small enough to decode."""
    if not isinstance(chunk, Column) or chunk.length == 1:
        return [chunk]
    return sliced(chunk, max(1, min(DECODE_ROWS, DECODE_BYTES * chunk.length // (chunk.nbytes + 1))))


def sliced(column: Column, rows: int) -> Iterator[Column]:
    """Slices of equal size, of at most `rows` rows."""
    count = -(-column.length // rows)
    for i in range(count):
        yield column.slice(column.length * i // count, column.length * (i + 1) // count)


def leading(chunk: Chunk, rows: int) -> Chunk:
    if chunk.length <= rows:
        return chunk
    return chunk.slice(0, rows) if isinstance(chunk, Column) else pickle_rows(decode(chunk)[:rows])


def failing(error: Exception) -> Iterator[Any]:
    """Raises an error once a reader has come to its place."""
    yield from ()
    raise error


def batches(
    rows: Iterator[Any], as_columns: bool = True, most_rows: int = _FIRST_BATCH_ROWS
) -> Iterator[list[Chunk]]:
    """The rows, a bounded batch at a time. The rows before an error come out before it is raised."""
    is_last = False
    while not is_last:
        batch: list[Any] = []
        error = None
        try:
            is_last = fill(batch, rows, most_rows)
        except Exception as raised:
            error = raised
        if count := len(batch):
            chunks: list[Chunk] = encode(batch) if as_columns else [pickle_rows(batch)]
            del batch
            # This covers objects that hide their size.
            fitting = count * OBJECT_BATCH_BYTES // max(1, sum(chunk.nbytes for chunk in chunks))
            most_rows = max(1, min(fitting, most_rows * _GROWTH, OBJECT_BATCH_ROWS))
            yield chunks
        if error is not None:
            raise error


def fill(batch: list[Any], rows: Iterator[Any], most_rows: int) -> bool:
    """Add rows to the batch until it is full, or until they end, which gives True."""
    room, wanted = OBJECT_BATCH_BYTES, 1
    while wanted > 0:
        before = len(batch)
        batch.extend(itertools.islice(rows, wanted))
        if len(batch) < before + wanted:
            return True
        size = footprint(batch[-1])
        room -= size * wanted
        wanted = min(room // size, most_rows - len(batch), wanted * _GROWTH, _MEASURED_EVERY)
    return False


def footprint(value: Any, depth: int = _DEPTH) -> int:
    """Roughly the bytes that a value keeps alive, judged from a few of its parts."""
    own = sys.getsizeof(value, POINTER_BYTES)
    if not depth or isinstance(value, int | float | str | bytes | None):
        return own
    if isinstance(value, ResultIterable):
        value = value.data
    if isinstance(value, tuple | list):
        # A record's fields differ, so all are looked at.
        most = 64 if isinstance(value, tuple) else 2 * _SAMPLED
        sample = list(value[:: len(value) // most + 1])
    elif isinstance(value, dict):
        ends = value.items(), reversed(value.items())
        sample = [item for end in ends for item in itertools.islice(end, _SAMPLED)]
    elif isinstance(value, set | frozenset):
        sample = list(itertools.islice(value, _SAMPLED))
    elif isinstance(nbytes := getattr(type(value), "__array_interface__", None) and value.nbytes, int):
        return max(own, nbytes)
    else:
        return own + (footprint(vars(value), depth - 1) if type(value).__dictoffset__ else 0)
    return own + len(value) * sum([footprint(item, depth - 1) for item in sample]) // max(len(sample), 1)
