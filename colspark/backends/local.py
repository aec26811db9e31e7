"""`local[N]`: one executor, on threads of the driver's own process."""

from __future__ import annotations

import queue
import threading
from functools import partial
from pathlib import Path
from typing import Any

from colspark.backends.backend import Post, Stored, finished, remove_stored
from colspark.backends.runner import TaskRunner
from colspark.core.errors import ColsparkError
from colspark.core.settings import Settings
from colspark.executor.added_files import FileKind
from colspark.executor.executor import Executor
from colspark.executor.task import Task
from colspark.plan.stage import StagePlan
from colspark.scheduler import commands, messages
from colspark.scheduler.scheduler import Capacity
from colspark.scheduler.task_set import TaskSet

EXECUTOR_ID = "driver"


class LocalBackend:
    """It is its executor's `Peers` too, of which only the barrier has any use here."""

    def __init__(self, settings: Settings, cores: int) -> None:
        cpus = settings["spark.task.cpus"]
        if cpus > cores:
            raise ValueError(
                f"Each task needs {cpus} cores (spark.task.cpus), but the master "
                f"{settings['spark.master']!r} has only {cores}, so no task could ever run."
            )
        self.capacity = Capacity(is_local=True, most_slots=cores // cpus)
        self._cores = cores
        self._executor = Executor(EXECUTOR_ID, cores, settings, self)
        # Deleting a large shuffle takes a while, which the next job should not have to wait.
        self._removals: queue.SimpleQueue[tuple[Stored, int, threading.Event] | None] = queue.SimpleQueue()
        self._cleaner = threading.Thread(target=self._clean, name="colspark-cleaner", daemon=True)

    def start(self, post: Post) -> None:
        self._runner = TaskRunner(
            lambda task_id, result: post(finished(task_id, result)),
            lambda task_id, message: post(messages.BarrierReached(task_id, message)),
        )
        self._cleaner.start()
        post(messages.ExecutorRegistered(EXECUTOR_ID, "localhost", self._cores))

    def prepare(self, task_set: TaskSet) -> StagePlan:
        return task_set.stage.plan()

    def execute(self, command: commands.Command) -> None:
        match command:
            case commands.Launch(task):
                task_set, started = task.task_set, task.started
                work = Task(
                    task.id,
                    started.stage_id,
                    started.stage_attempt,
                    task.partition,
                    started.attempt,
                    task_set.payload,
                    task_set.map_outputs,
                    command.blocks,
                    task_set.stage.job.properties,
                    task_set.hosts,
                )
                self._runner.launch(task.id, partial(self._executor.run, work))
            case commands.Kill(task):
                self._runner.kill(task.id, task.kill_reason or "")
            case commands.AnswerBarrier(task, answer):
                self._runner.answer_barrier(task.id, answer)

    def remove(self, what: Stored, owner_id: int, is_urgent: bool) -> threading.Event:
        done = threading.Event()
        if is_urgent:
            self._remove_now(what, owner_id, done)
        else:
            self._removals.put((what, owner_id, done))
        return done

    def add_file(self, name: str, path: Path, kind: FileKind) -> None:
        self._executor.add_file(name, path, kind)

    def stop(self) -> None:
        self._runner.stop()
        self._removals.put(None)
        self._cleaner.join()
        self._executor.stop()

    def all_gather(self, task: Task, message: str) -> list[str]:
        return self._runner.all_gather(task, message)

    def fetch_shuffle(self, executor: str, request: Any) -> Any:
        raise ColsparkError(f"There is no executor {executor} under a local master.")

    def fetch_block(self, executor: str, block: Any) -> Any:
        raise ColsparkError(f"There is no executor {executor} under a local master.")

    def _clean(self) -> None:
        for removal in iter(self._removals.get, None):
            self._remove_now(*removal)

    def _remove_now(self, what: Stored, owner_id: int, done: threading.Event) -> None:
        remove_stored(self._executor, what, owner_id)
        done.set()
