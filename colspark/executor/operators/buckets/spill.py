"""What interpreted operators need to keep within their memory: its size, and a file for objects."""

from __future__ import annotations

import itertools
import os
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from colspark.columns.pickling import dumps
from colspark.core import pickling, scope
from colspark.keys.buckets import HashBuckets
from colspark.runtime.rows import footprint

# A spill splits the keys this many bits further.
SPILL_BITS = 5
# Salts from here on differ from those of any native split that came before.
FIRST_DEPTH = 64
# Keys that so many spills have not parted have the same hash, and never will part.
LAST_DEPTH = FIRST_DEPTH + 6
# Memory is measured between blocks of rows: at most this many, and at most this part of the memory.
BLOCK_ROWS = 4096
BLOCKS_PER_BUDGET = 32


@dataclass(frozen=True)
class ObjectBudget:
    """It pickles, to go to a worker."""

    memory: int
    largest_group: int
    folder: Path

    def block_rows(self, row_bytes: int) -> int:
        return max(1, min(BLOCK_ROWS, self.memory // BLOCKS_PER_BUDGET // row_bytes))

    def blocks(self, rows: Iterable[Any]) -> Iterator[tuple[list[Any], int]]:
        """The rows in lists, each with about the memory that it takes."""
        rows = iter(rows)
        for first in rows:
            block = [first, *itertools.islice(rows, self.block_rows(footprint(first)) - 1)]
            yield block, footprint(block)


class SpillFile:
    """Lists of values, filed under numbers in a file that has no name."""

    def __init__(self, budget: ObjectBudget) -> None:
        self._budget = budget
        self._file = tempfile.TemporaryFile(dir=budget.folder)  # noqa: SIM115
        self._places: dict[int, list[tuple[int, int]]] = defaultdict(list)

    def __enter__(self) -> SpillFile:
        return self

    def __exit__(self, *details: object) -> None:
        self._file.close()

    @property
    def numbers(self) -> list[int]:
        return sorted(self._places)

    def add(self, number: int, values: list[Any], label: Any = None) -> None:
        data = dumps((label, values))
        self._places[number].append((self._file.seek(0, os.SEEK_END), len(data)))
        self._file.write(data)
        if (running := scope.current()) is not None:
            running.metrics.spill_rows += len(values)
            running.metrics.spill_bytes += len(data)

    def add_by_key(self, pairs: Iterable[tuple[Any, Any]], label: Any, depth: int) -> None:
        """File each pair under some bits of its key's hash."""
        buckets = HashBuckets(1, depth)
        for block, _ in self._budget.blocks(pairs):
            parts = defaultdict(list)
            numbers = buckets.of_values([key for key, _ in block], SPILL_BITS)
            for number, (key, value) in zip(numbers, block, strict=True):
                parts[number].append((key, value))
            for number, part in parts.items():
                self.add(number, part, label)

    def read(self, number: int) -> Iterator[tuple[Any, list[Any]]]:
        """Each label and list under the number, in order."""
        for offset, size in self._places[number]:
            self._file.seek(offset)
            yield pickling.loads(self._file.read(size))
