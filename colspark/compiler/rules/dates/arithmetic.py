"""`date`, naive `datetime` and `timedelta`: days, or microseconds, in one word."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any

from colspark.columns.shapes import DATE, DATETIME, FLOAT, INT
from colspark.compiler.emit.dispatch import apply
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.patterns import ANY, the_class
from colspark.compiler.emit.rule_table import attribute, method, rule
from colspark.compiler.ir.operands import Operand
from colspark.compiler.model.captures import Ref
from colspark.compiler.model.values import INT_MAX, INT_MIN, UNKNOWN, OwnType, Record, Value, boolean, integer
from colspark.compiler.python import objects
from colspark.compiler.refusals import Unsupported, listed
from colspark.compiler.rules.numbers.integers import PREDICATES, checked, compare, floor_divide, outside
from colspark_kernels import calendar

SECOND = 1_000_000
DAY = 86_400 * SECOND
# Each field of a time of day: its unit in microseconds, and how many values it has.
CLOCK = {
    "hour": (3600 * SECOND, 24),
    "minute": (60 * SECOND, 60),
    "second": (SECOND, 60),
    "microsecond": (1, SECOND),
}
CALENDAR = ("year", "month", "day")

_EPOCH_ORDINAL = date(1970, 1, 1).toordinal()
_MICROSECOND = timedelta(microseconds=1)
# The parameters of `timedelta`, in their order.
_UNITS = {"days": DAY, "seconds": SECOND, "microseconds": 1, "milliseconds": 1000}
_UNITS |= {"minutes": 60 * SECOND, "hours": 3600 * SECOND, "weeks": 7 * DAY}


@dataclass(frozen=True)
class Duration(OwnType):
    """A `timedelta`, in microseconds. No column holds one, so it lives only between a kernel's ends."""

    name = "timedelta"
    kinds = ("i64",)

    @property
    def python_class(self) -> type:
        return timedelta


TIMEDELTA = Duration()
MOMENT = (DATE, DATETIME)


def _duration(microseconds: Operand) -> Value:
    return Value(TIMEDELTA, [microseconds])


def _date(out: Emitter, days: Operand) -> Value:
    out.step_aside_if(outside(out, days, calendar.FIRST_DAY, calendar.LAST_DAY))
    return Value(DATE, [days])


def _datetime(out: Emitter, microseconds: Operand) -> Value:
    out.step_aside_if(outside(out, microseconds, calendar.FIRST_DAY * DAY, (calendar.LAST_DAY + 1) * DAY - 1))
    return Value(DATETIME, [microseconds])


def days_of(out: Emitter, moment: Value) -> Operand:
    return moment.word if moment.type == DATE else floor_divide(out, moment.word, DAY)[0]


def field_of(out: Emitter, moment: Value, name: str) -> Operand:
    """A field of `CALENDAR` or `CLOCK`. A date stands for its midnight."""
    if name in CLOCK:
        unit, count = CLOCK[name]
        return (
            0 if moment.type == DATE else floor_divide(out, floor_divide(out, moment.word, unit)[0], count)[1]
        )
    packed = out.run(calendar.civil_date, days_of(out, moment), writes=False)
    if name == "year":
        return out.op("lshr", packed, calendar.YEAR_SHIFT)
    if name == "month":
        return out.op("and", out.op("lshr", packed, calendar.MONTH_SHIFT), 15)
    return out.op("and", packed, 31)


def from_fields(out: Emitter, kind: Any, fields: dict[str, Operand]) -> Value:
    """A date or a datetime from all of `CALENDAR` and any of `CLOCK`."""
    days = out.run(calendar.day_number, *(fields[name] for name in CALENDAR), writes=False)
    out.step_aside_if(out.compare("eq", days, calendar.NOT_A_DAY))
    if kind == DATE:
        return Value(DATE, [days])
    total = out.op("mul", days, DAY)
    for name, (unit, count) in CLOCK.items():
        if name in fields:
            out.step_aside_if(outside(out, fields[name], 0, count - 1))
            total = out.offset(total, fields[name], unit)
    return Value(DATETIME, [total])


def _bind(
    title: str, names: tuple[str, ...], arguments: tuple[Value, ...], keywords: dict[str, Value]
) -> dict[str, Value]:
    if len(arguments) > len(names) or not set(keywords) <= set(names[len(arguments) :]):
        raise Unsupported(
            f"`{title}` with these arguments", f"it does with {listed(f'`{name}`' for name in names)}"
        )
    return dict(zip(names, arguments, strict=False)) | keywords


