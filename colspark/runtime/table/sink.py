"""The sink that folds (key, value) rows into a keyed table."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from colspark.columns.column import Column
from colspark.compiler.stage import sinks
from colspark.runtime.folding import FoldingSink
from colspark.runtime.frame import KernelFrame
from colspark.runtime.loop import FEW_ODD_ROWS, StepLoop
from colspark.runtime.table.backlog import BacklogFolder
from colspark.runtime.table.entries import Entries
from colspark.runtime.table.keyed import Function, KeyedTable

# Most chunks give the layout that the table has without being told, and so share one kernel.
ANY_LAYOUT = sinks.Keyed(None)
# Folding a row beside entries costs as much as making objects of this many of them.
_ENTRIES_PER_ROW = 8


class KeyedSink(FoldingSink):
    def __init__(self, table: KeyedTable, create: Function | None, merge: Function) -> None:
        self._table = table
        self._functions = create, merge
        # For each kernel that folds directly, the way to do that through a backlog, if there is one.
        self._backlogs: dict[KernelFrame, BacklogFolder | None] = {}
        # The backlog of the chunk at hand.
        self._backlog: BacklogFolder | None = None
        # The entries that the chunk's kernel was written for.
        self._entries: Entries | None = None

    def frame_for(self, loop: StepLoop, chunk: Column) -> KernelFrame | None:
        table, self._backlog = self._table, None
        frame = loop.frame(chunk, ANY_LAYOUT, self._functions) if table.can_use_entries else None
        if frame and table.entries and frame.sink_plan.table not in (None, table.entries.layout):
            frame = loop.frame(chunk, sinks.Keyed(table.entries.layout), self._functions)
        if frame is None or frame.sink_plan.table is None:
            return None
        table.use_entries(frame.sink_plan.table)
        entries = self._entries = table.entries
        assert entries is not None
        if frame.sink_plan.expands and not frame.kernel.layout.accumulators:
            entries.most_bytes = loop.host.memory
        if not entries.misses_cache:
            return frame
        if frame not in self._backlogs:
            self._backlogs[frame] = BacklogFolder.open(loop, chunk, table, self._functions)
        if (
            (backlog := self._backlogs[frame])
            and backlog.entries is entries
            and not backlog.has_many_odd_rows
        ):
            self._backlog = backlog
            return backlog.filler
        return frame

    def lend(self, frame: KernelFrame, row: int) -> bool:
        self._table.compact()
        if self._table.uses_entries and self._entries is not None:
            self._entries.lend(self._backlog.folder if self._backlog else frame)
        return self._table.uses_entries

    def take_back(self, frame: KernelFrame) -> None:
        if self._backlog:
            self._backlog.fold()
        elif self._entries is not None:
            self._entries.take_back(frame)

    def leave_kernel(self, rows: int, has_tried: bool) -> None:
        if rows > FEW_ODD_ROWS and rows * _ENTRIES_PER_ROW > len(self._table):
            self._table.become_a_dict(for_good=has_tried)

    def add(self, outputs: Iterable[Any]) -> None:
        self._table.add(outputs, *self._functions)
