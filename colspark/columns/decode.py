"""Columns to Python rows: all at once, a field at a time, or one row on demand."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from colspark.columns.arrow_columns import ColumnsToArrow
from colspark.columns.column import Chunk, Column, PickledRows
from colspark.columns.gather import select
from colspark.columns.layouts import Parts, Union
from colspark.columns.types.foreign import Foreign
from colspark.core.pickling import loads


def decode(chunk: Chunk) -> list[Any]:
    """The chunk's rows as fresh values, which the caller may change."""
    if isinstance(chunk, PickledRows):
        return loads(chunk.data)
    if not chunk.length:
        return []
    shape = chunk.shape
    if isinstance(shape, Union):
        # Rows that are not chosen may hold anything, such as bytes that are not UTF-8.
        tags = chunk.buffers[0]
        options = [iter(decode(select(child, tags == i))) for i, child in enumerate(chunk.children)]
        return list(map(next, map(options.__getitem__, tags.tobytes())))
    if isinstance(shape, Foreign):
        return ColumnsToArrow().convert(chunk).to_pylist()
    own = chunk.trimmed()
    return shape.put_together(Parts(own.buffers, list(map(decode, own.children))), own.length)


def row_reader(column: Column) -> Callable[[int], Any]:
    """A function from a row's number to a fresh copy of it, for when only a few rows are wanted."""
    children = list(map(row_reader, column.children))
    if isinstance(column.shape, Union):
        tag = column.buffers[0].item
        return lambda row: children[tag(row)](row)
    return column.shape.reader(column, children) or (lambda row: decode(column.slice(row, row + 1))[0])
