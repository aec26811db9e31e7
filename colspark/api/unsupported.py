"""The parts of PySpark that need a JVM, Hadoop or Spark SQL, as errors that say what to use instead."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

from colspark.core.errors import ColsparkError


class NotOffered(ColsparkError, NotImplementedError):
    """The program has used a part of PySpark that colspark does not have."""


class AbsentAttribute(NotOffered, AttributeError):
    """An AttributeError too, so that `hasattr` and notebooks' probing keep working."""


def jvm_handle(name: str) -> property:
    """One of the private attributes through which PySpark programs reach into the JVM."""

    def get(owner: object) -> NoReturn:
        raise AbsentAttribute(
            f"colspark has no JVM, and so no {name}. Use pyarrow.fs in place of Hadoop's file systems, "
            "logging in place of log4j, and sc.statusTracker() to look at jobs and executors."
        )

    return property(get)


def not_offered(name: str, needs: str, instead: str) -> Callable[..., NoReturn]:
    """A method that raises `NotOffered`."""
    message = f"colspark does not offer {name}, which needs {needs}. {instead}"

    def method(*arguments: Any, **keywords: Any) -> NoReturn:
        raise NotOffered(message)

    method.__name__ = method.__qualname__ = name
    method.__doc__ = message
    return method


def hadoop_reader(name: str) -> Callable[..., NoReturn]:
    instead = "Use textFile, csvFile, parquetFile, pickleFile or binaryFiles."
    return not_offered(name, "Hadoop and a JVM", instead)


def hadoop_writer(name: str) -> Callable[..., NoReturn]:
    return not_offered(name, "Hadoop and a JVM", "Use saveAsTextFile, saveAsParquetFile or saveAsPickleFile.")


def profiler(name: str) -> Callable[..., NoReturn]:
    instead = "Use rdd.explain() and the page at sc.uiWebUrl to see where the time goes."
    return not_offered(name, "PySpark's profiler", instead)
