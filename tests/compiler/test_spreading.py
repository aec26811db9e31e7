"""The pieces of a line, made into arguments, records and dicts."""

import collections
from datetime import date, datetime

import pytest

from colspark import Row
from colspark.core.errors import JobFailed

HEADER = ["year", "month", "day"]
Day = collections.namedtuple("Day", HEADER, defaults=["1"])
DayRow = Row(*HEADER)
LINES = ["2020-01-02", "1999-12-31", "2024-02-29"]
RAGGED = ["", "2020", "2020-3", "2020-1-2-3", "2020-1-2-x", "1-2-3-4-5-6-7-8", "2021-02-29"]


def label(year, month, day="?", *, between="/"):
    return between.join([day, month, year])


def made_or_none(line):
    try:
        return Day._make(line.split("-"))
    except ValueError:
        return None


@pytest.mark.parametrize(
    "function",
    [
        lambda line: Day(*line.split("-")),
        lambda line: Day(*line.split("-")[:2], day=0),
        lambda line: DayRow(*line.split("-")),
        lambda line: date(*map(int, line.split("-"))),
        lambda line: datetime(*(int(piece) for piece in line.split("-"))),
        lambda line: label(*line.split("-"), between="."),
        lambda line: label("x", *line.split("-")[1:]),
        lambda line: (lambda a, b, c=0: (c, b, a))(*(line.split("-") if line else (1, 2))),
        made_or_none,
        lambda line: dict(zip(HEADER, line.split("-"), strict=False)),
        lambda line: dict(zip(HEADER, line.split("-"), strict=True)),
        lambda line: dict(zip(["a", "b", "a"], map(int, line.split("-")), strict=False)),
        lambda line: dict(zip(("a", "b", "c"), map(int, line.split("-")), strict=True)),
        lambda line: dict(zip(HEADER, (line, len(line)), strict=False)),
        lambda line: dict(zip(HEADER, (line, len(line)), strict=True)) if len(line) < 5 else None,
        lambda line: list(zip(HEADER, line.split("-"), "abc", strict=True)),
    ],
)
def test_pieces(kernels, function):
    kernels.check(function, LINES, RAGGED)


def test_a_changed_header_gets_no_stale_kernel(kernels):
    for header in (["a", "b"], ["b", "c"], ["a", "b", "c"]):
        kernels.check(lambda line, header=header: dict(zip(header, line.split("-"), strict=False)), LINES)


def after_the_first(line):
    pairs = zip(HEADER, line.split("-"), strict=False)
    next(pairs)
    return dict(pairs)


def twice(line):
    pairs = zip(HEADER, line.split("-"), strict=False)
    return [len(dict(pairs)) for _ in range(2)]


def and_the_rest(line):
    pairs = zip(HEADER, line.split("-"), strict=False)
    return dict(pairs), list(pairs)


@pytest.mark.parametrize("function", [after_the_first, twice, and_the_rest])
def test_a_zip_that_makes_a_dict_has_no_other_reader(kernels, function):
    with pytest.raises(JobFailed, match="also makes a dict"):
        kernels.sc.parallelize(LINES, 1).map(function).collect()
