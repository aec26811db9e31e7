"""A user's choice of settings, before a context reads them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, overload

# What `colspark run` and `SparkContext.setSystemProperty` have set for this process.
system_properties: dict[str, str] = {}


class SparkConf:
    """Settings as text, by name. Every setter returns the object, so that calls chain.

    Unless `loadDefaults` is false, it starts from the settings given to `colspark run`. A context copies
    its settings when it starts, and checks them then.

    >>> conf = SparkConf().setMaster("local[2]").set("colspark.memory", "512m")
    >>> conf.get("colspark.memory")
    '512m'
    """

    def __init__(self, loadDefaults: bool = True) -> None:
        defaults = system_properties.items() if loadDefaults else ()
        self._values = {key: value for key, value in defaults if key.startswith(("spark.", "colspark."))}

    def set(self, key: str, value: Any) -> SparkConf:
        """Set `key` to `str(value)`.

        >>> SparkConf().set("spark.task.cpus", 2).get("spark.task.cpus")
        '2'
        """
        self._values[key] = str(value)
        return self

    def setIfMissing(self, key: str, value: Any) -> SparkConf:
        """Set `key` unless it has a value.

        >>> SparkConf().setAppName("survey").setIfMissing("spark.app.name", "other").get("spark.app.name")
        'survey'
        """
        return self if self.contains(key) else self.set(key, value)

    def setAll(self, pairs: Iterable[tuple[str, Any]]) -> SparkConf:
        """Set each of the (key, value) pairs.

        >>> SparkConf(False).setAll({"spark.speculation": "true"}.items()).getAll()
        [('spark.speculation', 'true')]
        """
        for key, value in pairs:
            self.set(key, value)
        return self

    def setMaster(self, value: str) -> SparkConf:
        """Say where tasks run.

        >>> SparkConf().setMaster("local[8]").get("spark.master")
        'local[8]'
        """
        return self.set("spark.master", value)

    def setAppName(self, value: str) -> SparkConf:
        """Name the application, for the web page and the event log.

        >>> SparkConf().setAppName("survey").get("spark.app.name")
        'survey'
        """
        return self.set("spark.app.name", value)

    def setSparkHome(self, value: str) -> SparkConf:
        """Set `spark.home`, which colspark keeps but has no use for.

        >>> SparkConf().setSparkHome("/opt/spark").get("spark.home")
        '/opt/spark'
        """
        return self.set("spark.home", value)

    def setExecutorEnv(
        self, key: str | None = None, value: str | None = None, pairs: Iterable[tuple[str, str]] | None = None
    ) -> SparkConf:
        """Set an environment variable for Python workers, or several `pairs` of them.

        >>> SparkConf(False).setExecutorEnv("TZ", "UTC").getAll()
        [('spark.executorEnv.TZ', 'UTC')]
        """
        if (key is None) == (pairs is None):
            raise RuntimeError("[KEY_VALUE_PAIR_REQUIRED] Give either a key and a value, or `pairs`.")
        variables = [(key, value)] if pairs is None else pairs
        return self.setAll((f"spark.executorEnv.{name}", text) for name, text in variables)

    @overload
    def get(self, key: str, defaultValue: str) -> str: ...
    @overload
    def get(self, key: str, defaultValue: None = None) -> str | None: ...
    def get(self, key: str, defaultValue: str | None = None) -> str | None:
        """The text that `key` was set to, or else `defaultValue`.

        >>> SparkConf().get("spark.executor.cores", "unset")
        'unset'
        """
        return self._values.get(key, defaultValue)

    def getAll(self) -> list[tuple[str, str]]:
        """Everything that has been set, as (key, value) pairs.

        >>> SparkConf(False).setAppName("survey").getAll()
        [('spark.app.name', 'survey')]
        """
        return list(self._values.items())

    def contains(self, key: str) -> bool:
        """Whether `key` has been set.

        >>> SparkConf(False).contains("spark.master")
        False
        """
        return key in self._values

    def toDebugString(self) -> str:
        """Everything that has been set, one `key=value` to a line.

        >>> print(SparkConf(False).setMaster("local").setAppName("survey").toDebugString())
        spark.master=local
        spark.app.name=survey
        """
        return "\n".join(f"{key}={value}" for key, value in self._values.items())
