"""Dates and datetimes from text, by a constant format.

Names of months and days depend on the locale, so formats that have them are compiled only in the default one.
"""

from __future__ import annotations

import locale
import re
from datetime import datetime

from colspark.columns.shapes import DATETIME, STR
from colspark.compiler.emit.column_reads import load_element
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.patterns import the_class
from colspark.compiler.emit.rule_table import method
from colspark.compiler.ir.operands import Operand
from colspark.compiler.model import captures
from colspark.compiler.model.values import Value, integer
from colspark.compiler.refusals import Unsupported, listed
from colspark.compiler.rules.dates.arithmetic import CALENDAR, from_fields
from colspark.compiler.rules.text.formatting import template_of
from colspark.compiler.rules.text.views import size_of, sure
from colspark_kernels import parsing, text

# Each directive's field and its digits.
DIRECTIVES = {
    "%Y": ("year", 4), "%m": ("month", 2), "%d": ("day", 2),
    "%H": ("hour", 2), "%M": ("minute", 2), "%S": ("second", 2), "%f": ("microsecond", 6),
}  # fmt: skip
_MONTHS = "January February March April May June July August September October November December"
_DAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
# Each directive's names, and how many of their letters it takes at most.
NAMES = {"%b": (_MONTHS, 3), "%B": (_MONTHS, 9), "%a": (_DAYS, 3), "%A": (_DAYS, 9)}
# `strptime` takes these without their leading zero too.
_MAY_BE_SHORT = ("%m", "%d", "%H", "%M", "%S")

_has_default_locale = captures.pinned(lambda _: locale.setlocale(locale.LC_TIME) in ("C", "POSIX"))


def _parts(layout: str) -> list[str]:
    """The directives, and the literal runs between them."""
    parts = re.findall(r"%.?|[^%]+", layout, re.S)
    if not layout.isprintable() or any(part[0] == "%" and part not in DIRECTIVES | NAMES for part in parts):
        raise Unsupported(f"the date format {layout!r}", f"one of {listed(DIRECTIVES | NAMES)} does")
    return parts


def names_for(out: Emitter, directive: str) -> list[str]:
    if not out.fetch(out.knowledge.refs[0], _has_default_locale).object.value:
        raise Unsupported(
            "the name of a month or day in a locale that the program has set", "its number does"
        )
    names, letters = NAMES[directive]
    return [name[:letters] for name in names.split()]


def _width(part: str) -> int:
    if part in NAMES:
        return NAMES[part][1]
    return DIRECTIVES[part][1] if part in DIRECTIVES else len(part.encode())


def _size(layout: str) -> int:
    return sum(map(_width, _parts(layout)))


def read_fields(out: Emitter, s: Value, layout: str, start: int = 0) -> dict[str, Operand]:
    """The fields in text that is known to be long enough. Any other spelling steps aside."""
    fields: dict[str, Operand] = {}
    for part in _parts(layout):
        fields |= _read_part(out, part, out.add(s.parts[0], start), _width(part))
        start += _width(part)
    return fields


def _read_part(out: Emitter, part: str, address: Operand, width: Operand) -> dict[str, Operand]:
    if part in DIRECTIVES:
        return {DIRECTIVES[part][0]: sure(out, out.run(parsing.parse_digits, address, width, writes=False))}
    if part == "%b":
        names = out.text("".join(names_for(out, part)))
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


@method("strptime", the_class(datetime), STR, STR)
def _strptime(out: Emitter, _: Value, s: Value, layout: Value, /) -> Value:
    spelled = template_of(out, layout)
    if any(part in NAMES and part != "%b" for part in _parts(spelled)):
        raise Unsupported(
            f"reading the date format {spelled!r}", f"reading {listed([*DIRECTIVES, '%b'])} does"
        )
    names = [DIRECTIVES.get(part, ("month",))[0] for part in _parts(spelled) if part[0] == "%"]
    if len(set(names)) != len(names) or not set(names) >= set(CALENDAR):
        raise Unsupported(
            f"the date format {spelled!r}, which does not give each part of a date once",
            "one with a year, a month and a day does",
        )
    return out.branch(
        out.compare("eq", size_of(s), _size(spelled)),
        lambda: from_fields(out, DATETIME, read_fields(out, s, spelled)),
        lambda: _parse_short(out, s, spelled),
    )
