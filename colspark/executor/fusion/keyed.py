"""Folds (key, value) rows by key: in a kernel's table where it can, and otherwise in a dict."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from colspark.columns.buffers import BATCH_ROWS
from colspark.columns.column import Chunk, Column
from colspark.columns.decode import decode
from colspark.columns.encode import encode
from colspark.columns.shapes import Shape
from colspark.compiler.refusals import Refusal
from colspark.compiler.stage import sinks
from colspark.compiler.stage.tables import TableLayout
from colspark.core.pairs import plain_pairs
from colspark.executor.fusion.backlog import Backlogger
from colspark.executor.fusion.chain import Chain, thawed
from colspark.executor.fusion.columns import Splitter
from colspark.executor.fusion.driver import FEW_ODD_ROWS, Driver
from colspark.executor.fusion.machine import Machine
from colspark.executor.fusion.planning import MAX_STEPS_PER_KERNEL, ROW_WISE, name_of, not_compiled, note
from colspark.executor.fusion.table import NativeTable, TableFull
from colspark.executor.interpret import BoundStep
from colspark.keys.equality import StrangeKey
from colspark.plan.operations import Aggregator

if TYPE_CHECKING:
    from colspark.executor.state import TaskState

# A dict of up to this many keys moves into a kernel's table when a batch that compiles arrives.
MAX_PROMOTED_KEYS = 4096
# States that keep being replaced, such as growing strings, leave their old bytes behind. Past this much, the
# table is rebuilt whenever that has grown fourfold.
MIN_REBUILT_BYTES = 16 << 20
# A dict's slot, a key and a small state.
_DICT_ENTRY_BYTES = 160
# What an aggregator's row counts are filed under, as it is no node's step.
AGGREGATOR_STEP = (-1, 0)
_ANY_LAYOUT = sinks.Keyed(None)


def keyed_table(
    aggregator: Aggregator, steps: Sequence[BoundStep], sample: Column, task: TaskState, merging: bool
) -> KeyedTable | None:
    """A table for rows like `sample`, unless the steps or the aggregator's functions do not compile."""
    if task.compile_mode == "never" or len(steps) > MAX_STEPS_PER_KERNEL:
        return None
    if any(bound.step.kind not in ROW_WISE for bound in steps):
        return None
    table = KeyedTable(aggregator, steps, task)
    driver, functions = table.merging if merging else table.folding
    outcome = driver.chain.program(sample.shape, _ANY_LAYOUT, functions)
    entry = task.metrics.step(*AGGREGATOR_STEP, aggregator.name)
    entry.function = name_of(functions[1]) if aggregator.has_user_code else None
    if not isinstance(outcome, Refusal):
        note(steps, task, None)
        return table
    if outcome.step == len(driver.chain.steps):
        entry.reason = outcome.reason
        if task.compile_mode == "require" and aggregator.has_user_code:
            raise not_compiled(f"{aggregator.name}: {outcome.reason}")
    return None


