"""Each task has its own copy of what its functions capture, and its steps share that copy."""

import functools
import operator
import sys
import warnings

import numpy as np
import pytest

from colspark import JobFailed


class Tickets:
    def __init__(self):
        self.last = 0

    def take(self):
        self.last += 1
        return self.last


def in_a_dict():
    spare = {"codes": iter([1, 2, 3, 4])}
    return lambda: next(spare["codes"])


def in_a_default():
    return lambda codes=iter(range(1, 99)): next(codes)  # noqa: B008


def by_a_method():
    return Tickets().take


def through_a_table_of_functions():
    table = {"next": Tickets().take}
    return lambda: table["next"]()


def by_a_ufunc():
    total = np.zeros(1)
    return lambda: int(np.add(total, 1, total)[0])


def by_operator():
    taken = []
    return lambda: len(operator.iadd(taken, [0]))


@pytest.mark.parametrize(
    "source", [in_a_dict, in_a_default, by_a_method, through_a_table_of_functions, by_a_ufunc, by_operator]
)
def test_state_that_a_handler_uses_starts_afresh_in_each_task(any_sc, source):
    take = source()

    def number(text):
        try:
            return int(text)
        except ValueError:
            return take()

    numbers = any_sc.parallelize(["0", "x", "x"] * 2, 2).map(number)
    assert numbers.collect() == numbers.collect() == [0, 1, 2] * 2
    assert take() == 1


def test_a_handler_does_not_draw_from_the_drivers_numpy(any_sc):
    def number(text):
        try:
            return float(text)
        except ValueError:
            return np.random.rand()

    before = np.random.get_state()[1:3]
    assert any_sc.parallelize(["1", "x"], 1).map(number).filter(lambda x: x < 1).count() == 1
    np.testing.assert_equal(np.random.get_state()[1:3], before)


def test_a_step_sees_what_a_later_one_has_changed(any_sc):
    seen = {0}
    new = any_sc.parallelize([1, 2, 1, 3, 2], 1).filter(lambda x: x not in seen)
    assert new.map(lambda x: seen.add(x) or x).collect() == [1, 2, 3]


def test_a_step_sees_what_an_earlier_one_has_assigned(any_sc):
    class Progress:
        rows = 0

    def count(x):
        Progress.rows += 1
        return x

    assert any_sc.range(3, numSlices=1).map(count).map(lambda x: Progress.rows).collect() == [1, 2, 3]


def test_a_list_that_two_rows_share_is_changed_in_both(any_sc):
    pairs = any_sc.parallelize([1, 2, 3], 1).map(lambda x: [x]).flatMap(lambda v: [(0, v), (1, v)])
    assert pairs.reduceByKey(operator.iadd).values().collect() == [[1, 2, 2, 3, 3]] * 2


def test_a_cached_helper_runs(any_sc):
    @functools.cache
    def fibonacci(n):
        return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

    assert any_sc.parallelize([10, 80]).map(fibonacci).collect() == [55, 23416728348467685]


def test_a_cached_helper_of_one_int_or_string_compiles(make_sc):
    @functools.lru_cache(maxsize=8)
    def initial(name):
        return name[0].upper()

    sc = make_sc(**{"colspark.compile": "require"})
    assert sc.parallelize(["oak", "ash"]).map(lambda name: initial(name)).collect() == ["O", "A"]


def test_the_drivers_warning_filters_do_not_fail_an_odd_row(any_sc):
    with warnings.catch_warnings(action="error"):
        rows = any_sc.parallelize(list(np.arange(40.0)), 1).map(lambda x: 1 / x).collect()
    assert rows[0] == np.inf


@pytest.mark.skipif(sys.version_info < (3, 14), reason="Placeholder is new in Python 3.14")
def test_a_placeholder_takes_the_row(make_sc):
    minus_one = functools.partial(operator.sub, functools.Placeholder, 1)
    assert make_sc(**{"colspark.compile": "require"}).range(3).map(minus_one).collect() == [-1, 0, 1]


def count_visit(pair):
    place, _ = pair
    place["visits"] += 1
    return place["visits"]


@pytest.mark.parametrize("how", ["join", "leftOuterJoin", "fullOuterJoin"])
def test_a_value_that_joins_several_rows_is_one_object(any_sc, how):
    places, visits = any_sc.parallelize([(1, {"visits": 0})]), any_sc.parallelize([(1, "a")] * 3)
    assert getattr(places, how)(visits).mapValues(count_visit).values().collect() == [1, 2, 3]


def visited(place):
    place["visits"] += 1
    return place


def visited_copy(place):
    again = dict(place)
    again["visits"] += 1
    return again


def test_a_join_stays_compiled_unless_a_repeated_value_may_change(make_sc):
    sc = make_sc(**{"colspark.compile": "require"})
    places, names = sc.parallelize([(1, {"visits": 0})] * 2), sc.parallelize([(1, "a")])
    once, twice = (places.join(others).map(lambda p: p[1][0]) for others in (names, names + names))
    assert once.map(visited).collect() == [{"visits": 1}] * 2
    assert twice.map(visited_copy).collect() == [{"visits": 1}] * 4
    with pytest.raises(JobFailed, match="in several pairs"):
        twice.map(visited).collect()
