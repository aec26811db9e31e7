"""The registered executors and their free slots."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from colspark.scheduler.task_set import RunningTask


@dataclass(eq=False, slots=True)
class ExecutorSlots:
    id: str
    host: str
    # How many tasks fit at once.
    slots: int
    # When its last task ended, or else when it registered.
    idle_since: float
    # By task id; never more than `slots`. Killed tasks stay until they are reported as finished.
    running: dict[int, RunningTask] = field(default_factory=dict)

    @property
    def is_free(self) -> bool:
        return len(self.running) < self.slots


class Executors:
    def __init__(self) -> None:
        self.by_id: dict[str, ExecutorSlots] = {}
        # Those with a free slot.
        self.free: dict[ExecutorSlots, None] = {}
        # The number of executors on each host that has any.
        self.hosts: Counter[str] = Counter()
        self.total_slots = 0
        self.free_slots = 0

    def add(self, executor: ExecutorSlots) -> None:
        self.by_id[executor.id] = executor
        self.hosts[executor.host] += 1
        self.total_slots += executor.slots
        self.free_slots += executor.slots
        if executor.is_free:
            self.free[executor] = None

    def remove(self, executor: ExecutorSlots) -> None:
        """Its tasks still have to be vacated, which frees nothing."""
        del self.by_id[executor.id]
        self.free.pop(executor, None)
        self.hosts[executor.host] -= 1
        if not self.hosts[executor.host]:
            del self.hosts[executor.host]
        self.total_slots -= executor.slots
        self.free_slots -= executor.slots - len(executor.running)

    def occupy(self, task: RunningTask) -> None:
        executor = task.executor
        executor.running[task.id] = task
        self.free_slots -= 1
        if not executor.is_free:
            del self.free[executor]

    def vacate(self, task: RunningTask, now: float) -> None:
        executor = task.executor
        del executor.running[task.id]
        executor.idle_since = now
        if executor.id in self.by_id:
            self.free_slots += 1
            self.free[executor] = None
