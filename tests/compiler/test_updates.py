"""Code that changes what it has made or been given, and the cases in which that could be seen elsewhere."""

import copy
import functools
import math

import pytest

from colspark.core.errors import JobFailed

NAMES = {0: "ash", 1: "oak"}
TREES = {0: {"n": 1}, 1: {"n": 2}}


def enrich(row):
    row["name"] = NAMES.get(row["n"] % 3, "elm")
    if row["n"] > 4:
        row["n"] *= 2
    return row


def copied(row):
    row = dict(row)
    for step in range(3):
        row["n"] += step
    return row, row.get("n")


def aliased(row):
    other = row
    row["n"] = 0
    return other


def kept_in_a_loop(row):
    history = []
    for step in range(3):
        row["n"] = step
        history.append(row)
    return history


def both_names(row):
    first = second = {"n": 1}
    first["n"] = row["n"]
    return second


def of_a_table(row):
    tree = TREES[row["n"] % 2]
    tree["n"] += 1
    return tree


def through_a_method(row):
    read = row.get
    row["n"] = -1
    return read("n")


def rows():
    return [{"n": n} for n in [*range(9), 2**62]]


@pytest.mark.parametrize("function", [enrich, copied, aliased, kept_in_a_loop, both_names, through_a_method])
def test_assigning_to_a_key(kernels, function):
    assert kernels.run(kernels.sc.parallelize(rows(), 1).map(function).collect) == list(map(function, rows()))
    assert kernels.metrics.rows_compiled >= 9


def test_a_captured_dict_is_left_to_python(kernels):
    with pytest.raises(JobFailed, match="something else may hold"):
        kernels.sc.parallelize(rows(), 1).map(of_a_table).collect()


def test_rows_that_share_a_dict_see_its_changes(kernels):
    twice = kernels.sc.parallelize([{"n": 5}], 1).flatMap(lambda row: [row, row]).map(enrich)
    assert twice.map(lambda row: row["n"]).collect() == [10, 20]


def test_a_list_that_may_be_a_captured_one_is_not_changed(kernels):
    groups = {0: [1], 1: [2]}

    def join(n):
        groups.get(n, []).append(n)
        return len(groups[n % 2])

    with pytest.raises(JobFailed, match="may change a container"):
        kernels.sc.range(4).map(join).collect()


def sum_and_count(totals, n):
    totals[0] += n * 0.5
    totals[1] += n
    return totals


def histogram(bins, n):
    bins[n % 5 - 2] += 1
    return bins


def named_totals(totals, n):
    totals["sum"] += n
    totals["most"] = max(totals["most"], n)
    return totals


@pytest.mark.parametrize(
    ("zero", "add"),
    [
        ([0, 0], sum_and_count),
        ([0] * 5, histogram),
        ([0, 1], lambda totals, n: [totals[0] + n, totals[1] + 1]),
        ({"sum": 0, "most": -math.inf}, named_totals),
    ],
)
@pytest.mark.parametrize("last", [[], [2**63 - 1, 4, -(2**63), 5]])
def test_short_lists_and_dicts_as_totals(kernels, zero, add, last):
    numbers = [*range(500), *last]
    found = kernels.run(lambda: kernels.sc.parallelize(numbers, 1).aggregate(zero, add, lambda _, b: b))
    assert repr(found) == repr(functools.reduce(add, numbers, copy.deepcopy(zero)))
    assert kernels.metrics.rows_compiled >= 500


def first_sightings(items):
    seen, fresh = set(), []
    for item in items:
        if item not in seen:
            seen.add(item)
            fresh.append(item)
    return fresh


@pytest.mark.parametrize(
    "function",
    [first_sightings, lambda xs: sorted(set(xs)), lambda xs: (len({x % 70 for x in xs}), 4.0 in set(xs))],
)
def test_sets(kernels, function):
    kernels.check(function, [[], [3, 3], [n * n % 1009 for n in range(3000)], list(range(17))])


def test_an_index_that_is_a_bool_leaves_the_item_a_bool(kernels):
    def mark(flag):
        marks = [False, False]
        marks[flag] = flag
        return marks

    kernels.check(mark, [True, False])


def appended_after_the_end(items):
    items = list(items)
    rest = iter(items)
    total = sum(rest)
    items.append(5)
    return total, len(list(rest))


def sorted_by_its_own_length(items):
    items = list(items)
    items.sort(key=lambda item: -item * len(items))
    return items


@pytest.mark.parametrize("function", [appended_after_the_end, sorted_by_its_own_length])
def test_a_list_that_changes_while_it_is_read(kernels, function):
    kernels.check(function, [[1, 3, 2], []])


def rest_after_a_break(items):
    rest = iter(items)
    for _ in (item for item in rest):
        break
    return list(rest)


def rebound_before_reading(items):
    step = 1
    shifted = iter(item + step for item in items)
    step = 7
    return list(shifted)


def none_or_function(items):
    def choose():
        return None if items else lambda: 1

    return choose() is None


@pytest.mark.parametrize(
    "function",
    [
        rest_after_a_break,
        rebound_before_reading,
        none_or_function,
    ],
)
def test_what_a_kernel_would_get_wrong_is_refused(kernels, function):
    with pytest.raises(JobFailed, match="does not compile"):
        kernels.sc.parallelize([[1, 1, 2]], 1).map(function).collect()


def test_ints_beyond_64_bits_as_bounds_and_masks(kernels):
    near = [float(10**30), math.nextafter(1e30, 0), math.nextafter(1e30, math.inf), math.nan, -1e30, 2.0**64]
    kernels.check(lambda x: (x < 10**30, x <= 10**30, x > 10**30, x == 10**30, x >= 2**64, x / 10**30), near)
    kernels.check(
        lambda n: (n & 0xFFFFFFFFFFFFFFFF, n % 2**64, n / 2**64, n < 2**63), [0, 7, 2**53], [-1, 2**63]
    )


def test_exact_sums(kernels):
    rows = [[], [0.1] * 10, [1e16, 1.0, -1e16], [-0.0], [1 / n for n in range(1, 999)]]
    odd = [
        [1e16, 1.0, 1e-16],
        [1e100, 1.0, -1e100, 1e-100, -1.0],
        [math.inf, -math.inf],
        [1e308, 1e308, -1e308],
    ]
    kernels.check(math.fsum, rows, odd)
