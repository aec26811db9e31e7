"""The pieces of a line, made into arguments, records and dicts."""

import collections
import operator
from datetime import date, datetime

import numpy as np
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
    with pytest.raises(JobFailed, match="also makes a `dict`"):
        kernels.sc.parallelize(LINES, 1).map(function).collect()


WIDTH = 2


def lengthened(line):
    numbers = [int(piece) for piece in line.split("-")[:2]]
    if line.startswith("1-"):
        numbers.append(0)
    return tuple(numbers)


@pytest.mark.parametrize(
    "function",
    [
        lambda line: tuple(line.split("-")[:2]),
        lambda line: (
            tuple(line.split("-")[-2:]),
            tuple(line.split("-")[1:3]),
            tuple(line.split("-")[-3:-1]),
        ),
        lambda line: tuple(int(piece) for piece in line.split("-")[:WIDTH]),
        lambda line: tuple([piece or None for piece in line.split("-")[:3]]),  # noqa: C409
        lambda line: tuple(sorted(map(int, reversed(line.split("-")[:3])))),
        lambda line: tuple(zip("ab", enumerate(line.split("-")[:2]), strict=False)),
        lambda line: tuple(line[i] for i in range(1, 4)),
        lambda line: (lambda ws: [tuple(ws[i : i + WIDTH]) for i in range(len(ws) - 1)])(line.split("-")),
        lambda line: {("2020", "01"): 1, ("1999", "12"): 2}.get(tuple(line.split("-")[:2])),
        lambda line: "%s/%s" % tuple(line.split("-")[:2]),  # noqa: UP031
        lambda line: np.array([float(piece) for piece in line.split("-")[1:3]]),
        lambda line: np.asarray(list(map(int, line.split("-")[:3])), dtype=float),
        lambda line: max(*map(int, line.split("-")[:3])),
        lambda line: "{}/{:>3}".format(*line.split("-")),
        lambda line: "{2}{to}{0}".format(*map(int, line.split("-")), to=":"),
    ],
)
def test_an_evident_number_of_items(kernels, function):
    kernels.check(function, LINES, RAGGED)


@pytest.mark.parametrize(
    "function",
    [
        lambda line: tuple(line.split("-")),
        lambda line: tuple(line.split("-")[1:]),
        lambda line: tuple(piece for piece in line.split("-")[:2] if piece),
        lambda line: tuple([piece for piece in line.split("-")[:2] if piece]),  # noqa: C409
        lambda line: tuple(c for piece in line.split("-")[:2] for c in piece),
        lengthened,
    ],
)
def test_no_other_number_is_guessed(kernels, function):
    kernels.check(function, [*LINES, "2020-1-2-3", "1-2-3-4-5-6-7-8"])


@pytest.mark.parametrize(
    "add",
    [
        lambda a, b: tuple(x + y for x, y in zip(a, b, strict=True)),
        lambda a, b: tuple(map(operator.add, a, b)),
        lambda a, b: tuple(map(sum, zip(a, b, strict=False))),
    ],
)
def test_adding_tuples_field_by_field(kernels, add):
    rows = kernels.sc.parallelize([(f"{n % 2}-a-{n}", (n / 2, 1)) for n in range(100)], 1)
    totals = rows.map(lambda row: (tuple(row[0].split("-")[:2]), row[1])).reduceByKey(add)
    assert (
        repr(sorted(kernels.run(totals.collect)))
        == "[(('0', 'a'), (1225.0, 50)), (('1', 'a'), (1250.0, 50))]"
    )
    assert kernels.metrics.rows_compiled >= 100


def test_a_faulty_template_fails_where_cpython_does(kernels):
    def fill(line):
        try:
            return "{}{}{".format(*line.split("-"))  # noqa: F521
        except IndexError:
            return "too few"
        except ValueError:
            return "faulty"

    kernels.check(fill, [], ["a", "a-b"])
