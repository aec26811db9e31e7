"""What happens in an application, as events, and the bus that carries them to listeners.

Events hold plain data and never keep an RDD alive. Times are seconds since the epoch.
"""

from __future__ import annotations

import logging
import queue
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from colspark.core.metrics import TaskMetrics

log = logging.getLogger("colspark")

JobOutcome = Literal["succeeded", "failed", "cancelled"]
# "lost" means that its executor went away; "killed", that a copy won or that its job ended.
TaskOutcome = Literal["succeeded", "failed", "fetch_failed", "killed", "lost"]


@dataclass(frozen=True, slots=True)
class NodeInfo:
    """One node of a stage."""

    id: int
    # The method that made it, and the user's file and line.
    name: str
    call_site: str
    # The class of its operation, such as "Source", "Narrow" or "Combine".
    operation: str
    # The method behind each of its steps, such as ("flatMap", "map").
    steps: tuple[str, ...]
    num_partitions: int
    # The nodes that it reads, in this stage or through a shuffle.
    parents: tuple[int, ...]
    # Its storage level in words, or None unless it is persisted.
    storage_level: str | None
    # The id of each step, which it has in every node that shares it.
    step_ids: tuple[int, ...] = ()


@dataclass(frozen=True, slots=True)
class StageInfo:
    """A stage of a job. A map stage keeps its id in every job that needs its shuffle."""

    id: int
    # Such as "reduceByKey at job.py:12".
    name: str
    num_tasks: int
    # The stages whose shuffles it reads.
    parents: tuple[int, ...]
    # Each node comes after those that it reads.
    nodes: tuple[NodeInfo, ...]
    # The shuffle that it writes; None for a job's result stage.
    shuffle_id: int | None
    is_barrier: bool


@dataclass(frozen=True, slots=True)
class Event:
    time: float


@dataclass(frozen=True, slots=True)
class ApplicationStarted(Event):
    app_id: str
    name: str
    master: str
    # Those that the user set.
    settings: dict[str, str]


@dataclass(frozen=True, slots=True)
class ApplicationEnded(Event):
    pass


@dataclass(frozen=True, slots=True)
class ExecutorAdded(Event):
    executor_id: str
    host: str
    cores: int


@dataclass(frozen=True, slots=True)
class ExecutorRemoved(Event):
    """Its blocks and shuffle files go with it."""

    executor_id: str
    reason: str


@dataclass(frozen=True, slots=True)
class JobStarted(Event):
    job_id: int
    # The action, and the user's file and line, such as "collect" and "job.py:12".
    name: str
    call_site: str
    group: str | None
    description: str | None
    tags: tuple[str, ...]
    pool: str
    # Parents first, and the result stage last. What lies behind a finished shuffle is left out.
    stages: tuple[StageInfo, ...]
    # The ids of those that need not run, as their output exists or what reads it is cached.
    skipped: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class JobEnded(Event):
    job_id: int
    outcome: JobOutcome
    failure: str | None


@dataclass(frozen=True, slots=True)
class StageSubmitted(Event):
    """An attempt at a stage begins. After a loss this may be a stage that the job skipped or left out."""

    job_id: int
    stage: StageInfo
    attempt: int
    # Only the missing partitions run.
    num_tasks: int


@dataclass(frozen=True, slots=True)
class StageEnded(Event):
    """An attempt launches no more tasks. Those that still run end later."""

    stage_id: int
    attempt: int
    # None if it succeeded.
    failure: str | None


@dataclass(frozen=True, slots=True)
class TaskStarted(Event):
    # Unique in the application.
    task_id: int
    stage_id: int
    stage_attempt: int
    partition: int
    # Counts from 0 for each partition in a stage attempt.
    attempt: int
    executor_id: str
    # "PROCESS_LOCAL", "NODE_LOCAL", "NO_PREF" or "ANY".
    locality: str
    speculative: bool


@dataclass(frozen=True, slots=True)
class TaskEnded(Event):
    """Comes exactly once for each `TaskStarted`."""

    started: TaskStarted
    outcome: TaskOutcome
    failure: str | None
    # None if the executor never reported.
    metrics: TaskMetrics | None


@dataclass(frozen=True, slots=True)
class BlockUpdated(Event):
    """A cached partition was stored, moved to disk or, when `place` is None, dropped."""

    node_id: int
    partition: int
    executor_id: str
    place: Literal["memory", "disk"] | None
    nbytes: int


@dataclass(frozen=True, slots=True)
class NodeUnpersisted(Event):
    """All the blocks of a node are gone."""

    node_id: int


@dataclass(frozen=True, slots=True)
class NodeNamed(Event):
    """`setName` was called."""

    node_id: int
    name: str


@dataclass(frozen=True, slots=True)
class ShuffleRemoved(Event):
    shuffle_id: int


Listener = Callable[[Event], object]

# A listener that hangs must not keep the application from stopping.
_STOP_SECONDS = 30.0
# Events gather for this long, as waking the thread for each would hold up the task that posts it.
_GATHER_SECONDS = 0.02


class ListenerBus:
    """Hands each event to the listeners, in order, on a thread of its own.

    So a listener may be slow, raise, or call the context, and harms no job. Each gets the events that
    were posted while it was on the bus. Without listeners there is no thread, and posting costs nothing.
    """

    def __init__(self) -> None:
        self._listeners: tuple[Listener, ...] = ()
        self._queue: queue.SimpleQueue[tuple[Event, tuple[Listener, ...]] | threading.Event | None]
        self._queue = queue.SimpleQueue()
        self._thread: threading.Thread | None = None
        self._lock = threading.Lock()
        self._is_awaited = threading.Event()

    def add(self, listener: Listener) -> None:
        with self._lock:
            self._listeners += (listener,)
            if self._thread is None:
                self._thread = threading.Thread(target=self._deliver, name="colspark-listeners", daemon=True)
                self._thread.start()

    def remove(self, listener: Listener) -> None:
        with self._lock:
            self._listeners = tuple(other for other in self._listeners if other != listener)

    def post(self, event: Event) -> None:
        if self._listeners:
            self._queue.put((event, self._listeners))

    def flush(self, timeout: float | None = None) -> None:
        """Wait until the events posted so far have been delivered."""
        if self._thread not in (None, threading.current_thread()):
            reached = threading.Event()
            self._queue.put(reached)
            self._is_awaited.set()
            reached.wait(timeout)

    def stop(self) -> None:
        """Deliver what is queued, then drop the listeners."""
        with self._lock:
            thread, self._thread, self._listeners = self._thread, None, ()
        if thread is not None:
            self._queue.put(None)
            self._is_awaited.set()
            if thread is not threading.current_thread():
                thread.join(_STOP_SECONDS)

    def _deliver(self) -> None:
        while (item := self._queue.get()) is not None:
            if isinstance(item, threading.Event):
                item.set()
                continue
            event, listeners = item
            for listener in listeners:
                try:
                    listener(event)
                except BaseException:
                    log.exception("The listener %r failed on %s", listener, type(event).__name__)
            if self._queue.empty():
                self._is_awaited.wait(_GATHER_SECONDS)
                self._is_awaited.clear()
