"""`Decimal` in kernels and as keys, against CPython, on generated values."""

import decimal
import math
import os
import random
from collections import Counter
from decimal import ROUND_05UP, ROUND_CEILING, ROUND_HALF_DOWN, ROUND_HALF_UP, ROUND_UP, Decimal
from operator import add

import pyarrow as pa
import pytest

ROWS = int(os.environ.get("COLSPARK_TEST_VALUES", 300))
rng = random.Random(15)
CENT, RATE, THIRD, LIMIT = Decimal("0.01"), Decimal("1.0825"), Decimal(100) / 3, 0.05
NAMES, WHOLE = {Decimal("0.5"): "half", Decimal("0.0"): "none", Decimal("-0.9"): "most"}, {0, 5, 9}


def number(most_digits, exponents):
    """Runs of nines, zeros and fives are likely, as they carry and tie."""
    alphabet = rng.choice(["0123456789", "0123456789", "09", "05", "0", "9"])
    digits = "".join(rng.choices(alphabet, k=rng.randint(1, most_digits)))
    return Decimal(f"{rng.choice('+-')}{digits}E{rng.choice(exponents)}")


def fixed(most_digits, places):
    return number(most_digits, [-places]) + 0


MONEY = [(fixed(8, 2), fixed(2, 2)) for _ in range(ROWS)]
FINE = [(fixed(17, 8), fixed(17, 3)) for _ in range(ROWS)]
MIXED = [(number(8, range(-6, 3)), number(8, range(-6, 3))) for _ in range(ROWS)]
LONG = [(number(38, range(-30, 6)), number(38, range(-30, 6))) for _ in range(ROWS)]
ODD = [Decimal(text) for text in ("NaN", "-Infinity", "1E+9999", "1E-20000", "1" * 39, "-0E-7", "9" * 38)]
ODD_PAIRS = [(a, b) for a in ODD for b in (CENT, ODD[2], ODD[-1])]
pairs = pytest.mark.parametrize("rows", [MONEY, FINE, MIXED, LONG], ids=["money", "fine", "mixed", "long"])


def each(*functions):
    return pytest.mark.parametrize("function", functions, ids=lambda f: f"line {f.__code__.co_firstlineno}")


def arithmetic(pair):
    a, b = pair
    return (
        a + b,
        a - b,
        a * b,
        a * (1 - b) * (1 + b),
        a / b if b else None,
        a / 7 + RATE,
        -a,
        +a,
        abs(a),
        a * True,
    )


def comparisons(pair):
    a, b = pair
    bounds = b > LIMIT, b == 0.5, a <= THIRD, a != 0, Decimal("0.05") >= b, a < float(b), a == float(a)
    return a < b, a == b, a >= b, a * 1 == a, bool(a), max(a, b), *bounds, a == "a", a.is_signed()


def roundings(pair):
    a, b = pair[0].scaleb(-12) if abs(pair[0]) > 10**9 else pair[0], pair[1]
    modes = a.quantize(CENT, ROUND_HALF_UP), a.quantize(1, rounding=ROUND_05UP), b.to_integral_value(ROUND_UP)
    return (
        *modes,
        b.to_integral(ROUND_HALF_DOWN),
        b.to_integral(ROUND_CEILING),
        b.normalize(),
        b.copy_negate(),
    )


def conversions(pair):
    a, b = pair
    return (
        float(a),
        math.log(abs(b) + 1),
        math.isnan(a),
        str(a),
        repr(b),
        Decimal(str(a)),
        f"{a:f} {b:>+50} {b:,f}",
    )


@pairs
@each(arithmetic, comparisons, conversions)
def test_every_digit_and_exponent(kernels, function, rows):
    kernels.check(function, rows, ODD_PAIRS)


@pytest.mark.parametrize("rows", [MONEY, MIXED], ids=["money", "mixed"])
@each(
    lambda p: (round(p[0], 1), round(p[0], -2), round(p[0]), int(p[0]), math.floor(p[0]), math.ceil(p[1])),
    lambda p: (divmod(p[0], p[1]) if p[0] and p[1] else None, p[0] ** 2, (1 + p[1] / 1200) ** 30),
    lambda p: (f"{p[0]:,.2f} {p[1]:8.1%} {p[0]:012.0f}", Decimal(int(p[0])), sum([p[0], p[1], 1])),
    lambda p: "%.3e %d" % p,  # noqa: UP031
    lambda p: (
        NAMES.get(p[1]),
        NAMES.get(p[1] * 1),
        p[1] in {1, 0},
        p[0] in WHOLE,
        len({p[1], p[1] * CENT * 100}),
    ),
    roundings,
)
def test_rounding(kernels, function, rows):
    kernels.check(function, rows, LONG + ODD_PAIRS)


