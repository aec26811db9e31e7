"""Steps that compile, which run on the task's own thread."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from colspark.columns.column import Chunk
from colspark.columns.encode import encode
from colspark.executor.lines import Line
from colspark.executor.operators.flow import Flow, SplitFlow, Tail, computed
from colspark.executor.operators.interface import Operator
from colspark.executor.state import TaskState
from colspark.plan.steps import Kind
from colspark.runtime import partitions
from colspark.runtime.columns import ColumnSink, first_rows
from colspark.runtime.loop import StepLoop
from colspark.runtime.steps import FusedSteps
from colspark.runtime.summaries import Summary


class Fused(Operator):
    """One kernel, whose outputs go on as columns."""

    def __init__(self, line: Line, steps: FusedSteps) -> None:
        super().__init__(line)
        self.steps = steps

    def run(self, task: TaskState, inputs: Sequence[Flow], partition: int) -> Flow:
        counts = task.counts(self.line)
        head, tail = inputs[0].split()
        if tail is not None:
            bound = [planned.step for planned in self.line.steps[: len(self.steps.kinds)]]
            tail = tail.interpreted(bound, partition, counts)
        return self._run(partial(StepLoop, self.steps, task, counts, partition), head, tail)

    def _run(self, new_loop: Callable[[], StepLoop], head: Flow, tail: Tail | None) -> Flow:
        """The rows of `tail` have been through the steps, but for the sink's."""
        if self.steps.kinds[:1] == (Kind.MAP_PARTITIONS,):
            return head.through(lambda chunks: partitions.outputs(new_loop(), chunks, head.restart))
        flow = head.through(lambda chunks: outputs(new_loop(), chunks))
        return flow if tail is None else SplitFlow(flow, tail)


def outputs(loop: StepLoop, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    sink = ColumnSink(loop)
    for chunk in chunks:
        yield from sink.outputs(chunk)


class FusedTake(Fused):
    def __init__(self, line: Line, steps: FusedSteps, wanted: int) -> None:
        super().__init__(line, steps)
        self._wanted = wanted

    def _run(self, new_loop: Callable[[], StepLoop], head: Flow, tail: Tail | None) -> Flow:
        assert tail is None, "Python never runs ahead of a take"
        return head.through(lambda chunks: first_rows(new_loop(), chunks, self._wanted))


class FusedSummary(Fused):
    def __init__(self, line: Line, steps: FusedSteps, new_summary: Callable[[], Summary]) -> None:
        super().__init__(line, steps)
        self._new_summary = new_summary

    def _run(self, new_loop: Callable[[], StepLoop], head: Flow, tail: Tail | None) -> Flow:
        def summarised(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
            summary = self._new_summary()
            summary.fold(new_loop(), chunks)
            if tail is None or tail.is_empty():
                yield from encode(list(summary.finish()))
            else:
                yield from computed(head.task, summary.finish, [tail.flow]).chunks()

        return head.through(summarised)