# Dates and datetimes


def _define_field(kind: Any, name: str) -> None:
    attribute(name, kind)(lambda out, moment, /: integer(field_of(out, moment, name)))


def _define_moment(cls: type, kind: Any, names: tuple[str, ...]) -> None:
    @rule(cls, rest=INT)
    def construct(out: Emitter, /, *arguments: Value, **keywords: Value) -> Value:
        given = _bind(cls.__name__, names, arguments, keywords)
        if not given.keys() >= set(CALENDAR):
            raise out.throw(TypeError)
        return from_fields(out, kind, {name: value.word for name, value in given.items()})

    @method("replace", kind, rest=INT)
    def replace(out: Emitter, moment: Value, /, *arguments: Value, **keywords: Value) -> Value:
        given = _bind(f"{cls.__name__}.replace", names, arguments, keywords)
        return from_fields(
            out, kind, {n: given[n].word if n in given else field_of(out, moment, n) for n in names}
        )

    for name in names:
        _define_field(kind, name)


_define_moment(date, DATE, CALENDAR)
_define_moment(datetime, DATETIME, (*CALENDAR, *CLOCK))


@method("date", DATETIME)
def _date_of(out: Emitter, moment: Value, /) -> Value:
    return Value(DATE, [days_of(out, moment)])


@method("toordinal", MOMENT)
def _ordinal(out: Emitter, moment: Value, /) -> Value:
    return integer(out.add(days_of(out, moment), _EPOCH_ORDINAL))


@method("fromordinal", the_class(date), INT)
def _from_ordinal(out: Emitter, _: Value, ordinal: Value, /) -> Value:
    return _date(out, out.op("sub", ordinal.word, _EPOCH_ORDINAL))


@method("weekday", MOMENT)
def _weekday(out: Emitter, moment: Value, /) -> Value:
    # The first day of the calendar was a Monday.
    return integer(out.divide("urem", out.op("sub", days_of(out, moment), calendar.FIRST_DAY), 7))


@method("isoweekday", MOMENT)
def _iso_weekday(out: Emitter, moment: Value, /) -> Value:
    return integer(out.add(_weekday(out, moment).word, 1))


@dataclass(frozen=True)
class IsoWeek(OwnType):
    """What `isocalendar` gives: the year, the week and the weekday. No column holds its class."""

    name = "IsoCalendarDate"
    kinds = ("i64", "i64", "i64")


@method("isocalendar", MOMENT)
def _iso_calendar(out: Emitter, moment: Value, /) -> Value:
    # A week belongs to the year of its Thursday.
    weekday = _iso_weekday(out, moment).word
    thursday = _date(out, out.add(out.op("sub", days_of(out, moment), weekday), 4))
    year = field_of(out, thursday, "year")
    new_year = from_fields(out, DATE, {"year": year, "month": 1, "day": 1})
    week = out.add(floor_divide(out, out.op("sub", thursday.word, new_year.word), 7)[0], 1)
    return Value(IsoWeek(), [year, week, weekday])


@rule("items", IsoWeek)
def _iso_fields(out: Emitter, week: Value, /) -> Value:
    return Record(list(map(integer, week.parts)))


@rule(operator.getitem, IsoWeek, ANY)
def _iso_field(out: Emitter, week: Value, index: Value, /) -> Value:
    return apply(out, operator.getitem, _iso_fields(out, week), index)


attribute("year", IsoWeek)(lambda out, week, /: integer(week.parts[0]))
attribute("week", IsoWeek)(lambda out, week, /: integer(week.parts[1]))


@rule(operator.truth, MOMENT)
def _always_true(out: Emitter, moment: Value, /) -> Value:
    return boolean(True)


def _define_comparison(function: Any, kind: Any) -> None:
    rule(function, kind, kind)(lambda out, a, b, /: boolean(compare(out, function, a.word, b.word)))


for _function in PREDICATES:
    for _kind in (DATE, DATETIME, TIMEDELTA):
        _define_comparison(_function, _kind)


@rule(operator.sub, DATE, DATE)
@rule(operator.sub, DATETIME, DATETIME)
def _difference(out: Emitter, a: Value, b: Value, /) -> Value:
    return _duration(out.op("mul", out.op("sub", a.word, b.word), DAY if a.type == DATE else 1))


