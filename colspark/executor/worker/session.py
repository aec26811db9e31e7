"""One task, from the worker's side."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from colspark.columns.column import Chunk
from colspark.core import accumulators
from colspark.core.failure import Failure, Relayed
from colspark.core.metrics import TaskMetrics
from colspark.core.scope import TaskScope
from colspark.core.task_context import BarrierTaskContext, TaskContext
from colspark.executor.worker.channel import MessageTag
from colspark.executor.worker.handover import HeldRows
from colspark.executor.worker.pipeline import Begin, Call, Held, Pipeline, Steps
from colspark.keys import hashing
from colspark.plan.steps import BoundStep, Kind
from colspark.runtime import interpreter
from colspark.runtime.rows import Rows

# By node id, the arguments that a chain of steps has loaded. Steps that were frozen together still share.
Loaded = dict[int, Any]


class Session:
    def __init__(self, begin: Begin, request: Callable[[MessageTag, Any], Any]) -> None:
        context = TaskContext(begin.identity)
        if begin.barrier_addresses is not None:
            context = BarrierTaskContext(
                begin.identity, begin.barrier_addresses, partial(request, MessageTag.GATHER)
            )
        self.scope = TaskScope(context, TaskMetrics())
        hashing.used_own_hash = False
        self._request = request
        self._as_columns = begin.as_columns
        self._streams: dict[int, Iterator[Any]] = {}
        self._held: dict[int, tuple[HeldRows, Loaded]] = {}
        # For each run of steps, a function that says how many rows have entered it.
        self._entered: dict[int, Callable[[], int]] = {}
        # The length of each chunk that has come from each input.
        self._lengths: dict[int, list[int]] = {}
        # Errors of the executor's steps that were raised again here.
        self._relayed: list[tuple[BaseException, Failure]] = []

    def output(self, number: int, opening: tuple[Any, bool] | None, is_replaying: bool) -> list[Any]:
        """A stream's next item in a list, which at the end is empty.

        Its first request has the pipeline, and whether that gives rows, which go back in batches.
        """
        was_replaying, self.scope.is_replaying = self.scope.is_replaying, is_replaying
        try:
            if opening is not None:
                rows, _ = self._rows(opening[0])
                self._streams[number] = rows.batches(self._as_columns) if opening[1] else iter(rows)
            items = list(itertools.islice(self._streams[number], 1))
        finally:
            self.scope.is_replaying = was_replaying
        if not items:
            del self._streams[number]
        return items

    def end(self) -> tuple[list[bytes], TaskMetrics, dict[int, int], bool]:
        """The accumulator updates, metrics and row counts, and whether any key was placed by its own hash."""
        # Unfinished generators close here, so that what their `finally` blocks add still counts.
        self._streams.clear()
        self._held.clear()
        entered = {number: count() for number, count in self._entered.items()}
        return accumulators.pack(self.scope.updates), self.scope.metrics, entered, hashing.used_own_hash

    def failure(self, error: BaseException) -> Failure:
        return next((failure for raised, failure in self._relayed if raised is error), None) or Failure.of(
            error
        )

    def _rows(self, pipeline: Pipeline) -> tuple[Rows, Loaded]:
        match pipeline:
            case Call(function, inputs):
                return Rows(rows=function(*[self._rows(input)[0] for input in inputs])), {}
            case Held(number, input):
                if input is not None:
                    rows, loaded = self._rows(input)
                    self._held[number] = HeldRows(rows), loaded
                return self._held[number]
            case Steps(input, steps, partition, int(number)):
                rows, loaded = self._rows(input)
                if isinstance(input, int):
                    self._entered[number] = partial(sum, self._lengths[input])
                else:
                    counter = itertools.count(1)
                    rows = Rows(rows=itertools.compress(rows, counter))
                    self._entered[number] = lambda: next(counter) - 1
                return _after(steps, rows, partition, loaded), loaded
        assert isinstance(pipeline, int)
        return Rows(chunks=self._input(pipeline, self._lengths.setdefault(pipeline, []))), {}

    def _input(self, number: int, lengths: list[int]) -> Iterator[Chunk]:
        while True:
            try:
                chunk = self._request(MessageTag.INPUT, number)
            except Relayed as relayed:
                self._relayed.append((relayed.failure.cause(), relayed.failure))
                raise self._relayed[-1][0] from None
            if chunk is None:
                return
            lengths.append(chunk.length)
            yield chunk


def _after(steps: Sequence[BoundStep], rows: Rows, partition: int, loaded: Loaded) -> Rows:
    for step in steps:
        if step.node_id not in loaded:
            loaded[step.node_id] = step.arguments.load()
    for on_batches, run in itertools.groupby(steps, lambda step: step.kind is Kind.MAP_BATCHES):
        live = [(step.kind, step.arguments_in(loaded[step.node_id])) for step in run]
        if not on_batches:
            rows = Rows(rows=interpreter.composed(live, partition)(rows))
            continue
        # It imports Arrow, which most workers never need.
        from colspark.columns.batches import map_batches

        for _, (function,) in live:
            rows = Rows(chunks=map_batches(function, rows.chunks()))
    return rows
