"""The least and greatest values that a file states for a column of a row group, as Python's values."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from colspark.columns.arrow_buffers import array_of
from colspark.columns.ranges import Between
from colspark.columns.time_zones import fixed_offset
from colspark.columns.types.decimals import EXACT
from colspark.columns.types.pandas_times import NANOSECONDS_PER_UNIT
from colspark.columns.types.times import zone_in_arrow
from colspark_kernels.zones import MARGIN


def options_of_chunk(chunk: pq.ColumnChunkMetaData, rows: int, kind: pa.DataType) -> list[Any] | None:
    """As `RowRanges.options` gives them, for a flat column."""
    known = chunk.statistics
    if known is None:
        return None
    nulls = known.null_count if known.has_null_count else None
    if nulls == rows:
        return [None]
    try:
        found = _values(known, kind.value_type if pa.types.is_dictionary(kind) else kind)
    except (ValueError, OverflowError, pa.ArrowException):
        # Such as text that was cut within a character, or a year past 9999.
        return None
    return found and found + [None] * (nulls != 0)


def _values(known: pq.Statistics, kind: pa.DataType) -> list[Any] | None:
    if not known.has_min_max or known.physical_type == "INT96":
        return None
    low, high = known.min_raw, known.max_raw
    if pa.types.is_boolean(kind):
        return [low, high]
    if pa.types.is_floating(kind):
        is_known = type(low) is float and not (math.isnan(low) or math.isnan(high))
        return [Between(low, high, may_be_nan=True)] if is_known else None
    if pa.types.is_temporal(kind):
        if getattr(kind, "tz", None) and (
            (zone := zone_in_arrow(kind)) is None or fixed_offset(zone) is None
        ):
            # Where clocks go back, a later instant may compare as an earlier time.
            margin = 1000 * MARGIN // NANOSECONDS_PER_UNIT[kind.unit]
            low, high = low - margin, high + margin
        # `pa.array` would import pandas.
        low, high = array_of(kind, 2, None, [np.array([low, high], f"int{kind.bit_width}")]).to_pylist()
    elif pa.types.is_integer(kind):
        low, high = (
            bound % 2 ** max(kind.bit_width, 32) if pa.types.is_unsigned_integer(kind) else bound
            for bound in (low, high)
        )
    elif pa.types.is_decimal(kind):
        units = [int.from_bytes(b, signed=True) if type(b) is bytes else b for b in (low, high)]
        low, high = (EXACT.scaleb(count, -kind.scale) for count in units)
    elif "string" in str(kind):
        low, high = low.decode(), high.decode()
    else:
        return None
    return [low if low == high else Between(low, high)]
