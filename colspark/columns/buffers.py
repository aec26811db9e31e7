"""Memory for columns, reused because a fresh page costs more to fault in than to fill."""

from __future__ import annotations

import contextlib
import itertools
import math
import mmap
import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

from colspark.native import address_of

# Python's cost per chunk is paid under the GIL, so chunks are large; these still fit the outer caches.
BATCH_ROWS = 131072
BATCH_BYTES = 4 << 20

ALIGNMENT = 64
# The C allocator already reuses blocks smaller than this.
SMALLEST_POOLED = 32 << 10
# Enough for the batches that a task on each core has in flight, and for small shuffles.
DEFAULT_IDLE_LIMIT = min(max(os.cpu_count() or 1, 2) * (64 << 20), 256 << 20)
# More is kept for this long, as a program's next stage or job is likely to need as much again.
IDLE_SECONDS = 5.0
# Arrays that start at one offset in their pages compete for the same cache sets, so starts are staggered.
STAGGER = 4096
# One fault maps this much when the system agrees, in place of 512 faults.
HUGE_PAGE = 2 << 20
# A block starts anywhere, so its two ends have small pages. They are little of one this large.
LARGEST_SLAB = 16 * HUGE_PAGE
# Mapping all of a block's small pages at once takes half as long as a fault for each. Only Linux can.
_POPULATE = getattr(mmap, "MAP_POPULATE", 0)

Allocate = Callable[[int, DTypeLike], np.ndarray]


class Pool:
    """Blocks of anonymous memory in size classes, each lent until the last view of it dies.

    More than `idle_limit` stays idle only for `idle_seconds`, and gives way to any new block, so that it
    never adds to the peak. Blocks come back from weak reference callbacks, on any thread and at any moment,
    so there is no lock: every change is one atomic operation on a dict or a deque.
    """

    def __init__(self, idle_limit: int, idle_seconds: float = IDLE_SECONDS) -> None:
        self.idle_limit, self._idle_seconds = idle_limit, idle_seconds
        # By size, each with the time at which it came back, oldest first.
        self._idle: dict[int, deque[tuple[float, mmap.mmap]]] = {}
        self._lent: dict[int, tuple[weakref.ref[np.ndarray], mmap.mmap]] = {}
        self._loans = itertools.count()
        # The size of all blocks. Threads that race may blur it, until the next sweep.
        self._mapped_bytes = 0
        self._sweeper: threading.Thread | None = None

    @property
    def idle_bytes(self) -> int:
        return sum([size * len(blocks) for size, blocks in self._idle.copy().items()])

    def lend(self, count: int, dtype: np.dtype) -> np.ndarray:
        block = self._block_for(count * dtype.itemsize)
        # NumPy makes this array the base of every view of it, so it is the last of them to die.
        array = np.frombuffer(block, dtype, count, next(self._loans) * 5 * ALIGNMENT % STAGGER)
        watcher = weakref.ref(array, self._take_back)
        self._lent[id(watcher)] = watcher, block
        return array

    def trim(self, limit: int, idle_since: float = math.inf) -> None:
        """Unmap blocks that were idle at that time, oldest first, until `limit` bytes are left."""
        excess = self.idle_bytes - limit
        while excess > 0:
            # Another thread may take the block first.
            with contextlib.suppress(IndexError):
                firsts = [(blocks[0][0], size) for size, blocks in self._idle.copy().items() if blocks]
                returned, size = min(firsts, default=(math.inf, 0))
                if returned >= idle_since:
                    return
                self._idle[size].popleft()
                excess -= size
                self._mapped_bytes -= size

    def _block_for(self, nbytes: int) -> mmap.mmap:
        size = least = _size_class(nbytes)
        # Sizes vary from batch to batch, and a block of every class would not fit the idle limit.
        while size <= 2 * least:
            if blocks := self._idle.get(size + STAGGER):
                try:
                    return blocks.pop()[1]
                except IndexError:
                    continue
            size = _size_class(size + 1)
        self._mapped_bytes += least + STAGGER
        if self._mapped_bytes > self.idle_limit:
            self.trim(max(self.idle_limit, self.idle_bytes - least))
            if not (self._sweeper and self._sweeper.is_alive()):
                self._sweeper = threading.Thread(target=self._sweep, name="colspark-pool", daemon=True)
                # Python may refuse a thread, as it does at exit. The next new block tries again.
                with contextlib.suppress(RuntimeError):
                    self._sweeper.start()
        return _map(least + STAGGER)

    def _sweep(self) -> None:
        while self._mapped_bytes > self.idle_limit:
            time.sleep(self._idle_seconds / 2)
            self.trim(self.idle_limit, time.monotonic() - self._idle_seconds)
            lent = sum([len(block) for _, block in self._lent.copy().values()])
            self._mapped_bytes = self.idle_bytes + lent

    def _take_back(self, watcher: weakref.ref[np.ndarray]) -> None:
        _, block = self._lent.pop(id(watcher))
        blocks = self._idle.get(len(block)) or self._idle.setdefault(len(block), self._queue())
        blocks.append((self._now(), block))

    # Reached through the instance because a module's globals may be gone when the last arrays die.
    _queue, _now = deque, staticmethod(time.monotonic)


