"""`datetime` with a zone, `timedelta` and `time`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, time, timedelta, tzinfo
from itertools import repeat
from operator import attrgetter, floordiv, sub
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from colspark.columns.arrow_buffers import array_of, values_of
from colspark.columns.column import Column
from colspark.columns.layouts import ByteRuns, ChildShape, Parts, Shape
from colspark.columns.lazy_arrow import pa
from colspark.columns.time_zones import (
    MICROSECOND,
    SECOND,
    UTC_EPOCH,
    Zone,
    fixed_offset,
    offsets_at,
    tzinfo_of,
    zone_of,
)
from colspark.columns.types.dates import DATETIME, EPOCH, MICROSECONDS_PER_UNIT, in_microseconds
from colspark.columns.types.numbers import INT, Scalar, pack_numbers
from colspark.columns.types.records import Struct
from colspark.columns.types.text import BYTES, STR
from colspark_kernels.zones import DAY

_TZINFO, _FOLD = attrgetter("tzinfo"), attrgetter("fold")
# NumPy takes the lowest word for NaT.
MAX_COUNT = 2**63 - 1


class Count(Scalar):
    """A time, or a length of time, as a number of units."""

    dtype = "int64"

    def reader(self, column: Column, children: list[Any]) -> Any:
        return None

    def compared_as(self, column: Column) -> Column:
        return Column(INT, column.length, column.buffers)


def _counts(durations: Any) -> np.ndarray:
    return pack_numbers(list(map(floordiv, durations, repeat(MICROSECOND))), "int64")


def _durations(counts: np.ndarray) -> list[timedelta]:
    return counts.view("m8[us]").tolist()


def duration_fields(microseconds: np.ndarray, days_before: int = 0) -> Column:
    """The tuples whose hashes `timedelta`s have."""
    seconds, fractions = np.divmod(microseconds, SECOND)
    days, seconds = np.divmod(seconds, DAY // SECOND)
    fields = [Column(INT, len(days), [field]) for field in (days + days_before, seconds, fractions)]
    return Column(Struct((INT, INT, INT)), len(days), (), fields)


def hashed_in_zone(zone: Zone, instants: np.ndarray) -> Column:
    """What hashes as `datetime`s do: their instants, but those of a repeated hour as the first time round."""
    shifts = offsets_at(zone, instants, is_before_fold=False) - offsets_at(
        zone, instants, is_before_fold=True
    )
    return duration_fields(instants + shifts, EPOCH.toordinal())


def zones_of(values: Sequence[Any]) -> list[Zone | None]:
    # A library's own `tzinfo` may have no hash.
    infos = list(map(_TZINFO, values))
    zones = {key: zone_of(info) for key, info in dict(zip(map(id, infos), infos, strict=True)).items()}
    return list(map(zones.__getitem__, map(id, infos)))


def zone_in_arrow(kind: pa.DataType) -> Zone | None:
    """That of the values which pyarrow gives for a timestamp, if shapes can name it."""
    try:
        return zone_of(pa.scalar(0, kind).as_py().tzinfo)
    except (pa.ArrowException, LookupError, ValueError):
        return None


def _is_within_years(value: datetime) -> bool:
    """Whether it is in Python's years in UTC too."""
    return datetime.min - EPOCH <= value - UTC_EPOCH <= datetime.max - EPOCH


class Aware(Count):
    python_class = datetime

    @property
    def key_class(self) -> type:
        """None of them equals a naive one."""
        return tzinfo

    def describe(self) -> str:
        return "zoned datetime"


