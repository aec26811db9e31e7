"""Arrow tables that the driver holds, read in place."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

import pyarrow as pa

from colspark.columns.arrow_in import is_in_place, row_shape, shape_of_arrays, to_column
from colspark.columns.column import Column, LazyColumn
from colspark.columns.narrow import NarrowColumn
from colspark.columns.reshape import concat
from colspark.columns.shapes import Shape, Struct
from colspark.core.shared import Shared
from colspark.io.memory import SharedSplit, even_bounds, rows_per_chunk
from colspark.io.trimming import trimmed_table
from colspark.plan.operations import Source

# Batches this much smaller than a chunk cost more to run one by one than to join.
SMALL_BATCH_SHARE = 16
# Lambdas seldom read all of a wide table, so its chunks are sized by this share of its bytes.
READ_SHARE = 4
# Making a table this large leaves Arrow's allocator with freed memory, which our own could not reuse.
LARGE_TABLE_BYTES = 16 << 20


def table_source(data: Any, slices: int) -> Source:
    """`Row`s of a table, or the plain values of a single array."""
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(data, pandas.DataFrame | pandas.Series):
        # Arrow shares the frame's memory. While this copy lives, pandas copies before it writes there.
        data = data.copy(deep=False)
    table, is_records = _as_table(data)
    shapes = tuple(shape_of_arrays(column.type, column.chunks) for column in table.columns)
    sample = next(filter(len, table.to_batches()), table.schema)
    shape = row_shape(shapes, sample) if is_records else shapes[0]
    nbytes, count = table.get_total_buffer_size(), max(table.num_rows, 1)
    if nbytes >= LARGE_TABLE_BYTES:
        pa.default_memory_pool().release_unused()
    step = rows_per_chunk(count, min(nbytes, table.nbytes) // READ_SHARE)
    splits = []
    for start, stop in even_bounds(table.num_rows, slices):
        partition = TablePartition(table.slice(start, stop - start), shape, step, data)
        splits.append(SharedSplit(Shared(partition), stop - start, nbytes * (stop - start) // count, shape))
    return Source(splits, table.num_rows)


def _as_table(data: Any) -> tuple[pa.Table, bool]:
    if isinstance(data, pa.Table):
        return data, True
    if hasattr(data, "__arrow_c_stream__"):
        values = data if isinstance(data, pa.ChunkedArray) else pa.chunked_array(data)
    elif hasattr(data, "__arrow_c_array__"):
        values = pa.chunked_array([pa.array(data)])
    else:
        raise TypeError(
            f"fromArrow takes an object with __arrow_c_stream__, such as a table of pyarrow, pandas, Polars "
            f"or DuckDB, not {type(data).__name__}. For lists and NumPy arrays, use parallelize."
        )
    if pa.types.is_struct(values.type) and not values.null_count:
        batches = [pa.RecordBatch.from_struct_array(chunk) for chunk in values.chunks]
        return pa.Table.from_batches(batches, pa.schema(list(values.type))), True
    return pa.Table.from_arrays([values], ["value"]), False


class TablePartition:
    def __init__(self, table: pa.Table, shape: Shape, step: int, owner: object = None) -> None:
        self._table, self._shape, self._step, self._owner = table, shape, step, owner
        self._is_records = isinstance(shape, Struct) and shape.kind == "row"

    def __reduce__(self) -> tuple[Any, ...]:
        # Arrow pickles a slice with all the memory that it was cut from, but writes only the slice.
        table, sink = trimmed_table(self._table), pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
        return _received, (sink.getvalue(), self._shape, self._step)

    def chunks(self) -> Iterator[Column]:
        for length, fields in self._pieces:
            # Conversions are made afresh, so that they last no longer than their chunk.
            columns = [field if isinstance(field, Column) else field() for field in fields]
            yield Column(self._shape, length, (), columns) if self._is_records else columns[0]

    @cached_property
    def _pieces(self) -> list[tuple[int, list[Any]]]:
        """For each chunk, its length and each field's column, or a maker of one if it needs converting."""
        shapes = self._shape.items if isinstance(self._shape, Struct) and self._is_records else (self._shape,)
        pieces = []
        for batches in _regrouped(self._table.to_batches(), self._step):
            length, fields = sum(map(len, batches)), list[Any]()
            for i, shape in enumerate(shapes):
                arrays = [batch.column(i) for batch in batches]
                fields.append(_field(arrays, shape, length))
            pieces.append((length, fields))
        return pieces


def _received(data: pa.Buffer, shape: Shape, step: int) -> TablePartition:
    return TablePartition(pa.ipc.open_stream(data).read_all(), shape, step)


def _field(arrays: list[pa.Array], shape: Shape, length: int) -> Column | Callable[[], Column]:
    if len(arrays) > 1 or not is_in_place(arrays[0].type, shape):
        return partial(LazyColumn, shape, length, partial(_convert, arrays, shape))
    column = to_column(arrays[0], shape)
    return column if (stored := column.narrow()) is None else partial(NarrowColumn, stored)


def _convert(arrays: list[pa.Array], shape: Shape) -> Column:
    return concat([to_column(array, shape) for array in arrays])


def _regrouped(batches: list[pa.RecordBatch], step: int) -> Iterator[list[pa.RecordBatch]]:
    """Runs of about `step` rows: small batches together, and large ones in slices."""
    small, held = list[pa.RecordBatch](), 0
    for batch in filter(len, batches):
        is_small = len(batch) < step // SMALL_BATCH_SHARE
        if small and (not is_small or held >= step):
            yield small
            small, held = [], 0
        if is_small:
            small.append(batch)
            held += len(batch)
        else:
            for start, stop in even_bounds(len(batch), max(1, round(len(batch) / step))):
                yield [batch.slice(start, stop - start)]
    if small:
        yield small
