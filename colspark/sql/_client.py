"""Loads PySpark's client, and makes its `Row` and its exceptions agree with colspark's."""

from __future__ import annotations

import functools
import importlib
import os
import sys
import warnings
from types import ModuleType
from typing import Any

from colspark.core import errors, pyspark_alias, sql_extra
from colspark.core.row import Row


def module(name: str, wanted: str) -> Any:
    """The client's own module of this name. Without the extra, an ImportError that names what is wanted."""
    if sql_extra.client_folder() is None:
        raise ImportError(sql_extra.not_offered(wanted))
    if pyspark_alias.is_installed():
        found = importlib.import_module(name)
        return found if "__file__" in vars(found) else pyspark_alias.original(name)
    _adapt_all()
    return importlib.import_module(name)


@functools.cache
def _adapt_all() -> None:
    """Under `colspark run`, the alias sees to this as each module loads."""
    # With neither a script nor a prompt, as under `python -c`, the client thinks that it runs its own
    # doctests, and exits.
    has_prompt = hasattr(sys, "ps1")
    vars(sys).setdefault("ps1", "")
    try:
        for name in _ADAPTERS:
            adapt(importlib.import_module(name))
    finally:
        if not has_prompt:
            del sys.ps1


def adapt(loaded: ModuleType) -> None:
    """Call it once a module of the client has run."""
    if adapter := _ADAPTERS.get(loaded.__name__):
        adapter(loaded)


def _use_no_jvm(util: Any) -> None:
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas", FutureWarning)
    if pyspark_alias.is_installed():
        # It would take the alias's `pyspark.core` for a sign of a JVM.
        util._is_remote_only = True
    elif not util.is_remote_only():
        os.environ["SPARK_CONNECT_MODE_ENABLED"] = "1"


def _share_exceptions(base: Any) -> None:
    """`except PySparkException` and `except PythonException` name ours, and should catch the client's too."""
    base.PySparkException.__bases__ = (errors.ColsparkError,)
    base.PythonException.__bases__ += (errors.PythonException,)


def _share_row(types: Any) -> None:
    """One class serves on both sides, so the rows of a DataFrame compile."""
    theirs, types.Row = types.Row, Row
    for name, loaded in sys.modules.copy().items():
        if name.partition(".")[0] == "pyspark" and vars(loaded).get("Row") is theirs:
            vars(loaded)["Row"] = Row


def _start_on_demand(session: Any) -> None:
    """Parsing a type's name, as `udf(f, "int")` does, needs a session before there is any DataFrame."""
    active = session.SparkSession.active.__func__

    def active_or_started(cls: type) -> Any:
        ours = importlib.import_module("colspark.sql.session")
        if ours.SparkContext._active_spark_context is None:
            return active(cls)
        return ours.SparkSession.builder.getOrCreate()._connect()

    session.SparkSession.active = classmethod(active_or_started)


_ADAPTERS = {
    "pyspark.util": _use_no_jvm,
    "pyspark.errors.exceptions.base": _share_exceptions,
    "pyspark.sql.types": _share_row,
    "pyspark.sql.connect.session": _start_on_demand,
}
