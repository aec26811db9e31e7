"""A task's use of one worker, from the executor's side."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from colspark.columns.column import Chunk
from colspark.core import shared
from colspark.core.errors import WorkerDied
from colspark.core.failure import Failure, Relayed
from colspark.executor.worker.channel import Closed, Message, Tag
from colspark.executor.worker.pipeline import Begin, Call, Pipeline
from colspark.plan.partitioners import FunctionPartitioner

if TYPE_CHECKING:
    from colspark.executor.state import TaskState


class Lease:
    """Any number of streams can be open in the worker at once, and may feed one another."""

    def __init__(self, task: TaskState) -> None:
        self._task = task
        self._pool = task.executor.workers
        self._worker = self._pool.take()
        self._feeds: dict[int, Pipeline] = {}
        self._has_begun = self._has_ended = False
        # Once a request is abandoned halfway, the two sides no longer agree on whose turn it is.
        self._is_broken = False
        # Keeps a late cancellation from killing a worker that has gone on to another task.
        self._lock = threading.Lock()
        self._is_released = False
        task.cancel.on_set(self._kill)

    def chunks(self, pipeline: Pipeline) -> Iterator[Chunk]:
        """The rows of the pipeline."""
        for batch in self._stream(self._with_feeds(pipeline)):
            yield from batch

    def messages(self, call: Call) -> Iterator[Any]:
        """The items that the call yields."""
        return self._stream(self._call_with_feeds(call))

    def finish(self) -> list[bytes]:
        """End the task in the worker, add its metrics to the task's, and return its accumulator updates."""
        self._has_ended = True
        self._feeds.clear()
        if not self._has_begun:
            return []
        updates, metrics, used_own_hash = self._request(Tag.END, None)
        self._task.metrics.add(metrics)
        shuffle = self._task.task.plan.write
        if shuffle is not None and (used_own_hash or isinstance(shuffle.partitioner, FunctionPartitioner)):
            self._pool.check_placement(self._worker)
        return updates

    def release(self) -> None:
        if not (self._has_ended or self._is_broken):
            # The task has failed already, and that is the error to report.
            with contextlib.suppress(Exception):
                self.finish()
        self._feeds.clear()
        with self._lock:
            self._is_released = True
        self._pool.give_back(self._worker, is_reusable=not (self._is_broken or self._task.cancel.is_set))

    def _kill(self) -> None:
        with self._lock:
            if not self._is_released:
                self._worker.kill()

    def _with_feeds(self, pipeline: Pipeline) -> Pipeline:
        if isinstance(pipeline.head, Call):
            return Pipeline(self._call_with_feeds(pipeline.head), pipeline.steps)
        number = next(self._worker.numbers)
        self._feeds[number] = pipeline
        return Pipeline(number, pipeline.steps)

    def _call_with_feeds(self, call: Call) -> Call:
        return Call(call.function, [self._with_feeds(pipeline) for pipeline in call.inputs])

    def _stream(self, work: Pipeline | Call | None) -> Iterator[Any]:
        number = next(self._worker.numbers)
        while items := self._request(Tag.OUTPUT, (number, work, self._task.scope.is_replaying)):
            work = None
            yield items.pop()

    def _request(self, tag: Tag, value: Any) -> Any:
        if self._is_released or self._is_broken:
            raise WorkerDied("The task's Python worker has gone.")
        message = Message.of(tag, value)
        try:
            if not self._has_begun:
                self._worker.channel.send(Message.of(Tag.BEGIN, self._begin()))
                self._has_begun = True
            message = self._exchange(message)
            while message.tag not in (Tag.REPLY, Tag.FAILED):
                message = self._exchange(self._answer(message))
        except BaseException as error:
            self._is_broken = True
            if not isinstance(error, Closed):
                raise
            self._task.cancel.check()
            raise WorkerDied(
                f"The Python worker {self._worker.describe_exit()} while it ran this task. "
                "Anything that it had to say is on standard error."
            ) from None
        if message.tag == Tag.FAILED:
            raise Relayed(message.load())
        return message.load()

    def _exchange(self, message: Message) -> Message:
        started = time.perf_counter()
        self._worker.channel.send(message)
        answer = self._worker.channel.receive()
        self._task.metrics.worker_seconds += time.perf_counter() - started
        return answer

    def _answer(self, request: Message) -> Message:
        argument = request.load()
        if request.tag == Tag.SHARED:
            self._worker.holds.add(argument)
            return Message.of(Tag.REPLY, shared.lookup(argument))
        if request.tag == Tag.GATHER:
            return Message.of(Tag.REPLY, self._task.peers.all_gather(self._task.task, argument))
        feed = self._feeds.get(argument)
        if feed is None:
            return Message.of(Tag.REPLY, None)
        assert isinstance(feed.head, Iterator)
        try:
            chunk = next(feed.head, None)
        except Exception as error:
            if feed.is_catchable is None or not feed.is_catchable(error):
                raise
            return Message.of(Tag.FAILED, Failure.of(error))
        if chunk is None:
            del self._feeds[argument]
        return Message.of(Tag.REPLY, chunk)

    def _begin(self) -> Begin:
        task, released = self._task, self._worker.released
        working_folder = None
        with contextlib.suppress(FileNotFoundError):
            working_folder = os.getcwd()
        return Begin(
            task.identity,
            task.task.barrier_addresses,
            task.compile_mode != "never",
            sys.path,
            working_folder,
            task.executor.files.root,
            task.executor.files.count,
            [released.popleft() for _ in range(len(released))],
        )
