"""`sorted` by routine, and the slices of it that sort only a part."""

import random
from datetime import date
from decimal import Decimal
from operator import itemgetter

import pytest

VALUES = {
    "ints": lambda rng: rng.choice([rng.randrange(9), rng.getrandbits(64) - 2**63, 2**63 - 1, -(2**63)]),
    "floats": lambda rng: rng.choice([rng.gauss(0, 9), 0.0, -0.0, 1.5, float("inf"), -5e-324]),
    "text": lambda rng: (
        rng.choice(["", "a long shared start "]) + "".join(rng.choices("a\0é", k=rng.randrange(9)))
    ),
    "tuples": lambda rng: (
        rng.random() < 0.5,
        ("x" * rng.choice([0, 7, 8]), date(2020, 1, rng.randint(1, 2))),
        rng.choice([0.0, -0.0, 1.0]),
    ),
}


def lists_of(value):
    rng = random.Random(4)
    rows = [[value(rng) for _ in range(size)] for size in (1, 2, 3, 9, 24, 25, 70, 71, 300, 2000)]
    return [*rows, sorted(rows[-1]), rows[-1][:1] * 99, []]


@pytest.mark.parametrize("value", VALUES.values(), ids=VALUES)
def test_sorts_and_their_slices_are_stable(kernels, value):
    def sort(row):
        values, start, stop, reverse = row
        numbered = sorted(enumerate(values), key=lambda pair: pair[1], reverse=reverse)[start:stop]
        return sorted(values, reverse=reverse), [number for number, _ in numbered]

    ends = [(0, 1), (0, 3), (2, 32), (0, 33), (-1, 9999), (-4, -1), (0, -2), (5, 2), (0, 0), (9999, 9999)]
    kernels.check(sort, [(xs, *end, r) for xs in lists_of(value) for end in ends for r in (False, True)])


def test_a_slice_sees_changes_to_the_sorted_list(kernels):
    def changed(values):
        ordered, again, firsts = sorted(values), sorted(values, reverse=True), []
        alias = ordered
        alias.insert(0, 7)
        for _ in range(2):
            firsts += again[:1]
            again.reverse()
        return ordered[:2], firsts

    kernels.check(changed, lists_of(VALUES["ints"]))


def test_a_sorted_list_takes_other_items_and_leaves_nans_to_python(kernels):
    def widened(values):
        ordered = sorted(values)
        ordered.append(None)
        return ordered[-2:], sorted(values)[:2]

    kernels.check(widened, [[2.0, 1.0, 3.0]], [[2.0, float("nan"), 1.0]])
    kernels.check(widened, [[2.0, 1.0], []], [[None], [2.0, None]])


@pytest.mark.parametrize("value", [*VALUES.values(), lambda rng: Decimal(rng.randrange(-99, 99)).scaleb(-1)])
def test_top_and_take_ordered_keep_the_first_of_rows_that_tie(kernels, value):
    rng = random.Random(6)
    rows = [(value(rng), i) for i in range(1500)]
    rdd, key = kernels.sc.parallelize(rows, 1), itemgetter(0)
    assert repr(rdd.top(9, key)) == repr(sorted(rows, key=key, reverse=True)[:9])
    assert repr(rdd.takeOrdered(9, key)) == repr(sorted(rows, key=key)[:9])


@pytest.mark.parametrize("count", [300, 20_000])
@pytest.mark.parametrize("key", [lambda r: r[0], lambda r: (r[0], -r[1] % 50), lambda r: (r[2], r[0])])
def test_the_first_few_of_many_that_tie(kernels, count, key):
    rows = [(n * 7 % 3, n, f"a long prefix {n % 5}") for n in range(count)]
    rdd = kernels.sc.parallelize(rows, 1)
    assert rdd.takeOrdered(7, key) == sorted(rows, key=key)[:7]
    assert rdd.top(7, key) == sorted(rows, key=key, reverse=True)[:7]
