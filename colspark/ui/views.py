"""The page's data, without secrets. `now` is None for an application that is no longer running."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from colspark.core.events import StageInfo
from colspark.core.metrics import COUNTERS, TaskMetrics
from colspark.ui import diagnosis, snapshot
from colspark.ui.history import TASK_FIELDS, TASK_OUTCOMES, History, JobRecord, StageRun
from colspark.ui.redaction import redact, redact_settings
from colspark.ui.snapshot import RunSnapshot

View = dict[str, Any]

# A stage may have thousands of steps. Past this many, only the ends and the refused ones are listed.
MAX_STEPS = 24
MAX_PLAN_LINES = 100


def everything(history: History) -> dict[str, View | None]:
    """All the views of an application that is no longer running, by their routes."""
    routes = {f"jobs/{job_id}": job(history, job_id, now=None) for job_id in list(history.jobs)}
    return routes | {"application": application(history, now=None)}


def application(history: History, now: float | None) -> View:
    with history.lock:
        app = history.application
        view = {
            "id": app.app_id if app else "",
            "name": app.name if app else "",
            "master": app.master if app else "",
            "settings": redact_settings(app.settings) if app else {},
            "state": "ended" if history.has_ended else "cut short" if now is None else "running",
            "cores": history.cores,
            "jobs": [_summary(history, job, now) for job in history.jobs.values()],
            "forgotten_jobs": history.forgotten_jobs,
            "executors": [{"id": name, **vars(executor)} for name, executor in history.executors.items()],
            "cached": _cached(history),
        }
    return redact(view)


def job(history: History, job_id: int, now: float | None) -> View | None:
    """None if there is no such job, or it has been forgotten."""
    with history.lock:
        record = history.jobs.get(job_id)
        if record is None:
            return None
        view = _summary(history, record, now) | {"executors": list(history.executors)}
        taken = snapshot.take(history, record, now or history.last_time)
    started = taken.started
    stages = {stage.id: stage for stage in (*started.stages, *(run.stage for run in taken.runs))}
    runs: dict[int, list[RunSnapshot]] = {stage_id: [] for stage_id in stages}
    for run in taken.runs:
        runs[run.stage.id].append(run)
    view |= {
        "failure": record.ended and record.ended.failure,
        "group": started.group,
        "tags": started.tags,
        "pool": started.pool,
        "slots": taken.slots,
        "split": diagnosis.time_split(taken),
        "findings": [asdict(finding) for finding in diagnosis.findings(taken)],
        "stages": [
            _stage(stage, runs[stage.id], stage.id in started.skipped, view, history.names)
            for stage in stages.values()
        ],
        "task_fields": TASK_FIELDS,
        "task_outcomes": TASK_OUTCOMES,
    }
    return redact(view)


def _summary(history: History, job: JobRecord, now: float | None) -> View:
    started, ended = job.started, job.ended
    return (_job_progress(job) if ended is None else {}) | {
        "id": started.job_id,
        "name": started.name,
        "call_site": started.call_site,
        "description": started.description,
        "state": ended.outcome if ended else "unfinished" if now is None else "running",
        "started": started.time,
        "seconds": max((ended.time if ended else now or history.last_time) - started.time, 0),
        # Killed tasks may end after their job; the page asks again when this changes.
        "ended_tasks": sum(len(run.tasks) for run in job.runs) // len(TASK_FIELDS),
    }


def _job_progress(job: JobRecord) -> View:
    stages = {stage.id: stage for stage in job.started.stages if stage.id not in job.started.skipped}
    runs: dict[int, list[StageRun]] = {stage_id: [] for stage_id in stages}
    for run in job.runs:
        stages[run.stage.id] = run.stage
        runs.setdefault(run.stage.id, []).append(run)
    parts = [_progress(stage, runs[stage.id]) for stage in stages.values()]
    return {name: sum(part[name] for part in parts) for name in ("done", "tasks")}


def _progress(stage: StageInfo, runs: Sequence[StageRun | RunSnapshot]) -> dict[str, int]:
    """Each attempt at a stage runs only the tasks that are still missing."""
    if not runs:
        return {"done": 0, "tasks": stage.num_tasks}
    tasks = max(run.num_tasks for run in runs)
    return {"done": tasks - max(runs[-1].num_tasks - runs[-1].succeeded, 0), "tasks": tasks}


def _cached(history: History) -> list[View]:
    if not history.blocks:
        return []
    stages = (stage for job in history.jobs.values() for stage in job.started.stages)
    nodes = {node.id: node for stage in stages for node in stage.nodes if node.storage_level}
    return [
        {
            "id": node_id,
            "name": history.names.get(node_id),
            "origin": f"{node.name} at {node.call_site}" if (node := nodes.get(node_id)) else "",
            "level": node and node.storage_level,
            "partitions": node and node.num_partitions,
            "cached": len({partition for partition, _ in blocks}),
            "memory": sum(block.nbytes for block in blocks.values() if block.place == "memory"),
            "disk": sum(block.nbytes for block in blocks.values() if block.place == "disk"),
        }
        for node_id, blocks in history.blocks.items()
        if blocks
    ]


def _stage(
    stage: StageInfo, runs: list[RunSnapshot], is_skipped: bool, job: View, names: dict[int, str]
) -> View:
    metrics, failures = TaskMetrics(), dict[str, int]()
    for run in runs:
        metrics.add(run.metrics)
        for message, count in run.failures.items():
            failures[message] = failures.get(message, 0) + count
    state = runs[-1].state if runs else "skipped" if is_skipped else "waiting"
    if job["state"] != "running":
        state = {"running": "unfinished", "waiting": "not run"}.get(state, state)
    if state == "failed" and job["state"] == "cancelled":
        state = "cancelled"
    times = np.concatenate([[], *(snapshot.durations(run.tasks_that("succeeded")) for run in runs)])
    return {
        "id": stage.id,
        "name": stage.name,
        "parents": stage.parents,
        "state": state,
        "is_barrier": stage.is_barrier,
        "seconds": sum(run.end - run.start for run in runs),
        **_progress(stage, runs),
        "median": float(np.median(times)) if len(times) else None,
        "slowest": float(times.max()) if len(times) else None,
        "metrics": {name: np.asarray(getattr(metrics, name)).item() for name in COUNTERS},
        "plan": [asdict(line) for line in metrics.plan[:MAX_PLAN_LINES]],
        "steps": _shorten(_steps(stage, metrics, names)),
        "failures": list(failures.items()),
        "runs": [
            {
                "attempt": r.attempt,
                "start": r.start,
                "end": r.end,
                "tasks": r.tasks.tobytes(),
            }
            for r in runs
        ],
    }


def _steps(stage: StageInfo, metrics: TaskMetrics, names: dict[int, str]) -> list[View]:
    """A node without steps, such as a source or a join, counts as one."""
    steps: dict[tuple[int, int], View] = {}
    for node in stage.nodes:
        for index, name in enumerate(node.steps or (node.name,)):
            steps[node.id, index] = {"name": name}
        steps[node.id, index] |= {
            "call_site": node.call_site,
            "storage_level": node.storage_level,
            "rdd_name": names.get(node.id),
        }
    combines = {node.name: (node.id, 0) for node in stage.nodes if node.operation == "Combine"}
    for key, counted in metrics.steps.items():
        # Combining is counted once a stage, under no node. It comes last if it ends in the stage's shuffle.
        if key not in steps and not stage.name.startswith(f"{counted.name} "):
            key = combines.get(counted.name, key)
        steps.setdefault(key, {"name": counted.name}).update(
            compiled=int(counted.rows_compiled),
            stepped_aside=int(counted.rows_stepped_aside),
            interpreted=int(counted.rows_interpreted),
            function=counted.function,
            reason=counted.reason,
        )
    return list(steps.values())


def _shorten(steps: list[View]) -> list[View]:
    if len(steps) <= MAX_STEPS:
        return steps
    third = MAX_STEPS // 3
    refused = [index for index, step in enumerate(steps) if step.get("reason")][:third]
    short: list[View] = []
    previous = -1
    for index in sorted({*range(third), *refused, *range(len(steps) - third, len(steps))}):
        if index > previous + 1:
            short.append({"name": f"… {index - previous - 1:,} more"})
        short.append(steps[index])
        previous = index
    return short
