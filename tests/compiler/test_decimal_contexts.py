"""Kernels follow the decimal context that a task's imports leave, as a PySpark worker's functions do."""

import decimal
import importlib
import random

import pytest

MODULE = """
import decimal

decimal.setcontext(decimal.Context({precision}, "{rounding}"))

def work(pair):
    a, b = pair
    return a + b, a - a, a * b * b, a / (b or 8), -a, abs(b), a**3, round(b, 1), f"{{a:.1f}}"
"""


@pytest.mark.parametrize(
    ("precision", "rounding"),
    [(11, "ROUND_FLOOR"), (19, "ROUND_HALF_UP"), (35, "ROUND_05UP"), (60, "ROUND_UP")],
)
def test_a_module_sets_the_context(make_sc, monkeypatch, tmp_path, precision, rounding):
    rng, name = random.Random(precision), f"prices_{precision}"

    def number(digits):
        return decimal.Decimal(rng.randrange(-(10**digits), 10**digits)).scaleb(-rng.randrange(4))

    rows = [(number(rng.randrange(16)), number(rng.randrange(9))) for _ in range(500)]
    (tmp_path / f"{name}.py").write_text(MODULE.format(precision=precision, rounding=rounding))
    monkeypatch.syspath_prepend(tmp_path)
    with decimal.localcontext():
        work = importlib.import_module(name).work
        expected = list(map(repr, map(work, rows)))
    sc = make_sc(**{"colspark.compile": "require"})
    assert list(map(repr, sc.parallelize(rows, 2).map(work).collect())) == expected
