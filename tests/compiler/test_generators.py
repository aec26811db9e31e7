"""`random.Random(seed)` gives CPython's very numbers."""

import random

import pytest

SEEDS = [0, 1, 7, -7, 2**31, 2**32 - 1, 2**32, 2**40 + 3, 2**63 - 1, -(2**63), *range(100, 120)]
COLOURS = ["red", "green", "blue"]


def shuffled(rng):
    items = list(range(9))
    rng.shuffle(items)
    return items


def reseeded(rng):
    first = rng.gauss(0, 1)
    rng.seed(5)
    return first, rng.gauss(0, 1)


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: (
            sum(rng.random() for _ in range(700)),
            rng.getrandbits(5),
            rng.getrandbits(47),
            rng.uniform(-1, 2.5),
        ),
        lambda rng: (
            rng.randint(1, 6),
            rng.randrange(2**40),
            rng.randrange(9, -20, -3),
            rng.choice(COLOURS),
            rng.choice("ab"),
        ),
        lambda rng: (
            [rng.gauss(1, 2) for _ in range(3)],
            rng.normalvariate(0, 1),
            rng.lognormvariate(0, 0.5),
            reseeded(rng),
        ),
        lambda rng: (
            rng.expovariate(2),
            rng.triangular(0, 4, 1),
            rng.paretovariate(3),
            rng.weibullvariate(1, 2),
        ),
        lambda rng: (rng.gammavariate(0.5, 2), rng.betavariate(2, 3), rng.vonmisesvariate(1, 4)),
        lambda rng: (
            rng.choices(COLOURS, k=4),
            rng.choices(COLOURS, [1, 0.5, 3], k=5),
            rng.choices((1, 2), cum_weights=(1, 4)),
        ),
        lambda rng: (shuffled(rng), rng.sample(range(500), 8), rng.sample(COLOURS, 2)),
    ],
)
def test_draws(kernels, draw):
    kernels.check(lambda seed: draw(random.Random(seed)), SEEDS)


def test_text_as_the_seed(kernels):
    seeds = ["", "a", "\0\0é", *("x" * length for length in (3, 4, 111, 112, 128, 300, 3000))]
    kernels.check(lambda seed: (random.Random(seed).random(), random.Random(seed.encode()).random()), seeds)


def test_errors_are_cpythons(kernels):
    kernels.check(lambda n: random.Random(1).randrange(n), [3, 1], odd=[0, -2])


def test_a_generator_for_each_partition(kernels):
    def walk(index, rows):
        rng = random.Random(42 + index)
        for row in rows:
            yield row + rng.random()

    found = kernels.run(kernels.sc.range(4000, numSlices=2).mapPartitionsWithIndex(walk).collect)
    assert found == [*walk(0, range(2000)), *walk(1, range(2000, 4000))]
    assert kernels.metrics.rows_compiled == 4000
