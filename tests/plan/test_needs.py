"""Generated functions give the same of a pruned row as of the whole."""

import random

import pytest

from colspark import Row
from colspark.columns.decode import decode
from colspark.columns.encode import encode
from colspark.compiler.python.field_reads import use_of
from colspark.plan.needs import EVERYTHING
from colspark.plan.pruning import pruned

INNER = Row(a=1, b="text", c=(2, 3, 4, 5), d={"a": 6, "b": (7, 8, 9, 10), "c": [11], "d": 12})
ROWS = [
    (INNER, (13, 14, INNER, 15), maybe, Row(a=INNER, b=(INNER, INNER), count=16, d=17))
    for maybe in (INNER, None)
]
EXPRESSIONS = [
    *["{0}[0]", "{0}[1]", "{0}[2]", "{0}[3]", "{0}.a", "{0}.d", "{0}['b']", "({0}, {1})"] * 4,
    *["{0}[-1]", "{0}[1:]", "{0}.count", "len({0})", "{0} is None", "({0} or {1})", "[{0}, {1}][1]"],
    *["({0} if {1} is None else {2})", "({0} if {1} else {2})", "(*{0}, {1})", "{0} == {1}", "(y := {0})"],
    *["second({0}, {1})", "second(b={0}, a={1})", "either({0}, {1})", "next(items({0}))", "second(*{0})"],
    *["(lambda: {0})()", "(lambda z: {0})({1})", "[{0} for _ in 'ab'][1]", "[x for x in ({0},)][0]"],
]
STATEMENTS = [
    *["x = {0}", "y = {0}", "row = {0}", "x, y = {0}, {1}", "x, y, _, _ = {0}", "x, *y = {0}", "x = y = {0}"],
    *["if {0} is None: return {1}", "if {0}: x = {1}", "for _ in 'ab': y = {0}", "for x in {0}: pass"],
    *["for n in 0, 1:\n  if n: return {0}\n  y = {1}", "try: x = {0}\n except Exception: return {1}"],
    "def inner():\n  nonlocal row\n  row = {0}\n inner()",
]
HELPERS = """
def second(a, b): return b
def either(a, b):
    if a is None: return b
    return a, b
def items(a): yield a[0]
"""


def function(chance):
    names = ["row"] * 2

    def filled(templates, depth):
        if not depth:
            return chance.choice(names)
        return chance.choice(templates).format(*(filled(EXPRESSIONS, chance.randrange(depth)) for _ in "abc"))

    lines = []
    for _ in range(chance.randrange(3)):
        lines.append(filled(STATEMENTS, 3))
        names += [name for name in "xy" if f"{name} =" in lines[-1] or f"{name}," in lines[-1]]
    source = "def f(row):\n" + "".join(f" {line}\n" for line in [*lines, f"return {filled(EXPRESSIONS, 3)}"])
    namespace = {}
    try:
        exec(HELPERS + source, namespace)
    except SyntaxError:
        return function(chance)
    return namespace["f"], source


def outcome(first, second, row):
    try:
        result = second(first(row))
    except Exception as error:
        return type(error)
    return None if "method" in repr(result) else repr(result)


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
def test_two_steps_cannot_tell_that_their_rows_are_pruned():
    chance, (column,), narrowed = random.Random(0), encode(ROWS), 0
    for _ in range(1500):
        (first, one), (second, other) = function(chance), function(chance)
        rows = decode(pruned(column, use_of(first).before(use_of(second).before(EVERYTHING))))
        expected = [outcome(first, second, row) for row in ROWS]
        assert [outcome(first, second, row) for row in rows] == expected, one + other
        narrowed += rows != ROWS and isinstance(expected[0], str)
    assert narrowed > 40
