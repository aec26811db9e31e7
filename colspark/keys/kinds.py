"""Which shapes of keys native code can hash, match and order."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from datetime import date, datetime, timedelta
from numbers import Number

import numpy as np

from colspark.columns.column import Column
from colspark.columns.pairs import is_tuple
from colspark.columns.shapes import FLOAT, NONE, NumpyScalar, Scalar, Shape, Struct, Union

# The classes whose instances may equal those of one another.
NUMBERS: tuple[type, ...] = (Number, np.bool_)
# Instances of these equal those of their subclasses.
_SUBCLASSED = (tuple, str, bytes, datetime, date, timedelta, frozenset)


def are_never_equal(classes: Collection[type]) -> bool:
    """Whether the class of a key that is one of these sets it apart, as it does not for `1` and `1.0`."""
    return len(set(map(_family, classes))) == len(classes)


def _family(cls: type) -> type:
    if issubclass(cls, NUMBERS):
        return Number
    return next((base for base in _SUBCLASSED if issubclass(cls, base)), cls)


def is_hashable(shape: Shape) -> bool:
    """Whether `hashes_of` takes keys of this shape."""
    if isinstance(shape, NumpyScalar) and shape.dtype == "uint64":
        return False
    is_key = shape.is_key or is_tuple(shape) or isinstance(shape, Union) or shape == NONE
    return is_key and all(map(is_hashable, shape.children))


def is_comparable(shape: Shape) -> bool:
    """Whether `Keys` takes this shape: no two of its values may be equal yet of different types."""
    if isinstance(shape, Union) and not are_never_equal(list(map(_key_class, shape.options))):
        return False
    return is_hashable(shape) and all(map(is_comparable, shape.children))


def _key_class(shape: Shape) -> type:
    return shape.key_class if isinstance(shape, Scalar) else shape.python_class or object


def holds_floats(shape: Shape) -> bool:
    is_float = shape == FLOAT or (isinstance(shape, NumpyScalar) and np.dtype(shape.dtype).kind == "f")
    return is_float or any(map(holds_floats, shape.children))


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
    return column if _is_ordered(shape) and is_hashable(shape) else None


def _is_ordered(shape: Shape) -> bool:
    return (shape.is_ordered or is_tuple(shape)) and all(map(_is_ordered, shape.children))
