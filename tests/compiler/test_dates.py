"""The rules for dates, datetimes and timedeltas, against CPython."""

import datetime as module
import random
from datetime import UTC, date, datetime, timedelta

import pytest

rng = random.Random(1)
START = datetime(1970, 1, 1)
MOMENTS = [START, START - timedelta(microseconds=1), datetime(2000, 2, 29, 12), datetime(1900, 3, 1)]
MOMENTS += [START + timedelta(seconds=rng.uniform(-4e9, 4e9)) for _ in range(100)]
ODD_MOMENTS = [
    datetime.min,
    datetime.max,
    datetime(999, 1, 2),
    START.replace(tzinfo=UTC),
    START.replace(fold=1),
]
DAYS, ODD_DAYS = [moment.date() for moment in MOMENTS], [date.min, date.max]
CUTOFF = date(1995, 3, 15)
GRACE = timedelta(days=3, hours=5)


def each(*functions):
    return pytest.mark.parametrize("function", functions, ids=lambda f: f"line {f.__code__.co_firstlineno}")


@each(
    lambda d: (d.year, d.month, d.day, d.weekday(), d.isoweekday(), d.toordinal(), bool(d), d.replace(day=1)),
    lambda d: (d < CUTOFF, d >= module.date(1994, 1, 1), d == START, max(d, CUTOFF), (d - CUTOFF).days),
    lambda d: (
        d + GRACE,
        d - GRACE,
        timedelta(weeks=-1, hours=d.day) + d,
        date.fromordinal(d.toordinal() + 1),
    ),
    lambda d: (str(d), f"{d}|{d:%d/%m/%Y %H}", d.strftime("%Y年%m月"), date.fromisoformat(d.isoformat())),
)
def test_dates(kernels, function):
    kernels.check(function, DAYS, ODD_DAYS)


def spans(t):
    span = t - START
    parts = span.days, span.seconds, span.microseconds, span.total_seconds(), bool(span), span > GRACE
    return (
        parts,
        span // GRACE,
        span / GRACE,
        (abs(span) % GRACE * 2 - span // 7).days,
        (-span + GRACE).seconds,
    )


@each(
    lambda t: (t.year, t.month, t.day, t.hour, t.minute, t.second, t.microsecond, t.weekday(), t.date()),
    lambda t: (
        t + GRACE,
        t - timedelta(hours=1.5),
        t.replace(minute=0, second=0),
        datetime(t.year, 1, 1, hour=6),
    ),
    lambda t: (str(t), t.isoformat(), t.strftime("%Y%m%d %H:%M:%S.%f"), datetime.fromisoformat(str(t))),
    spans,
)
def test_datetimes(kernels, function):
    kernels.check(function, MOMENTS, ODD_MOMENTS)


def test_dates_that_do_not_exist(kernels):
    odd = [
        (2023, 2, 29, 0),
        (2024, 13, 1, 0),
        (0, 1, 1, 0),
        (2024, 1, 1, 24),
        (2024, 1, 1, -1),
        (2**40, 1, 1, 0),
    ]
    kernels.check(lambda r: datetime(*r), [(2024, 2, 29, 23), (9999, 12, 31, 0)], odd)


def test_reading(kernels):
    texts = [moment.strftime("%d.%m.%Y %H:%M") for moment in MOMENTS]
    odd = [
        "1.2.2020 3:04",
        "30.02.2020 00:00",
        "01.02.2020\t00:00",
        "01-02-2020 00:00",
        "-1.02.2020 00:00",
        "",
    ]
    kernels.check(lambda s: datetime.strptime(s, "%d.%m.%Y %H:%M"), texts, odd)
    odd = ["20200102", "2020-01-02T03:04", "2020-01-02x03:04:05", "2020-01-02T03:04:05+01:00", "2020-01-02T"]
    kernels.check(lambda s: datetime.fromisoformat(s), ["2020-01-02", "2020-01-02T03:04:05"], odd)
