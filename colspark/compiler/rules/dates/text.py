"""Dates and datetimes to and from text, in ISO form or by a constant format.

Names of months and days depend on the locale, so formats that have them are compiled only in the default one.
"""

from __future__ import annotations

import locale
import re
from datetime import date, datetime
from functools import partial
from typing import Any

from colspark.columns.shapes import DATE, DATETIME, STR
from colspark.compiler.emit.column_reads import load_element
from colspark.compiler.emit.dispatch import call_method
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.iteration import pick_item
from colspark.compiler.emit.patterns import the_class
from colspark.compiler.emit.rule_table import method, rule
from colspark.compiler.ir.operands import Operand
from colspark.compiler.model import captures
from colspark.compiler.model.values import Value, integer
from colspark.compiler.refusals import Unsupported, listed
from colspark.compiler.rules.dates.arithmetic import CALENDAR, MOMENT, field_of, from_fields
from colspark.compiler.rules.text.formatting import template_of
from colspark.compiler.rules.text.views import between, concatenated, length_of, size_of, sure, written
from colspark_kernels import parsing, printing, text

# Each directive's field and its digits.
_DIRECTIVES = {
    "%Y": ("year", 4), "%m": ("month", 2), "%d": ("day", 2),
    "%H": ("hour", 2), "%M": ("minute", 2), "%S": ("second", 2), "%f": ("microsecond", 6),
}  # fmt: skip
_ISO_DATE, _ISO_TIME, _ISO_FRACTION = "%Y-%m-%d", "%H:%M:%S", ".%f"
_MONTHS = "January February March April May June July August September October November December"
_DAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
# Each directive's names, and how many of their letters it takes at most.
_NAMES = {"%b": (_MONTHS, 3), "%B": (_MONTHS, 9), "%a": (_DAYS, 3), "%A": (_DAYS, 9)}
# `strptime` takes these without their leading zero too.
_MAY_BE_SHORT = ("%m", "%d", "%H", "%M", "%S")

_has_default_locale = captures.pinned(lambda _: locale.setlocale(locale.LC_TIME) in ("C", "POSIX"))


def _parts(layout: str) -> list[str]:
    """The directives, and the literal runs between them."""
    parts = re.findall(r"%.?|[^%]+", layout, re.S)
    if not layout.isprintable() or any(part[0] == "%" and part not in _DIRECTIVES | _NAMES for part in parts):
        raise Unsupported(f"the date format {layout!r}", f"one of {listed(_DIRECTIVES | _NAMES)} does")
    return parts


def _names(out: Emitter, directive: str) -> list[str]:
    if not out.fetch(out.knowledge.refs[0], _has_default_locale).object.value:
        raise Unsupported(
            "the name of a month or day in a locale that the program has set", "its number does"
        )
    names, letters = _NAMES[directive]
    return [name[:letters] for name in names.split()]


def _name_of(out: Emitter, moment: Value, directive: str) -> Value:
    if _NAMES[directive][0] == _MONTHS:
        index = out.add(field_of(out, moment, "month"), -1)
    else:
        index = call_method(out, moment, "weekday").word
    return pick_item(out, tuple(map(out.text, _names(out, directive))), index)


def _width(part: str) -> int:
    if part in _NAMES:
        return _NAMES[part][1]
    return _DIRECTIVES[part][1] if part in _DIRECTIVES else len(part.encode())


def _size(layout: str) -> int:
    return sum(map(_width, _parts(layout)))


def _write(out: Emitter, moment: Value, layout: str) -> Value:
    def write(start: Operand) -> Operand:
        address = start
        for part in _parts(layout):
            if part in _NAMES:
                address = out.run(text.append, address, *_name_of(out, moment, part).parts)
                continue
            if part in _DIRECTIVES:
                name, digits = _DIRECTIVES[part]
                out.run(printing.write_digits, field_of(out, moment, name), digits, address)
            else:
                out.run(text.append, address, *out.text(part).parts)
            address = out.add(address, _width(part))
        return out.op("sub", address, start) if _NAMES.keys() & _parts(layout) else _size(layout)

    return written(out, STR, _size(layout), write)


def _read(out: Emitter, s: Value, layout: str, start: int = 0) -> dict[str, Operand]:
    """The fields in text that is known to be long enough. Any other spelling steps aside."""
    fields: dict[str, Operand] = {}
    for part in _parts(layout):
        fields |= _read_part(out, part, out.add(s.parts[0], start), _width(part))
        start += _width(part)
    return fields


def _read_part(out: Emitter, part: str, address: Operand, width: Operand) -> dict[str, Operand]:
    if part in _DIRECTIVES:
        return {_DIRECTIVES[part][0]: sure(out, out.run(parsing.parse_digits, address, width, writes=False))}
    if part == "%b":
        names = out.text("".join(_names(out, part)))
        place = sure(out, out.run(text.find, *names.parts, address, width, writes=False))
        out.step_aside_if(out.compare("ne", out.divide("urem", place, width), 0))
        return {"month": out.add(out.divide("udiv", place, width), 1)}
    is_same = out.run(text.same, address, *out.text(part).parts, writes=False)
    out.step_aside_if(out.compare("eq", is_same, 0))
    return {}


