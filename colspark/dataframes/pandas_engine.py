"""colspark as the `engine` of pandas' `apply` and `map`.

A function that compiles runs in kernels. pandas itself does the rows that step aside, on the caller's thread,
and every other call, so that warnings, side effects and exceptions are always its own.
"""

from __future__ import annotations

import functools
import logging
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from colspark.columns.buffers import BATCH_ROWS
from colspark.columns.column import Column
from colspark.columns.numpy_out import to_ndarray
from colspark.columns.pandas_in import SeriesReader, in_rows_of, python_values
from colspark.columns.shapes import NONE, OPAQUE, Struct, Vector, union
from colspark.columns.types.arrays import DTYPE_NAMES
from colspark.columns.types.missing import NA, NAT
from colspark.compiler.python.field_reads import field_reads
from colspark.dataframes.answers import Answers
from colspark.dataframes.map_kernel import WATCHES_UNDERFLOW, MapKernel, compile_map
from colspark.dataframes.pandas_results import as_array, is_number, shapes_chosen

# The manual gives this name, and programs configure it.
log = logging.getLogger("colspark.api.pandas_engine")

# pandas finishes fewer rows than this before a kernel could be loaded.
MIN_ROWS = 10_000

# Stands for a column whose values have no shape. A kernel cannot use one without reading which option it is.
_UNREADABLE = union(NONE, NA, NAT, OPAQUE)
# Calls a function on the rows with these numbers, as pandas would.
Visit = Callable[[np.ndarray, Callable[[Any], None]], object]


class _LeftToPandas(Exception):
    """pandas is to do this call itself. The message says why."""


class PandasEngine:
    """What pandas asks of an execution engine."""

    @staticmethod
    def map(
        data: pd.Series,
        func: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        decorator: object,
        skip_na: bool,
    ) -> pd.Series:
        f = _bound(func, args, kwargs)
        try:
            return _map(data, _unless_missing(f) if skip_na else f)
        except _LeftToPandas as reason:
            log.info("pandas runs this map itself: %s", reason)
        return data.map(f, "ignore" if skip_na else None)

    @staticmethod
    def apply(
        data: pd.DataFrame | np.ndarray,
        func: Any,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        decorator: object,
        axis: int | str,
    ) -> Any:
        try:
            if axis not in (1, "columns") or not callable(func) or isinstance(func, np.ufunc):
                raise _LeftToPandas("it does not call a function for each row")
            run = _apply_raw if isinstance(data, np.ndarray) else _apply
            return run(data, _bound(func, args, kwargs))
        except _LeftToPandas as reason:
            log.info("pandas runs this apply itself: %s", reason)
        if isinstance(data, np.ndarray):
            frame = pd.DataFrame(data, dtype=data.dtype)
            return frame.apply(func, axis, raw=True, args=args, **kwargs).to_numpy()
        return data.apply(func, axis, args=args, **kwargs)


