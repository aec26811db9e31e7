"""Generated functions that make, alias and change instances give CPython's values, types and exceptions."""

import copy
import functools
import random
import re
import textwrap
from pathlib import Path

QUICK_RUN = 16
ROWS = 12
SURROUNDINGS = """
import copy, dataclasses, enum, random
@dataclasses.dataclass(frozen=True, order=True)
class Vec:
    i: int
    j: int
    def __add__(self, other):
        return Vec(self.i + other.i, self.j + other.j)
    def __radd__(self, other):
        return self if other == 0 else NotImplemented
    def __rmul__(self, factor):
        return Vec(factor * self.i, factor * self.j)
    def __neg__(self):
        return Vec(-self.i, -self.j)
    def __abs__(self):
        return (self.i * self.i + self.j * self.j) ** 0.5
    def __getitem__(self, index):
        return (self.i, self.j)[index]
@dataclasses.dataclass
class Box:
    LIMIT = 7
    n: int = 0
    x: float = 0.0
    @classmethod
    def of(cls, vec):
        return cls(vec.i, vec.j / 2)
    @property
    def half(self):
        return self.x / 2
    @half.setter
    def half(self, value):
        self.x = 2 * value
    @property
    def place(self):
        return Vec(self.n, self.LIMIT)
    def grown(self, more):
        return Box(self.n + more, self.x)
    def bump(self, x):
        self.x += x
        return self
    def __add__(self, other):
        return Box(self.n + other.n, self.x + other.x)
    def __iadd__(self, other):
        self.n += other.n
        return self
    def __call__(self, factor):
        return self.x * factor
class Wide(Box):
    LIMIT = 9
    def __init__(self, n, x):
        super().__init__(n, x)
        if n > 1:
            self.extra = n
        else:
            self.extra = 0
    def bump(self, x):
        return super().bump(2 * x)
class Kind(enum.Enum):
    LOW, MID, TOP = range(3)
    def following(self):
        return Kind((self.value + 1) % 3)
class Rank(enum.IntEnum):
    HIGH = 3
class Nest:
    def __init__(self, box, items=None, kind=Kind.LOW):
        self.box, self.items, self.kind = box, [] if items is None else items, kind
    def __len__(self):
        return len(self.items)
    def __contains__(self, item):
        return item in self.items
ORIGIN, CORNERS, DEFAULT = Vec(0, 0), [Vec(1, 2), Vec(2, 1)], Box(1, 1.5)
NAMES, WEIGHTS = {Vec(0, 0): "origin", Vec(1, 1): "one"}, {kind: kind.value / 4 for kind in Kind}
def same(value):
    return value
def reset(box):
    box.n = 0
"""
STARTS = {
    "boxes": "[a, Box(5)]",
    "nest": "Nest(b, [n])",
    "b": "Box(1, x)",
    "a": "Box(n)",
    "rng": "random.Random(n)",
}


def function_source(writer):
    body = [writer.expand("$statement", 2) for _ in range(writer.random.choice([0, 1, 2, 3, 4]))]
    text = "\n".join([*body, result := writer.expand("$any", writer.random.choice([2, 3]))])
    starts, names = [], []
    for name, start in STARTS.items():
        if re.search(rf"\b{name}\b", "\n".join([text, *starts])):
            starts.insert(0, f"{name} = {start}")
            names += [] if name == "rng" else [name]
    lines = ["given, v, kind, rec, n, x = row", *starts, *body]
    lines.append(f"return {', '.join([result, *names, 'given', 'rec'])}")
    return "def subject(row):\n" + textwrap.indent("\n".join(lines), "    ") + "\n"


def rows_for(seed, scope):
    chance = random.Random(seed)

    def row():
        n, m, x = chance.randrange(4), chance.choice([-2, 1, 2, 2**62]), round(chance.uniform(-3, 3), 2)
        m = m if m < 9 or chance.random() < 0.2 else 0
        return scope["Box"](m, x / 2), scope["Vec"](n, m % 3), scope["Kind"](n % 3), ["r", m, x], n, x

    return [row() for _ in range(ROWS)]