def _moved(out: Emitter, name: str, moment: Value, by: Value) -> Value:
    if moment.type == DATE:
        return _date(out, out.op(name, moment.word, floor_divide(out, by.word, DAY)[0]))
    return _datetime(out, checked(out, name, moment.word, by.word))


rule(operator.add, MOMENT, TIMEDELTA)(lambda out, moment, by, /: _moved(out, "add", moment, by))
rule(operator.add, TIMEDELTA, MOMENT)(lambda out, by, moment, /: _moved(out, "add", moment, by))
rule(operator.sub, MOMENT, TIMEDELTA)(lambda out, moment, by, /: _moved(out, "sub", moment, by))


# Durations


@rule(timedelta, rest=(INT, FLOAT))
def _new_duration(out: Emitter, /, *arguments: Value, **keywords: Value) -> Value:
    given = _bind("timedelta", tuple(_UNITS), arguments, keywords)
    if any(value.type == FLOAT for value in given.values()):
        return _constant_duration({name: out.constant(value) for name, value in given.items()})
    total: Operand = 0
    for name, value in given.items():
        total = checked(out, "add", total, checked(out, "mul", value.word, _UNITS[name]))
    return _duration(total)


def _constant_duration(amounts: dict[str, Any]) -> Value:
    if any(amount is UNKNOWN for amount in amounts.values()):
        raise Unsupported("a `timedelta` of a `float` that is not a constant", "one of an `int` does")
    try:
        microseconds = timedelta(**amounts) // _MICROSECOND
    except (OverflowError, ValueError):
        microseconds = None
    if microseconds is None or not INT_MIN <= microseconds <= INT_MAX:
        raise Unsupported("so long a `timedelta`", "one of up to 292,000 years does")
    return _duration(microseconds)


def _microseconds(duration: timedelta, _: None) -> int:
    return duration // _MICROSECOND


def _captured_duration(out: Emitter, ref: Ref) -> Value:
    count = objects.from_ref(out, out.fetch(ref, _microseconds))
    if count.type != INT:
        raise Unsupported("so long a `timedelta`", "one of up to 292,000 years does")
    return _duration(count.word)


objects.CONVERTERS[timedelta] = _captured_duration


@attribute("days", TIMEDELTA)
def _days(out: Emitter, duration: Value, /) -> Value:
    return integer(floor_divide(out, duration.word, DAY)[0])


@attribute("seconds", TIMEDELTA)
def _seconds(out: Emitter, duration: Value, /) -> Value:
    return integer(floor_divide(out, floor_divide(out, duration.word, DAY)[1], SECOND)[0])


@attribute("microseconds", TIMEDELTA)
def _spare_microseconds(out: Emitter, duration: Value, /) -> Value:
    return integer(floor_divide(out, duration.word, SECOND)[1])


@method("total_seconds", TIMEDELTA)
def _total_seconds(out: Emitter, duration: Value, /) -> Value:
    return apply(out, operator.truediv, integer(duration.word), integer(SECOND))


def _as_for_ints(function: Any, *patterns: Any, gives_duration: bool = True) -> None:
    """The operation is the same as on the numbers of microseconds."""

    def write(out: Emitter, *operands: Value) -> Value:
        result = apply(out, function, *(integer(operand.word) for operand in operands))
        return _duration(result.word) if gives_duration else result

    unary, binary = (lambda out, a, /: write(out, a)), (lambda out, a, b, /: write(out, a, b))
    rule(function, *patterns)(unary if len(patterns) == 1 else binary)


_as_for_ints(operator.add, TIMEDELTA, TIMEDELTA)
_as_for_ints(operator.sub, TIMEDELTA, TIMEDELTA)
_as_for_ints(operator.mod, TIMEDELTA, TIMEDELTA)
_as_for_ints(operator.mul, TIMEDELTA, INT)
_as_for_ints(operator.mul, INT, TIMEDELTA)
_as_for_ints(operator.floordiv, TIMEDELTA, INT)
_as_for_ints(operator.neg, TIMEDELTA)
_as_for_ints(abs, TIMEDELTA)
_as_for_ints(operator.floordiv, TIMEDELTA, TIMEDELTA, gives_duration=False)
_as_for_ints(operator.truediv, TIMEDELTA, TIMEDELTA, gives_duration=False)
_as_for_ints(operator.truth, TIMEDELTA, gives_duration=False)
