"""Long folds give what plain Python gives, through backlogs, rebuilds, spills and totals past 64 bits."""

import functools
import itertools
import operator
import random

from colspark.runtime.table import backlog, entries, keyed

QUICK_RUN = 8
FUNCTIONS = [operator.add, lambda a, b: a + b, max, min, lambda a, b: a - b]
USUAL_VALUES = [range(100), range(-(2**62), 2**62, 2**40), range(2**59, 2**59 + 9)]
ODD_VALUES = [2**70, -(2**70), 2**63 - 1, 0.5, True]


def by_key(pairs, function):
    states = {}
    for key, value in pairs:
        states[key] = function(states[key], value) if key in states else value
    return states


def stretch(chance, keys, are_text):
    """Rows with one kind of usual value and one of odd value, and perhaps keys that equal ints."""
    usual, odd = chance.choice(USUAL_VALUES), chance.choice(ODD_VALUES)
    odd_values, odd_keys = chance.choice([0, 0, 0.001, 0.02, 0.5]), chance.choice([0, 0, 0, 0.002])
    for _ in range(chance.choice([50, 2000, 12_000])):
        key = chance.randrange(keys)
        if are_text:
            key = f"some rather long key {key}" if key % 2 else str(key)
        elif chance.random() < odd_keys:
            key = chance.choice([float(key), None, key == 1])
        yield key, odd if chance.random() < odd_values else chance.choice(usual)


def check(sc, chance):
    function, keys, are_text = (
        chance.choice(FUNCTIONS),
        chance.choice([3, 300, 20_000]),
        chance.random() < 0.3,
    )
    partitions = [
        [list(stretch(chance, keys, are_text)) for _ in range(chance.randint(1, 3))]
        for _ in range(chance.randint(1, 3))
    ]
    rdd = sc.union([sc.union([sc.parallelize(rows, 1) for rows in own]).coalesce(1) for own in partitions])
    partitions = [list(itertools.chain(*own)) for own in partitions]
    seen, count = sc.accumulator(0), 0

    def twice(pair):
        seen.add(1)
        return [(pair[0], pair[1] * factor) for factor in (1, 2)]

    if chance.random() < 0.5:
        rdd, count = rdd.flatMap(twice), sum(map(len, partitions))
        partitions = [[(key, value * n) for key, value in rows for n in (1, 2)] for rows in partitions]
    totals = by_key([pair for rows in partitions for pair in by_key(rows, function).items()], function)
    found = rdd.reduceByKey(function, chance.choice([1, 2])).collect()
    assert sorted(map(repr, found)) == sorted(map(repr, totals.items()))
    assert seen.value == count
    values = [[value for _, value in rows] for rows in partitions]
    fold = functools.partial(functools.reduce, function)
    assert repr(rdd.values().reduce(function)) == repr(fold(map(fold, values)))
    assert repr(rdd.values().fold(0, function)) == repr(fold([fold(own, 0) for own in values], 0))
    assert repr(rdd.values().sum()) == repr(functools.reduce(operator.add, map(sum, values), 0))


def test_long_folds_agree_with_python(make_sc, monkeypatch, seeds, validated_tables):
    monkeypatch.setenv("COLSPARK_CHECK_BOUNDS", "1")
    monkeypatch.setattr(backlog, "TURN_BYTES", 0)
    monkeypatch.setattr(backlog, "BACKLOG_ROWS", 100)
    for seed in seeds(QUICK_RUN):
        print("seed", seed)
        chance = random.Random(seed)
        monkeypatch.setattr(entries, "CACHED_BYTES", chance.choice([0, 0, 0, 1 << 30]))
        monkeypatch.setattr(keyed, "MIN_COMPACTED_BYTES", chance.choice([0, 1 << 24, 1 << 24]))
        settings = {"colspark.compile": "always", "colspark.memory": chance.choice(["256k", "2m", "512m"])}
        check(make_sc("local[1]", **settings), chance)
    assert {*validated_tables} == {True, False}
