"""The calling convention: a kernel takes one frame of 64-bit words, and returns a status.

The executor owns every buffer. Before a call it writes the addresses of columns, the captured values and
the range of rows into the frame; afterwards it reads the sink's state from there. A kernel that runs out of
room makes a `Request` through the frame's "host" function and carries on where it was, so a row with a
million outputs is never started again. It polls the word that "cancel" points to in loops that may not end.
"""

from __future__ import annotations

from collections.abc import Hashable
from enum import IntEnum
from typing import Any

from colspark.compiler.ir.operands import Operand


class Status(IntEnum):
    # Every row before the frame's "row" is done. The host can end a call early by lowering "stop".
    DONE = 0
    # "row" is left to CPython, or the task is cancelled. Its first "emitted" outputs are already in the sink.
    STEP_ASIDE = 1


class Request(IntEnum):
    """The host grants a request by returning one; on zero the row steps aside."""

    # A block of `amount` bytes or more for the current row, or for as long as the sink lives.
    SCRATCH = 0
    KEEP = 1
    # The output columns are full: take them, and give new ones.
    FLUSH = 2
    # The output buffers numbered `detail` need room for `amount` elements.
    GROW_OUTPUT = 3
    GROW_TABLE = 4
    # A function that reads a whole partition needs the next batch.
    NEXT_BATCH = 5


class FrameLayout:
    def __init__(self) -> None:
        self.slots: dict[Hashable, int] = {}
        # The argument that each instruction loads. Those of arguments that are never used are pruned.
        self.loads: dict[Operand, Hashable] = {}
        # By the index of their `Ref`: the shape of each captured value, or None where it is a column.
        self.captured: dict[int, Any] = {}
        # By the id of each value that is an input column's current row: that column's path, and the value.
        self.whole_columns: dict[int, tuple[tuple[int, ...], Any]] = {}
        # Likewise, the shape of what is added to each accumulator.
        self.accumulators: dict[int, Any] = {}
        # The constant strings, end to end.
        self.texts = bytearray()

    def add(self, name: Hashable) -> int:
        return self.slots.setdefault(name, len(self.slots))

    def add_text(self, data: bytes) -> int:
        self.texts += data
        return len(self.texts) - len(data)
