"""What the scheduler asks for. Commands are to be carried out in order."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from colspark.core.events import Event

if TYPE_CHECKING:
    from colspark.plan.lineage import Node, ShuffleDependency
    from colspark.scheduler.task_set import RunningTask


@dataclass(slots=True)
class Launch:
    task: RunningTask
    # An executor that holds each cached block which the task may read, by node id and partition.
    blocks: dict[tuple[int, int], str]


@dataclass(slots=True)
class Kill:
    """The task keeps its cores until it is reported as finished."""

    task: RunningTask


@dataclass(slots=True)
class AnswerBarrier:
    task: RunningTask
    # Every task's message in partition order, or the text of an error.
    answer: list[str] | str


@dataclass(slots=True)
class ReleaseTaskSet:
    """No task of this set runs or ever will, so executors can drop what they keep for it."""

    task_set_id: int


@dataclass(slots=True)
class MergeUpdates:
    """Comes at most once for each partition of a shuffle or a job."""

    job_id: int
    updates: Any


@dataclass(slots=True)
class DeliverResult:
    job_id: int
    partition: int
    value: Any


@dataclass(slots=True)
class FinishJob:
    job_id: int
    # None if the job succeeded.
    failure: str | None = None
    cause: BaseException | None = None


@dataclass(slots=True)
class SettleJob:
    """The job has finished and none of its result tasks still runs."""

    job_id: int


@dataclass(slots=True)
class Watch:
    """Executors may come to keep files or blocks for this. Tell the scheduler when it is collected."""

    owner: Node | ShuffleDependency


@dataclass(slots=True)
class RequestExecutors:
    """Take executors until there are this many in all, as far as the cluster has them."""

    total: int


@dataclass(slots=True)
class ReleaseExecutor:
    """The scheduler has already forgotten it."""

    executor_id: str


@dataclass(slots=True)
class ReportDemand:
    """What a cluster that can close or resize itself needs to know. It comes when any of this changes."""

    has_jobs: bool
    # How many executors could be used, and the ids of those whose loss would lose work.
    wanted: int
    in_use: frozenset[str]


@dataclass(slots=True)
class Warn:
    text: str


Command = (
    Launch
    | Kill
    | AnswerBarrier
    | ReleaseTaskSet
    | MergeUpdates
    | DeliverResult
    | FinishJob
    | SettleJob
    | Watch
    | RequestExecutors
    | ReleaseExecutor
    | ReportDemand
    | Warn
)


class Turn:
    """The time of the message being handled, and what the parts of the scheduler have answered so far."""

    def __init__(self, now: float) -> None:
        self.now = now
        self.commands: list[Command] = []
        self.events: list[Event] = []
