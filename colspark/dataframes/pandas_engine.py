"""colspark as the `engine` of pandas' `apply` and `map`.

A function that compiles runs in kernels. For any other call, and for one that raises, pandas does the work
itself, so that results, side effects and exceptions are always its own.
"""

from __future__ import annotations

import atexit
import functools
import logging
import os
import pickle
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from colspark import backends
from colspark.api.submission.jobs import gather, rows_of
from colspark.columns.arrow_out import to_array
from colspark.columns.buffers import BATCH_ROWS
from colspark.columns.column import Chunk, Column
from colspark.columns.decode import row_reader
from colspark.columns.numpy_out import to_ndarray
from colspark.columns.pandas_in import Slicer, is_text, python_values, rows_of_frame
from colspark.columns.reshape import options_of
from colspark.columns.shapes import BOOL, FLOAT, INT, STR, NumpyScalar, Shape, Union, Vector
from colspark.columns.types.arrays import DTYPE_NAMES
from colspark.compiler.model.notes import DRAWS
from colspark.compiler.refusals import Refusal
from colspark.compiler.stage.sinks import Columns
from colspark.core import files
from colspark.core.errors import JobFailed
from colspark.core.events import ListenerBus
from colspark.core.frozen import Frozen
from colspark.core.settings import Settings
from colspark.io.memory import even_bounds
from colspark.plan.lineage import NarrowDependency, Node
from colspark.plan.operations import Narrow, Source
from colspark.plan.steps import Kind, Step
from colspark.runtime.steps import FusedSteps

# The manual gives this name, and programs configure it.
log = logging.getLogger("colspark.api.pandas_engine")

# pandas is through fewer rows than this before a kernel could be loaded.
MIN_ROWS = 10_000

_FLOATS = {FLOAT, NumpyScalar("float64")}
_INTS = {INT, NumpyScalar("int64")}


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
        f, na_action = _bound(func, args, kwargs), "ignore" if skip_na else None
        chunks = None
        # pandas maps a categorical's categories, not its rows.
        if type(data) is pd.Series and not isinstance(data.dtype, pd.CategoricalDtype):
            present = data.dropna() if skip_na else data
            if len(present) >= MIN_ROWS:
                chunks = _run(f, python_values(present), len(present), "map")
        if chunks is None:
            return data.map(f, na_action)
        values = _typed(chunks)
        if values is not None and len(present) == len(data):
            return pd.Series(values, data.index, name=data.name, copy=False)
        if values is not None and data.dtype == values.dtype == np.float64:
            filled = data.to_numpy(copy=True)
            filled[~np.isnan(filled)] = values
            return pd.Series(filled, data.index, name=data.name, copy=False)
        # Handing pandas the answers one by one leaves the choice of their dtype to it.
        return data.map(functools.partial(next, iter(rows_of([chunks]))), na_action)

    @staticmethod
    def apply(
        data: pd.DataFrame | np.ndarray,
        func: Any,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        decorator: object,
        axis: int | str,
    ) -> Any:
        is_by_row = axis in (1, "columns") and callable(func) and not isinstance(func, np.ufunc)
        f = _bound(func, args, kwargs) if is_by_row and len(data) >= MIN_ROWS and data.size else None
        if isinstance(data, np.ndarray):
            if f and (values := _apply_raw(data, f)) is not None:
                return values
            return (
                pd.DataFrame(data, dtype=data.dtype)
                .apply(func, axis, raw=True, args=args, **kwargs)
                .to_numpy()
            )
        chunks = (
            _run(f, rows_of_frame(data), len(data), "apply") if f and type(data) is pd.DataFrame else None
        )
        if chunks is None:
            return data.apply(func, axis, args=args, **kwargs)
        values = _typed(chunks)
        result = pd.Series(rows_of([chunks]) if values is None else values, copy=False)
        result.index = data.index
        return result.__finalize__(data, method="apply")


