"""The reducing side of a combine calls the same functions in the same order, natively or not."""

import functools
import random
from collections import defaultdict
from operator import add

import pytest

from colspark import JobFailed
from colspark.executor.operators import aggregate, exchange
from colspark.runtime.table.merging import BucketMerger

MAPS = 7


@pytest.fixture
def merges(monkeypatch):
    """Makes maps give up early, and notes whether each native merge did all its pieces."""
    monkeypatch.setenv("COLSPARK_CHECK_BOUNDS", "1")
    monkeypatch.setattr(aggregate, "TRIAL_PAIRS", 256)
    monkeypatch.setattr(aggregate, "MOST_KEYS", 200)
    monkeypatch.setattr(exchange, "FINE_OUTPUT_ROWS", 1)
    monkeypatch.setattr(exchange, "FINE_PIECE_ROWS", 0)
    merge, noted = BucketMerger.merge, []

    def merge_and_note(self, pieces, *rest):
        rows, done = merge(self, pieces, *rest)
        noted.append(done == len(pieces))
        return rows, done

    monkeypatch.setattr(BucketMerger, "merge", merge_and_note)
    return noted


def partitions(key, value):
    """All but two have too many keys to combine."""
    chance = random.Random(1)
    return [
        [(key(chance.randrange(30 if number in (0, 4) else 2500)), value(chance)) for _ in range(3000)]
        for number in range(MAPS)
    ]


def expected(parts, create, merge_value, merge_combiners):
    states = defaultdict(list)
    for part in parts:
        own = {}
        for key, value in part:
            own[key] = merge_value(own[key], value) if key in own else create(value)
        for key, state in own.items():
            states[key].append(state)
    return {key: functools.reduce(merge_combiners, own) for key, own in states.items()}


def distributed(make_sc, parts, memory="512m"):
    sc = make_sc("local[1]", **{"colspark.compile": "always", "colspark.memory": memory})
    return sc.union([sc.parallelize(part, 1) for part in parts])


def tangle(a, b):
    return (a * 31 + b) % 1_000_003


CASES = {
    "numbers": (int, lambda c: c.randrange(100), (int, tangle, tangle)),
    "text": (lambda i: f"a key too long for words {i}", lambda c: c.choice("abc"), (str, add, add)),
    "another state": (
        lambda i: (i % 50, i // 50),
        lambda c: c.random(),
        (lambda v: (v, 1), lambda s, v: (s[0] / 3 + v, s[1] + 1), lambda a, b: (a[0] - b[0], a[1] + b[1])),
    ),
}


@pytest.mark.parametrize("memory", ["2m", "512m"])
@pytest.mark.parametrize("case", CASES)
def test_each_map_is_folded_by_itself(make_sc, merges, measured, case, memory):
    key, value, functions = CASES[case]
    parts = partitions(key, value)
    pairs = distributed(make_sc, parts, memory)
    if functions[1] is functions[2]:
        combined = pairs.reduceByKey(functions[1], 2)
    else:
        combined = pairs.combineByKey(*functions, 2)
    found, metrics = measured(pairs.context, combined.collect)
    assert sorted(found) == sorted(expected(parts, *functions).items())
    assert merges and all(merges)
    assert [line.rows_compiled for line in metrics.plan if "merging" in line.text] == [
        metrics.shuffle_read_rows
    ]


def test_a_bucket_with_an_odd_row_is_done_again(make_sc, merges):
    parts = partitions(int, lambda c: c.randrange(100))
    parts[2][-1] = parts[5][-1] = 8, 2**62 + 2**61
    found = distributed(make_sc, parts, "2m").reduceByKey(add, 2).collect()
    assert sorted(found) == sorted(expected(parts, int, add, add).items())
    assert merges.count(False) == 1 < len(merges)


def test_an_error_in_merging_is_raised(make_sc, merges):
    parts = partitions(int, lambda c: 1.0)
    parts[1][-1], parts[6][-1] = (-5, 1.0), (-5, 0.0)
    with pytest.raises(JobFailed, match="ZeroDivisionError"):
        distributed(make_sc, parts).reduceByKey(lambda a, b: a / b, 1).collect()
    assert merges == [False]


def test_an_accumulator_counts_each_merge_once(make_sc, merges):
    pairs = distributed(make_sc, partitions(int, lambda c: 2**61))
    calls = pairs.context.accumulator(0)
    assert pairs.reduceByKey(lambda a, b: calls.add(1) or a + b, 2).count() + calls.value == 3000 * MAPS
    assert not merges
