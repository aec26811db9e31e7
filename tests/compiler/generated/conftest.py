"""Writes seeded random functions from grammar.txt, and rows for them."""

import collections
import copy
import enum
import math
import os
import random
import re
import textwrap
import warnings
from pathlib import Path

import llvmlite.binding as llvm
import numpy as np
import pytest

from colspark.core.errors import JobFailed
from colspark.native import jit
from colspark.runtime.folding import Folder
from colspark.runtime.table.sink import KeyedSink

# What generated functions may capture.
SURROUNDINGS = """
import collections, functools, itertools, math, operator
LIMIT, RATE, FLAG, NAME, ORIGIN = 5, 0.25, True, "oak", (2, -0.5)
PRIMES, WEIGHTS, WORDS = [2, 3, 5, 7, 11], [0.5, 1e-3, -2.25, 3.3], ["pear", "fig", "", "fig"]
SETTINGS = {"size": 4, "scale": 1.5, "name": "x"}
TABLE, NAMES = {0: 5, 1: -1, 2: 0, 3: 12, -7: 3}, {0: "zero", 3: "trois"}
RANKS, GRID = {"a": 1, "oak": 2, "": 0, "é": 9}, {(0, "a"): 1, (1, "oak"): 2, (2, ""): 3}
COUNTS, STOP_WORDS, EVENS = collections.Counter("banana"), {"a", "the", "to be"}, frozenset(range(0, 20, 2))
class Config:
    step = 3
    def scaled(self, n):
        return n * self.step
CONFIG = Config()
def clamp(value, low=0, *, high=10):
    return low if value < low else high if value > high else value
def total(*terms, extra=0):
    return sum(terms) + extra
def make_adder(n):
    return lambda m: m + n
def digit_sum(n):
    n, digits = abs(n), 0
    while n:
        n, digit = divmod(n, 10)
        digits += digit
    return digits
def parse(text):
    try:
        return int(text)
    except ValueError:
        return -1
def ratio(a, b):
    try:
        return a // b
    except ArithmeticError:
        return 0
def safe_root(x):
    try:
        return math.sqrt(x)
    except ValueError:
        return 0.0
def find(items, wanted):
    for place, item in enumerate(items):
        if item == wanted:
            return place
def countdown(n):
    while n > 0:
        yield n
        n -= 1
    yield from (0, -1)
def evens(items):
    for item in items:
        if item % 2 == 0:
            yield item
def grow(items, item):
    items.append(item)
def label(n, text):
    return f"{text}#{n:>3}"
add_ten, first = functools.partial(operator.add, 10), operator.itemgetter(0)
"""
POINT = collections.namedtuple("Point", "n v", module="generated")
BOUND = {"i": "int", "j": "int", "u": "float", "w": "str", "q": "pair"}
LOCALS = {
    "int": "count", "float": "mean", "number": "amount", "maybe": "best", "str": "text", "bool": "seen",
    "pair": "point",
}  # fmt: skip
CONTAINERS = {"kept": "[1, 2]", "marks": "[False, True]", "tally": '{"n": 0, "v": 0.0}'}
FIELDS = ["int", "int", "float", "float", "number", "maybe", "str", "bool"]
FIELDS += ["ints", "floats", "strs", "pair", "dict"]

EDGE_INTS = [0, -1, 2**31, -(2**31), 2**32, 2**53, 2**53 + 1]
EDGE_INTS += [2**62, 2**63 - 1, -(2**63), 1 - 2**63, 3037000500]
EDGE_FLOATS = [0.0, -0.0, math.inf, -math.inf, math.nan]
EDGE_FLOATS += [5e-324, 1.7e308, 2.0**53, 2.0**63, -(2.0**63), 1e16, 2.5, 1e-7]
WORDS = ["a", "oak", "to be", "12", "-7", "x,y,z", " Ash  elm ", "n", "banana", "the", "3.5", ""]
EDGE_WORDS = ["", "é", "ß", "İstanbul", "雪 と 月", "\U0001f332", "\0"]
EDGE_WORDS += ["a\x1fb\u2003c", "٣", "9" * 19, "1_0", "ab " * 9]


