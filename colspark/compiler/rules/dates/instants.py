"""A `datetime` as an instant: timestamps, other zones, and its offset."""

from __future__ import annotations

import operator
from datetime import date, datetime

from colspark.columns.shapes import DATE, DATETIME, FLOAT, INT, NONE
from colspark.columns.time_zones import SECOND, periods_of
from colspark.columns.types.times import TIME, TIMEDELTA, Aware
from colspark.compiler.emit.dispatch import apply
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.patterns import the_class
from colspark.compiler.emit.rule_table import attribute, method, rule
from colspark.compiler.ir.operands import Operand, double
from colspark.compiler.model.values import Value, boolean, integer, none
from colspark.compiler.rules.dates import zones
from colspark.compiler.rules.dates.arithmetic import ANY_TIME, PYTHON_TIME, days_of
from colspark.compiler.rules.numbers import floats
from colspark.compiler.rules.numbers.integers import checked, floor_divide
from colspark_kernels.zones import offset_at

_ZONE = (zones.ZONE, NONE)


def _instant(out: Emitter, seconds: Value) -> Operand:
    if seconds.type == INT:
        return checked(out, "mul", seconds.word, SECOND)
    whole = out.intrinsic("trunc", "double", seconds.word)
    fraction = out.float_op("fmul", out.float_op("fsub", seconds.word, whole), double(SECOND))
    start = checked(out, "mul", floats.to_int(out, whole).word, SECOND)
    return out.add(start, floats.to_int(out, out.intrinsic("rint", "double", fraction)).word)


@method("fromtimestamp", the_class(datetime), (INT, FLOAT), _ZONE)
def _from_timestamp(out: Emitter, _: Value, seconds: Value, /, tz: Value | None = None) -> Value:
    instant = _instant(out, seconds)
    return (
        zones.local_time(out, instant) if tz is None or tz.type == NONE else zones.in_zone(out, instant, tz)
    )


@method("utcfromtimestamp", the_class(datetime), (INT, FLOAT))
def _from_timestamp_in_utc(out: Emitter, _: Value, seconds: Value, /) -> Value:
    return zones.naive(out, _instant(out, seconds))


@method("fromtimestamp", the_class(date), (INT, FLOAT))
def _day_of_timestamp(out: Emitter, _: Value, seconds: Value, /) -> Value:
    whole = (
        seconds if seconds.type == INT else floats.to_int(out, out.intrinsic("floor", "double", seconds.word))
    )
    return Value(DATE, [days_of(out, zones.local_time(out, _instant(out, whole)))])


@method("timestamp", PYTHON_TIME)
def _timestamp(out: Emitter, moment: Value, /) -> Value:
    instant = zones.instant_of(out, moment)
    if moment.type != DATETIME:
        return apply(out, operator.truediv, integer(instant), integer(SECOND))
    # For a naive time CPython rounds twice.
    seconds, rest = map(integer, floor_divide(out, instant, SECOND))
    return apply(out, operator.add, seconds, apply(out, operator.truediv, rest, integer(SECOND)))


@method("astimezone", PYTHON_TIME, zones.ZONE)
def _as_zone(out: Emitter, moment: Value, /, tz: Value) -> Value:
    return zones.in_zone(out, zones.instant_of(out, moment), tz)


@attribute("tzinfo", (*ANY_TIME, TIME))
def zone_or_none(out: Emitter, moment: Value, /) -> Value:
    return zones.zone_in(moment) if zones.is_aware(moment) else none()


@method("utcoffset", ANY_TIME)
def _offset(out: Emitter, moment: Value, /) -> Value:
    return Value(TIMEDELTA, [zones.offset_of(out, moment)]) if zones.is_aware(moment) else none()


@method("dst", (DATETIME, Aware))
def _summer_time(out: Emitter, moment: Value, /) -> Value:
    if not isinstance(zone := getattr(moment.type, "zone", None), str):
        return none()
    return Value(TIMEDELTA, [zones.look_up(out, offset_at, periods_of(zone, "dst").table, moment.word)])


attribute("fold", PYTHON_TIME)(lambda out, moment, /: integer(zones.fold_of(out, moment)))
rule(operator.truth, zones.ZONE)(lambda out, zone, /: boolean(True))
