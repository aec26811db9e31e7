"""The sizes that wide operations work in. All shrink with the task's share of memory."""

from __future__ import annotations

from pathlib import Path

from colspark.columns.buffers import BATCH_BYTES, BATCH_ROWS
from colspark.executor.operators.buckets.spill import ObjectBudget

# What an operator needs for a row beside the row itself: its hash, table slot, position and so on.
WORK_BYTES_PER_ROW = 48
# Rows of this weight are worked on within the processor's cache, yet repay Python's cost for a unit.
UNIT_WEIGHT = 8 << 20
# Up to this weight, missing the cache costs less than one more pass to split the rows.
LARGEST_UNIT_WEIGHT = 64 << 20
# Rows are put in bucket order this much at a time, at most: their target should stay in the outermost cache.
WAITING_BYTES = 8 << 20
# A group this small endangers no process, however low the budget has been set.
HARMLESS_GROUP_BYTES = 64 << 20
# So few rows are interpreted on the executor's thread sooner than they reach a worker and come back.
FEW_ROWS = 10_000
FEW_BYTES = 1 << 20


class Limits:
    def __init__(self, share: int) -> None:
        self.unit_weight = max(1, min(UNIT_WEIGHT, share // 4))
        self.largest_unit_weight = max(1, min(LARGEST_UNIT_WEIGHT, share // 2))
        self.batch_bytes = max(1, min(2 * BATCH_BYTES, share // 8))
        self.batch_rows = max(1, min(BATCH_ROWS, share // (4 * WORK_BYTES_PER_ROW)))
        # What an input, a fetch or one round of splitting may keep in memory before it turns to a file.
        self.held_bytes = share // 8
        self.waiting_bytes = min(WAITING_BYTES, share // 16)
        self.table_bytes = share // 2
        self.largest_group_bytes = max(2 * share, HARMLESS_GROUP_BYTES)

    def for_objects(self, folder: Path) -> ObjectBudget:
        """The same limits for an interpreted operator, which spills to this folder."""
        return ObjectBudget(self.table_bytes, self.largest_group_bytes, folder)

    def rows_per_batch(self, rows: int, nbytes: int) -> int:
        """How many rows make a batch, if `rows` of them take `nbytes`."""
        return max(1, min(self.batch_rows, self.batch_bytes * rows // max(nbytes, 1)))


def group_too_large(nbytes: int, limit: int) -> MemoryError:
    return MemoryError(
        f"The values of one key need over {nbytes >> 20:,} MiB, past the limit of {limit >> 20:,} MiB. "
        "Use reduceByKey or aggregateByKey, which do not gather a key's values, or raise colspark.memory."
    )
