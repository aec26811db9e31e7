"""Dates and datetimes to and from text, in ISO form or by a constant format of numbers of fixed width.

Names of months and days depend on the locale, so formats that have them are not compiled.
"""

from __future__ import annotations

import re
from datetime import date, datetime
from functools import partial
from typing import Any

from colspark.columns.shapes import DATE, DATETIME, STR
from colspark.compiler.column_reads import load_element
from colspark.compiler.emitter import Emitter
from colspark.compiler.ir.builder import Unsupported
from colspark.compiler.ir.graph import Operand
from colspark.compiler.rules.dates import CALENDAR, MOMENT, field_of, from_fields
from colspark.compiler.rules.formatting import template_of
from colspark.compiler.rules.table import method, rule, the_class
from colspark.compiler.rules.text import between, concatenated, length_of, size_of, written
from colspark.compiler.values import Value
from colspark_kernels import parsing, printing, text

# Each directive's field and its digits.
_DIRECTIVES = {
    "%Y": ("year", 4), "%m": ("month", 2), "%d": ("day", 2),
    "%H": ("hour", 2), "%M": ("minute", 2), "%S": ("second", 2), "%f": ("microsecond", 6),
}  # fmt: skip
_ISO_DATE, _ISO_TIME, _ISO_FRACTION = "%Y-%m-%d", "%H:%M:%S", ".%f"


def _parts(layout: str) -> list[str]:
    """The directives, and the literal runs between them."""
    parts = re.findall(r"%.?|[^%]+", layout, re.S)
    if not layout.isprintable() or any(part[0] == "%" and part not in _DIRECTIVES for part in parts):
        raise Unsupported(f"the date format {layout!r}")
    return parts


def _width(part: str) -> int:
    return _DIRECTIVES[part][1] if part in _DIRECTIVES else len(part.encode())


def _size(layout: str) -> int:
    return sum(map(_width, _parts(layout)))


def _write(out: Emitter, moment: Value, layout: str) -> Value:
    def write(address: Operand) -> Operand:
        for part in _parts(layout):
            if part in _DIRECTIVES:
                name, digits = _DIRECTIVES[part]
                out.run(printing.write_digits, field_of(out, moment, name), digits, address)
            else:
                out.run(text.append, address, *out.text(part).parts)
            address = out.add(address, _width(part))
        return _size(layout)

    return written(out, STR, _size(layout), write)


def _read(out: Emitter, s: Value, layout: str, start: int = 0) -> dict[str, Operand]:
    """The fields in text that is known to be long enough. Any other spelling steps aside."""
    fields: dict[str, Operand] = {}
    for part in _parts(layout):
        address = out.add(s.parts[0], start)
        if part in _DIRECTIVES:
            name, digits = _DIRECTIVES[part]
            fields[name] = out.run(parsing.parse_digits, address, digits, writes=False)
            out.step_aside_if(out.compare("slt", fields[name], 0))
        else:
            is_same = out.run(text.same, address, *out.text(part).parts, writes=False)
            out.step_aside_if(out.compare("eq", is_same, 0))
        start += _width(part)
    return fields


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
    names = [_DIRECTIVES[part][0] for part in _parts(spelled) if part in _DIRECTIVES]
    if len(set(names)) != len(names) or not set(names) >= set(CALENDAR):
        raise Unsupported(f"the date format {spelled!r}, which does not give each part of a date once")
    return _parse(out, DATETIME, s, spelled)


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
