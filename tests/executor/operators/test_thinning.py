"""A group that is only ranked or counted is thinned before its shuffle, and gives what all of it gives."""

import heapq
import random
from collections import defaultdict
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal
from operator import itemgetter
from types import SimpleNamespace

import numpy as np
import pytest

from colspark import SparkContext
from colspark.plan import pruning
from colspark.plan.needs import EVERYTHING
from colspark.runtime.groups import counting
from colspark.scheduler.map_outputs import MapOutputTracker, ShuffleStatus
from colspark.shuffle import MapOutput

RANKED = [
    lambda xs: max(list(xs)),
    lambda xs: (min(xs), sorted(xs, reverse=True)[1:3]),
    lambda xs: sorted(xs, key=lambda x: (-x[0], x[1]))[-4:-1],
    lambda xs: heapq.nlargest(3, xs, key=itemgetter(0)),
    lambda xs: sorted(xs, key=lambda x: x[1])[0],
]
READ_WHOLE = [
    lambda xs: (max(xs), len(xs)),
    lambda xs: sorted(xs)[1:-1][:2],
    lambda xs: sorted(xs)[len(xs) // 2],
    lambda xs: sorted(xs)[:4:2],
    lambda xs: max(xs, key=lambda x: x[0] % 7),
    lambda xs: (lambda max: max(xs))(len),
]


@pytest.fixture(scope="module")
def sc():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COLSPARK_CHECK_BOUNDS", "1")
        patch.setattr(pruning, "FEWEST_ROWS", 1000)
        with SparkContext("local[2]") as sc:
            yield sc


def pairs(key=int):
    rng = random.Random(5)
    return [(key(rng.randrange(40)), (rng.randrange(60), f"{rng.random():.4f}")) for _ in range(12_000)]


def collected(rdd):
    """Groups are thinned only for a job that does not show their order."""
    return rdd.top(100, key=itemgetter(0))


def expected(rows, function):
    groups = defaultdict(list)
    for key, value in rows:
        groups[key].append(value)
    return repr(sorted((key, function(values)) for key, values in groups.items()))


@pytest.mark.parametrize(
    ("function", "key"), [*((f, int) for f in RANKED + READ_WHOLE), (RANKED[3], str), (RANKED[0], float)]
)
def test_only_groups_that_are_just_ranked_are_thinned(sc, measured, function, key):
    rows = pairs(key)
    found, metrics = measured(sc, lambda: collected(sc.parallelize(rows, 2).groupByKey().mapValues(function)))
    assert repr(sorted(found)) == expected(rows, function)
    assert (metrics.shuffle_write_rows < len(rows) / 4) == (function in RANKED)


def test_a_later_job_gets_whole_groups(sc):
    groups = sc.parallelize(pairs(), 2).groupByKey()
    for function in len, max, min, list:
        assert repr(sorted(collected(groups.mapValues(function)))) == expected(pairs(), function)


def test_ranked_groups_come_in_the_order_of_their_keys(sc):
    groups = sc.parallelize(pairs(), 2).groupByKey()
    assert [key for key, _ in groups.mapValues(RANKED[0]).collect()] == groups.keys().collect()


@pytest.mark.parametrize(
    "forms",
    [
        (-0.0, 0.0),
        ((1, -0.0), (1, 0.0)),
        (Decimal("1.0"), Decimal("1.00")),
        (datetime(2020, 1, 1, 1, tzinfo=timezone(timedelta(hours=1))), datetime(2020, 1, 1, tzinfo=UTC)),
    ],
)
def test_a_group_keeps_the_first_of_its_equal_keys(sc, forms):
    rows = [(forms[i % 2], i) for i in range(12_000)]
    assert repr(collected(sc.parallelize(rows, 2).groupByKey().mapValues(RANKED[0]))) == expected(rows, max)


@pytest.mark.parametrize("odd", [float("nan"), 10**30])
def test_one_odd_value_brings_back_the_rows_of_every_map(sc, odd):
    def best(xs):
        return sorted(xs, reverse=True)[:3]

    rows = [(key, float(text)) for key, (_, text) in pairs()]
    rows[7000::400] = [(key, odd) for key, _ in rows[7000::400]]
    assert repr(sorted(collected(sc.parallelize(rows, 2).groupByKey().mapValues(best)))) == expected(
        rows, best
    )


def test_a_field_that_is_only_sorted_is_carried(sc):
    rows = sc.parallelize([(i, [2, 1], 0, 0) for i in range(12_000)], 2).repartition(2)
    assert rows.map(lambda r: (r[0], sorted(r[1]))).keys().sum() == sum(range(12_000))


COUNTED = [len, sum, lambda xs: (len(xs), sum(xs) / len(xs)), lambda xs: len(list(xs)) + sum(list(xs))]
NOT_COUNTED = [
    lambda xs: len(set(xs)),
    lambda xs: len(sorted(xs)),
    lambda xs: sum(xs, 0.5),
    lambda xs: list(xs)[1],
]


@pytest.mark.parametrize(
    ("function", "key"), [*((f, int) for f in COUNTED + NOT_COUNTED), (len, str), (sum, float)]
)
def test_only_groups_that_are_just_counted_or_added_are_combined(sc, measured, function, key):
    rows = [(k, n - 20) for k, (n, _) in pairs(key)]
    found, metrics = measured(sc, lambda: collected(sc.parallelize(rows, 2).groupByKey().mapValues(function)))
    assert repr(sorted(found)) == expected(rows, function)
    assert metrics.shuffle_write_rows == (80 if function in COUNTED else len(rows))


@pytest.mark.parametrize("odd", [0.1, True, 2**62, 10**30])
@pytest.mark.parametrize("start", [0, 7000])
def test_sums_of_anything_but_small_ints_are_of_whole_groups(sc, odd, start):
    rows = [(key, n) for key, (n, _) in pairs()]
    rows[start::7] = [(key, odd) for key, _ in rows[start::7]]
    assert repr(sorted(collected(sc.parallelize(rows, 2).groupByKey().mapValues(sum)))) == expected(rows, sum)


def test_floats_after_a_join_are_shuffled_once(sc, measured):
    wide = sc.parallelize([(n % 9, (n, n / 3, "a", "b")) for n in range(3000)], 2)
    floats = wide.join(sc.parallelize([(n, n) for n in range(9)])).mapValues(lambda v: v[0][1])
    groups = floats.map(lambda kv: (kv[0] % 3, kv[1])).groupByKey()
    total, metrics = measured(sc, groups.mapValues(sum).values().sum)
    assert total == pytest.approx(sum(range(3000)) / 3)
    assert metrics.shuffle_write_rows == 2 * 3000 + 9


@pytest.mark.parametrize("few", [0, 6000])
def test_keys_that_seldom_repeat_are_not_counted(sc, measured, few):
    rows = [(n % 3 if n < few else n, n) for n in range(12_000)]
    found, metrics = measured(sc, sc.parallelize(rows, 2).groupByKey().mapValues(len).values().max)
    assert found == (2000 if few else 1)
    # The map that did count is written again.
    assert metrics.shuffle_write_rows > 12_000 if few else metrics.shuffle_write_rows == 12_000


def test_counts_from_several_chunks_with_keys_of_several_types(sc, monkeypatch):
    monkeypatch.setattr(counting, "MOST_VALUES", 100)
    parts = [[(n % 4000, n) for n in range(start, start + 3000)] for start in range(0, 12_000, 3000)]
    for extra in [], [(float(n), 1) for n in range(50)]:
        rows = sc.union([sc.parallelize(part, 1) for part in [*parts, extra]]).coalesce(2)
        found = rows.groupByKey().mapValues(COUNTED[2]).top(5000, key=itemgetter(0))
        assert repr(sorted(found)) == expected([row for part in [*parts, extra] for row in part], COUNTED[2])


def test_a_map_that_runs_again_whole_brings_back_the_others():
    shuffle = ShuffleStatus(0, 0, "", 2)
    tracker, one = MapOutputTracker(), np.ones(1, np.int64)
    tracker.shuffles[0] = shuffle
    tracker.add(shuffle, 0, MapOutput("e", 0, one, one, is_pruned=True, is_counted=True))
    tracker.add(shuffle, 1, MapOutput("e", 1, one, one))
    tracker.drop_stale(SimpleNamespace(shuffle_id=0, small_side=None))
    assert (shuffle.missing(), shuffle.needs) == ([0], EVERYTHING)


@pytest.mark.parametrize(
    ("first", "then"),
    [
        (len, list),
        (len, lambda xs: sum(list(xs))),
        (sum, lambda xs: list(xs)[1]),
        (max, list),
        (max, sorted),
        (max, lambda xs: len(sorted(xs))),
    ],
)
def test_a_list_that_is_made_after_a_filter_has_the_whole_group(sc, first, then):
    rows = [(key, n) for key, (n, _) in pairs()]
    groups = sc.parallelize(rows, 2).groupByKey().filter(lambda kv: first(kv[1]) > 0)
    assert repr(sorted(collected(groups.mapValues(then)))) == expected(rows, then)
