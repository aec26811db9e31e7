"""The record of an application, folded from its events."""

from __future__ import annotations

import threading
from array import array
from collections import deque
from dataclasses import dataclass, field
from typing import get_args

from colspark.core import events
from colspark.core.metrics import TaskMetrics

# A task is one run of these in an array of float32, which the page reads as it is.
# Times are seconds from the submission of its stage, and `executor` counts in order of arrival.
TASK_FIELDS = (
    "start",
    "end",
    "compile",
    "rows",
    "produced",
    "partition",
    "attempt",
    "executor",
    "outcome",
    "flags",
)
TASK_OUTCOMES: tuple[str, ...] = (*get_args(events.TaskOutcome), "running")
SPECULATIVE, MOSTLY_PYTHON = 1, 2

# A row costs at least this many times more in the interpreter than in a kernel.
PYTHON_ROW_COST = 20
# Old jobs are forgotten past this weight, whose unit is the 40 bytes of one task.
MAX_WEIGHT = 1_000_000
STEP_WEIGHT = 10
# Distinct failure messages kept for each stage attempt.
MAX_FAILURES = 10


def _is_mostly_python(metrics: TaskMetrics) -> bool:
    # Rows interpreted beside a kernel are counted but not timed; a worker's operators are only timed.
    rows = metrics.rows_interpreted + metrics.rows_stepped_aside
    working = metrics.run_seconds - metrics.compile_seconds
    return rows * PYTHON_ROW_COST > metrics.rows_compiled or metrics.worker_seconds > max(working / 2, 0)


@dataclass(eq=False)
class ExecutorRecord:
    index: int
    host: str
    cores: int
    # Why it left; None while it is there.
    removed: str | None = None
    tasks: int = 0
    failed_tasks: int = 0
    task_seconds: float = 0.0
    shuffle_write_bytes: int = 0
    spill_bytes: int = 0


@dataclass(eq=False)
class StageRun:
    """One attempt at a stage. Jobs that wait for the same shuffle share it."""

    stage: events.StageInfo
    attempt: int
    num_tasks: int
    submitted: float
    ended: float | None = None
    failure: str | None = None
    running: dict[int, events.TaskStarted] = field(default_factory=dict)
    # The tasks that have ended, laid out as `TASK_FIELDS`.
    tasks: array[float] = field(default_factory=lambda: array("f"))
    # These two cover the tasks that succeeded.
    succeeded: int = 0
    metrics: TaskMetrics = field(default_factory=TaskMetrics)
    # How many tasks failed with each message.
    failures: dict[str, int] = field(default_factory=dict)


@dataclass(eq=False)
class JobRecord:
    started: events.JobStarted
    # The most that the application had while the job ran.
    cores: int
    ended: events.JobEnded | None = None
    runs: list[StageRun] = field(default_factory=list)
    # Cached partitions dropped while it ran.
    evictions: int = 0
    # Its share of `History._weight`, set when it ends.
    weight: int = 0


