"""One attempt at a stage: which of its partitions wait, run or are done."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from colspark.core.events import TaskStarted
from colspark.scheduler.executors import ExecutorSlots
from colspark.scheduler.locality import Locator
from colspark.scheduler.messages import Failed
from colspark.scheduler.pending import ANY, NO_PREFERENCE, LocalityWaits, PendingTasks
from colspark.scheduler.stage import Stage
from colspark.shuffle import MapOutput


@dataclass(eq=False, slots=True)
class RunningTask:
    id: int
    task_set: TaskSet
    partition: int
    executor: ExecutorSlots
    started: TaskStarted
    # Why it was told to stop, if it was.
    kill_reason: str | None = None


class Placement(NamedTuple):
    partition: int
    executor: ExecutorSlots
    level: int
    is_speculative: bool = False


class SpeculationRule(NamedTuple):
    quantile: float
    multiplier: float
    min_runtime: float


class TaskSet:
    """While it is open, each unfinished partition either waits or has a copy running that is not killed."""

    def __init__(
        self,
        set_id: int,
        stage: Stage,
        partitions: Sequence[int],
        map_outputs: dict[int, list[MapOutput]],
        locator: Locator | None,
        waits: LocalityWaits,
    ) -> None:
        self.id = set_id
        self.stage = stage
        self.attempt = stage.next_attempt()
        # The shuffles that it reads, as they were when it was submitted.
        self.map_outputs = map_outputs
        self.locator = locator
        # What the backend made of the stage, to send with each task.
        self.payload: Any = None
        # What it reads. A checkpoint may cut these from the lineage, and their files would go with them.
        self.inputs: Sequence[object] = ()
        # In a barrier stage, the host of each task.
        self.hosts: list[str] | None = None
        # False once it launches no more tasks.
        self.is_open = True
        self.size = len(partitions)
        self.pending = PendingTasks(None if locator is None else locator.preference, waits)
        for partition in partitions:
            self.pending.add(partition)
        # The tasks that run each partition. No entry is empty.
        self.copies: dict[int, list[RunningTask]] = {}
        self.num_running = 0
        self.launches: Counter[int] = Counter()
        self.failures: dict[int, list[Failed]] = {}
        # Slow partitions that wait for a second copy, and all that were ever found slow.
        self.stragglers: dict[int, None] = {}
        self._speculated: set[int] = set()
        self._durations: list[float] = []
        # The median duration, and of how many.
        self._median = (0.0, 0)
        # The level that it allowed when it last saw every free executor.
        self.offered_level = -1

    @property
    def num_waiting(self) -> int:
        return len(self.pending.partitions) + len(self.stragglers)

    def placements(self, offers: list[ExecutorSlots], now: float, many_hosts: bool) -> Iterator[Placement]:
        """Match waiting tasks to offers, best level first. Each is to be launched before the next is drawn.

        Offers are gone through in rounds, which spreads the tasks.
        """
        pending = self.pending
        for level in range(ANY + 1):
            if not pending.has(level) or (level != NO_PREFERENCE and level > pending.allowed(now)[0]):
                continue
            takers = offers
            while takers:
                round_, takers = takers, []
                for executor in round_:
                    if executor.is_free and (partition := pending.take(level, executor)) is not None:
                        takers.append(executor)
                        yield Placement(partition, executor, level)
                    if not pending.has(level):
                        break
        for partition in list(self.stragglers):
            first = self.copies[partition][0].executor
            for executor in offers:
                # Another executor of the same host will do where there is no other host.
                if executor.is_free and (
                    executor.host != first.host if many_hosts else executor is not first
                ):
                    del self.stragglers[partition]
                    yield Placement(partition, executor, ANY, is_speculative=True)
                    break

    def barrier_placements(self, offers: list[ExecutorSlots]) -> list[Placement]:
        """A slot for every task at once, as near its data as the offers allow. They must suffice."""
        room = {executor: executor.slots - len(executor.running) for executor in offers}
        placements = []
        for level in range(ANY + 1):
            for executor in offers:
                while room[executor] and (partition := self.pending.take(level, executor)) is not None:
                    room[executor] -= 1
                    placements.append(Placement(partition, executor, level))
        placements.sort(key=lambda placement: placement.partition)
        self.hosts = [placement.executor.host for placement in placements]
        return placements

    def add(self, task: RunningTask) -> None:
        self.copies.setdefault(task.partition, []).append(task)
        self.launches[task.partition] += 1
        self.num_running += 1

    def remove(self, task: RunningTask) -> None:
        copies = self.copies[task.partition]
        copies.remove(task)
        if not copies:
            del self.copies[task.partition]
        self.stragglers.pop(task.partition, None)
        self.num_running -= 1

    def running(self) -> list[RunningTask]:
        return [task for copies in self.copies.values() for task in copies]

    def finish(self, partition: int, duration: float) -> None:
        """Some attempt, perhaps of an earlier set, has computed the partition."""
        self.pending.discard(partition)
        self.stragglers.pop(partition, None)
        self.failures.pop(partition, None)
        self._durations.append(duration)

    def requeue(self, partition: int) -> None:
        """Have the partition wait again, unless it is in hand."""
        in_hand = any(task.kill_reason is None for task in self.copies.get(partition, ()))
        if not in_hand and partition not in self.pending.partitions:
            self._speculated.discard(partition)
            self.pending.add(partition)

    def close(self) -> None:
        self.is_open = False
        self.pending.clear()
        self.stragglers.clear()

    def find_stragglers(self, now: float, rule: SpeculationRule) -> bool:
        """Mark the tasks that deserve a second copy. True if there are new ones."""
        done = len(self._durations)
        if self.stage.is_barrier or done < max(1, int(rule.quantile * self.size)):
            return False
        # A median that is a few percent behind is as good, and keeps the cost per task flat.
        if done > self._median[1] * 1.05:
            self._median = (sorted(self._durations)[done // 2], done)
        limit = max(rule.multiplier * self._median[0], rule.min_runtime)
        slow = [
            partition
            for partition, (task, *others) in self.copies.items()
            if now - task.started.time > limit
            and not others
            and task.kill_reason is None
            and partition not in self._speculated
        ]
        self._speculated.update(slow)
        self.stragglers.update(dict.fromkeys(slow))
        return bool(slow)
