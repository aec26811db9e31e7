"""What the driver needs of a place that runs tasks."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, Protocol

from colspark.core.errors import FetchFailed
from colspark.executor.added_files import FileKind
from colspark.executor.executor import Executor
from colspark.executor.task import TaskResult
from colspark.scheduler import messages
from colspark.scheduler.commands import Command
from colspark.scheduler.scheduler import Capacity
from colspark.scheduler.task_set import TaskSet

log = logging.getLogger("colspark")

# Runs the scheduler on the calling thread. It must not be called from inside a backend's methods.
Post = Callable[[messages.Message], None]
Stored = Literal["shuffle", "blocks"]


class Backend(Protocol):
    capacity: Capacity

    def start(self, post: Post) -> None:
        """Register the executors that exist now, and from then on report whatever happens."""

    def prepare(self, task_set: TaskSet) -> Any:
        """The payload of a task set. The scheduler waits for this."""

    def execute(self, command: Command) -> None:
        """Begin to carry out a command about tasks or executors. The scheduler waits for this too."""

    def remove(self, what: Stored, owner_id: int, is_urgent: bool) -> threading.Event:
        """Begin to remove a shuffle's files or a node's blocks. The event is set when they are gone.

        An urgent removal is over before any later task starts, since that task may store them anew.
        """

    def add_file(self, name: str, path: Path, kind: FileKind) -> None: ...

    def stop(self) -> None: ...


def remove_stored(executor: Executor, what: Stored, owner_id: int) -> None:
    try:
        (executor.remove_shuffle if what == "shuffle" else executor.remove_blocks)(owner_id)
    except OSError as error:
        log.warning("Could not remove temporary files: %s", error)


def finished(task_id: int, result: TaskResult) -> messages.TaskFinished:
    """An executor's report, in the scheduler's terms."""
    failure = result.failure
    outcome: messages.Outcome
    if failure is None:
        outcome = messages.Succeeded(result.value, result.accumulator_updates)
    elif failure.kind == "killed":
        outcome = messages.Killed()
    elif isinstance(cause := failure.cause(), FetchFailed):
        outcome = cause
    else:
        outcome = messages.Failed(failure.describe(), cause)
    return messages.TaskFinished(task_id, outcome, result.metrics, result.block_updates)
