"""The rules for dates, datetimes and timedeltas, against CPython."""

import datetime as module
import locale
import random
from datetime import UTC, date, datetime, timedelta

import pytest

from colspark.core.errors import JobFailed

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


def test_fields_without_leading_zeros(kernels):
    texts = [f"{t.month}/{t.day}/{t.year} {t.hour}:{t.minute}:{t.second}" for t in MOMENTS]
    odd = ["", "1", "0/1/2020 1:1:1", "1/1/20 1:1:1", "1/1/2020 1:1:", "1/1/2020 1:1:111", "1/ 1/2020  1:1:1"]
    kernels.check(lambda s: datetime.strptime(s, "%m/%d/%Y %H:%M:%S"), texts, [*odd, "1/1٣/2020 1:1:1"])
    run_together = [f"2020{n}" for n in range(10, 1300, 7)]
    kernels.check(lambda s: datetime.strptime(s, "%Y%m%d"), ["2020111"], run_together)


def test_names_of_months_and_days(kernels):
    kernels.check(lambda t: (t.strftime("%A"), f"{t.date():%a, %d %b (%B) %Y}"), MOMENTS, ODD_MOMENTS)
    texts = [*(moment.strftime("%d/%b/%Y:%H") for moment in MOMENTS), "1/May/2020:3"]
    odd = ["01/JAN/2020:00", "01/anF/2020:00", "01/Foo/2020:00", "01/June/2020:0", "1/Ja", "31/Feb/2020:00"]
    kernels.check(lambda s: datetime.strptime(s, "%d/%b/%Y:%H"), texts, odd)


def test_names_are_not_compiled_in_another_locale(kernels, monkeypatch):
    def name(day):
        return day.strftime("%B")

    kernels.check(name, DAYS)
    monkeypatch.setattr(locale, "setlocale", lambda *_: "fr_FR.UTF-8")
    with pytest.raises(JobFailed, match="in a locale"):
        kernels.sc.parallelize(DAYS, 1).map(name).collect()


def test_iso_weeks(kernels):
    def weeks(day):
        year, week, weekday = found = day.isocalendar()
        return year, week, weekday, found[1], found[:2], found.year, found.week

    new_years = [date(year, 1, 1) + timedelta(days) for year in range(1990, 2020) for days in range(-4, 5)]
    kernels.check(weeks, DAYS + new_years, ODD_DAYS)
    kernels.check(weeks, MOMENTS, ODD_MOMENTS)
