"""One object in several rows, which pass from one kernel to another that changes it."""

import copy
from dataclasses import dataclass

import numpy as np
import pytest


@dataclass
class Box:
    n: int


def add_arrays(a, b):
    a += b % 3
    return a


def set_element(a, b):
    a[0] += b[0] % 3 + 1
    return a


def add_boxes(a, b):
    a.n += b.n % 3 + 1
    return a


def add_fields(a, b):
    a["n"] += b["n"] % 3 + 1
    return a


KINDS = [
    (lambda n: np.array([n + 1.0, 2.0]), add_arrays),
    (lambda n: np.arange(40.0) + n, add_arrays),
    (lambda n: np.array([n + 1.0, 2.0]), set_element),
    (lambda n: [n, 1], set_element),
    (lambda n: Box(n), add_boxes),
    (lambda n: {"n": n}, add_fields),
]


def under_two_keys(rows):
    for value in rows:
        yield 0, value
        yield 1, value


def folded(pairs, merge):
    states = {}
    for key, value in pairs:
        states[key] = merge(states[key], value) if key in states else value
    return repr(sorted(states.items()))


@pytest.mark.parametrize(("make", "merge"), KINDS)
def test_a_fold_after_a_function_of_a_partition(any_sc, make, merge):
    pairs = any_sc.range(6, numSlices=1).map(make).mapPartitions(under_two_keys)
    assert repr(sorted(pairs.reduceByKey(merge).collect())) == folded(
        under_two_keys(map(make, range(6))), merge
    )


@pytest.mark.parametrize(("make", "merge"), KINDS)
def test_a_function_of_a_partition_after_a_flat_map(any_sc, make, merge):
    def changed(pairs):
        for key, value in pairs:
            yield key, merge(value, make(key))

    pairs = any_sc.range(6, numSlices=1).map(make).flatMap(lambda v: [(0, v), (1, v)])
    expected = list(changed(under_two_keys(map(make, range(6)))))
    assert repr(pairs.mapPartitions(changed).collect()) == repr(expected)


@pytest.mark.parametrize(("make", "merge"), KINDS)
def test_a_captured_value_in_every_row(any_sc, make, merge):
    value = make(4)
    pairs = (
        any_sc.range(6, numSlices=1)
        .map(lambda n: (n % 2, value))
        .mapPartitions(lambda rows: (r for r in rows))
    )
    own = copy.deepcopy(value)
    assert repr(sorted(pairs.reduceByKey(merge).collect())) == folded([(n % 2, own) for n in range(6)], merge)


def test_arrays_that_are_new_in_each_row_still_compile(make_sc):
    def vectors(numbers):
        for n in numbers:
            yield n % 2, np.array([n + 1.0, 2.0])

    pairs = make_sc(**{"colspark.compile": "require"}).range(6, numSlices=1).mapPartitions(vectors)
    assert repr(sorted(pairs.reduceByKey(add_arrays).collect())) == folded(vectors(range(6)), add_arrays)


def generators(make, merge):
    """Each reads a value again after yielding it."""

    def by_name(numbers):
        for n in numbers:
            value = make(n)
            yield 0, value
            yield 1, merge(make(0), value)

    def after_a_branch(numbers):
        for n in numbers:
            value = make(n)
            either = value if n else make(7)
            yield 0, value
            yield 1, merge(make(0), either)

    def in_an_instance(numbers):
        for n in numbers:
            value, box = make(n), Box(make(0))
            box.n = value
            yield 0, value
            yield 1, merge(make(0), box.n)

    def in_the_next_round(numbers):
        last = make(0)
        for n in numbers:
            value = merge(make(n), last)
            yield 0, value
            last = value

    return by_name, after_a_branch, in_an_instance, in_the_next_round


@pytest.mark.parametrize(("make", "merge"), KINDS)
def test_a_generator_sees_what_later_steps_did_to_its_outputs(make_sc, make, merge):
    def changed(pairs):
        for key, value in pairs:
            yield key, merge(value, make(key))

    numbers = make_sc(**{"colspark.compile": "always"}).range(4, numSlices=1)
    for generator in generators(make, merge):
        pairs = numbers.mapPartitions(generator).mapPartitions(changed)
        assert repr(pairs.collect()) == repr(list(changed(generator(range(4))))), generator


def test_a_generator_sees_changes_through_a_view(make_sc):
    def vectors(numbers):
        for n in numbers:
            whole = np.arange(40.0) + n
            part = whole[:]
            yield n, whole
            yield n, np.ones(40)
            yield -1, part * 2

    pairs = make_sc(**{"colspark.compile": "always"}).range(3, numSlices=1).mapPartitions(vectors)
    assert repr(sorted(pairs.reduceByKey(add_arrays).collect())) == folded(vectors(range(3)), add_arrays)
