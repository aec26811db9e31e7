"""Decides where each step runs: in kernels, on whole chunks, or in the Python worker."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from colspark.columns.column import Chunk, Column
from colspark.columns.decode import decode, row_reader
from colspark.columns.encode import encode, pickle_rows
from colspark.core.errors import ColsparkError
from colspark.executor import fusion, interpret, sampling
from colspark.executor.interpret import BoundStep
from colspark.executor.sketch import sketch
from colspark.executor.streams import Tap, peek, replay, resume
from colspark.executor.worker.pipeline import Call, Pipeline
from colspark.plan.steps import Kind

if TYPE_CHECKING:
    from colspark.executor.state import TaskState

# Steps that need to look at no row, or at a few.
_ON_CHUNKS = (Kind.COUNT, Kind.TAKE, Kind.SKETCH)
# Steps that make nothing of an empty partition, and those that make a row without calling anything.
_KEEP_EMPTY = (Kind.MAP, Kind.FILTER, Kind.FLAT_MAP, Kind.INDEX, Kind.REDUCE, Kind.MAP_BATCHES, Kind.TAKE)
_SUMMARISE_EMPTY = (Kind.SUM, Kind.FOLD, Kind.TOP)
_MAY_STOP_EARLY = (Kind.TAKE, Kind.MAP_PARTITIONS)
# Each trip through the worker deepens the stack; after this many, the rows are set aside.
_MOST_TRIPS = 8
# So does each sample of columns. Those beyond are taken in the worker.
_MOST_MASKS = 8


def route(
    head: Iterator[Chunk] | Call,
    steps: Sequence[BoundStep],
    position: int,
    task: TaskState,
    drains: bool,
    recompute: Callable[[int], Iterator[Chunk]],
) -> Pipeline:
    """Chain onto `head` the steps from `position` on that this thread runs, and return the rest.

    `recompute(n)` gives the chunks after the first n steps, from the start.
    """
    trips = 0
    while True:
        if isinstance(head, Call):
            pipeline = Pipeline(head, steps[position : _end_of_trip(steps, position)])
            position += len(pipeline.steps)
            for bound in pipeline.steps:
                entry = task.metrics.step(bound.node_id, bound.index, bound.step.name)
                entry.reason = entry.reason or "its rows come from an operation that is interpreted"
        else:
            pipeline, position = _start_here(head, steps, position, task, drains, recompute)
        if position == len(steps):
            return pipeline
        head = chunks_of(pipeline, task)
        trips += 1
        if trips % _MOST_TRIPS == 0:
            head = task.spool(head).chunks()


def chunks_of(pipeline: Pipeline, task: TaskState) -> Iterator[Chunk]:
    if isinstance(pipeline.head, Iterator) and not pipeline.steps:
        return pipeline.head
    return task.worker.chunks(pipeline)


def single_row(row: Any) -> list[Chunk]:
    return encode([row])


def _start_here(
    chunks: Iterator[Chunk],
    steps: Sequence[BoundStep],
    position: int,
    task: TaskState,
    drains: bool,
    recompute: Callable[[int], Iterator[Chunk]],
) -> tuple[Pipeline, int]:
    """The next trip to the worker, which may have no steps, and the position after it."""
    is_catchable = None
    refused = masked = -1
    masks = 0
    while position < len(steps):
        bound = steps[position]
        tap = Tap(chunks, task.cancel)
        if bound.step.kind in _ON_CHUNKS:
            chunks, position = _on_chunks(bound, tap), position + 1
            continue
        if position == refused and position != masked:
            break
        seen = deque([first] if (first := next(tap, None)) is not None else [])
        del first
        if not seen:
            chunks, after = _of_empty(steps, position)
            if after == position:
                break
            position = after
            continue
        chunks = resume(seen, tap)
        if bound.step.kind is Kind.MAP_BATCHES:
            break
        stop = _end_of_fusion(steps, position)
        sample, chunks = peek(chunks)
        if sample is None:
            fusion.refuse_shapeless(steps[position:stop], task)
            break
        if task.compile_mode != "never" and masks < _MOST_MASKS:
            if found := sampling.first_mask(steps[position:stop], sample.shape):
                stop = masked = position + found[0]
            if stop == position and (sampler := sampling.sampler_of(bound)):
                chunks, position = sampler.of_chunks(bound.partition, chunks), position + 1
                is_catchable, masks = is_catchable or _raised_after(tap), masks + 1
                continue
        is_drained = drains and not any(later.step.kind in _MAY_STOP_EARLY for later in steps[stop:])
        count = fusion.prefix(steps[position:stop], sample, task, is_drained)
        if count:
            restart = _restarter(recompute, position, tap, task)
            chunks = fusion.run(steps[position : position + count], chunks, task, restart)
            is_catchable = _raised_after(tap)
        position = refused = position + count
    stop = _end_of_trip(steps, position)
    return Pipeline(chunks, steps[position:stop], is_catchable), stop


def _end_of_fusion(steps: Sequence[BoundStep], position: int) -> int:
    while position < len(steps) and steps[position].step.kind not in (Kind.MAP_BATCHES, Kind.SKETCH):
        position += 1
    return position


def _end_of_trip(steps: Sequence[BoundStep], position: int) -> int:
    """Live rows stay in the worker to the end, but after `mapBatches` they are columns again."""
    while position < len(steps) and steps[position].step.kind is not Kind.MAP_BATCHES:
        position += 1
    while position < len(steps) and steps[position].step.kind is Kind.MAP_BATCHES:
        position += 1
    return position


def _restarter(
    recompute: Callable[[int], Iterator[Chunk]], position: int, tap: Tap, task: TaskState
) -> Callable[[], Iterator[Chunk]]:
    reads = [tap]

    def restart() -> Iterator[Chunk]:
        seen = max(read.rows for read in reads)
        reads.append(Tap(recompute(position), task.cancel))
        return replay(reads[-1], seen, task.scope)

    return restart


def _raised_after(tap: Tap) -> Callable[[Exception], bool]:
    return lambda error: error is not tap.error and not isinstance(error, ColsparkError)


def _of_empty(steps: Sequence[BoundStep], position: int) -> tuple[Iterator[Chunk], int]:
    while position < len(steps) and steps[position].step.kind in _KEEP_EMPTY:
        position += 1
    if position < len(steps) and steps[position].step.kind in _SUMMARISE_EMPTY:
        bound = steps[position]
        [row] = interpret.apply(interpret.load([bound]), (), bound.partition)
        return iter(single_row(row)), position + 1
    return iter(()), position


def _on_chunks(bound: BoundStep, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    if bound.step.kind is Kind.COUNT:
        yield from single_row(sum(map(len, chunks)))
        return
    [(_, (wanted,))] = interpret.load([bound])
    if bound.step.kind is Kind.SKETCH:
        yield from single_row(sketch(chunks, _reader, wanted))
        return
    while wanted > 0 and (chunk := next(chunks, None)) is not None:
        if chunk.length > wanted:
            chunk = (
                chunk.slice(0, wanted) if isinstance(chunk, Column) else pickle_rows(decode(chunk)[:wanted])
            )
        wanted -= chunk.length
        yield chunk


def _reader(chunk: Chunk) -> Callable[[int], Any]:
    return row_reader(chunk) if isinstance(chunk, Column) else decode(chunk).__getitem__
