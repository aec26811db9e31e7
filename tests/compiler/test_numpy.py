import math
import operator
import warnings

import numpy as np
import pytest

RANDOM = np.random.default_rng(5)
DTYPES = ["bool", "int8", "uint8", "int32", "int64", "uint64", "float32", "float64"]


def exactly(value):
    """What tells apart any two values that differ in a type or a bit. All NaNs are alike."""
    if isinstance(value, tuple | list):
        return type(value), [exactly(item) for item in value]
    if isinstance(value, np.ndarray | np.generic):
        return type(value), value.dtype.name, repr(value.tolist())
    return type(value), repr(value)


def compare(kernels, function, rows, same=lambda a, b: exactly(a) == exactly(b), share=1.0):
    """Results and exceptions are NumPy's, rows that warn step aside, and `share` of the rest do not."""
    good, quiet, bad = [], 0, []
    for row in rows:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            # The garbage collector may close what an earlier test left open.
            warnings.simplefilter("ignore", ResourceWarning)
            try:
                good.append((row, function(row)))
                quiet += not caught
            except Exception as error:
                bad.append((row, type(error)))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        results = kernels.run(kernels.sc.parallelize([row for row, _ in good], 1).map(function).collect)
        for (row, expected), result in zip(good, results, strict=True):
            assert same(result, expected), (row, result, expected)
        assert share * quiet <= kernels.metrics.rows_compiled <= quiet
        for row, error in bad[:2]:
            with pytest.raises(Exception) as raised:  # noqa: PT011
                kernels.sc.parallelize([row], 1).map(function).collect()
            assert type(raised.value.__cause__) is error


def close(a, b):
    tolerance = 1e-5 if b.dtype == np.float32 else 1e-14
    return type(a) is type(b) and a.dtype == b.dtype and np.allclose(a, b, tolerance, tolerance)


def ordinary(dtype, count):
    if dtype == "bool":
        return RANDOM.integers(0, 2, count).astype(bool)
    return (RANDOM.uniform(1, 9, count) * (1 if dtype[0] == "u" else RANDOM.choice([-1, 1], count))).astype(
        dtype
    )


def edges(dtype):
    if dtype == "bool":
        return []
    if dtype[0] == "f":
        return list(np.array([0.0, -0.0, np.nan, np.inf, np.finfo(dtype).max, np.finfo(dtype).tiny], dtype))
    return list(np.array([0, np.iinfo(dtype).min, np.iinfo(dtype).max], dtype))


def numbers(kind):
    if kind == "int":
        return [3, -2, 1, 7, 5, 0, 300, 2**53 + 1, -(2**63)]
    if kind == "float":
        return [0.1, -2.5, 2.0, 7.25, 0.5, 0.0, 1e300, math.nan]
    return [*ordinary(kind, 6), *edges(kind)]


def vectors(dtype, width, count=12):
    return list(ordinary(dtype, count * width).reshape(count, width))


PAIRS = [
    ("int8", "int8"), ("int8", "int"), ("int", "uint8"), ("int64", "int64"), ("uint64", "uint64"),
    ("uint64", "int64"), ("uint8", "int8"), ("int32", "float32"), ("float32", "float"), ("int", "float32"),
    ("float", "int64"), ("float", "float64"), ("float64", "int"), ("bool", "int"), ("float32", "float32"),
]  # fmt: skip


# NumPy raises these to a power in its array loop, whose last bits depend on the processor.
PROMOTED_TO_FLOAT = [("uint64", "int64"), ("int32", "float32"), ("float", "int64")]


@pytest.mark.parametrize(("left", "right"), PROMOTED_TO_FLOAT)
def test_powers_of_scalars_that_numpy_promotes(kernels, left, right):
    rows = [(a, b) for a in numbers(left)[:5] for b in numbers(right)[:6] if a > 0]
    compare(kernels, lambda row: row[0] ** row[1], rows, same=close)


@pytest.mark.parametrize("exponent", [0.5, -1.0, 2.0])
def test_promoted_scalars_take_the_short_cuts_of_arrays(kernels, exponent):
    # `pow` and `sqrt` differ for about one of these in a thousand.
    compare(kernels, lambda x: x**exponent, list(np.random.default_rng(1).integers(1, 10**9, 10_000)))


