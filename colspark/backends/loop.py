"""Drives the scheduler with real threads and a real clock, and carries out its commands."""

from __future__ import annotations

import logging
import math
import queue
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar

from colspark.backends.backend import Backend, Stored
from colspark.backends.jobs import JobResults
from colspark.core import accumulators
from colspark.core.events import ListenerBus
from colspark.core.settings import Settings
from colspark.plan.lineage import Node, ShuffleDependency
from colspark.scheduler import commands, messages
from colspark.scheduler.pool import PoolRule
from colspark.scheduler.scheduler import Scheduler
from colspark.scheduler.status import ApplicationStatus

T = TypeVar("T")

log = logging.getLogger("colspark")


class SchedulerLoop:
    """One thread at a time drives the scheduler, under a lock.

    A backend's threads drive it themselves with `post`, which spares each task two hand-offs. Users'
    threads and the garbage collector may be interrupted anywhere, so they only queue work, with `soon`,
    for a thread that also keeps the scheduler's timers.
    """

    def __init__(
        self, settings: Settings, backend: Backend, bus: ListenerBus, pools: Sequence[PoolRule]
    ) -> None:
        self._backend = backend
        self._bus = bus
        self._epoch = time.time() - time.monotonic()
        self.scheduler = Scheduler(settings, backend.capacity, backend.prepare, self.now(), pools)
        self.status = ApplicationStatus(settings["spark.ui.retainedJobs"])
        self.lock = threading.Lock()
        # Why no more jobs can run, once that is so.
        self._refusal: tuple[str, BaseException | None] | None = None
        self._jobs: dict[int, JobResults] = {}
        self._unsettled: dict[int, threading.Event] = {}
        self._watched: dict[tuple[Stored, int], weakref.finalize[Any, Any]] = {}
        self._inbox: queue.SimpleQueue[Callable[[], object] | None] = queue.SimpleQueue()
        # When the thread will next wake by itself.
        self._alarm = math.inf
        self._thread = threading.Thread(target=self._serve, name="colspark-scheduler", daemon=True)
        self._thread.start()

    def now(self) -> float:
        """Seconds since the epoch, which never step back."""
        return self._epoch + time.monotonic()

    def soon(self, work: Callable[..., object], *arguments: Any) -> None:
        self._inbox.put(partial(work, *arguments))

    def ask(self, work: Callable[..., T], *arguments: Any) -> Future[T]:
        """As `soon`, for work whose result is wanted."""
        answer: Future[T] = Future()
        if threading.current_thread() is self._thread:
            _answer(answer, partial(work, *arguments))
        else:
            self.soon(_answer, answer, partial(work, *arguments))
        return answer

    def submit(self, results: JobResults, message: messages.JobSubmitted) -> None:
        with self.lock:
            self._jobs[message.job_id] = results
            self._unsettled[message.job_id] = results.future.settled
        self.post(message)

    def post(self, message: messages.Message) -> None:
        ended: list[JobResults] = []
        with self.lock:
            if self._refusal is None:
                try:
                    self._handle(message, ended)
                except Exception as error:
                    log.exception("The scheduler failed")
                    self._refusal = (
                        f"The scheduler failed, so the context must be restarted: {error!r}",
                        error,
                    )
            if self._refusal is not None:
                self._abandon_jobs(*self._refusal, ended)
        for results in ended:
            results.resolve()

    def drop(self, what: Stored, owner_id: int, for_good: bool) -> threading.Event:
        """Forget a shuffle's files or a node's blocks, and begin to remove them."""
        if for_good:
            self._watched.pop((what, owner_id), None)
        if what == "shuffle":
            self.post(messages.ShuffleDropped(owner_id, for_good))
        else:
            self.post(messages.BlocksDropped(owner_id))
        return self._backend.remove(what, owner_id, is_urgent=not for_good)

    def close(self) -> None:
        """Fail whatever jobs are left, and end the thread. Later messages are ignored."""
        with self.lock:
            self._refusal = self._refusal or ("The SparkContext was stopped.", None)
            for finalizer in list(self._watched.values()):
                finalizer.detach()
        self._inbox.put(None)
        if threading.current_thread() is not self._thread:
            self._thread.join()
        self.post(messages.Tick())

    def _serve(self) -> None:
        # Each piece of work has a call of its own, so that the idle thread keeps no lineage alive.
        while self._serve_next():
            pass

    def _serve_next(self) -> bool:
        with self.lock:
            self._alarm = alarm = self.scheduler.wake_at if self._refusal is None else math.inf
        delay = alarm - self.now()
        if delay <= 0:
            self.post(messages.Tick())
        try:
            work = self._inbox.get(timeout=None if alarm == math.inf else max(0, delay))
        except queue.Empty:
            return True
        if work is not None:
            work()
        return work is not None

    def _handle(self, message: messages.Message, ended: list[JobResults]) -> None:
        orders, events = self.scheduler.handle(message, self.now())
        for event in events:
            self.status.record(event)
            self._bus.post(event)
        for command in orders:
            match command:
                case commands.Launch():
                    self._backend.execute(command)
                case commands.DeliverResult(job_id, partition, value):
                    self._for_job(job_id, "handling a result", self._jobs[job_id].deliver, partition, value)
                case commands.MergeUpdates(job_id, updates):
                    self._for_job(job_id, "adding to an accumulator", accumulators.merge, updates)
                case commands.FinishJob(job_id, failure, cause):
                    ended.append(self._jobs.pop(job_id))
                    if failure is not None:
                        ended[-1].fail(failure, cause)
                case commands.SettleJob(job_id):
                    self._unsettled.pop(job_id).set()
                case commands.Watch(owner):
                    self._watch(owner)
                case commands.Warn(text):
                    log.warning("%s", text)
                case _:
                    self._backend.execute(command)
        if self.scheduler.wake_at < self._alarm:
            self._alarm = self.scheduler.wake_at
            self.soon(self.post, messages.Tick())

    def _for_job(self, job_id: int, doing: str, work: Callable[..., object], *arguments: Any) -> None:
        """Run code of the user's, whose failure fails the job and nothing else."""
        try:
            work(*arguments)
        except BaseException as error:
            text = f"Job {job_id} failed on the driver while {doing}: {type(error).__name__}: {error}"
            if job_id in self._jobs:
                self._jobs[job_id].fail(text, error)
                self.soon(self.post, messages.CancelJobs(text, job_id))
            else:
                log.error("%s", text)

    def _watch(self, owner: Node | ShuffleDependency) -> None:
        key: tuple[Stored, int]
        key = ("blocks", owner.id) if isinstance(owner, Node) else ("shuffle", owner.shuffle_id)
        if key not in self._watched:
            self._watched[key] = weakref.finalize(owner, self.soon, self.drop, *key, True)
            self._watched[key].atexit = False

    def _abandon_jobs(self, text: str, cause: BaseException | None, ended: list[JobResults]) -> None:
        for results in self._jobs.values():
            results.fail(text, cause)
            ended.append(results)
        for settled in self._unsettled.values():
            settled.set()
        self._jobs.clear()
        self._unsettled.clear()


def _answer(answer: Future[T], work: Callable[[], T]) -> None:
    try:
        answer.set_result(work())
    except Exception as error:
        answer.set_exception(error)