class History:
    """Readers on other threads hold `lock`. With `retained_jobs=None` nothing is forgotten."""

    def __init__(self, retained_jobs: int | None = None) -> None:
        self.lock = threading.Lock()
        self.application: events.ApplicationStarted | None = None
        self.has_ended = False
        self.last_time = 0.0
        self.executors: dict[str, ExecutorRecord] = {}
        self.cores = 0
        self.jobs: dict[int, JobRecord] = {}
        self.running_jobs: dict[int, JobRecord] = {}
        self.forgotten_jobs = 0
        # Attempts that may still launch or end tasks, by stage id and attempt.
        self.open_runs: dict[tuple[int, int], StageRun] = {}
        # By node id, then by partition and executor.
        self.blocks: dict[int, dict[tuple[int, str], events.BlockUpdated]] = {}
        # What `setName` gave, by node id.
        self.names: dict[int, str] = {}
        self._retained_jobs = retained_jobs
        self._finished: deque[JobRecord] = deque()
        self._weight = 0

    def record(self, event: events.Event) -> None:
        with self.lock:
            self.last_time = max(self.last_time, event.time)
            self._apply(event)

    def task_row(
        self, run: StageRun, task: events.TaskStarted, end: float, outcome: str, metrics: TaskMetrics | None
    ) -> tuple[float, ...]:
        """The values of `TASK_FIELDS` for one task."""
        compile_seconds, rows, flags = 0.0, (0, 0), SPECULATIVE * task.speculative
        if metrics is not None:
            compile_seconds = metrics.compile_seconds
            rows = (
                metrics.input_rows + metrics.shuffle_read_rows + metrics.cache_read_rows,
                metrics.produced_rows,
            )
            if _is_mostly_python(metrics):
                flags |= MOSTLY_PYTHON
        times = task.time - run.submitted, end - run.submitted, compile_seconds
        executor = self.executors[task.executor_id].index
        return *times, *rows, task.partition, task.attempt, executor, TASK_OUTCOMES.index(outcome), flags

    def _apply(self, event: events.Event) -> None:
        match event:
            case events.TaskStarted():
                if run := self.open_runs.get((event.stage_id, event.stage_attempt)):
                    run.running[event.task_id] = event
            case events.TaskEnded():
                self._end_task(event)
            case events.StageSubmitted():
                self._submit_stage(event)
            case events.StageEnded():
                if run := self.open_runs.get((event.stage_id, event.attempt)):
                    run.ended, run.failure = event.time, event.failure
                    self._close_if_done(run)
            case events.JobStarted():
                needed = {stage.id for stage in event.stages}
                joined = [r for r in self.open_runs.values() if r.ended is None and r.stage.id in needed]
                self.jobs[event.job_id] = self.running_jobs[event.job_id] = JobRecord(
                    event, self.cores, runs=joined
                )
            case events.JobEnded():
                self._end_job(event)
            case events.BlockUpdated():
                self._update_block(event)
            case events.NodeUnpersisted():
                self.blocks.pop(event.node_id, None)
            case events.NodeNamed():
                self.names[event.node_id] = event.name
            case events.ExecutorAdded():
                self._add_executor(event)
            case events.ExecutorRemoved():
                self._remove_executor(event)
            case events.ApplicationStarted():
                self.application = event
            case events.ApplicationEnded():
                self.has_ended = True

    def _submit_stage(self, event: events.StageSubmitted) -> None:
        run = StageRun(event.stage, event.attempt, event.num_tasks, event.time)
        self.open_runs[run.stage.id, run.attempt] = run
        for job_id, job in self.running_jobs.items():
            if job_id == event.job_id or any(stage.id == run.stage.id for stage in job.started.stages):
                job.runs.append(run)

    def _end_task(self, event: events.TaskEnded) -> None:
        task, metrics = event.started, event.metrics
        run = self.open_runs.get((task.stage_id, task.stage_attempt))
        if run is None:
            return
        run.running.pop(task.task_id, None)
        run.tasks.extend(self.task_row(run, task, event.time, event.outcome, metrics))
        executor = self.executors[task.executor_id]
        executor.tasks += 1
        executor.task_seconds += event.time - task.time
        if event.outcome == "succeeded":
            run.succeeded += 1
            if metrics is not None:
                run.metrics.add(metrics)
                executor.shuffle_write_bytes += metrics.shuffle_write_bytes
                executor.spill_bytes += metrics.spill_bytes
        elif event.outcome != "killed":
            executor.failed_tasks += 1
            message = event.failure or event.outcome
            if message in run.failures or len(run.failures) < MAX_FAILURES:
                run.failures[message] = run.failures.get(message, 0) + 1
        self._close_if_done(run)

    def _close_if_done(self, run: StageRun) -> None:
        if run.ended is not None and not run.running:
            del self.open_runs[run.stage.id, run.attempt]

    def _end_job(self, event: events.JobEnded) -> None:
        job = self.running_jobs.pop(event.job_id, None)
        if job is None:
            return
        job.ended = event
        if self._retained_jobs is None:
            return
        steps = sum(1 + len(node.steps) for stage in job.started.stages for node in stage.nodes)
        job.weight = STEP_WEIGHT * steps + sum(len(run.tasks) for run in job.runs) // len(TASK_FIELDS)
        self._weight += job.weight
        finished = self._finished
        finished.append(job)
        while len(finished) > self._retained_jobs or (self._weight > MAX_WEIGHT and len(finished) > 1):
            oldest = finished.popleft()
            self._weight -= oldest.weight
            del self.jobs[oldest.started.job_id]
            self.forgotten_jobs += 1

    def _update_block(self, event: events.BlockUpdated) -> None:
        blocks = self.blocks.setdefault(event.node_id, {})
        if event.place is not None:
            blocks[event.partition, event.executor_id] = event
        elif blocks.pop((event.partition, event.executor_id), None):
            for job in self.running_jobs.values():
                job.evictions += 1
        if not blocks:
            del self.blocks[event.node_id]

    def _add_executor(self, event: events.ExecutorAdded) -> None:
        fresh = ExecutorRecord(len(self.executors), event.host, event.cores)
        # With dynamic allocation, one that was given back may return under the same id.
        executor = self.executors.setdefault(event.executor_id, fresh)
        executor.cores, executor.removed = event.cores, None
        self.cores += event.cores
        for job in self.running_jobs.values():
            job.cores = max(job.cores, self.cores)

    def _remove_executor(self, event: events.ExecutorRemoved) -> None:
        executor = self.executors[event.executor_id]
        executor.removed = event.reason
        self.cores -= executor.cores
        for blocks in self.blocks.values():
            for key in [key for key in blocks if key[1] == event.executor_id]:
                del blocks[key]
