"""The errors for everything else of Spark SQL."""

from __future__ import annotations

from colspark.api.unsupported import AbsentAttribute


def missing_attribute(owner: str, name: str) -> Exception:
    return AbsentAttribute(_message(f"{owner}.{name}"))


def missing_name(module: str, name: str, is_of_spark_sql: bool) -> Exception:
    # `from module import name` would replace the message of an AttributeError with its own.
    if is_of_spark_sql:
        return ImportError(_message(name))
    return AttributeError(f"module {module!r} has no attribute {name!r}")


def _message(what: str) -> str:
    return (
        f"colspark does not offer {what}: it has no Spark SQL or DataFrames, only RDDs. Make them with "
        "sparkContext.textFile, csvFile, parquetFile or fromArrow, and get tables with toArrow or toPandas."
    )
