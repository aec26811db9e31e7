"""What pandas' `Timestamp` and `Timedelta` do otherwise than Python's classes, or do besides.

They go by instants, even within one zone, and a result has the finer of its operands' units.
"""

from __future__ import annotations

import operator
from dataclasses import replace
from typing import Any

from colspark.columns.shapes import DATE, DATETIME, INT, NONE, STR
from colspark.columns.time_zones import SECOND, zone_of
from colspark.columns.types.pandas_times import NANOSECONDS_PER_UNIT, InUnits, PandasTimedelta, Timestamp
from colspark.columns.types.times import TIMEDELTA, WITH_OFFSET
from colspark.compiler.emit.dispatch import apply, call_method
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.rule_table import attribute, method, rule
from colspark.compiler.ir.operands import FALSE, Operand
from colspark.compiler.model.values import UNKNOWN, Value, boolean, integer
from colspark.compiler.refusals import Unsupported
from colspark.compiler.rules.dates import zones
from colspark.compiler.rules.dates.arithmetic import (
    CALENDAR,
    CLOCK,
    PYTHON_TIME,
    bind,
    days_into_year,
    field_of,
    moved,
    replaced,
)
from colspark.compiler.rules.dates.durations import DURATION
from colspark.compiler.rules.dates.instants import zone_or_none
from colspark.compiler.rules.numbers.integers import PREDICATES, checked, floor_divide, outside
from colspark_kernels.zones import DAY

_ZONE = (STR, zones.ZoneType, NONE)


def _unit_of(value: Value) -> str:
    return value.type.unit if isinstance(value.type, InUnits) else "us"


def _count(out: Emitter, value: Value, unit: str) -> Operand:
    """In a unit that is no coarser than its own."""
    factor = NANOSECONDS_PER_UNIT[_unit_of(value)] // NANOSECONDS_PER_UNIT[unit]
    return value.parts[0] if factor == 1 else checked(out, "mul", value.parts[0], factor)


def _alike(out: Emitter, a: Value, b: Value) -> tuple[Operand, Operand, str]:
    unit = min(_unit_of(a), _unit_of(b), key=NANOSECONDS_PER_UNIT.__getitem__)
    return _count(out, a, unit), _count(out, b, unit), unit


def _value(out: Emitter, shape: InUnits, count: Operand) -> Value:
    """The lowest count would be NaT, and a column's years are Python's."""
    value = Value(shape, [count])
    out.step_aside_if(out.compare("eq", count, -(2**63)))
    if shape.unit != "ns":
        microseconds = zones.microseconds_of(out, value)
        if isinstance(shape, Timestamp):
            out.step_aside_if(outside(out, microseconds, -718_000 * DAY, 2_932_000 * DAY))
    return value


def _define_comparison(function: Any) -> None:
    @rule(function, Timestamp, (Timestamp, *PYTHON_TIME))
    @rule(function, PYTHON_TIME, Timestamp)
    @rule(function, PandasTimedelta, DURATION)
    @rule(function, TIMEDELTA, PandasTimedelta)
    def write(out: Emitter, a: Value, b: Value, /) -> Value:
        if zones.is_aware(a) == zones.is_aware(b):
            is_mixed = isinstance(a.type, Timestamp) != isinstance(b.type, Timestamp)
            if is_mixed and (
                function in (operator.eq, operator.ne) or zones.share_changes(out, a, b) is not FALSE
            ):
                # With a `datetime` pandas compares as Python does, which differs where clocks go back.
                out.step_aside_if(out.either(zones.is_repeated(out, a), zones.is_repeated(out, b)))
            first, second, _ = _alike(out, a, b)
            return boolean(out.compare(PREDICATES[function], first, second))
        if function not in (operator.eq, operator.ne):
            raise out.throw(TypeError)
        return boolean(function is operator.ne)


for _function in PREDICATES:
    _define_comparison(_function)


@rule(operator.sub, Timestamp, (Timestamp, *PYTHON_TIME))
@rule(operator.sub, PYTHON_TIME, Timestamp)
@rule(operator.sub, PandasTimedelta, DURATION)
@rule(operator.sub, TIMEDELTA, PandasTimedelta)
def _difference(out: Emitter, a: Value, b: Value, /) -> Value:
    if zones.is_aware(a) != zones.is_aware(b):
        raise out.throw(TypeError)
    first, second, unit = _alike(out, a, b)
    return _value(out, PandasTimedelta(unit), checked(out, "sub", first, second))


@rule(operator.add, (Timestamp, PandasTimedelta), DURATION)
def _later(out: Emitter, a: Value, b: Value, /) -> Value:
    first, second, unit = _alike(out, a, b)
    return _value(out, replace(a.type, unit=unit), checked(out, "add", first, second))


