"""What the scheduler is told. A message about a task, job or executor that is gone is ignored."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from colspark.core.errors import FetchFailed
from colspark.core.metrics import TaskMetrics
from colspark.plan.lineage import Node
from colspark.storage.block import BlockStatus


@dataclass(slots=True)
class Succeeded:
    # A `MapOutput`, or the job's result for the partition.
    value: Any
    # The accumulator updates, which the scheduler only passes on.
    updates: Any = None


@dataclass(slots=True)
class Failed:
    text: str
    cause: BaseException | None = None
    # False when another attempt could only fail in the same way.
    may_retry: bool = True


@dataclass(slots=True)
class Killed:
    pass


Outcome = Succeeded | Failed | FetchFailed | Killed


@dataclass(slots=True)
class JobSubmitted:
    job_id: int
    node: Node
    partitions: Sequence[int]
    # What the result tasks do with their rows, which the scheduler only passes on.
    consume: Any
    properties: Mapping[str, str]
    name: str
    call_site: str


@dataclass(slots=True)
class CancelJobs:
    """Cancels the running jobs that match every field which is given."""

    reason: str
    job_id: int | None = None
    group: str | None = None
    tag: str | None = None


@dataclass(slots=True)
class TaskFinished:
    task_id: int
    outcome: Outcome
    metrics: TaskMetrics | None = None
    blocks: Sequence[BlockStatus] = ()


@dataclass(slots=True)
class BarrierReached:
    task_id: int
    message: str


@dataclass(slots=True)
class ExecutorRegistered:
    # Never used twice: a worker that comes back is a new executor.
    executor_id: str
    host: str
    cores: int


@dataclass(slots=True)
class ExecutorLost:
    executor_id: str
    reason: str
    # False when the worker was shut down on purpose, so that its tasks are not to blame.
    is_crash: bool = True


@dataclass(slots=True)
class ShuffleDropped:
    shuffle_id: int
    # False when its dependency lives on, so that it may be computed again.
    for_good: bool = True


@dataclass(slots=True)
class BlocksDropped:
    node_id: int


@dataclass(slots=True)
class Tick:
    """Nothing happened, but the time that `Scheduler.wake_at` named may have come."""


Message = (
    JobSubmitted
    | CancelJobs
    | TaskFinished
    | BarrierReached
    | ExecutorRegistered
    | ExecutorLost
    | ShuffleDropped
    | BlocksDropped
    | Tick
)
