"""Threads whose jobs get the group, tags and pool of the thread that made them."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from typing import Any

from colspark.api.context.context import SparkContext


def inheritable_thread_target(f: Any = None) -> Any:
    """Wrap `f` so that, on any thread, it runs with the local properties that this thread has now.

    Given a session or nothing in place of a function, it returns a decorator.

    >>> from concurrent.futures import ThreadPoolExecutor
    >>> sc.setLocalProperty("plot", "north")
    >>> with ThreadPoolExecutor() as pool:
    ...     pool.submit(inheritable_thread_target(sc.getLocalProperty), "plot").result()
    'north'
    """
    if not callable(f):
        return inheritable_thread_target
    context = SparkContext._active_spark_context
    if context is None:
        return f
    thread = context._jobs.thread
    inherited = thread.properties

    @functools.wraps(f)
    def target(*arguments: Any, **keywords: Any) -> Any:
        own, thread.properties = thread.properties, inherited
        try:
            return f(*arguments, **keywords)
        finally:
            thread.properties = own

    return target


class InheritableThread(threading.Thread):
    """A thread that runs `target` with the local properties of the thread that calls `start`.

    >>> sc.setLocalProperty("plot", "north")
    >>> thread = InheritableThread(target=lambda: print(sc.getLocalProperty("plot")))
    >>> thread.start(); thread.join()
    north
    """

    def __init__(
        self, target: Callable[..., Any], *arguments: Any, session: object = None, **keywords: Any
    ) -> None:
        super().__init__(None, target, *arguments, **keywords)

    def start(self) -> None:
        self._inheriting_run = inheritable_thread_target(super().run)
        super().start()

    def run(self) -> None:
        self._inheriting_run()
