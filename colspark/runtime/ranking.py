"""The sink that keeps the largest or smallest few rows."""

from __future__ import annotations

import heapq
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from colspark.columns.column import Chunk, Column
from colspark.columns.gather import select
from colspark.compiler.model import slots, words
from colspark.compiler.refusals import Refusal
from colspark.compiler.stage import sinks
from colspark.compiler.stage.programs import Program
from colspark.keys.kinds import for_ordering
from colspark.keys.nan import holds_nan, may_hold_nan
from colspark.keys.normalized import Keys, leading_words
from colspark.runtime.columns import ColumnSink
from colspark.runtime.frame import KernelFrame
from colspark.runtime.loop import StepLoop
from colspark.runtime.rows import Rows
from colspark.runtime.steps import FusedSteps
from colspark.runtime.summaries import Summary

# Ranking starts with this many rows, so that the bound is tight before most rows are looked at.
_FIRST_RANKED = 4096
# Each slice is this many times as long as the last, and so has about as many candidates for each row wanted.
_GROWTH = 8
# Fewer rows than this go through the heap sooner than they are dropped beforehand.
_FEWEST_DROPPED = 64


class Top(Summary):
    """CPython's heap ranks the rows, but the kernel drops those that could not enter it."""

    def __init__(self, key: Callable[[Any], Any] | None, count: int, largest: bool) -> None:
        self._key, self._count, self._largest = key, count, largest
        self._rank = heapq.nlargest if largest else heapq.nsmallest
        self._ranked: list[tuple[Any, Any]] = []

    def program(self, steps: FusedSteps, shape: Any) -> Program | Refusal:
        return steps.program(shape, sinks.Top(self._largest), [self._key])

    def fold(self, loop: StepLoop, chunks: Iterable[Chunk]) -> None:
        self._ranked = self._rank(self._count, self._candidates(loop, chunks), operator.itemgetter(0))

    def finish(self, outputs: Iterable[Any] = ()) -> Iterator[Any]:
        later = _with_keys(self._key, outputs)
        if first := list(itertools.islice(later, 1)):
            pairs = itertools.chain(self._ranked, first, later)
            self._ranked = self._rank(self._count, pairs, operator.itemgetter(0))
        yield [row for _, row in self._ranked]

    def _candidates(self, loop: StepLoop, chunks: Iterable[Chunk]) -> Iterator[tuple[Any, Any]]:
        count, largest = self._count, self._largest
        sink = _Candidates(loop, sinks.Top(largest), [self._key])
        best: list[Any] = []
        # With a NaN in the heap, there is no telling which rows will enter it.
        is_ordered = True
        pairs: list[tuple[Any, Any]] = []

        def tighten() -> None:
            """It waits until more rows come, as most small tasks have no more."""
            nonlocal best, is_ordered
            if keys := [key for key, _ in pairs]:
                is_ordered = is_ordered and not any(map(holds_nan, keys))
                best = sorted(best + keys, reverse=largest)[:count] if is_ordered else []
                sink.bound = best[-1:] if len(best) == count else []
                pairs.clear()

        for chunk in _growing(chunks, max(_FIRST_RANKED, 4 * count)):
            tighten()
            for part in filter(len, sink.outputs(chunk)):
                tighten()
                if is_ordered and isinstance(part, Column):
                    part = _thinned(part, count, largest)
                pairs += Rows([part])
                yield from pairs


class _Candidates(ColumnSink):
    """Builds (key, row) columns of the rows that beat the bound."""

    # The key to beat, if there is one.
    bound: list[Any] = []  # noqa: RUF012

    def stored(self, outputs: Iterable[Any]) -> Iterator[Any]:
        return _with_keys(self._functions[0], outputs)

    def lend(self, frame: KernelFrame, row: int) -> bool:
        self._held: list[Any] = []
        shape = frame.sink_plan.state
        packed = words.pack(shape, self.bound[0], self._held) if shape and self.bound else None
        frame[slots.HAS_STATE] = packed is not None
        frame.set_words(slots.State, packed or [])
        return super().lend(frame, row)


def _with_keys(key: Callable[[Any], Any] | None, rows: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
    return ((row if key is None else key(row), row) for row in rows)


def _growing(chunks: Iterable[Chunk], size: int) -> Iterator[Chunk]:
    for chunk in chunks:
        while isinstance(chunk, Column) and chunk.length > 2 * size:
            yield chunk.slice(0, size)
            chunk, size = chunk.slice(size, chunk.length), _GROWTH * size
        yield chunk


def _thinned(pairs: Column, n: int, largest: bool) -> Column:
    """Without the rows that n others beat, as most do in sorted input."""
    # Dropping some of keys that cannot all be compared would hide an error.
    keys = for_ordering(pairs.children[0]) if pairs.length >= n + _FEWEST_DROPPED else None
    if keys is None or may_hold_nan(keys):
        return pairs
    words = leading_words(keys)
    at = len(words) - n if largest else n - 1
    limit = np.partition(words, at)[at]
    is_kept = words >= limit if largest else words <= limit
    if np.count_nonzero(is_kept) >= n + _FEWEST_DROPPED:
        # Many tie on the leading field.
        is_kept[Keys(keys).order(not largest)[n:]] = False
    return select(pairs, is_kept)
