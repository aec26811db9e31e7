"""Cutting an operator's inputs into units that hold all the rows of their keys and fit the cache.

The buckets that the map side made are units for free. Rows that came without them, and units that are still
too large, take another pass, into memory or a spill file.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter
from typing import TYPE_CHECKING

from colspark.columns.column import Column
from colspark.columns.decode import decode
from colspark.executor.operators.buckets.limits import Limits
from colspark.executor.operators.buckets.routers import HashRouter, RangeRouter, Router
from colspark.executor.operators.buckets.segments import Side, batched, chunks_of, spilled, weight_of
from colspark.shuffle.allowance import Allowance
from colspark.shuffle.pieces import Pieces
from colspark.shuffle.writer import BucketWriter

if TYPE_CHECKING:
    from colspark.executor.state import TaskState

# A pass splits at least 16 ways, so that one that achieves little shows a heavy key; at most 256.
FEWEST_BITS = 4
MOST_BITS = 8
# A part with more than this share of its parent's weight is mostly one key, and is not split again.
HEAVY_SHARE = 7 / 8
# The weights of fewer units than this do not show what is usual.
FEWEST_TO_COMPARE = 8

Unit = list[Side]


def total_weight(unit: Unit) -> int:
    return sum(map(weight_of, unit))


def by_hash(unit: Unit, bits: int, depth: int) -> Router:
    return HashRouter(1, bits, depth)


@dataclass
class UnitCutter:
    task: TaskState
    limits: Limits
    # The weight of what the operator must have in memory for a unit.
    need: Callable[[Unit], int] = total_weight
    # A router that splits a unit by about so many bits, at some depth.
    router_for: Callable[[Unit, int, int], Router | None] = by_hash
    # Whether the operator keeps one row a key. Hashing spreads keys evenly, so a unit that is far heavier
    # than the others only repeats some, and needs no more than they do.
    folds_rows: bool = False
    # Whether most rows only stream past a table, so that a unit twice as heavy still fits the cache.
    streams_rows: bool = False

    def units(self, whole: Unit, router: Router | None) -> Iterator[tuple[Unit, bool]]:
        """The units in bucket order, each with whether its keys are known to be all equal.

        `router` is the one that the map side used, if any did.
        """
        weight = total_weight(whole)
        bits = min(self._bits_for(weight >> self.streams_rows), router.bits) if router else 0
        coarse = sum(weight_of([s for s in side if not s.bits]) for side in whole)
        if router and bits and 2 * coarse < weight:
            parts = _cut([self._refined(side, router, len(whole)) for side in whole], bits)
        else:
            parts = iter([(0, whole)])
        del whole
        units = deque(unit for _, unit in parts)
        all_fit = self.folds_rows and self.usual_one_fits(list(map(total_weight, units)))
        while units:
            if all_fit:
                yield units.popleft(), False
            else:
                yield from self._split(units.popleft(), 1)

    def usual_one_fits(self, weights: list[int]) -> bool:
        if len(weights) < FEWEST_TO_COMPARE:
            return False
        return 2 * sorted(weights)[len(weights) // 2] <= self.limits.largest_unit_weight

    def _bits_for(self, weight: int) -> int:
        return (max(weight - 1, 0) // self.limits.unit_weight).bit_length()

    def _split(self, unit: Unit, depth: int) -> Iterator[tuple[Unit, bool]]:
        self.task.cancel.check()
        need, router = self.need(unit), None
        if need > self.limits.largest_unit_weight:
            bits = max(FEWEST_BITS, min(self._bits_for(total_weight(unit)), MOST_BITS))
            router = self.router_for(unit, bits, depth)
        if router is None:
            yield unit, False
            return
        room = self.limits.held_bytes // len(unit) // depth
        equal_apart = isinstance(router, RangeRouter) and router.equal_apart
        for number, part in _cut([self._rewritten(side, router, room) for side in unit], router.bits):
            all_equal = equal_apart and number % 2 == 1
            if all_equal or self.need(part) > HEAVY_SHARE * need:
                yield part, all_equal
            else:
                yield from self._split(part, depth + 1)

    def _refined(self, side: Side, router: Router, side_count: int) -> Side:
        """The side with every row in one of the router's buckets."""
        coarse = weight_of([segment for segment in side if not segment.bits])
        refined: Side = []
        for bits, group in groupby(side, attrgetter("bits")):
            run = list(group)
            room = self.limits.held_bytes * weight_of(run) // max(coarse, 1) // side_count
            refined += run if bits else self._rewritten(run, router, room)
        return refined

    def _rewritten(self, side: Side, router: Router, room: int) -> Side:
        with BucketWriter(
            self.task.spill_path, router.partitions, Allowance(room), self.limits.waiting_bytes
        ) as writer:
            for tag, segments in groupby(side, attrgetter("tag")):
                for chunk in batched(chunks_of(list(segments), self.limits), self.limits):
                    self.task.cancel.check()
                    if isinstance(chunk, Column) and (routed := router.route(chunk, router.bits)):
                        writer.add(routed.column, routed.buckets, router.bits, tag)
                    else:
                        writer.add_pickles(router.deal(decode(chunk), router.bits), router.bits, tag)
            return spilled(self.task, writer)


def _cut(sides: Unit, bits: int) -> Iterator[tuple[int, Unit]]:
    units: dict[int, Unit] = defaultdict(lambda: [[] for _ in sides])
    for i, side in enumerate(sides):
        for segment in side:
            assert isinstance(segment, Pieces)
            for number, part in segment.cut(bits):
                units[number][i].append(part)
    for number in sorted(units):
        yield number, units.pop(number)
