"""Steps that compile, which run on the task's own thread."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from colspark.columns.column import Chunk
from colspark.columns.encode import encode
from colspark.columns.shapes import Shape
from colspark.core.frozen import Frozen
from colspark.core.metrics import RowCounts
from colspark.executor.lines import Line
from colspark.executor.operators import own_objects
from colspark.executor.operators.flow import Flow, SplitFlow, Tail, computed
from colspark.executor.operators.interface import Operator
from colspark.executor.operators.scan import ScanFlow
from colspark.executor.state import TaskState
from colspark.plan.steps import Kind
from colspark.runtime import partitions
from colspark.runtime.columns import ColumnSink, first_rows
from colspark.runtime.loop import StepLoop
from colspark.runtime.rows import Rows
from colspark.runtime.steps import FusedSteps
from colspark.runtime.summaries import Summary


class Fused(Operator):
    """One kernel, whose outputs go on as columns."""

    def __init__(self, line: Line, steps: FusedSteps, shape: Shape) -> None:
        """`shape` is that of the input that it was planned for."""
        super().__init__(line)
        self.steps, self._shape = steps, shape

    def run(self, task: TaskState, inputs: Sequence[Flow], partition: int) -> Flow:
        counts = task.counts(self.line)
        bound = [planned.step for planned in self.line.steps[: len(self.steps.kinds)]]

        def in_worker(rows: Iterable[Any]) -> Iterator[Any]:
            given = Flow(task, lambda: Rows(rows=rows).chunks(as_columns=False))
            return iter(Rows(given.interpreted(bound, partition, RowCounts()).chunks()))

        def new_loop() -> StepLoop:
            loop = StepLoop(self.steps, task, counts, partition)
            loop.interpret_repeatably = in_worker if bound else loop.interpret
            return loop

        if Kind.MAP_PARTITIONS in self.steps.kinds:
            return self._on_partition(
                new_loop, inputs[0], lambda flow: flow.interpreted(bound, partition, counts)
            )
        head, tail = inputs[0].split()
        if tail is None:
            head, tail = own_objects.split(head, self._shape)
        return self._run(new_loop, head, tail.interpreted(bound, partition, counts))

    def _run(self, new_loop: Callable[[], StepLoop], head: Flow, tail: Tail) -> Flow:
        """The rows of `tail` have been through the steps, but for the sink's."""
        if tail.is_live:
            return SplitFlow(head.through(lambda chunks: outputs(new_loop(), chunks)), tail)
        return head.through(lambda chunks: itertools.chain(outputs(new_loop(), chunks), tail.chunks()))

    def _on_partition(
        self, new_loop: Callable[[], StepLoop], flow: Flow, interpreted: Callable[[Flow], Flow]
    ) -> Flow:
        """At a row that only a worker may have, the function starts again there."""

        def checked(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
            try:
                yield from own_objects.refused(self._shape, chunks)
            except Exception as error:
                if not flow.may_be_caught(error):
                    input_errors.append(error)
                raise

        # The task fails with these, even if the function catches them.
        input_errors: list[Exception] = []

        def run(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
            given = 0
            try:
                for chunk in partitions.outputs(
                    new_loop(), checked(chunks), lambda: checked(flow.restart()), isinstance(flow, ScanFlow)
                ):
                    if input_errors:
                        break
                    given += chunk.length
                    yield chunk
                if input_errors:
                    raise input_errors[0]
            except own_objects.ForWorker:
                again = interpreted(flow.through(lambda _: flow.restart()))
                yield from computed(flow.task, partial(_between, given, None), [again]).chunks()

        return flow.through(run)


def outputs(loop: StepLoop, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    sink = ColumnSink(loop)
    for chunk in chunks:
        yield from sink.outputs(chunk)


def _between(start: int, stop: int | None, rows: Iterable[Any]) -> Iterator[Any]:
    return itertools.islice(rows, start, stop)


class FusedTake(Fused):
    def __init__(self, line: Line, steps: FusedSteps, shape: Shape, wanted: int) -> None:
        super().__init__(line, steps, shape)
        self._wanted = wanted

    def _run(self, new_loop: Callable[[], StepLoop], head: Flow, tail: Tail) -> Flow:
        def first(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
            wanted = self._wanted
            for chunk in first_rows(new_loop(), chunks, wanted):
                wanted -= chunk.length
                yield chunk
            if wanted and not tail.is_empty():
                yield from computed(head.task, partial(_between, 0, wanted), [tail.flow]).chunks()

        return head.through(first)


class FusedSummary(Fused):
    def __init__(
        self, line: Line, steps: FusedSteps, shape: Shape, new_summary: Callable[[], Summary]
    ) -> None:
        super().__init__(line, steps, shape)
        self._new_summary = new_summary

    def _run(self, new_loop: Callable[[], StepLoop], head: Flow, tail: Tail) -> Flow:
        def summarised(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
            summary = self._new_summary()
            summary.fold(new_loop(), chunks)
            if tail.is_empty():
                yield from encode(list(summary.finish()))
            else:
                finish = partial(_finished, summary, self.line.steps[-1].step.arguments)
                yield from computed(head.task, finish, [tail.flow]).chunks()

        return head.through(summarised)


def _finished(summary: Summary, closure: Frozen, rows: Iterable[Any]) -> Iterator[Any]:
    # The summary's function has come with its classes as the driver has them now. This sets them right.
    closure.load()
    return summary.finish(rows)
