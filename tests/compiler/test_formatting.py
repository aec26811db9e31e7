"""Numbers to and from text, f-strings and templates, against CPython."""

# ruff: noqa: UP030, UP031, UP032

import math
import random

import pytest

from colspark.core.errors import NotCompiled

rng = random.Random(1)
INTS = [0, 1, -1, 42, -999, 1000, -1234567, 2**53 + 1, *(rng.randint(-(10**9), 10**9) for _ in range(30))]
ODD_INTS = [2**63 - 1, -(2**63), 2**70]
FLOATS = [0.0, -0.0, 0.5, 2.5, 0.125, 2.675, -0.001, 1e-5, 999.9996, 100.0, 1234567.891, math.nan, -math.inf]
FLOATS += [rng.uniform(-1, 1) * 10 ** rng.randint(-4, 9) for _ in range(60)]
ODD_FLOATS = [1e16, 1e22, 1e300, 5e-324, -1e-40]
WORDS = ["", "a", "naïve", "日本語のテキスト", "twelve chars"]
PLACES = 3


def each(*functions):
    return pytest.mark.parametrize("function", functions, ids=lambda f: f"line {f.__code__.co_firstlineno}")


@each(
    lambda n: (
        str(n),
        repr(n),
        f"{n}",
        f"<{n:05d}|{n:,}|{n:_d}|{n:+}|{n: 6}|{n > 0}|{n > 0:3}>",
        hex(n),
        bin(n),
    ),
    lambda n: f"{n:x}|{n:#012X}|{n:#o}|{n:é^11}|{n:<7}|{n:*=+9}|{n:<07}|{n:>15,}|{n!s:4}",
    lambda n: "%d|%5i|%-5d|%05d|%+d|% d|%#x|%s|%6s|%%" % (n, n, n, n, n, n, n, n, n),
)
def test_ints(kernels, function):
    kernels.check(function, INTS, ODD_INTS)


@each(
    lambda x: (str(x), f"{x}|{x!r}|{x:12}|{x:,}|{x:.2f}|{x:+010.3f}|{x:,.0f}|{x:.1%}|{x:F}"),
    lambda x: f"{x:e}|{x:.0E}|{x:g}|{x:9.3g}|{x:.0g}|{x:.3}|{x:.{PLACES}f}|{x:>{PLACES}.{1}f}",
    lambda x: "%f|%.2f|%-9.1f|%09.f|%e|%G|%s" % (x, x, x, x, x, x, x),
    lambda x: (round(x, 2), round(x, 0), round(x, -1), round(x, ndigits=PLACES), round(x, 15)),
)
def test_floats(kernels, function):
    kernels.check(function, FLOATS, ODD_FLOATS)


def test_numbers_in_the_other_kind_of_format(kernels):
    kernels.check(lambda n: f"{n:.1f}|{n:e}" + "%.2f" % n, INTS, ODD_INTS)
    kernels.check(lambda x: "%d" % x, [0.5, -2.7, 1e15], [1e30, math.inf, math.nan])


@each(
    lambda s: f"{s}|{s:8}|{s:>8}|{s:·^8}|{s:.2}|{s:07.3s}" + "%s|%5.2s|%-05s" % (s, s, s),
    lambda s: (
        "{} {:>6}{{}}".format(s, s),
        "{1}{0!s:3}{1}".format(s, 1.5),
        "{a}:{b:03}".format(a=s, b=len(s)),
    ),
)
def test_strings(kernels, function):
    kernels.check(function, WORDS)


def test_values_of_several_types(kernels):
    rows = [(i, [None, 1.5, 7][i % 3], "plain") for i in range(30)]
    odd = [(1, None, "it's"), (1, None, "é\n\\")]
    kernels.check(lambda r: (str(r), f"{r[1]}|{r[:1]}|{[r[0], True]}|{r[2]!r}", "%s,%s,%r" % r), rows, odd)
    kernels.check(lambda r: f"{r[1]:.1f}", rows)


def test_a_captured_precision_is_not_stale(kernels):
    for places in (1, 4):
        kernels.check(lambda x, places=places: f"{x:.{places}f}", FLOATS)
        kernels.check(lambda x, places=places: ("%." + str(places + 1) + "f") % x, FLOATS)


def test_a_format_that_is_not_the_one_guessed_steps_aside(kernels):
    def shown(x):
        parts = [part for part in ("%d",)]  # noqa: C416
        if x > 5:
            parts.append("!")
        return "".join(parts) % x

    kernels.check(shown, [1, 2, 3], odd=[6, 7])


@each(lambda x: f"{x:n}", lambda x: f"{x:010,}", lambda x: f"{x:{x}}", lambda x: "{0.real}".format(x))
def test_other_formats_are_refused(kernels, function):
    with pytest.raises(Exception) as refusal:
        kernels.sc.parallelize(INTS, 1).map(function).collect()
    assert NotCompiled in (type(refusal.value), type(refusal.value.__cause__))


def or_none(parse):
    def parsed(text):
        try:
            return parse(text)
        except ValueError:
            return None

    return parsed


def test_reading_ints(kernels):
    good = [*map(str, INTS), " 7\n", "+7", "1_000"]
    odd = ["٤٢", "9" * 19, "\xa05", "1__0", "--1", "1 2", "\x1c1", str(-(2**63))]
    kernels.check(int, good, [*odd, "", "x"])
    kernels.check(or_none(int), [*good, "", "-", "n/a", "1.0"], odd)
    kernels.check(lambda s: int(s, 16), ["ff", "-1A"], ["0x1f", "g"])


def test_reading_floats(kernels):
    good = [*map(repr, FLOATS), ".5", " 1E3 ", "-Infinity"]
    odd = ["1_0.5", "８.5", "1e400", "4.9e-324", "1e", "1.2.3", "inf\xa0", "inf\x1c", "1e000000001"]
    kernels.check(float, good, [*odd, ""])
    kernels.check(or_none(float), [*good, "", ".", "n/a", "1,5"], odd)
    kernels.check(lambda s: (float(s.encode()), float("-inf")), good)
