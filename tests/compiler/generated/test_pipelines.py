"""Generated pipelines give what plain Python gives, and kernels do the work."""

import copy
import functools
import heapq
import operator
import os
import warnings
from collections import Counter

import pytest

from colspark.core.errors import JobFailed

QUICK_RUN = 70
ROWS = 300
SUMMABLE = ["int", "int", "float", "number", "bool"]
RANKED = [*SUMMABLE, "str", "pair"]
KEYS = ["int", "int", "str", "bool", "maybe", "float", "number", "pair"]
# Two NaNs are one key only if they are one object, which a row that has been stored no longer shows.
USUAL_KEYS = [[0, 1, 2], [-0.0, 1.0, 2.0**64], [True, False], [None, 1, 0], [1, 1.0, 0], ["1", ""]]
ODD_KEYS = [1, 1.0, True, None, 0, -0.0, False, 2**64, 2.0**64, -(2**63), "1", (1,), (1.0,)]
# For each kind of value, ways to combine two.
COMBINERS = {
    "number": ["operator.add", "max", "min", "lambda a, b: a * 31 % 1000003 + b", "lambda a, b: a - b"],
    "str": ["max", "lambda a, b: (a + b)[-20:]", "lambda a, b: a if len(a) >= len(b) else b"],
    "pair": ["min", "lambda a, b: (a[0] + b[0], a[1] + b[1])", "lambda a, b: a if a[1] > b[1] else b"],
}  # fmt: skip
TOTALS = [
    ("(0, 0)", "lambda t, x: (t[0] + x, t[1] + 1)", "lambda s, t: (s[0] + t[0], s[1] + t[1])"),
    ("(None, 0.0)", "lambda t, x: (x if t[0] is None else max(t[0], x), t[1] + x)", "lambda s, t: t"),
    ("[0, 0]", "lambda t, x: [t[0] + x, t[1] + (x > 0)]", "lambda s, t: [s[0] + t[0], s[1] + t[1]]"),
]


class Counted:
    """Stands for an accumulator in plain Python."""

    def __init__(self, value):
        self.value = value

    def add(self, term):
        self.value += term


class Plain:
    """The same methods over lists, one for each partition."""

    def __init__(self, partitions):
        self.partitions = [list(rows) for rows in partitions]

    def map(self, f):
        return Plain(map(f, rows) for rows in self.partitions)

    def filter(self, f):
        return Plain(filter(f, rows) for rows in self.partitions)

    def flatMap(self, f):
        return Plain((item for row in rows for item in f(row)) for rows in self.partitions)

    def mapPartitions(self, f):
        return Plain(f(iter(rows)) for rows in self.partitions)

    def collect(self):
        return [row for rows in self.partitions for row in rows]

    def count(self):
        return len(self.collect())

    def take(self, n):
        return self.collect()[:n]

    def sum(self):
        return functools.reduce(operator.add, map(sum, self.partitions), 0)

    def reduce(self, f):
        if not self.count():
            raise ValueError
        return functools.reduce(f, [functools.reduce(f, rows) for rows in self.partitions if rows])

    def aggregate(self, zero, add, merge):
        totals = [functools.reduce(add, rows, copy.deepcopy(zero)) for rows in self.partitions]
        return functools.reduce(merge, totals, zero)

    def fold(self, zero, f):
        return self.aggregate(zero, f, f)

    def top(self, n, key=None):
        best = [heapq.nlargest(n, rows, key) for rows in self.partitions]
        return functools.reduce(lambda a, b: heapq.nlargest(n, a + b, key), best)

    def combineByKey(self, create, add, merge):
        merged = {}
        for rows in self.partitions:
            states = {}
            for key, value in rows:
                states[key] = add(states[key], value) if key in states else create(value)
            for key, state in states.items():
                merged[key] = merge(merged[key], state) if key in merged else state
        return Plain([merged.items()])

    def reduceByKey(self, f):
        return self.combineByKey(lambda value: value, f, f)


