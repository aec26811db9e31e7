"""The results of running jobs, on their way to their futures."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from concurrent.futures import InvalidStateError
from typing import Any

from colspark.backends.future import JobFuture
from colspark.core.errors import JobFailed


class JobResults:
    def __init__(
        self, future: JobFuture, partitions: Sequence[int], on_result: Callable[[int, Any], None] | None
    ) -> None:
        self.future = future
        self._values: list[Any] = [None] * len(partitions)
        # A job may ask for a partition twice; it is computed once.
        self._indices: dict[int, list[int]] = {}
        for index, partition in enumerate(partitions):
            self._indices.setdefault(partition, []).append(index)
        self._on_result = on_result
        self._error: JobFailed | None = None

    def deliver(self, partition: int, value: Any) -> None:
        for index in self._indices[partition]:
            self._values[index] = value
            if self._on_result is not None:
                self._on_result(index, value)

    def fail(self, text: str, cause: BaseException | None) -> None:
        """Only the first failure is kept."""
        if self._error is None:
            self._error = JobFailed(text)
            self._error.__cause__ = cause

    def resolve(self) -> None:
        """This runs the future's callbacks, so no lock may be held."""
        # The future may have been cancelled meanwhile.
        with contextlib.suppress(InvalidStateError):
            if self._error is None:
                self.future.set_result(self._values)
            else:
                self.future.set_exception(self._error)
