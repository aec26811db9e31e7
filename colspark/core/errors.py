"""The exceptions that colspark raises."""

from __future__ import annotations


class ColsparkError(Exception):
    """The base of every exception of colspark's own."""

    # With the layout of `Exception`, it can be made the base of the PySpark client's exceptions too.
    __slots__ = ()


class PythonException(ColsparkError):
    """PySpark's name for what a failed job raises."""


class JobFailed(PythonException):
    """A job failed or was cancelled. When a task raised, that exception is the `__cause__`."""


class NotCompiled(ColsparkError):
    """A function could not be compiled although `colspark.compile` is "require"."""


class TaskKilled(ColsparkError):
    """The task was told to stop."""


class WorkerDied(ColsparkError):
    """The Python worker process of a task ended before the task did."""


class DiskFull(ColsparkError):
    """There is no room for temporary files."""


class DamagedFile(ColsparkError):
    """A file of colspark's own is cut short or altered."""


class FetchFailed(ColsparkError):
    """Shuffle output is missing, damaged or out of reach, so that its map task must run again.

    `map_partition` and `executor_id` are None when the task was never told where the output is, because it
    was meant to read a cached block instead. Its result then reports that block as dropped.
    `shuffle_id` is None too when what the task lacks is the lineage behind that block.
    """

    def __init__(
        self, shuffle_id: int | None, map_partition: int | None, executor_id: str | None, reason: str
    ) -> None:
        super().__init__(shuffle_id, map_partition, executor_id, reason)
        self.shuffle_id = shuffle_id
        self.map_partition = map_partition
        self.executor_id = executor_id
        self.reason = reason

    def __str__(self) -> str:
        if self.shuffle_id is None:
            return f"Could not read a cached block: {self.reason}"
        part = "" if self.map_partition is None else f" from map partition {self.map_partition}"
        return f"Could not read the output of shuffle {self.shuffle_id}{part}: {self.reason}"


class NewerFormat(ColsparkError):
    """The file was written by a later release."""
