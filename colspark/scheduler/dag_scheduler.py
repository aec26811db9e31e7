"""Takes jobs through their stages: starts each when its input exists, and again when it loses it."""

from __future__ import annotations

import itertools
import math
from collections import deque
from collections.abc import Callable
from typing import Any

from colspark.core.events import JobEnded, JobOutcome, JobStarted, StageEnded, StageSubmitted
from colspark.core.settings import Settings
from colspark.plan.lineage import Node
from colspark.scheduler import barrier
from colspark.scheduler.blocks import BlockTracker
from colspark.scheduler.commands import FinishJob, ReleaseTaskSet, SettleJob, Turn, Warn, Watch
from colspark.scheduler.locality import Locator
from colspark.scheduler.map_outputs import MapOutputTracker, ShuffleStatus
from colspark.scheduler.messages import CancelJobs, JobSubmitted
from colspark.scheduler.pending import LocalityWaits
from colspark.scheduler.stage import Stage
from colspark.scheduler.stage_graph import StageGraph
from colspark.scheduler.task_scheduler import TaskScheduler
from colspark.scheduler.task_set import TaskSet

# One lost executor fails many tasks. This lets their reports come in before anything is run again.
RESUBMIT_SECONDS = 0.2
_SLOT_CHECK = "spark.scheduler.barrier.maxConcurrentTasksCheck."


