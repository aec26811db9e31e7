"""An even sample of a partition, taken in one pass."""

from __future__ import annotations

import itertools
import random
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from colspark.runtime.rows import footprint

# A sample of large rows is smaller, so as to take about this much.
SAMPLE_BYTES = 2 << 20

Block = TypeVar("Block", bound=Any)


def items_at(items: Sequence[Any], positions: np.ndarray) -> Iterable[Any]:
    return map(items.__getitem__, positions.tolist())


def sketch(
    blocks: Iterable[Block], rows_at: Callable[[Block, np.ndarray], Iterable[Any]], size: int
) -> tuple[int, list[Any]]:
    """The number of rows, and one row from each of `size` to `2 * size` equal runs of them.

    The row is picked at random within its run, as a fixed stride would see one phase of periodic data.
    The choice depends on positions alone, so it is the same however the rows are cut into blocks.
    """
    blocks = filter(len, blocks)
    if (first := next(blocks, None)) is None:
        return 0, []
    (row,) = rows_at(first, np.zeros(1, np.int64))
    size, noise = max(min(size, SAMPLE_BYTES // footprint(row)), 1), random.Random(0)
    blocks = itertools.chain([first], blocks)

    def draws(below: int) -> np.ndarray:
        return np.frombuffer(noise.randbytes(8 * size), np.int64) & (below - 1)

    # The position picked in each run. Those that have been reached have their rows in `kept`.
    picks, run = np.arange(2 * size), 1
    kept: list[Any] = []
    count = 0
    for block in blocks:
        end = count + len(block)
        while end > 2 * size * run:
            survivors, run = np.arange(0, 2 * size, 2) + draws(2), 2 * run
            kept = list(map(kept.__getitem__, survivors[survivors < len(kept)].tolist()))
            picks = np.concatenate([picks[survivors], np.arange(size, 2 * size) * run + draws(run)])
        if len(kept) < len(picks) and picks[len(kept)] < end:
            kept += rows_at(block, picks[len(kept) : picks.searchsorted(end)] - count)
        count = end
    return count, kept
