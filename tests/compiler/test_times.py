"""Zones, durations, times of day and pandas' stamps in kernels and as keys, against CPython."""

import os
import random
import time as clock
from collections import Counter
from datetime import UTC, date, datetime, time, timedelta, timezone
from operator import add
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest

from colspark.keys.hashing import portable_hash

ROWS = int(os.environ.get("COLSPARK_TEST_VALUES", 300))
IS_LONG = "COLSPARK_TEST_VALUES" in os.environ
rng = random.Random(15)
LONDON, NEW_YORK, HOWE = map(ZoneInfo, ["Europe/London", "America/New_York", "Australia/Lord_Howe"])
INDIA = timezone(timedelta(hours=5, minutes=30))
SINCE, GRACE = datetime(2024, 10, 27, 0, 30, tzinfo=UTC), timedelta(days=3, hours=5)
# Within hours of a change of clocks in one of those zones.
CHANGES = [(2024, 10, 27, 1), (2024, 3, 31, 1), (2024, 11, 3, 6), (2024, 3, 10, 7), (2024, 4, 6, 15)]


def instant():
    return rng.choice([rng.randrange(-(10**9), 4 * 10**9), round(rng.uniform(0, 2e9), 6)])


ORDINARY = [datetime.fromtimestamp(instant(), UTC) for _ in range(ROWS)]
AWKWARD = [datetime(*at, tzinfo=UTC) + timedelta(minutes=30 * n) for at in CHANGES for n in range(-4, 5)]
AWKWARD += [datetime(1800, 1, 1, tzinfo=UTC), datetime(9999, 7, 1, tzinfo=UTC)]
SPANS = [
    timedelta(microseconds=rng.randrange(-(10**digits), 10**digits)) for digits in range(15) for _ in range(9)
]


def each(*functions):
    return pytest.mark.parametrize("function", functions, ids=lambda f: f"line {f.__code__.co_firstlineno}")


def in_zone(zone, moments):
    zones = [timezone(timedelta(minutes=15 * n)) for n in range(-40, 50, 7)] if zone is None else [zone]
    return [moment.astimezone(rng.choice(zones)) for moment in moments]


def check(kernels, function, rows, awkward=()):
    """Most rows finish in the kernel. The awkward ones are spread out, lest it give up on their batch."""
    kernels.check(function, [], rows)
    assert kernels.metrics.rows_compiled >= 0.97 * len(rows)
    kernels.check(function, [], [row for odd in awkward for row in [*rows[:8], odd]] or rows)


ZONES = pytest.mark.parametrize("zone", [LONDON, HOWE, INDIA, None] if IS_LONG else [LONDON, None], ids=str)


@ZONES
@each(
    lambda t: (
        (t.year, t.hour, t.microsecond, t.date(), t.weekday(), t.fold, t.timestamp(), t.utcoffset(), t.dst()),
        (t.astimezone(NEW_YORK), t.astimezone(UTC).hour, t.astimezone(ZoneInfo("Asia/Tokyo")), t - SINCE),
        (t >= SINCE, t == SINCE, t == t.astimezone(LONDON), t != t.astimezone(UTC), t.tzinfo is None),
    ),
    lambda t: (t + GRACE, t - timedelta(hours=1), t + GRACE - t, t < t + timedelta(minutes=30), t.time()),
    lambda t: (t.replace(minute=30, second=0), t.replace(tzinfo=None), t.replace(day=1, tzinfo=NEW_YORK)),
    lambda t: (str(t), t.isoformat(timespec="milliseconds"), f"{t:%F %I%p %z %Z %j %U %W %G-%V-%u %y %w %%}"),
)
def test_zoned_times(kernels, function, zone):
    check(kernels, function, in_zone(zone, ORDINARY), in_zone(zone, AWKWARD))


CITIES = {f"city {n}": ZoneInfo(f"Etc/GMT+{n}") for n in range(2)} | {"London": LONDON, "Howe": HOWE}
KEYS = {city: zone.key for city, zone in CITIES.items()}


