"""A udf as a SQL function of DuckDB."""

from __future__ import annotations

import inspect
import sys
import traceback
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import pyarrow as pa

if TYPE_CHECKING:
    from colspark.dataframes.udf import Udf

_BY_POSITION = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


def register(udf: Udf, connection: Any, name: str | None, parameters: Any, options: dict[str, Any]) -> Any:
    name = name or udf.__name__
    if name == "<lambda>":
        raise ValueError("A lambda has no name that SQL could call it by. Give one to `register`.")
    signature = _signature(udf, None if parameters is None else len(parameters))
    returns = udf._declared_type
    if returns is None and parameters is not None:
        returns = udf._result_type(_samples(connection, parameters), {})
    if returns is None:
        raise TypeError(
            f"DuckDB must know the type that {name} returns: give `returns=` to `udf`, or annotate the "
            "function. If it compiles, giving `parameters=` to `register` is enough."
        )

    def function(*columns: pa.ChunkedArray) -> pa.Array:
        try:
            return udf._evaluate(columns, {}, returns)
        except Exception as error:
            # DuckDB keeps only an exception's message, and the row is in its notes.
            raise RuntimeError("".join(traceback.format_exception_only(error)).strip()) from error

    vars(function)["__signature__"] = signature
    (sql_type,) = connection.from_arrow(pa.table([pa.nulls(0, returns)], ["result"])).types
    options = {"null_handling": "special", **options}
    return connection.create_function(name, function, parameters, sql_type, type="arrow", **options)


def _signature(udf: Udf, count: int | None) -> inspect.Signature:
    """DuckDB reads from this how many arguments there are, and without `parameters`, their types."""
    if count is not None:
        return inspect.Signature([inspect.Parameter(f"p{i}", _BY_POSITION[1]) for i in range(count)])
    signature = inspect.signature(udf.func)
    with suppress(NameError):
        signature = inspect.signature(udf.func, eval_str=True)
    return inspect.Signature(
        [
            parameter
            for parameter in signature.parameters.values()
            if parameter.kind in (*_BY_POSITION, parameter.VAR_POSITIONAL)
            and parameter.default is parameter.empty
        ]
    )


def _samples(connection: Any, parameters: Any) -> list[pa.ChunkedArray]:
    """A column without rows for each of DuckDB's types."""
    duckdb = sys.modules["duckdb"]
    nulls = [duckdb.ConstantExpression(None).cast(duckdb.sqltypes.DuckDBPyType(kind)) for kind in parameters]
    return pa.table(connection.values(*nulls).limit(0)).columns
