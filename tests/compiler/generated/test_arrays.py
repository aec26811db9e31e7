"""Generated functions that make, alias and change arrays give NumPy's very bits, types and layouts."""

import copy
import functools
import operator
import random
import re
import textwrap
from pathlib import Path

import numpy as np
import pytest

QUICK_RUN = 14
ROWS = 12
SURROUNDINGS = """
import numpy as np
WEIGHTS, GRID = np.linspace(0, 1, 20), np.arange(6.0).reshape(2, 3) / 4
def same(array):
    return array
def bump(array, amount):
    array[0] += amount
"""
STARTS = {
    "kept": "[v]", "pair": "(w, 1.0)", "q": "m * 0.5", "w": "np.zeros(len(a))", "v": "a + b",
}  # fmt: skip


def function_source(writer):
    body = [writer.expand("$statement", 2) for _ in range(writer.random.choice([0, 0, 1, 2, 3, 4]))]
    text = "\n".join([*body, result := writer.expand("$any", writer.random.choice([2, 3]))])
    starts, names = [], []
    for name, start in STARTS.items():
        if re.search(rf"\b{name}\b", "\n".join([text, *starts])):
            starts.insert(0, f"{name} = {start}")
            names.append(name)
    seen = [*names, "a", "k", "m"] if body else []
    lines = ["a, b, k, m, xs, line, n, x = row", *starts, *body, f"return {', '.join([result, *seen])}"]
    return "def subject(row):\n" + textwrap.indent("\n".join(lines), "    ") + "\n"


def rows_for(seed):
    chance = np.random.default_rng(seed)
    fixed = chance.choice([0, 0, 1, 3, 9, 21])
    order = chance.choice(["C", "C", "F"])
    rows = []
    for _ in range(ROWS):
        width = fixed or chance.choice([1, 2, 3, 8, 17, 40, 131])
        a, b, xs, parsed = chance.normal(0, 2, (4, width))
        height = chance.choice([2, 3, 10, 33, 1 if order == "C" else 2])
        m = chance.normal(0, 2, (height, width)).copy(order)
        line = " ".join(map(str, parsed.round(3).tolist()))
        numbers = int(chance.integers(0, 4)), float(chance.normal())
        rows.append((a.copy(), b.copy(), chance.integers(-5, 9, width), m, xs.tolist(), line, *numbers))
    return rows


@pytest.fixture
def writer_for(short_author):
    return functools.partial(short_author, Path(__file__).with_name("arrays.txt"))


def test_generated_functions_of_arrays(differences, writer_for, seeds):
    for seed in seeds(QUICK_RUN):
        source = function_source(writer_for(seed))
        differences.check_map(seed, SURROUNDINGS, source, rows_for(seed))
    differences.finish(least_compiled=0.8, least_in_kernels=0.85)


STATES = ["np.zeros(WIDTH)", "np.zeros((2, WIDTH))", "(np.zeros(WIDTH), 0)"]
STATES += ["(np.zeros(WIDTH), np.ones((2, WIDTH)))"]
CHANGES = [
    "v += a", "v[0] += x", "v[-1] = v[0] * 0.5", "v[:] = v[::-1] / 2", "v *= 0.5", "v = v + a",
    "v[0] += 10 // n", "x = 2 ** (n * 30)", "v[1:] = v[:-1]", "v = v[::-1]", "v = a", "v[a > 0] = x",
]  # fmt: skip


def test_generated_folds_of_arrays(differences, seeds):
    """A row that steps aside half way through must leave the state as it found it."""
    for seed in seeds(QUICK_RUN // 2):
        chance, numbers = random.Random(seed), np.random.default_rng(seed)
        width, start = chance.choice([3, 20]), chance.choice(STATES)
        zero = eval(start, {"np": np, "WIDTH": width})
        opening = (
            "v, rest = state" if type(zero) is tuple else "v = state[0]" if zero.ndim == 2 else "v = state"
        )
        closing = "state" if type(zero) is not tuple and zero.ndim == 2 else "v"
        if type(zero) is tuple:
            closing = chance.choice(["v, rest", "v, rest + 1"])
            opening += chance.choice(["", "\nrest += 2"])
        changes = [change for change in chance.sample(CHANGES, 3) if change != "v[0] += 10 // n" or seed % 2]
        body = "\n".join(["a, n, x = row", opening, *changes, f"return {closing}"])
        source = "def subject(state, row):\n" + textwrap.indent(body, "    ") + "\n"
        rows = [
            (numbers.normal(size=width), chance.choice([1] * 9 + [3]), chance.random())
            for _ in range(3 * ROWS)
        ]

        def expected(function, rows=rows, zero=zero):
            return functools.reduce(function, copy.deepcopy(rows), copy.deepcopy(zero))

        def whole(rdd, function, zero=zero):
            return rdd.aggregate(zero, function, lambda _, result: result)

        def by_key(rdd, function, zero=zero):
            return rdd.keyBy(lambda _: 1).aggregateByKey(zero, function, operator.add).collect()[0][1]

        action = by_key if type(zero) is not tuple and seed % 3 else whole
        differences.check(seed, SURROUNDINGS, source, rows, expected, action)
    differences.finish(least_compiled=0.7, least_in_kernels=0.7)
