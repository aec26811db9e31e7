"""Why a job is slow: where its cores' time went, and the causes that stand out."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from colspark.ui.history import MOSTLY_PYTHON
from colspark.ui.snapshot import JobSnapshot, RunSnapshot, durations, working_seconds

# A cause is worth naming when it touches this share of the job's time, and at least this long.
MIN_SHARE = 0.05
MIN_SECONDS = 0.01
MAX_FINDINGS = 5
# A task that takes this many times as long as its peers, or reads as many times their rows, stands out.
SKEW = 3
# Below this, the cost of launching a task rivals its work.
TINY_TASK_SECONDS = 0.002
# The first task on each core may take this much longer, as it imports modules or starts a Python worker.
WARM_UP_SECONDS = 1.0
_FAILED = ("failed", "fetch_failed", "lost")


@dataclass(frozen=True)
class Finding:
    # The part of `time_split` that it belongs to, which gives its colour.
    kind: str
    title: str
    advice: str
    # The job's time that it touches, which is more than a remedy would save; None when unknown.
    seconds: float | None
    stage_id: int | None = None
    # The compiler's own words, where it refused a step.
    reasons: tuple[str, ...] = ()


def time_split(job: JobSnapshot) -> dict[str, float]:
    """The seconds of all the job's task slots, by what they did."""
    split = dict.fromkeys(("kernel", "python", "compile", "wasted", "killed", "running"), 0.0)
    for run in job.runs:
        for kind, seconds in _run_split(run).items():
            split[kind] += seconds
    return split | {"idle": max(job.slots * job.seconds - sum(split.values()), 0)}


def findings(job: JobSnapshot) -> list[Finding]:
    """The weightiest first. With nothing amiss, the stage that took longest."""
    split = time_split(job)
    found = list(_of_job(job, split))
    for run in job.runs:
        found += _of_python(job, run)
        found += _of_partitions(job, run, split["idle"])
        found += _of_data(job, run)
    # Compiling happens once, and must not dwarf what every run pays for.
    least = max(MIN_SECONDS, MIN_SHARE * (job.seconds - split["compile"] / job.slots))
    found = [finding for finding in _merge(found) if finding.seconds is None or finding.seconds >= least]
    found.sort(key=lambda finding: -(finding.seconds or 0))
    if not found and job.runs:
        run = max(job.runs, key=lambda run: run.end - run.start)
        title = f"No cause stands out. The longest stage is {run.stage.name}"
        found.append(Finding("kernel", title, "", run.end - run.start, run.stage.id))
    return found[:MAX_FINDINGS]


def _merge(found: list[Finding]) -> list[Finding]:
    """A loop meets the same cause in every round, and no single round may weigh much."""
    groups: dict[tuple[str, tuple[str, ...]], list[Finding]] = {}
    for finding in found:
        groups.setdefault((finding.advice, finding.reasons), []).append(finding)
    merged = []
    for group in groups.values():
        worst = max(group, key=lambda finding: finding.seconds or 0)
        if len(group) > 1:
            title = f"{worst.title}; likewise in {_count(len(group) - 1, 'more stage')}"
            seconds = sum(finding.seconds or 0 for finding in group)
            worst = Finding(worst.kind, title, worst.advice, seconds, worst.stage_id, worst.reasons)
        merged.append(worst)
    return merged


def _run_split(run: RunSnapshot) -> dict[str, float]:
    done = run.tasks_that("succeeded")
    working, in_python = working_seconds(done), (done["flags"].astype(int) & MOSTLY_PYTHON) != 0
    return {
        "kernel": float(working[~in_python].sum()),
        "python": float(working[in_python].sum()),
        "compile": float(durations(done).sum() - working.sum()),
        "wasted": float(durations(run.tasks_that(*_FAILED)).sum()),
        "killed": float(durations(run.tasks_that("killed")).sum()),
        "running": float(durations(run.tasks_that("running")).sum()),
    }


