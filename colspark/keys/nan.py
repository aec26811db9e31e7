"""Finding the keys that do not equal themselves. They match nothing, and leave a sort's order undefined."""

from __future__ import annotations

from datetime import date, datetime
from decimal import Decimal
from numbers import Number
from typing import Any

import numpy as np

from colspark.columns.column import Column
from colspark.columns.instances import attributes_of, is_plain_class

# NumPy's and pandas' NaT are among these too. The commonest come first, as `Number` is slow to test.
_MAY_BE_NAN = (float, np.generic, datetime, Number)
_PLAIN = frozenset({int, float, str, bytes, bool, date, datetime, Decimal, type(None)})


def is_nan(value: Any) -> bool:
    return isinstance(value, _MAY_BE_NAN) and bool(value != value)


def holds_nan(key: Any) -> bool:
    """Whether the key is a NaN, or is a tuple, a list, a dataclass or an array with one inside."""
    if (cls := type(key)) in _PLAIN:
        return bool(key != key)
    if cls is not tuple and hasattr(cls, "__dataclass_fields__") and is_plain_class(cls):
        key = list(attributes_of(key).values())
    if isinstance(key, tuple | list):
        return any(map(holds_nan, key))
    return bool(np.any(key != key)) if isinstance(key, np.ndarray) else is_nan(key)


def may_hold_nan(keys: Column) -> bool:
    """False only if no key holds a NaN."""
    own = any(buffer.dtype.kind == "f" and np.isnan(buffer).any() for buffer in keys.buffers)
    return own or any(map(may_hold_nan, keys.children))
