"""Arrays whose shape only the data shows, matrices, and changes in place. `generated/` has many more."""

import operator

import numpy as np
import pyarrow as pa
import pytest

from colspark.columns.encode import encode
from colspark.columns.reshape import concat
from colspark.columns.shapes import Array, Vector
from colspark.columns.types.arrays import with_fixed_widths

RANDOM = np.random.default_rng(8)


def check(kernels, function, rows):
    results = kernels.run(kernels.sc.parallelize(rows, 1).map(function).collect)
    np.testing.assert_equal(results, [function(row) for row in rows])
    assert kernels.metrics.rows_compiled == len(rows)


def test_vectors_of_one_length_get_a_fixed_width():
    (ragged,) = encode([(1, np.ones(2)), (2, np.arange(2.0)), (3, np.ones(0))])
    assert ragged.shape.items[1] == with_fixed_widths(ragged).shape.items[1] == Array("float64", 1)
    fixed = with_fixed_widths(ragged.slice(0, 2))
    assert fixed.shape.items[1] == Vector("float64", 2)
    assert concat([fixed, ragged]).children[1].buffers[0].tolist() == [0, 16, 32, 48, 64, 64]


def test_parsed_vectors_are_summed_by_key(kernels):
    points = RANDOM.integers(-9, 9, (300, 5)) / 4
    lines = kernels.sc.parallelize([" ".join(map(str, point)) for point in points], 3)
    vectors = lines.map(lambda line: np.array([float(x) for x in line.split()]))
    sums = vectors.keyBy(lambda v: int(v.argmax())).reduceByKey(operator.add).collectAsMap()
    np.testing.assert_equal(sums, {k: points[points.argmax(1) == k].sum(0) for k in range(5)})
    np.testing.assert_equal(vectors.sum(), points.sum(0))
    np.testing.assert_equal(vectors.map(lambda v: np.outer(v, v)).sum(), points.T @ points)


def test_a_list_column_becomes_vectors_and_goes_out_again(kernels):
    table = pa.table({"xs": [[1.0, 2.0], [], [4.0, 5.0, 6.0]]})
    doubled = kernels.sc.fromArrow(table).map(lambda row: {"xs": np.array(row.xs) * 2})
    assert doubled.toArrow().to_pydict() == {"xs": [[2.0, 4.0], [], [8.0, 10.0, 12.0]]}


def test_a_matrix_for_each_partition(kernels):
    def read(lines):
        lines = list(lines)
        matrix = np.zeros((len(lines), 3))
        for i, line in enumerate(lines):
            matrix[i] = np.fromstring(line, dtype=np.float32, sep=",")
        yield matrix

    rows = [f"{i},{i / 8}, -1e2" for i in range(90)]
    blocks = kernels.sc.parallelize(rows, 3).mapPartitions(read).cache()
    whole = next(read(rows))
    np.testing.assert_equal(
        kernels.run(blocks.map(lambda m: m[:, 1:].T @ m[:, 0]).sum), whole[:, 1:].T @ whole[:, 0]
    )
    assert kernels.metrics.rows_interpreted == 0


def test_large_products_and_sorts_are_numpys_own(kernels):
    rows = [(RANDOM.normal(size=(70, 50)), RANDOM.normal(size=size)) for size in (97, 5000)]
    check(kernels, lambda row: (row[0].T @ row[0], np.sort(row[1]), np.argsort(np.rint(row[1]))), rows)


def test_nans_and_zeros_sort_as_in_numpy(kernels):
    rows = [np.array([0.0, np.nan, -0.0, -1, np.inf, 0.0] * n) for n in (1, 9)]
    check(kernels, lambda v: (np.sort(v), np.argsort(v)), rows)


def test_sums_of_long_matrices_add_in_numpys_order(kernels):
    rows = [RANDOM.normal(size=shape) for shape in [(9000, 3), (3, 9000), (300, 1), (1, 300)]]
    check(kernels, lambda m: (m.sum(), m.sum(0), m.T.sum(0), m.mean(1), m[:, 0].sum(), m[::-1].var(0)), rows)


def test_joined_matrices_are_stored_in_numpys_order(kernels):
    rows = [np.ones((height, 3), order="F") for height in (2, 5, 2)]
    joined = kernels.sc.parallelize(rows, 1).map(lambda m: np.vstack([m[:1], m[1:]]))
    assert [m.flags.f_contiguous for m in joined.collect()] == [False, True, False]


def test_a_row_that_steps_aside_leaves_the_state_as_it_was(kernels):
    def count(counts, n):
        counts[n % 40] += 1
        counts[0] += 2**n % 7
        return counts

    expected = np.zeros(40)
    for n in range(70):
        count(expected, n)
    found = kernels.run(
        lambda: kernels.sc.range(70, numSlices=1).aggregate(np.zeros(40), count, operator.add)
    )
    np.testing.assert_equal(found, expected)
    assert kernels.metrics.rows_stepped_aside == 7


def bump(v):
    v[0] += 1
    return v


def reuse(n):
    v = np.zeros(2)
    for _ in range(n):
        yield 0, bump(v)


SHARED = np.zeros(3)


@pytest.mark.parametrize(
    "job",
    [
        lambda rdd: rdd.map(lambda n: bump(SHARED)[0]).collect(),
        lambda rdd: rdd.map(lambda n: SHARED).map(bump).collect(),
        lambda rdd: rdd.flatMap(reuse).reduceByKey(operator.add).collect(),
        lambda rdd: rdd.aggregate((SHARED, SHARED), lambda s, n: (bump(s[0]), s[1]), lambda a, b: b),
    ],
)
def test_changes_that_other_rows_would_see_do_not_compile(kernels, job):
    with pytest.raises(Exception, match="does not compile"):
        job(kernels.sc.range(1, 5, numSlices=1))


def halved_if_long(a):
    v = a + 1
    if v.sum() > 3:
        v /= 2
    return v


def moved_either_way(a):
    v = a + 1
    if v[0] > 1:
        v += 1
    else:
        v -= a
    return v * 2


@pytest.mark.parametrize("function", [halved_if_long, moved_either_way])
def test_a_vector_that_one_branch_changes(kernels, function):
    check(kernels, function, list(RANDOM.normal(size=(20, 3))))


def test_a_state_that_one_branch_changes(kernels):
    def add_if_positive(total, v):
        if v[0] > 0:
            total += v
        return total

    rows = list(RANDOM.normal(size=(20, 3)))
    found = kernels.sc.parallelize(rows, 1).aggregate(np.zeros(3), add_if_positive, operator.add)
    np.testing.assert_equal(found, sum(v for v in rows if v[0] > 0))