@pytest.mark.parametrize(
    "zone_of", [lambda city: CITIES[city], lambda city: ZoneInfo(KEYS[city])], ids=["held", "named"]
)
def test_zones_that_differ_from_row_to_row(kernels, zone_of):
    def local(row):
        zone, here = zone_of(row[1]), row[0].astimezone(LONDON)
        t = row[0].astimezone(zone)
        later = t + timedelta(hours=1)
        return (
            t.hour,
            t.fold,
            str(later),
            later - t,
            t - here,
            t == here,
            t < here,
            row[0].replace(tzinfo=zone) - row[0],
        )

    rows, awkward = ([(t, rng.choice(list(KEYS))) for t in moments] for moments in (ORDINARY, AWKWARD * 3))
    check(kernels, local, rows, awkward)


def test_a_key_that_names_no_zone_raises(kernels):
    kernels.check(
        lambda key: SINCE.astimezone(ZoneInfo(key)).hour, ["UTC"] * 20, ["Mars/Olympus", "", "../x"]
    )


def test_folds_and_gaps(kernels):
    walls = [(t.month, t.day, t.hour, t.minute, fold) for t in AWKWARD for fold in (0, 1)]
    rows = [(t.month, 1, t.hour, t.minute, 0) for t in ORDINARY]
    check(kernels, lambda f: datetime(2024, *f[:4], tzinfo=LONDON, fold=f[4]).astimezone(UTC), rows, walls)


@pytest.mark.parametrize("local", ["UTC", "America/New_York"])
def test_timestamps(kernels, monkeypatch, local):
    def convert(seconds):
        moment = datetime.fromtimestamp(seconds)
        zoned = datetime.fromtimestamp(seconds, tz=HOWE), datetime.fromtimestamp(seconds, UTC)
        return moment, moment.timestamp(), moment.astimezone(LONDON), date.fromtimestamp(seconds), zoned

    with monkeypatch.context() as patch:
        patch.setenv("TZ", local)
        clock.tzset()
        seconds = [rng.uniform(-1e9, 4e9) for _ in range(ROWS)] + [n / 2e6 for n in range(-9, 9)]
        check(kernels, convert, seconds, [*(t.timestamp() for t in AWKWARD), 1e18, float("nan")])
    clock.tzset()


def parsed(text):
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        return None


def test_iso_text(kernels):
    forms = ["%FT%T%z", "%F %T.%fZ", "%FT%H:%M", "%F %T,%f123", "%F", "%F %T.5-03:30", "n/a", ""]
    texts = [t.strftime(rng.choice(forms)) for t in in_zone(None, ORDINARY)]
    ends = [
        "T",
        "T24:00",
        "T10:60",
        "T10:10+24:00",
        "T10:10+01",
        "T10:10:10.",
        "T1010",
        "T10:10z",
        "T10:10Z1",
    ]
    check(
        kernels,
        parsed,
        texts,
        ["2024-W10-1", "0001-01-01T00:00+01:00", *("2024-03-05" + end for end in ends)],
    )


@each(
    lambda d: (
        d,
        -d,
        d / 7,
        d / -2,
        d * 1.5,
        -0.37 * d,
        d * 1e-30,
        divmod(d, GRACE),
        str(d),
        f"{d}",
        d < GRACE,
    ),
    lambda d: (timedelta(seconds=d.total_seconds() / 2), timedelta(d.seconds / 7, 0.25, d.microseconds / 4)),
    lambda d: sum([d, d, GRACE], timedelta()).total_seconds(),
)
def test_durations(kernels, function):
    kernels.check(
        function, SPANS, [timedelta.max, timedelta(microseconds=2**63 - 1), timedelta(microseconds=-(2**63))]
    )


@each(
    lambda t: (t, t.hour, t.microsecond, time(9) <= t < time(17, 30), t.replace(second=0), bool(t)),
    lambda t: (str(t), f"{t:%H.%M %Y}", time.fromisoformat(t.isoformat()), datetime.combine(SINCE, t, UTC)),
)
def test_times_of_day(kernels, function):
    kernels.check(function, [time(), *(t.time() for t in ORDINARY)], [time(1, fold=1), time(1, tzinfo=UTC)])


def stamps(unit, zone, moments):
    pd = pytest.importorskip("pandas")
    counts = [pd.Timestamp(t).as_unit(unit) for t in moments if t.year in range(1900, 2200)]
    return [t.tz_convert(zone) for t in counts]


