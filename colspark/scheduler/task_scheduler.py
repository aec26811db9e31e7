"""Matches the waiting tasks of all task sets to the free slots of all executors."""

from __future__ import annotations

import itertools
import math
import random
from collections.abc import Iterable, Iterator

from colspark.core.events import TaskEnded, TaskOutcome, TaskStarted
from colspark.core.metrics import TaskMetrics
from colspark.core.settings import Settings
from colspark.scheduler.commands import Kill, Launch, Turn
from colspark.scheduler.executors import Executors, ExecutorSlots
from colspark.scheduler.pending import ANY, CACHED, HOST, LEVEL_NAMES
from colspark.scheduler.pool import PoolRule, Pools
from colspark.scheduler.task_set import Placement, RunningTask, SpeculationRule, TaskSet


class TaskScheduler:
    """A finished task offers only its own executor, so its cost does not grow with the cluster.

    All free executors are offered again only when something that they refused may have changed.
    """

    def __init__(
        self, settings: Settings, turn: Turn, rules: Iterable[PoolRule], speculates: bool, seed: int | None
    ) -> None:
        self._turn = turn
        self._random = random.Random(seed)
        self._task_ids = itertools.count()
        self.executors = Executors()
        self.pools = Pools(settings["spark.scheduler.mode"] == "FAIR", rules)
        self.tasks: dict[int, RunningTask] = {}
        self.open_sets: dict[TaskSet, None] = {}
        # Executors that have gained a free slot since the last offers.
        self._freed: dict[ExecutorSlots, None] = {}
        self._offer_all = False
        self._locality_ends = math.inf
        self._speculation = SpeculationRule(
            settings["spark.speculation.quantile"],
            settings["spark.speculation.multiplier"],
            settings["spark.speculation.minTaskRuntime"],
        )
        self._speculation_interval = settings["spark.speculation.interval"] if speculates else math.inf
        self._speculate_at = math.inf

    @property
    def wake_at(self) -> float:
        return min(self._locality_ends, self._speculate_at)

    def add_executor(self, executor: ExecutorSlots) -> None:
        self.executors.add(executor)
        # A first executor on a second host changes where copies may run, and a barrier stage may now fit.
        self._offer_all = True

    def remove_executor(self, executor: ExecutorSlots) -> None:
        """The trackers must have forgotten its blocks. Its tasks are still to be ended."""
        self.executors.remove(executor)
        self._freed.pop(executor, None)
        for task_set in self.pools.queued:
            task_set.pending.forget(executor)
        self._offer_all = True

    def submit(self, task_set: TaskSet) -> None:
        self.open_sets[task_set] = None
        self.pools.update(task_set)
        self._offer_all = True
        self._speculate_at = min(self._speculate_at, self._turn.now + self._speculation_interval)

    def requeue(self, task_set: TaskSet, partition: int) -> None:
        task_set.requeue(partition)
        self.pools.update(task_set)
        self._offer_all = True

    def finish(self, task_set: TaskSet, partition: int, duration: float) -> None:
        task_set.finish(partition, duration)
        self.pools.update(task_set)

    def close(self, task_set: TaskSet) -> None:
        del self.open_sets[task_set]
        # A waiting barrier stage holds back the sets behind it.
        self._offer_all |= task_set in self.pools.queued
        task_set.close()
        self.pools.update(task_set)

    def kill(self, task: RunningTask, reason: str) -> None:
        if task.kill_reason is None:
            task.kill_reason = reason
            self._turn.commands.append(Kill(task))

    def end(
        self, task: RunningTask, outcome: TaskOutcome, failure: str | None, metrics: TaskMetrics | None
    ) -> None:
        """Give back the task's slot."""
        del self.tasks[task.id]
        self.executors.vacate(task, self._turn.now)
        if task.executor in self.executors.free:
            self._freed[task.executor] = None
        task.task_set.remove(task)
        self.pools.of(task.task_set).running -= 1
        self.pools.update(task.task_set)
        self._turn.events.append(TaskEnded(self._turn.now, task.started, outcome, failure, metrics))

    def tick(self) -> None:
        now = self._turn.now
        if self._locality_ends <= now:
            self._locality_ends = math.inf
            self._offer_all = True
        if self._speculate_at <= now:
            self._speculate_at = now + self._speculation_interval if self.open_sets else math.inf
            for task_set in self.open_sets:
                if task_set.find_stragglers(now, self._speculation):
                    self.pools.update(task_set)
                    self._offer_all = True

    def make_offers(self) -> None:
        """Launch whatever can run now."""
        while (self._freed or self._offer_all) and self.pools.queued and self.executors.free:
            is_full_offer = self._offer_all
            offers = list(self.executors.free if is_full_offer else self._freed)
            self._freed.clear()
            self._offer_all = False
            if len(offers) > 1:
                self._random.shuffle(offers)
            self._offer(offers, is_full_offer)
        self._freed.clear()
        self._offer_all = False

    def _offer(self, offers: list[ExecutorSlots], is_full_offer: bool) -> None:
        now, executors = self._turn.now, self.executors
        # The sets that have had their turn: what is left of their placements, or None if they refused.
        turns: dict[TaskSet, Iterator[Placement] | None] = {}
        while executors.free:
            # The order is taken afresh for each launch, which keeps FAIR shares exact.
            task_set = next((s for s in self.pools.in_order() if s not in turns or turns[s]), None)
            if task_set is None:
                break
            if task_set.stage.is_barrier:
                if task_set.size <= executors.free_slots:
                    for placement in task_set.barrier_placements(list(executors.free)):
                        self._launch(task_set, placement)
                    # Slots that were held back for it were never offered to the others.
                    self._offer_all = True
                elif task_set.size <= executors.total_slots:
                    # Smaller tasks would starve it, so slots are left empty until there are enough.
                    break
                turns[task_set] = None
                continue
            if task_set not in turns:
                if is_full_offer:
                    task_set.offered_level = task_set.pending.allowed(now)[0]
                turns[task_set] = task_set.placements(offers, now, len(executors.hosts) > 1)
            chosen = next(turns[task_set] or iter(()), None)
            if chosen is None:
                turns[task_set] = None
                self._refuse(task_set)
            else:
                self._launch(task_set, chosen)

    def _refuse(self, task_set: TaskSet) -> None:
        """The set leaves a slot empty, so its wait for better ones runs."""
        pending = task_set.pending
        if not pending.partitions:
            return
        if pending.refusing_since is None:
            pending.refusing_since = self._turn.now
        level, until = pending.allowed(self._turn.now)
        self._locality_ends = min(self._locality_ends, until)
        if level > task_set.offered_level or level == ANY:
            self._offer_all = True

    def _launch(self, task_set: TaskSet, placement: Placement) -> None:
        partition, executor, level, is_speculative = placement
        started = TaskStarted(
            self._turn.now,
            next(self._task_ids),
            task_set.stage.id,
            task_set.attempt,
            partition,
            task_set.launches[partition],
            executor.id,
            LEVEL_NAMES[level],
            is_speculative,
        )
        task = RunningTask(started.task_id, task_set, partition, executor, started)
        self.tasks[task.id] = task
        self.executors.occupy(task)
        task_set.add(task)
        self.pools.of(task_set).running += 1
        self.pools.update(task_set)
        # Once local tasks fill the cluster again, locality is worth a new wait.
        if not self.executors.free and level <= (CACHED if task_set.pending.has(CACHED) else HOST):
            task_set.pending.refusing_since = None
        locator = task_set.locator
        self._turn.events.append(started)
        self._turn.commands.append(
            Launch(task, {} if locator is None else locator.place(partition, executor.id))
        )
