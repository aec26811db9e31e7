"""`colspark.udf`: a function of one row's values, as a function of whole columns."""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, overload

import cloudpickle
import pyarrow as pa

from colspark.columns.arrow_in import shape_of_arrays
from colspark.columns.arrow_out import to_array
from colspark.columns.arrow_types import Misfit
from colspark.columns.blanks import blank
from colspark.columns.buffers import BATCH_ROWS
from colspark.columns.shapes import Struct
from colspark.dataframes import arguments, in_duckdb, in_polars, results
from colspark.dataframes.arguments import Values
from colspark.dataframes.bound_call import BoundCall


@overload
def udf(f: Callable[..., Any], returns: Any = None) -> Udf: ...
@overload
def udf(f: None = None, returns: Any = None) -> Callable[[Callable[..., Any]], Udf]: ...
def udf(f: Callable[..., Any] | None = None, returns: Any = None) -> Any:
    """Compile `f`, which takes one row's values, into a function of columns. It is also a decorator.

    `returns` is the result's type: one of pyarrow, NumPy or Polars, or a class such as `float`.

    >>> fare = udf(lambda km, city: None if km is None else km * (2.5 if city == "Oslo" else 2.0))
    >>> fare(pa.array([4.0, None]), "Oslo").to_pylist()
    [10.0, None]
    """
    return functools.partial(Udf, returns=returns) if f is None else Udf(f, returns)


class _Binding(NamedTuple):
    # Which arguments are columns, and the names of the last ones.
    pattern: tuple[Any, ...]
    scalars: list[Any]
    # The number of arguments, if all are columns and given by position.
    columns: int | None
    call: BoundCall


class Udf:
    """What `udf` gives. The function itself is `func`."""

    def __init__(self, f: Callable[..., Any], returns: Any = None) -> None:
        if not callable(f):
            raise TypeError(f"udf takes a function, not {f!r}. Give the result's type as `returns=`.")
        functools.update_wrapper(self, f, updated=())
        self.__name__: str = getattr(f, "__name__", type(f).__name__)
        self.func = f
        self.returns = None if returns is None else results.arrow_type(returns)
        self._binding: _Binding | None = None

    def __repr__(self) -> str:
        return f"<colspark.udf {self.__name__}>"

    def __reduce__(self) -> tuple[Any, ...]:
        # By itself, `pickle` would take no lambda, and would find this object under the function's name.
        return _unpickled, (cloudpickle.dumps(self.func), self.returns)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """A pyarrow array of what the function gives for each row. Polars expressions give an expression."""
        if in_polars.has_expression(args, kwargs):
            return in_polars.expression(self, args, kwargs)
        return self._evaluate(args, kwargs, self.returns)

    def explain(self, /, *args: Any, **kwargs: Any) -> str:
        """Says whether a call with these arguments compiles, and if not, why. It calls nothing.

        The type of a column, such as `float` or `pa.string()`, may stand for it.
        """
        # A refusal is kept between calls, and the user may since have removed its cause.
        self._binding = None
        call, columns = self._bind(list(map(_as_sample, args)), {n: _as_sample(a) for n, a in kwargs.items()})
        count = min(_length(columns), BATCH_ROWS)
        rows = call.rows_of([arguments.part_of(values, 0, count) for values in columns])
        if rows is None:
            return (
                f"{self.__name__}: not compiled: the values of a column are of no one type that kernels read"
            )
        signature = f"{self.__name__}({', '.join(shape.describe() for shape in rows.shape.children)})"
        kernel = call.kernel_for(rows.shape, _length(columns) or sys.maxsize, rows)
        if isinstance(kernel, str):
            return f"{signature}: not compiled: {kernel}"
        text = f"{signature} -> {kernel.output_shape.describe()}: compiled"
        odd = len(kernel.run(rows).odd_rows) if count else 0
        return f"{text}; {odd:,} of the first {count:,} rows step aside to CPython" if odd else text

    def register(
        self, connection: Any, name: str | None = None, parameters: Any = None, **options: Any
    ) -> Any:
        """Make this a SQL function of a DuckDB connection, by default under the function's name.

        DuckDB must know the result's type. It is `returns`, or the function's annotation, or what the
        compiler finds from `parameters`, which are DuckDB's types. `options` go to `create_function`.
        """
        return in_duckdb.register(self, connection, name, parameters, options)

    def _evaluate(
        self,
        args: Sequence[Any],
        kwargs: dict[str, Any],
        returns: pa.DataType | None,
        may_chunk: bool = False,
    ) -> pa.Array | pa.ChunkedArray:
        # Engines give nothing but Arrow's arrays, thousands of times a second.
        binding = self._binding
        is_as_before = binding is not None and binding.columns == len(args) and not kwargs
        if is_as_before and (array := binding.call.run_short(args, returns)) is not None:  # type: ignore[union-attr]
            return array
        call, columns = self._bind(args, kwargs)
        count = _length(columns)
        is_new = not is_as_before or not all(isinstance(a, pa.Array | pa.ChunkedArray) for a in args)
        if is_new and (array := call.run_short(columns, returns)) is not None:
            return array
        if not count:
            return pa.nulls(0, returns or self._result_type(args, kwargs) or pa.null())
        return results.to_arrow(call.run(columns, count), returns, may_chunk)

    def _result_type(self, args: Sequence[Any], kwargs: dict[str, Any]) -> pa.DataType | None:
        """The type for any rows of columns like these, for engines that must know it beforehand."""
        if declared := self._declared_type:
            return declared
        call, columns = self._bind(args, kwargs)
        shapes = [shape_of_arrays(values.type, None) for values in columns if not isinstance(values, list)]
        if len(shapes) < len(columns):
            return None
        kernel = call.kernel_for(Struct(tuple(shapes)), sys.maxsize)
        try:
            kind = None if isinstance(kernel, str) else to_array(blank(kernel.output_shape, 0)).type
        except Misfit:
            return None
        return None if kind == pa.null() else kind

    @property
    def _declared_type(self) -> pa.DataType | None:
        return results.annotated_type(self.func) if self.returns is None else self.returns

    def _bind(self, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[BoundCall, list[Values]]:
        given = [*args, *kwargs.values()]
        found = list(map(arguments.values_of, given))
        columns = [values for values in found if values is not None]
        are_columns = tuple([values is not None for values in found])
        scalars = [arguments.scalar_of(a) for a, values in zip(given, found, strict=True) if values is None]
        binding, pattern = self._binding, (are_columns, *kwargs)
        if binding is None or binding.pattern != pattern or not all(map(_is_same, scalars, binding.scalars)):
            f = arguments.row_function(self.func, are_columns, list(kwargs), scalars)
            plain = len(columns) if columns and not scalars and not kwargs else None
            binding = self._binding = _Binding(pattern, scalars, plain, BoundCall(f, self.__name__))
        # Scalars alone make one row.
        return binding.call, columns or [pa.nulls(1)]


def _is_same(a: Any, b: Any) -> bool:
    return a is b or (type(a) is type(b) in (int, float, str, bytes) and repr(a) == repr(b))


def _length(columns: Sequence[Values]) -> int:
    count = len(columns[0])
    if operator.countOf(map(len, columns), count) < len(columns):
        raise ValueError(f"The columns of a udf must have one length, not {list(map(len, columns))}.")
    return count


def _as_sample(argument: Any) -> Any:
    is_type = isinstance(argument, pa.DataType | type)
    return pa.nulls(0, results.arrow_type(argument)) if is_type else argument


def _unpickled(function: bytes, returns: pa.DataType | None) -> Udf:
    return Udf(cloudpickle.loads(function), returns)
