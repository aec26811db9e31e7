"""Finding, for a key that does not fit a native table's shape, the key in that shape that it equals."""

from __future__ import annotations

from datetime import date, datetime
from decimal import Decimal
from typing import Any

import numpy as np

from colspark.columns.encode import shape_of
from colspark.columns.pairs import is_tuple
from colspark.columns.shapes import DATETIME, AnyDecimal, NumpyScalar, Shape, Struct, Union
from colspark.columns.types.enums import Member
from colspark.columns.types.times import Count
from colspark.keys.kinds import NUMBERS
from colspark.keys.nan import is_nan

# What `equal_key` gives for a key that equals none of the shape.
APART: Any = object()
# The classes whose equals are known here.
_KNOWN = (type(None), bool, int, float, str, bytes, date, datetime, Decimal)


class StrangeKey(Exception):
    """Only its own `__eq__` and `__hash__` could tell whether a key is one of those in a table."""


def equal_key(shape: Shape, key: Any) -> Any:
    """The value of this shape that is one key with `key`, as 1 is with 1.0 and True; or else `APART`."""
    if isinstance(shape, Union):
        return next((equal for o in shape.options if (equal := equal_key(o, key)) is not APART), APART)
    kind: type = type(key)
    if isinstance(shape, Member) and key is not None:
        raise StrangeKey
    if kind.__eq__ is tuple.__eq__ and kind.__hash__ is tuple.__hash__:
        return _equal_tuple(shape, key) if isinstance(shape, Struct) and is_tuple(shape) else APART
    if isinstance(shape, Count) and kind is not type(None):
        # Equal times may differ in their zones, folds and classes.
        if shape_of(key) != shape:
            raise StrangeKey
        return key
    if kind not in _KNOWN and not NumpyScalar.takes(kind):
        raise StrangeKey
    if is_nan(key):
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
    return APART if any(field is APART for field in fields) else shape.maker()(fields)


def _equal_number(shape: Shape, key: Any) -> Any:
    cls: Any = shape.python_class or object
    if not (issubclass(cls, NUMBERS) and isinstance(key, NUMBERS)):
        return APART
    if isinstance(shape, AnyDecimal) or type(key) is Decimal:
        return _equal_decimal(shape, key)
    with np.errstate(all="ignore"):
        try:
            equal = cls(key)
            return equal if equal == key and hash(equal) == hash(key) and shape_of(equal) == shape else APART
        except (ValueError, OverflowError):
            return APART


def _equal_decimal(shape: Shape, key: Any) -> Any:
    """For numbers of which either side is a `Decimal`."""
    if isinstance(shape, NumpyScalar) or isinstance(key, np.generic):
        raise StrangeKey
    if isinstance(shape, AnyDecimal):
        equal = shape.equal_to(key)
        return APART if equal is None else equal
    near = float(key)
    if shape.python_class is float:
        return near if near == key else APART
    return _equal_number(shape, int(key)) if abs(near) < 2**64 and int(key) == key else APART
