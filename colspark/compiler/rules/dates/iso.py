"""Dates and times from ISO 8601 text. Its rarer forms, such as weeks, step aside."""

from __future__ import annotations

import re
from datetime import date, datetime, time

from colspark.columns.shapes import DATE, DATETIME, STR
from colspark.columns.types.times import TIME
from colspark.compiler.emit.column_reads import load_element
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.patterns import the_class
from colspark.compiler.emit.rule_table import method
from colspark.compiler.ir.operands import TRUE, Operand
from colspark.compiler.model import captures
from colspark.compiler.model.values import Value
from colspark.compiler.rules.dates import zones
from colspark.compiler.rules.dates.arithmetic import from_fields
from colspark.compiler.rules.text.views import size_of, sure
from colspark_kernels import clock_text, parsing
from colspark_kernels.zones import DAY

_DATE_BYTES = len("2024-03-05")
# Where each starts, and its digits.
_DATE_FIELDS = {"year": (0, 4), "month": (5, 2), "day": (8, 2)}
# Every form starts with a year, and none is shorter than "2024W10".
_SHORTEST = 7
_OFFSET = r"(Z|[+-]\d\d:?\d\d)"
_TIME_WITH_OFFSET = re.compile(r"\d\d:\d\d([.,]\d+)?" + _OFFSET)

_rows_have_offsets = captures.pinned(lambda functions: functions.sample.may_match(_TIME_WITH_OFFSET))


def _expects_offsets(out: Emitter) -> bool:
    """Whether the rows or the code suggest offsets. Allowing for one doubles all later code."""
    may_add_one = re.search(_OFFSET.encode(), out.layout.texts) is not None
    return may_add_one or out.fetch(out.knowledge.refs[0], _rows_have_offsets).object.value


def _known(out: Emitter, microseconds: Operand) -> Operand:
    out.step_aside_if(out.compare("eq", microseconds, clock_text.UNREAD))
    return microseconds


def read_offset(out: Emitter, address: Operand, end: Operand) -> Operand:
    """`Z`, `+01:30` or `+0130`, in microseconds."""
    return _known(out, out.run(clock_text.parse_offset, address, end, writes=False))


def _leading_date(out: Emitter, s: Value) -> Value:
    if out.is_within_try:
        out.raise_if(out.compare("slt", size_of(s), _SHORTEST), ValueError)
        year = out.run(parsing.parse_digits, s.parts[0], 4, writes=False)
        out.raise_if(out.compare("slt", year, 0), ValueError)
    out.step_aside_if(out.compare("slt", size_of(s), _DATE_BYTES))
    fields = {}
    for name, (at, digits) in _DATE_FIELDS.items():
        address = out.add(s.parts[0], at)
        if at:
            out.step_aside_if(out.compare("ne", load_element(out, "uint8", out.add(address, -1)), ord("-")))
        fields[name] = sure(out, out.run(parsing.parse_digits, address, digits, writes=False))
    return from_fields(out, DATE, fields)


@method("fromisoformat", the_class(date), STR)
def _date_from_iso(out: Emitter, _: Value, s: Value, /) -> Value:
    day = _leading_date(out, s)
    out.step_aside_if(out.compare("ne", size_of(s), _DATE_BYTES))
    return day


@method("fromisoformat", the_class(time), STR)
def _time_from_iso(out: Emitter, _: Value, s: Value, /) -> Value:
    return Value(
        TIME, [_known(out, out.run(clock_text.parse_clock, s.parts[0], out.add(*s.parts), writes=False))]
    )


@method("fromisoformat", the_class(datetime), STR)
def _datetime_from_iso(out: Emitter, _: Value, s: Value, /) -> Value:
    midnight = out.op("mul", _leading_date(out, s).word, DAY)

    def with_time() -> Value:
        separator = load_element(out, "uint8", out.add(s.parts[0], _DATE_BYTES))
        out.step_aside_if(out.both(*(out.compare("ne", separator, ord(usual)) for usual in "T ")))
        start, end = out.add(s.parts[0], _DATE_BYTES + 1), out.add(*s.parts)
        stop = out.run(clock_text.offset_start, start, end, writes=False) if _expects_offsets(out) else end
        clock = _known(out, out.run(clock_text.parse_clock, start, stop, writes=False))
        wall = Value(DATETIME, [out.add(midnight, clock)])
        return out.branch(
            TRUE if stop is end else out.compare("eq", stop, end),
            lambda: wall,
            lambda: zones.with_offset(out, wall, read_offset(out, stop, end)),
        )

    return out.branch(
        out.compare("eq", size_of(s), _DATE_BYTES), lambda: Value(DATETIME, [midnight]), with_time
    )
