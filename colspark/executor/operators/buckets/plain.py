"""Plain rows: those that an executor's thread may make, hash and compare, as no user's code is in them."""

from __future__ import annotations

import io
import pickle
from typing import Any

from colspark.columns.column import Chunk, PickledRows
from colspark.columns.decode import decode
from colspark.keys.hashing import is_portable

_PLAIN_GLOBALS = {
    ("datetime", "date"),
    ("datetime", "datetime"),
    ("datetime", "time"),
    ("datetime", "timedelta"),
    ("datetime", "timezone"),
    ("decimal", "Decimal"),
    ("colspark.core.row", "make_row"),
    ("colspark.core.result_iterable", "ResultIterable"),
    ("numpy", "dtype"),
    ("numpy._core.multiarray", "scalar"),
    ("numpy._core.numeric", "_frombuffer"),
}


class _NotPlain(Exception):
    pass


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _PLAIN_GLOBALS:
            raise _NotPlain
        return super().find_class(module, name)


def plain_rows(chunk: Chunk) -> list[Any] | None:
    """The chunk's rows, if they are plain."""
    if not isinstance(chunk, PickledRows):
        return decode(chunk) if chunk.shape.is_plain else None
    try:
        return _PlainUnpickler(io.BytesIO(chunk.data)).load()
    except _NotPlain:
        return None


def has_plain_keys(rows: list[Any]) -> bool:
    """Whether the rows are pairs, or longer, whose keys hash here as they do in a worker."""
    return all(isinstance(row, tuple | list) and len(row) > 1 and is_portable(row[0]) for row in rows)