def _parse_short(out: Emitter, s: Value, layout: str) -> Value:
    """A field has one digit only where no second follows, which is also what `strptime` tries first."""
    fields: dict[str, Operand] = {}
    address, end = s.parts[0], out.add(*s.parts)
    for part in _parts(layout):
        width = _digits_at(out, address, end) if part in _MAY_BE_SHORT else _width(part)
        following = out.add(address, width)
        out.step_aside_if(out.compare("sgt", following, end))
        fields |= _read_part(out, part, address, width)
        address = following
    out.step_aside_if(out.compare("ne", address, end))
    return from_fields(out, DATETIME, fields)


def _digits_at(out: Emitter, address: Operand, end: Operand) -> Operand:
    second = out.add(address, 1)

    def by_second() -> Value:
        digit = out.add(load_element(out, "uint8", second), -ord("0"))
        return integer(out.select(out.compare("ult", digit, 10), 2, 1))

    return out.branch(out.compare("slt", second, end), by_second, lambda: integer(1)).word


def _parse(out: Emitter, kind: Any, s: Value, layout: str) -> Value:
    out.step_aside_if(out.compare("ne", size_of(s), _size(layout)))
    return from_fields(out, kind, _read(out, s, layout))


@rule(str, DATE)
@method("isoformat", DATE)
def _iso_date(out: Emitter, day: Value, /) -> Value:
    return _write(out, day, _ISO_DATE)


@method("isoformat", DATETIME, STR)
def _iso_datetime(out: Emitter, moment: Value, /, sep: Value | None = None) -> Value:
    sep = sep or out.text("T")
    out.raise_if(out.compare("ne", length_of(out, sep), 1), TypeError)
    time = _write(out, moment, _ISO_TIME + _ISO_FRACTION)
    is_whole = out.compare("eq", field_of(out, moment, "microsecond"), 0)
    time = between(out, time, 0, out.select(is_whole, _size(_ISO_TIME), size_of(time)))
    return concatenated(out, [_iso_date(out, moment), sep, time])


@rule(str, DATETIME)
def _datetime_text(out: Emitter, moment: Value, /) -> Value:
    return _iso_datetime(out, moment, out.text(" "))


@method("strftime", MOMENT, STR)
def _strftime(out: Emitter, moment: Value, layout: Value, /) -> Value:
    # Whether earlier years get leading zeros depends on the C library.
    out.step_aside_if(out.compare("slt", field_of(out, moment, "year"), 1000))
    return _write(out, moment, template_of(out, layout))


@rule(format, MOMENT, STR)
def _formatted(out: Emitter, moment: Value, layout: Value | None = None, /) -> Value:
    if layout is not None and template_of(out, layout):
        return _strftime(out, moment, layout)
    return _iso_date(out, moment) if moment.type == DATE else _datetime_text(out, moment)


@method("strptime", the_class(datetime), STR, STR)
def _strptime(out: Emitter, _: Value, s: Value, layout: Value, /) -> Value:
    spelled = template_of(out, layout)
    if any(part in _NAMES and part != "%b" for part in _parts(spelled)):
        raise Unsupported(
            f"reading the date format {spelled!r}", f"reading {listed([*_DIRECTIVES, '%b'])} does"
        )
    names = [_DIRECTIVES.get(part, ("month",))[0] for part in _parts(spelled) if part[0] == "%"]
    if len(set(names)) != len(names) or not set(names) >= set(CALENDAR):
        raise Unsupported(
            f"the date format {spelled!r}, which does not give each part of a date once",
            "one with a year, a month and a day does",
        )
    return out.branch(
        out.compare("eq", size_of(s), _size(spelled)),
        lambda: from_fields(out, DATETIME, _read(out, s, spelled)),
        lambda: _parse_short(out, s, spelled),
    )


@method("fromisoformat", the_class(date), STR)
def _date_from_iso(out: Emitter, _: Value, s: Value, /) -> Value:
    return _parse(out, DATE, s, _ISO_DATE)


@method("fromisoformat", the_class(datetime), STR)
def _datetime_from_iso(out: Emitter, _: Value, s: Value, /) -> Value:
    start = _size(_ISO_DATE) + 1

    def with_time(layout: str) -> Value:
        out.step_aside_if(out.compare("ne", size_of(s), start + _size(layout)))
        sep = load_element(out, "uint8", out.add(s.parts[0], start - 1))
        out.step_aside_if(out.both(out.compare("ne", sep, ord("T")), out.compare("ne", sep, ord(" "))))
        return from_fields(out, DATETIME, _read(out, s, _ISO_DATE) | _read(out, s, layout, start))

    def is_within(size: int) -> Operand:
        return out.compare("sle", size_of(s), size)

    whole, fractional = partial(with_time, _ISO_TIME), partial(with_time, _ISO_TIME + _ISO_FRACTION)
    return out.branch(
        is_within(start),
        lambda: _parse(out, DATETIME, s, _ISO_DATE),
        lambda: out.branch(is_within(start + _size(_ISO_TIME)), whole, fractional),
    )
