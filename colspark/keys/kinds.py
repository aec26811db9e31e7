"""Which shapes of keys native code can hash, match and order."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from numbers import Number

import numpy as np

from colspark.columns.column import Column
from colspark.columns.leaves import LEAF_TYPES
from colspark.columns.pairs import is_tuple
from colspark.columns.shapes import (
    BYTES,
    FLOAT,
    NONE,
    STR,
    NumpyScalar,
    Scalar,
    Shape,
    Struct,
    Union,
    children,
)

# The classes whose instances may equal those of one another.
NUMBERS: tuple[type, ...] = (Number, np.bool_)


def are_never_equal(classes: Collection[type]) -> bool:
    """Whether the class of a key that is one of these sets it apart, as it does not for `1` and `1.0`."""
    return all(sum(issubclass(cls, family) for cls in classes) < 2 for family in (NUMBERS, tuple))


def is_hashable(shape: Shape) -> bool:
    """Whether `hashes_of` takes keys of this shape."""
    if is_tuple(shape) or isinstance(shape, Union):
        return all(map(is_hashable, children(shape)))
    if isinstance(shape, NumpyScalar):
        return np.can_cast(shape.dtype, np.int64) or np.dtype(shape.dtype).char in "efd"
    return isinstance(shape, Scalar) or shape in (NONE, STR, BYTES)


def is_comparable(shape: Shape) -> bool:
    """Whether `Keys` takes this shape: no two of its values may be equal yet of different types."""
    if not is_hashable(shape):
        return False
    if isinstance(shape, Union) and not are_never_equal([LEAF_TYPES.get(o, tuple) for o in shape.options]):
        return False
    return all(map(is_comparable, children(shape)))


def holds_floats(shape: Shape) -> bool:
    is_float = shape == FLOAT or (isinstance(shape, NumpyScalar) and np.dtype(shape.dtype).kind == "f")
    return is_float or any(map(holds_floats, children(shape)))


def for_ordering(column: Column) -> Column | None:
    """The keys without their Unions, or None if it would take Python to order them, or to refuse to."""
    shape = column.shape
    if isinstance(shape, Union):
        tags = column.buffers[0]
        return for_ordering(column.children[tags[0]]) if tags.min() == tags.max() else None
    if isinstance(shape, Struct) and is_tuple(shape):
        fields = [field for field in map(for_ordering, column.children) if field is not None]
        if len(fields) < len(shape.items):
            return None
        return Column(replace(shape, items=tuple(field.shape for field in fields)), column.length, (), fields)
    return column if shape != NONE and is_hashable(shape) else None
