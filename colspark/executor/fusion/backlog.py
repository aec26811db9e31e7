"""Folds into a large table in two passes: one hashes rows into a backlog, one fetches ahead and folds."""

from __future__ import annotations

from typing import Any

import numpy as np

from colspark.columns.buffers import allocate
from colspark.columns.column import Column
from colspark.compiler import native, words
from colspark.compiler.frame_layout import Request
from colspark.compiler.stage import sinks
from colspark.compiler.stage.kernel import Refusal
from colspark.compiler.stage.tables import KEY_AT, LOOKAHEAD, Backlog, TableLayout
from colspark.executor.fusion.driver import FEW_ODD_ROWS, ROWS_PER_ODD_ROW, Driver
from colspark.executor.fusion.machine import Machine
from colspark.executor.fusion.table import NativeTable

# Each time that the backlog fills costs some microseconds under the GIL.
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
        filler["backlog"] = folder["backlog"] = native.address_of(self._rows)
        filler["backlog room"], filler["count"] = BACKLOG_ROWS, 0
        filler.handlers[Request.FLUSH] = self._flush
        self._folded = self._odd = 0

    @classmethod
    def open(
        cls, chunk: Column, table: NativeTable, driver: Driver, no_steps: Driver, functions: tuple[Any, Any]
    ) -> Backlogger | None:
        """None if the chunk's values are of a kind that only a kernel's registers hold."""
        filler = driver.machine(chunk, sinks.Deferred(table.layout.key))
        if filler is None or (layout := filler.feed.table) is None or layout.key != table.layout.key:
            return None
        program = no_steps.chain.program(
            Backlog(layout, filler.feed.expands), sinks.Keyed(table.layout), functions
        )
        if isinstance(program, Refusal) or program.kernel.feed.table != table.layout:
            return None
        return cls(filler, Machine(program, driver.task), layout, table, driver, functions)

    @property
    def has_many_odd_rows(self) -> bool:
        return self._odd > FEW_ODD_ROWS and self._odd * ROWS_PER_ODD_ROW > self._folded

    def fold(self) -> None:
        """Empty the backlog into the table."""
        count, row = self.filler["count"], 0
        self.filler["count"] = 0
        self._folded += count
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

    def _flush(self, _: int, __: int) -> bool:
        self.fold()
        # Scratch memory is reused only once the kernel has returned.
        if self.filler.scratch.blocks:
            self.filler.pause()
        return True
