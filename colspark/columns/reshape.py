"""Changing the shape, the rows or the memory of columns without making Python values."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from colspark.columns.buffers import SMALLEST_POOLED, allocate
from colspark.columns.column import Column, LazyColumn
from colspark.columns.shapes import (
    NONE,
    Binary,
    List,
    NumpyScalar,
    Scalar,
    Shape,
    Struct,
    Union,
    Vector,
    children,
    describe,
    union,
)


def options_of(shape: Shape) -> tuple[Shape, ...]:
    return shape.options if isinstance(shape, Union) else (shape,)


def unify(a: Shape, b: Shape) -> Shape | None:
    """The narrowest shape that holds the rows of both, with Unions as near the leaves as they can be.

    None when that would put a container in a Union with anything but `None`. `List(NONE)` is the shape of
    lists that are all empty, and so gives way to any other list.
    """
    if a == b:
        return a
    options = list(options_of(a))
    for option in options_of(b):
        if option in options:
            continue
        for i, held in enumerate(options):
            if _outline(held) == _outline(option) and (both := _unify_containers(held, option)):
                options[i] = both
                break
        else:
            options.append(option)
    values = [option for option in options if option != NONE]
    is_new = len(options) > max(len(options_of(a)), len(options_of(b)))
    if is_new and len(values) > 1 and any(isinstance(v, Struct | List | Vector) for v in values):
        return None
    return union(*options)


def unify_all(shapes: Iterable[Shape]) -> Shape | None:
    """The narrowest shape that holds all of `shapes`, of which there is at least one."""
    first, *others = dict.fromkeys(shapes)
    held: Shape | None = first
    for shape in others:
        held = held and unify(held, shape)
    return held


def _outline(shape: Shape) -> Hashable:
    """What two shapes must share for their children to be unified."""
    if isinstance(shape, Struct):
        return shape.kind, shape.names, shape.cls, len(shape.items)
    return shape.kind if isinstance(shape, List) else shape


def _unify_containers(a: Shape, b: Shape) -> Shape | None:
    if isinstance(a, List) and isinstance(b, List):
        if NONE in (a.item, b.item):
            return b if a.item == NONE else a
        item = unify(a.item, b.item)
        return item and List(item, a.kind)
    assert isinstance(a, Struct)
    items = [item for item in map(unify, a.items, children(b)) if item]
    return replace(a, items=tuple(items)) if len(items) == len(a.items) else None


def cast(column: Column, shape: Shape) -> Column:
    """The same rows in a shape that holds the column's, as `unify` gives. Values are not copied."""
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
    elif isinstance(shape, Struct) and _outline(source) == _outline(shape):
        return Column(shape, length, (), list(map(cast, column.children, shape.items)))
    elif isinstance(shape, List) and _outline(source) == _outline(shape):
        (offsets,), (items,) = column.buffers, column.children
        if offsets[0] == offsets[-1]:
            return blank(shape, length)
        return Column(shape, length, (offsets,), (cast(items, shape.item),))
    raise ValueError(f"{describe(shape)} cannot hold rows of {describe(source)}")


def _option_for(shape: Shape, target: Union) -> int:
    if shape in target.options:
        return target.options.index(shape)
    for i, option in enumerate(target.options):
        if unify(option, shape) == option:
            return i
    raise ValueError(f"{describe(target)} cannot hold rows of {describe(shape)}")


def blank(shape: Shape, length: int) -> Column:
    """A valid column of zeros and empty runs, as for an option that no row chooses."""
    match shape:
        case Scalar(dtype=dtype) | NumpyScalar(dtype=dtype):
            return Column(shape, length, (np.zeros(length, dtype),))
        case Vector(dtype=dtype, width=width):
            return Column(shape, length, (np.zeros((length, width), dtype),))
        case Binary():
            return Column(shape, length, (np.zeros(length + 1, np.int64), np.zeros(0, np.uint8)))
        case List(item=item):
            return Column(shape, length, (np.zeros(length + 1, np.int64),), (blank(item, 0),))
    tags = (np.zeros(length, np.uint8),) if isinstance(shape, Union) else ()
    return Column(shape, length, tags, [blank(child, length) for child in children(shape)])


