"""Python rows to columns, one field at a time, so that the loops over rows all run in C."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import compress, repeat
from operator import countOf, eq, is_
from types import NoneType
from typing import Any

import numpy as np

from colspark.columns.arrow_in import from_array, shape_of_arrays, to_column
from colspark.columns.arrow_restore import exact_array, field_from_values, thaw_type
from colspark.columns.blanks import blank
from colspark.columns.column import Chunk, Column
from colspark.columns.gather import spread
from colspark.columns.instances import is_plain_class
from colspark.columns.layouts import ItemRuns, Shape, Union
from colspark.columns.pickling import pickle_rows
from colspark.columns.reshape import cast, unify
from colspark.columns.runs import offsets_from
from colspark.columns.shapes import NONE, OPAQUE, Struct, union
from colspark.columns.types import TYPES
from colspark.columns.types.foreign import Foreign
from colspark.columns.types.none import ONLY_NONES

__all__ = ["encode", "encode_as", "encode_whole", "pickle_rows", "shape_of"]

# Deeper values are trees or cycles, not records.
MAX_DEPTH = 12
# A kernel has code for each class that a column's instances may be of.
MAX_CLASSES = 5
# A chunk costs about as much as interpreting this many rows, so odd rows must be rarer to be cut out.
ROWS_PER_CUT = 64
# Up to this many cuts are cheap in a batch of any size.
FREE_CUTS = 16
# A column stores an object once per mention and a pickle only once, which matters when many rows share
# one large value, and when a cycle would multiply at every level.
MAX_REPEATED_ITEMS = 1 << 21
BULKY_BYTES = 4096

# A column, and a mask of the odd rows, for which it holds blanks. None if every row is odd.
Built = tuple[Column, np.ndarray | None] | None


def shape_of(value: Any) -> Shape | None:
    """The shape that holds `value` exactly, if there is one."""
    for entry in TYPES:
        if entry.takes(type(value)) and (outline := entry.outline_of(value)) and not outline.children:
            return outline
    built = _build([value], 0)
    return built[0].shape if built and built[1] is None else None


def encode(rows: list[Any]) -> list[Chunk]:
    """Chunks that decode to `rows`: slices of one column, with the rows that do not fit it pickled."""
    return _encode(rows, retries=2) if rows else []


def encode_whole(rows: Sequence[Any]) -> Column | None:
    """The rows as one column, if there are any and one shape holds them all. Nothing is pickled."""
    built = _build(rows, 0) if rows else None
    return built[0] if built and built[1] is None else None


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
    if countOf(map(type, values), type(values[0])) == len(values):
        return _build_one_class(values, depth)
    classes = list(map(type, values))
    counts = Counter(classes)
    counts.pop(NoneType, None)
    commonest = counts.most_common(1)[0][0]
    parts: dict[Shape, tuple[Column, np.ndarray]] = {}
    for cls in NoneType, *_sharing_a_column(commonest, counts):
        mask = bytes(map(is_, classes, repeat(cls)))
        if built := _build_some(values, mask, lambda some: _build_one_class(some, depth)):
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


def _sharing_a_column(commonest: type, counts: Counter[type]) -> Sequence[type]:
    """The classes whose values go in one Union. Those of any other are odd."""
    if commonest in (int, float):
        return int, float
    if is_plain_class(commonest):
        return [cls for cls, _ in counts.most_common(MAX_CLASSES) if is_plain_class(cls)]
    return [commonest]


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


def _build_one_class(values: Sequence[Any], depth: int) -> Built:
    """In the first type that holds nearly all the values, or else in the one that holds the most."""
    attempts: list[tuple[Any, int, Built]] = []
    for entry in TYPES:
        if not entry.takes(type(values[0])) or not entry.suits(values):
            continue
        if built := _build_commonest(entry, values, depth):
            if built[1] is None or np.count_nonzero(built[1]) <= len(values) // ROWS_PER_CUT:
                return built
            attempts.append((np.count_nonzero(built[1]), len(attempts), built))
    return min(attempts)[-1] if attempts else None


def _build_commonest(entry: type[Shape], values: Sequence[Any], depth: int) -> Built:
    """Build the values that have the commonest trait, such as a width, and count the others as odd."""
    traits = entry.traits(values)
    if traits is None or traits.count(traits[0]) == len(traits):
        return _build_alike(entry, values, depth)
    trait = Counter(traits).most_common(1)[0][0]
    mask = bytes(map(eq, traits, repeat(trait)))
    return _build_some(values, mask, lambda some: _build_alike(entry, some, depth))


def _build_alike(entry: type[Shape], values: Sequence[Any], depth: int) -> Built:
    outline = entry.outline_of(values[0])
    if outline is not None and (
        _would_multiply(outline, values) or (outline.children and depth >= MAX_DEPTH)
    ):
        return None
    parts = None if outline is None else outline.take_apart(values)
    if outline is None or parts is None:
        mask = bytes(map(bool, map(entry.outline_of, values)))
        return _build_some(values, mask, lambda some: _build_alike(entry, some, depth)) if 0 in mask else None
    children, odd = [], None
    for i, items in enumerate(parts.children):
        built = _build(items, depth + 1) if items else (blank(NONE, 0), None)
        if (built is None or built[1] is not None) and (known := _as_it_came(outline, i, items)) is not None:
            built = known, None
        if built is None:
            return None
        children.append(built[0])
        if built[1] is not None:
            odd = built[1] if odd is None else odd | built[1]
    if isinstance(outline, ItemRuns) and children[0].length:
        children = [cast(children[0], ONLY_NONES)] if children[0].shape == NONE else children
        odd = None if odd is None else np.diff(offsets_from(odd)[parts.buffers[0]]) > 0
    return Column(
        outline.with_children([c.shape for c in children]), len(values), parts.buffers, children
    ), odd


def _would_multiply(outline: Shape, values: Sequence[Any]) -> bool:
    """Whether the values are large and mostly the same objects, of which a column would make copies."""
    if isinstance(outline, ItemRuns):
        words = sum(map(len, values))
    elif (
        not outline.children
        and (size := getattr(values[0], "nbytes", sys.getsizeof(values[0]))) > BULKY_BYTES
    ):
        words = size // 8 * len(values)
    else:
        return False
    return words > MAX_REPEATED_ITEMS and len(set(map(id, values))) * 4 < len(values)


def _as_it_came(outline: Shape, number: int, values: Sequence[Any]) -> Column | None:
    """A field of a table's `Row`s, which no Python type would hold, by way of its Arrow type."""
    if not isinstance(outline, Struct) or outline.arrow_types is None:
        return None
    array = field_from_values(values, number, outline.arrow_types)
    return None if array is None else from_array(array)


