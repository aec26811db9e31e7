"""Each faster way through a kernel gives what the plain way gives."""

import functools
import random
from collections import OrderedDict
from operator import add

import pytest

from colspark.compiler.stage import programs
from colspark.compiler.stage.row_picker import RowPicker
from colspark.runtime.frame import KernelFrame
from colspark.runtime.table import backlog, entries

BIG = 2**40


@pytest.fixture
def results_of(monkeypatch):
    """`results_of(cls, name)` lists what that method returns from then on. Kernels are written anew."""
    monkeypatch.setattr(programs, "_known", OrderedDict())

    def watch(cls, name):
        method, results = getattr(cls, name), []
        monkeypatch.setattr(cls, name, lambda *arguments: results.append(method(*arguments)) or results[-1])
        return results

    return watch


def divides(r):
    """No vector instruction does that, so this filter has no sieve."""
    return r[0] < 2 and 10 // (r[0] + 1) > 5


def folded(pairs, function):
    totals = {}
    for key, value in pairs:
        totals[key] = function(totals[key], value) if key in totals else value
    return totals


@pytest.mark.parametrize("length", [1, 63, 64, 65, 256, 321, 1000])
@pytest.mark.parametrize(
    "keeps",
    [
        lambda r: 3 <= r[0] < 5 and r[1] > 0.5,
        lambda r: r[0] == 9 or not r[1] <= 0.9,
        lambda r: r[2] is not None and r[2] + 1 > 5,
        lambda r: r[0] + r[3] > 2**62,
        divides,
    ],
)
def test_the_sieve_drops_only_rows_that_the_filter_drops(kernels, results_of, keeps, length):
    rng, sieved = random.Random(length), results_of(RowPicker, "sieve")
    rows = [
        (rng.randrange(10), rng.choice([rng.random(), float("nan")]), rng.choice([None, 3, 8]), 0)
        for _ in range(length)
    ]
    rows[-1] = (7, 0.7, 8, 2**63 - 1)
    kept = kernels.run(kernels.sc.parallelize(rows, 1).filter(keeps).collect)
    assert repr(kept) == repr(list(filter(keeps, rows)))
    assert kernels.metrics.rows_compiled >= length - 1
    assert any(sieved) == (keeps is not divides)


@pytest.mark.parametrize("make_key", [lambda i: i, lambda i: f"word number {i}", lambda i: (i % 7, i / 2)])
def test_a_backlog_folds_in_order_through_overflow(kernels, monkeypatch, results_of, make_key):
    monkeypatch.setattr(entries, "CACHED_BYTES", 0)
    monkeypatch.setattr(backlog, "BACKLOG_ROWS", 100)
    folds = results_of(backlog.BacklogFolder, "fold")

    def pairs(i):
        return [(make_key(i * j % 900), 2**62 if i % 5000 == 1 else i) for j in (1, 3)]

    def merge(a, b):
        return a // 2 + b + b

    totals = kernels.sc.range(20_000, numSlices=1).flatMap(pairs).reduceByKey(merge).collectAsMap()
    assert totals == folded([pair for i in range(20_000) for pair in pairs(i)], merge)
    assert len(folds) > 100


def test_turns_of_a_backlog_reuse_scratch_memory_and_count_each_row_once(kernels, monkeypatch, results_of):
    monkeypatch.setattr(entries, "CACHED_BYTES", 0)
    monkeypatch.setattr(backlog, "TURN_BYTES", 0)
    seen, by_turns = kernels.sc.accumulator(0), results_of(KernelFrame, "call_through")

    def pairs(i):
        seen.add(1)
        count = 3000 if i % 20_000 == 7 else i // 1000 % 3
        return [(f"a rather long key {(i + j) * 7 % 30_011}", f"{i * 2**47 % 1000}") for j in range(count)]

    def merge(a, b):
        return (a + b)[-5:]

    joined = kernels.sc.range(66_000, numSlices=1).flatMap(pairs).reduceByKey(merge)
    totals, rows = kernels.run(joined.collectAsMap), seen.value
    assert totals == folded([pair for i in range(66_000) for pair in pairs(i)], merge)
    assert rows == 66_000
    assert kernels.metrics.rows_compiled > 65_000
    assert by_turns


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * x,
        lambda x: x * x % 1001,
        lambda x: x * x * 0.1,
        lambda x: x * x // 7 if x < BIG else 0.5,
    ],
)
def test_odd_rows_that_are_done_out_of_turn_end_up_in_their_places(kernels, results_of, function):
    passes = results_of(KernelFrame, "run_past")
    rows = [BIG if i % 500 == 7 else i % 1000 for i in range(300_000)]
    expected = list(map(function, rows))
    mapped = kernels.sc.parallelize(rows, 1).map(function)
    assert repr(kernels.run(mapped.collect)) == repr(expected)
    assert kernels.metrics.rows_stepped_aside <= 600
    assert sum(len(late) for _, late in passes) > kernels.metrics.rows_stepped_aside / 2 - 1
    assert repr(mapped.sum()) == repr(sum(expected))
    assert mapped.filter(lambda y: y % 2 < 1).count() == sum(y % 2 < 1 for y in expected)
    assert mapped.reduce(lambda a, b: a / 2 + b) == functools.reduce(lambda a, b: a / 2 + b, expected)
    pairs = kernels.sc.parallelize(rows, 1).map(lambda x: (x, function(x)))
    assert pairs.collect() == list(zip(rows, expected, strict=True))
    assert pairs.reduceByKey(add).collectAsMap() == folded(zip(rows, expected, strict=True), add)


