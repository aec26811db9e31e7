"""Arrow arrays as text, a column at a time, for the savers of CSV and JSON."""

from __future__ import annotations

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types


def joined(*pieces: pa.Array | str) -> pa.Array:
    """For each row, its pieces one after another; null if any is."""
    texts = [pa.scalar(each, pa.large_string()) if isinstance(each, str) else each for each in (*pieces, "")]
    return pc.binary_join_element_wise(*texts)


def printed(array: pa.Array) -> pa.Array:
    """Numbers, bools, dates and times as their digits, which read back exactly."""
    if types.is_floating(array.type):
        text = array.cast(pa.float64()).cast(pa.large_string())
        # Arrow prints 2.0 as 2, which would come back as an int.
        is_whole = pc.ascii_is_decimal(pc.ascii_ltrim(text, "-"))
        return pc.if_else(is_whole, joined(text, ".0"), text) if is_whole.true_count else text
    if types.is_timestamp(array.type) and array.type.tz:
        array = array.cast(pa.timestamp(array.type.unit, "UTC"))
    return array.cast(pa.large_string())


def lines_of(pieces: Sequence[pa.Array | str]) -> pa.Buffer:
    """The bytes of a line for each row."""
    lines = joined(*pieces, "\n")
    return lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()]
