"""A task's use of one worker, from the executor's side."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from colspark.columns.column import Chunk
from colspark.core import shared
from colspark.core.errors import WorkerDied
from colspark.core.failure import Failure, Relayed
from colspark.core.metrics import RowCounts
from colspark.core.scope import TaskScope
from colspark.executor.worker.channel import Closed, Message, MessageTag
from colspark.executor.worker.pipeline import Begin, Call, Held, Input, Pipeline, Steps
from colspark.executor.worker.pool import WorkerPool
from colspark.plan.partitioners import FunctionPartitioner, Partitioner
from colspark.runtime.cancel import Cancel


class Lease:
    """Any number of streams can be open in the worker at once, and may feed one another."""

    def __init__(
        self, pool: WorkerPool, begin: Begin, scope: TaskScope, cancel: Cancel, gather: Callable[[str], Any]
    ) -> None:
        """`gather` answers a barrier task's `allGather`."""
        self._pool, self._scope, self._cancel, self._gather = pool, scope, cancel, gather
        self._worker = pool.take()
        # None once the worker has been told.
        self._begin: Begin | None = begin
        self._inputs: dict[int, Input] = {}
        self._counts: dict[int, RowCounts] = {}
        self._has_ended = False
        # Once a request is abandoned halfway, the two sides no longer agree on whose turn it is.
        self._is_broken = False
        # Keeps a late cancellation from killing a worker that has gone on to another task.
        self._lock = threading.Lock()
        self._is_released = False
        cancel.on_set(self._kill)

    def new_number(self) -> int:
        return next(self._worker.numbers)

    def chunks(self, pipeline: Pipeline) -> Iterator[Chunk]:
        """The rows of the pipeline."""
        for batch in self._stream(pipeline, are_rows=True):
            yield from batch

    def messages(self, call: Call) -> Iterator[Any]:
        """The items that the call yields. Each is a round trip, so it should be large."""
        return self._stream(call, are_rows=False)

    def finish(self, partitioner: Partitioner | None = None) -> list[bytes]:
        """End the task in the worker, add its metrics to the task's, and return its accumulator updates.

        `partitioner` is that of the shuffle which the task has written.
        """
        self._has_ended = True
        self._inputs.clear()
        if self._begin is not None:
            return []
        updates, metrics, entered, used_own_hash = self._request(MessageTag.END, None)
        self._scope.metrics.add(metrics)
        for number, rows in entered.items():
            self._counts[number].rows_interpreted += rows
        if partitioner is not None and (used_own_hash or isinstance(partitioner, FunctionPartitioner)):
            self._pool.check_placement(self._worker)
        return updates

    def release(self) -> None:
        if not (self._has_ended or self._is_broken):
            # The task has failed already, and that is the error to report.
            with contextlib.suppress(Exception):
                self.finish()
        self._inputs.clear()
        with self._lock:
            self._is_released = True
        self._pool.give_back(self._worker, is_reusable=not (self._is_broken or self._cancel.is_set))

    def _kill(self) -> None:
        with self._lock:
            if not self._is_released:
                self._worker.kill()

    def _sendable(self, pipeline: Any) -> Any:
        """The pipeline with numbers in the place of what stays here."""
        match pipeline:
            case Input():
                self._inputs[number := self.new_number()] = pipeline
                return number
            case Steps(input, steps, partition, RowCounts() as counts):
                self._counts[number := self.new_number()] = counts
                return Steps(self._sendable(input), steps, partition, number)
            case Call(function, inputs):
                return Call(function, list(map(self._sendable, inputs)))
            case Held(number, input):
                return Held(number, self._sendable(input))
        return pipeline

    def _stream(self, pipeline: Pipeline, are_rows: bool) -> Iterator[Any]:
        number = self.new_number()
        opening: Any = self._sendable(pipeline), are_rows
        while items := self._request(MessageTag.OUTPUT, (number, opening, self._scope.is_replaying)):
            opening = None
            yield items.pop()

    def _request(self, tag: MessageTag, value: Any) -> Any:
        if self._is_released or self._is_broken:
            raise WorkerDied("The task's Python worker has gone.")
        message = Message.of(tag, value)
        try:
            if self._begin is not None:
                released = self._worker.released
                begin = self._begin, [released.popleft() for _ in range(len(released))]
                self._worker.channel.send(Message.of(MessageTag.BEGIN, begin))
                self._begin = None
            message = self._exchange(message)
            while message.tag not in (MessageTag.REPLY, MessageTag.FAILED):
                message = self._exchange(self._answer(message))
        except BaseException as error:
            self._is_broken = True
            if not isinstance(error, Closed):
                raise
            self._cancel.check()
            raise WorkerDied(
                f"The Python worker {self._worker.describe_exit()} while it ran this task. "
                "Anything that it had to say is on standard error."
            ) from None
        if message.tag == MessageTag.FAILED:
            raise Relayed(message.load())
        return message.load()

    def _exchange(self, message: Message) -> Message:
        started = time.perf_counter()
        self._worker.channel.send(message)
        answer = self._worker.channel.receive()
        self._scope.metrics.worker_seconds += time.perf_counter() - started
        return answer

    def _answer(self, request: Message) -> Message:
        argument = request.load()
        if request.tag == MessageTag.SHARED:
            self._worker.holds.add(argument)
            return Message.of(MessageTag.REPLY, shared.lookup(argument))
        if request.tag == MessageTag.GATHER:
            return Message.of(MessageTag.REPLY, self._gather(argument))
        input = self._inputs.get(argument)
        if input is None:
            return Message.of(MessageTag.REPLY, None)
        try:
            chunk = next(input.chunks, None)
        except Exception as error:
            if not input.is_catchable(error):
                raise
            return Message.of(MessageTag.FAILED, Failure.of(error))
        if chunk is None:
            del self._inputs[argument]
        return Message.of(MessageTag.REPLY, chunk)