def test_generated_functions_of_instances(differences, short_author, seeds):
    for seed in seeds(QUICK_RUN):
        source = function_source(short_author(Path(__file__).with_name("objects.txt"), seed))
        differences.check_map(seed, SURROUNDINGS, source, functools.partial(rows_for, seed))
    differences.finish(least_compiled=0.7, least_in_kernels=0.85)


# For each kind of state: how a row becomes one, and statements that combine `b` into `a`.
STATES = {
    "Box(n, x)": [
        "a.n += b.n",
        "a.bump(b.x)",
        "a += b",
        "a = a + b",
        "a, b = b, a",
        "b.n += 1",
        "a.half = b.x",
        "a = copy.copy(b)",
        "a.n = a.n * 2 ** (b.n * 21) % 1009",
        "a = a if a.x > b.x else b",
        "a = DEFAULT if b.n == 2 else a",
    ],
    "[n, x, 1]": [
        "a[0] += b[0]",
        "a[1] = max(a[1], b[1])",
        "a = [a[0], a[1] + b[1], a[2] + b[2]]",
        "a, b = b, a",
        "b[2] += 1",
        "a[0] = a[0] * 2 ** (b[0] * 21) % 1009",
        "c = a\nc[2] += 1",
        "a[1] = a[0]",
        "for i in (0, 2):\n    a[i] += b[i]",
    ],
    "(Box(n, x), Vec(n, 1))": [
        "a[0].bump(b[0].x)",
        "a = a[0], a[1] + b[1]",
        "a = b[0], a[1]",
        "a[0].n += 2 ** (b[0].n * 21) % 7",
    ],
    "Nest(Box(n, x), (n, 2), Kind(n % 3))": [
        "a.box.bump(b.box.x)",
        "a.kind = b.kind.following()",
        "a.box = b.box",
        "b.box.n += 1",
        "a.items = (b.box.n, a.items[0])",
    ],
}
# Rows that are made anew, and rows that are one object.
SOURCES = ["[(n % 2, STATE)]", "[(k, STATE) for k in (0, n % 2)]", "[(0, s := STATE), (n % 2, s)]"]


def test_generated_folds_of_instances_and_lists(differences, seeds):
    for seed in seeds(QUICK_RUN):
        chance = random.Random(seed)
        state, changes = chance.choice(list(STATES.items()))
        body = textwrap.indent("\n".join([*chance.sample(changes, chance.randint(1, 3)), "return a"]), "    ")
        pairs = chance.choice([SOURCES[0], *SOURCES]).replace("STATE", state)
        source = f"def pairs(row):\n    n, x = row\n    return {pairs}\ndef subject(a, b):\n{body}\n"
        rows = [(chance.choice([0, 1, 1, 2] * 4 + [3]), chance.randrange(40) / 8) for _ in range(3 * ROWS)]
        is_single, is_by_key = pairs == SOURCES[0].replace("STATE", state), chance.random() < 0.7

        def expected(function, rows=rows, is_by_key=is_by_key):
            # The function may change what it has captured, and a task has its own copy of that.
            scope, states = function.__globals__, {}
            captured = copy.copy(scope["DEFAULT"])
            for key, value in (pair for row in rows for pair in scope["pairs"](row)):
                key *= is_by_key
                states[key] = function(states[key], value) if key in states else value
            scope["DEFAULT"] = captured
            return tuple(sorted(states.items(), key=lambda pair: pair[0]))

        def action(rdd, function, is_single=is_single, is_by_key=is_by_key):
            pairs = function.__globals__["pairs"]
            keyed = rdd.map(lambda row: pairs(row)[0]) if is_single else rdd.flatMap(pairs)
            if not is_by_key:
                return ((0, keyed.values().reduce(function)),)
            return tuple(sorted(keyed.reduceByKey(function).collect(), key=lambda pair: pair[0]))

        differences.check(seed, SURROUNDINGS, source, rows, expected, action)
    differences.finish(least_compiled=0.4, least_in_kernels=0.7)