def grammar_in(path):
    grammar = {}
    for line in path.read_text(encoding="utf-8").splitlines():
        if heading := re.fullmatch(r"\[([a-z ]+)\]", line):
            forms = grammar[heading[1]] = []
        elif line and not line.startswith("#"):
            forms += line.split("  ¦  ")
    return grammar


GRAMMAR = grammar_in(Path(__file__).with_name("grammar.txt"))


class Author:
    """A scope maps each variable to its kind."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.result = "int"

    def expression(self, kind, scope, depth):
        choose = self.random.choice
        if depth > 0 and self.random.random() < 0.85 or kind == "any":
            return self.expand(choose(GRAMMAR[kind]), scope, depth - 1)
        kind = "ints" if kind == "iterable" else kind
        fitting = ("int", "float", "number") if kind == "number" else (kind,)
        names = [name for name, held in scope.items() if held in fitting]
        return choose(names if names and self.random.random() < 0.8 else GRAMMAR[f"{kind} leaf"])

    def expand(self, form, scope, depth, nesting=0):
        def fill(match):
            sign, kind, bound = match.groups()
            inner = scope | {name: BOUND[name] for name in bound.split("@")[1:]}
            if sign == "!":
                return LOCALS[kind]
            if kind == "simple":
                return self.expand(self.random.choice(GRAMMAR[kind]), inner, depth)
            if kind in ("block", "body"):
                return textwrap.indent(self.statements(inner, nesting - 1, kind == "body"), "    ")
            return self.expression(kind, inner, depth)

        form = form.replace("RESULT", f"${self.result}").replace("⏎", "\n").replace("→", "    ")
        # Each `while` has fuel of its own.
        return re.sub(r"([$!])([a-z]+)((?:@\w)*)", fill, form.replace("fuel", f"fuel{nesting}"))

    def statements(self, scope, nesting, may_jump=False):
        kinds = ["statement" if nesting > 0 else "simple"] * self.random.choice([1, 1, 2])
        if may_jump and self.random.random() < 0.4:
            kinds.insert(self.random.randrange(2), "jump")
        depth = self.random.choice([0, 1, 1])
        return "\n".join(self.expand(self.random.choice(GRAMMAR[k]), scope, depth, nesting) for k in kinds)

    def function(self, name, parameters, result):
        """The source of a function of one expression, or of statements."""
        head = f"def {name}({', '.join(parameters)}):\n"
        if self.random.random() < 0.55:
            return (
                f"{head}    return {self.expression(result, parameters, self.random.choice([1, 2, 2, 3]))}\n"
            )
        self.result = result
        scope = parameters | {variable: kind for kind, variable in LOCALS.items()}
        body = self.statements(scope, self.random.choice([1, 1, 2]))
        body += f"\nreturn {self.expression(result, scope, 1)}"
        used = [
            variable
            for variable in [*LOCALS.values(), *CONTAINERS]
            if re.search(rf"(?<!\.)\b{variable}\b", body)
        ]
        if name == "subject":
            body = re.sub(r"return (.*)", rf"return (\1, {', '.join(used)})", body)
        starts = [f"{v} = {CONTAINERS.get(v) or self.expression(scope[v], parameters, 0)}\n" for v in used]
        return head + textwrap.indent("".join(starts) + body, "    ") + "\n"

    def helper(self):
        source = "helper("
        while "helper(" in source:
            source = self.expression("int", {"n": "int", "x": "float"}, 1)
        return f"def helper(n, x):\n    return {source}\n"

    def run(self, source, **names):
        """The globals that the source leaves."""
        scope = {"__name__": "generated", "Point": POINT, **names}
        exec(compile(SURROUNDINGS + source, "generated.py", "exec"), scope)
        return scope

    def fields(self):
        return {f"{kind}_{n}": kind for n, kind in enumerate(["int", *self.random.sample(FIELDS, 5)])}

    def value(self, kind, awkwardness=0.0):
        """`awkwardness` is the chance that each number or string is one from the edges."""
        chance = self.random
        is_awkward = chance.random() < awkwardness
        match kind:
            case "int":
                return (
                    chance.choice(EDGE_INTS)
                    if is_awkward
                    else chance.randint(*chance.choice([(-3, 9), (-99, 99)]))
                )
            case "float":
                return (
                    chance.choice(EDGE_FLOATS)
                    if is_awkward
                    else round(chance.uniform(-9, 30), chance.choice([0, 2, 17]))
                )
            case "str":
                return chance.choice(EDGE_WORDS if is_awkward else WORDS)
            case "bool":
                return chance.random() < 0.5
            case "number":
                return self.value(chance.choice(["int", "float"]), awkwardness)
            case "maybe":
                return None if chance.random() < 0.35 else self.value("int", awkwardness)
            case "pair":
                return self.value("int", awkwardness), self.value("float", awkwardness)
            case "dict":
                return dict(zip("nv", self.value("pair", awkwardness), strict=True))
        return [self.value(kind[:-1], awkwardness) for _ in range(chance.choice([0, 1, 2, 3, 4, 6]))]


@pytest.fixture(autouse=True)
def validated_tables(monkeypatch):
    """Checks a keyed table's invariants after each chunk, and notes whether the table had entries."""
    fold, checked = Folder.fold, []

    def fold_and_validate(self, chunk):
        fold(self, chunk)
        if isinstance(self._sink, KeyedSink):
            self._sink._table.validate()
            checked.append(self._sink._table.uses_entries)

    monkeypatch.setattr(Folder, "fold", fold_and_validate)
    return checked