@pytest.mark.parametrize(("left", "right"), PAIRS)
def test_scalar_operators(kernels, left, right):
    functions = [operator.add, operator.sub, operator.mul, operator.truediv, operator.floordiv, operator.mod]
    functions += [operator.lt, operator.eq, operator.ge]
    functions += [operator.pow] * (left != "bool" and (left, right) not in PROMOTED_TO_FLOAT)
    rows = [(i, a, b) for i in range(len(functions)) for a in numbers(left) for b in numbers(right)]
    add, sub, mul, div, floor, mod, lt, eq, ge, power = [*functions, operator.add][:10]

    def operate(row):
        i, a, b = row
        return (
            add(a, b) if i == 0 else sub(a, b) if i == 1 else mul(a, b) if i == 2 else None,
            div(a, b) if i == 3 else floor(a, b) if i == 4 else mod(a, b) if i == 5 else None,
            lt(a, b) if i == 6 else eq(a, b) if i == 7 else ge(a, b) if i == 8 else None,
            power(a, b) if i == 9 else None,
        )

    # A kernel is given up where most rows step aside, so the awkward ones are spread thin.
    compare(kernels, operate, [r for row in rows for r in (row, *[(-1, *row[1:])] * 7)], share=0.9)


@pytest.mark.parametrize("dtype", DTYPES)
def test_scalars_become_python_numbers(kernels, dtype):
    def function(x):
        return int(x), float(x), x.item(), not x, abs(x), math.floor(x), math.fabs(x), max(x, 2), x * True

    compare(kernels, function, numbers(dtype), share=0.5)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (round(x), round(x, 2), np.round(x * 100, -1), divmod(x, 2), -x),
        lambda x: (np.sqrt(abs(x)), np.sign(x), np.floor(x), np.isnan(x), np.clip(x, -3, 4.5), np.square(x)),
        lambda x: (np.float32(x), np.int64(x), np.float64(x), x.astype(np.int16), np.power(x, 2)),
        lambda x: "big" if x > 3 and x * 2 + 1 < 15 else "small",
    ],
)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_float_scalars(kernels, function, dtype):
    compare(kernels, function, [*ordinary(dtype, 200), *edges(dtype)], share=0.9)


def test_int_scalars_as_indexes_and_bits(kernels):
    names = ["a", "b", "c", "d"]

    def function(i):
        return names[i], (1.5, 2.5, 3.5, 4.5)[i], sum(range(i)), i << 62, ~i & 5, i >> 1, f"{i:03d}{i}"

    compare(kernels, function, list(np.arange(-5, 6)))


def test_int_scalars_as_slice_bounds_and_in_formats(kernels):
    compare(kernels, lambda i: ("spruce"[i:], "%d %.2f" % (i, i / 3)), list(np.arange(-8, 8)))  # noqa: UP031


def test_a_variable_that_is_either_kind_of_float(kernels):
    def nearest(v):
        best, before = 4.0, None
        for x in v:
            if abs(x) < best:
                before, best = best, abs(x)
        return best, before, best * v[0], best * 2

    compare(kernels, nearest, vectors("float64", 3, 60))


def test_ranking_scalars(kernels):
    assert exactly(kernels.sc.parallelize(np.arange(5000), 1).top(2)) == exactly(list(np.array([4999, 4998])))


def test_numpy_functions_of_python_numbers(kernels):
    compare(kernels, lambda x: (np.sqrt(x), np.maximum(x, 2), np.abs(x), np.mean([x, 1])), [4, 2, 9, -1])