def _elapsed(job: JobSnapshot, run: RunSnapshot, task_seconds: float) -> float:
    """The job's time that some of a stage's task time stands for."""
    return min(task_seconds / max(1, min(job.slots, run.num_tasks)), run.end - run.start)


def _of_job(job: JobSnapshot, split: dict[str, float]) -> Iterator[Finding]:
    # Loading from the cache counts as compiling, but nothing can be done about it. A log that has no plans
    # is from a release that did not tell the two apart.
    compiled = [run for run in job.runs if run.metrics.code_built or not run.metrics.plan]
    yield Finding(
        "compile",
        "Kernels were compiled",
        "They are now cached on disk, so the next run skips this. COLSPARK_CACHE_DIR must outlive the run.",
        sum(_elapsed(job, run, _run_split(run)["compile"]) for run in compiled),
    )
    if failed := sum(len(run.tasks_that(*_FAILED)) for run in job.runs):
        advice = "The errors are listed under their stages."
        yield Finding("wasted", f"{_count(failed, 'task')} failed", advice, split["wasted"] / job.slots)
    if stopped := sum(len(run.tasks_that("killed")) for run in job.runs):
        advice = "The job ended without them, or another copy finished first."
        yield Finding(
            "killed", f"{_count(stopped, 'task')} stopped early", advice, split["killed"] / job.slots
        )
    if job.evictions:
        advice = (
            "They are computed again when needed. Raise colspark.memory, or persist with MEMORY_AND_DISK."
        )
        yield Finding(
            "wasted", f"Lack of memory dropped {_count(job.evictions, 'cached partition')}", advice, None
        )
    advice = "It waited for executors, for other jobs to free their cores, or for the driver."
    yield Finding("idle", "No task of this job was running", advice, _seconds_without_tasks(job))


def _seconds_without_tasks(job: JobSnapshot) -> float:
    if not job.runs:
        return job.seconds
    tasks = np.concatenate([run.tasks for run in job.runs])
    tasks = tasks[np.argsort(tasks["start"])]
    gaps = np.append(tasks["start"], job.seconds) - np.append(0, np.maximum.accumulate(tasks["end"]))
    # Shorter gaps are the price of launching tasks, which another finding covers.
    return float(gaps[gaps > 5 * TINY_TASK_SECONDS].sum())


def _of_python(job: JobSnapshot, run: RunSnapshot) -> Iterator[Finding]:
    metrics, seconds = run.metrics, _elapsed(job, run, _run_split(run)["python"])
    steps = list(metrics.steps.values())
    if metrics.rows_stepped_aside > metrics.rows_interpreted:
        share = metrics.rows_stepped_aside / (metrics.rows_compiled + metrics.rows_stepped_aside)
        title = f"{_count(metrics.rows_stepped_aside, 'row')} ({share:.0%}) stepped aside to Python"
        advice = (
            "A kernel hands over each row that it cannot do exactly: overflow, an exception, a rare type."
        )
        yield Finding("python", title, advice, seconds, run.stage.id)
    elif metrics.rows_interpreted:
        refused = [step for step in steps if step.reason and step.rows_interpreted]
        slow = refused or [step for step in steps if step.rows_interpreted]
        names = ", ".join(list(dict.fromkeys(step.name for step in slow))[:3]) or "The stage"
        rows = max((step.rows_interpreted for step in slow), default=metrics.rows_interpreted)
        if job.settings.get("colspark.compile") == "never":
            advice = 'colspark.compile is set to "never".'
        elif refused:
            advice = (
                "Rewrite it with constructs that compile, or filter rows before it. explain() shows the plan."
            )
        else:
            advice = "The input was too small to be worth compiling, or its rows are opaque objects."
        reasons = tuple(dict.fromkeys(step.reason for step in refused if step.reason))[:3]
        title = f"{names} ran in Python, on {_count(rows, 'row')}"
        yield Finding("python", title, advice, seconds, run.stage.id, reasons)
    elif metrics.worker_seconds:
        advice = "Its keys or rows are of types that kernels do not take, or its functions did not compile."
        yield Finding("python", f"{run.stage.name} ran in Python workers", advice, seconds, run.stage.id)