@pytest.fixture
def author():
    return Author


@pytest.fixture(autouse=True)
def unoptimised_if_asked(monkeypatch):
    """LLVM's optimiser takes most of the time of a long run."""
    if os.environ.get("COLSPARK_TEST_UNOPTIMISED"):
        tuning, host = llvm.create_pipeline_tuning_options, jit.host()
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        machine = llvm.Target.from_triple(host.triple).create_target_machine(
            cpu=host.cpu, features=host.features, opt=0, reloc="pic", codemodel="small"
        )
        monkeypatch.setattr(llvm, "create_pipeline_tuning_options", lambda speed_level: tuning(speed_level=0))
        monkeypatch.setattr(jit, "to_object", lambda module, _: machine.emit_object(module))
        monkeypatch.setenv("COLSPARK_CHECK_IR", "0")


@pytest.fixture
def seeds():
    """`seeds(n)` gives the first n, unless COLSPARK_TEST_SEEDS asks for others, as in "0:5000"."""
    chosen = os.environ.get("COLSPARK_TEST_SEEDS")
    return lambda count: range(*map(int, chosen.split(":"))) if chosen else range(count)


@pytest.fixture
def read_grammar():
    return grammar_in


class ShortAuthor:
    """Expands another grammar, whose variables are fixed. A kind has its forms, and those of "KIND leaf"."""

    def __init__(self, path, seed):
        self.grammar = grammar_in(path)
        self.random = random.Random(seed)

    def expand(self, form, depth):
        def fill(match):
            indent, kind = match[1] or "", match[2]
            goes_on = kind in self.grammar and depth > 0 and self.random.random() < 0.8
            forms = self.grammar[kind if goes_on or f"{kind} leaf" not in self.grammar else f"{kind} leaf"]
            return textwrap.indent(self.expand(self.random.choice(forms), depth - 1), indent)

        return re.sub(r"(    )?\$([a-z]+)", fill, form.replace("⏎", "\n").replace("→", "    "))


def exactly(value):
    """What tells apart any two values that differ in a type, a bit, an attribute or a matrix's layout."""
    if isinstance(value, np.ndarray):
        is_by_columns = value.ndim == 2 and min(value.shape) > 1 and value.flags.f_contiguous
        return value.dtype.name, value.shape, repr(value.tolist()), is_by_columns
    if isinstance(value, enum.Enum):
        return value
    if isinstance(value, tuple | list):
        return type(value), list(map(exactly, value))
    if type(value).__module__ == "generated":
        return type(value), exactly(value.__getstate__())
    return [(key, exactly(item)) for key, item in value.items()] if type(value) is dict else repr(value)


def agree(found, expected):
    """A strided view of a matrix may come back in either layout."""
    if type(found) is type(expected) is tuple and len(found) == len(expected):
        return all(map(agree, found, expected))
    if type(found) is type(expected) is np.ndarray and not expected.flags.forc:
        found, expected = found.copy(), expected.copy()
    return exactly(found) == exactly(expected)


