"""Functions of a whole partition: dropping a header, and what must stay in memory between batches."""

import functools
import itertools
from itertools import islice

import pytest

from colspark import SparkConf, SparkContext
from colspark.core.errors import JobFailed

from .conftest import Kernels, outcome

# Several batches in each of two partitions. The greatest comes first, so it has to outlast them all.
LINES = ["zzzz", *(f"w{i},{i % 7}" for i in range(599_999))]


@pytest.fixture(scope="module")
def cramped():
    """As `kernels`, with too little memory for a partition of `LINES`."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COLSPARK_CHECK_BOUNDS", "1")
        conf = SparkConf().setMaster("local[1]").set("colspark.compile", "require")
        with SparkContext(conf=conf.set("colspark.memory", "4m")) as sc:
            yield Kernels(sc)


def by_cpython(function, rdd):
    return [row for i, rows in enumerate(rdd.glom().collect()) for row in function(i, iter(rows))]


def skips_then_returns(index, rows):
    if index == 0:
        next(rows)
    return rows


def skips_then_loops(index, rows):
    if not index:
        _header = next(rows, None)
    for row in rows:
        yield row.upper()


def skips_several(index, rows):
    for _ in range(0 if index else 3):
        next(rows, None)
    yield from rows


def rebinds(index, rows):
    if index < 1:
        rows = islice(rows, 2, None)
    for row in rows:
        yield index, row


def labels_by_header(index, rows):
    header = next(rows, "")
    for row in rows:
        yield header.upper(), row


def skips_after_reading(index, rows):
    for row in rows:
        loud = row.upper()
        next(rows, None)
        yield row, loud


STREAMING = [
    lambda i, it: itertools.islice(it, 1, None) if i == 0 else it,
    lambda i, it: it if i > 0 else islice(it, 1, None),
    lambda i, it: islice(it, 1 if i == 0 else 0, None),
    lambda i, it: (row for n, row in enumerate(it) if i or n),
    skips_then_returns,
    skips_then_loops,
    skips_several,
    rebinds,
]
HOLDING = [
    lambda i, it: iter(list(it)[1:]) if i == 0 else it,
    lambda i, it: list(it)[1:] if i == 0 else it,
    lambda i, it: [max(map(str.upper, it), default="")],
    lambda i, it: [functools.reduce(lambda a, b: max(a, b.upper()), it, "")],
    lambda i, it: itertools.pairwise(row.upper() for row in it),
    labels_by_header,
    skips_after_reading,
]


@pytest.mark.parametrize("function", STREAMING)
def test_dropping_a_header_streams_with_the_steps_after_it(cramped, function):
    lines = cramped.sc.parallelize(LINES, 2)
    result = cramped.run(lines.mapPartitionsWithIndex(function).map(lambda row: row * 2).collect)
    assert (cramped.metrics.rows_compiled, cramped.metrics.rows_interpreted) == (len(LINES), 0)
    assert result == [row * 2 for row in by_cpython(function, lines)]


@pytest.mark.parametrize("function", HOLDING)
def test_rows_that_are_kept_are_left_to_cpython_when_they_do_not_fit(cramped, function):
    lines = cramped.sc.parallelize(LINES[:300_000], 1)
    result = cramped.run(lines.mapPartitionsWithIndex(function).collect)
    assert cramped.metrics.rows_interpreted == 300_000
    assert result == by_cpython(function, lines)


@pytest.mark.parametrize("function", STREAMING + HOLDING)
@pytest.mark.parametrize("count", [0, 1, 3, 50])
def test_short_and_empty_partitions(cramped, function, count):
    lines = cramped.sc.parallelize(LINES[:count], 3)
    # A StopIteration that escapes a task is reported as a RuntimeError.
    expected = outcome(lambda: by_cpython(function, lines))
    result = outcome(lambda: cramped.run(lines.mapPartitionsWithIndex(function).collect))
    assert result in ((expected, RuntimeError) if expected is StopIteration else (expected,))
    assert count < 50 or cramped.metrics.rows_compiled == count


def test_a_row_that_steps_aside_after_the_header_replays_the_partition(cramped):
    numbers = cramped.sc.parallelize([7, 1, 2**62, 3, 4, 2**62, 5, 6], 2)
    result = numbers.mapPartitionsWithIndex(STREAMING[0]).map(lambda x: x * 4).collect()
    assert result == [4, 2**64, 12, 16, 2**64, 20, 24]


def test_what_only_the_first_partition_does_must_compile_too(cramped):
    with pytest.raises(JobFailed, match="hash"):
        cramped.sc.range(9).mapPartitionsWithIndex(lambda i, it: it if i else map(hash, it)).collect()