class KeyedTable:
    def __init__(self, aggregator: Aggregator, steps: Sequence[BoundStep], task: TaskState) -> None:
        create, merge_value, merge_combiners = thawed(aggregator.functions)
        counted = [(*AGGREGATOR_STEP, aggregator.name)]
        self._no_steps = Chain((), aggregator.functions)
        self.folding = Driver(Chain(steps, aggregator.functions), task, counted), (create, merge_value)
        self.merging = Driver(self._no_steps, task, counted), (None, merge_combiners)
        self._splitter = Splitter(self.folding[0])
        self.task = task
        # The input rows since the last drain.
        self.rows_seen = 0
        # At most one of the two holds keys.
        self._native: NativeTable | None = None
        self._dict: dict[Any, Any] = {}
        self._layout: TableLayout | None = None
        self._backlogs: dict[tuple[Driver, Shape], Backlogger | None] = {}
        self._stays_in_python = False
        self._rebuilds_at = MIN_REBUILT_BYTES

    def __len__(self) -> int:
        return len(self._dict) + (len(self._native) if self._native else 0)

    @property
    def nbytes(self) -> int:
        sizes = [
            sys.getsizeof(key) + sys.getsizeof(state)
            for key, state in itertools.islice(self._dict.items(), 16)
        ]
        in_dict = len(self._dict) * (_DICT_ENTRY_BYTES + sum(sizes) // max(len(sizes), 1))
        return in_dict + (self._native.nbytes if self._native else 0)

    def fold(self, chunk: Chunk) -> None:
        """Pass the chunk through the steps, and fold the (key, value) rows that come out.

        Raises `TableFull` if a `flatMap` among steps that can be run again makes too many keys of it.
        """
        self.rows_seen += chunk.length
        try:
            for driver, part in self._splitter.parts(chunk):
                self._add(part, driver, self.folding[1])
        except TableFull:
            if self._native is not None:
                self._native.clear()
            raise

    def merge(self, chunk: Chunk) -> None:
        """Merge (key, state) rows."""
        self.rows_seen += chunk.length
        self._add(chunk, *self.merging)

    def drain(self, keeps_room: bool = False) -> list[Chunk]:
        """The (key, state) rows, leaving the table empty. One that will be filled again `keeps_room`."""
        chunks = self._native.drain(keeps_room) if self._native else []
        rows = iter(self._dict.items())
        while part := list(itertools.islice(rows, BATCH_ROWS)):
            chunks += encode(part)
        self._dict, self._stays_in_python, self.rows_seen = {}, False, 0
        return chunks

    def _add(self, chunk: Chunk, driver: Driver, functions: tuple[Any, Any]) -> None:
        machine = self._prepare(chunk, driver, functions)
        table = self._native
        if machine and table is not None and isinstance(chunk, Column):
            if machine.sink_plan.expands and not machine.kernel.layout.accumulators:
                table.most_bytes = self.task.memory_share
            if table.misses_cache and self._add_deferred(chunk, table, driver, functions):
                return
            table.lend(machine)
        elif chunk.length > FEW_ODD_ROWS:
            self._move_to_python()
        for outputs, is_odd_row in driver.drive(chunk, machine):
            is_running = machine is not None and table is not None and not driver.gives_up
            if is_running:
                table.take_back(machine)  # type: ignore[union-attr, arg-type]
            elif machine and not is_odd_row:
                self._move_to_python()
                self._stays_in_python = True
            if outputs:
                with driver.interruptible():
                    self._add_rows(outputs, *functions, is_odd=is_running)
            if is_running and table is not None and table.arena.nbytes > self._rebuilds_at:
                self._rebuild(table)
            if is_running and self._native is table and not self._dict and not self._stays_in_python:
                table.lend(machine)  # type: ignore[union-attr, arg-type]
            else:
                driver.gives_up = True

    def _add_deferred(
        self, chunk: Column, table: NativeTable, driver: Driver, functions: tuple[Any, Any]
    ) -> bool:
        """Add the chunk through a backlog, if its rows suit one."""
        if (driver, chunk.shape) not in self._backlogs:
            self._backlogs[driver, chunk.shape] = Backlogger.open(
                chunk, table, driver, self.merging[0], functions
            )
        backlog = self._backlogs[driver, chunk.shape]
        if backlog is None or backlog.table is not table or backlog.has_many_odd_rows:
            return False
        backlog.prepare()
        for outputs, is_odd_row in driver.drive(chunk, backlog.filler):
            backlog.fold()
            if driver.gives_up:
                self._move_to_python()
                self._stays_in_python = True
            with driver.interruptible():
                self._add_rows(outputs, *functions, is_odd=is_odd_row)
            driver.gives_up |= self._stays_in_python
            backlog.prepare()
        if table.arena.nbytes > self._rebuilds_at:
            self._rebuild(table)
        return True

    def _prepare(self, chunk: Chunk, driver: Driver, functions: tuple[Any, Any]) -> Machine | None:
        """The machine for a chunk, with the table in its layout."""
        while not self._stays_in_python and len(self._dict) <= MAX_PROMOTED_KEYS:
            # Most chunks give the layout that the table has without being told, and so share one kernel.
            machine = driver.machine(chunk, _ANY_LAYOUT, functions)
            if machine and self._layout and machine.sink_plan.table not in (None, self._layout):
                machine = driver.machine(chunk, sinks.Keyed(self._layout), functions)
            if machine is None or machine.sink_plan.table is None:
                return None
            if machine.sink_plan.table == self._layout and self._native is not None and not self._dict:
                return machine
            self._lay_out(machine.sink_plan.table)
        return None

    def _lay_out(self, layout: TableLayout) -> None:
        """Move the keys to a new table. They all differ, so no function is called."""
        chunks, rows = self._native.drain() if self._native else [], self._dict
        self._layout, self._dict = layout, {}
        self._native = NativeTable(
            layout, self._no_steps, self.task, (self.folding[1][1], self.merging[1][1])
        )
        for chunk in chunks:
            self._add(chunk, *self.merging)
        self._add_rows(rows.items(), *self.merging[1])

    def _rebuild(self, table: NativeTable) -> None:
        self._rebuilds_at = sys.maxsize
        for chunk in table.drain(keeps_room=True):
            self._add(chunk, *self.merging)
        self._rebuilds_at = max(MIN_REBUILT_BYTES, 4 * table.arena.nbytes)

    def _move_to_python(self) -> None:
        if self._native:
            for chunk in self._native.drain():
                self._dict.update(decode(chunk))

    def _add_rows(self, rows: Iterable[Any], create: Any, merge: Any, is_odd: bool = True) -> None:
        rows = plain_pairs(rows)
        if (
            self._native is not None
            and (self._native or is_odd)
            and not self._stays_in_python
            and not self._dict
        ):
            for key, value in rows:
                try:
                    self._native.update(key, value, create, merge)
                except StrangeKey:
                    self._move_to_python()
                    self._stays_in_python = True
                    rows = itertools.chain([(key, value)], rows)
                    break
        states = self._dict
        for key, value in rows:
            if key in states:
                states[key] = merge(states[key], value)
            else:
                states[key] = create(value) if create else value
