"""Pickles of rows, which any process of the application can load."""

from __future__ import annotations

import copyreg
import functools
import pickle
from typing import Any

import cloudpickle

from colspark.columns.column import PickledRows
from colspark.columns.named_tuples import hold_only_fields, is_named_tuple
from colspark.core import pickling
from colspark.core.world import modules

# Fixed, since saved pickle files hold these bytes and must open under any supported Python.
PROTOCOL = 5


class _RowPickler(pickling.Pickler):
    def __init__(self) -> None:
        super().__init__()
        self._is_named_tuple = functools.cache(is_named_tuple)

    def reducer_override(self, obj: Any) -> Any:
        """A named tuple comes back as from a column, without any `__new__` that its class has gained."""
        if isinstance(obj, tuple) and self._is_named_tuple(type(obj)) and hold_only_fields([obj]):
            return copyreg._reconstructor, (type(obj), tuple, tuple(obj))  # type: ignore[attr-defined]
        return super().reducer_override(obj)


def dumps(value: Any) -> bytes:
    """The plain pickle, which is much the faster, unless it fails or names what only this script has."""
    if not cloudpickle.list_registry_pickle_by_value():
        try:
            data = pickle.dumps(value, PROTOCOL)
        except (pickle.PicklingError, AttributeError, TypeError):
            pass
        else:
            if not any(name.encode() in data for name in ("__main__", *modules.unimportable())):
                return data
    return _RowPickler().dumps(value)


def pickle_rows(rows: list[Any]) -> PickledRows:
    return PickledRows(len(rows), dumps(rows))
