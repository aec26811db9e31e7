"""Generated functions give CPython's values, types and exceptions, and kernels do the work."""

import warnings
from collections import Counter

from colspark.core.errors import JobFailed

QUICK_RUN = 120
ROWS = 40
KINDS = ["int", "float"] * 2 + ["number", "maybe", "bool", "str", "ints", "floats", "strs", "pair", "any"]
# Each row on which CPython raises takes a job of its own.
FAILING_ROWS = 3


def outcome(action, *arguments):
    """A repr, which tells 1 from 1.0 and True and 0.0 from -0.0, or the class of an exception."""
    try:
        return repr(action(*arguments))
    except JobFailed as error:
        if "colspark.compile is require" in str(error):
            raise
        return type(error.__cause__)
    except Exception as error:
        return type(error)


def compare(kernels, function, rows):
    """The rows on which CPython returns, having checked them all."""
    expected = [outcome(function, row) for row in rows]
    good = [row for row, result in zip(rows, expected, strict=True) if isinstance(result, str)]
    failing = [(row, error) for row, error in zip(rows, expected, strict=True) if not isinstance(error, str)]
    for row, error in failing[:FAILING_ROWS]:
        found = outcome(kernels.sc.parallelize([*good, row], 1).map(function).collect)
        assert found == error, f"{row!r} gave {str(found)[-300:]}, not {error}"
    results = kernels.run(kernels.sc.parallelize(good, 1).map(function).collect)
    for row, result in zip(good, results, strict=True):
        assert repr(result) == outcome(function, row), (
            f"{row!r} gave {result!r}, not {outcome(function, row)}"
        )
    return len(good)


def test_generated_functions(kernels, author, seeds):
    tally, refusals, differences = Counter(), Counter(), []
    for seed in seeds(QUICK_RUN):
        writer = author(seed)
        fields = writer.fields()
        source = writer.helper() + writer.function("subject", fields, writer.random.choice(KINDS))
        with warnings.catch_warnings(action="ignore", category=SyntaxWarning):
            function = writer.run(source + "of_row = lambda row: subject(*row)")["of_row"]
        ordinary, awkward = (
            [tuple(writer.value(kind, awkwardness) for kind in fields.values()) for _ in range(ROWS)]
            for awkwardness in (0, 0.4)
        )
        tally["functions"] += 1
        try:
            returned = compare(kernels, function, ordinary)
            in_kernels = kernels.metrics.rows_compiled
            compare(kernels, function, awkward)
            tally.update(compiled=1, ordinary_rows=returned, in_kernels=in_kernels)
            if in_kernels < returned * 0.7:
                print(f"seed {seed}: only {in_kernels} of {returned} rows finished in the kernel\n{source}")
        except (AssertionError, JobFailed) as error:
            reason = next((line for line in str(error).splitlines() if "does not compile" in line), "")
            if reason and "fault of the compiler's own" not in reason:
                refusals[reason] += 1
            else:
                differences.append(seed)
                print(f"seed {seed} DIFFERS: {str(error)[:900]}\n{source}", flush=True)
    print(*(f"{count} refused: {reason}" for reason, count in refusals.most_common()), dict(tally), sep="\n")
    assert not differences
    assert tally["compiled"] >= 0.9 * tally["functions"]
    assert tally["in_kernels"] >= 0.99 * tally["ordinary_rows"]