ARITHMETIC = [
    lambda v: (v + v, v * 100, 3 - v, v / 4, v**2, v * 0.1, v // 2, v % 3, -v, abs(v), v > 2, v == v[0]),
    lambda v: (v.sum(), v.mean(), v.min(), np.max(v), v.argmin(), np.argmax(v), v.std(), (v > 8).any()),
    lambda v: (v[0], v[-1], v[1:], v[::-2], len(v), v.shape, v.size, v.tolist(), v.copy(), sum(v / 2)),
    lambda v: (np.where(v > 2, v, 0), np.maximum(v, 3), np.sign(v), np.clip(v, 2, 5), v.astype(float)),
    lambda v: (np.append(v, 1.5), np.zeros(len(v)) + v, np.ones_like(v), v[v.argmax()], v[[0, -1]]),
]


@pytest.mark.parametrize("function", ARITHMETIC)
@pytest.mark.parametrize(
    ("dtype", "width"), [("float64", 3), ("float32", 11), ("int8", 4), ("float64", 21), ("int64", 19)]
)
def test_vectors(kernels, function, dtype, width):
    compare(kernels, function, vectors(dtype, width))


@pytest.mark.parametrize("width", [1, 7, 8, 16, 17, 128, 129, 1000, 20_000])
def test_sums_add_in_numpys_order(kernels, width):
    rows = [(v, v.astype("float32")) for v in [*RANDOM.normal(size=(8, width)), np.full(width, -0.0)]]
    compare(kernels, lambda r: (r[0].sum(), np.sum(r[1]), r[1].mean(), r[0].var()), rows)


@pytest.mark.parametrize("width", [3, 20])
@pytest.mark.parametrize(
    "function",
    [
        lambda v: np.sum((v - 1) ** 2),
        lambda v: 1 / v,
        lambda v: v**0.5,
        lambda v: (v * v)[1],
        lambda v: (v.max(), v.argmin(), v.argmax(), np.minimum(v, 0.0)),
    ],
)
def test_awkward_elements(kernels, function, width):
    odd = [np.array([x, *[y] * (width - 1)]) for x in edges("float64") for y in (1.0, 0.0, -np.inf, np.nan)]
    compare(kernels, function, [abs(v) for v in vectors("float64", width, 400)] + odd, share=0.9)


@pytest.mark.parametrize(("dtype", "width"), [("float64", 5), ("float32", 5), ("float64", 40)])
def test_results_whose_last_bit_depends_on_the_cpu(kernels, dtype, width):
    w, matrix = ordinary(dtype, width) / 8, np.array(vectors(dtype, width, 20)) / 8

    def function(v):
        products = [w @ v, v.dot(w), np.linalg.norm(v - w), np.linalg.norm(v, 1), np.exp(v[0])]
        return np.concatenate([products, np.tanh(v), np.log(abs(v)), matrix @ v, (matrix @ v) @ matrix / 99])

    compare(kernels, function, [v / 8 for v in vectors(dtype, width)], close)


@pytest.mark.parametrize(("count", "width"), [(3, 2), (40, 9), (5, 30)])
def test_captured_matrices(kernels, count, width):
    centres = RANDOM.normal(size=(count, width))
    listed = list(centres)

    def function(p):
        return (
            np.argmin(((centres - p) ** 2).sum(axis=1)),
            np.linalg.norm(centres - p, axis=1),
            min(range(len(listed)), key=lambda i: np.sum((p - listed[i]) ** 2)),
            np.argmin([abs(p - c).sum() for c in centres]),
            (centres[1, -1], centres[-1] * 2, centres.shape),
        )

    compare(kernels, function, list(RANDOM.normal(size=(20, width))))


def test_a_lookup_tables_length_is_not_part_of_the_kernel(kernels):
    from colspark.compiler.stage import programs

    kernel_counts = []
    for length in (100, 5000):
        table = RANDOM.normal(size=2 * length)[::2]
        compare(kernels, lambda i, table=table: table[i] * len(table), [0, 99, -100, 4999, 5000])
        kernel_counts.append(sum(map(len, programs._known.values())))
    assert kernel_counts[0] == kernel_counts[1]


def test_captured_vectors_are_never_stale(kernels):
    for w in (np.ones(3), np.arange(3.0), np.arange(3), np.ones(1), np.ones(4)):
        compare(kernels, lambda v, w=w: v * w, vectors("float64", 3))


def test_making_vectors(kernels):
    def function(row):
        x, y = np.array(row) + np.array([1, 2], dtype="float32")
        return np.array([row[0], 2]), np.array(row, dtype=np.int8), x, y, np.full(20, x)

    compare(kernels, function, [(1, 2.5), (-4, 0.0), (300, 1.0)])


def add_in_place(total, v):
    total += v
    return total


@pytest.mark.parametrize("width", [3, 100])
@pytest.mark.parametrize("add", [operator.add, operator.iadd, add_in_place])
def test_vector_states(kernels, width, add):
    rows = vectors("float64", width, 3000)
    rdd = kernels.sc.parallelize(rows, 1)
    expected = exactly(sum(rows))
    assert exactly(kernels.run(lambda: rdd.reduce(add))) == expected
    assert kernels.metrics.rows_compiled == len(rows)
    assert exactly(rdd.aggregate(np.zeros(width), add, operator.add)) == expected
    assert exactly(rdd.sum()) == expected
    by_sign = rdd.keyBy(lambda v: bool(v[0] > 0)).reduceByKey(add).collectAsMap()
    assert exactly(by_sign[True]) == exactly(sum(v for v in rows if v[0] > 0))


def test_wide_states_that_trade_places(kernels):
    rows = [(v, -v) for v in vectors("float64", 20, 50)]

    def combine(a, b):
        return a[1] + b[0], a[0]

    expected = rows[0]
    for row in rows[1:]:
        expected = combine(expected, row)
    assert exactly(kernels.sc.parallelize(rows, 1).reduce(combine)) == exactly(expected)


def test_changing_an_array_of_ones_own(kernels):
    def function(v):
        scaled = v * 2
        scaled += 1
        scaled /= v
        return scaled, v

    compare(kernels, function, vectors("float64", 3))


def through_another_name(v):
    a = v * 2
    b = a
    a += 1
    return b


def through_a_view(v):
    a = v * 2
    b = a[1:]
    a += 1
    return b


def through_a_choice(v):
    a = v * 2
    b = a if v[0] > 0 else v
    a += 1
    return b


def through_a_call(v):
    a = v * 2
    operator.iadd(a, 1)
    return a


@pytest.mark.parametrize("function", [through_another_name, through_a_view, through_a_choice, through_a_call])
def test_changes_show_through_every_name(kernels, function):
    compare(kernels, function, vectors("float64", 3))