def concat(columns: Sequence[Column]) -> Column:
    """The rows of one or more columns, whose shapes must unify. A single column is returned as it is."""
    if len(columns) == 1:
        return columns[0]
    shape = columns[0].shape
    if any(column.shape is not shape and column.shape != shape for column in columns):
        held = unify_all(column.shape for column in columns)
        if held is None:
            raise ValueError(f"no one shape holds {sorted({describe(c.shape) for c in columns})}")
        columns = [cast(column, held) for column in columns]
    return _join(columns)


def compact(column: Column) -> Column:
    """A copy that keeps nothing else alive. Lazy children are read."""
    return _join([column])


def _join(columns: Sequence[Column]) -> Column:
    shape, length = columns[0].shape, sum(column.length for column in columns)
    if not isinstance(shape, Binary | List):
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
    if isinstance(shape, Binary):
        return Column(shape, length, (offsets, _join_arrays([c.buffers[1][a:b] for c, a, b in spans])))
    return Column(shape, length, (offsets,), (_join([c.children[0].slice(a, b) for c, a, b in spans]),))


def _join_arrays(parts: Sequence[np.ndarray]) -> np.ndarray:
    size = sum(part.size for part in parts)
    if size * parts[0].itemsize < SMALLEST_POOLED:
        return np.concatenate(parts)
    return np.concatenate(parts, out=allocate(size, parts[0].dtype).reshape(-1, *parts[0].shape[1:]))


def select(column: Column, mask: np.ndarray) -> Column:
    """The rows where the boolean `mask` is set."""
    shape, length = column.shape, int(np.count_nonzero(mask))
    if length == column.length:
        return column
    if not isinstance(shape, Binary | List):
        return Column(
            shape, length, [b[mask] for b in column.buffers], [select(c, mask) for c in column.children]
        )
    own = column.buffers[0]
    first, last, sizes = int(own[0]), int(own[-1]), np.diff(own)
    offsets = offsets_from(sizes[mask])
    kept = None if offsets[-1] == last - first else np.repeat(mask, sizes)
    if isinstance(shape, Binary):
        data = column.buffers[1][first:last]
        return Column(shape, length, (offsets, data if kept is None else data[kept]))
    items = column.children[0].slice(first, last)
    return Column(shape, length, (offsets,), (items if kept is None else select(items, kept),))


def spread(column: Column, mask: np.ndarray) -> Column:
    """The inverse of `select`: the column's rows where `mask` is set, and blank rows between them."""
    if column.length == len(mask):
        return column
    if isinstance(column.shape, Binary | List):
        offsets, *data = column.buffers
        return Column(column.shape, len(mask), (offsets[offsets_from(mask)], *data), column.children)
    buffers = []
    for buffer in column.buffers:
        buffers.append(np.zeros((len(mask), *buffer.shape[1:]), buffer.dtype))
        buffers[-1][mask] = buffer
    return Column(column.shape, len(mask), buffers, [spread(child, mask) for child in column.children])


def terminated(column: Column, byte: int) -> np.ndarray:
    """The bytes of a `Binary` column, with `byte` after each row."""
    offsets, data = column.buffers
    first, last = int(offsets[0]), int(offsets[-1])
    is_data, joined = (allocate(last - first + column.length, dtype) for dtype in (bool, np.uint8))
    ends = offsets[1:] + np.arange(-first, column.length - first)
    is_data.fill(True)
    is_data[ends] = False
    joined[ends] = byte
    joined[is_data] = data[first:last]
    return joined


def offsets_from(sizes: np.ndarray) -> np.ndarray:
    """The offsets of consecutive runs of these sizes."""
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.add.accumulate(sizes, dtype=np.int64, out=offsets[1:])
    return offsets
