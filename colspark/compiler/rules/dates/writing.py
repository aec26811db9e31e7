"""Dates, times and durations as text, in ISO form or by a constant format."""

from __future__ import annotations

import re

from colspark.columns.shapes import DATE, STR
from colspark.columns.time_zones import SECOND, periods_of
from colspark.columns.types.pandas_times import Timestamp
from colspark.columns.types.times import TIME, TIMEDELTA
from colspark.compiler.emit.dispatch import apply, call_method
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.iteration import pick_item
from colspark.compiler.emit.rule_table import method, rule
from colspark.compiler.ir.operands import Operand
from colspark.compiler.model.values import UNKNOWN, Value, integer, none
from colspark.compiler.refusals import Unsupported, listed
from colspark.compiler.rules.dates import zones
from colspark.compiler.rules.dates.arithmetic import (
    ANY_TIME,
    MOMENT,
    days_into_year,
    field_of,
)
from colspark.compiler.rules.dates.directives import DIRECTIVES, NAMES, names_for
from colspark.compiler.rules.numbers.integers import floor_divide
from colspark.compiler.rules.text.formatting import template_of
from colspark.compiler.rules.text.views import between, concatenated, length_of, size_of, written
from colspark_kernels import printing, text
from colspark_kernels.zones import DAY, offset_at

_ISO_DATE = "%Y-%m-%d"
_SHORTHANDS = {"%F": _ISO_DATE, "%T": "%H:%M:%S"}
# The digits of the directives that `_number` works out.
_WIDTHS = {"%y": 2, "%I": 2, "%j": 3, "%w": 1, "%u": 1, "%U": 2, "%W": 2, "%V": 2, "%G": 4}
_WIDTHS |= {directive: digits for directive, (_, digits) in DIRECTIVES.items()}
_WORDS = (*NAMES, "%p", "%z", "%Z", "%%")
# How much of "08:30:15.000000" each `timespec` of `isoformat` takes.
_TIMESPECS = {"hours": 2, "minutes": 5, "seconds": 8, "milliseconds": 12, "microseconds": 15}


def _number(out: Emitter, moment: Value, directive: str) -> Operand:
    if directive in DIRECTIVES or directive == "%y":
        return field_of(out, moment, DIRECTIVES.get(directive, ("year",))[0])
    if directive == "%I":
        return out.add(out.divide("urem", out.add(field_of(out, moment, "hour"), 11), 12), 1)
    if directive in ("%G", "%V", "%u"):
        return call_method(out, moment, "isocalendar").parts[("%G", "%V", "%u").index(directive)]
    since_monday = call_method(out, moment, "weekday").word
    since_sunday = out.divide("urem", out.add(since_monday, 1), 7)
    if directive == "%w":
        return since_sunday
    days = days_into_year(out, moment)
    if directive == "%j":
        return out.add(days, 1)
    return out.divide(
        "udiv", out.op("sub", out.add(days, 7), since_monday if directive == "%W" else since_sunday), 7
    )


def _word(out: Emitter, moment: Value, wall: Value, part: str) -> Value:
    if part in ("%b", "%B"):
        return pick_item(
            out, tuple(map(out.text, names_for(out, part))), out.add(field_of(out, wall, "month"), -1)
        )
    if part in NAMES:
        return pick_item(
            out, tuple(map(out.text, names_for(out, part))), call_method(out, wall, "weekday").word
        )
    if part == "%p":
        # These depend on the locale as names do.
        names_for(out, "%b")
        return out.pick(out.compare("slt", field_of(out, wall, "hour"), 12), out.text("AM"), out.text("PM"))
    if part in ("%z", "%Z") and zones.is_aware(moment):
        return (
            _offset_text(out, zones.offset_of(out, moment), "") if part == "%z" else _zone_name(out, moment)
        )
    return out.text({"%z": "", "%Z": "", "%%": "%"}.get(part, part))


def _joined(out: Emitter, pieces: list[Value | tuple[Operand, int]]) -> Value:
    """Text, and numbers each with how many of its last digits to write."""
    sizes = [piece[1] if isinstance(piece, tuple) else size_of(piece) for piece in pieces]
    total: Operand = sum(size for size in sizes if isinstance(size, int))
    for size in sizes:
        total = total if isinstance(size, int) else out.add(size, total)

    def write(address: Operand) -> Operand:
        for piece, size in zip(pieces, sizes, strict=True):
            if isinstance(piece, tuple):
                out.run(printing.write_digits, *piece, address)
            else:
                out.run(text.append, address, *piece.parts)
            address = out.add(address, size)
        return total

    return written(out, STR, total, write)


def _write(out: Emitter, moment: Value, layout: str) -> Value:
    split = re.compile(r"%.?|[^%]+", re.S).findall
    parts = [part for whole in split(layout) for part in split(_SHORTHANDS.get(whole, whole))]
    if not layout.isprintable() or any(part[0] == "%" and part not in (*_WIDTHS, *_WORDS) for part in parts):
        known = listed(sorted([*_WIDTHS, *_WORDS, *_SHORTHANDS]))
        raise Unsupported(f"the date format {layout!r}", f"one of {known} does")
    wall = zones.on_clock(out, moment)
    return _joined(
        out,
        [(_number(out, wall, p), _WIDTHS[p]) if p in _WIDTHS else _word(out, moment, wall, p) for p in parts],
    )