@pytest.mark.parametrize(
    ("unit", "zone"), [("ns", LONDON), *[("ns", None), ("us", LONDON), ("s", INDIA)] * IS_LONG], ids=str
)
@each(
    lambda t: (
        (
            t.year,
            t.hour,
            t.date(),
            t.day_of_week,
            t.day_of_year,
            t.quarter,
            t.value,
            t.nanosecond,
            t.day_name(),
        ),
        (t + GRACE, t - GRACE < t, (t + GRACE - t).days, t == SINCE, str(t), f"{t:%F %H %z}", t.timestamp()),
    ),
    lambda t: (
        t.normalize(),
        t.floor("15min"),
        t.replace(hour=3),
        t.tz_localize(None).tz_localize("Asia/Tokyo"),
    ),
    lambda t: [(d, d.total_seconds(), d / GRACE, d // GRACE, -d * 2, d > GRACE) for d in [t - t.normalize()]],
    lambda t: (t.to_pydatetime(), t.tz_convert(NEW_YORK).hour if t.tz else None, t - t.to_pydatetime()),
)
def test_pandas_stamps(kernels, function, unit, zone):
    rows, awkward = stamps(unit, zone, ORDINARY), stamps(unit, zone, AWKWARD[:18])
    fine = [t + type(t - t)(rng.randrange(1000)) for t in rows[:12] if unit == "ns"]
    check(kernels, function, rows, awkward + fine)


def test_pandas_constants(kernels):
    pd = pytest.importorskip("pandas")
    rows = stamps("ns", None, ORDINARY)
    check(
        kernels,
        lambda t: (t >= pd.Timestamp("2020-01-01"), t + pd.Timedelta(days=1), t - pd.to_timedelta("2h")),
        rows,
    )


KINDS = [
    pa.timestamp(unit, zone)
    for unit in ("ms", "ns")
    for zone in ["Europe/London", *["UTC", "+05:30"] * IS_LONG]
]
KINDS += [pa.timestamp("ns"), pa.duration("s"), pa.duration("ns"), pa.time64("us")]


@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_tables_and_keys(kernels, kind):
    if kind.unit == "ns":
        pytest.importorskip("pandas")
    per_second = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}[kind.unit]
    seconds = [int(t.timestamp()) for t in rng.choices(ORDINARY[:20] + AWKWARD[:-1], k=300)]
    counts = [(s % 86400 if pa.types.is_time(kind) else s) * per_second + (s % 7 == 0) for s in seconds]
    table = pa.table({"at": pa.array(counts, pa.int64()).cast(kind), "n": range(len(counts))})
    rows = kernels.sc.fromArrow(table, 1)
    assert rows.toArrow() == table
    keys = table["at"].to_pylist()
    assert repr(rows.keys().collect()) == repr(keys)
    check_keys(kernels, rows.map(lambda r: (r.at, r.n)), keys)


def test_times_with_their_own_offsets_are_keys(kernels):
    keys = in_zone(None, rng.choices(ORDINARY[:30], k=300))
    check_keys(kernels, kernels.sc.parallelize([(key, n) for n, key in enumerate(keys)], 1), keys)


def check_keys(kernels, rdd, keys):
    pairs, counts = [(key, n) for n, key in enumerate(keys)], Counter(keys)
    found = kernels.run(rdd.mapValues(lambda _: 1).reduceByKey(add, 3).collect)
    assert sorted(map(repr, found)) == sorted(map(repr, counts.items()))
    assert kernels.metrics.rows_compiled
    assert dict(rdd.groupByKey(3).mapValues(len).collect()) == counts
    assert repr(rdd.sortByKey(numPartitions=3).collect()) == repr(sorted(pairs))
    assert rdd.join(rdd, 3).count() == sum(count * count for count in counts.values())
    for number, part in enumerate(rdd.partitionBy(7).glom().collect()):
        assert {portable_hash(key) % 7 for key, _ in part} <= {number}


def test_zoned_times_are_looked_up(kernels):
    rows = in_zone(LONDON, ORDINARY)
    places = {moment: place for place, moment in enumerate(rows[::2])}
    check(kernels, lambda t: places.get(t), rows, in_zone(LONDON, AWKWARD))
