"""Code on which CPython raises or does something unexpected, where a kernel could easily carry on."""

import numpy as np
import pytest

from colspark import Row
from colspark.core.errors import JobFailed

LETTERS = {"a", "b", "c"}


def union_in_except(n):
    try:
        return 1 // n
    except ZeroDivisionError | KeyError:  # noqa: B030
        return 0


def list_in_except(n):
    try:
        return 1 // n
    except [ZeroDivisionError]:  # noqa: B030
        return 0


def make_error():
    return ValueError()


def raises_a_function(n):
    try:
        if n == 0:
            raise make_error
    except ValueError:
        return 0
    return n


@pytest.mark.parametrize("function", [union_in_except, list_in_except, raises_a_function])
def test_only_classes_of_errors_are_raised_and_caught(kernels, function):
    kernels.check(function, [1, 2], [0])


def test_a_keyword_given_twice(kernels):
    kernels.check(lambda row: Row(a=1, **row), [{"b": 2}], [{"a": "x"}])


def test_a_method_is_looked_up_before_its_arguments_are_computed(kernels):
    def pad(pair):
        try:
            return pair[0].zfill(6 // pair[1])
        except ZeroDivisionError:
            return ""

    kernels.check(pad, [("a", 2), ("a", 0)], [(None, 0)])


def test_unpacking_reads_one_item_too_many_and_no_more(kernels):
    def inverses(numbers):
        try:
            a, b = map(lambda n: 1 / n, numbers)  # noqa: C417
            c, d = (1 / n for n in numbers)
        except ZeroDivisionError:
            return "zero"
        except ValueError:
            return "count"
        return a + b + c + d

    kernels.check(inverses, [[], [1], [1, 2], [1, 2, 0], [1, 2, 3, 0]])


def test_lists_are_ordered_by_what_their_items_say(kernels):
    kernels.check(lambda xs: [np.float64(x) for x in xs] < [np.float64(2)], [[], [1.0], [2.0], [2.0, 1.0]])


def tidily(log, numbers):
    try:
        yield from numbers
    finally:
        log.append(1)


def test_an_error_in_its_reader_closes_a_generator(kernels):
    def closings(n):
        log = []
        try:
            max(tidily(log, (n, 1)), key=lambda n: 1 / n)
        except ZeroDivisionError:
            n = -1
        return n, len(log)

    kernels.check(closings, [1, 2], [0])


def first_of_a_generator(n):
    log = []
    return next(tidily(log, (n, 1))), len(log)


def any_of_a_generator(n):
    log = []
    return any(tidily(log, (n, 1))), len(log)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (first_of_a_generator, "leaving a generator unfinished"),
        (any_of_a_generator, "leaving a generator unfinished"),
        (lambda n: (id if n else len)(str(n)), "`id` does not"),
        (lambda n: Row(a=n)[np.int64(0)], "indexing `Row` by `np.int64`"),
        (lambda n: Row(__a=n).__a, r"Row\.__a"),
        (lambda n: np.ones(2).sum(axis=False), "a reduction along this axis"),
        (lambda n: isinstance(n, [int, float]), "`list` in place of a class"),
        (lambda n: [n] in {"a": 1}.keys(), "`list` as a key"),  # noqa: SIM118
    ],
)
def test_what_only_cpython_gets_right_is_refused(kernels, function, reason):
    with pytest.raises(JobFailed, match=reason):
        kernels.sc.parallelize([0, 1], 1).map(function).collect()


def test_code_that_is_left_out_may_search_a_set(kernels):
    letters = set(LETTERS)
    kernels.check(lambda n: [c for c in n if c in letters] if isinstance(n, str) else n, [1, 2])


def test_a_large_int_is_compared_with_a_float_exactly(kernels):
    large = [2**53 + 1, 2**53 + 3, -(2**53) - 1, 2**63 - 1, -(2**63)]
    apart = [(n, x) for n in large for x in (0.5, np.inf, np.nan, float(np.nextafter(float(n), 0)), n * 1.5)]
    nearest = [(n, float(n)) for n in large]
    kernels.check(lambda p: (p[0] < p[1], p[0] == p[1], p[1] <= p[0], p[1] != p[0], min(p)), apart, nearest)
