"""pandas' `Timestamp` and `Timedelta`, which are what pyarrow gives for nanoseconds."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, ClassVar

import numpy as np

from colspark.columns.arrow_buffers import array_of, values_of
from colspark.columns.column import Column
from colspark.columns.layouts import ChildShape, Parts, Shape, Union
from colspark.columns.lazy_arrow import pa
from colspark.columns.time_zones import Zone, tzinfo_of, zone_of
from colspark.columns.types.dates import DATETIME
from colspark.columns.types.numbers import INT
from colspark.columns.types.times import Count, duration_fields, hashed_in_zone, zone_in_arrow, zones_of

NANOSECONDS_PER_UNIT = {"s": 10**9, "ms": 10**6, "us": 1000, "ns": 1}


def _pandas() -> Any:
    return importlib.import_module("pandas")


class InUnits(Count):
    """A number of its `unit`. No row is NaT."""

    unit: str
    class_name: ClassVar[str]

    @property
    def python_class(self) -> type:  # type: ignore[override]
        return getattr(_pandas(), self.class_name)

    def describe(self) -> str:
        return f"pd.{self.class_name}"

    @classmethod
    def takes(cls, python_class: type) -> bool:
        return python_class is getattr(sys.modules.get("pandas"), cls.class_name, None)

    def take_apart(self, values: Sequence[Any]) -> Parts | None:
        counts = np.array(list(map(attrgetter("asm8"), values))).view(np.int64)
        return Parts([counts]) if self._holds(values, counts) else None

    def _holds(self, values: Sequence[Any], counts: np.ndarray) -> bool:
        raise NotImplementedError

    def from_arrow(self, array: pa.Array) -> Parts:
        return Parts([values_of(array)])

    def hashed_as(self, column: Column) -> Column:
        """As Python's own class does; but one with nanoseconds, as the int that counts them."""
        (counts,) = column.buffers
        if self.unit != "ns":
            return self._hashed_as_python(counts * (NANOSECONDS_PER_UNIT[self.unit] // 1000))
        microseconds, rest = np.divmod(counts, 1000)
        options = [self._hashed_as_python(microseconds), Column(INT, column.length, [counts])]
        return Column(Union((options[0].shape, INT)), column.length, [(rest != 0).view(np.uint8)], options)

    def _hashed_as_python(self, microseconds: np.ndarray) -> Column:
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Timestamp(InUnits):
    """Since 1970; in UTC, if it has a zone."""

    unit: str
    zone: Zone | None = None
    stored_as, class_name = "pandas timestamp", "Timestamp"

    @classmethod
    def outline_of(cls, value: Any) -> Shape | None:
        zone = zone_of(value.tzinfo)
        if value.tzinfo is not None and (zone is None or (isinstance(zone, int) and zone % 60)):
            return None
        return shape if (shape := cls(value.unit, zone)).take_apart([value]) else None

    @classmethod
    def traits(cls, values: Sequence[Any]) -> list[Any] | None:
        return [(v.unit, v.tzinfo is None, zone) for v, zone in zip(values, zones_of(values), strict=True)]

    def _holds(self, values: Sequence[Any], counts: np.ndarray) -> bool:
        """Those in Python's years, with no `fold` that their zone would not give them."""
        if not all(2 <= value.year <= 9998 for value in (min(values), max(values))):
            return False
        folded = [row for row, value in enumerate(values) if value.fold]
        return all(value.fold for value in self.put_together(Parts([counts[folded]]), len(folded)))

    def put_together(self, parts: Parts, length: int) -> list[Any]:
        index = _pandas().DatetimeIndex(parts.buffers[0].view(f"M8[{self.unit}]"))
        return list(index if self.zone is None else index.tz_localize("UTC").tz_convert(tzinfo_of(self.zone)))

    @classmethod
    def of_arrow(cls, kind: pa.DataType, child_shape: ChildShape) -> Shape | None:
        if not (pa.types.is_timestamp(kind) and kind.unit == "ns" and importlib.util.find_spec("pandas")):
            return None
        zone = None if kind.tz is None else zone_in_arrow(kind)
        return None if kind.tz is not None and zone is None else cls("ns", zone)

    def to_arrow(self, parts: Parts, length: int, validity: pa.Buffer | None) -> pa.Array:
        kind = pa.timestamp(self.unit, None if self.zone is None else tzinfo_of(self.zone))
        return array_of(kind, length, validity, parts.buffers)

    def _hashed_as_python(self, microseconds: np.ndarray) -> Column:
        if self.zone is None:
            return DATETIME.hashed_as(Column(DATETIME, len(microseconds), [microseconds]))
        return hashed_in_zone(self.zone, microseconds)


@dataclass(frozen=True, eq=False)
class PandasTimedelta(InUnits):
    unit: str
    stored_as, class_name = "pandas timedelta", "Timedelta"

    @classmethod
    def outline_of(cls, value: Any) -> Shape | None:
        return shape if (shape := cls(value.unit)).take_apart([value]) else None

    @classmethod
    def traits(cls, values: Sequence[Any]) -> list[Any] | None:
        return list(map(attrgetter("unit"), values))

    def _holds(self, values: Sequence[Any], counts: np.ndarray) -> bool:
        """Those whose microseconds fit in a word."""
        return max(-int(counts.min()), int(counts.max())) * NANOSECONDS_PER_UNIT[self.unit] // 1000 < 2**63

    def put_together(self, parts: Parts, length: int) -> list[Any]:
        return list(_pandas().TimedeltaIndex(parts.buffers[0].view(f"m8[{self.unit}]")))

    @classmethod
    def of_arrow(cls, kind: pa.DataType, child_shape: ChildShape) -> Shape | None:
        fits = pa.types.is_duration(kind) and kind.unit == "ns" and importlib.util.find_spec("pandas")
        return cls("ns") if fits else None

    def to_arrow(self, parts: Parts, length: int, validity: pa.Buffer | None) -> pa.Array:
        return array_of(pa.duration(self.unit), length, validity, parts.buffers)

    def _hashed_as_python(self, microseconds: np.ndarray) -> Column:
        return duration_fields(microseconds)
