"""How many executors the jobs could use, which of them are in use, and which to give back."""

from __future__ import annotations

import math

from colspark.core.settings import Settings
from colspark.scheduler.commands import ReportDemand, RequestExecutors, Turn
from colspark.scheduler.dag_scheduler import DagScheduler
from colspark.scheduler.executors import ExecutorSlots
from colspark.scheduler.task_scheduler import TaskScheduler

# A review looks at every executor, so it is made on a timer and not for each task.
REVIEW_SECONDS = 0.1
_PREFIX = "spark.dynamicAllocation."


def initial_executors(settings: Settings) -> int:
    """The executors to start with. Raises if the bounds contradict each other."""
    least, most = settings[_PREFIX + "minExecutors"], settings.get(_PREFIX + "maxExecutors", math.inf)
    if least > most:
        raise ValueError(f"{_PREFIX}minExecutors is {least}, which is more than maxExecutors, {most}.")
    if not settings[_PREFIX + "executorAllocationRatio"]:
        raise ValueError(f"{_PREFIX}executorAllocationRatio must be more than 0, or no task would ever run.")
    asked = settings.get(_PREFIX + "initialExecutors", 0), settings.get("spark.executor.instances", 0)
    return int(min(max(least, *asked), most))


class Allocation:
    """Under dynamic allocation it takes executors and gives them back. In any case it reports the demand."""

    def __init__(self, settings: Settings, turn: Turn, tasks: TaskScheduler, dag: DagScheduler) -> None:
        self._turn = turn
        self._tasks = tasks
        self._dag = dag
        self._is_dynamic = settings[_PREFIX + "enabled"]
        self._instances = settings.get("spark.executor.instances", 0)
        if not self._is_dynamic:
            # The other settings of dynamic allocation apply only when it is enabled.
            settings = Settings()
        self._least = settings[_PREFIX + "minExecutors"]
        self._most = settings.get(_PREFIX + "maxExecutors", math.inf)
        self._ratio = settings[_PREFIX + "executorAllocationRatio"]
        self._backlog = settings[_PREFIX + "schedulerBacklogTimeout"]
        self._sustained_backlog = settings.get(_PREFIX + "sustainedSchedulerBacklogTimeout", self._backlog)
        self._idle = settings[_PREFIX + "executorIdleTimeout"]
        self._idle_with_blocks = settings.get(_PREFIX + "cachedExecutorIdleTimeout", math.inf)
        self._idle_with_shuffles = 0.0
        if settings[_PREFIX + "shuffleTracking.enabled"]:
            self._idle_with_shuffles = settings.get(_PREFIX + "shuffleTracking.timeout", math.inf)
        self.target = initial_executors(settings)
        # The initial executors are kept until there has been work, or they have had time to idle.
        self._settled_at = turn.now + self._idle
        # While tasks queue: when to raise the target next, and by how much.
        self._grow_at: float | None = None
        self._step = 1
        self._reported = ReportDemand(False, 0, frozenset())
        self._reviewed_at = self.wake_at = turn.now

    def review(self) -> list[ExecutorSlots]:
        """Adjust the target, and return the executors to give back."""
        now, executors = self._turn.now, self._tasks.executors
        waiting = sum(task_set.num_waiting for task_set in self._tasks.pools.queued)
        # A barrier stage cannot make do with a share of its slots.
        barriers = [s.node.num_partitions for s in self._dag.delayed if s.is_barrier]
        barriers += (s.size for s in self._tasks.pools.queued if s.stage.is_barrier)
        slots = max(0, (waiting + len(self._tasks.tasks)) * self._ratio, *barriers)
        slots_each = max(1, executors.total_slots // max(1, len(executors.by_id)))
        if slots:
            self._settled_at = now
        if now >= self._settled_at:
            self._retarget(math.ceil(slots / slots_each), has_backlog=bool(waiting or barriers))
        self._report_demand()
        self._reviewed_at, self.wake_at = now, now + REVIEW_SECONDS
        if not self._is_dynamic:
            return []
        idle = [executor for executor in executors.by_id.values() if self._has_idled(executor)]
        return idle[: max(0, len(executors.by_id) - self.target)]

    def _retarget(self, need: int, has_backlog: bool) -> None:
        now, target = self._turn.now, min(self.target, need)
        if not has_backlog:
            self._grow_at, self._step = None, 1
        elif self._grow_at is None:
            self._grow_at = now + self._backlog
        elif now >= self._grow_at:
            self._grow_at = now + self._sustained_backlog
            wanted = max(target, len(self._tasks.executors.by_id)) + self._step
            target = min(wanted, need, self._most)
            self._step = self._step * 2 if target == wanted else 1
        target = max(target, self._least)
        if target != self.target and self._is_dynamic:
            self._turn.commands.append(RequestExecutors(target))
        self.target = target

    def _report_demand(self) -> None:
        executors = self._tasks.executors.by_id
        # A job may have begun and ended since the last review.
        working = {e.id for e in executors.values() if e.running or e.idle_since > self._reviewed_at}
        has_jobs = bool(working or self._dag.graph.result_stages)
        # Until one has come, nobody knows how many tasks an executor takes.
        wanted = self.target if executors else min(self.target, max(1, self._least))
        if self._is_dynamic:
            in_use = set(executors)
        else:
            in_use = working | set(self._dag.blocks.executors)
            if has_jobs:
                in_use |= set(self._dag.outputs.counts)
                wanted = self._instances or wanted
        demand = ReportDemand(has_jobs, wanted, frozenset(in_use))
        if demand != self._reported:
            self._reported = demand
            self._turn.commands.append(demand)

    def _has_idled(self, executor: ExecutorSlots) -> bool:
        if executor.running:
            return False
        timeout = self._idle
        if executor.id in self._dag.blocks.executors:
            timeout = max(timeout, self._idle_with_blocks)
        if executor.id in self._dag.outputs.counts:
            # A running job may be about to read them.
            timeout = math.inf if self._dag.graph.result_stages else max(timeout, self._idle_with_shuffles)
        return self._turn.now - executor.idle_since >= timeout
