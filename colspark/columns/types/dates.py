"""`date`, and `datetime` without a zone."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date, datetime
from itertools import repeat
from operator import attrgetter, floordiv, is_, sub
from typing import Any, ClassVar

import numpy as np

from colspark.columns.arrow_buffers import array_of, validity_of, values_of
from colspark.columns.buffers import allocate
from colspark.columns.column import Column
from colspark.columns.layouts import ChildShape, Parts, Shape
from colspark.columns.lazy_arrow import pa
from colspark.columns.time_zones import MICROSECOND
from colspark.columns.types.numbers import INT, Scalar, pack_numbers
from colspark.columns.types.text import BYTES
from colspark.native import call
from colspark_kernels import calendar

EPOCH = datetime(1970, 1, 1)
_MILLISECONDS_PER_DAY = 86_400_000
# Nanoseconds are missing, as pyarrow gives them as pandas' Timestamps.
MICROSECONDS_PER_UNIT = {"s": 1_000_000, "ms": 1000, "us": 1}


class _Moment(Scalar):
    dtype = "int64"
    # CPython hashes the bytes that it keeps the fields in.
    state_bytes: ClassVar[int]

    def compared_as(self, column: Column) -> Column:
        return Column(INT, column.length, column.buffers)

    def hashed_as(self, column: Column) -> Column:
        count, size = column.length, self.state_bytes
        states = allocate(count * size + 16, np.uint8)
        call(calendar.date_states, column.buffers[0], count, size, states)
        return Column(BYTES, count, (np.arange(0, (count + 1) * size, size), states))


class Date(_Moment):
    """Days since 1970-01-01."""

    stored_as, python_class, view, state_bytes = "date", date, "M8[D]", 4

    def take_apart(self, values: Sequence[Any]) -> Parts:
        return Parts([pack_numbers(list(map(date.toordinal, values)), "int64") - EPOCH.toordinal()])

    @classmethod
    def of_arrow(cls, kind: pa.DataType, child_shape: ChildShape) -> Shape | None:
        return DATE if pa.types.is_date(kind) else None

    def from_arrow(self, array: pa.Array) -> Parts:
        days = (
            values_of(array) // _MILLISECONDS_PER_DAY if pa.types.is_date64(array.type) else values_of(array)
        )
        return Parts([_within_years(array, days, calendar.FIRST_DAY, calendar.LAST_DAY)])

    def to_arrow(self, parts: Parts, length: int, validity: pa.Buffer | None) -> pa.Array:
        return array_of(pa.date32(), length, validity, [parts.buffers[0].astype(np.int32)])


class Datetime(_Moment):
    """Microseconds since 1970-01-01. It is naive, and its `fold` is zero."""

    stored_as, python_class, view, state_bytes = "datetime", datetime, "M8[us]", 10

    @classmethod
    def outline_of(cls, value: Any) -> Shape | None:
        return DATETIME if value.tzinfo is None and not value.fold else None

    def take_apart(self, values: Sequence[Any]) -> Parts | None:
        are_naive = all(map(is_, map(attrgetter("tzinfo"), values), repeat(None)))
        if not are_naive or any(map(attrgetter("fold"), values)):
            return None
        counts = map(floordiv, map(sub, values, repeat(EPOCH)), repeat(MICROSECOND))
        return Parts([pack_numbers(list(counts), "int64")])

    @classmethod
    def of_arrow(cls, kind: pa.DataType, child_shape: ChildShape) -> Shape | None:
        fits = pa.types.is_timestamp(kind) and kind.tz is None and kind.unit in MICROSECONDS_PER_UNIT
        return DATETIME if fits else None

    def from_arrow(self, array: pa.Array) -> Parts:
        low, high = ((moment - EPOCH) // MICROSECOND for moment in (datetime.min, datetime.max))
        return Parts([in_microseconds(array, low, high)])

    def to_arrow(self, parts: Parts, length: int, validity: pa.Buffer | None) -> pa.Array:
        return array_of(pa.timestamp("us"), length, validity, parts.buffers)


def in_microseconds(array: pa.Array, low: int, high: int) -> np.ndarray:
    """An array of timestamps or durations, which must be within these many."""
    scale = MICROSECONDS_PER_UNIT[array.type.unit]
    values = _within_years(array, values_of(array), -(-low // scale), high // scale)
    return values if scale == 1 else values * scale


def _within_years(array: pa.Array, values: np.ndarray, low: int, high: int) -> np.ndarray:
    if values.min() < low or values.max() > high:
        values = values * validity_of(array)
        if values.min() < low or values.max() > high:
            raise OverflowError(f"A {array.type} column has a value outside Python's years, 1 to 9999.")
    return values


DATE, DATETIME = Date(), Datetime()