class DagScheduler:
    """Each active stage has an open task set, waits for parents, or is due to be looked at."""

    def __init__(
        self,
        settings: Settings,
        turn: Turn,
        tasks: TaskScheduler,
        prepare: Callable[[TaskSet], Any],
        is_local: bool,
        most_slots: int | None,
    ) -> None:
        self._settings = settings
        self._turn = turn
        self._tasks = tasks
        self._prepare = prepare
        self._is_local = is_local
        self._most_slots = most_slots
        self._set_ids = itertools.count()
        wait = settings["spark.locality.wait"]
        self._waits = LocalityWaits(
            settings.get("spark.locality.wait.process", wait), settings.get("spark.locality.wait.node", wait)
        )
        self.outputs = MapOutputTracker()
        self.blocks = BlockTracker()
        self.graph = StageGraph(turn, self.outputs, self.blocks)
        # Stages to look at before this turn ends, and those to look at later, with the time.
        self._due: deque[Stage] = deque()
        self.delayed: dict[Stage, float] = {}

    @property
    def wake_at(self) -> float:
        return min(self.delayed.values()) if self.delayed else math.inf

    def submit(self, message: JobSubmitted) -> None:
        stage = self.graph.add_job(message)
        ready = self.graph.link(stage) if stage.wanted else []
        job = stage.job
        self._turn.events.append(
            JobStarted(
                self._turn.now,
                job.id,
                message.name,
                message.call_site,
                job.group,
                job.description,
                job.tags,
                job.pool,
                *self.graph.describe_job(stage),
            )
        )
        if stage.is_done:
            self.complete(stage)
        self._start_all(ready)

    def cancel(self, message: CancelJobs) -> None:
        for stage in list(self.graph.result_stages.values()):
            job = stage.job
            if (
                message.job_id in (None, job.id)
                and message.group in (None, job.group)
                and message.tag in (None, *job.tags)
            ):
                text = f"[SPARK_JOB_CANCELLED] Job {job.id} was cancelled: {message.reason}."
                self._end_job(stage, "cancelled", text, None)

    def tick(self) -> None:
        for stage, when in list(self.delayed.items()):
            if when <= self._turn.now:
                del self.delayed[stage]
                self._due.append(stage)

    def advance(self) -> None:
        """Start the stages that are due, or the ones that they turn out to need."""
        while self._due:
            stage = self._due.popleft()
            if stage.is_active and stage.task_set is None and not stage.parents:
                self._start_all(self.graph.link(stage))

    def complete(self, stage: Stage) -> None:
        """Every partition of the stage has its result."""
        if stage.shuffle is None:
            self._end_job(stage, "succeeded", None, None)
        else:
            self._retire(stage, None)

    def abort(self, stage: Stage, text: str, cause: BaseException | None) -> None:
        """Fail every job that needs the stage."""
        self._close_attempt(stage, text)
        for result in self.graph.dependent_jobs(stage):
            self._end_job(result, "failed", f"Job {result.job.id} failed. {text}", cause)

    def fail_attempt(self, stage: Stage, text: str, cause: BaseException | None, counts: bool = True) -> None:
        """End the stage's open attempt, and try again soon with whatever is missing then."""
        if counts:
            stage.failures += 1
            stage.first_failure = stage.first_failure or (text, cause)
        first_text, first_cause = stage.first_failure or (text, cause)
        if stage.is_barrier and stage.shuffle is None:
            # Some of its results may have been handed over, and its tasks can only run all together.
            self.abort(stage, f"A barrier stage that ends a job is not retried. {text}", cause)
        elif stage.failures >= self._settings["spark.stage.maxConsecutiveAttempts"]:
            summary = f"Stage {stage.id} ({stage.name}) failed {stage.failures} times. The first cause:"
            self.abort(stage, f"{summary} {first_text}", first_cause)
        else:
            self._close_attempt(stage, text)
            if stage.is_barrier:
                self._kill_tasks(stage, "another task of its barrier stage failed")
            self.delayed[stage] = self._turn.now + RESUBMIT_SECONDS

    def drop_outputs(self, shuffle: ShuffleStatus, partitions: list[int], reason: str) -> None:
        """Forget map outputs. If their stage is running, it makes them again."""
        lost = [partition for partition in partitions if shuffle.outputs[partition] is not None]
        self.outputs.drop(shuffle, lost)
        stage = self.graph.map_stages.get(shuffle.id)
        if stage is None or stage.task_set is None or not lost:
            return
        if stage.is_barrier:
            self.fail_attempt(stage, f"Output of the barrier stage {stage.id} was lost: {reason}", None)
        else:
            for partition in lost:
                self._tasks.requeue(stage.task_set, partition)

    def drop_executor_outputs(self, executor_id: str, reason: str) -> None:
        for shuffle, partitions in self.outputs.on_executor(executor_id):
            self.drop_outputs(shuffle, partitions, reason)

    def release_if_idle(self, task_set: TaskSet) -> None:
        stage = task_set.stage
        if not task_set.is_open and not task_set.num_running and task_set in stage.live_sets:
            del stage.live_sets[task_set]
            self._turn.commands.append(ReleaseTaskSet(task_set.id))
            self._settle_if_idle(stage)

    def _settle_if_idle(self, stage: Stage) -> None:
        if stage.shuffle is None and not stage.is_active and not stage.live_sets:
            self._turn.commands.append(SettleJob(stage.job.id))

    def _start_all(self, ready: list[Stage]) -> None:
        for stage in ready:
            # One that cannot start takes its job's other stages with it.
            if stage.is_active:
                self._start(stage)

    def _start(self, stage: Stage) -> None:
        nodes, stage.cut_at = self.graph.nodes_of(stage.node, stage.trusts_cache)
        stage.is_barrier = any(node.is_barrier for node in nodes)
        if stage.is_barrier and not self._admit_barrier(stage, nodes):
            return
        # A finished shuffle behind a cached node is included: it serves if a block has been evicted.
        dependencies = stage.awaited(nodes)
        stage.needs, _ = self.graph.note_needs(stage, nodes)
        for dependency in dependencies:
            self.outputs.drop_stale(dependency)
        inputs = (self.outputs.shuffles[dependency.shuffle_id] for dependency in dependencies)
        map_outputs = {shuffle.id: shuffle.snapshot() for shuffle in inputs if shuffle.is_complete}
        self._turn.commands += (Watch(node) for node in nodes if node.storage_level is not None)
        attracting = map_outputs if self._settings["spark.shuffle.reduceLocality.enabled"] else {}
        locator = (
            None
            if self._is_local
            else Locator(stage.plan(), nodes, self.blocks, self._tasks.executors, attracting)
        )
        task_set = TaskSet(next(self._set_ids), stage, stage.missing(), map_outputs, locator, self._waits)
        task_set.inputs = (*nodes, *dependencies)
        stage.task_set = task_set
        stage.live_sets[task_set] = None
        info = self.graph.describe(stage, nodes)
        self._turn.events.append(
            StageSubmitted(self._turn.now, stage.job.id, info, task_set.attempt, task_set.size)
        )
        self._tasks.submit(task_set)
        try:
            task_set.payload = self._prepare(task_set)
        except Exception as error:
            text = f"The tasks of stage {stage.id} ({stage.name}) could not be serialized"
            self.abort(stage, f"{text}: {type(error).__name__}: {error}", error)

    def _admit_barrier(self, stage: Stage, nodes: list[Node]) -> bool:
        size = stage.node.num_partitions
        problem = barrier.misuse(nodes, len(stage.wanted) if stage.shuffle is None else size)
        if problem is not None:
            self.abort(stage, problem, None)
            return False
        if size > self._tasks.executors.total_slots:
            self._wait_for_slots(stage)
            return False
        if stage.shuffle is not None:
            self.outputs.drop(stage.shuffle, list(range(size)))
        return True

    def _wait_for_slots(self, stage: Stage) -> None:
        size, slots = stage.node.num_partitions, self._tasks.executors.total_slots
        text = (
            f"The barrier stage {stage.id} ({stage.name}) needs {size} slots at once, but there are "
            f"{slots}. Use fewer partitions or more cores."
        )
        stage.slot_checks += 1
        hopeless = self._most_slots is not None and size > self._most_slots
        if hopeless or stage.slot_checks >= self._settings[_SLOT_CHECK + "maxFailures"]:
            self.abort(stage, text, None)
        else:
            self._turn.commands.append(Warn(text))
            self.delayed[stage] = self._turn.now + self._settings[_SLOT_CHECK + "interval"]

    def check_barrier_slots(self) -> None:
        """The executors have changed, so barrier stages that have not begun may fit now, or no longer."""
        slots = self._tasks.executors.total_slots
        for stage in list(self.delayed):
            if stage.slot_checks and stage.node.num_partitions <= slots:
                del self.delayed[stage]
                self._due.append(stage)
        for task_set in list(self._tasks.pools.queued):
            if task_set.stage.is_barrier and task_set.is_open and task_set.size > slots:
                self._close_attempt(task_set.stage, "Too few slots are left for it.")
                self._due.append(task_set.stage)

    def _end_job(
        self, stage: Stage, outcome: JobOutcome, failure: str | None, cause: BaseException | None
    ) -> None:
        self._retire(stage, failure)
        self._turn.events.append(JobEnded(self._turn.now, stage.job.id, outcome, failure))
        self._turn.commands.append(FinishJob(stage.job.id, failure, cause))
        self._settle_if_idle(stage)

    def _retire(self, root: Stage, failure: str | None) -> None:
        """Remove a stage, and the stages that only it was waiting for."""
        stack = [(root, failure)]
        while stack:
            stage, failure = stack.pop()
            self._close_attempt(stage, failure)
            self._kill_tasks(stage, "another attempt finished first" if failure is None else "its job ended")
            self.delayed.pop(stage, None)
            unneeded, unblocked = self.graph.remove(stage)
            stack += ((parent, failure or "No job needs it any more.") for parent in unneeded)
            self._due += unblocked

    def _close_attempt(self, stage: Stage, failure: str | None) -> None:
        task_set, stage.task_set = stage.task_set, None
        if task_set is not None:
            self._tasks.close(task_set)
            self._turn.events.append(StageEnded(self._turn.now, stage.id, task_set.attempt, failure))
            self.release_if_idle(task_set)

    def _kill_tasks(self, stage: Stage, reason: str) -> None:
        for task_set in stage.live_sets:
            for task in task_set.running():
                self._tasks.kill(task, reason)
