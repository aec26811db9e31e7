"""`ResultIterable`: the values of one key."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")


class ResultIterable(Iterable[T]):
    """What `groupByKey` and `cogroup` give for a key: it has a length, and can be read many times.

    >>> heights = ResultIterable([31, 24])
    >>> len(heights), list(heights), max(heights)
    (2, [31, 24], 31)
    """

    def __init__(self, data: Collection[T]) -> None:
        self.data = data
        # PySpark has these two, and does nothing with them either.
        self.index = 0
        self.maxindex = len(data)

    def __iter__(self) -> Iterator[T]:
        return iter(self.data)

    def __len__(self) -> int:
        return len(self.data)
