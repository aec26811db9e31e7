"""Columns to Python rows: all at once, a field at a time, or one row on demand."""

from __future__ import annotations

from collections import UserList
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import chain, pairwise
from typing import Any

from colspark.columns.arrow_columns import ColumnsToArrow
from colspark.columns.column import Chunk, Column, PickledRows
from colspark.columns.gather import select
from colspark.columns.layouts import Parts, Union
from colspark.columns.types.foreign import Foreign
from colspark.columns.types.opaque import OPAQUE
from colspark.core.pickling import loads
from colspark.core.result_iterable import ResultIterable

# A longer group is decoded a slice at a time as it is read, since its objects may not fit in memory.
LONG_GROUP = 1 << 20
_SLICE_ROWS = 4096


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
    if _may_have_long_group(own):
        groups = (own.children[0].slice(*span) for span in pairwise(own.buffers[0].tolist()))
        return [ResultIterable(_LongRun(g) if g.length > LONG_GROUP else decode(g)) for g in groups]
    return shape.put_together(Parts(own.buffers, list(map(decode, own.children))), own.length)


def row_reader(column: Column) -> Callable[[int], Any]:
    """A function from a row's number to a fresh copy of it, for when only a few rows are wanted."""
    children = list(map(row_reader, column.children))
    if isinstance(column.shape, Union):
        tag = column.buffers[0].item
        return lambda row: children[tag(row)](row)
    return column.shape.reader(column, children) or (lambda row: decode(column.slice(row, row + 1))[0])


def _may_have_long_group(column: Column) -> bool:
    """Whether a group may be decoded anew at each reading. Changes to mutable items would be lost by that."""
    if column.shape.python_class is not ResultIterable or column.children[0].length <= LONG_GROUP:
        return False
    (item,) = column.shape.children
    return not any(o.is_mutable for o in (item.options if isinstance(item, Union) else [item]) if o != OPAQUE)


class _LongRun(UserList[Any]):
    """A column's rows. They become a list only for something other than counting them or reading them."""

    def __new__(cls, rows: Any) -> Any:
        # `UserList` makes its slices and sums by calling the class.
        return super().__new__(cls) if isinstance(rows, Column) else list(rows)

    def __init__(self, rows: Column) -> None:
        self._rows = rows

    @cached_property
    def data(self) -> list[Any]:  # type: ignore[override]
        return decode(self._rows)

    def __len__(self) -> int:
        return len(vars(self).get("data", self._rows))

    def __iter__(self) -> Iterator[Any]:
        if "data" in vars(self):
            return iter(self.data)
        bounds = pairwise([*range(0, len(self), _SLICE_ROWS), len(self)])
        return chain.from_iterable(decode(self._rows.slice(*span)) for span in bounds)

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (), None, iter(self)
