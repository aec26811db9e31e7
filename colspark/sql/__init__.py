"""`Row` and `SparkSession`; and with the `sql` extra, the rest of `pyspark.sql`, from PySpark's own client.

`_bridge` joins that client, and Sail behind it, to RDDs. May import `dataframes`, `api` and the layers below.
"""

import importlib
from typing import TYPE_CHECKING, Any

from colspark.core import sql_extra
from colspark.core.row import Row
from colspark.sql import _client

if TYPE_CHECKING:
    from colspark.sql._contexts import HiveContext, SQLContext
    from colspark.sql.session import SparkSession

    __all__ = ["HiveContext", "Row", "SQLContext", "SparkSession"]

# Tasks import this package for `Row`, and should not wait for the driver's modules.
_OWN = {"SparkSession": "session", "SQLContext": "_contexts", "HiveContext": "_contexts"}
_OF_CLIENT = [
    *("Catalog", "Column", "DataFrame", "DataFrameNaFunctions", "DataFrameReader", "DataFrameStatFunctions"),
    *("DataFrameWriter", "GroupedData", "Observation", "UDFRegistration", "Window", "WindowSpec"),
]


def __getattr__(name: str) -> Any:
    if name == "__all__":
        return ["Row", *_OWN, *(_OF_CLIENT if sql_extra.client_folder() else ())]
    if name in _OWN:
        return getattr(importlib.import_module(f"{__name__}.{_OWN[name]}"), name)
    if name in _OF_CLIENT:
        return getattr(_client.module("pyspark.sql", name), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
