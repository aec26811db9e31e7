"""The arguments of a udf: which are columns, and how to read those."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from colspark.columns.arrow_in import from_array
from colspark.columns.column import Column
from colspark.columns.decode import decode
from colspark.columns.encode import encode_whole
from colspark.columns.gather import take

# The values of a column: in Arrow, or the caller's own objects where Arrow might change them.
Values: TypeAlias = pa.Array | pa.ChunkedArray | list[Any]

_SCALARS = frozenset({int, float, bool, str, bytes, type(None)})


def values_of(argument: Any) -> Values | None:
    """The argument as a column, or None if it is a scalar, which every row gets."""
    if isinstance(argument, pa.ChunkedArray):
        return argument.chunk(0) if argument.num_chunks == 1 else argument
    if isinstance(argument, pa.Array) or type(argument) is list:
        return argument
    if type(argument) in _SCALARS:
        return None
    if isinstance(argument, np.ndarray):
        return _of_ndarray(argument)
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(argument, pandas.Series | pandas.Index | pandas.api.extensions.ExtensionArray):
        if argument.dtype == object:
            return list(argument.to_numpy(object, na_value=None))
        return values_of(pa.array(argument, from_pandas=True))
    if hasattr(argument, "__arrow_c_stream__"):
        return values_of(pa.chunked_array(argument))
    return pa.array(argument) if hasattr(argument, "__arrow_c_array__") else None


def _of_ndarray(array: np.ndarray) -> Values | None:
    if array.ndim == 0:
        return None
    if array.ndim > 1:
        return list(array)
    if array.dtype.kind in "biufMm" and array.dtype.isnative:
        return values_of(pa.array(array))
    return array.tolist()


def scalar_of(argument: Any) -> Any:
    if isinstance(argument, pa.Scalar):
        return argument.as_py()
    return argument.item() if isinstance(argument, np.ndarray) else argument


def part_of(values: Values, start: int, stop: int) -> pa.Array | list[Any]:
    part = values if stop - start == len(values) else values[start:stop]
    if not isinstance(part, pa.ChunkedArray):
        return part
    if part.num_chunks == 1:
        return part.chunk(0)
    # Together the chunks may hold more text than 32-bit offsets reach.
    return (part.cast(pa.large_string()) if part.type == pa.string() else part).combine_chunks()


def column_of(values: pa.Array | list[Any]) -> Column | None:
    """The values in the narrowest shape that holds them, if any does."""
    if isinstance(values, list):
        return encode_whole(values)
    return from_array(values)


def python_values(values: pa.Array | list[Any], rows: np.ndarray | None) -> Sequence[Any]:
    """The objects that the function gets in these rows, or in all of them."""
    if isinstance(values, list):
        return values if rows is None else list(map(values.__getitem__, rows.tolist()))
    column = from_array(values)
    return decode(column if rows is None else take(column, rows))


def row_function(
    f: Callable[..., Any], are_columns: tuple[bool, ...], names: Sequence[str], scalars: Sequence[Any]
) -> Callable[[Sequence[Any]], Any]:
    """`f` as a function of a row of the columns. The last of its arguments are given by `names`."""
    return _binder(are_columns, len(names))(f, *names, *scalars)


@lru_cache(maxsize=256)
def _binder(are_columns: tuple[bool, ...], keywords: int) -> Callable[..., Any]:
    """To a kernel the scalars are then captured values, so that one may be a format, a pattern or a dict."""
    names = [f"name{i}" for i in range(keywords)]
    scalars = [f"scalar{i}" for i in range(are_columns.count(False))]
    sources = {True: (f"row[{i}]" for i in range(len(are_columns))), False: (name for name in scalars)}
    passed = [next(sources[is_column]) for is_column in are_columns]
    if keywords:
        passed[-keywords:] = [f"**{{{', '.join(map('{}: {}'.format, names, passed[-keywords:]))}}}"]
    source = f"lambda {', '.join(['f', *names, *scalars])}: lambda row: f({', '.join(passed)})"
    # By this file name the compiler knows that the code is ours, and blames none of it in a refusal.
    return eval(compile(source, f"{__file__}:binder", "eval"), {"__name__": __name__})
