import heapq
from collections import Counter, defaultdict
from operator import add, or_

import pytest

from colspark import SparkConf, SparkContext

ROWS = 120_000


@pytest.fixture(scope="module")
def small():
    conf = SparkConf().setMaster("local[1]").set("colspark.memory", "8m").set("colspark.compile", "require")
    with SparkContext(conf=conf) as sc:
        yield sc


@pytest.mark.parametrize("key", [lambda i: i % 3, lambda i: i % 50_000 * (i % 5 > 0)])
def test_lists_spill_and_keep_their_order(small, measured, key):
    expected = defaultdict(list)
    for i in range(ROWS):
        expected[key(i)] += [i, -i]
    joined = small.range(0, ROWS, 1, 3).map(lambda i: (key(i), [i, -i])).reduceByKey(add, 1)
    found, metrics = measured(small, joined.collect)
    assert dict(found) == expected
    assert metrics.spill_bytes > 0
    assert metrics.rows_interpreted == metrics.rows_stepped_aside == 0


def test_small_sets_are_united_before_the_shuffle(small, measured):
    united = small.range(0, ROWS, 1, 2).map(lambda i: (i % 10, {i % 30})).reduceByKey(or_)
    found, metrics = measured(small, united.collect)
    assert dict(found) == {key: {key, key + 10, key + 20} for key in range(10)}
    assert metrics.shuffle_write_rows == 20


def count_words(lines):
    counts = Counter()
    for line in lines:
        counts.update(line.upper().split())
    return counts.items()


def longest_by_first_word(lines):
    best, seen = defaultdict(list), {}
    for line in lines:
        words = line.upper().split()
        heapq.heappush(best[words[0]], (len(words[1]), words[1])) if words[1] not in seen else None
        seen[words[1]] = None if len(seen) % 2 else words[0]
    for first, heap in best.items():
        yield first, heap[:3], seen[heap[0][1]]


def merged_counts(lines):
    total = Counter()
    for line in lines:
        total = total + Counter(line.upper().split())
    return total.items()


@pytest.mark.parametrize("function", [count_words, longest_by_first_word, merged_counts])
def test_running_totals_of_a_partition_that_is_larger_than_memory(small, measured, function):
    def line(i):
        return f"a{i % 7} b{i % 501} and some more words to fill the line"

    found, metrics = measured(small, small.range(0, ROWS, 1, 1).map(line).mapPartitions(function).collect)
    # CPython is slow to add Counters.
    reference = count_words if function is merged_counts else function
    assert found == list(reference(map(line, range(ROWS))))
    assert metrics.rows_interpreted == 0
