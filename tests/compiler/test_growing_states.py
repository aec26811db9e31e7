"""Sets, lists and dicts as the states of folds."""

import copy
import functools
import heapq
import math
import random
from collections import Counter, defaultdict
from operator import add, or_

import pytest

from colspark.core.errors import JobFailed

rng = random.Random(3)
PAIRS = [(f"k{int(rng.random() ** 3 * 300)}", rng.randrange(40)) for _ in range(1500)]
FEW_KEYS = [(i % 3, rng.randrange(40)) for i in range(1500)]


def combined(partitions, create, add_value, merge):
    """As PySpark folds: each partition by itself, and then the partitions in order."""
    totals = {}
    for rows in copy.deepcopy(partitions):
        own = {}
        for key, value in rows:
            own[key] = add_value(own[key], value) if key in own else create(value)
        for key, state in own.items():
            totals[key] = merge(totals[key], state) if key in totals else state
    return totals


def noted(seen, value):
    seen.add(value)
    return seen


def extended(items, more):
    items.extend(more)
    return items


def tallied(counts, value):
    counts[value % 5] = counts.get(value % 5, 0) + 1
    return counts


def summed(a, b):
    return {key: a.get(key, 0) + b.get(key, 0) for key in sorted(a.keys() | b.keys())}


def filed(groups, value):
    groups[value % 3].append(value)
    return groups


def refiled(a, b):
    for key, values in b.items():
        a[key] += values
    return a


def best_three(heap, value):
    (heapq.heappush if len(heap) < 3 else heapq.heappushpop)(heap, value)
    return heap


def profiled(profile, value):
    profile["count"] += 1
    profile["seen"].add(value)
    return profile


AGGREGATES = {
    "set": (set(), noted, or_),
    "list": ([], lambda a, x: a + [x], lambda a, b: a + [-1] + b),
    "dict": ({}, tallied, summed),
    "groups": (defaultdict(list), filed, refiled),
    "heap": ([], best_three, lambda a, b: heapq.nlargest(3, a + b)),
    "tuple": ((set(), 0.0), lambda a, x: (a[0] | {x}, a[1] + x / 7), lambda a, b: (a[0] | b[0], a[1] + b[1])),
    "record": (
        {"count": 0, "seen": set()},
        profiled,
        lambda a, b: {"count": a["count"] + b["count"], "seen": a["seen"] | b["seen"]},
    ),
}


@pytest.mark.parametrize("name", AGGREGATES)
@pytest.mark.parametrize("rows", [PAIRS[:600], FEW_KEYS], ids=["many keys", "few keys"])
def test_aggregate_by_key(kernels, spelled, name, rows):
    zero, add_value, merge = AGGREGATES[name]
    pairs = kernels.sc.parallelize(rows, 3)
    expected = combined(pairs.glom().collect(), lambda x: add_value(copy.deepcopy(zero), x), add_value, merge)
    found = kernels.run(pairs.aggregateByKey(zero, add_value, merge, 2).collect)
    assert spelled(sorted(found)) == spelled(sorted(expected.items()))
    assert kernels.metrics.rows_interpreted == kernels.metrics.rows_stepped_aside == 0


@pytest.mark.parametrize(
    ("make", "merge"),
    [
        (lambda x: [x], extended),
        (lambda x: frozenset([x]), frozenset.union),
        (lambda x: {x % 7: x}, lambda a, b: {**a, **b}),
        (lambda x: Counter([x % 7]), add),
    ],
)
def test_reduce_by_key_after_a_flat_map(kernels, spelled, make, merge):
    rows = kernels.sc.parallelize(PAIRS, 2).flatMap(lambda p: [(key, make(p[1])) for key in (p[0], "all")])
    expected = combined(rows.glom().collect(), lambda x: x, merge, merge)
    assert spelled(sorted(kernels.run(rows.reduceByKey(merge).collect))) == spelled(sorted(expected.items()))
    assert kernels.metrics.rows_interpreted == kernels.metrics.rows_stepped_aside == 0


@pytest.mark.parametrize("name", ["set", "dict", "tuple"])
def test_aggregate(kernels, spelled, name):
    zero, add_value, merge = AGGREGATES[name]
    values = kernels.sc.parallelize(PAIRS, 2).values()
    parts = [functools.reduce(add_value, part, copy.deepcopy(zero)) for part in values.glom().collect()]
    found = kernels.run(lambda: values.aggregate(zero, add_value, merge))
    assert spelled(found) == spelled(functools.reduce(merge, parts, zero))
    assert kernels.metrics.rows_interpreted == 0


def test_reduce(kernels):
    assert kernels.sc.range(0, 500, 1, 2).map(lambda x: [x]).reduce(add) == [*range(500)]
    assert kernels.sc.range(0, 500, 1, 2).filter(lambda x: x < 0).aggregate(set(), noted, or_) == set()


def test_a_key_that_steps_aside_half_way_starts_again(kernels):
    def with_square(items, x):
        items.append(x)
        items.append(x * x)
        return items

    rows = [*FEW_KEYS[:90], (1, 2**40), *FEW_KEYS[:90], (2, 5)]
    pairs = kernels.sc.parallelize(rows, 2)
    expected = combined(pairs.glom().collect(), lambda x: with_square([], x), with_square, add)
    assert dict(pairs.aggregateByKey([], with_square, add).collect()) == expected


def test_an_error_names_its_row(kernels):
    pairs = kernels.sc.parallelize([(1, 2), (1, 1), (1, 0)] * 9, 1)
    with pytest.raises(JobFailed, match=r"(?s)\(1, 0\)") as failure:
        pairs.aggregateByKey([], lambda a, x: a + [1 / x], add).collect()
    assert type(failure.value.__cause__) is ZeroDivisionError


def test_nans_are_keys_and_members_of_their_own(kernels):
    pairs = kernels.sc.parallelize([(math.nan, 1.0), (0.0, math.nan), (-0.0, 1.0), (float("nan"), 2.0)], 1)
    assert sorted(pairs.aggregateByKey(set(), noted, or_).values().map(len).collect()) == [1, 1, 2]


def test_a_list_that_keys_share_is_left_to_python(kernels):
    def both(pair):
        shared = [pair[1]]
        return [(pair[0], shared), ("all", shared)]

    rows = kernels.sc.parallelize(PAIRS[:9], 1).flatMap(both)
    assert dict(rows.reduceByKey(add).collect())["all"] == [value for _, value in PAIRS[:9]]
    with pytest.raises(JobFailed, match="needs its very objects"):
        rows.reduceByKey(extended).collect()


def test_a_zero_that_holds_one_list_twice_is_left_to_python(kernels):
    with pytest.raises(JobFailed, match="in two places"):
        kernels.sc.parallelize(FEW_KEYS, 1).aggregateByKey([[]] * 3, filed, add).collect()
