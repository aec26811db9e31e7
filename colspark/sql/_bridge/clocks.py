"""Spark's timestamps are instants. In Python they are naive datetimes, in the time zone of the process."""

from __future__ import annotations

import time
from collections.abc import Callable
from datetime import datetime, timedelta

import pyarrow as pa
import pyarrow.compute as pc

from colspark.columns.arrow_buffers import validity_of, values_of
from colspark.columns.time_zones import SECOND

NAIVE, INSTANT = pa.timestamp("us"), pa.timestamp("us", "UTC")
# Zones change their offsets on the quarter hour, but for a few when they first took up standard time.
_STEP_SECONDS = 900


def to_local(instants: pa.Array) -> pa.Array:
    return _shifted(instants.cast(INSTANT, safe=False), NAIVE, lambda at: time.localtime(at).tm_gmtoff)


def from_local(naive: pa.Array) -> pa.Array:
    def offset(at: int) -> int:
        return int((datetime(1970, 1, 1) + timedelta(seconds=at)).timestamp()) - at

    return _shifted(naive.cast(NAIVE, safe=False), INSTANT, offset)


def _shifted(stamps: pa.Array, kind: pa.DataType, offset_at: Callable[[int], int]) -> pa.Array:
    if time.tzname == ("UTC", "UTC"):
        return stamps.view(kind)
    valid = validity_of(stamps)
    counts = values_of(stamps) * valid
    steps = pc.dictionary_encode(counts // (_STEP_SECONDS * SECOND))
    offsets = pa.array([offset_at(step * _STEP_SECONDS) for step in steps.dictionary.to_pylist()], pa.int64())
    return pa.array(counts + offsets.take(steps.indices).to_numpy() * SECOND, kind, valid == 0)
