"""`datetime.strptime`, by a format that is known while compiling.

The kernel reads the spellings that programs write. Any other text steps aside, unless an `except` is waiting:
then the pattern that CPython makes of the format says whether it is a `ValueError`.
"""

from __future__ import annotations

import _strptime
import re
from contextlib import suppress
from datetime import datetime
from functools import lru_cache, partial, reduce

from colspark.columns.shapes import DATETIME, STR
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.patterns import the_class
from colspark.compiler.emit.rule_table import method
from colspark.compiler.ir.builder import Diverged
from colspark.compiler.ir.graph import Block
from colspark.compiler.ir.operands import Operand
from colspark.compiler.model.values import Value
from colspark.compiler.refusals import Unsupported, listed
from colspark.compiler.regex.scanner import Scanner
from colspark.compiler.regex.subject import Subject
from colspark.compiler.rules.dates import zones
from colspark.compiler.rules.dates.arithmetic import CALENDAR, from_fields
from colspark.compiler.rules.dates.directives import names_for
from colspark.compiler.rules.numbers.integers import outside
from colspark.compiler.rules.objects.guessing import with_each_possible
from colspark_kernels import calendar
from colspark_kernels.zones import DAY

# Each directive's field, its fewest and most digits, and its least and greatest value.
_NUMBERS = {
    "%Y": ("year", 4, 4, 0, 9999),
    "%y": ("year", 2, 2, 0, 99),
    "%m": ("month", 1, 2, 1, 12),
    "%d": ("day", 1, 2, 1, 31),
    "%j": ("day of the year", 1, 3, 1, 366),
    "%H": ("hour", 1, 2, 0, 23),
    "%I": ("hour", 1, 2, 1, 12),
    "%M": ("minute", 1, 2, 0, 59),
    "%S": ("second", 1, 2, 0, 59),
}
_NAMED = {"%b": "month", "%B": "month", "%a": "weekday", "%A": "weekday", "%p": "half of the day"}
_FIELDS = {name: field for name, (field, *_) in _NUMBERS.items()} | _NAMED
_FIELDS |= {"%f": "microsecond", "%z": "zone", "%Z": "zone"}
# The first year of two digits that is taken to be before 2000.
_PIVOT = 69
_FRACTION_DIGITS = 6
_MICROSECONDS_PER_MINUTE = 60_000_000


@method("strptime", the_class(datetime), STR, STR)
def _parse(out: Emitter, _: Value, s: Value, layout: Value, /) -> Value:
    unknown = Unsupported("a format that is not a constant", "a constant or captured one does")
    return with_each_possible(out, layout, partial(_parse_as, out, s), unknown)


def _parse_as(out: Emitter, s: Value, layout: str) -> Value:
    parts = re.findall(r"%.?|\s+|[^%\s]+", layout, re.S)
    directives = [part for part in parts if part[0] == "%" and part != "%%"]
    if not _FIELDS.keys() >= set(directives):
        raise Unsupported(f"reading the date format {layout!r}", f"reading {listed(_FIELDS)} does")
    if len({_FIELDS[directive] for directive in directives}) < len(directives):
        raise Unsupported(f"the date format {layout!r}, which gives a field twice", "any other does")
    try:
        pattern = _pattern_for(layout)
    except ValueError:
        raise out.throw(ValueError) from None
    reader = _Reader(out, s)
    fields = {_FIELDS.get(part): reader.read(part) for part in parts}
    reader.finish()
    with out.at(reader.unusual):
        _raise_if_unmatched(out, s, pattern)
    if "%I" in directives:
        afternoon = out.op("mul", fields.get("half of the day", 0), 12)
        fields["hour"] = out.add(out.divide("urem", fields["hour"], 12), afternoon)
    given = {"year": 1900, "month": 1, "day": 1} | {name: word for name, word in fields.items() if name}
    if "%j" in directives:
        # It overrides the month and the day, and may run into the next year.
        new_year = from_fields(out, DATETIME, given | {"month": 1, "day": 1}).word
        wall = zones.naive(out, out.offset(new_year, out.add(given["day of the year"], -1), DAY))
    else:
        days = out.run(calendar.day_number, *(given[name] for name in CALENDAR), writes=False)
        out.raise_if(out.compare("eq", days, calendar.NOT_A_DAY), ValueError)
        wall = from_fields(out, DATETIME, given)
    return zones.with_offset(out, wall, given["zone"]) if "%z" in directives else wall


@lru_cache(maxsize=256)
def _pattern_for(layout: str) -> re.Pattern[str]:
    return _strptime.TimeRE().compile(layout)


def _raise_if_unmatched(out: Emitter, s: Value, pattern: re.Pattern[str]) -> None:
    if out.is_within_try:
        unmatched = out.graph.new_block()
        (_, stop), *_ = Scanner(out, pattern, s).match(unmatched).spans
        out.jump_if(out.compare("ne", stop, out.add(*s.parts)), unmatched)
        out.step_aside()
        out.block = unmatched
        with suppress(Diverged):
            out.throw(ValueError)
    out.step_aside()


