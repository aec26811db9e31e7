"""The counts behind `statusTracker`, kept from events."""

from __future__ import annotations

from collections import Counter, deque
from dataclasses import dataclass, field

from colspark.core import events


@dataclass(slots=True)
class JobStatus:
    job_id: int
    # An ordered set.
    stage_ids: dict[int, None]
    group: str | None
    # "RUNNING", "SUCCEEDED" or "FAILED"; a cancelled job has failed.
    status: str = "RUNNING"


@dataclass(slots=True)
class StageStatus:
    """The latest attempt at a stage."""

    stage_id: int
    attempt: int
    name: str
    num_tasks: int
    is_active: bool = False
    active_tasks: int = 0
    completed_tasks: int = 0
    failed_tasks: int = 0


@dataclass(eq=False, slots=True)
class ExecutorStatus:
    host: str
    cores: int
    running_tasks: int = 0
    # The bytes of each block that it holds in memory, by node id and partition.
    blocks: dict[tuple[int, int], int] = field(default_factory=dict)


class ApplicationStatus:
    """Running jobs and the latest finished ones, with their stages, and the executors; each by id."""

    def __init__(self, retained_jobs: int) -> None:
        self.jobs: dict[int, JobStatus] = {}
        self.stages: dict[int, StageStatus] = {}
        self.executors: dict[str, ExecutorStatus] = {}
        self._retained_jobs = retained_jobs
        self._finished_jobs: deque[int] = deque()
        # The executor and partition of each node's blocks in memory.
        self._holders: dict[int, set[tuple[ExecutorStatus, int]]] = {}
        # How many jobs and open attempts hold each stage.
        self._stage_uses: Counter[int] = Counter()

    def record(self, event: events.Event) -> None:
        match event:
            case events.TaskStarted():
                self.executors[event.executor_id].running_tasks += 1
                if stage := self._attempt_of(event):
                    stage.active_tasks += 1
            case events.TaskEnded():
                self.executors[event.started.executor_id].running_tasks -= 1
                if stage := self._attempt_of(event.started):
                    stage.active_tasks -= 1
                    stage.completed_tasks += event.outcome == "succeeded"
                    stage.failed_tasks += event.outcome in ("failed", "fetch_failed", "lost")
            case events.StageSubmitted():
                self._submit_stage(event)
            case events.StageEnded():
                self.stages[event.stage_id].is_active = False
                self._release_stage(event.stage_id)
            case events.JobStarted():
                self._start_job(event)
            case events.JobEnded():
                self._end_job(event)
            case events.BlockUpdated():
                self._update_block(event)
            case events.NodeUnpersisted():
                for executor, partition in self._holders.pop(event.node_id, ()):
                    del executor.blocks[event.node_id, partition]
            case events.ExecutorAdded():
                self.executors[event.executor_id] = ExecutorStatus(event.host, event.cores)
            case events.ExecutorRemoved():
                del self.executors[event.executor_id]

    def _update_block(self, event: events.BlockUpdated) -> None:
        executor, holders = self.executors[event.executor_id], self._holders.setdefault(event.node_id, set())
        if event.place == "memory":
            executor.blocks[event.node_id, event.partition] = event.nbytes
            holders.add((executor, event.partition))
        else:
            executor.blocks.pop((event.node_id, event.partition), None)
            holders.discard((executor, event.partition))

    def _attempt_of(self, task: events.TaskStarted) -> StageStatus | None:
        stage = self.stages.get(task.stage_id)
        return stage if stage is not None and stage.attempt == task.stage_attempt else None

    def _submit_stage(self, event: events.StageSubmitted) -> None:
        info = event.stage
        self.stages[info.id] = StageStatus(info.id, event.attempt, info.name, event.num_tasks, is_active=True)
        self._stage_uses[info.id] += 1
        job = self.jobs.get(event.job_id)
        if job is not None and info.id not in job.stage_ids:
            job.stage_ids[info.id] = None
            self._stage_uses[info.id] += 1

    def _start_job(self, event: events.JobStarted) -> None:
        stage_ids = dict.fromkeys(info.id for info in event.stages)
        self.jobs[event.job_id] = JobStatus(event.job_id, stage_ids, event.group)
        for info in event.stages:
            self._stage_uses[info.id] += 1
            self.stages.setdefault(info.id, StageStatus(info.id, 0, info.name, info.num_tasks))

    def _end_job(self, event: events.JobEnded) -> None:
        self.jobs[event.job_id].status = "SUCCEEDED" if event.outcome == "succeeded" else "FAILED"
        self._finished_jobs.append(event.job_id)
        if len(self._finished_jobs) > self._retained_jobs:
            for stage_id in self.jobs.pop(self._finished_jobs.popleft()).stage_ids:
                self._release_stage(stage_id)

    def _release_stage(self, stage_id: int) -> None:
        self._stage_uses[stage_id] -= 1
        if not self._stage_uses[stage_id]:
            del self._stage_uses[stage_id], self.stages[stage_id]