@dataclass(frozen=True, eq=False)
class Zoned(Aware):
    """Microseconds since 1970 in UTC. No row is a time that clocks skip, or has a needless `fold`."""

    zone: Zone
    stored_as = "zoned datetime"

    @property
    def key_words(self) -> int:
        """Within a zone Python compares what clocks show, so the two times 01:30 of one night are equal."""
        return int(fixed_offset(self.zone) is None)

    @classmethod
    def outline_of(cls, value: Any) -> Shape | None:
        zone = zone_of(value.tzinfo)
        # Arrow has no offsets with seconds.
        if zone is None or (isinstance(zone, int) and zone % 60):
            return None
        return shape if (shape := cls(zone)).take_apart([value]) else None

    @classmethod
    def traits(cls, values: Sequence[Any]) -> list[Any] | None:
        return zones_of(values)

    def take_apart(self, values: Sequence[Any]) -> Parts | None:
        if not (_is_within_years(min(values)) and _is_within_years(max(values))):
            return None
        parts = Parts([_counts(map(sub, values, repeat(UTC_EPOCH)))])
        if not self.key_words:
            return None if any(map(_FOLD, values)) else parts
        again = self.put_together(parts, len(values))
        return parts if again == list(values) and [*map(_FOLD, again)] == [*map(_FOLD, values)] else None

    def put_together(self, parts: Parts, length: int) -> list[Any]:
        info = tzinfo_of(self.zone)
        return list(map(info.fromutc, map(EPOCH.replace(tzinfo=info).__add__, _durations(parts.buffers[0]))))

    @classmethod
    def of_arrow(cls, kind: pa.DataType, child_shape: ChildShape) -> Shape | None:
        fits = pa.types.is_timestamp(kind) and kind.tz is not None and kind.unit in MICROSECONDS_PER_UNIT
        zone = zone_in_arrow(kind) if fits else None
        return None if zone is None else cls(zone)

    def from_arrow(self, array: pa.Array) -> Parts:
        return Parts([in_microseconds(array, -MAX_COUNT, MAX_COUNT)])

    def to_arrow(self, parts: Parts, length: int, validity: pa.Buffer | None) -> pa.Array:
        return array_of(pa.timestamp("us", tzinfo_of(self.zone)), length, validity, parts.buffers)

    def compared_as(self, column: Column) -> Column:
        (instants,) = column.buffers
        walls = (
            instants + offsets_at(self.zone, instants, is_before_fold=False) if self.key_words else instants
        )
        return Column(INT, column.length, [walls])

    def hashed_as(self, column: Column) -> Column:
        return hashed_in_zone(self.zone, column.buffers[0])