def _bound(func: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Callable[[Any], Any]:
    f = functools.partial(func, **kwargs) if kwargs else func
    return (lambda row: f(row, *args)) if args else f


def _unless_missing(f: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """`f`, but missing values pass through. `pd.isna` would not do, as it looks inside a list."""
    na, nat, floats = pd.NA, pd.NaT, (float, np.floating)
    return lambda v: v if v is None or v is na or v is nat or (isinstance(v, floats) and v != v) else f(v)


def _map(data: pd.Series, f: Callable[[Any], Any]) -> pd.Series:
    _check_size(data, pd.Series)
    if isinstance(data.dtype, pd.CategoricalDtype):
        raise _LeftToPandas("it calls the function only once for each category")
    if (values := python_values(data)) is None:
        raise _LeftToPandas(f"kernels do not read these values of the dtype {data.dtype}")
    # Within a tuple, a dict is not taken for the kernel's own to change.
    shape = Struct((values.shape,))
    rows = SeriesReader(
        shape, lambda start, stop: Column(shape, stop - start, (), [values.load(start, stop)])
    )
    kernel = _kernel(lambda row: f(row[0]), rows)
    parts = _answers(kernel, rows, len(data), f, lambda odd, call: data.take(odd).map(call))

    def as_pandas_would(like: pd.Series, answers: list[Any]) -> pd.Series:
        return like.map(functools.partial(next, iter(answers)))

    array = as_array(parts, lambda answers: as_pandas_would(data.take([0] * len(answers)), answers))
    if array is None:
        return as_pandas_would(data, _as_list(parts))
    return pd.Series(array, data.index, array.dtype, name=data.name, copy=False)


def _apply(frame: pd.DataFrame, f: Callable[[Any], Any]) -> pd.Series:
    _check_size(frame, pd.DataFrame)
    rows = _rows_of(frame, f)
    kernel = _kernel(f, rows)
    for number in kernel.fields_read:
        if isinstance(rows.shape, Struct) and rows.shape.items[number] == _UNREADABLE:
            raise _unreadable(frame, rows.shape.names[number])
    parts = _answers(kernel, rows, len(frame), f, lambda odd, call: frame.take(odd).apply(call, axis=1))
    if any(isinstance(value, pd.Series) for part in parts for value in part.odd_values):
        raise _LeftToPandas("its answers may make a frame")
    array = as_array(parts, pd.Series)
    result = pd.Series(_as_list(parts)) if array is None else pd.Series(array, dtype=array.dtype, copy=False)
    result.index = frame.index
    return result.__finalize__(frame, method="apply")


def _apply_raw(matrix: np.ndarray, f: Callable[[Any], Any]) -> np.ndarray:
    _check_size(matrix, np.ndarray)
    if matrix.dtype not in DTYPE_NAMES:
        raise _LeftToPandas(f"kernels do not read rows of the dtype {matrix.dtype}")
    shape = Vector(DTYPE_NAMES[matrix.dtype], matrix.shape[1])
    rows = SeriesReader(shape, lambda a, b: Column(shape, b - a, (np.ascontiguousarray(matrix[a:b]),)))
    parts = _answers(_kernel(f, rows), rows, len(matrix), f, lambda odd, call: list(map(call, matrix[odd])))
    columns = [column for column in map(Answers.as_column, parts) if column is not None]
    first, *others = set().union(*map(shapes_chosen, columns)) or [None]
    if others or first is None or not is_number(first) or len(columns) < len(parts):
        # NumPy would cast them to the type of the first.
        raise _LeftToPandas("its answers are not numbers of one type")
    return to_ndarray([c if c.shape == first else c.children[c.shape.children.index(first)] for c in columns])


def _check_size(data: Any, cls: type) -> None:
    if type(data) is not cls:
        raise _LeftToPandas(f"`{type(data).__name__}` is a subclass, which may act in its own way")
    if len(data) < MIN_ROWS or not data.size:  # type: ignore[attr-defined, arg-type]
        raise _LeftToPandas(f"compiling does not pay for fewer than {MIN_ROWS:,} rows")


def _rows_of(frame: pd.DataFrame, f: Callable[[Any], Any]) -> SeriesReader:
    """The rows that `apply(axis=1)` passes, less the columns that `f` is sure not to read."""
    names = tuple(frame.columns)
    if set(map(type, names)) != {str} or len(set(names)) < len(names):
        raise _LeftToPandas("the names of its columns repeat, or are not all strings")
    reads = field_reads([f], Struct((NONE,) * len(names), "row", names))
    if not reads.is_whole:
        names = tuple(names[number] for number in sorted(reads.fields))
    dtype = frame.iloc[0].dtype
    fields = [in_rows_of(dtype, frame[name]) for name in names]
    if None in fields and not reads.is_whole:
        raise _unreadable(frame, names[fields.index(None)])
    shape = Struct(tuple(field.shape if field else _UNREADABLE for field in fields), "series", names)

    def load(start: int, stop: int) -> Column:
        unread = Column(_UNREADABLE, stop - start)
        return Column(shape, stop - start, (), [own.slice(start, stop) if own else unread for own in fields])

    return SeriesReader(shape, load)


def _unreadable(frame: pd.DataFrame, name: str) -> _LeftToPandas:
    return _LeftToPandas(
        f"kernels do not read the values of the column {name!r}, of the dtype {frame[name].dtype}"
    )


def _kernel(f: Callable[[Any], Any], rows: SeriesReader) -> MapKernel:
    kernel = compile_map(f, rows.shape, rows.slice(0, MIN_ROWS))
    if isinstance(kernel, str):
        raise _LeftToPandas(kernel)
    if kernel.may_change_rows:
        raise _LeftToPandas("the function may change an object that the frame holds")
    if kernel.would_miss_underflow:
        raise _LeftToPandas(WATCHES_UNDERFLOW)
    return kernel


def _answers(
    kernel: MapKernel, rows: SeriesReader, count: int, f: Callable[[Any], Any], visit: Visit
) -> list[Answers]:
    starts = range(0, count, BATCH_ROWS)
    parts = kernel.run_in_threads([rows.slice(start, min(start + BATCH_ROWS, count)) for start in starts])
    for start, part in zip(starts, parts, strict=True):
        if len(part.odd_rows):
            part.odd_values = _collected(visit, start + part.odd_rows, f)
    if odd := sum(len(part.odd_rows) for part in parts):
        log.debug("pandas has done %d of %d rows, from which the kernel stepped aside", odd, count)
    return parts


def _collected(visit: Visit, rows: np.ndarray, f: Callable[[Any], Any]) -> list[Any]:
    values: list[Any] = []
    visit(rows, lambda row: values.append(f(row)))
    return values


def _as_list(parts: Sequence[Answers]) -> list[Any]:
    return [value for part in parts for value in part.as_list()]
