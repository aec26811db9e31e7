"""Takes rows that interpreted steps have made back to columns, for as long as they are plain data."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Any

import numpy as np

from colspark.columns.column import Chunk, Column
from colspark.columns.encode import MAX_DEPTH, encode
from colspark.columns.named_tuples import hold_only_fields, is_named_tuple
from colspark.columns.shapes import Shape
from colspark.columns.types.arrays import DTYPE_NAMES
from colspark.core.row import Row, arrow_types_of, field_names, make_row
from colspark.runtime.rows import OBJECT_BATCH_ROWS, Rows, batches, failing, fill

_IMMUTABLE = frozenset(
    {type(None), bool, int, float, complex, str, bytes, date, datetime, timedelta, Decimal}
    | {dtype.type for dtype in DTYPE_NAMES}
)
_are_immutable = _IMMUTABLE.issuperset
# `encode` looks at the class again, for each batch.
_is_named_tuple: Callable[[type], bool] = lru_cache(maxsize=64)(is_named_tuple)


class _NotPlain(Exception):
    """A copy of the value could be told from it, or might not be had at all."""


class HeldRows(Rows):
    """Rows that several readers take their turns at."""

    def __init__(self, rows: Iterable[Any]) -> None:
        super().__init__(rows=iter(rows))

    def put_back(self, rows: Iterable[Any]) -> None:
        self._rows = itertools.chain(rows, self._rows)


def sample(most: int, stops_at_mutable: bool, held: HeldRows) -> Iterator[Shape | None]:
    """The shape of the first rows, which stay where they are.

    Computing a row may change the earlier ones, unless they are immutable.
    """
    seen, copies, rest = list[Any](), list[Any](), iter(())
    try:
        for row in itertools.islice(held, most):
            seen.append(row)
            copies.append(copy := _snapshot(row, True))
            if stops_at_mutable and copy is not row:
                break
    except _NotPlain:
        pass
    except Exception as error:
        rest = failing(error)
    held.put_back(itertools.chain(seen, rest))
    yield next((chunk.shape for chunk in encode(copies) if isinstance(chunk, Column)), None)


def plain_batches(may_copy: bool, keeps_rows: bool, held: HeldRows) -> Iterator[list[Chunk] | None]:
    """The rows as they were when each was made. Then None, if one that is not plain is left with the rest."""
    left: list[Any] = []
    if keeps_rows:
        yield from _whole_batches(may_copy, held)

    def snapshots() -> Iterator[Any]:
        for row in held:
            if (cls := type(row)) is tuple:
                # For a few fields this is twice as quick as `_are_immutable`.
                for field in row:
                    if type(field) not in _IMMUTABLE:
                        break
                else:
                    yield row
                    continue
            try:
                yield row if cls in _IMMUTABLE else _snapshot(row, may_copy)
            except _NotPlain:
                left.append(row)
                return

    yield from batches(snapshots())
    if left:
        held.put_back(left)
        yield None


def _whole_batches(may_copy: bool, held: HeldRows) -> Iterator[list[Chunk]]:
    """Rows that stay as they are need no look at each, for as long as whole batches fit columns."""
    is_last = False
    while not is_last:
        batch, chunks = list[Any](), list[Chunk]()
        try:
            is_last = fill(batch, iter(held), OBJECT_BATCH_ROWS)
        except Exception as error:
            held.put_back(failing(error))
        else:
            # Rows that fit no column may not even pickle.
            with suppress(Exception):
                chunks = encode(batch)
        if not chunks or not all(
            isinstance(c, Column) and (may_copy or not c.shape.is_mutable) for c in chunks
        ):
            held.put_back(batch)
            return
        del batch
        yield chunks


def _snapshot(value: Any, may_copy: bool, depth: int = 0) -> Any:
    """The value itself if it is immutable all the way down, and else a deep copy."""
    cls = type(value)
    if cls in _IMMUTABLE:
        return value
    if cls is np.ndarray and may_copy and value.dtype in DTYPE_NAMES:
        return value.copy()
    if depth == MAX_DEPTH:
        raise _NotPlain
    if cls is list and may_copy:
        return (
            value.copy()
            if _are_immutable(map(type, value))
            else [_snapshot(v, True, depth + 1) for v in value]
        )
    if cls is dict and may_copy and _are_immutable(map(type, value)):
        if _are_immutable(map(type, value.values())):
            return value.copy()
        return {key: _snapshot(item, True, depth + 1) for key, item in value.items()}
    if cls is not tuple and cls is not Row and not (_is_named_tuple(cls) and hold_only_fields([value])):
        raise _NotPlain
    if _are_immutable(map(type, value)):
        return value
    fields = [_snapshot(field, may_copy, depth + 1) for field in value]
    if all(map(operator.is_, fields, value)):
        return value
    names = field_names(value) if cls is Row else None
    return tuple.__new__(cls, fields) if names is None else make_row(names, fields, arrow_types_of(value))