def write_ending(writer, fields):
    """The source of the last steps and the action, and whether the order of its rows is defined."""
    choose = writer.random.choice

    def of_row(kind):
        return writer.expression(kind, fields, choose([0, 0, 1, 1, 2]))

    def mapped(body):
        return f".map(lambda row: (lambda {', '.join(fields)}: {body})(*row))"

    kind = choose(RANKED)
    combiner, (zero, add, merge) = choose(COMBINERS.get(kind, COMBINERS["number"])), choose(TOTALS)
    key = choose(
        ["odd_key", of_row(choose(KEYS)), of_row(choose(KEYS)), f"({of_row('int')} % 3, {of_row('str')})"]
    )
    # `tamed` takes the NaNs out of keys.
    keyed = mapped(f"(tamed({key}), VALUE)")
    numbers = mapped(of_row(choose(SUMMABLE)))
    return choose(
        [
            (mapped(of_row("any")) + ".collect()", True),
            (".count()", True),
            (numbers + ".sum()", True),
            (numbers + ".sum()", True),
            (mapped(of_row(kind)) + f".reduce({combiner})", True),
            (numbers + f".fold({choose(['0', '0.5', '2**62'])}, {choose(COMBINERS['number'])})", True),
            (numbers + f".aggregate({zero}, {add}, {merge})", True),
            (mapped(of_row(kind)) + f".top({choose([1, 7, 300])})", True),
            (mapped(f"({of_row(kind)}, {of_row('int')})") + ".top(5, key=lambda p: p[0])", True),
            (mapped(of_row(kind)) + f".take({choose([1, 7, 300])})", True),
            (keyed.replace("VALUE", of_row(kind)) + f".reduceByKey({combiner}).collect()", False),
            (keyed.replace("VALUE", of_row("number")) + ".reduceByKey(operator.add).collect()", False),
            (
                keyed.replace("VALUE", of_row(choose(SUMMABLE)))
                + f".combineByKey(lambda x: (x, 1), {TOTALS[0][1]}, {TOTALS[0][2]}).collect()",
                False,
            ),
        ]
    )


STEPS = {
    "filter": """(row):
    {names} = row
    return {bool} or int_0 % 3
""",
    "map": """(row):
    {names} = row
    int_0 = {int}
    {tally}
    return {names}
""",
    "flatMap": """(row):
    {names} = row
    for int_0 in {iterable}:
        {tally}
        yield {names}
""",
    "mapPartitions": """(rows):
    last = 0
    for {names} in rows:
        int_0, last = last, {int}
        {tally}
        yield {names}
""",
}
TAME = """
def tamed(key):
    if isinstance(key, tuple):
        return tamed_field(key[0]), tamed_field(key[-1])
    return tamed_field(key)
def tamed_field(key):
    return key if key == key else 0.5
"""


def write_pipeline(writer, fields):
    choose = writer.random.choice
    ending, is_ordered = write_ending(writer, fields)
    tallies = ["pass"] if ".take(" in ending else ["pass", "rows_seen.add(1)", "weight.add(int_0 % 7 * 0.25)"]
    source, chain = writer.helper() + TAME, "rows"
    for n in range(choose([0, 1, 1, 2, 3])):
        method = choose([*STEPS, "filter", "map", "flatMap"])
        parts = {kind: writer.expression(kind, fields, 1) for kind in ("bool", "int", "iterable")}
        source += f"def step{n}" + STEPS[method].format(
            names=", ".join(fields), tally=choose(tallies), **parts
        )
        tallies = [tally for tally in tallies if not tally.startswith("weight") or tally not in source]
        chain += f".{method}(step{n})"
    return source + f"def pipeline(rows):\n    return {chain}{ending}\n", is_ordered


def write_partitions(writer, fields, is_ordinary):
    """Two partitions, which need not be of one shape."""
    choose = writer.random.choice
    partitions = []
    for _ in range(2):
        awkwardness, strangeness = (0, 0) if is_ordinary else (choose([0, 0.01, 0.3]), choose([0, 0, 0.01]))
        # Most keys are of one type, or no column would hold the rows.
        keys = (
            [1, 2, 3]
            if is_ordinary
            else choose(USUAL_KEYS) * 40 + writer.random.sample(ODD_KEYS, choose([0, 1, 3]))
        )
        rows = [
            [*(writer.value(kind, awkwardness) for kind in list(fields.values())[:-1]), choose(keys)]
            for _ in range(ROWS)
        ]
        for row in rows:
            if writer.random.random() < strangeness:
                row[0] = choose([2**63, -(2**64), True])
        partitions.append([tuple(row) for row in rows])
    return partitions


