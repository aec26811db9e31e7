"""A task sees the script's classes as they were when its functions were pickled."""

import enum
from collections import namedtuple
from dataclasses import dataclass
from typing import NamedTuple

import pytest


def test_each_shuffle_keeps_the_attribute_that_it_was_pickled_with(any_sc):
    class Tuning:
        factor = 0

    runs = []
    for Tuning.factor in (1, 2, 3):  # noqa: B020
        runs.append(any_sc.parallelize([(0, 1)]).mapValues(lambda v: v * Tuning.factor).reduceByKey(max))
    assert [run.values().first() for run in runs] == [1, 2, 3]
    assert Tuning.factor == 3


def test_kernels_and_odd_rows_both_read_the_pickled_class(make_sc):
    scale = 2

    class Tuning:
        offset = 1

        @classmethod
        def apply(cls, x):
            return x * scale + cls.offset

    sc = make_sc(**{"colspark.compile": "require"})
    rdd = sc.parallelize([1] * 50 + [2**70], 1).map(Tuning.apply).cache()
    Tuning.offset, scale = 100, 0
    assert rdd.collect() == [3] * 50 + [2**71 + 1]


def test_one_task_can_hold_two_versions_of_a_class(any_sc):
    class Tuning:
        factor = 2

    first = any_sc.parallelize([1, 1], 1).map(lambda x: x * Tuning.factor).union(any_sc.emptyRDD())
    Tuning.factor = 10
    assert first.map(lambda x: x + Tuning.factor).collect() == [12, 12]


def test_a_change_between_partitions_does_not_reach_the_later_ones(any_sc):
    class Tuning:
        factor = 1

    seen = []
    for row in any_sc.parallelize([1, 2**70, 1], 3).map(lambda x: x * Tuning.factor).toLocalIterator():
        seen.append(row)
        Tuning.factor += 1
    assert seen == [1, 2**70, 1]


def test_rows_are_of_the_class_that_the_function_knows_and_come_back_as_the_drivers(any_sc):
    Point = namedtuple("Point", "x y")

    @dataclass
    class Box:
        content: int

    class Colour(enum.Enum):
        RED = 1

    known = any_sc.broadcast(Point(0, 0))
    points = any_sc.parallelize([Point(1, 2)] * 40 + [Point(2**70, 2)], 1)
    moved = points.map(
        lambda p: Point(p.x + 1, isinstance(p, Point) and type(known.value) is Point)
    ).collect()
    assert moved == [(2, True)] * 40 + [(2**70 + 1, True)] and {type(point) for point in moved} == {Point}
    odd = any_sc.parallelize([1] * 40 + ["x"], 1).map(
        lambda x: (Box(1), Colour.RED) if isinstance(x, str) else x
    )
    assert odd.collect()[-1] == (Box(1), Colour.RED)


def test_an_error_of_the_scripts_class_is_the_cause(any_sc):
    class Rejected(Exception):
        pass

    def check(x):
        if x == 3:
            raise Rejected(x)

    with pytest.raises(Exception, match="Rejected") as raised:
        any_sc.range(5).foreach(check)
    assert type(raised.value.__cause__) is Rejected


@pytest.mark.parametrize("is_replaced_first", [True, False])
def test_a_named_tuples_replaced_field_runs(any_sc, is_replaced_first):
    Point = namedtuple("Point", "x y")
    points = any_sc.parallelize([Point(1, 2)])
    Point.x = property(lambda point: point[0] + 100)
    if is_replaced_first:
        points = any_sc.parallelize([Point(1, 2)])
    assert points.map(lambda point: point.x).collect() == [101]


def test_a_named_tuples_replaced_methods_run(any_sc):
    Point, Span = namedtuple("Point", "x y"), namedtuple("Span", "start stop")
    Point.__new__ = staticmethod(lambda cls, x, y: tuple.__new__(cls, (x + 1, y)))
    Span.__new__.__defaults__ = (9,)

    class Pair(NamedTuple):
        a: int
        b: int

        def count(self, item):
            return -1

    rows = any_sc.range(1)
    assert rows.map(lambda x: Point(x, 0).x).collect() == [1]
    assert rows.map(lambda x: Span(x).stop).collect() == [9]
    assert rows.map(lambda x: Pair(x, x).count(x)).collect() == [-1]


def test_a_rows_own_methods_do_not_run_on_the_drivers_objects(any_sc):
    calls = []

    class Amount:
        def __add__(self, other):
            calls.append(other)
            return other

    assert any_sc.parallelize([1] * 40 + [Amount()], 1).map(lambda x: x + 1).sum() == 81
    assert calls == []


def test_cached_rows_are_not_made_again_by_a_later_constructor(any_sc):
    Point = namedtuple("Point", "x y")
    points = any_sc.range(3).map(lambda n: Point(n, 1)).cache()
    points.count()
    Point.__new__ = staticmethod(lambda cls, x, y: tuple.__new__(cls, (x + 1, y)))
    assert points.map(lambda p: p.x * isinstance(p, Point)).collect() == [0, 1, 2]
    assert points.collect() == [(0, 1), (1, 1), (2, 1)]
