"""Columns of (key, value) rows."""

from __future__ import annotations

from functools import lru_cache

from colspark.columns.column import Column
from colspark.columns.shapes import Shape, Struct
from colspark.columns.tuples import with_fields


def is_tuple(shape: Shape | None) -> bool:
    return isinstance(shape, Struct) and shape.kind in ("tuple", "named", "row")


def pair(first: Column, second: Column) -> Column:
    return Column(_pair_shape(first.shape, second.shape), first.length, (), (first, second))


@lru_cache(maxsize=256)
def _pair_shape(first: Shape, second: Shape) -> Struct:
    """The same object each time, which is quicker to compare than a new one."""
    return Struct((first, second))


def as_pairs(column: Column, allow_longer: bool = False) -> Column | None:
    """The rows as plain (key, value) tuples, or None if it would take Python to say what they are."""
    column = with_fields(column)
    width = len(column.shape.children)
    if not is_tuple(column.shape) or width < 2 or (width > 2 and not allow_longer):
        return None
    is_plain = width == 2 and column.shape.python_class is tuple
    return column if is_plain and type(column) is Column else pair(*column.children[:2])
