"""The driver: what the API calls to run jobs. Every method is safe from any thread."""

from __future__ import annotations

import itertools
import os
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any, TypeVar

from colspark.backends.backend import Stored
from colspark.backends.future import JobFuture
from colspark.backends.jobs import JobResults
from colspark.backends.loop import SchedulerLoop
from colspark.backends.masters import open_backend
from colspark.backends.pool_file import read_pools
from colspark.core.errors import ColsparkError
from colspark.core.events import ApplicationEnded, ApplicationStarted, ListenerBus
from colspark.core.settings import Settings
from colspark.executor.added_files import FileKind
from colspark.plan.lineage import Node
from colspark.plan.stage import Consume
from colspark.scheduler import messages
from colspark.scheduler.status import ApplicationStatus

T = TypeVar("T")

# The longest that a removal is waited for, in case an executor hangs.
REMOVAL_SECONDS = 120.0


def start(settings: Settings, bus: ListenerBus) -> Driver:
    """Start the backend that `spark.master` names. Add listeners first: this posts ApplicationStarted."""
    return Driver(settings, bus)


class Driver:
    def __init__(self, settings: Settings, bus: ListenerBus) -> None:
        self.bus = bus
        self.start_time = time.time()
        pools = read_pools(settings)
        self._backend, self._settings = open_backend(settings)
        self.is_local = self._backend.capacity.is_local
        self.app_id = f"{'local' if self.is_local else 'app'}-{int(self.start_time * 1000)}"
        self._process = os.getpid()
        self._job_ids = itertools.count()
        # Held while work is queued, so that none is queued after the loop has ended.
        self._gate = threading.RLock()
        self._is_stopped = False
        name, master = settings["spark.app.name"], settings["spark.master"]
        bus.post(ApplicationStarted(self.start_time, self.app_id, name, master, dict(settings.given)))
        self._loop = SchedulerLoop(self._settings, self._backend, bus, pools)
        try:
            self._backend.start(self._loop.post)
        except BaseException:
            self.stop()
            raise

    @property
    def default_parallelism(self) -> int:
        if (chosen := self._settings["spark.default.parallelism"]) is not None:
            return int(chosen)
        with self._loop.lock:
            cores = sum(executor.cores for executor in self._loop.status.executors.values())
        return cores if self.is_local else max(cores, 2)

    def submit(
        self,
        node: Node,
        partitions: Sequence[int],
        consume: Consume,
        properties: Mapping[str, str],
        name: str = "runJob",
        call_site: str = "",
        on_result: Callable[[int, Any], None] | None = None,
    ) -> JobFuture:
        """Start a job, and return at once. To block, call the future's `wait`.

        Of the thread's local `properties`, the scheduler reads spark.jobGroup.id, spark.job.description,
        spark.job.tags and spark.scheduler.pool. `on_result(index, value)` sees each result as it
        arrives; the scheduler waits for it, so it must be quick and must not use the context.
        """
        partitions = list(partitions)
        for partition in partitions:
            if not 0 <= partition < node.num_partitions:
                raise ValueError(f"There is no partition {partition} in an RDD of {node.num_partitions}.")
        if os.getpid() != self._process:
            raise ColsparkError("A SparkContext cannot run jobs in a process that was forked from its own.")
        with self._gate:
            if self._is_stopped:
                raise ColsparkError("The SparkContext has been stopped, so it can run no more jobs.")
            future = JobFuture(next(self._job_ids), self.cancel_job)
            job = messages.JobSubmitted(
                future.job_id, node, partitions, consume, dict(properties), name, call_site
            )
            self._loop.soon(self._loop.submit, JobResults(future, partitions, on_result), job)
        return future

    def cancel_job(self, job_id: int, reason: str = "it was asked to stop") -> None:
        self._cancel(messages.CancelJobs(reason, job_id=job_id))

    def cancel_group(self, group: str) -> None:
        """Later jobs of the group still run."""
        self._cancel(messages.CancelJobs(f"it is part of the cancelled job group {group}", group=group))

    def cancel_tag(self, tag: str) -> None:
        self._cancel(messages.CancelJobs(f"it has the cancelled tag {tag}", tag=tag))

    def cancel_all(self) -> None:
        self._cancel(messages.CancelJobs("all jobs were cancelled"))

    def unpersist(self, node_id: int, blocking: bool = False) -> None:
        self._remove("blocks", node_id, blocking)

    def remove_shuffle(self, shuffle_id: int, blocking: bool = False) -> None:
        """A job that needs the shuffle later computes it again."""
        self._remove("shuffle", shuffle_id, blocking)

    def add_file(self, name: str, path: str, kind: FileKind) -> None:
        """Give tasks a copy of a local file or folder, under this name."""
        self._backend.add_file(name, Path(path), kind)

    def status(self, read: Callable[[ApplicationStatus], T]) -> T:
        """Call `read` while nothing changes; it should copy what it wants."""
        return self._read(lambda: read(self._loop.status))

    def stop(self) -> None:
        """Fail running jobs, stop the executors, post ApplicationEnded and stop the bus."""
        if os.getpid() != self._process:
            return
        with self._gate:
            if self._is_stopped:
                return
            self._is_stopped = True
            cancelled = self._loop.ask(self._loop.post, messages.CancelJobs("the SparkContext was stopped"))
        try:
            cancelled.result()
            self._backend.stop()
        finally:
            self._loop.close()
            self.bus.post(ApplicationEnded(self._loop.now()))
            self.bus.stop()

    def _cancel(self, message: messages.CancelJobs) -> None:
        self._loop.soon(self._loop.post, message)

    def _remove(self, what: Stored, owner_id: int, blocking: bool) -> None:
        with self._gate:
            if self._is_stopped:
                return
            begun = self._loop.ask(self._loop.drop, what, owner_id, False)
        removed = begun.result()
        if blocking:
            removed.wait(REMOVAL_SECONDS)

    def _read(self, read: Callable[[], T]) -> T:
        def locked() -> T:
            with self._loop.lock:
                return read()

        with self._gate:
            # Going through the queue means that a job which was just submitted is seen.
            answer: Future[T] | None = None if self._is_stopped else self._loop.ask(locked)
        return locked() if answer is None else answer.result()
