"""Changing the shape or the memory of columns without making Python values."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from colspark.columns.blanks import blank
from colspark.columns.buffers import SMALLEST_POOLED, Allocate, allocate, fills_its_memory
from colspark.columns.column import Column, LazyColumn
from colspark.columns.gather import take
from colspark.columns.layouts import ByteRuns, Fields, ItemRuns, Offsets, Shape, Union
from colspark.columns.shapes import NONE, Struct, VariableTuple, union
from colspark.columns.types.none import ONLY_NONES


def options_of(shape: Shape) -> tuple[Shape, ...]:
    return shape.options if isinstance(shape, Union) else (shape,)


def unify(a: Shape, b: Shape) -> Shape | None:
    """The narrowest shape that holds the rows of both, with Unions as near the leaves as they can be.

    None when that would put a container in a Union with anything but `None`, unless all are instances of
    different classes. `List(NONE)` is the shape of
    lists that are all empty, and so gives way to any other list.
    """
    if a == b:
        return a
    options = [_beside(option, b) for option in options_of(a)]
    for option in (_beside(option, a) for option in options_of(b)):
        if option in options:
            continue
        for i, held in enumerate(options):
            if held.outline == option.outline and (both := _unify_children(held, option)):
                options[i] = both
                break
        else:
            options.append(option)
    values = [option for option in options if option != NONE]
    is_new = len(options) > max(len(options_of(a)), len(options_of(b)))
    if is_new and len(values) > 1 and any(value.is_container for value in values):
        is_of_classes = all(isinstance(value, Struct) and value.kind == "object" for value in values)
        if not is_of_classes or len({value.python_class for value in values}) < len(values):
            return None
    return union(*options)


def _beside(option: Shape, other: Shape) -> Shape:
    """A plain tuple joins tuples of any length as one of them."""
    is_plain_tuple = isinstance(option, Struct) and option.kind == "tuple"
    if not is_plain_tuple or not any(isinstance(held, VariableTuple) for held in options_of(other)):
        return option
    if not option.children:
        return VariableTuple(NONE)
    item = unify_all(option.children)
    return option if item is None else VariableTuple(ONLY_NONES if item == NONE else item)


def unify_all(shapes: Iterable[Shape]) -> Shape | None:
    """The narrowest shape that holds all of `shapes`, of which there is at least one."""
    first, *others = dict.fromkeys(shapes)
    held: Shape | None = first
    for shape in others:
        held = held and unify(held, shape)
    return held


def _unify_children(a: Shape, b: Shape) -> Shape | None:
    if isinstance(a, ItemRuns) and isinstance(b, ItemRuns) and NONE in (a.item, b.item):
        return b if a.item == NONE else a
    children = [child for child in map(unify, a.children, b.children) if child]
    return a.widened(b, children) if len(children) == len(a.children) else None


def cast(column: Column, shape: Shape) -> Column:
    """The same rows in a shape that holds the column's, as `unify` gives. Values are seldom copied."""
    if column.shape == shape:
        return column
    if isinstance(column, LazyColumn):
        return LazyColumn(shape, column.length, lambda: _widen(column, shape))
    return _widen(column, shape)


def _widen(column: Column, shape: Shape) -> Column:
    source, length = column.shape, column.length
    if isinstance(shape, Union):
        parts = column.children if isinstance(source, Union) else [column]
        places = [_option_for(part.shape, shape) for part in parts]
        if len(set(places)) == len(places):
            if isinstance(source, Union):
                tags = np.array(places, np.uint8)[column.buffers[0]]
            else:
                tags = np.full(length, places[0], np.uint8)
            placed = dict(zip(places, parts, strict=True))
            options = [
                cast(placed[i], option) if i in placed else blank(option, length)
                for i, option in enumerate(shape.options)
            ]
            return Column(shape, length, (tags,), options)
    elif isinstance(shape, Fields) and source.outline == shape.outline:
        return Column(shape, length, (), list(map(cast, column.children, shape.items)))
    elif isinstance(shape, ItemRuns) and source.outline == shape.outline:
        (offsets,), (items,) = column.buffers, column.children
        if offsets[0] == offsets[-1]:
            return blank(shape, length)
        return Column(shape, length, (offsets,), (cast(items, shape.item),))
    elif isinstance(shape, VariableTuple) and unify(source, shape) == shape:
        return _as_runs(column, shape)
    elif unify(source, shape) == shape:
        return shape.holding(column)
    raise ValueError(f"{shape.describe()} cannot hold rows of {source.describe()}")


def _as_runs(tuples: Column, shape: VariableTuple) -> Column:
    length, width = tuples.length, len(tuples.children)
    if not width:
        return blank(shape, length)
    by_field = concat([cast(field, shape.item) for field in tuples.children])
    by_row = take(by_field, np.arange(width * length).reshape(width, length).T.ravel())
    return Column(shape, length, (np.arange(length + 1) * width,), (by_row,))


def _option_for(shape: Shape, target: Union) -> int:
    if shape in target.options:
        return target.options.index(shape)
    for i, option in enumerate(target.options):
        if unify(option, shape) == option:
            return i
    raise ValueError(f"{target.describe()} cannot hold rows of {shape.describe()}")


def concat(columns: Sequence[Column]) -> Column:
    """The rows of one or more columns, whose shapes must unify. A single column is returned as it is."""
    if len(columns) == 1:
        return columns[0]
    shape = columns[0].shape
    if any(column.shape is not shape and column.shape != shape for column in columns):
        held = unify_all(column.shape for column in columns)
        if held is None:
            raise ValueError(f"no one shape holds {sorted({c.shape.describe() for c in columns})}")
        columns = [cast(column, held) for column in columns]
    return _join(columns)


def compact(column: Column, allocate: Allocate = allocate) -> Column:
    """The same rows, copied where they would keep other memory alive. Lazy children are read."""
    own = column.trimmed()
    buffers = [each if fills_its_memory(each) else _join_arrays([each], allocate) for each in own.buffers]
    return Column(own.shape, own.length, buffers, [compact(child, allocate) for child in own.children])


def _join(columns: Sequence[Column]) -> Column:
    shape, length = columns[0].shape, sum(column.length for column in columns)
    if not isinstance(shape, Offsets):
        buffers = [_join_arrays(parts) for parts in zip(*(c.buffers for c in columns), strict=True)]
        fields = [_join(parts) for parts in zip(*(c.children for c in columns), strict=True)]
        return Column(shape, length, buffers, fields)
    offsets = allocate(length + 1, np.int64)
    offsets[0] = row = end = 0
    spans = []
    for column in columns:
        own = column.buffers[0]
        first, last = int(own[0]), int(own[-1])
        np.add(own[1:], end - first, out=offsets[row + 1 : row + 1 + column.length])
        row, end = row + column.length, end + last - first
        spans.append((column, first, last))
    if isinstance(shape, ByteRuns):
        return Column(shape, length, (offsets, _join_arrays([c.buffers[1][a:b] for c, a, b in spans])))
    return Column(shape, length, (offsets,), (_join([c.children[0].slice(a, b) for c, a, b in spans]),))


def _join_arrays(parts: Sequence[np.ndarray], allocate: Allocate = allocate) -> np.ndarray:
    size = sum(part.size for part in parts)
    if size * parts[0].itemsize < SMALLEST_POOLED:
        return np.concatenate(parts)
    return np.concatenate(parts, out=allocate(size, parts[0].dtype).reshape(-1, *parts[0].shape[1:]))