class Differences:
    """Runs generated functions, each named `subject`, in kernels and in CPython."""

    def __init__(self, kernels):
        self.kernels = kernels
        self.tally, self.refusals, self.seeds = collections.Counter(), collections.Counter(), []

    def check_map(self, seed, surroundings, source, rows):
        """Rows on which CPython raises must fail their jobs. Those on which NumPy warns are left out."""
        function = self._define(surroundings, source)
        rows = rows(function.__globals__) if callable(rows) else rows
        outcomes = [self._outcome(function, copy.deepcopy(row)) for row in rows]
        pairs = list(zip(rows, outcomes, strict=True))
        good = [row for row, outcome in pairs if not isinstance(outcome, Exception)]
        failing = [
            pair for pair in pairs if isinstance(pair[1], Exception) and not isinstance(pair[1], Warning)
        ]
        expected = tuple(outcome for outcome in outcomes if not isinstance(outcome, Exception))
        if self._compare(seed, source, good, expected, lambda rdd: tuple(rdd.map(function).collect())):
            for row, error in failing[:1]:
                found = self._outcome(self.kernels.sc.parallelize([*good, row], 1).map(function).collect)
                if type(getattr(found, "__cause__", None)) is not type(error):
                    self._report(seed, source, f"{error!r} was expected, not {found!r}"[:600])

    def check(self, seed, surroundings, source, rows, reference, action):
        """`reference(function)` must give what `action(rdd, function)` does."""
        function = self._define(surroundings, source)
        rows = rows(function.__globals__) if callable(rows) else rows
        if not isinstance(expected := self._outcome(reference, function), Exception):
            self._compare(seed, source, rows, expected, lambda rdd: action(rdd, function))

    def finish(self, least_compiled, least_in_kernels):
        print(*(f"{n} refused: {why}" for why, n in self.refusals.most_common()), dict(self.tally), sep="\n")
        assert not self.seeds
        assert self.tally["compiled"] >= least_compiled * self.tally["functions"]
        assert self.tally["in_kernels"] >= least_in_kernels * self.tally["rows"]

    def _define(self, surroundings, source):
        scope = {"__name__": "generated"}
        exec(compile(surroundings + source, "generated.py", "exec"), scope)
        return scope["subject"]

    def _outcome(self, function, *arguments):
        try:
            with warnings.catch_warnings(action="error", category=RuntimeWarning):
                return function(*arguments)
        except Exception as error:
            return error

    def _compare(self, seed, source, rows, expected, action):
        """Whether it compiled."""
        self.tally["functions"] += bool(rows)
        try:
            found = self.kernels.run(lambda: action(self.kernels.sc.parallelize(rows, 1))) if rows else ()
        except JobFailed as error:
            reason = next((line for line in str(error).splitlines() if "not compiled:" in line), "")
            if reason and "fault of the compiler's own" not in reason:
                self.refusals[reason.rpartition("): ")[2]] += 1
            elif "no rows of a type that columns hold" not in str(error):
                self._report(seed, source, str(error)[-900:])
            return False
        in_kernels = min(len(rows), self.kernels.metrics.rows_compiled)
        self.tally.update(compiled=bool(rows), rows=len(rows), in_kernels=in_kernels)
        if in_kernels < len(rows) / 2:
            print(f"seed {seed}: only {in_kernels} of {len(rows)} rows finished in the kernel\n{source}")
        if not agree(found, expected):
            while type(found) is type(expected) is tuple and len(found) == len(expected):
                found, expected = next(pair for pair in zip(found, expected, strict=True) if not agree(*pair))
            self._report(seed, source, f"{str(exactly(found))[-400:]}, not\n{str(exactly(expected))[-400:]}")
        return bool(rows)

    def _report(self, seed, source, difference):
        self.seeds.append(seed)
        print(f"seed {seed} DIFFERS: {difference}\n{source}", flush=True)


@pytest.fixture
def short_author():
    return ShortAuthor


@pytest.fixture
def differences(kernels):
    return Differences(kernels)
