"""A udf as a Polars expression."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from contextlib import suppress
from itertools import repeat
from typing import TYPE_CHECKING, Any

import pyarrow as pa

if TYPE_CHECKING:
    from colspark.dataframes.udf import Udf


def has_expression(args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    polars = sys.modules.get("polars")
    return polars is not None and any(map(isinstance, (*args, *kwargs.values()), repeat(polars.Expr)))


def expression(udf: Udf, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """An expression for the call. Those of the arguments that are no expressions or series are scalars."""
    polars = sys.modules["polars"]
    given = [polars.lit(a) if isinstance(a, polars.Series) else a for a in (*args, *kwargs.values())]
    inputs = [argument for argument in given if isinstance(argument, polars.Expr)]
    declared = udf._declared_type
    # By the dtypes of the inputs, since one expression can serve several frames.
    result_types: dict[tuple[Any, ...], pa.DataType] = {}

    def filled(columns: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
        # An expression such as `pl.all()` gives several columns, which all go where it stands.
        rest = iter(columns)
        values = [next(rest) if isinstance(argument, polars.Expr) else argument for argument in given]
        return [*values[: len(args)], *rest], dict(zip(kwargs, values[len(args) :], strict=True))

    def known_type(columns: Sequence[Any]) -> pa.DataType | None:
        key = tuple(series.dtype for series in columns)
        if key not in result_types and (kind := declared or udf._result_type(*filled(columns))):
            result_types[key] = kind
        return result_types.get(key)

    def evaluate(columns: Sequence[Any]) -> Any:
        if (kind := known_type(columns)) is None:
            args, kwargs = filled([series.head(0) for series in columns])
            raise TypeError(
                f"Polars must know the type that {udf.__name__} returns: give `returns=`, or annotate the "
                f"function. The compiler cannot tell. {udf.explain(*args, **kwargs)}"
            )
        # A literal or an aggregate comes as one row, whatever the length of the others.
        spreads = len(set(map(len, columns))) > 1
        arrays = [s.to_arrow()[0] if spreads and len(s) == 1 else s for s in columns]
        return polars.from_arrow(udf._evaluate(*filled(arrays), kind, may_chunk=True), rechunk=False)

    def blanks(made_up: Sequence[Any]) -> Any:
        """Polars finds a type by calling this on made-up rows, on which the function might well raise."""
        if (kind := known_type(made_up)) is None:
            with suppress(Exception):
                if (found := udf._evaluate(*filled(made_up), None).type) != pa.null():
                    kind = result_types[tuple(series.dtype for series in made_up)] = found
        # Polars would swallow an error here, so it is left for `evaluate` to raise.
        return polars.Series(pa.nulls(len(made_up[0]), kind or pa.bool_()))

    if declared is None:
        dtype = polars.dtype_of(polars.map_batches(inputs, blanks, is_elementwise=True))
    else:
        dtype = polars.Series(pa.nulls(0, declared)).dtype
    return polars.map_batches(inputs, evaluate, dtype, is_elementwise=True)
