"""Steps that CPython runs in the task's worker, and the ways from there back to kernels."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from colspark.columns.column import Chunk, Column
from colspark.columns.shapes import Shape
from colspark.executor.lines import Line
from colspark.executor.operators.flow import Flow, LiveFlow, SplitFlow, Tail, messages
from colspark.executor.operators.interface import Operator
from colspark.executor.operators.sampling import selected
from colspark.executor.worker import handover
from colspark.executor.worker.pipeline import Call, Held
from colspark.plan.steps import BoundStep, Kind
from colspark.runtime import interpreter
from colspark.runtime.projection import Projector
from colspark.runtime.rows import Rows

if TYPE_CHECKING:
    from colspark.executor.state import TaskState


class PythonSteps(Operator):
    """Their rows stay in the worker as live objects, unless the last step makes record batches."""

    def __init__(self, line: Line, projector: Projector) -> None:
        """`projector` is for these steps and all that follow them."""
        super().__init__(line)
        self._steps = [planned.step for planned in line.steps]
        self._projector = projector

    def run(self, task: TaskState, inputs: Sequence[Flow], partition: int) -> Flow:
        (flow,) = inputs
        if not flow.is_live:
            flow = flow.through(partial(map, self._projector.project))
        flow = flow.interpreted(self._steps, partition, task.counts(self.line))
        return Flow(task, flow.chunks) if self._steps[-1].kind is Kind.MAP_BATCHES else flow


class PythonFilter(Operator):
    """A filter that cannot change its rows. They wait here, and the worker only says which to keep."""

    def __init__(self, line: Line, projector: Projector, projected: Shape) -> None:
        """`projected` is what the projector makes of the line's shape."""
        super().__init__(line)
        self._projector, self._projected = projector, projected

    def run(self, task: TaskState, inputs: Sequence[Flow], partition: int) -> Flow:
        return inputs[0].through(partial(self._kept, task))

    def _kept(self, task: TaskState, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        counts, waiting = task.counts(self.line), deque[Any](maxlen=1)

        def sent() -> Iterator[Chunk]:
            for chunk in chunks:
                waiting.append(chunk)
                counts.rows_interpreted += chunk.length
                fields = self._projector.project(chunk, are_outputs_read=False)
                yield fields if getattr(fields, "shape", None) == self._projected else chunk

        answers = partial(_answers, self.line.steps[0].step, self._projected)
        for answer in messages(task, answers, [Flow(task, sent)]):
            yield (
                selected(waiting[0].slice(0, len(answer)), answer)
                if isinstance(answer, np.ndarray)
                else answer
            )


def _answers(step: BoundStep, shape: Shape, rows: Rows) -> Iterator[np.ndarray | Chunk]:
    """A mask for each chunk of this shape, up to any error. Of other chunks, the rows that are kept."""
    arguments = step.arguments_in(step.arguments.load())
    tested, kept = (interpreter.composed([(kind, arguments)], 0) for kind in (Kind.MAP, Kind.FILTER))
    for chunk in rows.chunks():
        if not isinstance(chunk, Column) or chunk.shape != shape:
            yield from Rows(rows=kept(Rows([chunk]))).chunks()
            continue
        mask: list[bool] = []
        try:
            mask.extend(map(bool, tested(Rows([chunk]))))
        except Exception:
            yield np.array(mask, bool)
            raise
        yield np.frombuffer(bytes(mask), bool)


class SampledFlow(LiveFlow):
    """Live rows, of which the first few have been looked at. It can be read only once."""

    def __init__(self, flow: Flow, most: int, stops_at_mutable: bool) -> None:
        worker = flow.task.worker
        self.held = held = Held(worker.new_number())
        super().__init__(flow.task, lambda: held)
        sample = partial(handover.sample, most, stops_at_mutable)
        self.sampled: Shape | None = next(worker.messages(Call(sample, [Held(held.number, flow.pipeline())])))


class HandOver(Operator):
    """Makes columns of live rows, each as it is when it is made, up to the first that is not plain data."""

    def __init__(self, line: Line, may_copy: bool, keeps_rows: bool) -> None:
        """`may_copy` says that what follows cannot tell a copy of a list, a dict or an array from it, and
        `keeps_rows` that the steps before never change a row that they have given."""
        super().__init__(line)
        self._batches: Callable[..., Any] = partial(handover.plain_batches, may_copy, keeps_rows)

    def run(self, task: TaskState, inputs: Sequence[Flow], partition: int) -> Flow:
        has_tail = False
        task.counts(self.line)

        def plain_chunks() -> Iterator[Chunk]:
            nonlocal has_tail
            for batch in messages(task, self._batches, inputs):
                has_tail = batch is None
                yield from batch or ()

        return SplitFlow(Flow(task, plain_chunks), Tail(inputs[0], lambda: not has_tail))