@rule(operator.sub, Timestamp, DURATION)
def _earlier(out: Emitter, a: Value, b: Value, /) -> Value:
    return _later(out, a, Value(b.type, [checked(out, "sub", 0, b.word)]))


rule(operator.add, DURATION, Timestamp)(lambda out, by, moment, /: _later(out, moment, by))
rule(operator.add, TIMEDELTA, PandasTimedelta)(lambda out, a, b, /: _later(out, b, a))


def _define_moving(name: str) -> None:
    """On the left, Python's classes take a `Timedelta` for one of their own."""

    @rule(getattr(operator, name), (DATE, *PYTHON_TIME), PandasTimedelta)
    def write(out: Emitter, moment: Value, by: Value, /) -> Value:
        out.step_aside_if(out.compare("ne", zones.nanoseconds_of(out, by), 0))
        # pandas fills in that side of a `Timedelta` only for its finer units.
        if by.type.unit not in ("us", "ns"):
            raise Unsupported("a Python date with a `pd.Timedelta` in seconds", "one with a `timedelta` does")
        return moved(out, name, moment, zones.microseconds_of(out, by))


_define_moving("add")
_define_moving("sub")


def _define_ratio(function: Any) -> None:
    @rule(function, PandasTimedelta, DURATION)
    def write(out: Emitter, a: Value, b: Value, /) -> Value:
        first, second, _ = _alike(out, a, b)
        out.step_aside_if(out.compare("eq", second, 0))
        sides = [integer(first), integer(second)]
        # Unlike Python, pandas rounds each side before it divides.
        return apply(
            out, function, *(apply(out, float, s) if function is operator.truediv else s for s in sides)
        )


_define_ratio(operator.truediv)
_define_ratio(operator.floordiv)


@rule(operator.mul, PandasTimedelta, INT)
def _times(out: Emitter, duration: Value, factor: Value, /) -> Value:
    return _value(out, duration.type, checked(out, "mul", duration.word, factor.word))


rule(operator.mul, INT, PandasTimedelta)(lambda out, factor, duration, /: _times(out, duration, factor))
rule(operator.neg, PandasTimedelta)(
    lambda out, duration, /: Value(duration.type, [out.op("sub", 0, duration.word)])
)
rule(abs, PandasTimedelta)(lambda out, a, /: Value(a.type, apply(out, abs, integer(a.word)).parts))


@method("total_seconds", PandasTimedelta)
def _total_seconds(out: Emitter, duration: Value, /) -> Value:
    seconds, rest = map(integer, floor_divide(out, zones.microseconds_of(out, duration), SECOND))
    # Versions of pandas differ over nanoseconds.
    out.step_aside_if(out.compare("ne", zones.nanoseconds_of(out, duration), 0))
    return apply(out, operator.add, seconds, apply(out, operator.truediv, rest, integer(SECOND)))


@method("timestamp", Timestamp)
def _timestamp(out: Emitter, moment: Value, /) -> Value:
    per_second = 10**9 // NANOSECONDS_PER_UNIT[moment.type.unit]
    out.step_aside_if(out.compare("ne", zones.nanoseconds_of(out, moment), 0))
    count, per_second = (
        (zones.microseconds_of(out, moment), SECOND) if per_second > SECOND else (moment.word, per_second)
    )
    return apply(out, round, apply(out, operator.truediv, integer(count), integer(per_second)), integer(6))


attribute("value", InUnits)(lambda out, value, /: integer(_count(out, value, "ns")))
attribute("nanosecond", Timestamp)(lambda out, moment, /: integer(zones.nanoseconds_of(out, moment)))
attribute("nanoseconds", PandasTimedelta)(lambda out, span, /: integer(zones.nanoseconds_of(out, span)))
attribute("tz", Timestamp)(zone_or_none)


@attribute("dayofweek", Timestamp)
@attribute("day_of_week", Timestamp)
def _day_of_week(out: Emitter, moment: Value, /) -> Value:
    return call_method(out, moment, "weekday")


@attribute("dayofyear", Timestamp)
@attribute("day_of_year", Timestamp)
def _day_of_year(out: Emitter, moment: Value, /) -> Value:
    return integer(out.add(days_into_year(out, moment), 1))


@attribute("quarter", Timestamp)
def _quarter(out: Emitter, moment: Value, /) -> Value:
    return integer(out.divide("udiv", out.add(field_of(out, moment, "month"), 2), 3))


