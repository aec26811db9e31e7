"""Chunks as Arrow arrays for users: columns as they lie, and other rows by their Python values."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date, datetime
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from colspark.columns.arrow_buffers import array_of, bitmap
from colspark.columns.arrow_columns import ColumnsToArrow
from colspark.columns.arrow_restore import Misfit, field_from_values, restore_fields
from colspark.columns.arrow_types import widest_decimal
from colspark.columns.column import Chunk, Column
from colspark.columns.decode import decode
from colspark.columns.gather import select
from colspark.columns.instances import attributes_of, is_plain_class
from colspark.columns.runs import offsets_of
from colspark.columns.types.records import positional_names
from colspark.core.result_iterable import ResultIterable
from colspark.core.row import Row, arrow_types_of, record_names


class _Options(NamedTuple):
    restores_types: bool
    unites_keys: bool


def to_array(chunk: Chunk, restores_types: bool = True, unites_keys: bool = False) -> pa.Array:
    """The chunk's rows; raises Misfit if no one type holds them exactly.

    With `restores_types`, the fields of a table's `Row`s have the types that they came with.
    With `unites_keys`, a dict gets None for the keys that only others have.
    """
    options = _Options(restores_types, unites_keys)

    def by_values(column: Column, valid: np.ndarray | None) -> pa.Array:
        if valid is None:
            return _from_values(decode(column), options)
        values = iter(decode(select(column, valid)))
        return _from_values([next(values) if is_valid else None for is_valid in valid.tolist()], options)

    if isinstance(chunk, Column):
        return ColumnsToArrow(by_values, restores_types).convert(chunk)
    return _from_values(decode(chunk), options)


def from_values(values: Sequence[Any]) -> pa.Array:
    """As `to_array`, for rows that are Python objects. Dicts may differ in their keys."""
    return _from_values(values, _Options(restores_types=True, unites_keys=True))


def _family(value: Any) -> object:
    """Values of one family share a type. Left to itself, Arrow would also turn times into dates."""
    if isinstance(value, bool | np.bool_):
        return bool
    if isinstance(value, int | float | np.integer | np.floating):
        return float
    if isinstance(value, datetime):
        return datetime, value.tzinfo is None
    if isinstance(value, tuple | dict):
        return tuple
    if isinstance(value, list | ResultIterable | np.ndarray):
        return list
    if isinstance(value, bytes | bytearray):
        return bytes
    return next((base for base in (str, date) if isinstance(value, base)), type(value))


def _from_values(values: Sequence[Any], options: _Options) -> pa.Array:
    if records := set(filter(is_plain_class, set(map(type, values)))):
        values = [attributes_of(value) if type(value) in records else value for value in values]
    present = [value for value in values if value is not None]
    families = {_family(value): value for value in present}
    if len(families) > 1:
        first, second, *_ = families.values()
        raise Misfit(f"{second!r:.60} does not go with {first!r:.60}")
    validity = bitmap(np.array([value is not None for value in values], bool))
    if tuple in families:
        return _records(values, present, validity, options)
    if list in families:
        runs = [() if value is None else value.reshape(-1) if _is_bare(value) else value for value in values]
        items = _from_values(list(chain.from_iterable(runs)), options)
        return array_of(pa.large_list(items.type), len(values), validity, [offsets_of(runs)], [items])
    try:
        return _from_leaves(values, present, next(iter(families), None))
    except (pa.ArrowException, OverflowError, UnicodeError, TypeError) as error:
        raise Misfit(str(error)) from error


def _records(values: Sequence[Any], present: list[Any], validity: pa.Buffer, options: _Options) -> pa.Array:
    if options.unites_keys and all(isinstance(value, dict) for value in present):
        blank = dict.fromkeys(chain.from_iterable(present))
        values = [value if value is None else blank | value for value in values]
        present = [blank | present[0]]
    known, *others = {arrow_types_of(value) if isinstance(value, Row) else None for value in present}
    known = known if options.restores_types and not others else None
    (names, columns), fields = _fields(values, present[0]), []
    for number, column in enumerate(columns):
        field = field_from_values(column, number, known) if known else None
        fields.append(_from_values(column, options) if field is None else field)
    kind = pa.struct(list(zip(names, (field.type for field in fields), strict=True)))
    records = array_of(kind, len(values), validity, children=fields)
    return restore_fields(records, known) if known else records


def _is_bare(value: Any) -> bool:
    return isinstance(value, np.ndarray) and not value.ndim


def _from_leaves(values: Sequence[Any], present: list[Any], family: object) -> pa.Array:
    if family in (str, bytes):
        return pa.array(values, pa.large_string() if family is str else pa.large_binary())
    if family is float:
        if len(set(map(type, present))) > 1:
            values = [value.item() if isinstance(value, np.generic) else value for value in values]
        if all(isinstance(value, int | np.integer) for value in present) and max(present) >= 2**63:
            return pa.array(values, pa.uint64())
    if any(getattr(value, "nanosecond", 0) or getattr(value, "nanoseconds", 0) for value in present):
        # pandas' own times and durations, which Arrow would round to microseconds.
        kind = pa.array(present[:1]).type
        return pa.array(
            values, pa.timestamp("ns", kind.tz) if pa.types.is_timestamp(kind) else pa.duration("ns")
        )
    array = pa.array(values)
    if pa.types.is_decimal(array.type):
        return array.cast(widest_decimal(array.type.scale, array.type.precision))
    return array


def _names(record: Any) -> list[Any]:
    if isinstance(record, dict):
        return list(record)
    names = record_names(record)
    return list(names or positional_names(len(record)))[: len(record)]


def _fields(records: Sequence[Any], first: Any) -> tuple[list[str], list[Sequence[Any]]]:
    names = _names(first)
    if not all(isinstance(name, str) for name in names):
        raise Misfit("a dict needs keys that are strings")
    rows: list[Sequence[Any]] = []
    for record in records:
        if record is None:
            rows.append([None] * len(names))
            continue
        own, values = _names(record), list(record.values() if isinstance(record, dict) else record)
        if len(values) != len(names) or (own != names and set(own) != set(names)):
            raise Misfit(f"it has the fields {own}, not {names}")
        rows.append(values if own == names else [values[own.index(name)] for name in names])
    return names, list(zip(*rows, strict=True))
