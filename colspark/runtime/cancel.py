"""The signal that stops kernels, and the work around them."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from colspark.core.errors import TaskKilled


class Cancel:
    """It serves one working thread. Any thread may call `set`."""

    __slots__ = ("_callbacks", "_lock", "_thread", "flag", "is_set", "reason")

    def __init__(self) -> None:
        # Kernels poll this word.
        self.flag = np.zeros(1, np.int64)
        self.is_set = False
        self.reason = ""
        self._callbacks: list[Callable[[], object]] = []
        # The thread that is within `interrupting`, or else zero.
        self._thread = 0
        self._lock = threading.Lock()

    def set(self, reason: str = "The task was cancelled.") -> None:
        self.reason = reason
        self.is_set = True
        self.flag[0] = 1
        for callback in tuple(self._callbacks):
            callback()
        with self._lock:
            if self._thread:
                ctypes.pythonapi.PyThreadState_SetAsyncExc(
                    ctypes.c_ulong(self._thread), ctypes.py_object(TaskKilled)
                )
                self._thread = 0

    @contextmanager
    def interrupting(self) -> Iterator[None]:
        """Within this, setting the signal raises `TaskKilled` in whatever Python code is running."""
        self._thread = threading.get_ident()
        try:
            self.check()
            yield
        finally:
            with self._lock:
                self._thread = 0

    def check(self) -> None:
        if self.is_set:
            raise TaskKilled(self.reason)

    def on_set(self, callback: Callable[[], object]) -> None:
        """Call this once the signal is set, or now if it is. In a race it may be called twice."""
        self._callbacks.append(callback)
        if self.is_set:
            callback()
