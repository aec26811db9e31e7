"""A job at one moment, copied out of the history so that it can be studied without the lock."""

from __future__ import annotations

import copy
from dataclasses import dataclass

import numpy as np

from colspark.core.events import JobStarted, StageInfo
from colspark.core.metrics import TaskMetrics
from colspark.ui.history import TASK_FIELDS, TASK_OUTCOMES, History, JobRecord, StageRun

_TASK = np.dtype([(name, "<f4") for name in TASK_FIELDS])


@dataclass(frozen=True)
class RunSnapshot:
    """One attempt at a stage. Times are seconds from the job's start."""

    stage: StageInfo
    attempt: int
    num_tasks: int
    succeeded: int
    start: float
    end: float
    # "succeeded", "failed" or "running".
    state: str
    metrics: TaskMetrics
    failures: dict[str, int]
    # One record of `TASK_FIELDS` per task; those that still run end now.
    tasks: np.ndarray

    def tasks_that(self, *outcomes: str) -> np.ndarray:
        return self.tasks[np.isin(self.tasks["outcome"], [TASK_OUTCOMES.index(name) for name in outcomes])]


@dataclass(frozen=True)
class JobSnapshot:
    started: JobStarted
    seconds: float
    # How many tasks could run at once.
    slots: int
    evictions: int
    settings: dict[str, str]
    runs: list[RunSnapshot]


def take(history: History, job: JobRecord, now: float) -> JobSnapshot:
    """The caller holds the history's lock."""
    origin, end = job.started.time, job.ended.time if job.ended else now
    settings = history.application.settings if history.application else {}
    cpus = settings.get("spark.task.cpus", "")
    slots = max(1, job.cores // max(1, int(cpus) if cpus.isdecimal() else 1))
    runs = [_take_run(history, run, origin, end) for run in job.runs]
    return JobSnapshot(job.started, max(end - origin, 1e-6), slots, job.evictions, settings, runs)


def _take_run(history: History, run: StageRun, origin: float, now: float) -> RunSnapshot:
    values = run.tasks[:]
    for task in run.running.values():
        values.extend(history.task_row(run, task, now, "running", None))
    tasks = np.array(values, "<f4").view(_TASK)
    start = run.submitted - origin
    for name in ("start", "end"):
        # A stage that it shares with another job may begin before this one, or outlast it.
        tasks[name] = np.clip(tasks[name] + start, 0, max(now - origin, 0))
    return RunSnapshot(
        run.stage,
        run.attempt,
        run.num_tasks,
        run.succeeded,
        max(start, 0),
        max(min(run.ended or now, now) - origin, start, 0),
        "running" if run.ended is None else "failed" if run.failure else "succeeded",
        copy.deepcopy(run.metrics),
        dict(run.failures),
        tasks,
    )


def durations(tasks: np.ndarray) -> np.ndarray:
    return tasks["end"].astype(float) - tasks["start"]


def working_seconds(tasks: np.ndarray) -> np.ndarray:
    """Each task's time, less what it spent compiling."""
    return np.maximum(durations(tasks) - tasks["compile"], 0)
