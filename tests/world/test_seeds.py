"""Only a call of `random.seed` makes the tasks of `from random import random` draw the same numbers."""

import subprocess
import sys

import pytest

SCRIPT = """
import random as module
from random import gauss, random, seed as set_seed
{before}
from colspark import SparkContext
def prepare():
    set_seed(3)
{after}
print(len(set(SparkContext("local[2]").parallelize(range(4), 4).map(lambda _: random()).collect())))
"""


@pytest.mark.parametrize(
    ("before", "after", "distinct"),
    [
        ("seed = None", "gauss(0, 1); module.Random().seed(1)\nif seed: module.seed(seed)", 4),
        ("", "prepare()", 1),
        ("module.seed(1)", "", 1),
        ("", "module.seed(1); module.seed()", 4),
    ],
)
def test_draws(before, after, distinct):
    program = SCRIPT.format(before=before, after=after)
    assert int(subprocess.check_output([sys.executable, "-c", program])) == distinct