def _size_class(nbytes: int) -> int:
    """`nbytes` rounded up to one of four sizes per power of two."""
    step = 1 << (nbytes.bit_length() - 3)
    return -(-nbytes // step) * step


def _map(size: int) -> mmap.mmap:
    try:
        block = mmap.mmap(-1, size, mmap.MAP_PRIVATE | (_POPULATE if size < HUGE_PAGE else 0))
    except OSError as error:
        raise MemoryError(f"could not allocate {size:,} bytes for a column: {error.strerror}") from None
    if size >= HUGE_PAGE and hasattr(mmap, "MADV_HUGEPAGE"):
        # Only advice, which kernels without huge pages refuse.
        with contextlib.suppress(OSError):
            block.madvise(mmap.MADV_HUGEPAGE)
    return block


POOL = Pool(DEFAULT_IDLE_LIMIT)


def allocate(count: int, dtype: DTypeLike) -> np.ndarray:
    """An uninitialised array of `count` elements that starts on a cache line."""
    dtype = np.dtype(dtype)
    count = int(count)
    nbytes = count * dtype.itemsize
    if nbytes >= SMALLEST_POOLED:
        return POOL.lend(count, dtype)
    block = np.empty(nbytes + ALIGNMENT, np.uint8)
    return np.frombuffer(block, dtype, count, -address_of(block) % ALIGNMENT)


class Slabs:
    """Cuts arrays that will be freed together out of large blocks, whose huge pages cost far fewer faults."""

    def __init__(self) -> None:
        self._rest = np.zeros(0, np.uint8)
        self._given = 0

    def allocate(self, count: int, dtype: DTypeLike) -> np.ndarray:
        nbytes = count * np.dtype(dtype).itemsize
        self._given += nbytes
        if self._given < 4 * HUGE_PAGE or nbytes > HUGE_PAGE:
            return allocate(count, dtype)
        if nbytes > len(self._rest):
            self._rest = allocate(min(self._given // 2, LARGEST_SLAB), np.uint8)
        array, self._rest = self._rest[:nbytes], self._rest[nbytes + -nbytes % ALIGNMENT + ALIGNMENT :]
        return array.view(dtype)


def copy_of(array: np.ndarray, dtype: DTypeLike | None = None) -> np.ndarray:
    """A contiguous copy in pooled memory, converted to `dtype` if one is given."""
    if array.nbytes < SMALLEST_POOLED:
        return np.array(array, dtype, order="C")
    copy = allocate(array.size, array.dtype if dtype is None else dtype).reshape(array.shape)
    np.copyto(copy, array, casting="unsafe")
    return copy


def fills_its_memory(array: np.ndarray) -> bool:
    """Whether it keeps little more alive than itself, as one that was allocated for its size does."""
    owner: object = array
    while isinstance(owner, np.ndarray) and owner.base is not None:
        owner = owner.base
    if isinstance(owner, memoryview):
        owner = owner.obj
    if isinstance(owner, mmap.mmap):
        return len(owner) - STAGGER <= array.nbytes * 5 // 4
    return isinstance(owner, np.ndarray) and owner.nbytes - ALIGNMENT <= array.nbytes * 5 // 4
