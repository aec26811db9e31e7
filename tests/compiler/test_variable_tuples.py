"""Tuples whose length differs from row to row, as results, keys and states."""

import random
from collections import Counter
from operator import add

import pytest

from colspark.keys.hashing import portable_hash

rng = random.Random(3)
WORDS = ["1", "2", "30", "-4", "0", "é", "a long word of over sixteen bytes"]
LINES = [",".join(rng.choices(WORDS[: rng.choice([3, 5, 7])], k=rng.randrange(5))) for _ in range(600)]


def numbers(line):
    return [int(word) for word in line.split(",") if word[-1:].isdigit()]


def each(*functions):
    return pytest.mark.parametrize("key", functions, ids=lambda f: f"line {f.__code__.co_firstlineno}")


@each(
    lambda line: tuple(line.split(",")),
    lambda line: (len(line) % 2, tuple(sorted(numbers(line)))),
    lambda line: tuple((n, n * -0.5) for n in numbers(line)),
    lambda line: tuple(tuple(word) for word in line.split(",")),
    lambda line: tuple(n or None for n in numbers(line)) if line else None,
    lambda line: tuple(numbers(line)) if "1" in line else (7, 8),
)
def test_as_results_and_keys(kernels, key):
    kernels.check(key, LINES)
    pairs, counts = kernels.sc.parallelize(LINES, 3).map(lambda s: (key(s), 1)), Counter(map(key, LINES))
    parts = kernels.run(pairs.reduceByKey(add, 4).glom().collect)
    assert kernels.metrics.rows_stepped_aside == 0
    assert sorted(repr(pair) for part in parts for pair in part) == sorted(map(repr, counts.items()))
    assert all(portable_hash(own) % 4 == i for i, part in enumerate(parts) for own, _ in part)
    assert pairs.groupByKey().mapValues(len).collectAsMap() == counts


def test_they_sort_and_join_with_tuples_of_one_length(kernels):
    sc = kernels.sc
    pairs = sc.parallelize(LINES, 3).map(lambda s: (tuple(numbers(s)), s))
    expected = [(tuple(numbers(s)), s) for s in LINES]
    assert pairs.sortByKey(numPartitions=3).keys().collect() == sorted(key for key, _ in expected)
    names = {(1, 2): "small", (30, 30): "large", (5, 5): "absent"}
    joined = pairs.join(sc.parallelize(list(names.items()), 2)).collect()
    assert sorted(joined) == sorted((key, (s, names[key])) for key, s in expected if key in names)


def test_rows_that_step_aside_meet_the_others(kernels):
    lines = [*LINES, *["1,٢", "٣٠", "9" * 30] * 3, *LINES]
    pairs = kernels.sc.parallelize(lines, 2).map(lambda s: (tuple(numbers(s)), 1))
    assert dict(pairs.reduceByKey(add).collect()) == Counter(tuple(numbers(s)) for s in lines)


def test_as_states(kernels):
    pairs = kernels.sc.parallelize(LINES, 2).map(lambda s: (len(s) % 3, tuple(s.split(","))))
    greatest = {n: max(tuple(s.split(",")) for s in LINES if len(s) % 3 == n) for n in range(3)}
    assert pairs.reduceByKey(max).collectAsMap() == greatest
    assert pairs.values().reduce(max) == max(greatest.values())


def test_from_python(kernels):
    rows = [tuple(numbers(line)) for line in LINES]
    kernels.check(lambda row: (row[1:], sum(row), row + (1,), row == (1, 2)), rows)  # noqa: RUF005
    assert sorted(kernels.sc.parallelize(rows, 3).distinct().collect()) == sorted(set(rows))


def test_those_of_one_length_are_pairs_and_records(kernels):
    pairs = kernels.sc.parallelize(["a,x", "b,y", "a,z"], 1).map(lambda s: tuple(s.split(",")))
    assert pairs.groupByKey().mapValues(list).collectAsMap() == {"a": ["x", "z"], "b": ["y"]}
    assert pairs.toArrow() == kernels.sc.parallelize(pairs.collect(), 1).toArrow()


def test_among_the_keys_of_containers(kernels):
    ragged, even = {(1,): "a", (1, 2): "b", (): "c", (2, 2, 30): "d"}, {(1, 2), (30, 30)}

    def found(line):
        key = tuple(numbers(line))
        words = Counter(tuple(word) for word in line.split(","))
        return ragged.get(key), ragged.get((1, len(line))), key in even, sorted(words.items())

    kernels.check(found, LINES)