def _offset_text(out: Emitter, offset: Operand, separator: str) -> Value:
    minutes, seconds = floor_divide(out, apply(out, abs, integer(offset)).word, 60 * SECOND)
    out.step_aside_if(out.compare("ne", seconds, 0))
    hours, minutes = floor_divide(out, minutes, 60)
    sign = out.pick(out.compare("slt", offset, 0), out.text("-"), out.text("+"))
    return _joined(out, [sign, (hours, 2), out.text(separator), (minutes, 2)])


@method("tzname", ANY_TIME)
def _zone_name(out: Emitter, moment: Value, /) -> Value:
    if not zones.is_aware(moment):
        return none()
    if isinstance(moment.type, zones.InRowZone):
        raise Unsupported("the name of a zone that differs from row to row", "its offset does")
    if isinstance(zone := getattr(moment.type, "zone", None), str):
        table, names = periods_of(zone, "tzname")
        number = zones.look_up(out, offset_at, table, zones.microseconds_of(out, moment))
        return pick_item(out, tuple(map(out.text, names)), number)
    offset = zones.offset_of(out, moment)
    name = concatenated(out, [out.text("UTC"), _offset_text(out, offset, ":")])
    return between(out, name, 0, out.select(out.compare("eq", offset, 0), len("UTC"), size_of(name)))


def _as_moment(out: Emitter, clock: Value) -> Value:
    """`strftime` takes a time of day to be in 1900."""
    return zones.naive(out, out.add(clock.word, -25_567 * DAY)) if clock.type == TIME else clock


def _iso_clock(out: Emitter, moment: Value, timespec: Value | None) -> Value:
    name = "auto" if timespec is None else out.constant(timespec)
    if name is UNKNOWN or name not in ("auto", *_TIMESPECS):
        raise Unsupported("this `timespec`", f"a constant {listed(_TIMESPECS, 'or')} does")
    wall, nanoseconds = zones.on_clock(out, moment), zones.nanoseconds_of(out, moment)
    whole = _write(out, wall, "%H:%M:%S.%f")
    if name != "auto":
        return between(out, whole, 0, _TIMESPECS[name])
    is_round = out.compare("eq", field_of(out, wall, "microsecond"), 0)
    size = out.select(is_round, _TIMESPECS["seconds"], size_of(whole))
    if nanoseconds == 0:
        return between(out, whole, 0, size)
    longer = _joined(out, [whole, (nanoseconds, 3)])
    return between(out, longer, 0, out.select(out.compare("eq", nanoseconds, 0), size, size_of(longer)))


@rule(str, DATE)
@method("isoformat", DATE)
def _iso_date(out: Emitter, day: Value, /) -> Value:
    return _write(out, day, _ISO_DATE)


@rule(str, TIME)
def _time_text(out: Emitter, clock: Value, /) -> Value:
    return _iso_time(out, clock)


@method("isoformat", TIME, STR)
def _iso_time(out: Emitter, clock: Value, /, timespec: Value | None = None) -> Value:
    return _iso_clock(out, _as_moment(out, clock), timespec)


@method("isoformat", ANY_TIME, STR, STR)
def _iso_datetime(
    out: Emitter, moment: Value, /, sep: Value | None = None, timespec: Value | None = None
) -> Value:
    sep = sep or out.text("T")
    out.raise_if(out.compare("ne", length_of(out, sep), 1), TypeError)
    pieces = [_iso_date(out, moment), sep, _iso_clock(out, moment, timespec)]
    if zones.is_aware(moment):
        pieces.append(_offset_text(out, zones.offset_of(out, moment), ":"))
    return concatenated(out, pieces)


@rule(str, ANY_TIME)
def _datetime_text(out: Emitter, moment: Value, /) -> Value:
    return _iso_datetime(out, moment, out.text(" "))


@rule(str, TIMEDELTA)
def _duration_text(out: Emitter, duration: Value, /) -> Value:
    days, rest = floor_divide(out, duration.word, DAY)
    clock = _time_text(out, Value(TIME, [rest]))
    clock = between(out, clock, out.to_word("i1", out.compare("slt", rest, 10 * 3600 * SECOND)))
    is_one = out.compare("eq", apply(out, abs, integer(days)).word, 1)
    start = concatenated(
        out, [apply(out, str, integer(days)), out.pick(is_one, out.text(" day, "), out.text(" days, "))]
    )
    return concatenated(
        out, [between(out, start, 0, out.select(out.compare("eq", days, 0), 0, size_of(start))), clock]
    )


@method("strftime", (*MOMENT, TIME), STR)
def _strftime(out: Emitter, moment: Value, layout: Value, /) -> Value:
    moment = _as_moment(out, moment)
    # Whether earlier years get leading zeros depends on the C library.
    out.step_aside_if(out.compare("sle", field_of(out, moment, "year"), 1000))
    return _write(out, moment, template_of(out, layout))


@rule(format, (*MOMENT, TIME, TIMEDELTA), STR)
def _formatted(out: Emitter, moment: Value, layout: Value | None = None, /) -> Value:
    if layout is None or not template_of(out, layout):
        return apply(out, str, moment)
    if moment.type == TIMEDELTA:
        raise out.throw(TypeError)
    return _strftime(out, moment, layout)


@method("day_name", Timestamp)
def _day_name(out: Emitter, moment: Value, /) -> Value:
    return _word(out, moment, moment, "%A")


@method("month_name", Timestamp)
def _month_name(out: Emitter, moment: Value, /) -> Value:
    return _word(out, moment, moment, "%B")
