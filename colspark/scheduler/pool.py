"""Pools: the order in which task sets are offered slots."""

from __future__ import annotations

import bisect
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from colspark.scheduler.stage import DEFAULT_POOL
from colspark.scheduler.task_set import TaskSet


class PoolRule(NamedTuple):
    name: str
    weight: int = 1
    # The running tasks that the pool is owed before weights count.
    min_share: int = 0
    # Whether its own jobs share evenly, instead of going in order.
    is_fair: bool = False


class Pool:
    def __init__(self, rule: PoolRule) -> None:
        self.rule = rule
        self.running = 0
        # Its task sets with a task waiting, by job id and then stage id.
        self.queue: list[TaskSet] = []

    def rank(self) -> tuple[bool, float, str]:
        name, weight, min_share, _ = self.rule
        if self.running < min_share:
            return False, self.running / min_share, name
        return True, self.running / weight, name

    def in_order(self) -> list[TaskSet]:
        if self.rule.is_fair:
            return sorted(self.queue, key=lambda task_set: task_set.num_running)
        return self.queue


class Pools:
    """In FIFO mode there is only the default pool. In FAIR mode, a job's property names its pool."""

    def __init__(self, is_fair: bool, rules: Iterable[PoolRule] = ()) -> None:
        self._is_fair = is_fair
        self._rules = {rule.name: rule for rule in rules} if is_fair else {}
        self._pools: dict[str, Pool] = {}
        # Every task set with a task waiting, and the pools that have one.
        self.queued: dict[TaskSet, None] = {}
        self._waiting: dict[Pool, None] = {}

    def of(self, task_set: TaskSet) -> Pool:
        name = task_set.stage.job.pool if self._is_fair else DEFAULT_POOL
        if name not in self._pools:
            self._pools[name] = Pool(self._rules.get(name) or PoolRule(name))
        return self._pools[name]

    def update(self, task_set: TaskSet) -> None:
        """Call this whenever the set may have gained its first waiting task or lost its last."""
        if (task_set.num_waiting > 0) == (task_set in self.queued):
            return
        pool = self.of(task_set)
        if task_set in self.queued:
            del self.queued[task_set]
            pool.queue.remove(task_set)
            if not pool.queue:
                del self._waiting[pool]
        else:
            self.queued[task_set] = self._waiting[pool] = None
            bisect.insort(pool.queue, task_set, key=lambda other: (other.stage.job.id, other.stage.id))

    def in_order(self) -> Iterator[TaskSet]:
        """The queued sets, most deserving first. The order holds until the next launch."""
        for pool in sorted(self._waiting, key=Pool.rank) if self._is_fair else self._waiting:
            yield from pool.in_order()
