"""A udf as a Polars expression."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pyarrow as pa

if TYPE_CHECKING:
    from colspark.dataframes.udf import Udf


def has_expression(args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    polars = sys.modules.get("polars")
    return polars is not None and any([isinstance(a, polars.Expr) for a in (*args, *kwargs.values())])


def expression(udf: Udf, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """An expression for the call. Those of the arguments that are no expressions or series are scalars."""
    polars = sys.modules["polars"]
    given = [polars.lit(a) if isinstance(a, polars.Series) else a for a in (*args, *kwargs.values())]
    inputs = [argument for argument in given if isinstance(argument, polars.Expr)]
    declared = udf.declared_type
    # By the dtypes of the inputs, since one expression can serve several frames.
    result_types: dict[tuple[Any, ...], pa.DataType] = {}

    def filled(columns: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
        # An expression such as `pl.all()` gives several columns, which all go where it stands.
        rest = iter(columns)
        values = [next(rest) if isinstance(argument, polars.Expr) else argument for argument in given]
        return [*values[: len(args)], *rest], dict(zip(kwargs, values[len(args) :], strict=True))

    def result_type(columns: Sequence[Any]) -> pa.DataType:
        key = tuple(series.dtype for series in columns)
        if key not in result_types:
            if (kind := declared or udf.result_type(*filled(columns))) is None:
                raise TypeError(
                    f"Polars must know the type that {udf.__name__} returns: give `returns=`, or annotate the "
                    f"function. The compiler cannot tell. {udf.explain(*[s.head(0) for s in columns])}"
                )
            result_types[key] = kind
        return result_types[key]

    def evaluate(columns: Sequence[Any]) -> Any:
        kind, lengths = result_type(columns), set(map(len, columns))
        # A literal or an aggregate comes as one row, whatever the length of the others.
        spread = [s.to_arrow()[0] if len(s) == 1 and len(lengths) > 1 else s.to_arrow() for s in columns]
        return polars.Series(udf.evaluate(*filled(spread), kind))

    def blanks(columns: Sequence[Any]) -> Any:
        return polars.Series(pa.nulls(len(columns[0]), result_type(columns)))

    # Polars would find the type by calling the function on made-up rows, on which it might well raise.
    dtype = polars.dtype_of(polars.map_batches(inputs, blanks, is_elementwise=True))
    if declared is not None:
        dtype = polars.Series(pa.nulls(0, declared)).dtype
    return polars.map_batches(inputs, evaluate, dtype, is_elementwise=True)
