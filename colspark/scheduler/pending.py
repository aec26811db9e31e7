"""The partitions of a task set that wait for a slot, indexed by where they would rather run."""

from __future__ import annotations

import math
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

from colspark.scheduler.executors import ExecutorSlots
from colspark.scheduler.locality import ANYWHERE, Preference

# The levels, best first. A task's shuffle data draws it to an executor, but only a cached block is worth
# waiting for one: every reducer fetches from other executors anyway.
CACHED, NEAR, HOST, NO_PREFERENCE, ANY = range(5)
LEVEL_NAMES = ("PROCESS_LOCAL", "PROCESS_LOCAL", "NODE_LOCAL", "NO_PREF", "ANY")


class LocalityWaits(NamedTuple):
    process: float
    node: float


class _Level:
    __slots__ = ("members", "queues")

    def __init__(self) -> None:
        # The waiting partitions that have a place at this level.
        self.members: set[int] = set()
        # By executor id or host; "" at the levels that have no places. Entries that are no longer
        # members are skipped when they come up, so that taking a task costs the same in any set.
        self.queues: defaultdict[str, deque[int]] = defaultdict(deque)


class PendingTasks:
    """Delay scheduling: from the first slot that the set turns down, it waits at each level in turn."""

    def __init__(self, prefer: Callable[[int], Preference] | None, waits: LocalityWaits) -> None:
        self._prefer = prefer
        self._waits = waits
        self._levels = [_Level() for _ in LEVEL_NAMES]
        self.partitions = self._levels[ANY].members
        # When the set began to leave slots empty, or None if it has not.
        self.refusing_since: float | None = None

    def add(self, partition: int) -> None:
        preference = ANYWHERE if self._prefer is None else self._prefer(partition)
        indifferent = () if preference.hosts or preference.near else ("",)
        places: tuple[Sequence[str], ...] = (*preference, indifferent, ("",))
        for level, keys in zip(self._levels, places, strict=True):
            for key in keys:
                level.members.add(partition)
                level.queues[key].append(partition)

    def discard(self, partition: int) -> None:
        if partition in self.partitions:
            for level in self._levels:
                level.members.discard(partition)

    def clear(self) -> None:
        for level in self._levels:
            level.members.clear()
            level.queues.clear()

    def has(self, level: int) -> bool:
        return bool(self._levels[level].members)

    def take(self, level: int, executor: ExecutorSlots) -> int | None:
        """Remove and return a partition that would run on `executor` at this level."""
        index = self._levels[level]
        queue = index.queues.get(executor.id if level < HOST else executor.host if level == HOST else "")
        while queue:
            partition = queue.popleft()
            if partition in index.members:
                self.discard(partition)
                return partition
        return None

    def allowed(self, now: float) -> tuple[int, float]:
        """The worst level to launch at now, and when that changes.

        Tasks without a preference need not heed it. A level that no waiting task has costs no wait.
        """
        until = now if self.refusing_since is None else self.refusing_since
        for level, wait in ((CACHED, self._waits.process), (HOST, self._waits.node)):
            if self._levels[level].members:
                until += wait
                if now < until:
                    return level, until
        return ANY, math.inf

    def forget(self, executor: ExecutorSlots) -> None:
        """Find new places for the partitions that preferred a lost executor or its host."""
        affected = [
            *self._levels[CACHED].queues.pop(executor.id, ()),
            *self._levels[NEAR].queues.pop(executor.id, ()),
            *self._levels[HOST].queues.pop(executor.host, ()),
        ]
        for partition in dict.fromkeys(affected):
            if partition in self.partitions:
                self.discard(partition)
                self.add(partition)
