"""What the end of a task means: a result that counts, a retry, a new stage attempt, or a failed job."""

from __future__ import annotations

from colspark.core.errors import FetchFailed
from colspark.core.metrics import TaskMetrics
from colspark.core.settings import Settings
from colspark.scheduler.commands import DeliverResult, MergeUpdates, Turn
from colspark.scheduler.dag_scheduler import DagScheduler
from colspark.scheduler.messages import Failed, Outcome, Succeeded
from colspark.scheduler.task_scheduler import TaskScheduler
from colspark.scheduler.task_set import RunningTask


class Outcomes:
    def __init__(self, settings: Settings, turn: Turn, tasks: TaskScheduler, dag: DagScheduler) -> None:
        self._max_failures = settings["spark.task.maxFailures"]
        self._turn = turn
        self._tasks = tasks
        self._dag = dag

    def finished(self, task: RunningTask, outcome: Outcome, metrics: TaskMetrics | None) -> None:
        if task.kill_reason is not None:
            # Whatever it reports, its partition is done, in other hands, or wanted no more.
            self._tasks.end(task, "killed", task.kill_reason, metrics)
        elif isinstance(outcome, Succeeded):
            self._tasks.end(task, "succeeded", None, metrics)
            self._succeed(task, outcome)
        elif isinstance(outcome, FetchFailed):
            self._tasks.end(task, "fetch_failed", str(outcome), metrics)
            self._miss_input(task, outcome)
        else:
            failure = outcome if isinstance(outcome, Failed) else Failed("Its executor stopped it.")
            self._tasks.end(task, "failed", failure.text, metrics)
            self._fail(task, failure, counts=True)
        self._dag.release_if_idle(task.task_set)

    def lost(self, task: RunningTask, reason: str, counts: bool) -> None:
        text = f"Executor {task.executor.id} was lost: {reason}"
        self._tasks.end(task, "lost", text, None)
        if task.kill_reason is None:
            self._fail(task, Failed(text), counts)
        self._dag.release_if_idle(task.task_set)

    def _succeed(self, task: RunningTask, outcome: Succeeded) -> None:
        """Every other copy is killed here, so a task that was not killed is the first to finish."""
        stage, partition = task.task_set.stage, task.partition
        shuffle, commands = stage.shuffle, self._turn.commands
        is_first = shuffle is None or partition not in shuffle.counted
        if is_first and outcome.updates:
            commands.append(MergeUpdates(stage.job.id, outcome.updates))
        if shuffle is None:
            del stage.wanted[partition]
            commands.append(DeliverResult(stage.job.id, partition, outcome.value))
        else:
            shuffle.counted.add(partition)
            self._dag.outputs.add(shuffle, partition, outcome.value)
        for task_set in stage.live_sets:
            for copy in task_set.copies.get(partition, ()):
                self._tasks.kill(copy, "another attempt finished first")
        if stage.task_set is not None:
            self._tasks.finish(stage.task_set, partition, self._turn.now - task.started.time)
        if stage.is_done:
            self._dag.complete(stage)

    def _fail(self, task: RunningTask, failure: Failed, counts: bool) -> None:
        task_set, stage = task.task_set, task.task_set.stage
        if not task_set.is_open:
            return
        where = f"Partition {task.partition} of stage {stage.id} ({stage.name}) failed"
        if not failure.may_retry:
            self._dag.abort(stage, f"{where}:\n{failure.text}", failure.cause)
        elif stage.is_barrier:
            self._dag.fail_attempt(stage, f"{where}:\n{failure.text}", failure.cause, counts)
        else:
            failures = task_set.failures.setdefault(task.partition, [])
            if counts:
                failures.append(failure)
            if len(failures) < self._max_failures:
                self._tasks.requeue(task_set, task.partition)
            else:
                times = "" if len(failures) == 1 else f" {len(failures)} times. The first cause"
                self._dag.abort(stage, f"{where}{times}:\n{failures[0].text}", failures[0].cause)

    def _miss_input(self, task: RunningTask, failure: FetchFailed) -> None:
        task_set, stage = task.task_set, task.task_set.stage
        if failure.shuffle_id is None or failure.shuffle_id not in task_set.map_outputs:
            # It was left out because what reads it was cached. That can only go wrong once.
            if task_set.is_open:
                counts, stage.trusts_cache = not stage.trusts_cache, False
                self._dag.fail_attempt(stage, "A cached block and its input were lost.", failure, counts)
            return
        given = task_set.map_outputs[failure.shuffle_id]
        is_repeat = task_set.is_open and stage.failures > 0
        if task_set.is_open:
            self._dag.fail_attempt(stage, str(failure), failure)
        shuffle, index = self._dag.outputs.shuffles[failure.shuffle_id], failure.map_partition
        if index is not None and shuffle.outputs[index] is not given[index]:
            # That output has been dropped or made again since the task was told of it.
            return
        # One damaged file costs one map task. But a stage has too few attempts to find a wiped folder's
        # files one by one, so the second time everything on that executor goes.
        executor_id = failure.executor_id if index is None else given[index].executor
        if index is not None and not is_repeat:
            self._dag.drop_outputs(shuffle, [index], failure.reason)
        elif executor_id is not None:
            self._dag.drop_executor_outputs(executor_id, failure.reason)
