"""Which task the calling code runs in, if any."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from colspark.core.metrics import TaskMetrics

if TYPE_CHECKING:
    from colspark.core.task_context import TaskContext
    from colspark.core.world.classes import Version


@dataclass(slots=True)
class TaskScope:
    context: TaskContext
    metrics: TaskMetrics
    # Whether its executor runs fewer tasks than it could.
    has_idle_slot: Callable[[], bool] = lambda: False
    # What the task has added to each accumulator, by id.
    updates: dict[int, Any] = field(default_factory=dict)
    # True while rows are computed for a second time, so that accumulators do not count them again.
    is_replaying: bool = False
    # The classes that the task's closures have brought, by id.
    classes: dict[str, Version] = field(default_factory=dict)
    # These two serve error messages. The files that the task has begun to read, in order.
    input_files: list[str] = field(default_factory=list)
    # For each run of steps that gets only some fields, its latest chunk: whole, and cut down to those.
    projections: dict[object, tuple[Any, Any]] = field(default_factory=dict)


class _ThreadScope(threading.local):
    scope: TaskScope | None = None


_thread = _ThreadScope()
_process: TaskScope | None = None


def current() -> TaskScope | None:
    return _process or _thread.scope


def note_input_file(file: object) -> None:
    """A reader is about to give the current task, if there is one, the rows of this file."""
    if (task := current()) and task.input_files[-1:] != [str(file)]:
        task.input_files.append(str(file))


def is_worker() -> bool:
    """Whether this process is a Python worker at work on a task."""
    return _process is not None


def set_for_thread(scope: TaskScope | None) -> None:
    _thread.scope = scope


def set_for_process(scope: TaskScope | None) -> None:
    """For a Python worker, where threads that the user's code starts belong to the task too."""
    global _process
    _process = scope
