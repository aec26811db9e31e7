"""Threads that share out a piece of work."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")


class ThreadPool(ThreadPoolExecutor):
    """Python's pools refuse work once the main thread has ended, though other threads may still run jobs.

    This one then does the work on the caller's thread.
    """

    def submit(self, function: Callable[..., T], /, *arguments: Any, **keywords: Any) -> Future[T]:
        try:
            return super().submit(function, *arguments, **keywords)
        except RuntimeError as refusal:
            if "interpreter shutdown" not in str(refusal):
                raise
        done = Future[T]()
        try:
            done.set_result(function(*arguments, **keywords))
        except Exception as error:
            done.set_exception(error)
        return done
