"""Lists that are used as records, as rows and as states."""

import functools

import pytest

from colspark.columns.encode import shape_of

LINES = [f"ship{n % 3} {n} {n / 4}" for n in range(60)]


def parse(line):
    name, hours, fee = line.split()
    return [name, int(hours), float(fee)]


def test_each_position_keeps_its_type(kernels):
    rows = kernels.sc.parallelize(LINES, 2).map(parse).cache()
    assert rows.collect() == list(map(parse, LINES))
    assert "list[str, int, float]" in rows.explain()
    assert shape_of(parse(LINES[0])).describe() == "list[str, int, float]"
    assert rows.map(lambda r: (r[0], r[1])).reduceByKey(max).collectAsMap() == {
        "ship0": 57,
        "ship1": 58,
        "ship2": 59,
    }


def converted(row):
    row[1] = str(row[1])
    return row


def extended(row):
    row.append(len(row))
    return row


@pytest.mark.parametrize(
    "function", [converted, extended, lambda r: (r[1:], r + [1], len(r), r[-1], r if r[1] % 2 else [])]
)
def test_rows_that_are_records(kernels, function):
    rows = kernels.sc.parallelize(list(map(parse, LINES)), 1)
    assert repr(kernels.run(rows.map(function).collect)) == repr([function(parse(line)) for line in LINES])
    assert kernels.metrics.rows_compiled == len(LINES)


def anew(a, b):
    return [min(a[0], b[0]), a[1] + b[1]]


def in_place(a, b):
    a[0] = min(a[0], b[0])
    a[1] += b[1]
    return a


@pytest.mark.parametrize("merge", [anew, in_place])
@pytest.mark.parametrize("value", [lambda n: [n / 2, 1], lambda n: [n, n]])
def test_states(kernels, merge, value):
    expected = {k: functools.reduce(merge, map(value, range(k, 300, 3))) for k in range(3)}
    pairs = kernels.sc.range(300, numSlices=2).map(lambda n: (n % 3, value(n)))
    assert repr(sorted(kernels.run(pairs.reduceByKey(merge).collect))) == repr(sorted(expected.items()))
    assert kernels.metrics.rows_interpreted == kernels.metrics.rows_stepped_aside == 0
    assert pairs.foldByKey([1000, 0], merge).collectAsMap() == expected
    assert pairs.values().reduce(merge) == functools.reduce(merge, map(value, range(300)))


def test_stored_lists_of_one_type_become_states(kernels):
    pairs = kernels.sc.parallelize([(n % 2, [n, n, 0][: 2 + (n == 99)]) for n in range(100)], 1)
    assert kernels.run(pairs.reduceByKey(anew).collectAsMap) == {0: [0, 2450], 1: [1, 2500]}
    assert kernels.metrics.rows_compiled >= 90
