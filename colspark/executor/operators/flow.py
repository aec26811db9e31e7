"""One partition on its way from an operator to the next: as chunks, or as live rows in the Python worker."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from colspark.columns.column import Chunk, Column
from colspark.columns.shapes import Shape
from colspark.core.errors import ColsparkError
from colspark.core.metrics import RowCounts
from colspark.executor.worker.pipeline import Call, Input, Pipeline, Steps
from colspark.plan.steps import BoundStep
from colspark.runtime.rows import Rows, failing
from colspark.shuffle.tags import Role

if TYPE_CHECKING:
    from colspark.executor.state import TaskState

# How far to look for a Column. A few odd rows at the start must not decide how a partition runs.
_PEEK_CHUNKS = 4


class Flow:
    """Making one does no work. It can be read any number of times, and computes its rows anew each time."""

    def __init__(
        self, task: TaskState, read: Callable[[], Iterable[Chunk]], length: int | None = None
    ) -> None:
        """`length` is the number of rows, if that is known without computing them."""
        self.task = task
        self.length = length
        self._read = read
        # The flow that the steps started from, if this is the output of some.
        self._origin: Flow | None = None
        # The first chunks of the next reading, with the rest.
        self._peeked: tuple[deque[Chunk], Iterator[Chunk]] | None = None
        self._most_rows_given = 0
        self._error: Exception | None = None

    @property
    def is_live(self) -> bool:
        """Whether its rows are objects in the worker, which need not even pickle."""
        return False

    @property
    def source_length(self) -> int | None:
        """The `length` of the flow that its steps started from."""
        return (self._origin or self).length

    def chunks(self) -> Iterator[Chunk]:
        """Those that have rows. The task stops between them once it is cancelled."""
        peeked, self._peeked = self._peeked, None
        return self._watched() if peeked is None else resumed(*peeked)

    def pipeline(self) -> Pipeline:
        """The rows, for the worker."""
        return Input(self.chunks(), self.may_be_caught)

    def may_be_caught(self, error: BaseException) -> bool:
        """Whether an error from reading it is a step's, which a later step may catch, and not the input's."""
        return error is not (self._origin or self)._error and not isinstance(error, ColsparkError)

    def split(self) -> tuple[Flow, Tail | None]:
        """The leading rows, which kernels may take, and any that must then be finished in the worker."""
        return self, None

    def with_roles(self) -> Iterator[tuple[Role, Chunk]]:
        """The chunks, each with what it is to a combine that reads it."""
        return zip(itertools.repeat(Role.WHOLE), self.chunks())

    def shape(self) -> Shape | None:
        """That of the first Column near the start. The next reading begins with what this has read."""
        return next((chunk.shape for chunk in self._peek() if isinstance(chunk, Column)), None)

    def is_empty(self) -> bool:
        return not self._peek()

    def first_chunks(self, rows: int) -> list[Chunk]:
        """As for `shape`, but on to a few more while they have fewer rows than this."""
        seen = self._peek()
        assert self._peeked is not None
        more = itertools.islice(self._peeked[1], _PEEK_CHUNKS)
        try:
            while sum(map(len, seen)) < rows and (chunk := next(more, None)):
                seen.append(chunk)
        except Exception as error:
            self._peeked = seen, failing(error)
        return list(seen)

    def restart(self) -> Iterator[Chunk]:
        """The chunks again from the first. Accumulators ignore the rows that have been given before."""
        rows, scope, chunks = self._most_rows_given, self.task.scope, self.chunks()
        while rows > 0:
            was_replaying, scope.is_replaying = scope.is_replaying, True
            try:
                chunk = next(chunks, None)
            finally:
                scope.is_replaying = was_replaying
            if chunk is None:
                return
            rows -= chunk.length
            yield chunk
        yield from chunks

    def through(self, steps: Callable[[Iterator[Chunk]], Iterable[Chunk]]) -> Flow:
        """The output of steps that run on this thread."""
        flow = Flow(self.task, lambda: steps(self.chunks()))
        flow._origin = self._origin or self
        return flow

    def interpreted(self, steps: Sequence[BoundStep], partition: int, counts: RowCounts) -> Flow:
        """The output of steps that run in the worker."""
        return LiveFlow(self.task, lambda: Steps(self.pipeline(), steps, partition, counts))

    def _chunks(self) -> Iterable[Chunk]:
        return self._read()

    def _watched(self) -> Iterator[Chunk]:
        rows, cancel, metrics = 0, self.task.cancel, self.task.metrics
        try:
            for chunk in self._chunks():
                cancel.check()
                if chunk.length:
                    rows += chunk.length
                    self._most_rows_given = max(self._most_rows_given, rows)
                    metrics.produced_rows = max(metrics.produced_rows, rows)
                    yield chunk
        except Exception as error:
            self._error = error
            raise

    def _peek(self) -> deque[Chunk]:
        """An error after the first chunk waits until it is reached."""
        if self._peeked is None:
            seen, rest = deque[Chunk](), self._watched()
            try:
                for chunk in itertools.islice(rest, _PEEK_CHUNKS):
                    seen.append(chunk)
                    if isinstance(chunk, Column):
                        break
            except Exception as error:
                if not seen:
                    raise
                rest = failing(error)
            self._peeked = seen, rest
        return self._peeked[0]


class LiveFlow(Flow):
    def __init__(self, task: TaskState, pipeline: Callable[[], Pipeline]) -> None:
        super().__init__(task, lambda: task.worker.chunks(pipeline()))
        self._pipeline = pipeline

    @property
    def is_live(self) -> bool:
        return self._peeked is None

    def pipeline(self) -> Pipeline:
        return self._pipeline() if self.is_live else super().pipeline()


class DeferredFlow(Flow):
    """One whose operators are chosen for each reading, as that takes a look at their input."""

    def __init__(self, task: TaskState, choose: Callable[[], Flow]) -> None:
        super().__init__(task, tuple)
        self._choose = choose
        self._chosen: Flow | None = None

    @property
    def is_live(self) -> bool:
        if self._peeked is not None:
            return False
        self._chosen = self._take()
        return self._chosen.is_live

    def pipeline(self) -> Pipeline:
        return self._take().pipeline() if self.is_live else super().pipeline()

    def with_roles(self) -> Iterator[tuple[Role, Chunk]]:
        return self._take().with_roles()

    def _chunks(self) -> Iterable[Chunk]:
        return self._take().chunks()

    def _take(self) -> Flow:
        chosen, self._chosen = self._chosen, None
        return chosen or self._choose()


class Tail(NamedTuple):
    flow: Flow
    # It can be asked once the rows before it have all been read.
    is_empty: Callable[[], bool]
    # Whether its rows come from interpreted steps, and not from chunks.
    is_live: bool = True

    def chunks(self) -> Iterator[Chunk]:
        if not self.is_empty():
            yield from self.flow.chunks()

    def interpreted(self, steps: Sequence[BoundStep], partition: int, counts: RowCounts) -> Tail:
        return self._replace(flow=self.flow.interpreted(steps, partition, counts))


class SplitFlow(LiveFlow):
    """Chunks, and then perhaps live rows. It can be read only once."""

    def __init__(self, head: Flow, tail: Tail) -> None:
        super().__init__(head.task, lambda: Call(itertools.chain, [head.pipeline(), tail.flow.pipeline()]))
        self._parts = head, tail

    def split(self) -> tuple[Flow, Tail | None]:
        return self._parts

    def _chunks(self) -> Iterator[Chunk]:
        head, tail = self._parts
        yield from head.chunks()
        yield from tail.chunks()


def computed(
    task: TaskState, function: Callable[..., Iterable[Any]], inputs: Sequence[Flow], here: bool = False
) -> Flow:
    """The rows that `function` yields in the worker, given a `Rows` for each input.

    `here` runs it on this thread, which is for small data and no code of the user's.
    """
    if here:
        return Flow(task, lambda: Rows(rows=messages(task, function, inputs, True)).chunks(task.as_columns))
    return LiveFlow(task, partial(_call, function, inputs))


def messages(
    task: TaskState, function: Callable[..., Iterable[Any]], inputs: Sequence[Flow], here: bool = False
) -> Iterator[Any]:
    """As `computed`, but what the function yields comes back item by item, chunks included."""
    if here:
        return iter(function(*[Rows(flow.chunks()) for flow in inputs]))
    return task.worker.messages(_call(function, inputs))


def _call(function: Callable[..., Iterable[Any]], inputs: Sequence[Flow]) -> Call:
    return Call(function, [flow.pipeline() for flow in inputs])


def resumed(seen: deque[Chunk], rest: Iterator[Chunk]) -> Iterator[Chunk]:
    """Both in turn. Unlike `itertools.chain`, it lets go of each chunk once that is passed on."""
    while seen:
        yield seen.popleft()
    yield from rest
