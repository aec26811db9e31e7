"""`Row`, under the name that PySpark also gives it."""

from typing import Any

from colspark.core.row import Row
from colspark.sql._absent import missing_name

__all__ = ["Row"]


def __getattr__(name: str) -> Any:
    raise missing_name(__name__, name, is_of_spark_sql=name.endswith(("Type", "Field")))