def outcome(writer, source, rows, accumulator, is_ordered):
    """The result with the accumulators' totals, or None if it raises."""
    totals = {"rows_seen": accumulator(0), "weight": accumulator(0.0)}
    with warnings.catch_warnings(action="ignore", category=SyntaxWarning):
        pipeline = writer.run(source, **totals)["pipeline"]
    try:
        result = pipeline(rows)
    except JobFailed as error:
        if isinstance(error.__cause__, AssertionError):
            raise
        return None
    except (ArithmeticError, LookupError, TypeError, ValueError, AttributeError):
        return None
    return repr(result) if is_ordered else sorted(map(repr, result)), [
        total.value for total in totals.values()
    ]


def without_failing_rows(writer, source, partitions):
    """Most pipelines would otherwise fail on some row, and show nothing of their results."""
    with warnings.catch_warnings(action="ignore", category=SyntaxWarning):
        pipeline = writer.run(source, rows_seen=Counted(0), weight=Counted(0.0))["pipeline"]

    def passes(row):
        try:
            pipeline(Plain([[row]]))
        except ValueError as error:
            return not error.args
        except (ArithmeticError, LookupError, TypeError, AttributeError):
            return False
        return True

    kept = [list(filter(passes, rows)) for rows in partitions]
    return [rows[: min(map(len, kept))] for rows in kept]


def compare(kernels, writer, source, partitions, is_ordered):
    """The tasks' row counts, having checked the result."""
    partitions = without_failing_rows(writer, source, partitions)
    expected = outcome(writer, source, Plain(partitions), Counted, is_ordered)
    rows = kernels.sc.parallelize(partitions[0] + partitions[1], 2)
    found = kernels.run(lambda: outcome(writer, source, rows, kernels.sc.accumulator, is_ordered))
    # `take` stops early, and so may miss an error.
    if found != expected and not (expected is None and ".take(" in source):
        same = len(os.path.commonprefix([str(found), str(expected)]))
        raise AssertionError(
            " is not ".join(str(side)[max(same - 99, 0) : same + 99] for side in (found, expected))
        )
    return kernels.metrics


@pytest.mark.parametrize("kernels", ["always"], indirect=True)
def test_generated_pipelines(kernels, author, seeds):
    tally, differences = Counter(), []
    for seed in seeds(QUICK_RUN):
        writer = author(seed)
        fields = writer.fields() | {"odd_key": "key"}
        source, is_ordered = write_pipeline(writer, fields)
        ordinary, awkward = (write_partitions(writer, fields, is_ordinary) for is_ordinary in (True, False))
        try:
            counts = [compare(kernels, writer, source, rows, is_ordered) for rows in (ordinary, awkward)]
            reasons = {step.reason for metrics in counts for step in metrics.steps.values()}
            assert not [reason for reason in reasons if "fault of the compiler's own" in str(reason)]
        except (AssertionError, JobFailed) as error:
            differences.append(seed)
            print(f"seed {seed} DIFFERS: {str(error)[-900:]}\n{source}", flush=True)
            continue
        in_python = counts[0].rows_stepped_aside + counts[0].rows_interpreted
        tally.update(
            pipelines=1,
            nearly_all_in_kernels=in_python <= 0.05 * counts[0].rows_compiled,
            awkward_rows_in_kernels=counts[1].rows_compiled,
            awkward_rows_stepped_aside=counts[1].rows_stepped_aside,
        )
        if in_python > 0.05 * counts[0].rows_compiled:
            print(
                f"seed {seed}: {in_python} ordinary rows in Python",
                {s.reason for s in counts[0].steps.values()},
            )
    print(dict(tally))
    assert not differences
    assert tally["nearly_all_in_kernels"] >= 0.8 * tally["pipelines"]
    assert tally["awkward_rows_in_kernels"] > tally["awkward_rows_stepped_aside"] > 0


@pytest.mark.parametrize("kernels", ["always"], indirect=True)
def test_each_nan_that_is_read_is_a_key_of_its_own(kernels):
    pairs = [(float("nan") if n % 50 == 0 else n % 3 - 0.0, n) for n in range(600)]
    found = kernels.run(kernels.sc.parallelize(pairs, 2).reduceByKey(operator.add).collect)
    expected = Plain([pairs[:300], pairs[300:]]).reduceByKey(operator.add).collect()
    assert sorted(map(repr, found)) == sorted(map(repr, expected))
    assert kernels.metrics.rows_compiled > 0
