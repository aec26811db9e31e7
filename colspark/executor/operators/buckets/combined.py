"""What aggregates have shuffled, in bucket order, with no Python object for each map or each bucket."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from colspark.columns.column import Column
from colspark.columns.pairs import is_tuple
from colspark.columns.shapes import Shape
from colspark.executor.operators.buckets.limits import WORK_BYTES_PER_ROW
from colspark.executor.operators.buckets.segments import Side
from colspark.executor.operators.buckets.units import UnitCutter
from colspark.keys.kinds import is_hashable
from colspark.shuffle.pieces import Layout, Pieces, PieceTable
from colspark.shuffle.tags import Role, Tag
from colspark_kernels import merging
from colspark_kernels.pieces import BUCKET, BYTES, LAYOUT, ROWS

_ROLES = {Role.WHOLE: merging.WHOLE, Role.SEED: merging.SEED, Role.RAW: merging.RAW}
# A bucket has at least about this many rows, as emptying its table has a cost of its own.
_BUCKET_ROWS = 16_384
# A table starts with room for no more keys than this, which is about what a core's own cache holds.
_FIRST_KEYS = 32_768


def has_hashable_keys(shape: Shape | None) -> bool:
    return bool(shape and is_tuple(shape) and len(shape.children) == 2 and is_hashable(shape.children[0]))


def rows_of(table: np.ndarray) -> int:
    return int(np.add.reduce(table[:, ROWS]))


class Buckets:
    def __init__(self, pieces: PieceTable, kinds: list[Layout | None], cutter: UnitCutter) -> None:
        """`kinds` are a layout of the combiners and one of the values."""
        table, bits = pieces.table, pieces.layouts[0].bits
        self._pieces, self._kinds, self._limits = pieces, kinds, cutter.limits
        self.shapes = tuple([kind.shape if kind else None for kind in kinds])
        self.roles = np.array([_ROLES[layout.role] for layout in pieces.layouts], np.int64)
        # The low bits of a bucket's number that are ignored.
        self.shift = max(
            0, bits - (rows_of(table) // min(_BUCKET_ROWS, cutter.limits.batch_rows)).bit_length()
        )
        starts = np.zeros(1, np.int64)
        if self.shift < bits:
            numbers = (table[:, BUCKET] >> self.shift).astype(np.uint16)
            table = table.take(np.argsort(numbers, kind="stable"), 0)
            starts = self._starts(table)
        self._table, self._bounds = table, [*starts.tolist(), len(table)]
        sizes = np.add.reduceat(table[:, ROWS : BYTES + 1], starts)
        self._weights = (sizes[:, 0] * WORK_BYTES_PER_ROW + sizes[:, 1]).tolist()
        self.need_no_split = max(self._weights) <= cutter.limits.largest_unit_weight or cutter.usual_one_fits(
            self._weights
        )
        self.likely_keys = [
            min(rows, _FIRST_KEYS) for rows in (sizes.item(0) // 4, 2 * int(table[:, ROWS].max()))
        ]

    @classmethod
    def of(cls, pieces: PieceTable, cutter: UnitCutter) -> Buckets | None:
        """None if the rows are of several kinds, or need another split, or make one small table."""
        kinds: list[Layout | None] = [None, None]
        for layout in pieces.layouts:
            index = int(layout.role is Role.RAW)
            kind = kinds[index] = kinds[index] or layout
            is_alike = (layout.shape, layout.repeats, layout.bits) == (
                kind.shape,
                kind.repeats,
                pieces.layouts[0].bits,
            )
            if not is_alike or not has_hashable_keys(layout.shape):
                return None
        weight = rows_of(pieces.table) * WORK_BYTES_PER_ROW + pieces.nbytes
        if not weight or (kinds[1] is None and weight <= 2 * cutter.limits.unit_weight):
            return None
        buckets = cls(pieces, kinds, cutter)
        return buckets if buckets.need_no_split else None

    def batches(self) -> Iterator[tuple[np.ndarray, bool]]:
        """The pieces of a few buckets at a time, with whether their rows may all be in memory at once."""
        most, first, weight = self._limits.largest_unit_weight, 0, 0
        for number, own in enumerate([*self._weights, most + 1]):
            if weight and weight + own > most // 2:
                yield self._table[self._bounds[first] : self._bounds[number]], weight <= most
                first, weight = number, 0
            weight += own

    def columns(self, table: np.ndarray) -> list[Column | None]:
        """The combiners and the values of some pieces."""
        are_values = self.roles[table[:, LAYOUT]] == merging.RAW
        parts = table[~are_values], table[are_values]
        return [
            Pieces(kind, Tag(), part, self._pieces.origin).column() if kind and len(part) else None
            for kind, part in zip(self._kinds, parts, strict=True)
        ]

    def units(self, table: np.ndarray) -> Iterator[Side]:
        """Each bucket of some pieces."""
        for start, stop in pairwise([*self._starts(table).tolist(), len(table)]):
            yield [*PieceTable(table[start:stop], self._pieces.layouts, self._pieces.origin).runs()]

    def _starts(self, table: np.ndarray) -> np.ndarray:
        return np.diff(table[:, BUCKET] >> self.shift, prepend=-1).nonzero()[0]
