"""The signal that stops a running task."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from colspark.core.errors import TaskKilled


class Cancel:
    """One per task attempt. Any thread may call `set`."""

    __slots__ = ("_callbacks", "flag", "is_set", "reason")

    def __init__(self) -> None:
        # Kernels poll this word.
        self.flag = np.zeros(1, np.int64)
        self.is_set = False
        self.reason = ""
        self._callbacks: list[Callable[[], object]] = []

    def set(self, reason: str = "The task was cancelled.") -> None:
        self.reason = reason
        self.is_set = True
        self.flag[0] = 1
        for callback in tuple(self._callbacks):
            callback()

    def check(self) -> None:
        if self.is_set:
            raise TaskKilled(self.reason)

    def on_set(self, callback: Callable[[], object]) -> None:
        """Call this once the signal is set, or now if it is. In a race it may be called twice."""
        self._callbacks.append(callback)
        if self.is_set:
            callback()
