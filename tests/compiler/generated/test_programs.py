"""Whole programs give one answer in every compile mode, whatever they change, share or do in a handler."""

import importlib
import os
import random
import re
import sys
import textwrap
import warnings
from pathlib import Path

import pytest

from colspark.events import TaskEnded

QUICK_RUN = 25
MODES = ["never", "auto", "always"]
# So many run in one context before the modes are compared.
BATCH = 50

HELPER = """
import collections, datetime
import numpy as np
RATE, TABLE, STARTED = {rate}, {{"a": 2}}, []
WEIGHTS, OPENED = np.array([1.0, 0.5, 4.0]), datetime.date(2019, 12, 30)
Pair = collections.namedtuple("Pair", "a b")
class Config:
    step = 3
    def apply(self, n):
        return n + self.step
def scale(n):
    return n * RATE % 1009
def configure(rate):
    global RATE
    RATE = rate
def start(rows):
    STARTED[:] = [1, 2]
    yield from rows
    STARTED.clear()
"""
SCRIPT = """
import collections, dataclasses, enum, functools, heapq, itertools, math, operator, os, random, typing
from datetime import date, datetime, timedelta
import numpy as np
scale = helper.scale
limit, settings, sizes, names, seen = 5, {"size": 4}, [3, 1, 4], ["a"], {2}
nested, weights, since = {"sizes": [6, 2]}, np.array([2.0, 1.0, 3.0]), date(2023, 3, 30)
spare, tickets, codes = {"codes": iter(range(10**6))}, itertools.count(), itertools.cycle([4, 5, 6])
dice, generator, tally = random.Random(1), np.random.default_rng(2), collections.defaultdict(list)
words = {"a", "to", "the", "some", "words"}
class Tuning:
    factor = 1
    @staticmethod
    def scaled(n):
        return n * Tuning.factor + limit
class Derived(Tuning):
    pass
class Model:
    bias = 1
    def __init__(self):
        self.weight = 2
    def predict(self, n):
        return n * self.weight + self.bias
    def bump(self):
        self.weight += 1
        return self.weight
class Point(typing.NamedTuple):
    x: int
    y: int
    def total(self):
        return self.x + self.y
@dataclasses.dataclass
class Box:
    content: int
    @property
    def doubled(self):
        return 2 * self.content
class Colour(enum.Enum):
    RED = 1
class Noisy(Exception):
    def __init__(self, text):
        names.append(text)
class Amount:
    def __int__(self):
        return 12
    def __add__(self, other):
        return 13 + other
@functools.cache
def square(n):
    return n * n
def shifted(n):
    return n + limit
def count_up():
    global limit
    limit += 1
    return limit
def opaque():
    return os.getpid() * 0
def extend(a, b):
    a += b
    return a
def extend_a_little(a, b):
    if len(a) < 9:
        a += b[:1] if isinstance(a, list) else b[0] % 3
    return a
def raise_first(xs):
    xs[0] += 1
    return xs
def count_in(d):
    d["n"] += 1
    return d
model, origin, handlers, note = Model(), Point(1, 2), {"odd": count_up}, names.append
shared, shared_model, odd = sc.broadcast(settings), sc.broadcast(Model()), sc.accumulator(0)
results = []
"""
DRIVERS_STATE = """
results.append([limit, settings, sizes, names, sorted(seen), nested, weights.tolist(), dict(tally)])
results.append([next(spare["codes"]), next(tickets), dice.random(), Tuning.factor])
results.append([odd.value, model.weight, helper.STARTED])
"""
ODD_VALUES = ["None", "'x'", "'17'", "2**70", "2.5", "Amount()", "np.int64(3)"]


