"""However a chain of steps passes a group on, counting or thinning it does not change the answer."""

import heapq
import os
import random
from collections import defaultdict
from operator import itemgetter

import pytest

from colspark import SparkContext
from colspark.core.result_iterable import ResultIterable
from colspark.plan import pruning

CHAINS = int(os.environ.get("COLSPARK_TEST_CHAINS", 100))
# Of a collection: others, numbers, and then what shows all of it.
COLLECTIONS = ["{}", "{}", "list({})", "list({})", "sorted({})", "sorted({}, reverse=True)", "({}, 1)[0]"]
COUNTS = ["len({})", "sum({})"]
RANKS = ["max({})", "min({})", "sorted({})[1]", "sum(sorted({})[-3:])", "heapq.nsmallest(2, {})[1]"]
WHOLES = ["list({})", "sorted({})", "list({})[2]", "list({})[-1]", "tuple({})", "sum(x * x for x in {})"]


def chain(rng):
    """Steps as (method, source of its function). Most keep to one family, so that groups may be cut down."""
    family = rng.choice([COUNTS, RANKS])

    def collection(of):
        return rng.choice(COLLECTIONS).format(of)

    def number(of):
        return rng.choice(family if rng.random() < 0.9 else COUNTS + RANKS).format(collection(of))

    steps = [
        rng.choice(
            [
                ("filter", f"lambda kv: {number('kv[1]')} % 5"),
                ("mapValues", f"lambda xs: {collection('xs')}"),
                ("mapValues", f"lambda xs: {collection('xs')} if {number('xs')} % 2 else {collection('xs')}"),
                ("map", f"lambda kv: ((kv[0], {number('kv[1]')}), {collection('kv[1]')})"),
                ("flatMap", f"lambda kv: [kv] * ({number('kv[1]')} % 3)"),
            ]
        )
        for _ in range(rng.randrange(4))
    ]
    last = number("xs") if rng.random() < 0.6 else rng.choice(WHOLES).format(collection("xs"))
    return [*steps, ("mapValues", f"lambda xs: {last}")]


IN_PYTHON = {
    "filter": filter,
    "map": map,
    "mapValues": lambda f, rows: [(key, f(value)) for key, value in rows],
    "flatMap": lambda f, rows: [each for row in rows for each in f(row)],
}


@pytest.fixture(scope="module")
def sc():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pruning, "FEWEST_ROWS", 1000)
        with SparkContext("local[2]") as sc:
            yield sc


@pytest.mark.parametrize("seed", range(CHAINS))
def test_a_chain_gives_what_python_gives(sc, seed):
    rng = random.Random(seed)
    rows = [(rng.randrange(12), rng.randrange(-500, 5000)) for _ in range(3000)]
    groups = defaultdict(list)
    for key, value in rows:
        groups[key].append(value)
    expected = [(key, ResultIterable(values)) for key, values in groups.items()]
    rdd = sc.parallelize(rows, 2).groupByKey()
    for method, source in (steps := chain(rng)):
        function = eval(source, {"heapq": heapq})
        expected, rdd = list(IN_PYTHON[method](function, expected)), getattr(rdd, method)(function)
    # `top` does not show the groups' order, as `collect` would.
    assert rdd.top(1000, key=itemgetter(0)) == sorted(expected, key=itemgetter(0), reverse=True), steps
