"""Generated functions that share and change sets, dicts and lists give what CPython gives."""

import collections
import copy
import functools
import re
import textwrap
import warnings
from pathlib import Path

import pytest

from colspark.core.errors import JobFailed

QUICK_RUN = 6
ROWS = 20
# A list may double with each row.
FOLDED_ROWS = 4
KINDS = ["ints", "strs", "set", "names", "table", "ranks", "counter", "groups", "nested"]
BOUND = {"i": "int", "j": "int", "w": "str"}


class ContainerAuthor:
    """Each kind has a parameter or two variables, and a function returns all that it has used."""

    def __init__(self, author, grammar):
        self.author, self.random, self.grammar = author, author.random, grammar
        self.fields = {f"{kind}_0": kind for kind in ["int", "str", *self.random.sample(KINDS, 3)]}
        # A few kinds are favoured, so that statements meet each other's containers.
        self.favoured = {*self.fields.values(), self.random.choice(KINDS)}
        self.scope = self.fields | {f"{kind}_{n}": kind for kind in ["int", *KINDS] for n in (1, 2)}

    def expand(self, form, scope, depth, nesting=0):
        chosen = {}

        def fill(match):
            sign, kind, bound = match.groups()
            inner = scope | {name: BOUND[name] for name in bound.split("@")[1:]}
            names = [name for name, held in inner.items() if held == kind]
            if sign == "!":
                return chosen.setdefault(kind, self.random.choice([n for n in names if n not in BOUND]))
            if kind in ("block", "body"):
                return textwrap.indent(self.statements(inner, nesting - 1, kind == "body"), "    ")
            if kind in ("simple", "any") or (depth > 0 and self.random.random() < 0.6):
                return self.expand(self.form(kind), inner, depth - (kind != "simple"))
            is_named = names and self.random.random() < 0.8
            return self.random.choice(names if is_named else self.grammar[f"{kind} leaf"])

        form = form.replace("⏎", "\n").replace("→", "    ")
        return re.sub(r"([$!])([a-z]+)((?:@\w)*)", fill, form)

    def form(self, kind):
        forms = self.random.choices(self.grammar[kind], k=3)
        return min(forms, key=lambda form: len({*re.findall(r"!(\w+)", form)} - self.favoured))

    def statements(self, scope, nesting, may_jump=False):
        kinds = ["statement" if nesting > 0 else "simple"] * self.random.choice([1, 2, 2])
        kinds += ["jump"] * (may_jump and self.random.random() < 0.2)
        return "\n".join(self.expand(self.form(k), scope, self.random.choice([0, 1]), nesting) for k in kinds)

    def function(self):
        result = self.expand("$any", self.scope, self.random.choice([1, 2]))
        body = f"{self.statements(self.scope, self.random.choice([1, 1, 2]))}\nreturn RESULT"
        used = [name for name in self.scope if name in body + result]
        starts, known = "", dict(self.fields)
        for name in (name for name in used if name not in self.fields):
            starts += (
                f"{name} = {self.expand('$' + self.scope[name], known, self.random.choice([0, 0, 1]))}\n"
            )
            known[name] = self.scope[name]
        # One that is not returned may be reused where it seems to be copied.
        shown = [name for name in used if self.random.random() < 0.8]
        body = body.replace("RESULT", ", ".join([result, *shown]))
        return f"def subject({', '.join(self.fields)}):\n{textwrap.indent(starts + body, '    ')}\n"

    def fold(self, is_by_key):
        """A function that adds a row to a state, or one of a partition whose variables last between rows."""
        body = self.statements(self.scope, 1).replace("return RESULT", "pass")
        state = ", ".join(
            ["int_1", *(n for n in self.scope if n in body and n not in [*self.fields, "int_1"])]
        )
        zero = ", ".join(self.random.choice(self.grammar[f"{self.scope[n]} leaf"]) for n in state.split(", "))
        step = textwrap.indent(
            f"try:\n{textwrap.indent(body, '    ')}\nexcept LookupError:\n    int_1 = 9", "    "
        )
        fields = ", ".join(self.fields)
        if is_by_key:
            head = f"zero = {zero},\ndef subject(state, row):\n    {state}, = state\n    {fields} = row"
            return f"{head}\n{step}\n    return {state},\n"
        head = f"def subject(rows):\n    {state}, = {zero},\n    for {fields} in rows:"
        return f"{head}\n{textwrap.indent(step, '    ')}\n    yield {state},\n"

    def rows(self, count, awkwardness):
        return [tuple(self.value(kind, awkwardness) for kind in self.fields.values()) for _ in range(count)]

    def value(self, kind, awkwardness):
        if kind in ("int", "str"):
            is_small = kind == "int" and self.random.random() > awkwardness
            return self.random.randint(-1, 5) if is_small else self.author.value(kind, awkwardness)
        count = self.random.choice([0, 1, 2, 3, 4, 6, 40])
        ints, strs = ([self.value(own, awkwardness) for _ in range(count)] for own in ("int", "str"))
        nested = [ints[i : i + 2] for i in range(min(count, 5))]
        return {
            "ints": ints,
            "strs": strs,
            "set": set(ints),
            "names": set(strs),
            "table": dict(zip(ints, reversed(ints), strict=True)),
            "ranks": dict(zip(strs, ints, strict=True)),
            "counter": collections.Counter(strs),
            "groups": collections.defaultdict(list, enumerate(nested)),
            "nested": nested,
        }[kind]