@method("to_pydatetime", Timestamp)
def _to_python(out: Emitter, moment: Value, /) -> Value:
    # pandas warns when it drops nanoseconds.
    out.step_aside_if(out.compare("ne", zones.nanoseconds_of(out, moment), 0))
    count = zones.microseconds_of(out, moment)
    return (
        zones.in_zone(out, count, zones.zone_in(moment))
        if zones.is_aware(moment)
        else Value(DATETIME, [count])
    )


@method("to_pytimedelta", PandasTimedelta)
def _to_python_duration(out: Emitter, duration: Value, /) -> Value:
    out.step_aside_if(out.compare("ne", zones.nanoseconds_of(out, duration), 0))
    return Value(TIMEDELTA, [zones.microseconds_of(out, duration)])


# Zones, and other fields


def _zone(out: Emitter, given: Value) -> Any:
    """As a shape names it; or None."""
    if given.type == NONE:
        return None
    zone = getattr(given.type, "zone", None)
    if given.type == STR and (name := out.constant(given)) is not UNKNOWN:
        try:
            zone = zone_of(Timestamp("s").python_class(0, tz=name).tzinfo)
        except (LookupError, ValueError):
            raise out.step_aside() from None
    if zone is None:
        raise Unsupported("this zone for a `pd.Timestamp`", "a constant name, `ZoneInfo` or `timezone` does")
    return zone


def _from_clock(out: Emitter, model: Value, wall: Value, zone: Any, nanoseconds: Operand = 0) -> Value:
    """A `Timestamp` in the model's unit. Times that clocks skip or repeat are left to pandas."""
    count = wall.word
    if zone is not None:
        moment = zones.with_zone(out, wall, zones.named_zone(zone))
        assert moment.type != WITH_OFFSET
        out.step_aside_if(zones.is_repeated(out, moment))
        count = moment.word
    shape = Timestamp(model.type.unit, zone)
    if shape.unit == "ns":
        return _value(out, shape, out.add(checked(out, "mul", count, 1000), nanoseconds))
    count, rest = floor_divide(out, count, NANOSECONDS_PER_UNIT[shape.unit] // 1000)
    out.step_aside_if(out.compare("ne", rest, 0))
    return _value(out, shape, count)


@method("tz_convert", Timestamp, _ZONE)
@method("astimezone", Timestamp, _ZONE)
def _convert(out: Emitter, moment: Value, /, tz: Value) -> Value:
    if not zones.is_aware(moment):
        raise out.throw(TypeError)
    return Value(Timestamp(moment.type.unit, _zone(out, tz)), moment.parts)


@method("tz_localize", Timestamp, _ZONE)
def _localize(out: Emitter, moment: Value, /, tz: Value) -> Value:
    if zones.is_aware(moment) and tz.type != NONE:
        raise out.throw(TypeError)
    return _from_clock(
        out, moment, zones.on_clock(out, moment), _zone(out, tz), zones.nanoseconds_of(out, moment)
    )


@method("replace", Timestamp, rest=(INT, zones.ZoneType, NONE))
def _replace(out: Emitter, moment: Value, /, **keywords: Value) -> Value:
    given = bind("Timestamp.replace", (*CALENDAR, *CLOCK, "tzinfo"), (), keywords)
    zone = _zone(out, given.pop("tzinfo")) if "tzinfo" in given else moment.type.zone
    out.step_aside_if(out.compare("ne", zones.fold_of(out, moment), 0))
    if "microsecond" in given and moment.type.unit in ("s", "ms"):
        out.step_aside_if(out.compare("ne", given["microsecond"].word, 0))
    return _from_clock(out, moment, replaced(out, moment, given), zone, zones.nanoseconds_of(out, moment))


def _floored(out: Emitter, moment: Value, microseconds: int) -> Value:
    wall = zones.on_clock(out, moment).word
    start = Value(DATETIME, [out.op("sub", wall, floor_divide(out, wall, microseconds)[1])])
    return _from_clock(out, moment, start, moment.type.zone)


method("normalize", Timestamp)(lambda out, moment, /: _floored(out, moment, DAY))

_FREQUENCIES = {"D": DAY, "h": 3600 * SECOND, "min": 60 * SECOND, "s": SECOND}


@method("floor", Timestamp, STR)
def _floor(out: Emitter, moment: Value, /, freq: Value) -> Value:
    spelled = out.constant(freq)
    name = "" if spelled is UNKNOWN else spelled.lstrip("0123456789")
    if name not in _FREQUENCIES or not 0 < (count := int(spelled.removesuffix(name) or 1)) < 10**6:
        raise Unsupported("this frequency", 'a constant such as "D", "h", "15min" or "s" does')
    return _floored(out, moment, count * _FREQUENCIES[name])
