"""Runs the steps that `planning` has accepted."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from colspark.columns.buffers import BATCH_ROWS, allocate
from colspark.columns.column import Chunk, Column
from colspark.columns.decode import decode
from colspark.columns.encode import encode, pickle_rows
from colspark.columns.shapes import INT, Struct
from colspark.executor.fusion import columns, partitions, ranking, summaries
from colspark.executor.fusion.chain import arguments_of
from colspark.executor.fusion.driver import Driver
from colspark.executor.fusion.planning import Segment, segments
from colspark.executor.interpret import BoundStep
from colspark.plan.steps import Kind

if TYPE_CHECKING:
    from colspark.executor.state import TaskState


def run(
    steps: Sequence[BoundStep],
    chunks: Iterator[Chunk],
    task: TaskState,
    restart: Callable[[], Iterator[Chunk]],
) -> Iterator[Chunk]:
    """`restart` gives the input again, for a function of a whole partition that has to step aside."""
    for segment in segments(steps):
        chunks, restart = _start(segment, chunks, task, restart), _restarter(segment, task, restart)
    return chunks


def _restarter(
    segment: Segment, task: TaskState, restart: Callable[[], Iterator[Chunk]]
) -> Callable[[], Iterator[Chunk]]:
    return lambda: _start(segment, restart(), task, restart)


def _start(
    segment: Segment, chunks: Iterator[Chunk], task: TaskState, restart: Callable[[], Iterator[Chunk]]
) -> Iterator[Chunk]:
    sink = segment.sink
    if sink and sink.step.kind is Kind.INDEX:
        starts, stride = arguments_of(sink)
        return _indexed(chunks, starts[sink.partition], stride)
    driver = Driver(segment.chain(), task, [(sink.node_id, sink.index, sink.step.name)] if sink else [])
    if driver.chain.kinds[:1] == (Kind.MAP_PARTITIONS,):
        return partitions.run(driver, chunks, restart)
    if sink is None:
        return columns.to_columns(driver, chunks)
    if sink.step.kind is Kind.TAKE:
        return columns.first_rows(driver, chunks, *arguments_of(sink))
    return _summary(driver, chunks, sink.step.kind, arguments_of(sink))


def _summary(
    driver: Driver, chunks: Iterator[Chunk], kind: Kind, arguments: tuple[Any, ...]
) -> Iterator[Chunk]:
    result: Any
    match kind:
        case Kind.COUNT:
            result = summaries.count(driver, chunks)
        case Kind.SUM:
            result = summaries.total(driver, chunks)
        case Kind.REDUCE:
            result = summaries.fold(driver, chunks, arguments[0], summaries.EMPTY)
        case Kind.FOLD:
            result = summaries.fold(driver, chunks, *arguments)
        case _:
            result = ranking.top(driver, chunks, *arguments)
    if result is not summaries.EMPTY:
        yield from encode([result])


def _indexed(chunks: Iterator[Chunk], start: int, stride: int) -> Iterator[Chunk]:
    steps = np.zeros(0, np.int64)
    for chunk in chunks:
        if isinstance(chunk, Column):
            if len(steps) < chunk.length:
                steps = np.arange(0, stride * min(2 * chunk.length, max(chunk.length, BATCH_ROWS)), stride)
            numbers = np.add(steps[: chunk.length], start, out=allocate(chunk.length, np.int64))
            yield Column(
                Struct((chunk.shape, INT)), chunk.length, (), (chunk, Column(INT, chunk.length, (numbers,)))
            )
        else:
            yield pickle_rows([(row, start + i * stride) for i, row in enumerate(decode(chunk))])
        start += chunk.length * stride
