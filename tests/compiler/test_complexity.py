"""What CPython does in one step, a kernel does in one step too, or leaves to CPython."""

import math

import pytest

from colspark.compiler.rules.text.rescans import FAR_BYTES

LONG = 3 * FAR_BYTES


def test_views_of_a_dict(kernels):
    names, weights = {1: "a", 2: "b", 7: ""}, {"a": 1.0, "b": math.nan}
    pairs = [(n, name) for n in range(9) for name in ("a", "b", "")]
    kernels.check(lambda p: (p[0] in names.keys(), p[1] in names.keys(), p[0] / 2 in names.keys()), pairs)  # noqa: SIM118
    kernels.check(lambda p: (p in names.items(), p[::-1] in weights.items(), p[1] in names.values()), pairs)
    kernels.check(lambda p: (p[1], [p[0]]) in weights.items(), pairs)
    kernels.check(lambda p: p[1] in (names.keys() if p[0] % 2 else weights.keys()), pairs)
    kernels.check(lambda w: (w, weights[w]) in weights.items(), ["a"], ["b", "c"])


def test_views_are_searched_by_hash(kernels, monkeypatch):
    from colspark.compiler.rules.containers import hash_index

    indexed, filled = [], hash_index._filled
    monkeypatch.setattr(hash_index, "_filled", lambda keys, n: indexed.append(len(keys)) or filled(keys, n))
    three, four = dict.fromkeys(range(3), 0), dict.fromkeys(range(4), 0)
    kernels.check(lambda n: (n in three.keys(), (n, 0) in four.items()), list(range(6)))  # noqa: SIM118
    assert set(indexed) == {3, 4}


def test_a_range_is_not_searched(kernels):
    small = [(n, a, b, step) for n in range(-7, 8) for a, b in ((-5, 6), (6, -5)) for step in (1, 2, -1, -3)]
    huge = [(2**61 + n, 0, 2**62, 2) for n in (0, 1)] + [(-(2**63), 5, -(2**62), -3), (2**63 - 1, -9, 9, 8)]
    odd = [(0, 0, -1, -(2**63)), (-(2**63), 0, -(2**63), -(2**63)), (1, 0, 5, 0)]
    kernels.check(lambda r: (r[0] in range(*r[1:]), (r[0] > 0) in range(*r[1:])), small + huge, odd)


def test_an_intersection_from_either_side(kernels):
    rows = [(list(range(a)), list(range(2, b))) for a in range(1, 7) for b in range(3, 9)]
    kernels.check(lambda r: sorted(set(r[0]) & set(r[1])), rows)


def by_index(s):
    return sum(s[i] == "a" for i in range(len(s)))


def from_the_end(s):
    return sum(s[-i] == "a" for i in range(len(s)))


def by_length(s):
    i = 0
    while i < len(s):
        i += 1
    return i


def built_up(s):
    result = ""
    for i, letter in enumerate(s):
        result += f"{i}{letter}"
    return result


@pytest.mark.parametrize("function", [by_index, from_the_end, by_length, built_up])
def test_a_loop_over_a_long_string_steps_aside(kernels, function):
    kernels.check(function, ["banana", "é" * 100, ""] * 20, ["aé" * LONG, "ab" * LONG])
    assert kernels.run(kernels.sc.parallelize(["ab" * LONG], 1).map(function).count) == 1
    assert kernels.metrics.rows_compiled == 0


def test_long_strings_that_are_each_read_once_stay_in_the_kernel(kernels):
    pages = [",".join(["é" * FAR_BYTES] * 40)]
    kernels.check(lambda s: [(len(p), p[-FAR_BYTES], len(p + "x")) for p in s.split(",")], pages)
    kernels.check(lambda s: [len(p) for p in s.replace("a", "b").split(",")], ["a" * LONG] * 40)


def test_captured_text_is_indexed_directly_if_it_is_ascii(kernels):
    near, far = [0, 5, -1, -9, 100], [LONG - 1, -LONG, 2 * LONG - 1, 2 * LONG, -(2**63), 2**63 - 1]
    for text, rows, odd in (("ab" * LONG, near + far, []), ("aé" * LONG, near, far)):
        kernels.check(lambda i, text=text: (text[i], text[i:][:3], text[:i][-2:], len(text)), rows, odd)