def encode_as(rows: Sequence[Any], shape: Shape) -> Column | None:
    """The rows as a column of this shape, or None if it does not hold every one of them exactly."""
    if not rows:
        return blank(shape, 0)
    if isinstance(shape, Union):
        return _encode_options(rows, shape)
    if isinstance(shape, Foreign):
        return _encode_foreign(rows, shape)
    if shape != OPAQUE and not _have_outline(rows, shape):
        return None
    parts = shape.take_apart(rows)
    if parts is None or (isinstance(shape, ItemRuns) and shape.item == NONE and parts.children[0]):
        return None
    children = [child for child in map(encode_as, parts.children, shape.children) if child is not None]
    return Column(shape, len(rows), parts.buffers, children) if len(children) == len(shape.children) else None


def _have_outline(rows: Sequence[Any], shape: Shape) -> bool:
    if countOf(map(type, rows), shape.python_class) != len(rows):
        return False
    own = shape.outline_of(rows[0]) if shape.takes(type(rows[0])) or type(rows[0]) is list else None
    if own is None or own.outline != shape.outline or shape.widened(own, shape.children) != shape:
        return False
    traits = shape.traits(rows)
    return traits is None or traits.count(traits[0]) == len(traits)


def _encode_foreign(rows: Sequence[Any], shape: Foreign) -> Column | None:
    array = exact_array(rows, thaw_type(shape.arrow_type)) if shape.is_plain else None
    if array is None or array.null_count or unify(shape, shape_of_arrays(array.type, [array])) != shape:
        return None
    return to_column(array, shape)


def _encode_options(rows: Sequence[Any], shape: Union) -> Column | None:
    classes = [option.python_class for option in shape.options]
    if len(set(classes)) == len(classes):
        # An option without a class, such as an opaque one, is tried for whatever no other takes.
        numbers = {cls: i for i, cls in enumerate(classes)}
        chosen = bytes(map(numbers.get, map(type, rows), repeat(numbers.get(None, len(classes)))))
    else:
        chosen = bytes(_first_option(row, shape) for row in rows)
    if len(classes) in chosen:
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