def _bound(func: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Callable[[Any], Any]:
    f = functools.partial(func, **kwargs) if kwargs else func
    return (lambda row: f(row, *args)) if args else f


def _apply_raw(matrix: np.ndarray, f: Callable[[Any], Any]) -> np.ndarray | None:
    if matrix.dtype not in DTYPE_NAMES:
        return None
    shape = Vector(DTYPE_NAMES[matrix.dtype], matrix.shape[1])
    chunks = _run(
        f, lambda a, b: Column(shape, b - a, (np.ascontiguousarray(matrix[a:b]),)), len(matrix), "apply"
    )
    # NumPy would cast answers of several types to that of the first.
    values = _typed(chunks) if chunks and len(_chosen(chunks)) == 1 else None
    return values if isinstance(values, np.ndarray) else None


@dataclass(frozen=True)
class _Slices:
    """Rows read straight from the caller's data, which cannot change while the caller waits."""

    slicer: Slicer
    start: int
    stop: int

    def read(self) -> Iterator[Chunk]:
        for start in range(self.start, self.stop, BATCH_ROWS):
            yield self.slicer(start, min(start + BATCH_ROWS, self.stop))


def _run(f: Callable[[Any], Any], slicer: Slicer | None, count: int, name: str) -> list[Chunk] | None:
    """What `f` makes of the rows, or None if kernels cannot tell."""
    if slicer is None:
        log.info("pandas runs this %s itself: its values have no columnar form", name)
        return None
    driver = _driver()
    bounds = even_bounds(count, driver.default_parallelism)
    rows = Node(Source([_Slices(slicer, *span) for span in bounds], count), (), len(bounds), "pandas")
    first = slicer(0, 1)
    try:
        step = Narrow((Step(Kind.MAP, name),), Frozen([(f,)]))
        if _draws(step, first.shape):
            log.info("pandas runs this %s itself: kernels do not follow the seed of `random`", name)
            return None
        node = Node(step, (NarrowDependency(rows),), len(bounds), name)
        partitions = driver.submit(node, range(len(bounds)), gather, {}, name).wait()
    except (JobFailed, pickle.PicklingError) as error:
        log.info("pandas runs this %s itself: %s", name, error)
        return None
    # As `f` has compiled, one more call does no harm.
    if isinstance(f(row_reader(first)(0)), pd.Series):
        log.info("pandas runs this %s itself: its answers make a frame", name)
        return None
    return [chunk for chunks in partitions for chunk in chunks]


def _draws(narrow: Narrow, shape: Shape) -> bool:
    """Whether the kernel can draw a random number, on any row."""
    program = FusedSteps([(Kind.MAP, narrow.arguments.load()[0])]).program(shape, Columns())
    return not isinstance(program, Refusal) and DRAWS in program.kernel.notes


_starting = threading.Lock()
_drivers: dict[int, backends.Driver] = {}


def _driver() -> backends.Driver:
    """This process's own engine. It is no SparkContext, so the program may start and stop those freely."""
    with _starting:
        if os.getpid() not in _drivers:
            settings = {"spark.master": "local[*]", "spark.app.name": "pandas", "colspark.compile": "require"}
            # Starting claims `SparkFiles`, which must go on answering for the program's own context.
            theirs = files.set_root(None)
            try:
                _drivers[os.getpid()] = backends.start(Settings(settings), ListenerBus())
            finally:
                files.set_root(theirs)
        return _drivers[os.getpid()]


@atexit.register
def _stop() -> None:
    if driver := _drivers.pop(os.getpid(), None):
        driver.stop()


def _chosen(chunks: list[Chunk]) -> set[Shape | None]:
    """The shapes that the rows really have, with None for rows that have none."""
    shapes: set[Shape | None] = set()
    for chunk in filter(len, chunks):
        if not isinstance(chunk, Column):
            shapes.add(None)
        elif isinstance(chunk.shape, Union):
            shapes.update(o for i, o in enumerate(chunk.shape.options) if (chunk.buffers[0] == i).any())
        else:
            shapes.add(chunk.shape)
    return shapes


def _typed(chunks: list[Chunk]) -> Any:
    """The answers as the array that pandas would make of them, where that is plain; else None."""
    shapes = _chosen(chunks)
    columns = [chunk for chunk in chunks if isinstance(chunk, Column) and chunk.length]
    if shapes == {STR} and is_text(dtype := pd.Series(["a"]).dtype):
        return pd.array(pa.chunked_array([to_array(_part(c, STR)) for c in columns]), dtype)
    if shapes <= _FLOATS | _INTS and len(shapes) > 1:
        return np.concatenate([_merged(c, np.float64 if shapes & _FLOATS else np.int64) for c in columns])
    shape = shapes.pop()
    if not shapes and (shape in (BOOL, INT, FLOAT) or isinstance(shape, NumpyScalar)):
        return to_ndarray([_part(column, shape) for column in columns])
    return None


def _part(column: Column, shape: Any) -> Column:
    return column if column.shape == shape else column.children[options_of(column.shape).index(shape)]


def _merged(column: Column, dtype: type) -> np.ndarray:
    if not isinstance(column.shape, Union):
        return column.buffers[0].astype(dtype, copy=False)
    merged: np.ndarray = np.empty(column.length, dtype)
    for i, option in enumerate(column.children):
        if option.shape in _FLOATS | _INTS:
            np.copyto(merged, option.buffers[0], "unsafe", column.buffers[0] == i)
    return merged
