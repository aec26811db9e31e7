"""A udf's function with its scalar arguments, and the kernels that it has needed so far."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from colspark.columns.arrow_in import is_flat, shape_of_arrays, to_column
from colspark.columns.arrow_types import Misfit
from colspark.columns.buffers import BATCH_ROWS
from colspark.columns.column import Column, LazyColumn
from colspark.columns.shapes import NONE, Shape, Struct, union
from colspark.core.failed_rows import shortened
from colspark.dataframes import short_calls
from colspark.dataframes.answers import Answers
from colspark.dataframes.arguments import Values, column_of, part_of, python_values
from colspark.dataframes.captured import CaptureWatcher
from colspark.dataframes.map_kernel import NO_JSON_SEEN, WATCHES_UNDERFLOW, MapKernel, compile_map
from colspark.dataframes.results import as_type
from colspark.dataframes.short_calls import ShortCall

# CPython does a row in the time that checking this many captured items for changes takes.
ITEMS_PER_ROW = 32
# So many captured items are checked for changes however few the rows are.
_FREE_ITEMS = 10_000

Batch = Sequence[pa.Array | list[Any]]


class _Compiled(NamedTuple):
    kernel: MapKernel
    captured: CaptureWatcher


class _ArrayTypes(NamedTuple):
    """How arrays of some flat types are read."""

    types: list[pa.DataType]
    shape: Struct
    # The positions of the arrays that have had no nulls so far.
    required: list[int]


class _Short(NamedTuple):
    """What `run_short` needs for arrays of these types."""

    layout: _ArrayTypes
    compiled: _Compiled
    idle: deque[ShortCall]


class BoundCall:
    def __init__(self, f: Callable[[Sequence[Any]], Any], name: str) -> None:
        """`f` takes a row of the columns."""
        self._f, self._name = f, name
        self._kernels: dict[Shape, _Compiled | str] = {}
        self._layout: _ArrayTypes | None = None
        self._short: _Short | None = None

    def run_short(self, columns: Sequence[Any], returns: pa.DataType | None) -> pa.Array | None:
        """The results of a short call that is like the one before. None if it has to go through `run`."""
        if self._short is None:
            return None
        layout, (kernel, captured), idle = self._short
        try:
            call = idle.pop()
        except IndexError:
            call = ShortCall(kernel, layout.types)
        try:
            length = call.take(columns)
            if not (length and _is_worth_checking(captured, length) and captured.is_current()):
                return None
            if kernel.would_miss_underflow or kernel.needs_another_thread:
                return None
            array = call.run(length)
            return array if array is None else as_type(array, returns)
        except Misfit:
            # The general way names the row.
            return None
        finally:
            call.release()
            idle.append(call)

    def run(self, columns: Sequence[Values], count: int) -> list[Answers | list[Any]]:
        """The answers for columns of this length, a batch of rows at a time."""
        starts = range(0, count, BATCH_ROWS)

        def part(start: int) -> Batch:
            return [part_of(values, start, min(start + BATCH_ROWS, count)) for values in columns]

        shape = self._flat_shape(columns)

        def rows(start: int) -> Column:
            assert shape is not None
            # Lazy, so that the threads share the work of converting too.
            return LazyColumn(shape, min(BATCH_ROWS, count - start), lambda: _flat_rows(part(start), shape))

        kernel = self.kernel_for(shape, count, rows(0)) if shape and len(starts) > 1 else None
        if not isinstance(kernel, MapKernel):
            return [self._run_part(part(start), start) for start in starts]
        batches = kernel.run_in_threads(map(rows, starts))
        for start, answers in zip(starts, batches, strict=True):
            if len(answers.odd_rows):
                answers.odd_values = self._interpret(part(start), answers.odd_rows, start)
        return list(batches)

    def _run_part(self, part: Batch, first_row: int) -> Answers | list[Any]:
        rows = self.rows_of(part)
        kernel = None if rows is None else self.kernel_for(rows.shape, rows.length, rows)
        if (
            rows is None
            or not isinstance(kernel, MapKernel)
            or (kernel.may_change_rows and list in map(type, part))
        ):
            return self._interpret(part, None, first_row)
        self._prepare_short(rows.shape)
        answers = kernel.run(rows)
        if len(answers.odd_rows):
            answers.odd_values = self._interpret(part, answers.odd_rows, first_row)
        return answers

    def kernel_for(self, shape: Shape, rows: int, first_rows: Column | None = None) -> MapKernel | str:
        """The kernel that would take so many rows of this shape now, or why CPython would."""
        found = self._kernels.get(shape)
        if isinstance(found, _Compiled):
            if not _is_worth_checking(found.captured, rows):
                return "checking the containers that it reads for changes would take longer than the rows do"
            if not found.captured.is_current():
                found = None
        if found is None:
            kernel = compile_map(self._f, shape, first_rows)
            found = kernel if isinstance(kernel, str) else _Compiled(kernel, CaptureWatcher(kernel.program))
            if found is not NO_JSON_SEEN:
                self._kernels[shape] = found
        if isinstance(found, str):
            return found
        return WATCHES_UNDERFLOW if found.kernel.would_miss_underflow else found.kernel

    def rows_of(self, part: Batch) -> Column | None:
        """The columns as one of tuples, or None if some values have no shape."""
        if shape := self._flat_shape(part):
            return _flat_rows(part, shape)
        columns = [column for column in map(column_of, part) if column is not None]
        if len(columns) < len(part):
            return None
        return Column(Struct(tuple(column.shape for column in columns)), len(part[0]), (), columns)

    def _prepare_short(self, shape: Shape) -> None:
        layout, compiled = self._layout, self._kernels[shape]
        if layout is None or layout.shape is not shape or isinstance(compiled, str):
            return
        if self._short is None or self._short.layout is not layout or self._short.compiled is not compiled:
            self._short = _Short(layout, compiled, deque()) if short_calls.suits(compiled.kernel) else None

    def _flat_shape(self, part: Sequence[Any]) -> Struct | None:
        """The quick way to the shape of arrays whose types settle it, but for nulls.

        A column that has had nulls stays optional, or each mix of columns with and without needs a kernel.
        """
        if list in map(type, part):
            return None
        types, layout = [array.type for array in part], self._layout
        if layout is None or layout.types != types:
            if not all(map(is_flat, types)):
                return None
            shapes = [shape_of_arrays(kind, []) for kind in types]
            layout = self._layout = _ArrayTypes(types, Struct(tuple(shapes)), list(range(len(types))))
        if optional := [i for i in layout.required if part[i].null_count]:
            shapes = [union(NONE, s) if i in optional else s for i, s in enumerate(layout.shape.items)]
            required = [i for i in layout.required if i not in optional]
            layout = self._layout = _ArrayTypes(types, Struct(tuple(shapes)), required)
        return layout.shape

    def _interpret(self, part: Batch, rows: np.ndarray | None, first_row: int) -> list[Any]:
        f, answers = self._f, list[Any]()
        arguments = zip(*[python_values(values, rows) for values in part], strict=True)
        try:
            for row in arguments:
                answers.append(f(row))
        except Exception as error:
            number = first_row + (len(answers) if rows is None else int(rows[len(answers)]))
            error.add_note(f"In row {number} of the udf {self._name}: {', '.join(map(shortened, row))}")
            raise
        return answers


def _flat_rows(part: Batch, shape: Struct) -> Column:
    return Column(shape, len(part[0]), (), list(map(to_column, part, shape.items)))


def _is_worth_checking(captured: CaptureWatcher, rows: int) -> bool:
    return captured.size <= _FREE_ITEMS + rows * ITEMS_PER_ROW
