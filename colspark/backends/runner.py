"""The threads on which one executor's tasks run."""

from __future__ import annotations

import queue
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from colspark.core.failure import Failure
from colspark.executor.task import Task, TaskResult
from colspark.native import turns
from colspark.runtime.cancel import Cancel

# Killed tasks get this long to clean up before the executor is stopped under them.
STOP_SECONDS = 2.0


class _Controls(NamedTuple):
    run: Callable[[Cancel], TaskResult]
    cancel: Cancel
    # The answers to its barrier calls. None wakes it to see that it was killed.
    answers: queue.SimpleQueue[list[str] | str | None]


class TaskRunner:
    """Runs every task that it is given at once: it is the scheduler that keeps to the slots.

    A thread reports its result and then takes the next task, so a busy slot needs no hand-off.
    """

    def __init__(
        self,
        report: Callable[[int, TaskResult], None],
        reach_barrier: Callable[[int, str], None],
    ) -> None:
        self._report = report
        self._reach_barrier = reach_barrier
        self._queue: queue.SimpleQueue[int | None] = queue.SimpleQueue()
        self._running: dict[int, _Controls] = {}
        self._threads: list[threading.Thread] = []

    def launch(self, task_id: int, run: Callable[[Cancel], TaskResult]) -> None:
        self._running[task_id] = _Controls(run, Cancel(), queue.SimpleQueue())
        self._queue.put(task_id)
        if len(self._running) > len(self._threads):
            name = f"colspark-task-{len(self._threads)}"
            self._threads.append(threading.Thread(target=self._work, name=name, daemon=True))
            self._threads[-1].start()

    def kill(self, task_id: int, reason: str) -> None:
        if controls := self._running.get(task_id):
            controls.cancel.set(f"The task was stopped: {reason}.")
            controls.answers.put(None)

    def answer_barrier(self, task_id: int, answer: list[str] | str) -> None:
        if controls := self._running.get(task_id):
            controls.answers.put(answer)

    def all_gather(self, task: Task, message: str) -> list[str]:
        controls = self._running[task.attempt_id]
        controls.cancel.check()
        self._reach_barrier(task.attempt_id, message)
        answer = controls.answers.get()
        controls.cancel.check()
        if not isinstance(answer, list):
            raise RuntimeError(answer)
        return list(answer)

    def stop(self) -> None:
        for task_id in list(self._running):
            self.kill(task_id, "its executor is stopping")
        for _ in self._threads:
            self._queue.put(None)
        deadline = time.monotonic() + STOP_SECONDS
        for thread in self._threads:
            if thread is not threading.current_thread():
                thread.join(max(0, deadline - time.monotonic()))

    def _work(self) -> None:
        # Each task has a call of its own, so that an idle thread keeps none of its data alive.
        while self._run_next():
            pass

    def _run_next(self) -> bool:
        if self._queue.empty():
            turns.note_turn(False)
        task_id = self._queue.get()
        turns.note_turn(True)
        if task_id is None:
            return False
        controls = self._running[task_id]
        try:
            result = controls.run(controls.cancel)
        except BaseException as error:
            result = TaskResult(failure=Failure.of(error))
        del self._running[task_id], controls
        self._report(task_id, result)
        return True
