"""The meeting of a barrier stage's tasks in `barrier()` and `allGather()`."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

from colspark.plan.lineage import Node
from colspark.scheduler.commands import AnswerBarrier, Turn
from colspark.scheduler.task_set import RunningTask, TaskSet


@dataclass(slots=True)
class _Meeting:
    deadline: float
    arrivals: dict[RunningTask, str] = field(default_factory=dict)


class Barriers:
    def __init__(self, turn: Turn, timeout: float) -> None:
        self._turn = turn
        self._timeout = timeout
        self._meetings: dict[TaskSet, _Meeting] = {}

    @property
    def wake_at(self) -> float:
        return min(meeting.deadline for meeting in self._meetings.values()) if self._meetings else math.inf

    def arrive(self, task: RunningTask, message: str) -> None:
        task_set = task.task_set
        meeting = self._meetings.setdefault(task_set, _Meeting(self._turn.now + self._timeout))
        meeting.arrivals[task] = message
        if not task_set.is_open or task_set.num_running < task_set.size:
            self.leave(task_set)
        elif len(meeting.arrivals) == task_set.size:
            in_order = sorted(meeting.arrivals, key=lambda arrived: arrived.partition)
            self._answer(task_set, [meeting.arrivals[arrived] for arrived in in_order])

    def leave(self, task_set: TaskSet) -> None:
        """A task of the set has ended, so those that wait for it would wait for ever."""
        if task_set in self._meetings:
            self._answer(
                task_set,
                "Another task of the stage ended without reaching this barrier. "
                "Every task must call barrier() and allGather() equally often.",
            )

    def tick(self) -> None:
        for task_set, meeting in list(self._meetings.items()):
            if meeting.deadline <= self._turn.now:
                self._answer(
                    task_set,
                    f"Only {len(meeting.arrivals)} of {task_set.size} tasks reached the barrier within "
                    f"{self._timeout:g} s (spark.barrier.sync.timeout).",
                )

    def _answer(self, task_set: TaskSet, answer: list[str] | str) -> None:
        for task in self._meetings.pop(task_set).arrivals:
            self._turn.commands.append(AnswerBarrier(task, answer))


def misuse(nodes: list[Node], num_wanted: int) -> str | None:
    """Why the stage of these nodes cannot run as a barrier stage, if it cannot."""
    barriers = [node for node in nodes if node.is_barrier]
    if any(node.num_partitions != nodes[-1].num_partitions for node in barriers):
        return (
            "A barrier stage cannot change its number of partitions after the barrier, as union and "
            "coalesce do. Put a shuffle between them."
        )
    if barriers and num_wanted < nodes[-1].num_partitions:
        return (
            "A barrier stage must run on all its partitions, so actions such as first and take cannot "
            "follow it directly. Use collect."
        )
    return None
