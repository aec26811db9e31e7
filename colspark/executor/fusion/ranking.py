"""Runs a chain of whose rows only the largest or smallest few are wanted."""

from __future__ import annotations

import heapq
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from colspark.columns.column import Chunk, Column
from colspark.columns.decode import decode
from colspark.columns.reshape import select
from colspark.columns.shapes import FLOAT, INT, NumpyScalar
from colspark.compiler.model import slots, words
from colspark.compiler.stage import sinks
from colspark.executor.fusion import columns
from colspark.executor.fusion.builder import Builder
from colspark.executor.fusion.driver import Driver
from colspark.executor.fusion.machine import Machine
from colspark.keys.nan import holds_nan, may_hold_nan

# Ranking starts with this many rows, so that the bound is tight before most rows are looked at.
_FIRST_RANKED = 1024


def top(
    driver: Driver, chunks: Iterable[Chunk], key: Callable[[Any], Any] | None, n: int, largest: bool
) -> list[Any]:
    """CPython's heap ranks the rows, but the kernel drops those that could not enter it."""
    rank = heapq.nlargest if largest else heapq.nsmallest
    candidates = _candidates(driver, chunks, key, n, largest)
    return [row for _, row in rank(n, candidates, operator.itemgetter(0))]


def _candidates(
    driver: Driver, chunks: Iterable[Chunk], key: Any, n: int, largest: bool
) -> Iterator[tuple[Any, Any]]:
    driver.finish_row = lambda row: (row if key is None else key(row), row)
    builders: dict[Machine, Builder] = {}
    best: list[Any] = []
    # With a NaN in the heap, there is no telling which rows will enter it.
    is_ordered = True
    for chunk in _growing(chunks, max(_FIRST_RANKED, 4 * n)):
        held: list[Any] = []
        machine = driver.machine(chunk, sinks.Top(largest), [key])
        if machine and machine.sink_plan.state:
            bound = (
                words.pack(machine.sink_plan.state, best[-1], held) if is_ordered and len(best) == n else None
            )
            machine[slots.HAS_STATE] = bound is not None
            machine.set_words(slots.State, bound or [])
        for part in filter(len, columns.build(driver, chunk, machine, builders)):
            pairs = decode(_thinned(part, n, largest) if is_ordered and isinstance(part, Column) else part)
            yield from pairs
            keys = [pair[0] for pair in pairs]
            is_ordered = is_ordered and not any(map(holds_nan, keys))
            best = sorted(best + keys, reverse=largest)[:n] if is_ordered else []


def _growing(chunks: Iterable[Chunk], size: int) -> Iterator[Chunk]:
    for chunk in chunks:
        while isinstance(chunk, Column) and chunk.length > 4 * size:
            yield chunk.slice(0, size)
            chunk, size = chunk.slice(size, chunk.length), 16 * size
        yield chunk


def _thinned(pairs: Column, n: int, largest: bool) -> Column:
    """Without the rows that n others beat by the leading number of their keys, as most do in sorted input."""
    leading = pairs.children[0]
    while getattr(leading.shape, "kind", None) == "tuple" and leading.children:
        leading = leading.children[0]
    is_number = leading.shape in (INT, FLOAT) or isinstance(leading.shape, NumpyScalar)
    if not is_number or pairs.length < 2 * n + 64:
        return pairs
    if may_hold_nan(pairs.children[0]) or not _is_flat(pairs.children[0]):
        return pairs
    numbers = leading.buffers[0]
    at = len(numbers) - n if largest else n - 1
    limit = np.partition(numbers, at)[at]
    return select(pairs, numbers >= limit if largest else numbers <= limit)


def _is_flat(column: Column) -> bool:
    """Whether all the keys can be compared, so that dropping some hides no error."""
    return not hasattr(column.shape, "options") and all(map(_is_flat, column.children))
