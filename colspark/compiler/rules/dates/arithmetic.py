"""`date`, `datetime` and `time`: their fields, and their differences."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from datetime import date, datetime, time
from typing import Any

from colspark.columns.shapes import DATE, DATETIME, INT, NONE
from colspark.columns.time_zones import SECOND
from colspark.columns.types.pandas_times import Timestamp
from colspark.columns.types.times import TIME, TIMEDELTA, Aware
from colspark.compiler.emit.dispatch import apply
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.patterns import ANY, matches, the_class
from colspark.compiler.emit.rule_table import attribute, method, rule
from colspark.compiler.ir.operands import FALSE, TRUE, Operand, Truth
from colspark.compiler.model.values import OwnType, Record, Value, boolean, integer
from colspark.compiler.refusals import Unsupported, listed
from colspark.compiler.rules.dates import zones
from colspark.compiler.rules.numbers.integers import PREDICATES, checked, floor_divide, outside
from colspark_kernels import calendar
from colspark_kernels.zones import DAY

# Each field of a time of day: its unit in microseconds, and how many values it has.
CLOCK = {
    "hour": (3600 * SECOND, 24),
    "minute": (60 * SECOND, 60),
    "second": (SECOND, 60),
    "microsecond": (1, SECOND),
}
CALENDAR = ("year", "month", "day")

_EPOCH_ORDINAL = date(1970, 1, 1).toordinal()


PYTHON_TIME = (DATETIME, Aware, zones.InRowZone)
ANY_TIME = (*PYTHON_TIME, Timestamp)
MOMENT = (DATE, *PYTHON_TIME, Timestamp)


def _date(out: Emitter, days: Operand) -> Value:
    out.step_aside_if(outside(out, days, calendar.FIRST_DAY, calendar.LAST_DAY))
    return Value(DATE, [days])


def days_of(out: Emitter, moment: Value) -> Operand:
    return moment.word if moment.type == DATE else floor_divide(out, zones.on_clock(out, moment).word, DAY)[0]


def field_of(out: Emitter, moment: Value, name: str) -> Operand:
    """A field of `CALENDAR` or `CLOCK`. A date stands for its midnight."""
    moment = Value(DATETIME, moment.parts) if moment.type == TIME else zones.on_clock(out, moment)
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
    return Value(DATETIME, [_with_clock(out, out.op("mul", days, DAY), fields)])


def _with_clock(out: Emitter, total: Operand, fields: dict[str, Operand]) -> Operand:
    for name, (unit, count) in CLOCK.items():
        if name in fields:
            out.step_aside_if(outside(out, fields[name], 0, count - 1))
            total = out.offset(total, fields[name], unit)
    return total


def bind(
    title: str, names: tuple[str, ...], arguments: tuple[Value, ...], keywords: dict[str, Value]
) -> dict[str, Value]:
    if len(arguments) > len(names) or not set(keywords) <= set(names[len(arguments) :]):
        raise Unsupported(
            f"`{title}` with these arguments", f"it does with {listed(f'`{name}`' for name in names)}"
        )
    return dict(zip(names, arguments, strict=False)) | keywords


def days_into_year(out: Emitter, moment: Value) -> Operand:
    """Zero on 1 January."""
    new_year = from_fields(out, DATE, {"year": field_of(out, moment, "year"), "month": 1, "day": 1})
    return out.op("sub", days_of(out, moment), new_year.word)


# Dates and datetimes


def _define_field(kind: Any, name: str) -> None:
    attribute(name, kind)(lambda out, moment, /: integer(field_of(out, moment, name)))


for _name in CALENDAR:
    _define_field(MOMENT, _name)
for _name in CLOCK:
    _define_field((*PYTHON_TIME, Timestamp, TIME), _name)


def _words(given: dict[str, Value]) -> dict[str, Operand]:
    if any(value.type != INT for value in given.values()):
        raise Unsupported("a field of a date or time that is not an `int`", "one that is does")
    return {name: value.word for name, value in given.items()}


def _new(out: Emitter, kind: Any, given: dict[str, Value]) -> Value:
    if not given.keys() >= set(CALENDAR):
        raise out.throw(TypeError)
    return from_fields(out, kind, _words(given))


def replaced(out: Emitter, moment: Value, given: dict[str, Value]) -> Value:
    """A `date`, or a naive `datetime`, with other fields."""
    wall, fields = zones.on_clock(out, moment), _words(given)
    if wall.type == DATETIME and not fields.keys() & set(CALENDAR):
        kept = {name: field_of(out, wall, name) for name in CLOCK if name not in fields}
        midnight = out.op("mul", days_of(out, wall), DAY)
        return Value(DATETIME, [_with_clock(out, midnight, kept | fields)]) if fields else wall
    names = CALENDAR if wall.type == DATE else (*CALENDAR, *CLOCK)
    return from_fields(out, wall.type, {name: field_of(out, wall, name) for name in names} | fields)


def _in_zone(out: Emitter, wall: Value, zone: Value | None, fold: Operand) -> Value:
    if zone is not None and matches(zones.ZONE, zone):
        return zones.with_zone(out, wall, zone, fold)
    if zone is not None and zone.type != NONE:
        raise Unsupported("this `tzinfo`", "`ZoneInfo` and `timezone` do")
    out.step_aside_if(out.compare("ne", fold, 0))
    return wall


_DATETIME_FIELDS = (*CALENDAR, *CLOCK, "tzinfo")
_FIELD = (INT, zones.ZONE, NONE)


@rule(date, rest=INT)
def _new_date(out: Emitter, /, *arguments: Value, **keywords: Value) -> Value:
    return _new(out, DATE, bind("date", CALENDAR, arguments, keywords))


@method("replace", DATE, rest=INT)
def _other_date(out: Emitter, day: Value, /, *arguments: Value, **keywords: Value) -> Value:
    return replaced(out, day, bind("date.replace", CALENDAR, arguments, keywords))


@rule(datetime, rest=_FIELD)
def _new_datetime(out: Emitter, /, *arguments: Value, fold: Value | None = None, **keywords: Value) -> Value:
    given = bind("datetime", _DATETIME_FIELDS, arguments, keywords)
    zone = given.pop("tzinfo", None)
    return _in_zone(out, _new(out, DATETIME, given), zone, _words({"fold": fold or integer(0)})["fold"])


@method("replace", PYTHON_TIME, rest=_FIELD)
def _other_datetime(
    out: Emitter, moment: Value, /, *arguments: Value, fold: Value | None = None, **keywords: Value
) -> Value:
    given = bind("datetime.replace", _DATETIME_FIELDS, arguments, keywords)
    zone = given.pop("tzinfo", zones.zone_in(moment) if zones.is_aware(moment) else None)
    own = zones.fold_of(out, moment) if fold is None else _words({"fold": fold})["fold"]
    return _in_zone(out, replaced(out, moment, given), zone, own)


@method("combine", the_class(datetime), MOMENT, TIME, (zones.ZONE, NONE))
def _combine(out: Emitter, _: Value, /, date: Value, time: Value, tzinfo: Value | None = None) -> Value:
    return _in_zone(out, Value(DATETIME, [out.offset(time.word, days_of(out, date), DAY)]), tzinfo, 0)


@rule(time, rest=INT)
def _new_time(out: Emitter, /, *arguments: Value, **keywords: Value) -> Value:
    return Value(TIME, [_with_clock(out, 0, _words(bind("time", tuple(CLOCK), arguments, keywords)))])


@method("replace", TIME, rest=INT)
def _other_time(out: Emitter, clock: Value, /, *arguments: Value, **keywords: Value) -> Value:
    given = bind("time.replace", tuple(CLOCK), arguments, keywords)
    return Value(TIME, replaced(out, Value(DATETIME, clock.parts), given).parts)


@method("date", (*PYTHON_TIME, Timestamp))
def _date_of(out: Emitter, moment: Value, /) -> Value:
    return Value(DATE, [days_of(out, moment)])


@method("time", (*PYTHON_TIME, Timestamp))
def _time_of(out: Emitter, moment: Value, /) -> Value:
    out.step_aside_if(out.compare("ne", zones.fold_of(out, moment), 0))
    return Value(TIME, [floor_divide(out, zones.on_clock(out, moment).word, DAY)[1]])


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


@rule(operator.truth, (*MOMENT, TIME))
def _always_true(out: Emitter, moment: Value, /) -> Value:
    return boolean(True)


def _counts(out: Emitter, a: Value, b: Value) -> tuple[Operand, Operand]:
    """Python goes by what clocks show within one zone, and otherwise by instants."""
    if zones.is_aware(a) != zones.is_aware(b):
        raise out.throw(TypeError)
    first, second = out.branch(
        zones.share_changes(out, a, b),
        lambda: Record([integer(zones.on_clock(out, side).word) for side in (a, b)]),
        lambda: Record([integer(side.parts[0]) for side in (a, b)]),
    ).parts
    return first, second


def _define_comparison(function: Any) -> None:
    @rule(function, DATE, DATE)
    @rule(function, TIME, TIME)
    @rule(function, PYTHON_TIME, PYTHON_TIME)
    def write(out: Emitter, a: Value, b: Value, /) -> Value:
        is_equality = function in (operator.eq, operator.ne)
        if is_equality and zones.is_aware(a) != zones.is_aware(b):
            return boolean(function is operator.ne)
        first, second = _counts(out, a, b)
        result = out.compare(PREDICATES[function], first, second)
        if not is_equality or (is_one_zone := zones.share_changes(out, a, b)) is TRUE:
            return boolean(result)
        # A time that clocks show twice equals none in another zone.
        is_apart = out.either(zones.is_repeated(out, a), zones.is_repeated(out, b))
        is_apart = FALSE if is_apart is FALSE else out.both(is_apart, out.negate(is_one_zone))
        return boolean(out.select(is_apart, Truth(function is operator.ne), result, "i1"))


for _function in PREDICATES:
    _define_comparison(_function)


@rule(operator.sub, DATE, DATE)
@rule(operator.sub, PYTHON_TIME, PYTHON_TIME)
def _difference(out: Emitter, a: Value, b: Value, /) -> Value:
    count = checked(out, "sub", *_counts(out, a, b))
    return Value(TIMEDELTA, [out.op("mul", count, DAY) if a.type == DATE else count])


def moved(out: Emitter, name: str, moment: Value, by: Operand) -> Value:
    """`name` is "add" or "sub". It is clocks that move, so a day may have 23 hours."""
    if moment.type == DATE:
        return _date(out, out.op(name, moment.word, floor_divide(out, by, DAY)[0]))
    wall = zones.naive(out, checked(out, name, zones.on_clock(out, moment).word, by))
    return zones.with_zone(out, wall, zones.zone_in(moment)) if zones.is_aware(moment) else wall


_MOVABLE = (DATE, *PYTHON_TIME)
rule(operator.add, _MOVABLE, TIMEDELTA)(lambda out, moment, by, /: moved(out, "add", moment, by.word))
rule(operator.add, TIMEDELTA, _MOVABLE)(lambda out, by, moment, /: moved(out, "add", moment, by.word))
rule(operator.sub, _MOVABLE, TIMEDELTA)(lambda out, moment, by, /: moved(out, "sub", moment, by.word))
