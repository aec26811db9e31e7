"""`Row`, and enough of `SparkSession` to reach RDDs through it. May import `api` and the layers below."""

from typing import TYPE_CHECKING, Any

from colspark.core.row import Row
from colspark.sql._absent import missing_name

if TYPE_CHECKING:
    from colspark.sql.session import SparkSession

__all__ = ["Row", "SparkSession"]

_ABSENT = {"Column", "DataFrame", "GroupedData", "HiveContext", "SQLContext", "Window", "functions"}


def __getattr__(name: str) -> Any:
    if name == "SparkSession":
        # Tasks import this package for `Row`, and should not wait for the driver's modules.
        from colspark.sql import session

        return session.SparkSession
    raise missing_name(__name__, name, is_of_spark_sql=name in _ABSENT)
