"""`spark.read.text(...).rdd`, which colspark reads by itself."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import NoReturn

from colspark.api.context.context import SparkContext
from colspark.api.context.inputs import Path
from colspark.api.rdd.rdd import RDD
from colspark.api.unsupported import AbsentAttribute
from colspark.core import sql_extra
from colspark.core.row import Row
from colspark.plan.steps import Kind
from colspark.sql._text_rows import as_value_row


class TextReader:
    """Stands for `spark.read` without the `sql` extra."""

    def __init__(self, context: SparkContext) -> None:
        self._context = context

    def __getattr__(self, name: str) -> NoReturn:
        raise AbsentAttribute(sql_extra.not_offered(f"SparkSession.read.{name}"))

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
        raise AbsentAttribute(sql_extra.not_offered(f"DataFrame.{name}"))
