"""An even sample of a partition, taken in one pass."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

Block = TypeVar("Block", bound=Any)


def sketch(
    blocks: Iterable[Block], reader: Callable[[Block], Callable[[int], Any]], size: int
) -> tuple[int, list[Any]]:
    """The number of rows, and one row from each of `size` to `2 * size` equal runs of them.

    The row is picked at random within its run, as a fixed stride would see one phase of periodic data.
    The choice depends on positions alone, so it is the same however the rows are cut into blocks.
    """
    draw = random.Random(0).random
    limit = 2 * max(size, 1)
    kept: list[Any] = []
    count = wanted = 0
    run = 1
    for block in blocks:
        end = count + len(block)
        if wanted < end:
            read = reader(block)
            while wanted < end:
                if len(kept) == limit:
                    kept = [kept[index + (draw() < 0.5)] for index in range(0, limit, 2)]
                    run *= 2
                else:
                    kept.append(read(wanted - count))
                wanted = len(kept) * run + (0 if len(kept) == limit else int(draw() * run))
        count = end
    return count, kept