def write_program(seed, grammar):
    chance = random.Random(seed)

    def expand(kind, depth):
        is_leaf = f"{kind} leaf" in grammar and (depth <= 0 or chance.random() < 0.2)
        form = chance.choice(grammar[f"{kind} leaf" if is_leaf else kind])
        below = depth - 1 if f"{kind} leaf" in grammar else chance.choice([0, 1, 1, 2])
        return re.sub(r"\$([a-z]+)", lambda match: expand(match[1], below), form)

    def statement(kind):
        return expand(kind, 0).replace("⏎", "\n").replace("→", "    ") + "\n"

    # Only an input of this size is compiled in the mode auto.
    count = 10_000 if chance.random() < 0.08 else chance.choice([20, 200])
    source = f"rows = [(i % 5, i * 7 % 101) for i in range({count})]\n"
    for _ in range(chance.choice([0, 1, 3])):
        source += f"rows[{chance.randrange(count)}] = 1, {chance.choice(ODD_VALUES)}\n"
    source += f"def clean(v):\n{textwrap.indent(statement('cleaning'), '    ')}    return v\n"
    source += f"rdd = earlier = sc.parallelize(rows, {chance.choice([1, 2, 3])}).mapValues(clean)\n"
    kinds = chance.choices(["step", "change", "action"], [5, 4, 1], k=chance.randint(2, 8))
    return source + "".join(map(statement, [*kinds, "action"]))


def run(sc, source, name, folder):
    """What the program found, how it ended, and what it was warned of."""
    file = folder / f"{name}.py"
    file.write_text(HELPER.format(rate=2))
    importlib.invalidate_caches()

    def edit_helper():
        # Python's cache of bytecode would not notice an edit of the same size within the second.
        file.write_text(HELPER.format(rate=len(file.read_text())) + "#" * len(file.read_text()))
        importlib.reload(scope["helper"])

    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        scope = {"__name__": "__main__", "sc": sc, "helper": importlib.import_module(name)}
        scope |= {"patch": patch.setattr, "edit_helper": edit_helper}
        try:
            exec(compile(SCRIPT + source + DRIVERS_STATE, "program.py", "exec"), scope)
            ending = None
        except Exception as error:
            ending = type(error.__cause__ or error).__name__
        finally:
            del sys.modules[name]
    told = sorted(str(warning.message) for warning in caught if warning.category is UserWarning)
    # A task that fails takes its warnings with it.
    return repr(scope["results"]), ending, told if ending is None else None


def test_programs_cannot_tell_the_compile_modes_apart(make_sc, seeds, read_grammar, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("COLSPARK_CHECK_BOUNDS", "1")
    grammar, chosen = read_grammar(Path(__file__).with_name("programs.txt")), seeds(QUICK_RUN)
    differences, finished, compiled = [], 0, set()
    for start in range(0, len(chosen), BATCH):
        programs = {seed: write_program(seed, grammar) for seed in chosen[start : start + BATCH]}
        outcomes = {seed: [] for seed in programs}
        for mode in MODES:
            sc = make_sc("local[1]", **{"colspark.compile": mode})
            for seed, source in programs.items():

                def listen(event, seed=seed):
                    if isinstance(event, TaskEnded) and event.metrics and event.metrics.rows_compiled:
                        compiled.add(seed)

                sc.addSparkListener(listen)
                outcomes[seed].append(run(sc, source, f"helper_{seed}", tmp_path))
                sc.removeSparkListener(listen)
        for seed, (first, *others) in outcomes.items():
            finished += first[1] is None
            if others != [first] * len(others):
                differences.append(seed)
                print(f"\nseed {seed}:\n{programs[seed]}")
                texts = list(map(str, outcomes[seed]))
                at = max(0, len(os.path.commonprefix(texts)) - 100)
                for mode, text in zip(MODES, texts, strict=True):
                    print(mode, text[at : at + 300])
    print(f"\n{len(chosen)} programs: {finished} ran to their end, and {len(compiled)} used kernels.")
    assert not differences
    assert finished > 0.8 * len(chosen) and len(compiled) > 0.6 * len(chosen)
