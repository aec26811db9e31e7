"""Pickles of rows, which any process of the application can load."""

from __future__ import annotations

import pickle
from typing import Any

import cloudpickle

from colspark.columns.column import PickledRows
from colspark.core import pickling
from colspark.core.world import modules

# Fixed, since saved pickle files hold these bytes and must open under any supported Python.
PROTOCOL = 5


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
    return pickling.dumps(value)


def pickle_rows(rows: list[Any]) -> PickledRows:
    return PickledRows(len(rows), dumps(rows))
