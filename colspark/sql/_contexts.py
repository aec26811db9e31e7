"""The session's forerunners, which older scripts still make."""

from __future__ import annotations

from typing import Any, Self

from colspark.api.context.context import SparkContext
from colspark.sql.session import SparkSession


class SQLContext:
    """It passes `sql`, `read`, `createDataFrame` and the like on to its `sparkSession`."""

    def __init__(self, sparkContext: SparkContext, sparkSession: SparkSession | None = None) -> None:
        self._sc = sparkContext
        self.sparkSession = sparkSession or SparkSession.getActiveSession() or SparkSession(sparkContext)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "sparkSession":
            raise AttributeError(name)
        return getattr(self.sparkSession, name)

    @classmethod
    def getOrCreate(cls, sc: SparkContext) -> Self:
        return cls(sc)

    def newSession(self) -> Self:
        return type(self)(self._sc, self.sparkSession.newSession())

    def setConf(self, key: str, value: Any) -> None:
        self.sparkSession.conf.set(key, value)

    def getConf(self, key: str, defaultValue: str | None = None) -> str | None:
        return self.sparkSession.conf.get(key, defaultValue)

    def registerFunction(self, name: str, f: Any, returnType: Any = None) -> Any:
        return self.udf.register(name, f, returnType)

    def registerDataFrameAsTable(self, df: Any, tableName: str) -> None:
        df.createOrReplaceTempView(tableName)

    def dropTempTable(self, tableName: str) -> None:
        self.catalog.dropTempView(tableName)

    def tableNames(self, dbName: str | None = None) -> list[str]:
        return [table.name for table in self.catalog.listTables(dbName)]

    def cacheTable(self, tableName: str) -> None:
        self.catalog.cacheTable(tableName)

    def uncacheTable(self, tableName: str) -> None:
        self.catalog.uncacheTable(tableName)

    def clearCache(self) -> None:
        self.catalog.clearCache()


class HiveContext(SQLContext):
    """The same. There is no Hive."""
