from collections import defaultdict
from operator import add, or_

import pytest

from colspark import SparkConf, SparkContext

ROWS = 200_000


@pytest.fixture(scope="module")
def small():
    conf = SparkConf().setMaster("local[1]").set("colspark.memory", "8m").set("colspark.compile", "require")
    with SparkContext(conf=conf) as sc:
        yield sc


@pytest.mark.parametrize("key", [lambda i: i % 3, lambda i: i % 50_000 * (i % 5 > 0)])
def test_lists_spill_and_keep_their_order(small, measured, key):
    expected = defaultdict(list)
    for i in range(ROWS):
        expected[key(i)].append(i)
    joined = small.range(0, ROWS, 1, 3).map(lambda i: (key(i), [i])).reduceByKey(add, 1)
    found, metrics = measured(small, joined.collect)
    assert dict(found) == expected
    assert metrics.spill_bytes > 0
    assert metrics.rows_interpreted == metrics.rows_stepped_aside == 0


def test_small_sets_are_united_before_the_shuffle(small, measured):
    united = small.range(0, ROWS, 1, 2).map(lambda i: (i % 10, {i % 30})).reduceByKey(or_)
    found, metrics = measured(small, united.collect)
    assert dict(found) == {key: {key, key + 10, key + 20} for key in range(10)}
    assert metrics.shuffle_write_rows == 20
