"""One task, from the worker's side."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from colspark.columns.column import Chunk
from colspark.core import accumulators
from colspark.core.failure import Failure, Relayed
from colspark.core.metrics import TaskMetrics
from colspark.core.scope import TaskScope
from colspark.core.task_context import BarrierTaskContext, TaskContext
from colspark.executor import interpret
from colspark.executor.interpret import BoundStep
from colspark.executor.rows import Rows, batches
from colspark.executor.worker.channel import Tag
from colspark.executor.worker.pipeline import Begin, Call, Pipeline
from colspark.keys import hashing
from colspark.plan.steps import Kind


class Session:
    def __init__(self, begin: Begin, request: Callable[[Tag, Any], Any]) -> None:
        context = TaskContext(begin.identity)
        if begin.barrier_addresses is not None:
            context = BarrierTaskContext(
                begin.identity, begin.barrier_addresses, partial(request, Tag.GATHER)
            )
        self.scope = TaskScope(context, TaskMetrics())
        hashing.used_own_hash = False
        self._request = request
        self._as_columns = begin.as_columns
        self._streams: dict[int, Iterator[Any]] = {}
        # Each run of steps, with a function that says how many rows have entered it.
        self._entered: list[tuple[Sequence[BoundStep], Callable[[], int]]] = []
        # Errors of the executor's steps that were raised again here.
        self._relayed: list[tuple[BaseException, Failure]] = []

    def output(self, number: int, work: Pipeline | Call | None, is_replaying: bool) -> list[Any]:
        """A stream's next item in a list, which at the end is empty. `work` opens the stream."""
        was_replaying, self.scope.is_replaying = self.scope.is_replaying, is_replaying
        try:
            if isinstance(work, Call):
                self._streams[number] = iter(self._call(work))
            elif work is not None:
                rows = self._rows(work)
                live = batches(iter(rows), self._as_columns) if rows.is_live else None
                self._streams[number] = live or ([chunk] for chunk in rows.chunks())
            items = list(itertools.islice(self._streams[number], 1))
        finally:
            self.scope.is_replaying = was_replaying
        if not items:
            del self._streams[number]
        return items

    def end(self) -> tuple[list[bytes], TaskMetrics, bool]:
        """The accumulator updates, the metrics, and whether any key was placed by its own hash."""
        # Unfinished generators close here, so that what their `finally` blocks add still counts.
        self._streams.clear()
        metrics = self.scope.metrics
        for steps, entered in self._entered:
            rows = entered()
            metrics.rows_interpreted += rows
            for bound in steps:
                metrics.step(bound.node_id, bound.index, bound.step.name).rows_interpreted += rows
        return accumulators.pack(self.scope.updates), metrics, hashing.used_own_hash

    def failure(self, error: BaseException) -> Failure:
        return next((failure for raised, failure in self._relayed if raised is error), None) or Failure.of(
            error
        )

    def _call(self, call: Call) -> Iterable[Any]:
        return call.function(*map(self._rows, call.inputs))

    def _rows(self, pipeline: Pipeline) -> Rows:
        head, steps = pipeline.head, pipeline.steps
        if isinstance(head, Call):
            live = self._call(head)
            if steps:
                counter = itertools.count(1)
                live = itertools.compress(live, counter)
                self._entered.append((steps, lambda: next(counter) - 1))
            rows = Rows(rows=live)
        else:
            assert isinstance(head, int)
            lengths: list[int] = []
            rows = Rows(chunks=self._feed(head, lengths))
            if steps:
                self._entered.append((steps, partial(sum, lengths)))
        loaded = interpret.load(steps)
        # Steps on batches come last in a pipeline.
        on_rows = [entry for entry in loaded if entry[0].kind is not Kind.MAP_BATCHES]
        if on_rows:
            rows = Rows(rows=interpret.apply(on_rows, rows, [bound.partition for bound in steps]))
        if len(on_rows) < len(loaded):
            # It imports Arrow, which most workers never need.
            from colspark.columns.batches import map_batches

            for _, (function,) in loaded[len(on_rows) :]:
                rows = Rows(chunks=map_batches(function, rows.chunks()))
        return rows

    def _feed(self, number: int, lengths: list[int]) -> Iterator[Chunk]:
        while True:
            try:
                chunk = self._request(Tag.INPUT, number)
            except Relayed as relayed:
                self._relayed.append((relayed.failure.cause(), relayed.failure))
                raise self._relayed[-1][0] from None
            if chunk is None:
                return
            lengths.append(chunk.length)
            yield chunk
