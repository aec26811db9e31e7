"""Kernels go on after a step that does not compile, but only where no step could tell."""

import decimal
import functools
import random
import threading
import zlib
from collections import Counter, namedtuple
from operator import add

import numpy as np
import pytest

from colspark import JobFailed, SparkConf, SparkContext

ROWS = 2000
Point = namedtuple("Point", "x tags")


@pytest.fixture(scope="module")
def sc():
    with SparkContext("local[1]", conf=SparkConf().set("colspark.compile", "always")) as context:
        yield context


def uncompiled(x):
    return zlib.adler32(b"") * x


def with_effects(x):
    return x if threading.current_thread() else None


def digits(n):
    count = 0
    while n:
        n, count = n // 10, count + 1
    return count


def ran(metrics):
    """How each step ran: whether kernels and CPython had any of its rows."""
    steps = sorted(metrics.steps.items())
    return [
        (step.name, step.rows_compiled > 0, step.rows_interpreted > 0)
        for (node, _), step in steps
        if node >= 0
    ]


@pytest.mark.parametrize("first", [uncompiled, with_effects])
@pytest.mark.parametrize(
    ("make", "read"),
    [
        (lambda x: x, lambda x: x + 1),
        (lambda x: None if x % 500 == 0 else (str(x), x / 2), lambda p: len(p[0]) + p[1] if p else 0),
        (lambda x: [x] * (x % 3 + 1), sum),
        (lambda x: {"n": x, "at": Point(x, [1.5])}, lambda d: d["n"] + d["at"].tags[0]),
        (lambda x: np.arange(3.0) * x, lambda v: float(v.sum())),
        (lambda x: 2**70 if x == 700 else x, lambda x: x % 7),
    ],
)
def test_a_later_step_compiles(sc, measured, first, make, read):
    rdd = sc.range(1, ROWS, numSlices=1).map(lambda x: make(first(x))).map(read)
    found, metrics = measured(sc, rdd.collect)
    assert repr(found) == repr([read(make(x)) for x in range(1, ROWS)])
    assert metrics.rows_compiled >= ROWS - 2
    assert "back to columns" in rdd.explain().partition("When it last ran")[2]


ENDINGS = {
    "collect": (lambda rows: rows.collect(), list),
    "count": (lambda rows: rows.count(), len),
    "sum": (lambda rows: rows.sum(), sum),
    "reduce": (
        lambda rows: rows.reduce(lambda a, b: a / 2 + b),
        functools.partial(functools.reduce, lambda a, b: a / 2 + b),
    ),
    "top": (
        lambda rows: rows.top(3, key=lambda x: x % 1000),
        lambda xs: sorted(xs, key=lambda x: -(x % 1000))[:3],
    ),
    "by key": (
        lambda rows: rows.map(lambda x: (x % 3, 1)).reduceByKey(add).collectAsMap(),
        lambda xs: dict(Counter(x % 3 for x in xs)),
    ),
    "flat by key": (
        lambda rows: rows.flatMap(lambda x: [(0, x), (1, 1)]).reduceByKey(add).collectAsMap(),
        lambda xs: {0: sum(xs), 1: len(xs)},
    ),
}


@pytest.mark.parametrize("first", [uncompiled, with_effects])
@pytest.mark.parametrize("ending", ENDINGS)
def test_the_worker_finishes_from_a_row_that_is_not_plain_data(sc, measured, first, ending):
    calls = sc.accumulator(0)

    def pair(x):
        calls.add(1)
        return first(x), (y for y in ()) if x == 1500 else ""

    action, expected = ENDINGS[ending]
    rows = sc.range(ROWS, numSlices=1).map(pair).map(lambda p: p[0] * 3)
    found, metrics = measured(sc, lambda: action(rows))
    assert (found, calls.value) == (expected([x * 3 for x in range(ROWS)]), ROWS)
    assert ran(metrics)[1] == ("map", True, True)


def one_list(rows):
    held = []
    for row in rows:
        held[:] = uncompiled(row), 1
        yield held


def test_a_row_counts_as_it_was_when_it_was_yielded(sc, measured):
    found, metrics = measured(sc, sc.range(ROWS, numSlices=1).mapPartitions(one_list).map(sum).collect)
    assert (found, metrics.rows_compiled) == (list(range(1, ROWS + 1)), ROWS)


def test_a_list_among_numbers_is_not_read_late(sc, measured):
    def later_lists(rows):
        yield from ((uncompiled(x), 0) for x in range(1000))
        yield from one_list(rows)

    rdd = sc.range(5, numSlices=1).mapPartitions(later_lists).map(lambda row: row[0])
    found, metrics = measured(sc, rdd.collect)
    assert (found, metrics.rows_compiled) == ([*range(1000), *range(5)], 1000)


def test_steps_that_could_tell_a_copy_stay_in_the_worker(sc):
    def one_dict(rows):
        held = {"n": 0}
        return (held for row in rows if uncompiled(1))

    def count(d):
        d["n"] += 1
        return d["n"]

    assert sc.range(5, numSlices=1).mapPartitions(one_dict).map(count).collect() == [1, 2, 3, 4, 5]
    last = sc.range(5, numSlices=1).mapPartitions(one_list).keyBy(len).reduceByKey(lambda a, b: a)
    assert last.collect() == [(2, [4, 1])]


