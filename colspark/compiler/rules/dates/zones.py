"""Time zones, and the two sides of a time in one: its instant in UTC, and what clocks there show."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime, timezone
from typing import Any
from zoneinfo import ZoneInfo

from colspark import native
from colspark.columns import time_zones, zone_directory
from colspark.columns.shapes import DATE, DATETIME, STR
from colspark.columns.time_zones import SECOND, Zone, fixed_offset, periods_of, tzinfo_of, zone_of
from colspark.columns.types.pandas_times import NANOSECONDS_PER_UNIT, InUnits, Timestamp
from colspark.columns.types.times import TIMEDELTA, WITH_OFFSET, ZONE_KEY, Aware, Zoned
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.patterns import Predicate
from colspark.compiler.emit.rule_table import rule
from colspark.compiler.ir.operands import FALSE, Operand, Truth
from colspark.compiler.model import captures
from colspark.compiler.model.captures import Ref
from colspark.compiler.model.values import UNKNOWN, CarriedType, OwnType, Value, integer
from colspark.compiler.python import objects
from colspark.compiler.refusals import Unsupported
from colspark.compiler.rules.numbers.integers import checked, floor_divide, outside
from colspark_kernels import calendar, zones
from colspark_kernels.zones import DAY


@dataclass(frozen=True)
class RowZone(OwnType):
    """A `ZoneInfo` that differs from row to row: the address of its table."""

    name = "a `ZoneInfo` that differs from row to row"
    kinds = ("i64",)

    @property
    def python_class(self) -> type:
        return ZoneInfo


@dataclass(frozen=True)
class InRowZone(OwnType):
    """A `datetime` in a `RowZone`: its instant, and that table. No column holds one."""

    name = "a `datetime` whose zone differs from row to row"
    kinds = ("i64", "i64")

    @property
    def python_class(self) -> type:
        return datetime


def is_aware(moment: Value) -> bool:
    has_zone = isinstance(moment.type, Timestamp) and moment.type.zone is not None
    return has_zone or isinstance(moment.type, Aware | InRowZone)


@dataclass(frozen=True)
class ZoneType(OwnType):
    """A `tzinfo`. Without a `zone`, it is a `timezone` whose offset is its one part."""

    zone: Zone | None = None
    name = "tzinfo"

    @property
    def kinds(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("i64",) if self.zone is None else ()

    @property
    def python_class(self) -> type:
        return ZoneInfo if isinstance(self.zone, str) else timezone


_IN_COLUMN = Predicate((), lambda value: isinstance(value.type, CarriedType) and value.type.shape == ZONE_KEY)
ZONE = (ZoneType, RowZone, _IN_COLUMN)


def named_zone(zone: Zone) -> Value:
    is_odd = isinstance(zone, int) and zone % 60
    return Value(ZoneType(), [int(zone) * SECOND]) if is_odd else Value(ZoneType(zone))


_zone_of = captures.pinned(zone_of)


def _captured_zone(out: Emitter, ref: Ref) -> Value:
    zone = out.fetch(ref, _zone_of).object.value
    if zone is None:
        raise Unsupported("this time zone", "`ZoneInfo(key)` does, and a `timezone` without a name")
    return named_zone(zone)


objects.CONVERTERS[ZoneInfo] = objects.CONVERTERS[timezone] = _captured_zone


@captures.conversion
def _directory(_: object, __: None) -> tuple[int, int]:
    native.allow(zone_directory.DIRECTORY)
    return native.address_of(zone_directory.DIRECTORY), zone_directory.ADD_ADDRESS


def _found_zone(out: Emitter, key: Value) -> Value:
    directory, add = objects.from_ref(out, out.fetch(out.knowledge.refs[0], _directory)).parts
    known = out.load("i64", out.run(zones.zone_slot, directory, *key.parts, writes=False))

    def new() -> Value:
        entry = out.emit("call_host", "i64", add, *key.parts, 0)
        out.step_aside_if(out.compare("eq", entry, 0))
        return integer(entry)

    entry = out.branch(out.compare("eq", known, 0), new, lambda: integer(known), is_rare=True)
    return Value(RowZone(), [out.add(entry.word, zones.TABLE_AT)])


@rule(ZoneInfo, STR)
def zone_with_key(out: Emitter, key: Value) -> Value:
    if (name := out.constant(key)) is UNKNOWN:
        return _found_zone(out, key)
    try:
        tzinfo_of(name)
    except (LookupError, ValueError, OSError):
        raise out.step_aside() from None
    return named_zone(name)


@rule(timezone, TIMEDELTA)
def _fixed_zone(out: Emitter, offset: Value) -> Value:
    out.step_aside_if(outside(out, offset.word, 1 - DAY, DAY - 1))
    if isinstance(offset.word, int) and not offset.word % SECOND:
        return named_zone(offset.word // SECOND)
    out.step_aside_if(out.compare("ne", floor_divide(out, offset.word, SECOND)[1], 0))
    return Value(ZoneType(), offset.parts)


def zone_in(moment: Value) -> Value:
    """Of a time that `is_aware`."""
    if len(moment.parts) == 1:
        return named_zone(moment.type.zone)
    return Value(ZoneType() if moment.type == WITH_OFFSET else RowZone(), moment.parts[1:])


def has_changes(moment: Value) -> bool:
    """Whether the offset of its zone may change."""
    zone = getattr(moment.type, "zone", None)
    return isinstance(moment.type, InRowZone) or (isinstance(zone, str) and fixed_offset(zone) is None)


def share_changes(out: Emitter, a: Value, b: Value) -> Operand:
    """Whether two times are in one zone that `has_changes`."""
    if not (has_changes(a) and has_changes(b)):
        return FALSE
    if len(a.parts) == len(b.parts) == 1:
        return Truth(a.type.zone == b.type.zone)
    first, second = (
        _found_zone(out, out.text(side.type.zone)).word if len(side.parts) == 1 else side.parts[1]
        for side in (a, b)
    )
    return out.compare("eq", first, second)


def look_up(out: Emitter, routine: Any, table: bytes | Operand, at: Operand, *others: Operand) -> Operand:
    out.step_aside_if(outside(out, at, zones.FIRST_TIME, zones.LAST_TIME))
    address = out.text(table).parts[0] if isinstance(table, bytes) else table
    return out.run(routine, address, at, *others, writes=False)


def _table_of(zone: Value) -> bytes | Operand:
    return zone.word if isinstance(zone.type, RowZone) else periods_of(zone.type.zone).table


def _offset_in(out: Emitter, zone: Value, routine: Any, *arguments: Operand) -> Operand:
    if isinstance(zone.type, ZoneType):
        fixed = zone.word if zone.type.zone is None else fixed_offset(zone.type.zone)
        if fixed is not None:
            return fixed
    return look_up(out, routine, _table_of(zone), *arguments)


def microseconds_of(out: Emitter, value: Value) -> Operand:
    """Of a duration, or since 1970: in UTC, for a time that has a zone. Nanoseconds are rounded down."""
    if not isinstance(value.type, InUnits) or value.type.unit == "us":
        return value.parts[0]
    if value.type.unit == "ns":
        return floor_divide(out, value.word, 1000)[0]
    return checked(out, "mul", value.word, NANOSECONDS_PER_UNIT[value.type.unit] // 1000)


def nanoseconds_of(out: Emitter, value: Value) -> Operand:
    """Those that `microseconds_of` drops."""
    return floor_divide(out, value.word, 1000)[1] if getattr(value.type, "unit", None) == "ns" else 0


def offset_of(out: Emitter, moment: Value) -> Operand:
    return _offset_in(out, zone_in(moment), zones.offset_at, microseconds_of(out, moment))


def fold_of(out: Emitter, moment: Value) -> Operand:
    if not has_changes(moment):
        return 0
    return look_up(out, zones.fold_at, _table_of(zone_in(moment)), microseconds_of(out, moment))


def naive(out: Emitter, microseconds: Operand) -> Value:
    out.step_aside_if(outside(out, microseconds, calendar.FIRST_DAY * DAY, (calendar.LAST_DAY + 1) * DAY - 1))
    return Value(DATETIME, [microseconds])


def on_clock(out: Emitter, moment: Value) -> Value:
    """The naive `datetime` with the same fields. A `date` stays as it is."""
    if moment.type in (DATE, DATETIME):
        return moment
    count = microseconds_of(out, moment)
    return naive(out, out.add(count, offset_of(out, moment)) if is_aware(moment) else count)


def _usable(out: Emitter, zone: Value) -> Value:
    return _found_zone(out, zone) if _IN_COLUMN(zone) else zone


def _aware(instant: Operand, zone: Value) -> Value:
    if isinstance(zone.type, RowZone):
        return Value(InRowZone(), [instant, zone.word])
    if zone.type.zone is None:
        return Value(WITH_OFFSET, [instant, zone.word])
    return Value(Zoned(zone.type.zone), [instant])


def in_zone(out: Emitter, instant: Operand, zone: Value) -> Value:
    """The `datetime` of an instant."""
    # Within a day of the ends of Python's years, its fields might be past them.
    out.step_aside_if(outside(out, instant, (calendar.FIRST_DAY + 1) * DAY, calendar.LAST_DAY * DAY - 1))
    return _aware(instant, _usable(out, zone))


def with_zone(out: Emitter, wall: Value, zone: Value, fold: Operand = 0) -> Value:
    """A naive `datetime` with a `tzinfo`. A time that clocks skip, or a needless `fold`, steps aside."""
    zone = _usable(out, zone)
    offset = _offset_in(out, zone, zones.offset_on_clock, wall.word, fold)
    moment = in_zone(out, out.op("sub", wall.word, offset), zone)
    if has_changes(moment):
        out.step_aside_if(out.compare("ne", offset_of(out, moment), offset))
    out.step_aside_if(out.compare("ne", fold_of(out, moment), fold))
    return moment


def with_offset(out: Emitter, wall: Value, offset: Operand) -> Value:
    """A naive `datetime` with a `timezone`, whose offset is whole seconds and under a day."""
    return with_zone(out, wall, Value(ZoneType(), [offset]))


def is_repeated(out: Emitter, moment: Value) -> Operand:
    """Whether clocks show this time twice."""
    if not has_changes(moment):
        return FALSE
    wall, zone = on_clock(out, moment).word, zone_in(moment)
    first, second = (_offset_in(out, zone, zones.offset_on_clock, wall, fold) for fold in (0, 1))
    return out.compare("ne", first, second)


@rule("key words", Aware)
def _key_word(out: Emitter, moment: Value, /) -> Value:
    return integer(on_clock(out, moment).word if has_changes(moment) else moment.parts[0])


# The machine's own zone, which naive times are taken to be in.

_local_setting = captures.pinned(lambda _: time_zones.local_setting())


def _local_table(out: Emitter) -> bytes:
    return time_zones.local_periods(out.fetch(out.knowledge.refs[0], _local_setting).object.value).table


def local_time(out: Emitter, instant: Operand) -> Value:
    table = _local_table(out)
    out.step_aside_if(out.compare("ne", look_up(out, zones.fold_at, table, instant), 0))
    return Value(DATETIME, [out.add(instant, look_up(out, zones.offset_at, table, instant))])


def instant_of(out: Emitter, moment: Value) -> Operand:
    """For any `datetime`."""
    if moment.type != DATETIME:
        return moment.parts[0]
    table = _local_table(out)
    offset = look_up(out, zones.offset_on_clock, table, moment.word, 0)
    instant = out.op("sub", moment.word, offset)
    out.step_aside_if(out.compare("ne", look_up(out, zones.offset_at, table, instant), offset))
    return instant
