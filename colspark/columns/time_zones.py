"""Time zones as shapes name them, and their periods as tables that native code can search."""

from __future__ import annotations

import bisect
import functools
import os
import time
from collections.abc import Callable, Hashable
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from colspark.columns.buffers import allocate
from colspark.native import call
from colspark_kernels import calendar, zones

# A `ZoneInfo`'s key, or the seconds by which a `timezone` without a name is ahead of UTC.
Zone = str | int

UTC_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)
SECOND = 1_000_000
# Within these, a time in any zone is in Python's years.
_FIRST_SAFE, _LAST_SAFE = (calendar.FIRST_DAY + 2) * zones.DAY, (calendar.LAST_DAY - 1) * zones.DAY


def zone_of(info: Any) -> Zone | None:
    """How a shape names this `tzinfo`. None unless `tzinfo_of` would give it back."""
    if type(info) is ZoneInfo:
        # Times are in one zone only if their `tzinfo` is one object, as those in `ZoneInfo`'s cache are.
        is_cached = info.key is not None and "from_file" not in repr(info) and ZoneInfo(info.key) is info
        return info.key if is_cached else None
    if type(info) is not timezone or len(info.__getinitargs__()) > 1:  # type: ignore[attr-defined]
        return None
    seconds, rest = divmod(info.utcoffset(None), timedelta(seconds=1))
    return None if rest else seconds


def tzinfo_of(zone: Zone) -> tzinfo:
    return ZoneInfo(zone) if isinstance(zone, str) else timezone(timedelta(seconds=zone))


def fixed_offset(zone: Zone) -> int | None:
    """In microseconds, if it never changes."""
    offset = tzinfo_of(zone).utcoffset(None)
    return None if offset is None else offset // MICROSECOND


class Periods(NamedTuple):
    """The times between which something about a zone stays the same."""

    # For the routines in `zones`.
    table: bytes
    # The different values. If they are not offsets, the table holds their numbers.
    values: tuple[Any, ...]


@functools.cache
def periods_of(zone: Zone, method: str = "utcoffset") -> Periods:
    """`method` is `utcoffset`, `tzname` or `dst`."""
    info, ask = tzinfo_of(zone), getattr(datetime, method)
    return _find_periods(lambda second: ask(datetime.fromtimestamp(second, info)))


def local_setting() -> Hashable:
    """What the zone of naive times depends on."""
    return os.environ.get("TZ"), time.tzname, time.timezone


@functools.cache
def local_periods(setting: Hashable) -> Periods:
    return _find_periods(lambda second: timedelta(seconds=time.localtime(second).tm_gmtoff))


def _find_periods(value_at: Callable[[int], Any]) -> Periods:
    """Python cannot list a zone's changes, so this probes every second day. No period has been shorter."""
    first, step = (zones.FIRST_TIME - zones.MARGIN) // SECOND, zones.MARGIN // SECOND
    probes = range(first, zones.LAST_TIME // SECOND + 2 * step, step)
    found = list(map(value_at, probes))
    # The first is there twice, so that the second has one before it.
    starts, values = [first - 2 * step, first - step], [found[0]] * 2
    for second, before, after in zip(probes, found, found[1:], strict=False):
        if before != after:
            span = range(second, second + step + 1)
            starts.append(span[bisect.bisect(span, False, key=lambda at: value_at(at) != values[-1])])
            values.append(after)
    distinct = tuple(dict.fromkeys(values))
    words = [value // MICROSECOND if type(value) is timedelta else distinct.index(value) for value in values]
    periods = np.array([[*(start * SECOND for start in starts), 2**62], [*words, 0]], np.int64).T
    stretches = first * SECOND + (np.arange(zones.STRETCHES) << zones.STRETCH_BITS)
    guide = (periods[:, 0].searchsorted(stretches, "right") - 1).astype(np.uint16)
    return Periods(guide.tobytes() + periods.tobytes(), distinct)


def offsets_at(zone: Zone, instants: np.ndarray, is_before_fold: bool) -> np.ndarray | int:
    """For microseconds since 1970, as `zones.offsets_of` gives them, in any year."""
    if (fixed := fixed_offset(zone)) is not None:
        return fixed
    table, offsets = np.frombuffer(periods_of(zone).table, np.uint8), allocate(len(instants), np.int64)
    call(zones.offsets_of, table, instants, len(instants), int(is_before_fold), offsets)
    far = np.flatnonzero((instants < zones.FIRST_TIME) | (instants > zones.LAST_TIME))
    times, places = np.unique(instants[far].clip(_FIRST_SAFE, _LAST_SAFE), return_inverse=True)
    moments = [(UTC_EPOCH + at * MICROSECOND).astimezone(tzinfo_of(zone)) for at in times.tolist()]
    found: list[Any] = [(at.replace(fold=0) if is_before_fold else at).utcoffset() for at in moments]
    offsets[far] = np.array([offset // MICROSECOND for offset in found], np.int64)[places]
    return offsets