def expected_of(function, row, spelled):
    try:
        return spelled(function(copy.deepcopy(row)))
    except Exception as error:
        return type(error)


def compare(kernels, function, rows, spelled):
    """The rows on which CPython returns, having checked them, and one on which it raises."""
    outcomes = [(row, expected_of(function, row, spelled)) for row in rows]
    good = [(row, result) for row, result in outcomes if isinstance(result, str)]
    for row, error in [pair for pair in outcomes if not isinstance(pair[1], str)][:1]:
        try:
            kernels.sc.parallelize([*(row for row, _ in good), row], 1).map(function).collect()
        except JobFailed as failure:
            if "colspark.compile is require" in str(failure):
                raise
            assert type(failure.__cause__) is error, f"{row!r} gave {failure.__cause__!r}, not {error}"
        else:
            raise AssertionError(f"{row!r} did not raise {error}")
    results = kernels.run(kernels.sc.parallelize([row for row, _ in good], 1).map(function).collect)
    for (row, expected), result in zip(good, results, strict=True):
        assert spelled(result) == expected, f"{row!r} gave\n{spelled(result)}, not\n{expected}"
    return len(good)


def as_rows(kernels, writer, spelled, define):
    function = define(writer.function() + "of_row = lambda row: subject(*row)")["of_row"]
    return compare(kernels, function, writer.rows(ROWS, 0) + writer.rows(ROWS // 2, 0.2), spelled)


def as_fold(kernels, writer, spelled, define):
    is_by_key, rows = writer.random.random() < 0.5, writer.rows(FOLDED_ROWS, 0)
    scope = define(writer.fold(is_by_key))
    subject, zero, source = scope["subject"], scope.get("zero"), kernels.sc.parallelize(rows, 1)
    if is_by_key:
        job = source.keyBy(lambda _: 0).aggregateByKey(zero, subject, lambda _, b: b).values()
        expected = expected_of(lambda own: [functools.reduce(subject, *own)], (rows, zero), spelled)
    else:
        job, expected = source.mapPartitions(subject), expected_of(lambda own: [*subject(own)], rows, spelled)
    if not isinstance(expected, str):
        return 0
    found = spelled(kernels.run(job.collect))
    assert found == expected, f"{rows!r} gave\n{found}, not\n{expected}"
    return len(rows)


@pytest.mark.parametrize("check", [as_rows, as_fold])
def test_generated_functions_over_containers(kernels, author, seeds, read_grammar, spelled, check):
    grammar = read_grammar(Path(__file__).with_name("containers.txt"))
    tally, refusals, differences, sources = collections.Counter(), [], [], []

    def define(source):
        sources.append(source)
        with warnings.catch_warnings(action="ignore", category=SyntaxWarning):
            return author(0).run(f"import heapq\n{source}")

    for seed in seeds(QUICK_RUN):
        tally["functions"] += 1
        try:
            rows = check(kernels, ContainerAuthor(author(seed), grammar), spelled, define)
            left = kernels.metrics.rows_stepped_aside + kernels.metrics.rows_interpreted if rows else 0
            tally.update(compiled=1, rows=rows, left_to_cpython=left)
        except (AssertionError, JobFailed) as error:
            reason = next((line for line in str(error).splitlines() if "compile is require" in line), "")
            if reason and "fault of the compiler's own" not in reason:
                refusals.append(f"seed {seed} is refused: {reason.partition('not compiled: ')[2]}")
            else:
                differences.append(seed)
                print(f"seed {seed} DIFFERS: {str(error)[:1500]}\n{sources[-1]}", flush=True)
    print(*refusals, dict(tally), sep="\n")
    assert not differences
    assert tally["compiled"] >= 0.6 * tally["functions"]
    assert tally["left_to_cpython"] <= 0.1 * tally["rows"]
