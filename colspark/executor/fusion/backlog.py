"""Folds into a large table in two passes: one hashes rows into a backlog, one fetches ahead and folds."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from colspark import native
from colspark.columns.buffers import allocate
from colspark.columns.column import Column
from colspark.compiler.model import slots, words
from colspark.compiler.model.frame import Request
from colspark.compiler.refusals import Refusal
from colspark.compiler.stage import sinks
from colspark.compiler.stage.alternating import FOLDED_AT, Turns, alternate
from colspark.compiler.stage.tables import KEY_AT, LOOKAHEAD, Backlog, TableLayout
from colspark.executor.fusion.driver import FEW_ODD_ROWS, ROWS_PER_ODD_ROW, Driver
from colspark.executor.fusion.machine import Machine
from colspark.executor.fusion.table import NativeTable

# So much of the backlog is filled and folded at a time, which leaves most of the cache to the table.
TURN_BYTES = 64 << 10
# A turn may give far more rows than expected. Each time that these run out costs a wait for the GIL.
BACKLOG_ROWS = 32768


class Backlogger:
    def __init__(
        self,
        filler: Machine,
        folder: Machine,
        layout: TableLayout,
        table: NativeTable,
        driver: Driver,
        functions: Any,
    ) -> None:
        self.filler = filler
        self.table = table
        self._folder, self._layout, self._driver, self._functions = folder, layout, driver, functions
        self._rows = allocate((BACKLOG_ROWS + LOOKAHEAD) * layout.width, np.int64).reshape(-1, layout.width)
        native.allow(self._rows)
        filler[slots.BACKLOG] = folder[slots.BACKLOG] = native.address_of(self._rows)
        filler[slots.BACKLOG_ROOM], filler[slots.BACKLOG_ROWS] = BACKLOG_ROWS, 0
        filler.handlers[Request.FLUSH] = self._flush
        self._folded = self._odd = 0
        turns = Turns(
            count=filler.address_of(slots.BACKLOG_ROWS),
            scratch_base=filler.address_of(slots.SCRATCH.base),
            scratch_top=filler.address_of(slots.SCRATCH.top),
            wanted=max(8 * LOOKAHEAD, TURN_BYTES // (8 * layout.width)),
        )
        self._frame = np.array([*filler.side, *folder.side, *turns], np.int64)
        # Only `Machine.run` hands accumulators over.
        if not folder.kernel.layout.accumulators:
            filler.call_through(partial(alternate(), native.address_of(self._frame)))

    @classmethod
    def open(
        cls, chunk: Column, table: NativeTable, driver: Driver, no_steps: Driver, functions: tuple[Any, Any]
    ) -> Backlogger | None:
        """None if the chunk's values are of a kind that only a kernel's registers hold."""
        filler = driver.machine(chunk, sinks.Deferred(table.layout.key))
        if filler is None or (layout := filler.sink_plan.table) is None or layout.key != table.layout.key:
            return None
        program = no_steps.chain.program(
            Backlog(layout, filler.sink_plan.expands), sinks.Keyed(table.layout), functions
        )
        if isinstance(program, Refusal) or program.kernel.sink_plan.table != table.layout:
            return None
        return cls(filler, Machine(program, driver.task), layout, table, driver, functions)

    @property
    def has_many_odd_rows(self) -> bool:
        folded = self._folded + self._frame.item(FOLDED_AT)
        return self._odd > FEW_ODD_ROWS and self._odd * ROWS_PER_ODD_ROW > folded

    def prepare(self) -> None:
        """Call this before the filler runs, if anything else has used the table since it last did."""
        self.table.lend(self._folder)

    def fold(self) -> None:
        """Empty the backlog into the table."""
        count, row = self.filler[slots.BACKLOG_ROWS], self._folder[slots.ROW]
        self.filler[slots.BACKLOG_ROWS] = 0
        self.table.take_back(self._folder)
        self._folded += count - row
        while row < count:
            self.table.lend(self._folder)
            row, emitted = self._folder.run(row, count)
            self.table.take_back(self._folder)
            if emitted is not None:
                own = self._rows[row].tolist()
                key = words.unpack(self._layout.key, iter(own[KEY_AT:]))
                value = words.unpack(self._layout.state, iter(own[self._layout.state_at :]))
                with self._driver.interruptible():
                    self.table.update(key, value, *self._functions)
                self._driver.count(-1, 1, 0)
                row, self._odd = row + 1, self._odd + 1
        self._folder[slots.ROW] = 0

    def _flush(self, _: int, __: int) -> bool:
        self.fold()
        self.prepare()
        # Scratch memory is reused only once the kernel has returned.
        if self.filler.scratch.blocks:
            self.filler.pause()
        return True
