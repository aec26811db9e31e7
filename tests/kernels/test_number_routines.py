"""The routines that read, print and round numbers, and the calendar, against CPython."""

import itertools
import math
import os
import random
import struct
from datetime import date
from decimal import Decimal

import numpy as np
import pytest

from colspark.native import call
from colspark_kernels import calendar, decimals, parsing, printing, text

# Random cases of each kind; raise it for a long run.
COUNT = int(os.environ.get("COLSPARK_TEST_NUMBERS", "600"))
EDGES = [0.0, -0.0, 0.5, 1.5, 2.5, 0.125, 2.675, 1.005, 9.995, 99999.5, 1e15, 1e16, 1e22, 1e23, 1e-4, 1e-5]
EDGES += [
    5e-324,
    1e-323,
    2.2250738585072014e-308,
    1.7976931348623157e308,
    math.inf,
    -math.inf,
    math.nan,
    250.0,
]


@pytest.fixture(autouse=True)
def check_bounds(monkeypatch):
    monkeypatch.setenv("COLSPARK_CHECK_BOUNDS", "1")


def bits_of(x):
    return struct.unpack("q", struct.pack("d", x))[0]


def parsed(routine, s, *arguments):
    data = s.encode()
    return call(routine, np.frombuffer(data, np.uint8).copy(), len(data), *arguments)


def printed(routine, *arguments):
    out = np.zeros(printing.NUMBER_BYTES + text.SLACK, np.uint8)
    size = call(routine, *arguments, out)
    return None if size == decimals.UNSURE else out[:size].tobytes().decode()


def ordinary_floats():
    rng = random.Random(1)
    for _ in range(COUNT):
        yield rng.uniform(-1, 1) * 10 ** rng.randint(-3, 8)
        yield round(rng.uniform(-1000, 1000), rng.randrange(5))
        yield rng.randrange(10**5) / 2 ** rng.randrange(12)


def any_floats():
    rng = random.Random(2)
    yield from EDGES
    yield from ordinary_floats()
    for _ in range(COUNT):
        yield struct.unpack("d", rng.randbytes(8))[0]
        yield rng.random() * 10.0 ** rng.randint(-30, 22)


def short_texts(alphabet, longest):
    for size in range(longest + 1):
        yield from map("".join, itertools.product(alphabet, repeat=size))


def damaged(texts):
    rng = random.Random(3)
    for s in texts:
        at = rng.randint(0, len(s))
        yield s[:at] + rng.choice("-+._ eE/:\0\x1c@`é٤") + s[at + rng.randrange(2) :]


def test_ints_are_read():
    rng = random.Random(4)
    plain = [str(rng.randint(-(2**bits) + 1, 2**bits - 1)) for bits in range(64) for _ in range(COUNT // 50)]
    for s in [*plain, " 7\n", "+7", "-0", "007", "1_000", str(2**63 - 1), "-12345678"]:
        assert parsed(parsing.parse_int, s) == int(s)
    odd = [*short_texts("-+ _19a", 4), *damaged(plain), str(2**63), str(2**64 + 5), "9" * 30, "0" * 5000]
    for s in odd:
        for base, result in [
            (10, parsed(parsing.parse_int, s)),
            (36, parsed(parsing.parse_int_in_base, s, 36)),
        ]:
            assert result == parsing.NOT_AN_INT or result == int(s, base)
    assert parsed(parsing.parse_int_in_base, "-fF", 16) == -255


def test_ordinary_floats_are_read():
    named = [
        "-Infinity",
        "inf",
        "+nAn",
        "-nan",
        ".5",
        "5.",
        "-.5",
        "1E3",
        " 1.5\n",
        "0e999",
        "9007199254740993",
    ]
    for s in [
        *named,
        *(format(x, spec) for x in ordinary_floats() for spec in ("", ".2f", ".0f", ".18e", ".25f")),
    ]:
        result = parsed(parsing.parse_float, s)
        assert result == bits_of(float(s)) or (result == decimals.UNSURE and len(s) > 20), s


def test_odd_floats_are_read_exactly_or_not_at_all():
    texts = [repr(x) for x in any_floats()]
    ties = [(Decimal(x) + Decimal(math.nextafter(x, 0))) / 2 for x in any_floats() if math.isfinite(x)]
    near_ties = [format(tie, spec) for tie in ties for spec in (".16e", ".18e", ".27e")]
    extremes = [
        "1e400",
        "1e-400",
        "1.7976931348623159e308",
        "2.2250738585072011e-308",
        "1e+",
        "infinit",
        "in\6",
    ]
    for s in [*texts, *near_ties, *damaged(texts), *short_texts("-+.e10 ", 4), *extremes]:
        result = parsed(parsing.parse_float, s)
        assert result == decimals.UNSURE or result == bits_of(float(s)), s


def test_ints_are_printed():
    near_powers = [sign * (10**power + step) for power in range(19) for step in (-1, 0) for sign in (1, -1)]
    for n in [*near_powers, *(2**bits for bits in range(63)), 2**63 - 1, -(2**63)]:
        assert printed(printing.write_int, n) == str(n)
        for spec, bits, ten in [("b", 1, "a"), ("o", 3, "a"), ("X", 4, "A")]:
            assert printed(printing.write_bits, n, bits, ord(ten)) == format(n, spec)


def test_repr_of_floats():
    powers = [2.0**power for power in range(-1074, 1024)] + [
        float(f"1e{power}") for power in range(-323, 309)
    ]
    for x in [
        *any_floats(),
        *powers,
        *(math.nextafter(x, 0) for x in powers),
        *(n * 5e-324 for n in range(99)),
    ]:
        assert printed(printing.write_float, x) == repr(x)


def formatted(x, precision):
    yield "f", printed(printing.write_fixed, x, precision)
    yield "e", printed(printing.write_significant, x, printing.SCIENTIFIC, precision)
    yield "g", printed(printing.write_significant, x, printing.GENERAL, max(precision, 1))
    yield "", printed(printing.write_significant, x, printing.GENERAL_WITH_POINT, max(precision, 1))


def test_floats_with_a_precision():
    rng = random.Random(5)
    for x in any_floats():
        for precision in (rng.randrange(4), rng.randrange(printing.MOST_DIGITS)):
            for kind, result in formatted(x, precision):
                assert result in (None, format(x, f".{precision}{kind}")), (x, precision, kind)
    assert all(result for x in ordinary_floats() for _, result in formatted(x, 6))


def test_rounding():
    rng = random.Random(6)
    for x in any_floats():
        for places in (0, 2, -1, rng.randint(-20, 30), 400, -(2**63)):
            result = call(decimals.round_float, x, places)
            assert result == decimals.UNSURE or result == bits_of(round(x, places)), (x, places)
    assert all(call(decimals.round_float, x, 2) != decimals.UNSURE for x in ordinary_floats())


def test_calendar():
    epoch = date(1970, 1, 1).toordinal()
    assert (1 - epoch, date.max.toordinal() - epoch) == (calendar.FIRST_DAY, calendar.LAST_DAY)
    for year in (0, 1, 4, 100, 400, 1900, 1969, 1970, 2000, 2023, 2024, 9999, 10000):
        for month, day in itertools.product(range(14), range(33)):
            days = call(calendar.day_number, year, month, day)
            try:
                expected = date(year, month, day).toordinal() - epoch
            except ValueError:
                assert days == calendar.NOT_A_DAY
            else:
                assert days == expected
                packed = year << calendar.YEAR_SHIFT | month << calendar.MONTH_SHIFT | day
                assert call(calendar.civil_date, days) == packed