class WithOffset(Aware):
    """Each row has a `timezone` of its own: microseconds since 1970 in UTC, and those of its offset."""

    stored_as, words, key_words = "datetime with offset", 2, 1

    @classmethod
    def outline_of(cls, value: Any) -> Shape | None:
        return WITH_OFFSET if WITH_OFFSET.take_apart([value]) else None

    def take_apart(self, values: Sequence[Any]) -> Parts | None:
        zones = zones_of(values)
        if {*map(type, zones)} != {int} or any(map(_FOLD, values)) or not all(map(_is_within_years, values)):
            return None
        instants = _counts(map(sub, values, repeat(UTC_EPOCH)))
        return Parts([np.column_stack([instants, pack_numbers(zones, "int64") * SECOND])])

    def put_together(self, parts: Parts, length: int) -> list[Any]:
        instants, offsets = parts.buffers[0].T
        starts = {at: EPOCH.replace(tzinfo=tzinfo_of(at // SECOND)) for at in np.unique(offsets).tolist()}
        return list(map(datetime.__add__, map(starts.get, offsets.tolist()), _durations(instants + offsets)))  # type: ignore[arg-type]

    def to_arrow(self, parts: Parts, length: int, validity: pa.Buffer | None) -> pa.Array | None:
        instants, offsets = parts.buffers[0].T
        if validity is not None or not length or (offsets != offsets[0]).any() or offsets[0] % (60 * SECOND):
            return None
        return Zoned(offsets.item(0) // SECOND).to_arrow(Parts([instants.copy()]), length, None)

    def compared_as(self, column: Column) -> Column:
        return Column(INT, column.length, [column.buffers[0][:, 0].copy()])

    def hashed_as(self, column: Column) -> Column:
        return hashed_in_zone(0, column.buffers[0][:, 0])


class Timedelta(Count):
    """Microseconds, which reach 292,000 years."""

    stored_as, python_class = "timedelta", timedelta

    @classmethod
    def outline_of(cls, value: Any) -> Shape | None:
        return TIMEDELTA if abs(value // MICROSECOND) <= MAX_COUNT else None

    def take_apart(self, values: Sequence[Any]) -> Parts | None:
        return (
            Parts([_counts(values)])
            if self.outline_of(min(values)) and self.outline_of(max(values))
            else None
        )

    def put_together(self, parts: Parts, length: int) -> list[Any]:
        values = _durations(parts.buffers[0])
        for row in np.flatnonzero(parts.buffers[0] < -MAX_COUNT).tolist():
            values[row] = ~MAX_COUNT * MICROSECOND
        return values

    @classmethod
    def of_arrow(cls, kind: pa.DataType, child_shape: ChildShape) -> Shape | None:
        return TIMEDELTA if pa.types.is_duration(kind) and kind.unit in MICROSECONDS_PER_UNIT else None

    def from_arrow(self, array: pa.Array) -> Parts:
        return Parts([in_microseconds(array, ~MAX_COUNT, MAX_COUNT)])

    def to_arrow(self, parts: Parts, length: int, validity: pa.Buffer | None) -> pa.Array:
        return array_of(pa.duration("us"), length, validity, parts.buffers)

    def hashed_as(self, column: Column) -> Column:
        return duration_fields(column.buffers[0])


class Time(Count):
    """Microseconds since midnight. It has no zone, and its `fold` is zero."""

    stored_as, python_class = "time", time

    @classmethod
    def outline_of(cls, value: Any) -> Shape | None:
        return TIME if value.tzinfo is None and not value.fold else None

    def take_apart(self, values: Sequence[Any]) -> Parts | None:
        return DATETIME.take_apart(list(map(datetime.combine, repeat(EPOCH), values)))

    def put_together(self, parts: Parts, length: int) -> list[Any]:
        return list(map(datetime.time, DATETIME.put_together(parts, length)))

    @classmethod
    def of_arrow(cls, kind: pa.DataType, child_shape: ChildShape) -> Shape | None:
        """Nanoseconds are left out, as they would be lost on the way back to Arrow."""
        return TIME if pa.types.is_time(kind) and kind.unit in MICROSECONDS_PER_UNIT else None

    def from_arrow(self, array: pa.Array) -> Parts:
        return Parts([values_of(array).astype(np.int64) * MICROSECONDS_PER_UNIT[array.type.unit] % DAY])

    def to_arrow(self, parts: Parts, length: int, validity: pa.Buffer | None) -> pa.Array:
        return array_of(pa.time64("us"), length, validity, parts.buffers)

    def hashed_as(self, column: Column) -> Column:
        """CPython hashes the last six of the ten bytes that a `datetime` has."""
        count, (_, states) = column.length, DATETIME.hashed_as(column).buffers
        clocks = states[: 10 * count].reshape(count, 10)[:, 4:].flatten()
        return Column(BYTES, count, (np.arange(0, 6 * count + 1, 6), clocks))


class ZoneKey(ByteRuns):
    """A `ZoneInfo`, as its key."""

    stored_as, python_class = "zone", ZoneInfo

    def describe(self) -> str:
        return "ZoneInfo"

    @classmethod
    def takes(cls, python_class: type) -> bool:
        return python_class is ZoneInfo

    @classmethod
    def outline_of(cls, value: Any) -> Shape | None:
        return None if zone_of(value) is None else ZONE_KEY

    def take_apart(self, values: Sequence[Any]) -> Parts | None:
        return None if None in map(zone_of, set(values)) else STR.take_apart([zone.key for zone in values])

    def put_together(self, parts: Parts, length: int) -> list[Any]:
        return list(map(ZoneInfo, STR.put_together(parts, length)))


WITH_OFFSET, TIMEDELTA, TIME, ZONE_KEY = WithOffset(), Timedelta(), Time(), ZoneKey()
