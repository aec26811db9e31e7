"""PySpark's polling view of jobs, stages and executors."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from colspark.backends import Driver
    from colspark.scheduler.status import ApplicationStatus, ExecutorStatus


class SparkJobInfo(NamedTuple):
    jobId: int
    stageIds: list[int]
    # "RUNNING", "SUCCEEDED" or "FAILED".
    status: str


class SparkStageInfo(NamedTuple):
    stageId: int
    currentAttemptId: int
    name: str
    numTasks: int
    numActiveTasks: int
    numCompletedTasks: int
    numFailedTasks: int


class SparkExecutorInfo(NamedTuple):
    """Cached bytes count as `cacheSize` and as used on the heap. The port and the other sizes are zero."""

    host: str
    port: int
    cacheSize: int
    numRunningTasks: int
    usedOnHeapStorageMemory: int
    usedOffHeapStorageMemory: int
    totalOnHeapStorageMemory: int
    totalOffHeapStorageMemory: int


class StatusTracker:
    """Made by `SparkContext.statusTracker`. It forgets jobs older than `spark.ui.retainedJobs`."""

    def __init__(self, driver: Driver) -> None:
        self._read = driver.status

    def getJobIdsForGroup(self, jobGroup: str | None = None) -> list[int]:
        """The jobs of a group, or those of none, newest first.

        >>> sc.statusTracker().getJobIdsForGroup("no such group")
        []
        """
        ids = self._read(lambda status: [job.job_id for job in status.jobs.values() if job.group == jobGroup])
        return sorted(ids, reverse=True)

    def getActiveJobsIds(self) -> list[int]:
        """The jobs that have not ended, oldest first.

        >>> sc.statusTracker().getActiveJobsIds()
        []
        """
        return sorted(
            self._read(lambda s: [job.job_id for job in s.jobs.values() if job.status == "RUNNING"])
        )

    def getActiveStageIds(self) -> list[int]:
        """The stages that are running, in order.

        >>> sc.statusTracker().getActiveStageIds()
        []
        """
        return sorted(
            self._read(lambda s: [stage.stage_id for stage in s.stages.values() if stage.is_active])
        )

    def getJobInfo(self, jobId: int) -> SparkJobInfo | None:
        """How a job stands, or None if it is unknown.

        >>> job = sc.range(9).distinct().countAsync()
        >>> job.result(), len(sc.statusTracker().getJobInfo(job.jobId).stageIds)
        (9, 2)
        """

        def read(status: ApplicationStatus) -> SparkJobInfo | None:
            job = status.jobs.get(jobId)
            return None if job is None else SparkJobInfo(jobId, list(job.stage_ids), job.status)

        return self._read(read)

    def getStageInfo(self, stageId: int) -> SparkStageInfo | None:
        """How the latest attempt at a stage stands, or None if it is unknown.

        >>> job, tracker = sc.range(9, numSlices=3).countAsync(), sc.statusTracker()
        >>> job.result(), tracker.getStageInfo(tracker.getJobInfo(job.jobId).stageIds[0]).numCompletedTasks
        (9, 3)
        """

        def read(status: ApplicationStatus) -> SparkStageInfo | None:
            if (stage := status.stages.get(stageId)) is None:
                return None
            tasks = stage.num_tasks, stage.active_tasks, stage.completed_tasks, stage.failed_tasks
            return SparkStageInfo(stageId, stage.attempt, stage.name, *tasks)

        return self._read(read)

    def getExecutorInfos(self) -> list[SparkExecutorInfo]:
        """How each executor stands.

        >>> [executor.host for executor in sc.statusTracker().getExecutorInfos()]
        ['localhost']
        """
        return self._read(lambda status: list(map(_executor_info, status.executors.values())))


def _executor_info(executor: ExecutorStatus) -> SparkExecutorInfo:
    cached = sum(executor.blocks.values())
    return SparkExecutorInfo(executor.host, 0, cached, executor.running_tasks, cached, 0, 0, 0)
