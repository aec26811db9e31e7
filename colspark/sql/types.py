"""`Row`, under the name that PySpark also gives it; and with the `sql` extra, the types of columns."""

from typing import Any

from colspark.core import sql_extra
from colspark.core.row import Row as Row
from colspark.sql import _client


def __getattr__(name: str) -> Any:
    if name == "__all__":
        return _client.module("pyspark.sql.types", name).__all__ if sql_extra.client_folder() else ["Row"]
    if name.endswith(("Type", "Field")) or name in ("VariantVal", "Geography", "Geometry"):
        return getattr(_client.module("pyspark.sql.types", name), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