def _of_partitions(job: JobSnapshot, run: RunSnapshot, idle_seconds: float) -> Iterator[Finding]:
    done = run.tasks_that("succeeded")
    if not len(done):
        return
    working = working_seconds(done)
    slowest = int(working.argmax())
    # Neither few nor uneven partitions cost anything while other stages keep the cores busy.
    longest = min(float(working[slowest]), idle_seconds)
    if run.stage.num_tasks < job.slots:
        title = f"Only {_count(run.stage.num_tasks, 'partition')} for {job.slots} cores"
        advice = "Ask for more with numSlices, minPartitions or numPartitions, or call repartition."
        yield Finding("idle", title, advice, longest, run.stage.id)
    elif len(done) > 20 * job.slots and working.mean() < TINY_TASK_SECONDS:
        title = f"{len(done):,} tasks of {working.mean() * 1000:.2f} ms on average"
        advice = "Launching such a task costs about as much as its work. Use fewer partitions, or coalesce."
        yield Finding("idle", title, advice, run.end - run.start, run.stage.id)
    elif len(done) > 1:
        # The largest partition comes first, or a task that was slow by chance could hide it.
        suspects = int(np.maximum(done["rows"], done["produced"]).argmax()), slowest
        if finding := next(filter(None, (_of_straggler(job, run, done, index) for index in suspects)), None):
            yield replace(finding, seconds=min(finding.seconds or 0, idle_seconds))


def _of_straggler(job: JobSnapshot, run: RunSnapshot, done: np.ndarray, index: int) -> Finding | None:
    task, others = done[index], np.delete(done, index)
    seconds, usual = float(working_seconds(done)[index]), float(np.median(working_seconds(others)))
    if seconds <= SKEW * usual:
        return None
    title = f"Partition {task['partition']:.0f} took {seconds / max(usual, 1e-4):,.0f} times as long as usual"
    usual_rows, usual_produced = np.median(others["rows"]), np.median(others["produced"])
    if task["rows"] > SKEW * usual_rows:
        title += f", with {task['rows']:,.0f} rows against {usual_rows:,.0f}"
        advice = "The rows are skewed. Repartition, or give a heavy key several sub-keys."
    elif task["produced"] > SKEW * usual_produced:
        title += f", as it produced {task['produced']:,.0f} rows against {usual_produced:,.0f}"
        advice = (
            "The output is skewed, as when a key is frequent on both sides of a join. "
            "Reduce one side first, or give that key several sub-keys."
        )
    elif seconds - usual < WARM_UP_SECONDS and (others["start"] < task["start"]).sum() < job.slots:
        return None
    else:
        advice = "It read and produced no more rows than usual: they cost more, or its executor was slow."
    return Finding("idle", title, advice, seconds - usual, run.stage.id)


def _of_data(job: JobSnapshot, run: RunSnapshot) -> Iterator[Finding]:
    if run.metrics.fetch_wait_seconds:
        advice = "Move less: filter, drop fields or reduce before the shuffle."
        seconds = _elapsed(job, run, run.metrics.fetch_wait_seconds)
        yield Finding("idle", "Tasks waited for data from other executors", advice, seconds, run.stage.id)
    if run.metrics.spill_bytes:
        title = f"{run.metrics.spill_bytes / 2**20:,.1f} MiB spilled to disk"
        advice = "Raise colspark.memory, or use more partitions so that each fits."
        seconds = _elapsed(job, run, float(working_seconds(run.tasks_that("succeeded")).sum()))
        yield Finding("wasted", title, advice, seconds, run.stage.id)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
