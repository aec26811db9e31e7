"""What a thread spends on making and loading machine code, so that it is not taken for the work itself."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass
class Cost:
    # This includes waiting for another thread that is making the same code.
    seconds: float = 0.0
    # The kernels and routines that LLVM had to compile, and those that were in the cache or the package.
    built: int = 0
    loaded: int = 0


class _Current(threading.local):
    def __init__(self) -> None:
        self.cost = Cost()
        self.is_timing = False


_current = _Current()


def current() -> Cost:
    return _current.cost


@contextmanager
def measured() -> Iterator[Cost]:
    """What this thread spends within the block."""
    outer, _current.cost = _current.cost, Cost()
    try:
        yield _current.cost
    finally:
        _current.cost = outer


@contextmanager
def compiling() -> Iterator[None]:
    """Count the block's time, unless an outer block already does."""
    began, is_outermost, _current.is_timing = time.perf_counter(), not _current.is_timing, True
    try:
        yield
    finally:
        if is_outermost:
            _current.cost.seconds += time.perf_counter() - began
            _current.is_timing = False
