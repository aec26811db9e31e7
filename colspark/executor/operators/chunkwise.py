"""Steps that work on whole chunks, and need no kernel."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from colspark.columns import gather
from colspark.columns.buffers import BATCH_ROWS, allocate
from colspark.columns.column import Chunk, Column
from colspark.columns.decode import decode
from colspark.columns.encode import encode
from colspark.columns.pairs import pair
from colspark.columns.pickling import pickle_rows
from colspark.columns.shapes import INT
from colspark.executor.lines import Line
from colspark.executor.operators.flow import Flow
from colspark.executor.operators.interface import Operator
from colspark.executor.state import TaskState
from colspark.runtime.rows import leading
from colspark.runtime.sketch import items_at, sketch


class Chunkwise(Operator):
    def __init__(self, line: Line, function: Callable[[int, Iterator[Chunk]], Iterator[Chunk]]) -> None:
        """`function` is of a partition's number and chunks."""
        super().__init__(line)
        self._function = function

    def run(self, task: TaskState, inputs: Sequence[Flow], partition: int) -> Flow:
        task.counts(self.line)
        return inputs[0].through(partial(self._function, partition))


class CountRows(Operator):
    def run(self, task: TaskState, inputs: Sequence[Flow], partition: int) -> Flow:
        (flow,) = inputs
        task.counts(self.line)
        return Flow(
            task, lambda: encode([sum(map(len, flow.chunks())) if flow.length is None else flow.length])
        )


def take(wanted: int, partition: int, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    while wanted > 0 and (chunk := next(chunks, None)) is not None:
        yield leading(chunk, wanted)
        wanted -= chunk.length


def sketched(size: int, partition: int, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    def rows_at(chunk: Chunk, positions: np.ndarray) -> Iterable[Any]:
        if isinstance(chunk, Column):
            return decode(gather.take(chunk, positions, is_native=False))
        return items_at(decode(chunk), positions)

    yield from encode([sketch(chunks, rows_at, size)])


def indexed(starts: Sequence[int], stride: int, partition: int, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    start, steps = starts[partition], np.zeros(0, np.int64)
    for chunk in chunks:
        if isinstance(chunk, Column):
            if len(steps) < chunk.length:
                steps = np.arange(0, stride * min(2 * chunk.length, max(chunk.length, BATCH_ROWS)), stride)
            numbers = np.add(steps[: chunk.length], start, out=allocate(chunk.length, np.int64))
            yield pair(chunk, Column(INT, chunk.length, (numbers,)))
        else:
            yield pickle_rows([(row, start + i * stride) for i, row in enumerate(decode(chunk))])
        start += chunk.length * stride
