"""Folds into a large table in two passes: one hashes rows into a backlog, one fetches ahead and folds."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from colspark import native
from colspark.columns.buffers import allocate
from colspark.columns.column import Column
from colspark.compiler.model import slots, words
from colspark.compiler.refusals import Refusal
from colspark.compiler.stage import sinks
from colspark.compiler.stage.alternating import FOLDED_AT, KernelAddresses, Turns, alternate
from colspark.compiler.stage.tables import KEY_AT, LOOKAHEAD, Backlog
from colspark.native.processor import CORE_CACHE_BYTES
from colspark.runtime.frame import KernelFrame
from colspark.runtime.loop import FEW_ODD_ROWS, ROWS_PER_ODD_ROW, StepLoop
from colspark.runtime.table.keyed import KeyedTable

# So much of the backlog is filled and folded at a time, which leaves most of the cache to the table.
TURN_BYTES = CORE_CACHE_BYTES // 8
# A turn may give far more rows than expected. Each time that these run out costs a wait for the GIL.
BACKLOG_ROWS = 32768


class BacklogFolder:
    def __init__(
        self, filler: KernelFrame, folder: KernelFrame, loop: StepLoop, table: KeyedTable, functions: Any
    ) -> None:
        assert filler.sink_plan.table is not None and table.entries is not None
        self.filler, self.folder, self.entries = filler, folder, table.entries
        self._layout = layout = filler.sink_plan.table
        self._loop, self._table, self._functions = loop, table, functions
        self._rows = allocate((BACKLOG_ROWS + LOOKAHEAD) * layout.width, np.int64).reshape(-1, layout.width)
        native.allow(self._rows)
        filler[slots.BACKLOG] = folder[slots.BACKLOG] = native.address_of(self._rows)
        filler[slots.BACKLOG_ROOM], filler[slots.BACKLOG_ROWS] = BACKLOG_ROWS, 0
        filler.borrow_from(self)
        self._folded = self._odd = 0
        turns = Turns(
            count=filler.address_of(slots.BACKLOG_ROWS),
            scratch_base=filler.address_of(slots.SCRATCH.base),
            scratch_top=filler.address_of(slots.SCRATCH.top),
            wanted=max(8 * LOOKAHEAD, TURN_BYTES // (8 * layout.width)),
        )
        self._frame = np.array([*KernelAddresses(0, 0, 0, 0), *folder.side, *turns], np.int64)
        # Only `KernelFrame.run` hands accumulators over.
        if not folder.kernel.layout.accumulators:
            alternating = native.in_turn(alternate())
            filler.call_through(partial(_take_turns, alternating, weakref.proxy(filler), self._frame))

    @classmethod
    def open(cls, loop: StepLoop, chunk: Column, table: KeyedTable, functions: Any) -> BacklogFolder | None:
        """None if the chunk's values are of a kind that only a kernel's registers hold."""
        assert table.entries is not None
        layout = table.entries.layout
        filler = loop.frame(chunk, sinks.Deferred(layout.key))
        if filler is None or (rows := filler.sink_plan.table) is None or rows.key != layout.key:
            return None
        program = loop.steps.none.program(
            Backlog(rows, filler.sink_plan.expands), sinks.Keyed(layout), functions
        )
        if isinstance(program, Refusal) or program.kernel.sink_plan.table != layout:
            return None
        return cls(filler, KernelFrame(program, loop.host), loop, table, functions)

    @property
    def has_many_odd_rows(self) -> bool:
        folded = self._folded + self._frame.item(FOLDED_AT)
        return self._odd > FEW_ODD_ROWS and self._odd * ROWS_PER_ODD_ROW > folded

    def fold(self) -> None:
        """Empty the backlog into the table."""
        count, row, layout = self.filler[slots.BACKLOG_ROWS], self.folder[slots.ROW], self._layout
        self.filler[slots.BACKLOG_ROWS] = 0
        self.entries.take_back(self.folder)
        self._folded += count - row
        while row < count:
            self.entries.lend(self.folder)
            row, emitted = self.folder.run(row, count)
            self.entries.take_back(self.folder)
            if emitted is not None:
                own = self._rows[row].tolist()
                key = words.unpack(layout.key, iter(own[KEY_AT:]))
                value = words.unpack(layout.state, iter(own[layout.state_at :]))
                with self._loop.interruptible():
                    self._table.add([(key, value)], *self._functions)
                self._loop.counts.rows_compiled -= 1
                self._loop.counts.rows_stepped_aside += 1
                row, self._odd = row + 1, self._odd + 1
        self.folder[slots.ROW] = 0

    def grant(self, frame: KernelFrame, request: int, detail: int, amount: int) -> bool:
        self.fold()
        self.entries.lend(self.folder)
        # Scratch memory is reused only once the kernel has returned.
        if frame.scratch.blocks:
            frame.pause()
        return True


def _take_turns(alternating: Callable[[int], int], filler: KernelFrame, frame: np.ndarray) -> int:
    """The filler's machine code depends on how its present input is stored."""
    frame[: len(KernelAddresses._fields)] = filler.side
    return alternating(native.address_of(frame))