def test_division_by_zero_raises(kernels):
    kernels.check(
        lambda p: (p[0] / p[1], p[0] % p[1]), [(CENT, RATE)] * 9, [(CENT, Decimal(0)), (CENT - CENT,) * 2]
    )


def parsed(text):
    try:
        return Decimal(text)
    except decimal.InvalidOperation:
        return None


def test_text(kernels):
    spelled = ["".join(rng.choices("0123456789..-+eE x", k=rng.randint(0, 5))) for _ in range(3 * ROWS)]
    rare = [
        "1_0",
        "nan",
        "-Inf",
        "sNaN7",
        "٣",
        "\x1c1",
        "1e99999999999999999999",
        "1" * 50,
        "0" * 90,
        "1\x00",
    ]
    kernels.check(parsed, [*spelled, "N/A", "NA", "null", "$1.50", "1,5", " 1.50\n"], rare)


def total_by_key(rows):
    totals = {}
    for key, value in rows:
        totals[key] = totals[key] + value if key in totals else value
    return totals


def spelled(rows):
    return sorted(map(repr, rows))


@pairs
def test_sums(kernels, rows):
    rdd = kernels.sc.parallelize(rows, 1).map(lambda p: (p[0] > 0, p[0] * p[1]))
    terms = [(a > 0, a * b) for a, b in rows]
    assert repr(kernels.run(rdd.values().sum)) == repr(sum(term for _, term in terms))
    assert kernels.metrics.rows_compiled >= len(rows) * (rows is not LONG)
    assert spelled(kernels.run(rdd.reduceByKey(add).collect)) == spelled(total_by_key(terms).items())
    assert repr(rdd.values().fold(Decimal(0), max)) == repr(max(0, *(term for _, term in terms)))


KEYS = [Decimal(text) for text in ("1.5", "1.50", "-0", "0.00", "1E+2", "100", "-1", "-2")]
KEYS += [number(3, range(-2, 2)) for _ in range(200)] + [a for a, _ in LONG[:100]]


@pytest.mark.parametrize("keys", [KEYS, [b for _, b in MONEY], [*KEYS * 3, 100, 1.5, ODD[1]]], ids=len)
def test_equal_decimals_are_one_key(kernels, keys):
    rows = [(key, i) for i, key in enumerate(keys)]
    rdd = kernels.sc.parallelize(rows, 1)
    assert spelled(rdd.reduceByKey(add, 3).collect()) == spelled(total_by_key(rows).items())
    assert dict(rdd.groupByKey(3).mapValues(len).collect()) == Counter(keys)
    assert repr(rdd.sortByKey(numPartitions=3).collect()) == repr(sorted(rows))
    for number, part in enumerate(rdd.partitionBy(7).glom().collect()):
        assert {hash(key) % 7 for key, _ in part} <= {number}
    others = [(Decimal(i).scaleb(-1), i) for i in range(-20, 20)]
    joined = [(a, b) for key, a in rows for other, b in others if key == other]
    assert sorted(rdd.join(kernels.sc.parallelize(others, 1), 3).values().collect()) == sorted(joined)


@pytest.mark.parametrize("kind", [pa.decimal128(15, 2), pa.decimal128(38, 18), pa.decimal256(30, 2)], ids=str)
def test_tables_in_and_out(kernels, kind):
    table = pa.table({"price": pa.array([None, *(a for a, _ in MONEY)], kind)}).slice(0, 200)
    prices = table["price"].to_pylist()
    rows = kernels.sc.fromArrow(table)
    assert rows.toArrow() == table
    doubled = rows.map(lambda r: None if r.price is None else r.price * 2)
    expected = [None if price is None else price * 2 for price in prices]
    assert repr(kernels.run(doubled.collect)) == repr(expected)
    assert kernels.metrics.rows_compiled == len(prices)
    assert doubled.toArrow().column(0).to_pylist() == expected


def test_the_drivers_own_context_does_not_reach_tasks(kernels):
    with decimal.localcontext(prec=3):
        assert kernels.sc.parallelize([100]).map(lambda n: Decimal(n) / 3).collect() == [THIRD]


@each(
    lambda p: tuple(x + y for x, y in zip(*p, strict=True)),
    lambda p: tuple(map(add, *p)),
    lambda p: tuple(map(sum, zip(*p, strict=False))),
)
def test_tuples_that_are_added_field_by_field_keep_their_types(kernels, function):
    rows = [((a, a * b, 1, 0.5, b), (b, a, 2, 1.5, a)) for a, b in MONEY]
    kernels.check(function, rows)
    assert (
        "-> tuple[Decimal, Decimal, int, float, Decimal]"
        in kernels.sc.parallelize(rows).map(function).explain()
    )
