"""Python rows to columns, one field at a time, so that the loops over rows all run in C."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import chain, compress, repeat
from operator import attrgetter, countOf, eq, is_, methodcaller
from typing import Any

import numpy as np

from colspark.columns.buffers import BATCH_BYTES, BATCH_ROWS
from colspark.columns.column import Chunk, Column
from colspark.columns.leaves import (
    DTYPE_NAMES,
    FITS,
    LEAF_SHAPES,
    LEAF_TYPES,
    bytes_buffers,
    leaf_column,
    offsets_of,
)
from colspark.columns.named_tuples import hold_only_fields, is_named_tuple
from colspark.columns.pickling import dumps, pickle_rows
from colspark.columns.reshape import blank, cast, offsets_from, spread
from colspark.columns.shapes import NONE, OPAQUE, List, Shape, Struct, Union, Vector, union
from colspark.core.result_iterable import ResultIterable
from colspark.core.row import Row

__all__ = ["BATCH_BYTES", "BATCH_ROWS", "encode", "encode_as", "pickle_rows", "shape_of"]

# Deeper values are trees or cycles, not records.
MAX_DEPTH = 12
# Each field costs microseconds per chunk and a variable in a kernel; wider values are data, not records.
MAX_FIELDS = 256
# A chunk costs about as much as interpreting this many rows, so odd rows must be rarer to be cut out.
ROWS_PER_CUT = 64
# So few cuts are cheap in a batch of any size.
FREE_CUTS = 16
# A column stores an object once per mention and a pickle only once, which matters when many rows share
# one large value, and when a cycle would multiply at every level.
MAX_REPEATED_ITEMS = 1 << 21

# `List(NONE)` stands for lists that are all empty, so lists of `None` alone need another item shape.
_ONLY_NONES = Union((NONE,))

# A column, and a mask of the odd rows, for which it holds blanks. None if every row is odd.
Built = tuple[Column, np.ndarray | None] | None


def shape_of(value: Any) -> Shape | None:
    """The shape that holds `value` exactly, if there is one."""
    cls = type(value)
    if cls in LEAF_SHAPES:
        return LEAF_SHAPES[cls] if cls not in FITS or FITS[cls](value) else None
    built = _build([value], 0)
    return built[0].shape if built and built[1] is None else None


def encode(rows: list[Any]) -> list[Chunk]:
    """Chunks that decode to `rows`: slices of one column, with the rows that do not fit it pickled."""
    return _encode(rows, retries=2) if rows else []


def _encode(rows: list[Any], retries: int) -> list[Chunk]:
    built = _build(rows, 0)
    if built is None:
        return [pickle_rows(rows)]
    column, odd = built
    if odd is None:
        return [column]
    cuts = (np.flatnonzero(odd[1:] != odd[:-1]) + 1).tolist()
    if not cuts or len(cuts) > 2 * max(FREE_CUTS, len(rows) // ROWS_PER_CUT):
        return [pickle_rows(rows)]
    chunks: list[Chunk] = []
    for start, stop in zip([0, *cuts], [*cuts, len(rows)], strict=True):
        if not odd[start]:
            chunks.append(column.slice(start, stop))
        elif retries and stop - start >= ROWS_PER_CUT:
            chunks += _encode(rows[start:stop], retries - 1)
        else:
            chunks.append(pickle_rows(rows[start:stop]))
    return chunks


def _build(values: Sequence[Any], depth: int) -> Built:
    cls = type(values[0])
    if countOf(map(type, values), cls) == len(values):
        return _build_one_type(cls, values, depth)
    types = list(map(type, values))
    counts = Counter(types)
    counts.pop(type(None), None)
    commonest = counts.most_common(1)[0][0]
    parts: dict[Shape, tuple[Column, np.ndarray]] = {}
    for cls in (type(None), int, float) if commonest in (int, float) else (type(None), commonest):
        mask = bytes(map(is_, types, repeat(cls)))
        if built := _build_some(values, mask, lambda some: _build_one_type(type(some[0]), some, depth)):
            column, odd = built
            parts[column.shape] = column, np.ones(len(values), bool) if odd is None else ~odd
    if not parts:
        return None
    shape = union(*parts)
    fits = np.logical_or.reduce([chosen for _, chosen in parts.values()])
    odd = None if fits.all() else ~fits
    if not isinstance(shape, Union):
        return parts[shape][0], odd
    tags = np.zeros(len(values), np.uint8)
    for i, option in enumerate(shape.options):
        tags[parts[option][1]] = i
    return Column(shape, len(values), (tags,), [parts[option][0] for option in shape.options]), odd


def _build_some(values: Sequence[Any], mask: bytes, build: Callable[[Sequence[Any]], Built]) -> Built:
    """Build the values where `mask` is set, and count the others as odd."""
    if 0 not in mask:
        return build(values)
    built = build(list(compress(values, mask))) if 1 in mask else None
    if built is None:
        return None
    chosen = np.frombuffer(mask, bool)
    odd = ~chosen
    if built[1] is not None:
        odd[chosen] = built[1]
    return spread(built[0], chosen), odd


def _build_alike(
    values: Sequence[Any], traits: list[Any], build: Callable[[Sequence[Any], Any], Built]
) -> Built:
    """Build the values that have the commonest trait, such as a width, and count the others as odd."""
    if traits.count(traits[0]) == len(traits):
        return build(values, traits[0])
    trait = Counter(traits).most_common(1)[0][0]
    return _build_some(values, bytes(map(eq, traits, repeat(trait))), lambda some: build(some, trait))


def _build_one_type(cls: type, values: Sequence[Any], depth: int) -> Built:
    if cls in (str, bytes, np.ndarray) and _is_bulky(values) and _mostly_repeats(values):
        return None
    if cls in LEAF_SHAPES:
        if (column := leaf_column(cls, values)) is not None:
            return column, None
        return _build_some(values, bytes(map(FITS[cls], values)), lambda some: _build(some, depth))
    if depth >= MAX_DEPTH:
        return None
    if cls is list or cls is ResultIterable:
        return _build_lists(values, depth)
    if cls is np.ndarray:
        return _build_alike(values, list(map(_layout, values)), _build_vectors)
    if not (cls in (tuple, dict, Row) or (is_named_tuple(cls) and hold_only_fields(values))):
        return None
    return _build_alike(values, _outlines(cls, values), lambda some, _: _build_records(some, depth))


def _is_bulky(values: Sequence[Any]) -> bool:
    size = values[0].size if type(values[0]) is np.ndarray else len(values[0]) // 8
    return size > 512 and size * len(values) > MAX_REPEATED_ITEMS


def _mostly_repeats(values: Sequence[Any]) -> bool:
    return len(set(map(id, values))) * 4 < len(values)


_layout = attrgetter("dtype", "shape")


def _build_vectors(values: Sequence[Any], layout: tuple[np.dtype, tuple[int, ...]]) -> Built:
    dtype, dimensions = layout
    if dtype not in DTYPE_NAMES or len(dimensions) != 1 or not dimensions[0]:
        return None
    return Column(Vector(DTYPE_NAMES[dtype], dimensions[0]), len(values), (np.array(values, dtype),)), None


def _build_lists(values: Sequence[Any], depth: int) -> Built:
    kind: Any = "list"
    if type(values[0]) is ResultIterable:
        kind, values = "group", list(map(attrgetter("data"), values))
        if countOf(map(type, values), list) != len(values):
            return None
    offsets = offsets_of(values)
    if not offsets[-1]:
        return blank(List(NONE, kind), len(values)), None
    if offsets[-1] > MAX_REPEATED_ITEMS and _mostly_repeats(values):
        return None
    built = _build(list(chain.from_iterable(values)), depth + 1)
    if built is None:
        return None
    items, odd = built
    if items.shape == NONE:
        items = cast(items, _ONLY_NONES)
    if odd is not None:
        odd = np.diff(offsets_from(odd)[offsets]) > 0
    return Column(List(items.shape, kind), len(values), (offsets,), (items,)), odd


def _outlines(cls: type, values: Sequence[Any]) -> list[Any]:
    """For each record, what it must share with the others: its width, or its names."""
    if cls is dict:
        keys = list(chain.from_iterable(values))
        if countOf(map(type, keys), str) == len(keys):
            return list(map(tuple, values))
        return [tuple(value) if set(map(type, value)) <= {str} else None for value in values]
    widths = list(map(len, values))
    if cls is not Row:
        return widths
    names = list(map(methodcaller("get", "__fields__", ()), map(vars, values)))
    return (
        widths if names.count(names[0]) == len(names) else list(zip(widths, map(tuple, names), strict=True))
    )


def _record_shape(record: Any, items: tuple[Shape, ...]) -> Struct | None:
    cls: type = type(record)
    if cls is tuple:
        return Struct(items)
    if cls is dict:
        shape = Struct(items, "dict", tuple(record))
    elif cls is Row:
        if "__fields__" not in vars(record):
            return None
        shape = Struct(items, "row", tuple(record.__fields__))
    else:
        shape = Struct(items, "named", record._fields, cls)
    return shape if countOf(map(type, shape.names), str) == len(shape.names) == len(record) else None


def _fields(records: Sequence[Any]) -> list[list[Any]]:
    width = len(records[0])
    flat = list(chain.from_iterable(map(dict.values, records) if type(records[0]) is dict else records))
    return [flat[i::width] for i in range(width)]


def _build_records(values: Sequence[Any], depth: int) -> Built:
    if len(values[0]) > MAX_FIELDS or _record_shape(values[0], ()) is None:
        return None
    columns, odd = [], None
    for field in _fields(values):
        built = _build(field, depth + 1)
        if built is None:
            return None
        columns.append(built[0])
        if built[1] is not None:
            odd = built[1] if odd is None else odd | built[1]
    shape = _record_shape(values[0], tuple(column.shape for column in columns))
    return (Column(shape, len(values), (), columns), odd) if shape else None


def encode_as(rows: Sequence[Any], shape: Shape) -> Column | None:
    """The rows as a column of this shape, or None if it does not hold every one of them exactly."""
    if not rows:
        return blank(shape, 0)
    if isinstance(shape, Union):
        return _encode_options(rows, shape)
    if shape == OPAQUE:
        return Column(shape, len(rows), bytes_buffers(list(map(dumps, rows))))
    cls = _type_of(shape)
    if cls is None or countOf(map(type, rows), cls) != len(rows):
        return None
    if isinstance(shape, Struct):
        return _encode_records(rows, shape, cls)
    if isinstance(shape, List):
        flat = list(chain.from_iterable(rows))
        items = None if flat and shape.item == NONE else encode_as(flat, shape.item)
        return None if items is None else Column(shape, len(rows), (offsets_of(rows),), (items,))
    if isinstance(shape, Vector):
        if countOf(map(_layout, rows), (np.dtype(shape.dtype), (shape.width,))) != len(rows):
            return None
        return Column(shape, len(rows), (np.array(rows, shape.dtype),))
    return leaf_column(cls, rows)


def _type_of(shape: Shape) -> type | None:
    if isinstance(shape, Struct):
        return {"tuple": tuple, "row": Row, "dict": dict}.get(shape.kind, shape.cls)
    if isinstance(shape, List):
        return list if shape.kind == "list" else ResultIterable
    return np.ndarray if isinstance(shape, Vector) else LEAF_TYPES.get(shape)


def _encode_records(rows: Sequence[Any], shape: Struct, cls: type) -> Column | None:
    outlines = _outlines(cls, rows)
    if outlines.count(outlines[0]) != len(rows) or len(rows[0]) != len(shape.items):
        return None
    if _record_shape(rows[0], shape.items) != shape:
        return None
    columns = [c for c in map(encode_as, _fields(rows), shape.items) if c is not None]
    return Column(shape, len(rows), (), columns) if len(columns) == len(shape.items) else None


def _encode_options(rows: Sequence[Any], shape: Union) -> Column | None:
    types = [_type_of(option) for option in shape.options]
    otherwise = shape.options.index(OPAQUE) if OPAQUE in shape.options else len(types)
    if len(set(types)) == len(types):
        numbers: dict[type | None, int] = {cls: i for i, cls in enumerate(types)}
        chosen = bytes(map(numbers.get, map(type, rows), repeat(otherwise)))
    else:
        chosen = bytes(_first_option(row, shape) for row in rows)
    if len(types) in chosen:
        return None
    tags, options = np.frombuffer(chosen, np.uint8), []
    for i, option in enumerate(shape.options):
        mask = tags == i
        column = encode_as(list(compress(rows, mask.tobytes())), option)
        if column is None:
            return None
        options.append(spread(column, mask))
    return Column(shape, len(rows), (tags,), options)


def _first_option(row: Any, shape: Union) -> int:
    fitting = (i for i, option in enumerate(shape.options) if encode_as([row], option) is not None)
    return next(fitting, len(shape.options))
