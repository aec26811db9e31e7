"""What a task can learn about itself."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from colspark.core import scope


class TaskIdentity(NamedTuple):
    stage_id: int
    partition: int
    attempt_number: int
    attempt_id: int
    cpus: int
    properties: Mapping[str, str]


class TaskContext:
    """The running task, from `TaskContext.get()`.

    >>> sc.parallelize(["oak", "ash"], 2).map(lambda tree: (tree, TaskContext.get().partitionId())).collect()
    [('oak', 0), ('ash', 1)]
    """

    def __init__(self, identity: TaskIdentity) -> None:
        self._identity = identity

    @classmethod
    def get(cls) -> TaskContext | None:
        """The context of the task that calls this, or None on the driver."""
        task = scope.current()
        return task.context if task else None

    def stageId(self) -> int:
        """The id of the task's stage."""
        return self._identity.stage_id

    def partitionId(self) -> int:
        """The index of the partition that the task computes."""
        return self._identity.partition

    def attemptNumber(self) -> int:
        """How many attempts at this task came before this one."""
        return self._identity.attempt_number

    def taskAttemptId(self) -> int:
        """A number that no other task attempt of the application has."""
        return self._identity.attempt_id

    def getLocalProperty(self, key: str) -> str | None:
        """What `setLocalProperty` had set for `key` in the thread that submitted the job."""
        return self._identity.properties.get(key)

    def cpus(self) -> int:
        """The cores that are reserved for the task."""
        return self._identity.cpus

    def resources(self) -> dict[str, Any]:
        """Always empty: cores are the only resource that is scheduled."""
        return {}


@dataclass(frozen=True)
class BarrierTaskInfo:
    """Where one task of a barrier stage runs."""

    address: str


class BarrierTaskContext(TaskContext):
    """The running task of a barrier stage, which can wait for the others and exchange messages.

    >>> def everyone(trees):
    ...     yield BarrierTaskContext.get().allGather(next(trees))
    >>> sc.parallelize(["oak", "ash"], 2).barrier().mapPartitions(everyone).collect()
    [['oak', 'ash'], ['oak', 'ash']]
    """

    def __init__(
        self, identity: TaskIdentity, addresses: Sequence[str], gather: Callable[[str], list[str]]
    ) -> None:
        super().__init__(identity)
        self._addresses = addresses
        self._gather = gather

    @classmethod
    def get(cls) -> BarrierTaskContext:
        """The context of the barrier task that calls this."""
        context = TaskContext.get()
        if not isinstance(context, BarrierTaskContext):
            raise RuntimeError("[NOT_IN_BARRIER_STAGE] This is not a barrier stage: use rdd.barrier().")
        return context

    def barrier(self) -> None:
        """Wait until every task of the stage has made this call."""
        self._gather("")

    def allGather(self, message: str = "") -> list[str]:
        """Wait as `barrier` does, and return every task's message, in partition order."""
        if not isinstance(message, str):
            raise TypeError(f"The message of allGather must be a str, not {type(message).__name__}.")
        return self._gather(message)

    def getTaskInfos(self) -> list[BarrierTaskInfo]:
        """Where each task of the stage runs, in partition order."""
        return [BarrierTaskInfo(address) for address in self._addresses]
