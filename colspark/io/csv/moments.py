"""Dates and times from text, by Arrow's parsers, with their slips mended. A failure raises ValueError."""

from __future__ import annotations

import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc


def timestamps(formats: Sequence[str], kind: pa.DataType, text: pa.Array) -> pa.Array:
    """Each value by the first `strptime` format that fits it, or else as ISO 8601."""
    found = []
    for form in formats:
        if ("%z" in form) == (kind.tz is not None) and text.null_count < len(text):
            found.append(_parsed(form, text).cast(kind))
            text = pc.if_else(found[-1].is_valid(), None, text)
    return pc.coalesce(*found, text.cast(kind))


def dates(formats: Sequence[str], kind: pa.DataType, text: pa.Array) -> pa.Array:
    moments = timestamps(formats, pa.timestamp("s"), text)
    days = moments.cast(kind)
    if not days.cast(moments.type).equals(moments):
        raise ValueError("has a time of day")
    return days


def times(kind: pa.DataType, text: pa.Array) -> pa.Array:
    if not pc.all(pc.match_substring_regex(text, r"^\d\d:\d\d"), min_count=0).as_py():
        raise ValueError("no time of day")
    return pc.binary_replace_slice(text, 0, 0, "1970-01-01 ").cast(pa.timestamp(kind.unit)).cast(kind)


def _parsed(form: str, text: pa.Array) -> pa.Array:
    """The values that fit the format, and nulls for the others."""
    if fraction := re.search(r"([.,:])%f", form):
        # C's `strptime` has no `%f`, so the fraction is cut out, and added afterwards.
        parts = pc.extract_regex(
            text, rf"^(?P<before>.*)[{fraction[1]}](?P<digits>\d{{1,6}})(?P<after>\D.*|)$"
        )
        before, digits, after = parts.flatten()
        whole = pc.binary_join_element_wise(before, after, pa.scalar("", text.type))
        microseconds = pc.ascii_rpad(digits, 6, "0").cast(pa.int64()).cast(pa.duration("us"))
        return pc.add(_parsed(form.replace(fraction[0], ""), whole), microseconds)
    moments = pc.strptime(text, form, "us", error_is_null=True)
    if "%Y" in form:
        # C's `%Y` also takes the 21 of 05/03/21, as the year 21.
        is_short = pc.less(pc.year(moments), 100)
        if pc.any(is_short).as_py():
            is_padded = pc.match_substring_regex(text, r"(^|[^\d+])00\d\d")
            moments = pc.if_else(pc.and_not(is_short, is_padded), None, moments)
    if "%d" in form and "%z" not in form:
        # Older releases of Arrow take 31 April for 1 May, and 31 February for 3 March.
        suspects = pc.if_else(pc.less_equal(pc.day(moments), 3), text, None)
        for day in ("29", "30", "31"):
            as_that_day = pc.strptime(suspects, form.replace("%d", day), "us", error_is_null=True)
            moments = pc.if_else(as_that_day.is_valid(), None, moments)
    return moments
