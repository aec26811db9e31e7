"""A join's large side leaves out the rows that its small side cannot match, and the answer stays the same."""

import random
from collections import Counter, defaultdict
from decimal import Decimal

import numpy as np
import pytest

from colspark import SparkConf, SparkContext
from colspark.api.rdd import shuffles
from colspark.keys.filter import HashFilter

KEYS = {
    "ids": lambda i: i - 20,
    "spread": lambda i: i * 2**52 + 1,
    "text": lambda i: f"user-{i}@example.org" if i % 7 else None,
    "pairs": lambda i: (i % 10, f"é{i // 10}"),
}


@pytest.fixture(scope="module")
def sc():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COLSPARK_CHECK_BOUNDS", "1")
        patch.setattr(shuffles, "LARGE_SIDE_ROWS", 1000)
        with SparkContext(conf=SparkConf().setMaster("local[2]")) as sc:
            yield sc


def joined(left, right, keeps_left, keeps_right):
    values = defaultdict(lambda: ([], []))
    for side, rows in enumerate((left, right)):
        for key, value in rows:
            values[key][side].append(value)
    return Counter(
        (key, (a, b))
        for key, (ours, theirs) in values.items()
        for a in ours or [None] * keeps_right
        for b in theirs or [None] * keeps_left
    )


def sides(key):
    rng = random.Random(1)
    return [(key(rng.randrange(500)), f"row {i}") for i in range(12_000)], [
        (key(i * 11), i) for i in range(60)
    ]


@pytest.mark.parametrize("key", KEYS.values(), ids=KEYS)
def test_rows_that_match_nothing_are_not_written(sc, measured, key):
    large, small = sides(key)
    rows, metrics = measured(sc, sc.parallelize(large, 2).join(sc.parallelize(small, 3)).collect)
    assert Counter(rows) == joined(large, small, False, False)
    assert metrics.shuffle_write_rows < len(large) / 3


@pytest.mark.parametrize("is_large_left", [True, False])
@pytest.mark.parametrize(
    ("method", "keeps"),
    [("leftOuterJoin", (True, False)), ("rightOuterJoin", (False, True)), ("fullOuterJoin", (True, True))],
)
def test_outer_joins_keep_their_unmatched_rows(sc, method, keeps, is_large_left):
    left, right = sides(KEYS["ids"])[:: 1 if is_large_left else -1]
    rows = getattr(sc.parallelize(left, 2), method)(sc.parallelize(right, 2)).collect()
    assert Counter(rows) == joined(left, right, *keeps)


def test_subtracting_either_side(sc):
    for left, right in (both := sides(KEYS["ids"])), both[::-1]:
        rows = sc.parallelize(left, 2).subtractByKey(sc.parallelize(right, 2)).collect()
        taken = {key for key, _ in right}
        assert sorted(rows) == sorted(row for row in left if row[0] not in taken)


@pytest.mark.parametrize("keys", [[], [3.0, True, -1.0, float("nan")], [Decimal(7), np.int64(8), 2**70]])
def test_equal_keys_of_other_types_still_meet(sc, keys):
    large, small = [(i % 100 - 2, i) for i in range(12_000)], [(key, "small") for key in keys]
    rows = sc.parallelize(large, 2).join(sc.parallelize(small, 2)).collect()
    assert Counter(rows) == joined(large, small, False, False)


@pytest.mark.parametrize("low, high", [(-50, 50_000), (-(2**63), 2**63 - 1), (2**63 - 999, 2**63 - 1)])
def test_a_filter_passes_all_its_hashes_and_few_others(low, high):
    rng = np.random.default_rng(2)
    own = rng.integers(low, high, 700, endpoint=True)
    tried = np.concatenate([rng.integers(low, high, 9000), own, own + 2**40, [-(2**63), 0, 2**63 - 1]])
    passed, members = HashFilter(own).rows_of(tried), np.flatnonzero(np.isin(tried, own))
    assert set(members) <= set(passed) and len(passed) < len(members) + 10
