"""The memory in which batches may stay, in place of going to a file."""

from __future__ import annotations

import threading

# A batch below this size would cost more in making its file than in filling it.
SMALL_BYTES = 256 << 10


class Allowance:
    """Safe to use from many threads, and from finalizers."""

    def __init__(self, nbytes: int, kept_for_small: int = 0) -> None:
        self._left, self._kept_for_small = nbytes, kept_for_small
        self._returned: list[int] = []
        self._lock = threading.Lock()

    def take(self, nbytes: int) -> bool:
        with self._lock:
            while self._returned:
                self._left += self._returned.pop()
            fits = self._left - nbytes >= (0 if nbytes < SMALL_BYTES else self._kept_for_small)
            if fits:
                self._left -= nbytes
            return fits

    def give_back(self, nbytes: int) -> None:
        self._returned.append(nbytes)


class HeldBatches:
    """What some pieces point into. Its part of the allowance is given back when it dies."""

    def __init__(self, allowance: Allowance | None) -> None:
        self._allowance, self._nbytes = allowance, 0
        self.objects: list[object] = []

    def take(self, nbytes: int) -> bool:
        fits = self._allowance is not None and self._allowance.take(nbytes)
        if fits:
            self._nbytes += nbytes
        return fits

    def __del__(self) -> None:
        if self._allowance is not None:
            self._allowance.give_back(self._nbytes)
