"""Our Snappy decoder against pyarrow's, with every access checked."""

import numpy as np
import pyarrow as pa
import pytest

from colspark.native import call
from colspark_kernels.snappy import SLACK, decompress

KINDS = {
    "ids": lambda rng, n: rng.integers(0, 200_000, n).tobytes(),
    "counting": lambda rng, n: np.arange(n).tobytes(),
    "prices": lambda rng, n: rng.uniform(0, 1000, n).round(2).tobytes(),
    "constant": lambda rng, n: np.full(n, 7).tobytes(),
    "noise": lambda rng, n: rng.bytes(8 * n),
    "words": lambda rng, n: " ".join(rng.choice(["oak", "willow", "a", "horse chestnut" * 3], n)).encode(),
}


@pytest.fixture(autouse=True)
def check_bounds(monkeypatch):
    monkeypatch.setenv("COLSPARK_CHECK_BOUNDS", "1")


def ours(packed, size, are_numbers):
    # What lies past the end looks like a copy, and must not be taken for one.
    source, target = (
        np.frombuffer(packed + b"\x01\x08" * (SLACK // 2), np.uint8),
        np.zeros(size + SLACK, np.uint8),
    )
    return (
        target[:size].tobytes() if call(decompress, source, len(packed), target, size, are_numbers) else None
    )


def arrows(packed, size):
    try:
        return pa.decompress(packed, size, "snappy", asbytes=True)
    except OSError:
        return None


@pytest.mark.parametrize("are_numbers", [0, 1])
@pytest.mark.parametrize("kind", KINDS)
def test_sound_input(kind, are_numbers):
    rng = np.random.default_rng(1)
    for count in [*range(40), 1000, 20_000]:
        data = KINDS[kind](rng, count)
        assert ours(pa.compress(data, "snappy", asbytes=True), len(data), are_numbers) == data


@pytest.mark.parametrize("are_numbers", [0, 1])
@pytest.mark.parametrize("kind", KINDS)
def test_damaged_input_is_refused_when_arrow_refuses_it(kind, are_numbers):
    rng = np.random.default_rng(2)
    data = KINDS[kind](rng, 60)
    packed = pa.compress(data, "snappy", asbytes=True)
    for _ in range(300):
        damaged = bytearray(packed[: len(packed) - rng.choice([0, 0, 0, 1, 3])])
        # The first two bytes state the size, for which we go by the page's header.
        damaged[rng.integers(2, len(damaged))] = rng.integers(256)
        assert ours(bytes(damaged), len(data), are_numbers) == arrows(bytes(damaged), len(data))
