"""Blocks of memory that a kernel allocates from by moving a pointer."""

from __future__ import annotations

import numpy as np

from colspark import native
from colspark.columns.buffers import allocate

# The first block holds what ordinary rows need, and stays in the cache.
FIRST_BLOCK_BYTES = 64 << 10
MAX_BLOCK_BYTES = 16 << 20


class Arena:
    def __init__(self) -> None:
        self.blocks: list[np.ndarray] = []
        self.nbytes = 0
        # The free part of the latest block runs from `top` to `end`.
        self.base = self.top = self.end = 0

    def grow(self, amount: int) -> None:
        block = allocate(max(amount, FIRST_BLOCK_BYTES, min(2 * self.nbytes, MAX_BLOCK_BYTES)), np.uint8)
        native.allow(block)
        self.blocks.append(block)
        self.nbytes += len(block)
        self.base = self.top = native.address_of(block)
        self.end = self.base + len(block)

    def adopt(self, arrays: list[np.ndarray]) -> None:
        """Keep and count memory that CPython has made for a kernel to point into."""
        self.blocks[:0] = arrays
        self.nbytes += sum(array.nbytes for array in arrays)

    def reset(self) -> None:
        """Forget the contents, and keep only the latest block."""
        del self.blocks[: -1 if self.end else None]
        self.nbytes, self.top = self.end - self.base, self.base