def test_steps_that_share_state_take_turns(sc):
    seen, latest = [0], 0

    def note(x):
        nonlocal latest
        seen[0] = latest = uncompiled(x)
        return x

    rows = sc.range(5, numSlices=1)
    assert rows.map(note).map(lambda _: seen[0]).collect() == [0, 1, 2, 3, 4]
    # As in PySpark, pickling gives each function its own copy of a variable that it closes over.
    assert rows.map(note).map(lambda _: latest).collect() == [0] * 5
    assert rows.filter(note).map(lambda _: seen[0]).collect() == [1, 2, 3, 4]
    assert rows.map(lambda x: x + seen[0]).map(note).collect() == [0, 1, 3, 6, 10]


def test_a_seed_reaches_the_next_step(sc):
    drawn = sc.range(3, numSlices=1).map(lambda x: random.seed(x)).map(lambda _: random.random())
    assert drawn.collect() == [random.Random(x).random() for x in range(3)]


def test_a_generator_state_reaches_the_next_step(sc):
    states = sc.range(3, numSlices=1).map(lambda x: random.setstate(random.Random(x).getstate()))
    assert states.map(lambda _: random.random()).collect() == [random.Random(x).random() for x in range(3)]


def test_a_decimal_context_reaches_the_next_step(sc):
    def coarse(rows):
        with decimal.localcontext(prec=3):
            yield from map(decimal.Decimal, rows)

    def imports_it(rows):
        from decimal import Decimal, localcontext

        with localcontext(prec=3):
            yield from map(Decimal, rows)

    for function in coarse, imports_it:
        thirds = sc.range(1, 3, numSlices=1).mapPartitions(function).map(lambda d: d / 3)
        assert list(map(str, thirds.collect())) == ["0.333", "0.667"]


def test_numpys_error_state_reaches_the_next_step(sc):
    def strict(rows):
        with np.errstate(divide="raise"):
            yield from map(np.float64, rows)

    with pytest.raises(JobFailed, match="FloatingPointError"):
        sc.range(3, numSlices=1).mapPartitions(strict).map(lambda x: 1 / x).collect()


def test_a_loop_between_interpreted_steps_compiles(sc, measured):
    found, metrics = measured(
        sc, sc.range(ROWS, numSlices=1).map(uncompiled).map(digits).map(with_effects).collect
    )
    assert found == list(map(digits, range(ROWS)))
    assert [compiled for _, compiled, _ in ran(metrics)] == [False, True, False]


def test_steps_with_effects_do_not_overtake_one_another(sc, tmp_path):
    file = tmp_path / "latest"
    written = sc.range(50, numSlices=1).map(lambda x: file.write_text(str(x)))
    assert written.map(digits).map(lambda _: int(file.read_text())).collect() == list(range(50))
    kept = sc.range(50, numSlices=1).filter(lambda x: file.write_text(str(x)))
    assert kept.map(digits).map(lambda _: int(file.read_text())).collect() == list(range(50))


@pytest.mark.parametrize("step", ["map", "filter"])
@pytest.mark.parametrize(("bad", "error"), [(5, ZeroDivisionError), (1900, IndexError)])
def test_the_error_of_the_earliest_row_is_raised(sc, step, bad, error):
    rows = getattr(sc.range(1, ROWS, numSlices=1), step)(lambda x: [uncompiled(x)][x == 1000])
    with pytest.raises(JobFailed) as caught:
        rows.map(lambda x: 1 // (x - bad)).sum()
    assert type(caught.value.__cause__) is error


def test_an_uncompiled_filter_leaves_its_rows_in_columns(sc, measured):
    rows = [(i, [i]) for i in range(ROWS)] + [(1, range(2)), (2, range(3))]
    rdd = sc.parallelize(rows, 1).filter(lambda p: uncompiled(p[0]) % 2).map(lambda p: len(p[1]) + p[0])
    found, metrics = measured(sc, rdd.collect)
    assert (found, metrics.rows_compiled) == ([len(b) + a for a, b in rows if a % 2], ROWS // 2)
    assert "compiled and fused: map -> int" in rdd.explain().partition("When it last ran")[0]


def test_a_filter_that_changes_its_rows_passes_the_change_on(sc):
    rdd = sc.parallelize([(1, [1])] * 3, 1).filter(lambda p: p[1].append(uncompiled(2)) is None)
    assert rdd.map(lambda p: sum(p[1])).collect() == [3] * 3


def test_a_list_that_two_rows_share_reaches_an_interpreted_reducer_as_one(sc):
    def extend(a, b):
        a += b
        return a

    pairs = sc.range(1, 4, numSlices=1).map(lambda x: [x]).flatMap(lambda v: [(0, v), (1, v)])
    assert pairs.reduceByKey(extend).values().collect() == [[1, 2, 2, 3, 3]] * 2
