"""A group that is only ranked is thinned before its shuffle, and gives what the whole group gives."""

import heapq
import random
from collections import defaultdict
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal
from operator import itemgetter

import pytest

from colspark import SparkContext
from colspark.plan import pruning

RANKED = [
    lambda xs: max(xs),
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
    for function in max, min, len:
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
