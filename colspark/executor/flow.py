"""One partition on its way through a task."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from colspark.columns.column import Chunk, Column
from colspark.executor import routing
from colspark.executor.interpret import BoundStep
from colspark.executor.rows import Rows
from colspark.executor.streams import Tap, peek, replay
from colspark.executor.worker.pipeline import Call, Pipeline
from colspark.plan.steps import Kind

if TYPE_CHECKING:
    from colspark.executor.state import TaskState

__all__ = ["BoundStep", "Flow", "Rows", "messages"]


@dataclass(frozen=True)
class _WorkerRows:
    function: Callable[..., Iterable[Any]]
    inputs: Sequence[Flow]


class Flow:
    """A source of rows, and the steps that are still to run on them.

    Making one does no work. It can be read any number of times, and computes its rows anew each time.
    """

    __slots__ = ("_earlier", "_last_read", "_new_steps", "_peeked", "_source", "length", "task")

    def __init__(
        self, task: TaskState, source: Callable[[], Iterable[Chunk]] | _WorkerRows, length: int | None = None
    ) -> None:
        """`length` is the number of rows, if that is known without computing them."""
        self.task = task
        self.length = length
        self._source = source
        # The steps are a linked list of runs, so that a long chain is not copied at each link.
        self._earlier: Flow | None = None
        self._new_steps: Sequence[BoundStep] = ()
        self._peeked: tuple[Column | None, Iterator[Chunk]] | None = None
        self._last_read: Tap | None = None

    @staticmethod
    def of_rows(
        task: TaskState, function: Callable[..., Iterable[Any]], inputs: Sequence[Flow], here: bool = False
    ) -> Flow:
        """The rows that `function(*inputs)` yields in the task's Python worker. Each input is a `Rows`.

        The inputs' interpreted steps, the function and any later steps all work on live rows, which
        therefore need not pickle. `here` runs it on this thread: for small data and no code of the user's.
        """
        if not here:
            return Flow(task, _WorkerRows(function, inputs))
        as_columns = task.compile_mode != "never"
        return Flow(task, lambda: Rows(rows=messages(task, function, inputs, here)).chunks(as_columns))

    @property
    def steps(self) -> list[BoundStep]:
        """The pending steps, in order."""
        runs = []
        flow: Flow | None = self
        while flow is not None:
            runs.append(flow._new_steps)
            flow = flow._earlier
        return list(itertools.chain.from_iterable(reversed(runs)))

    @property
    def base(self) -> Flow:
        """This flow without its pending steps."""
        flow = self
        while flow._earlier is not None:
            flow = flow._earlier
        return flow

    @property
    def starts_in_worker(self) -> bool:
        """Whether the source makes live rows, which a function in the worker would get for free."""
        return isinstance(self._source, _WorkerRows)

    def then(self, steps: Sequence[BoundStep]) -> Flow:
        if not steps:
            return self
        flow = Flow(self.task, self._source)
        flow._earlier, flow._new_steps = self, steps
        return flow

    def sample(self) -> Column | None:
        """The first Column among this flow's first few chunks. The next read starts with those chunks.

        `flow.base.sample()` shows what the pending steps will get, and runs none of them.
        """
        if self._peeked is None:
            self._peeked = peek(self._compute(drains=True))
        return self._peeked[0]

    def chunks(self, drains: bool = True) -> Iterator[Chunk]:
        """Run the steps: as many as fusion takes on this thread, and the rest in the Python worker.

        `drains` promises that the caller will read to the end.
        """
        self._last_read = Tap(self._compute(drains), self.task.cancel)
        return self._last_read

    def restart(self) -> Iterator[Chunk]:
        """The chunks again from the first. Accumulators ignore the rows that the last read already gave."""
        seen = self._last_read.rows if self._last_read else 0
        return replay(self.chunks(), seen, self.task.scope)

    def _compute(self, drains: bool) -> Iterator[Chunk]:
        if self._peeked is not None:
            (_, chunks), self._peeked = self._peeked, None
            yield from chunks
        elif self._earlier is None and not isinstance(self._source, _WorkerRows):
            yield from self._source()
        else:
            yield from routing.chunks_of(self._pipeline(drains), self.task)

    def _pipeline(self, drains: bool) -> Pipeline:
        """Start what runs on this thread, and say what is left for the worker."""
        base, steps, task = self.base, self.steps, self.task
        if self._peeked is not None:
            return Pipeline(self.chunks(drains), ())
        if base.length is not None and steps and steps[0].step.kind is Kind.COUNT:
            return routing.route(iter(routing.single_row(base.length)), steps, 1, task, drains, self._upto)
        # Under "require", rows leave the worker so that the steps can still be compiled or refused.
        stays_live = base._peeked is None and not (steps and task.compile_mode == "require")
        if isinstance(base._source, _WorkerRows) and stays_live:
            call = Call(base._source.function, [flow._pipeline(True) for flow in base._source.inputs])
            return routing.route(call, steps, 0, task, drains, self._upto)
        return routing.route(base._compute(drains), steps, 0, task, drains, self._upto)

    def _upto(self, count: int) -> Iterator[Chunk]:
        return self.base.then(self.steps[:count]).chunks()


def messages(
    task: TaskState, function: Callable[..., Iterable[Any]], inputs: Sequence[Flow], here: bool = False
) -> Iterator[Any]:
    """Whatever `function(*inputs)` yields in the task's Python worker, chunks included, item by item.

    Each item is a round trip, so it should be large. Otherwise this is like `Flow.of_rows`.
    """
    if here:
        yield from function(*[Rows(chunks=flow.chunks()) for flow in inputs])
    else:
        yield from task.worker.messages(Call(function, [flow._pipeline(True) for flow in inputs]))