def test_rows_before_an_error_are_given_though_odd_rows_wait(kernels):
    rows = [*range(1, 100), BIG, *range(1, 100), 0, 5]
    inverted = kernels.sc.parallelize(rows, 1).map(lambda x: x * x // x)
    assert inverted.zipWithUniqueId().keys().take(199) == rows[:199]


def test_overflow_counts_only_in_the_arm_that_is_taken(kernels):
    def scaled(x):
        return x * 1000 + 2**62 if x % 2 else x // 2

    kernels.check(scaled, [1, 2, -3, 2**62, -(2**63)], odd=[2**62 + 1, 2**53 + 1])
    assert kernels.metrics.rows_stepped_aside == 2


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("function", [add, lambda a, b: a + b, max, min, lambda a, b: a - b])
def test_a_state_past_64_bits_stays_exact_and_compiled_where_it_can(kernels, function, sign):
    def term(i):
        return (i * i * BIG * BIG if i % 1000 == 500 else 2**61 if i % 1000 == 700 else i) * sign

    rows, terms = kernels.sc.range(30_000, numSlices=1), list(map(term, range(30_000)))
    is_associative = function(5, 3) == function(3, 5)
    assert kernels.run(lambda: rows.map(term).reduce(function)) == functools.reduce(function, terms)
    assert (kernels.metrics.rows_compiled > 29_000) == is_associative
    totals = kernels.run(rows.map(lambda i: (i % 3, term(i))).reduceByKey(function).collect)
    assert dict(totals) == folded([(i % 3, t) for i, t in enumerate(terms)], function)
    assert (kernels.metrics.rows_compiled > 29_000) == is_associative


def test_a_long_total_turns_float_at_the_row_where_cpythons_does(kernels):
    rows = [(0, 2**62)] * 3000 + [(0, 1001)] * 3000 + [(1, 2**70), (0, 0.5)] + [(0, 1001), (1, 1)] * 3000
    pairs = kernels.sc.union([kernels.sc.parallelize(part, 1) for part in (rows[:6000], rows[6000:])])
    pairs = pairs.coalesce(1)
    assert repr(sorted(pairs.reduceByKey(add).collect())) == repr(sorted(folded(rows, add).items()))
    assert repr(pairs.values().reduce(add)) == repr(functools.reduce(add, [value for _, value in rows]))


def test_a_keys_total_starts_afresh_each_time_that_it_passes_64_bits(kernels):
    pairs = kernels.sc.range(30_000, numSlices=1).map(lambda i: (i % 2, 2**53 + i))
    totals = kernels.run(pairs.reduceByKey(add).collectAsMap)
    assert totals == folded([(i % 2, 2**53 + i) for i in range(30_000)], add)
    assert kernels.metrics.rows_compiled > 29_900


def test_squares_and_roots_have_the_last_bit_of_pow(kernels):
    rng = random.Random(3)
    # About one in a thousand has another power in the C library than the nearest float.
    rows = [rng.random() * 10 ** rng.randint(-60, 60) for _ in range(30_000)]
    ends = [0.0, -0.0, 5e-324, 1e-200, 1.0, 4.0, 1e150]
    kernels.check(
        lambda x: (x**2, (-x) ** 2.0, x**0.5), rows + ends, [-4.0, 1e200, float("inf"), float("nan")]
    )
