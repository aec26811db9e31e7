"""The ways to read a column of text. A column gets the first that reads every one of its values."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, types

from colspark.columns.arrow_columns import EXACT_FLOAT_LIMIT
from colspark.io.csv.moments import dates, times, timestamps
from colspark.io.csv.options import CsvOptions

# Arrow is slow to fail, as it words an error for every cell, so a reading is first tried on this many.
TRIAL_CELLS = 64
# Ways to write a date that can mean only one thing, each with a pattern for how it starts.
DATE_SPELLINGS = {
    "%Y/%m/%d": r"\d{4}/",
    "%d %b %Y": r"\d\d? [A-Za-z]+ \d{4}",
    "%d-%b-%Y": r"\d\d?-[A-Za-z]+-\d{4}",
    "%b %d, %Y": r"[A-Za-z]+ \d\d?, \d{4}",
}
_WITH_A_TIME = (" %H:%M:%S", " %H:%M", " %H:%M:%S.%f", "")
_DOUBTS = {
    r"^\d\d?(/\d\d?/\d\d|[-./]\d\d?[-./]\d{4})($|[ T]\d)": (
        'dates, with either the day or the month first. Pass timestampFormats=, such as "%d/%m/%Y"'
    ),
    "^[-−(]?[$€£]?\\d{1,3}(\\d{0,12}|([, \xa0]\\d{3})+|\\.\\d{3})([.,]\\d+)?[-)%]?$": (
        "numbers with marks that could mean several things. Pass decimal= if that is all, or convert them"
    ),
}
_TEXT_TYPES = (
    pa.string(),
    pa.large_string(),
    pa.string_view(),
    pa.binary(),
    pa.large_binary(),
    pa.binary_view(),
)
_DEFAULTS = csv.ConvertOptions()


@dataclass(frozen=True, eq=False)
class Reading:
    kind: pa.DataType
    # From cells without their outer spaces, and with nulls for the missing. It raises ValueError.
    convert: Callable[[pa.Array], pa.Array]
    # How a value must start. Trying that on one spares a wide table most of its calls to Arrow.
    start: str = ""
    # A pattern that all values must match.
    pattern: str = ""

    @property
    def is_text(self) -> bool:
        return _is_text(self.kind)

    def reads(self, cells: pa.Array, example: str = "") -> bool:
        if example and not re.match(self.start, example):
            return False
        try:
            for some in [cells[:TRIAL_CELLS], cells] if len(cells) > TRIAL_CELLS else [cells]:
                if self.pattern:
                    _require(pc.match_substring_regex(some, self.pattern))
                self.convert(some)
        except ValueError:
            return False
        return True


def inferred_readings(options: CsvOptions, sep: str, sample: bytes) -> list[Reading]:
    """In the order of preference. The last is text, which reads anything."""
    formats = options.timestamp_formats or ()
    iso = r"\d{4}-"
    stamps = [pa.timestamp(unit, zone) for zone in (None, "UTC") for unit in ("us", "ns")]
    readings = [
        Reading(pa.null(), _nothing),
        Reading(pa.int64(), partial(_ints, pa.int64()), r"-?\d"),
        given_reading(pa.bool_(), options),
        Reading(pa.date32(), partial(_cast, pa.date32()), iso),
        Reading(pa.time32("s"), partial(times, pa.time32("s")), r"\d\d:"),
        *(Reading(kind, partial(timestamps, formats, kind), "" if formats else iso) for kind in stamps),
    ]
    for form, start in DATE_SPELLINGS.items():
        with_times = [form + time for time in _WITH_A_TIME]
        readings.append(Reading(pa.date32(), partial(dates, [form], pa.date32()), start))
        readings.append(Reading(stamps[0], partial(timestamps, with_times, stamps[0]), start))
    number, text = r"(?i)[-+]?(\W?\d|inf|nan)", given_reading(pa.large_string(), options)
    # Files with semicolons often come from countries where the decimal mark is a comma.
    marks = options.decimal or (".," if sep == ";" else ".")
    for mark in marks:
        # There `1,250` could be a thousand times more or less, and so could `1.250` beside `2,5`.
        if marks == ".," and (mark == "," or re.search(rb"\d,\d", sample)):
            readings.append(replace(text, start=number, pattern=rf"^-?(\d+|[1-9]\d?\d?[{mark}]\d{{3}})$"))
        readings.append(Reading(pa.float64(), partial(_exact_floats, mark), number))
    return [*readings, text]


def given_reading(kind: pa.DataType, options: CsvOptions) -> Reading:
    """For a column that `types` names."""
    kind = kind.value_type if types.is_dictionary(kind) else kind
    if types.is_null(kind):
        return Reading(kind, _nothing)
    if types.is_integer(kind) or types.is_duration(kind):
        return Reading(kind, partial(_ints, kind))
    if types.is_floating(kind) or types.is_decimal(kind):
        return Reading(kind, partial(_fractions, options.decimal or ".", kind))
    if types.is_boolean(kind):
        true = _DEFAULTS.true_values if options.true_values is None else options.true_values
        false = _DEFAULTS.false_values if options.false_values is None else options.false_values
        return Reading(kind, partial(_bools, true, false), "|".join(map(re.escape, [*true, *false])))
    if types.is_date(kind) or types.is_timestamp(kind):
        convert = dates if types.is_date(kind) else timestamps
        return Reading(kind, partial(convert, options.timestamp_formats or (), kind))
    if types.is_time(kind):
        return Reading(kind, partial(times, kind))
    if not _is_text(kind):
        raise ValueError(f"A column of a CSV file cannot hold {kind}.")
    return Reading(kind, partial(_cast, kind))


def doubt_about(cells: pa.Array) -> str | None:
    """Why cells that stay text are not read as the dates or the numbers that they all look like."""
    example = first_value(cells)
    for pattern, doubt in _DOUBTS.items():
        if re.search(pattern, example) and not pc.match_substring_regex(cells, pattern).false_count:
            return doubt
    return None


def first_value(cells: pa.Array) -> str:
    return str(cells.drop_null()[0].as_py()) if cells.null_count < len(cells) else ""


def trimmed(text: pa.Array) -> pa.Array:
    return pc.ascii_trim(text, " \t")


def with_nulls(text: pa.Array, null_values: Sequence[str] | None) -> pa.Array:
    spellings = _DEFAULTS.null_values if null_values is None else null_values
    is_missing = pc.is_in(text, pa.array(spellings, text.type))
    return pc.if_else(is_missing, None, text) if is_missing.true_count else text


def _is_text(kind: pa.DataType) -> bool:
    return kind in _TEXT_TYPES or types.is_fixed_size_binary(kind)


def _require(condition: pa.Array) -> None:
    if condition.false_count:
        raise ValueError("some value is of another kind")


def _cast(kind: pa.DataType, cells: pa.Array) -> pa.Array:
    return cells.cast(kind)


def _nothing(cells: pa.Array) -> pa.Array:
    _require(cells.is_null())
    return pa.nulls(len(cells))


def _ints(kind: pa.DataType, cells: pa.Array) -> pa.Array:
    ints = cells.cast(kind if types.is_integer(kind) else pa.int64())
    # Arrow takes hexadecimal digits as bits, so that 0xFFFFFFFFFFFFFFFF would be -1.
    if (pc.min(ints).as_py() or 0) < 0:
        _require(pc.or_(pc.greater_equal(ints, 0), pc.starts_with(cells, "-")))
    return ints.cast(kind)


def _bools(true: Sequence[str], false: Sequence[str], cells: pa.Array) -> pa.Array:
    which = pc.index_in(cells, pa.array([*false, *true], cells.type))
    _require(pc.equal(which.is_null(), cells.is_null()))
    return pc.greater_equal(which, len(false))


def _fractions(mark: str, kind: pa.DataType, cells: pa.Array) -> pa.Array:
    if mark != ".":
        _require(pc.invert(pc.match_substring(cells, ".")))
        cells = pc.replace_substring(cells, mark, ".")
    return cells.cast(kind)


def _exact_floats(mark: str, cells: pa.Array) -> pa.Array:
    """Floats, unless one would round a whole number, such as a long id."""
    floats = _fractions(mark, pa.float64(), cells)
    large = cells.filter(pc.greater_equal(pc.abs(floats), float(EXACT_FLOAT_LIMIT)))
    whole = large.filter(pc.match_substring_regex(large, r"^[-+]?\d+$"))
    if any(int(text) != float(text) for text in (value.as_py() for value in whole)):
        raise ValueError("a float would round it")
    return floats
