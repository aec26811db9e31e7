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


def by_zip(a, b):
    return [x + y for x, y in zip(a, b)]  # noqa: B905


def by_index(a, b):
    return [a[i] + b[i] for i in range(len(a))]


def with_count(a, b):
    return by_zip(a[0], b[0]), a[1] + b[1]


def folded_by_key(pairs, merge):
    totals = {}
    for key, value in pairs:
        totals[key] = merge(totals[key], value) if key in totals else value
    return totals


@pytest.mark.parametrize(
    ("value", "merge"),
    [
        (lambda v: v, by_zip),
        (lambda v: v, by_index),
        (lambda v: [2 * x for x in v], by_zip),
        (lambda v: (v, 1), with_count),
    ],
)
@pytest.mark.parametrize("odd", [[], [[1.0, 2.0, 3.0, 4.0]]])
def test_lists_that_keep_their_length_are_not_gathered(kernels, value, merge, odd):
    vectors = [[n / 3, n / 7, 0.5] for n in range(400)] + odd + [[0.1, 0.2, 0.3]] * 9
    pairs = [(n % 5, vector) for n, vector in enumerate(vectors)]
    rows = kernels.sc.parallelize(pairs, 1).mapValues(value)
    totals = rows.reduceByKey(merge)
    assert kernels.run(totals.collectAsMap) == folded_by_key([(k, value(v)) for k, v in pairs], merge)
    assert kernels.metrics.rows_compiled >= 400
    assert "gathered" not in totals.explain().partition("When it last ran")[2]
    assert rows.values().reduce(merge) == functools.reduce(merge, map(value, vectors))


@pytest.mark.parametrize(
    "merge", [by_zip, lambda a, b: a + b, lambda a, b: sorted(a + b)[:2], lambda a, b: b]
)
def test_lists_whose_length_changes_after_the_sample(kernels, merge):
    pairs = [(n % 7, [n, -n, 1][: 2 if n < 300 else n % 4]) for n in range(400)]
    assert kernels.sc.parallelize(pairs, 1).reduceByKey(merge).collectAsMap() == folded_by_key(pairs, merge)


@pytest.mark.parametrize(
    ("value", "merge"),
    [
        (lambda v: v, lambda a, b: a + b),
        (lambda v: v, lambda a, b: a if len(a) >= 4 else a + b[:1]),
        (lambda v: (v, 1), lambda a, b: (a[0] + b[0], a[1] + b[1])),
    ],
)
def test_lists_of_one_length_that_are_concatenated_stay_in_the_kernel(kernels, value, merge):
    pairs = [(n % 7, [n, -n]) for n in range(400)]
    totals = kernels.sc.parallelize(pairs, 1).mapValues(value).reduceByKey(merge)
    assert kernels.run(totals.collectAsMap) == folded_by_key([(k, value(v)) for k, v in pairs], merge)
    assert kernels.metrics.rows_interpreted == kernels.metrics.rows_stepped_aside == 0


def test_the_first_rows_do_not_speak_for_a_chunk_of_other_lengths(kernels):
    pairs = [(n // 300, [n, -n, 1][: 1 + n // 300]) for n in range(900)]
    totals = kernels.sc.parallelize(pairs, 1).reduceByKey(by_zip)
    assert kernels.run(totals.collectAsMap) == folded_by_key(pairs, by_zip)
    assert kernels.metrics.rows_interpreted == kernels.metrics.rows_stepped_aside == 0
