"""The scheduler as a whole: one message and the time go in, commands and events come out."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from colspark.core.events import (
    BlockUpdated,
    Event,
    ExecutorAdded,
    ExecutorRemoved,
    NodeUnpersisted,
    ShuffleRemoved,
)
from colspark.core.settings import Settings
from colspark.scheduler import messages
from colspark.scheduler.allocation import Allocation
from colspark.scheduler.barrier import Barriers
from colspark.scheduler.commands import Command, ReleaseExecutor, Turn, Warn
from colspark.scheduler.dag_scheduler import DagScheduler
from colspark.scheduler.executors import ExecutorSlots
from colspark.scheduler.outcomes import Outcomes
from colspark.scheduler.pool import PoolRule
from colspark.scheduler.task_scheduler import TaskScheduler
from colspark.scheduler.task_set import TaskSet
from colspark.storage.block import BlockStatus

# How long tasks wait for a first executor before a warning, and then between warnings.
FIRST_WARNING_SECONDS = 3.0
NEXT_WARNING_SECONDS = 30.0


class Capacity(NamedTuple):
    """What a backend knows of its executors beforehand."""

    # There is one executor, in the driver's process.
    is_local: bool = False
    # How many executors are on their way.
    expected_executors: int = 0
    # The most slots that there can ever be, if that is known.
    most_slots: int | None = None
    # The cluster may close or resize itself, so it is told of our demand.
    is_elastic: bool = False


class Scheduler:
    """`prepare` makes what a task set's tasks are sent with. If it raises, only that set's jobs fail."""

    def __init__(
        self,
        settings: Settings,
        capacity: Capacity,
        prepare: Callable[[TaskSet], Any],
        now: float,
        pools: Sequence[PoolRule] = (),
        seed: int | None = None,
    ) -> None:
        self._turn = turn = Turn(now)
        self._task_cpus = settings["spark.task.cpus"]
        speculates = settings["spark.speculation"] and not capacity.is_local
        self.tasks = TaskScheduler(settings, turn, pools, speculates, seed)
        self.dag = DagScheduler(settings, turn, self.tasks, prepare, capacity.is_local, capacity.most_slots)
        self._outcomes = Outcomes(settings, turn, self.tasks, self.dag)
        self._barriers = Barriers(turn, settings["spark.barrier.sync.timeout"])
        self._allocation = None
        if capacity.is_elastic or (settings["spark.dynamicAllocation.enabled"] and not capacity.is_local):
            self._allocation = Allocation(settings, turn, self.tasks, self.dag)
        # No task starts until this many executors have registered, or this time has come.
        self._quorum = capacity.expected_executors * settings["spark.scheduler.minRegisteredResourcesRatio"]
        self._quorum_ends = now + settings["spark.scheduler.maxRegisteredResourcesWaitingTime"]
        self._warn_at = math.inf
        # When a `Tick` is next needed.
        self.wake_at = now

    def handle(self, message: messages.Message, now: float) -> tuple[list[Command], list[Event]]:
        turn = self._turn
        turn.now = now
        match message:
            case messages.TaskFinished():
                self._finish_task(message)
            case messages.JobSubmitted():
                self.dag.submit(message)
            case messages.CancelJobs():
                self.dag.cancel(message)
            case messages.BarrierReached():
                if message.task_id in self.tasks.tasks:
                    self._barriers.arrive(self.tasks.tasks[message.task_id], message.message)
            case messages.ExecutorRegistered():
                self._add_executor(message)
            case messages.ExecutorLost():
                self._remove_executor(message.executor_id, message.reason, message.is_crash)
            case messages.ShuffleDropped():
                self._drop_shuffle(message)
            case messages.BlocksDropped():
                self.dag.blocks.drop_node(message.node_id)
                turn.events.append(NodeUnpersisted(now, message.node_id))
        if now >= self.wake_at:
            self._tick()
        self.dag.advance()
        if self._quorum and (len(self.tasks.executors.by_id) >= self._quorum or now >= self._quorum_ends):
            self._quorum = 0
        if not self._quorum:
            self.tasks.make_offers()
        self._check_starvation()
        self.wake_at = min(
            self.tasks.wake_at,
            self.dag.wake_at,
            self._barriers.wake_at,
            self._warn_at,
            self._quorum_ends if self._quorum else math.inf,
            self._allocation.wake_at if self._allocation else math.inf,
        )
        answer = turn.commands, turn.events
        turn.commands, turn.events = [], []
        return answer

    def _tick(self) -> None:
        self.tasks.tick()
        self.dag.tick()
        self._barriers.tick()
        if self._allocation and self._turn.now >= self._allocation.wake_at:
            for executor in self._allocation.review():
                self._remove_executor(executor.id, "it was idle", is_crash=False)
                self._turn.commands.append(ReleaseExecutor(executor.id))

    def _finish_task(self, message: messages.TaskFinished) -> None:
        task = self.tasks.tasks.get(message.task_id)
        if task is None:
            return
        for block in message.blocks:
            self._update_block(block)
        self._outcomes.finished(task, message.outcome, message.metrics)
        self._barriers.leave(task.task_set)

    def _update_block(self, block: BlockStatus) -> None:
        where = block.node_id, block.partition, block.executor
        if block.executor in self.tasks.executors.by_id:
            (self.dag.blocks.add if block.is_stored else self.dag.blocks.drop)(*where)
            place: Any = "memory" if block.in_memory else "disk" if block.on_disk else None
            self._turn.events.append(BlockUpdated(self._turn.now, *where, place, block.nbytes))

    def _add_executor(self, message: messages.ExecutorRegistered) -> None:
        if message.executor_id in self.tasks.executors.by_id:
            return
        now, slots = self._turn.now, message.cores // self._task_cpus
        self.tasks.add_executor(ExecutorSlots(message.executor_id, message.host, slots, now))
        self._turn.events.append(ExecutorAdded(now, message.executor_id, message.host, message.cores))
        self.dag.check_barrier_slots()

    def _remove_executor(self, executor_id: str, reason: str, is_crash: bool) -> None:
        executor = self.tasks.executors.by_id.get(executor_id)
        if executor is None:
            return
        self.dag.blocks.drop_executor(executor_id)
        self.tasks.remove_executor(executor)
        for task in list(executor.running.values()):
            self._outcomes.lost(task, reason, counts=is_crash)
            self._barriers.leave(task.task_set)
        self.dag.drop_executor_outputs(executor_id, reason)
        self.dag.check_barrier_slots()
        self._turn.events.append(ExecutorRemoved(self._turn.now, executor_id, reason))

    def _drop_shuffle(self, message: messages.ShuffleDropped) -> None:
        shuffles = self.dag.outputs.shuffles
        shuffle = shuffles.get(message.shuffle_id)
        if shuffle is None:
            return
        self.dag.drop_outputs(shuffle, list(range(len(shuffle.outputs))), "its files were removed")
        # Computing it again is now the user's doing, and adds to accumulators again.
        shuffle.counted.clear()
        if message.for_good:
            del shuffles[shuffle.id]
        self._turn.events.append(ShuffleRemoved(self._turn.now, shuffle.id))

    def _check_starvation(self) -> None:
        """Say so when tasks wait with nowhere to run."""
        executors, now = self.tasks.executors, self._turn.now
        if not self.tasks.pools.queued or (executors.total_slots and not self._quorum):
            self._warn_at = math.inf
        elif executors.by_id and not executors.total_slots:
            text = (
                f"Each task needs {self._task_cpus} cores (spark.task.cpus), but no executor has that many."
            )
            while self.tasks.pools.queued:
                self.dag.abort(next(iter(self.tasks.pools.queued)).stage, text, None)
        elif self._warn_at == math.inf:
            self._warn_at = now + FIRST_WARNING_SECONDS
        elif now >= self._warn_at:
            self._warn_at = now + NEXT_WARNING_SECONDS
            have, need = len(executors.by_id), max(1, math.ceil(self._quorum))
            self._turn.commands.append(
                Warn(
                    f"A job is waiting for executors: {have} of the {need} that it needs have registered. "
                    "Check that the cluster has workers."
                )
            )
