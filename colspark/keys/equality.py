"""Finding, for a key that does not fit a native table's shape, the key in that shape that it equals."""

from __future__ import annotations

from datetime import datetime
from typing import Any

import numpy as np

from colspark.columns.encode import shape_of
from colspark.columns.leaves import LEAF_SHAPES, LEAF_TYPES
from colspark.columns.shapes import DATETIME, Shape, Struct, Union
from colspark.core.row import make_row
from colspark.keys.kinds import NUMBERS
from colspark.keys.nan import is_nan

# What `equal_key` gives for a key that equals none of the shape.
APART: Any = object()


class StrangeKey(Exception):
    """Only its own `__eq__` and `__hash__` could tell whether a key is one of those in a table."""


def equal_key(shape: Shape, key: Any) -> Any:
    """The value of this shape that is one key with `key`, as 1 is with 1.0 and True; or else `APART`."""
    if isinstance(shape, Union):
        return next((equal for o in shape.options if (equal := equal_key(o, key)) is not APART), APART)
    kind: type = type(key)
    if kind.__eq__ is tuple.__eq__ and kind.__hash__ is tuple.__hash__:
        return _equal_tuple(shape, key) if isinstance(shape, Struct) else APART
    if kind not in LEAF_SHAPES:
        raise StrangeKey
    if is_nan(key) or shape not in LEAF_TYPES:
        return APART
    if shape_of(key) == shape:
        return key
    if shape == DATETIME and isinstance(key, datetime) and key.utcoffset() is None:
        return key.replace(tzinfo=None, fold=0)
    return _equal_number(shape, key)


def _equal_tuple(shape: Struct, key: tuple[Any, ...]) -> Any:
    if len(key) != len(shape.items):
        return APART
    fields = list(map(equal_key, shape.items, key))
    if any(field is APART for field in fields):
        return APART
    return (
        make_row(list(shape.names), fields)
        if shape.kind == "row"
        else tuple.__new__(shape.cls or tuple, fields)
    )


def _equal_number(shape: Shape, key: Any) -> Any:
    cls: Any = LEAF_TYPES[shape]
    if not (issubclass(cls, NUMBERS) and isinstance(key, NUMBERS)):
        return APART
    with np.errstate(all="ignore"):
        try:
            equal = cls(key)
            return equal if equal == key and hash(equal) == hash(key) and shape_of(equal) == shape else APART
        except (ValueError, OverflowError):
            return APART
