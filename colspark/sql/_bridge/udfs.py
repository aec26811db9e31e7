"""`functions.udf` on kernels. Sail is given a function of Arrow arrays in the place of the user's."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from weakref import WeakSet

import pyarrow as pa
from pyspark.sql import types as spark
from pyspark.sql.connect.expressions import CommonInlineUserDefinedFunction, PythonUDF
from pyspark.sql.connect.types import UnparsedDataType
from pyspark.sql.conversion import LocalDataToArrowConversion
from pyspark.sql.pandas.types import to_arrow_type
from pyspark.util import PythonEvalType

from colspark.columns.arrow_types import Misfit
from colspark.columns.encode import encode_whole
from colspark.core import accumulators, pickling
from colspark.dataframes.answers import Answers
from colspark.dataframes.udf import Udf
from colspark.sql._bridge import from_spark, to_spark

_ROW_WISE = (PythonEvalType.SQL_BATCHED_UDF, PythonEvalType.SQL_ARROW_BATCHED_UDF)

_clients: WeakSet[Any] = WeakSet()


def run_as_kernels(client: Any) -> None:
    """Do so for the plans of this client. Those of others may go to a server that has no colspark."""
    _clients.add(client)


def _plan_call(call: Any, client: Any) -> Any:
    if call._arguments:
        call = copy.copy(call)
        call._function = copy.copy(call._function)
        call._function.has_arguments = True
    return _clients_plan_call(call, client)


def _plan_function(udf: Any, client: Any) -> Any:
    if client in _clients:
        udf = copy.copy(udf)
        # Without arguments, a function of arrays could not tell how many rows are wanted.
        if udf._eval_type in _ROW_WISE and (hasattr(udf, "has_arguments") or _needs_arguments(udf._func)):
            returns = udf._output_type
            if isinstance(returns, UnparsedDataType):
                returns = client._analyze(method="ddl_parse", ddl_string=returns.data_type_string).parsed
            udf._func = _Batches(udf._func, returns, udf._eval_type == PythonEvalType.SQL_ARROW_BATCHED_UDF)
            udf._eval_type = PythonEvalType.SQL_SCALAR_ARROW_UDF
        udf._func = _Sealed(udf._func)
    return _clients_plan_function(udf, client)


_clients_plan_call, CommonInlineUserDefinedFunction.to_plan = (
    CommonInlineUserDefinedFunction.to_plan,
    _plan_call,
)
_clients_plan_function, PythonUDF.to_plan = PythonUDF.to_plan, _plan_function


def _needs_arguments(f: Callable[..., Any]) -> bool:
    try:
        inspect.signature(f).bind()
    except (TypeError, ValueError):
        return True
    return False


class _Sealed:
    """Pickles as its function does for a task.

    Sail is in this process, so its own way of loading a class of the script would overwrite its methods.
    """

    def __init__(self, f: Callable[..., Any]) -> None:
        self._f = f

    def __reduce__(self) -> tuple[Any, ...]:
        return pickling.loads, (_Pickler().dumps(self._f),)


class _Pickler(pickling.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        # A udf runs in no task that could bring a copy's total back.
        if isinstance(obj, accumulators.Accumulator):
            return accumulators.on_driver, (obj.aid,)
        return super().reducer_override(obj)


class _Batches:
    def __init__(self, f: Callable[..., Any], returns: spark.DataType, coerces: bool) -> None:
        """If it `coerces`, results are converted as for PySpark's Arrow udfs. Else a wrong type is null."""
        self._udf, self._returns, self._coerces = Udf(f), returns, coerces
        self._field = pa.field("result", to_arrow_type(returns, timezone="UTC"))

    def __reduce__(self) -> tuple[Any, ...]:
        return _Batches, (self._udf.func, self._returns, self._coerces)

    def __call__(self, /, *arrays: pa.Array, **named: pa.Array) -> pa.Array:
        values = {name: from_spark.values_of(array) for name, array in named.items()}
        call, columns = self._udf._bind(list(map(from_spark.values_of, arrays)), values)
        results = [self._as_result(part) for part in call.run(columns, len(columns[0]))]
        return (
            results[0] if len(results) == 1 else pa.concat_arrays([pa.nulls(0, self._field.type), *results])
        )

    def _as_result(self, part: Answers | list[Any]) -> pa.Array:
        if (column := encode_whole(part) if isinstance(part, list) else part.as_column()) is not None:
            with suppress(Misfit):
                return to_spark.cast(column, self._field, ints_to_floats=self._coerces, to_text=True)
        values = part if isinstance(part, list) else part.as_list()
        if not self._coerces:
            table = to_spark.from_rows(list(zip(values)), spark.StructType().add("result", self._returns))
            return table.column(0).combine_chunks()
        values = list(map(LocalDataToArrowConversion._create_converter(self._returns), values))
        with suppress(pa.ArrowInvalid):
            return pa.array(values, self._field.type)
        return pa.array(values).cast(self._field.type)
