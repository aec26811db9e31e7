"""The door through which most scripts reach RDDs."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, NoReturn, Self

from colspark.api.conf import SparkConf
from colspark.api.context.context import SparkContext
from colspark.api.context.inputs import Path
from colspark.api.rdd.rdd import RDD
from colspark.core.row import Row
from colspark.plan.steps import Kind
from colspark.sql._absent import missing_attribute
from colspark.sql._text_rows import as_value_row

__all__ = ["SparkSession"]


class Builder:
    """Gathers the settings of a session. Every setter returns the builder, so that calls chain."""

    def __init__(self) -> None:
        self._conf = SparkConf(loadDefaults=False)

    def __getattr__(self, name: str) -> NoReturn:
        raise missing_attribute("SparkSession.builder", name)

    def config(
        self,
        key: str | None = None,
        value: Any = None,
        conf: SparkConf | None = None,
        *,
        map: Mapping[str, Any] | None = None,
    ) -> Builder:
        """Set `key` to `value`, or take all the settings of `conf` or of `map`."""
        pairs = [*(conf.getAll() if conf else ()), *(map or {}).items(), *([(key, value)] if key else ())]
        for name, setting in pairs:
            self._conf.set(name, str(setting).lower() if isinstance(setting, bool) else setting)
        return self

    def master(self, master: str) -> Builder:
        """Say where tasks run."""
        return self.config("spark.master", master)

    def appName(self, name: str) -> Builder:
        """Name the application."""
        return self.config("spark.app.name", name)

    def enableHiveSupport(self) -> Builder:
        """Accepted, and has no effect."""
        return self

    def getOrCreate(self) -> SparkSession:
        """The session of the running context. Only if none is running do the settings start a new one."""
        context = SparkContext.getOrCreate(self._conf)
        return SparkSession.getActiveSession() or SparkSession(context)


class _FreshBuilder:
    def __get__(self, instance: object, owner: object) -> Builder:
        return Builder()


class SparkSession:
    """Holds a `sparkContext`, and can read text. It has no DataFrames or SQL.

    >>> spark = SparkSession.builder.appName("survey").getOrCreate()
    >>> spark.sparkContext.range(4).sum()
    6
    """

    Builder = Builder
    builder = _FreshBuilder()
    _latest: ClassVar[SparkSession | None] = None

    def __init__(self, sparkContext: SparkContext) -> None:
        # Scripts often use PySpark's private name for it.
        self.sparkContext = self._sc = sparkContext
        # For scripts that read a setting. Changing one here changes nothing in the context.
        self.conf = sparkContext.getConf()
        SparkSession._latest = self

    def __getattr__(self, name: str) -> NoReturn:
        raise missing_attribute("SparkSession", name)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    @classmethod
    def getActiveSession(cls) -> SparkSession | None:
        """The latest session, if its context is still running.

        >>> SparkSession.builder.getOrCreate() is SparkSession.getActiveSession()
        True
        """
        session = SparkSession._latest
        return session if session and session.sparkContext is SparkContext._active_spark_context else None

    @property
    def version(self) -> str:
        """The context's `version`.

        >>> SparkSession(sc).version == sc.version
        True
        """
        return self.sparkContext.version

    @property
    def read(self) -> Reader:
        """A reader, whose only format is text.

        >>> _ = (folder / "trees.txt").write_text("oak\\nash\\n")
        >>> SparkSession(sc).read.text(folder / "trees.txt").rdd.collect()
        [Row(value='oak'), Row(value='ash')]
        """
        return Reader(self.sparkContext)

    def stop(self) -> None:
        """Stop the context.

        >>> SparkSession(sc).stop()
        >>> print(SparkSession.getActiveSession())
        None
        """
        self.sparkContext.stop()


class Reader:
    def __init__(self, context: SparkContext) -> None:
        self._context = context

    def __getattr__(self, name: str) -> NoReturn:
        raise missing_attribute("SparkSession.read", name)

    def text(self, paths: Path | Iterable[Path]) -> TextFrame:
        """The lines of text files. Take `.rdd` of the result."""
        context = self._context
        listed = [paths] if isinstance(paths, str | os.PathLike) else paths
        files = [context.textFile(path) for path in listed]
        lines = files[0] if len(files) == 1 else context.union(files)
        return TextFrame(lines._then(Kind.MAP, as_value_row, built_in=True))


class TextFrame:
    """Stands where PySpark has a DataFrame with one column, `value`."""

    def __init__(self, rdd: RDD[Row]) -> None:
        self.rdd = rdd

    def __getattr__(self, name: str) -> NoReturn:
        raise missing_attribute("DataFrame", name)
