"""The door through which most scripts reach RDDs, and with the `sql` extra, DataFrames."""

from __future__ import annotations

import importlib
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, ClassVar, NoReturn, Self

from colspark.api.conf import SparkConf
from colspark.api.context.context import SparkContext
from colspark.api.unsupported import AbsentAttribute
from colspark.core import sql_extra
from colspark.core.errors import ColsparkError
from colspark.sql import _client
from colspark.sql._text_reader import TextReader

__all__ = ["SparkSession"]

# The settings that are Sail's.
_OF_SQL = "spark.sql."


class Builder:
    """Gathers the settings of a session. Every setter returns the builder, so that calls chain."""

    def __init__(self) -> None:
        self._conf = SparkConf(loadDefaults=False)

    def __getattr__(self, name: str) -> NoReturn:
        raise AbsentAttribute(f"colspark does not offer SparkSession.builder.{name}.")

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
        session = SparkSession.getActiveSession() or SparkSession(context)
        session.conf.setAll(pair for pair in self._conf.getAll() if pair[0].startswith(_OF_SQL))
        return session


class _FreshBuilder:
    def __get__(self, instance: object, owner: object) -> Builder:
        return Builder()


class SessionConf(SparkConf):
    """A copy of the context's settings. Those of SQL are passed on to Sail, which also has their defaults."""

    def __init__(self, session: SparkSession) -> None:
        super().__init__(loadDefaults=False)
        self._session = session
        self._values.update(session.sparkContext.getConf().getAll())

    def __reduce__(self) -> tuple[Any, ...]:
        return SparkConf, (False,), {"_values": self._values}

    def set(self, key: str, value: Any) -> SparkConf:
        is_of_sql = key.startswith(_OF_SQL)
        super().set(key, str(value).lower() if is_of_sql and isinstance(value, bool) else value)
        if is_of_sql and self._session._connected:
            self._session._connected.conf.set(key, self._values[key])
        return self

    def unset(self, key: str) -> None:
        self._values.pop(key, None)
        if key.startswith(_OF_SQL) and self._session._connected:
            self._session._connected.conf.unset(key)

    def get(self, key: str, defaultValue: Any = None) -> Any:
        is_sails = self._session._connected or (key not in self._values and sql_extra.client_folder())
        if not (is_sails and key.startswith(_OF_SQL)):
            return super().get(key, defaultValue)
        if defaultValue is not None:
            found = self._session._connect().conf.get(key, None)
            return defaultValue if found is None else found
        with suppress(ColsparkError):
            return self._session._connect().conf.get(key)
        return None


class SparkSession:
    """Holds a `sparkContext`, and can read text. With the `sql` extra, it has all that PySpark's has.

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
        # The client's session, from the first use of a DataFrame on.
        self._connected: Any = None
        self._connecting = threading.RLock()
        self.conf = SessionConf(self)
        SparkSession._latest = self
        sparkContext._session = self
        if "pyspark.sql.functions" in sys.modules and sql_extra.client_folder():
            # The program has imported the client by itself, and may make a udf before any DataFrame.
            _client.module("pyspark.sql", "SparkSession")

    def __getattr__(self, name: str) -> Any:
        if name in ("_jvm", "_jsc"):
            return getattr(self.sparkContext, name)
        # The client's own code may ask for its private names. A notebook's probing should not start Sail.
        if name.startswith("_") and not vars(self).get("_connected"):
            raise AbsentAttribute(f"colspark does not offer SparkSession.{name}.")
        if sql_extra.client_folder() is None:
            raise AbsentAttribute(sql_extra.not_offered(f"SparkSession.{name}"))
        return getattr(self._connect(), name)

    def _connect(self) -> Any:
        with self._connecting:
            if self._connected is None:
                self.sparkContext._require_running()
                settings = {key: value for key, value in self.conf.getAll() if key.startswith(_OF_SQL)}
                self._connected = importlib.import_module("colspark.sql._bridge.sail").connect(self, settings)
            return self._connected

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

    @classmethod
    def active(cls) -> SparkSession:
        """As `getActiveSession`, but an error if there is none.

        >>> SparkSession(sc) is SparkSession.active()
        True
        """
        if (session := cls.getActiveSession()) is None:
            raise RuntimeError(
                "[NO_ACTIVE_OR_DEFAULT_SESSION] There is no session. Start one with its builder."
            )
        return session

    def newSession(self) -> SparkSession:
        """A session on the same context, with temporary views, functions and SQL settings of its own.

        >>> SparkSession(sc).newSession().sparkContext is sc
        True
        """
        active, other = SparkSession._latest, SparkSession(self.sparkContext)
        SparkSession._latest = active
        return other

    @property
    def version(self) -> str:
        """The context's `version`.

        >>> SparkSession(sc).version == sc.version
        True
        """
        return self.sparkContext.version

    @property
    def read(self) -> Any:
        """A reader of files. Without the `sql` extra, its only format is text.

        >>> _ = (folder / "trees.txt").write_text("oak\\nash\\n")
        >>> SparkSession(sc).read.text(folder / "trees.txt").rdd.collect()
        [Row(value='oak'), Row(value='ash')]
        """
        return TextReader(self.sparkContext) if sql_extra.client_folder() is None else self._connect().read

    def stop(self) -> None:
        """Stop the context, and Sail if it has started.

        >>> SparkSession(sc).stop()
        >>> print(SparkSession.getActiveSession())
        None
        """
        self.sparkContext.stop()
