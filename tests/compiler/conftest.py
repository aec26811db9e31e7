import copy
import os
import random
import zlib
from dataclasses import dataclass, field

import numpy as np
import pytest

from colspark import SparkConf, SparkContext
from colspark.core.metrics import TaskMetrics
from colspark.events import TaskEnded


@pytest.fixture(autouse=True)
def own_draws(request):
    """What a test draws from its module's generator does not depend on which tests ran before it."""
    seed = zlib.crc32(request.node.name.encode())
    for value in vars(request.module).values():
        if isinstance(value, random.Random):
            value.seed(seed)
        elif isinstance(value, np.random.Generator):
            value.bit_generator.state = np.random.default_rng(seed).bit_generator.state


@pytest.fixture(scope="module")
def kernels(request):
    """A context with bounds checks on that must compile every step, or has its parameter as its mode."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(os.environ, "COLSPARK_CHECK_BOUNDS", "1")
        conf = SparkConf().setMaster("local[1]").set("colspark.compile", getattr(request, "param", "require"))
        with SparkContext(conf=conf) as sc:
            yield Kernels(sc)


def spell(value):
    """As `repr`, but with the members of sets in order, and all of a Counter's items in theirs."""
    if isinstance(value, set | frozenset):
        return f"{type(value).__name__}({', '.join(sorted(map(spell, value)))})"
    if isinstance(value, dict):
        return f"{type(value).__name__}({getattr(value, 'default_factory', '')}{spell([*value.items()])})"
    if type(value) in (list, tuple):
        return f"{type(value).__name__}({', '.join(map(spell, value))})"
    return repr(value)


@pytest.fixture
def spelled():
    return spell


def outcome(action):
    """The repr of what an action gives, which tells 1 from 1.0 and True, or the class of what it raises."""
    try:
        return spell(action())
    except Exception as error:
        return type(error.__cause__ or error)


@dataclass
class Kernels:
    sc: SparkContext
    metrics: TaskMetrics = field(default_factory=TaskMetrics)

    def run(self, action):
        """What the action gives; `metrics` then has the row counts of its tasks."""
        self.metrics = TaskMetrics()

        def listen(event):
            if isinstance(event, TaskEnded) and event.metrics:
                self.metrics.add(event.metrics)

        self.sc.addSparkListener(listen)
        try:
            return action()
        finally:
            self.sc.removeSparkListener(listen)

    def check(self, function, rows, odd=()):
        """Mapping `function` gives what CPython gives. `rows` finish in the kernel, and `odd` need not.

        Each row on which CPython raises must fail its job with the same class of exception.
        """
        expected = [(row, outcome(lambda row=row: function(copy.deepcopy(row)))) for row in [*rows, *odd]]
        good = [(row, result) for row, result in expected if isinstance(result, str)]
        results = self.run(self.sc.parallelize([row for row, _ in good], 1).map(function).collect)
        assert [(row, spell(result)) for (row, _), result in zip(good, results, strict=True)] == good
        ordinary = sum(isinstance(result, str) for _, result in expected[: len(rows)])
        assert self.metrics.rows_compiled >= ordinary
        for row, error in [pair for pair in expected if not isinstance(pair[1], str)][:8]:
            failing = self.sc.parallelize([*(row for row, _ in good[:20]), row], 1).map(function)
            assert (row, outcome(failing.collect)) == (row, error)