class _Reader:
    """Takes for each part what CPython's pattern tries first, or else goes to the block `unusual`."""

    def __init__(self, out: Emitter, s: Value) -> None:
        self._out = out
        self._text = Subject(out, s)
        self.unusual = out.graph.new_block()

    def finish(self) -> None:
        self._require(self._out.compare("eq", self._text.at, self._text.end))

    def read(self, part: str) -> Operand:
        """The value of a directive's field."""
        out = self._out
        if part in _NUMBERS:
            number = self._number(*_NUMBERS[part][1:])
            if part == "%y":
                return out.add(number, out.select(out.compare("slt", number, _PIVOT), 2000, 1900))
            return number
        if part in _NAMED:
            return out.add(self._name(names_for(out, part)), int(_NAMED[part] == "month"))
        if part == "%Z":
            return self._name(["UTC", "GMT"])
        if part in ("%f", "%z"):
            return self._fraction() if part == "%f" else self._offset()
        if part.isspace():
            self._text.take_literal(part[0].encode(), self.unusual)
            with out.loop() as done:
                self._text.take_literal(b" ", done)
        else:
            self._text.take_literal(part.replace("%%", "%").encode(), self.unusual)
        return 0

    def _require(self, condition: Operand) -> None:
        self._out.jump_if(self._out.negate(condition), self.unusual, is_rare=True)

    def _digit(self, missing: Block) -> Operand:
        out, text = self._out, self._text
        text.require_bytes(1, missing)
        digit = out.add(text.byte(text.at), -ord("0"))
        out.jump_if(out.compare("uge", digit, 10), missing)
        text.advance(1)
        return digit

    def _digits(self, fewest: int, most: int) -> Operand:
        out = self._out
        number, done = out.variable(0), out.graph.new_block()
        for i in range(most):
            digit = self._digit(self.unusual if i < fewest else done)
            out.set(number, out.offset(digit, out.get(number), 10))
        out.jump(done)
        out.block = done
        return out.get(number)

    def _number(self, fewest: int, most: int, least: int, greatest: int) -> Operand:
        number = self._digits(fewest, most)
        self._require(self._out.negate(outside(self._out, number, least, greatest)))
        return number

    def _fraction(self) -> Operand:
        out, start = self._out, self._text.at
        number = out.variable(self._digits(1, _FRACTION_DIGITS))
        with out.count(out.op("sub", self._text.at, start), _FRACTION_DIGITS):
            out.set(number, out.op("mul", out.get(number), 10))
        return out.get(number)

    def _name(self, names: list[str]) -> Operand:
        """The place of the name that comes next, in any case. They differ in their first three letters."""
        out, text, size = self._out, self._text, min(3, *map(len, names))

        def letters(count: int) -> Operand:
            each = (out.op("shl", text.byte(out.add(text.at, i)), 8 * i) for i in range(count))
            return out.op("or", reduce(out.add, each), _word(" " * count))

        text.require_bytes(size, self.unusual)
        head, place = letters(size), out.variable(-1)
        for i, name in enumerate(names):
            out.set(place, out.select(out.compare("eq", head, _word(name[:size])), i, out.get(place)))
        self._require(out.compare("sge", out.get(place), 0))
        text.advance(size)
        for i, name in enumerate(names):
            if rest := name[size:]:
                with out.when(out.compare("eq", out.get(place), i)):
                    text.require_bytes(len(rest), self.unusual)
                    self._require(out.compare("eq", letters(len(rest)), _word(rest)))
                    text.advance(len(rest))
        return out.get(place)

    def _offset(self) -> Operand:
        """`Z`, `+0130` or `+01:30`, in microseconds."""
        out, text = self._out, self._text
        minutes = out.variable(0)
        text.require_bytes(1, self.unusual)
        sign = text.byte(text.at)
        text.advance(1)
        with out.when(out.compare("ne", sign, ord("Z"))):
            self._require(out.either(*(out.compare("eq", sign, ord(own)) for own in "+-")))
            hours = self._number(2, 2, 0, 23)
            self._skip(b":")
            total = out.offset(self._number(2, 2, 0, 59), hours, 60)
            out.set(minutes, out.select(out.compare("eq", sign, ord("-")), out.op("sub", 0, total), total))
            # Seconds may follow.
            with out.when(out.compare("slt", text.at, text.end)):
                self._require(outside(out, text.byte(text.at), ord("0"), ord(":")))
        return out.op("mul", out.get(minutes), _MICROSECONDS_PER_MINUTE)

    def _skip(self, literal: bytes) -> None:
        """If it is there."""
        self._text.take_literal(literal, after := self._out.graph.new_block())
        self._out.jump(after)
        self._out.block = after


def _word(letters: str) -> int:
    return int.from_bytes(letters.lower().encode(), "little")
