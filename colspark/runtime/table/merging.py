"""Merges many maps' rows for many buckets in one native call, for as long as no row steps aside."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from colspark import native
from colspark.columns.buffers import allocate
from colspark.columns.column import Column
from colspark.columns.shapes import Shape
from colspark.compiler.model import slots
from colspark.compiler.model.frame import Request
from colspark.compiler.model.notes import DRAWS
from colspark.compiler.refusals import Refusal
from colspark.compiler.stage import sinks
from colspark.compiler.stage.kernel import Kernel
from colspark.compiler.stage.programs import Program
from colspark.compiler.stage.tables import LOOKAHEAD, Backlog, TableLayout
from colspark.runtime.frame import KernelFrame
from colspark.runtime.host import Host
from colspark.runtime.output_buffers import OutputBuffers
from colspark.runtime.steps import FusedSteps
from colspark.runtime.table.backlog import TURN_BYTES
from colspark.runtime.table.entries import Entries
from colspark.runtime.table.sink import ANY_LAYOUT
from colspark_kernels import merging

# The words of a frame that `merging` wants the addresses of.
_SLOTS = (
    *(slots.ROW, slots.STOP, slots.SCRATCH.base, slots.SCRATCH.top, slots.BACKLOG, slots.BACKLOG_ROWS),
    *slots.TABLE,
    *slots.KEPT,
)


class MergeKernels:
    """The kernels of `colspark_kernels.merging`, in its order. Any number of threads may share this."""

    def __init__(self, layout: TableLayout, no_steps: FusedSteps, programs: Sequence[Program | None]) -> None:
        self.layout, self.no_steps, self.programs = layout, no_steps, programs
        self.width = max(p.kernel.sink_plan.table.width for p in programs if p and p.kernel.sink_plan.table)
        # What `merging` is given for each kernel, but with offsets for addresses. They are into the kernel's
        # frame, or for the words that this lacks, to stand-ins at the end of the record.
        self.records = np.zeros((len(programs), merging.ROW + 2 * len(_SLOTS)), np.int64)
        self.are_in_frame = np.zeros(self.records.shape, bool)
        self.are_offsets = np.arange(self.records.shape[1]) != merging.CODE
        for number, program in enumerate(programs):
            if program:
                self._describe(number, program.kernel)

    def _describe(self, number: int, kernel: Kernel) -> None:
        record, own = self.records[number], kernel.layout.slots
        record[merging.CODE] = native.function_address(kernel.code.entry())
        self.are_in_frame[number, merging.FRAME] = True
        for i, slot in enumerate(_SLOTS, merging.ROW):
            self.are_in_frame[number, i] = slot in own
            record[i] = 8 * own.get(slot, number * len(record) + len(_SLOTS) + i)

    @classmethod
    def find(
        cls, no_steps: FusedSteps, functions: Sequence[Any], combiners: Shape | None, values: Shape | None
    ) -> MergeKernels | None:
        """None unless a bucket can be done again from its start with nothing to show for the first try."""
        of_values, of_combiners = functions[:2], (None, functions[2])

        def table_of(program: Program | Refusal) -> TableLayout | None:
            return None if isinstance(program, Refusal) else program.kernel.sink_plan.table

        first = no_steps.program(values or combiners, ANY_LAYOUT, of_values if values else of_combiners)
        if (layout := table_of(first)) is None or layout.state.is_mutable:
            return None
        programs: list[Any] = []
        for shape, pair in (combiners, of_combiners), (values, of_values):
            hasher = shape and no_steps.program(shape, sinks.Deferred(layout.key))
            rows = table_of(hasher) if hasher else layout
            if rows is None or rows.key != layout.key or (pair is of_combiners and rows != layout):
                return None
            folder = None
            if shape or pair is of_combiners:
                folder = no_steps.program(Backlog(rows, False), sinks.Keyed(layout), pair)
                if table_of(folder) != layout:
                    return None
            programs += hasher, folder
        programs.append(no_steps.program(layout, sinks.Columns()))
        for program in filter(None, programs):
            if program.kernel.layout.accumulators or DRAWS in program.kernel.notes or program.load():
                return None
        return cls(layout, no_steps, programs)


class BucketMerger:
    """It serves one task, until a merge leaves something undone."""

    def __init__(self, kernels: MergeKernels, host: Host, most_keys: int, most_keys_of_map: int) -> None:
        """The tables start with room for about so many keys."""
        self._host = host
        self._frames = [KernelFrame(program, host) if program else None for program in kernels.programs]
        drain = self._frames[merging.DRAIN]
        assert drain is not None
        self._output = OutputBuffers(drain)
        turn = max(LOOKAHEAD, TURN_BYTES // (8 * kernels.width))
        backlog = allocate((turn + LOOKAHEAD) * kernels.width, np.int64)
        self._kernels = kernels.records.copy()
        own = [[frame.address if frame else 0] for frame in self._frames]
        self._kernels += (
            np.where(kernels.are_in_frame, own, native.address_of(self._kernels)) * kernels.are_offsets
        )
        for frame in filter(None, self._frames):
            frame[slots.BACKLOG_ROOM] = turn
            frame.borrow_from(self)
            native.allow(cast(np.ndarray, frame.words.obj))
        self._tables = [Entries(kernels.layout, kernels.no_steps, host) for _ in range(2)]
        for entries, room in zip(self._tables, (most_keys, most_keys_of_map), strict=True):
            entries.make_room(room)
        tables = np.array([[*entries.words, 0, 0, 0, kernels.layout.width] for entries in self._tables])
        self._memory = tables, backlog
        self._plan = native.words_of([*self._kernels, *tables, 0, backlog, turn])

    def merge(
        self,
        pieces: np.ndarray,
        shift: int,
        roles: np.ndarray,
        combiners: Column | None,
        values: Column | None,
    ) -> tuple[Column, int]:
        """The (key, state) rows of some whole buckets, and how many of the pieces those have."""
        for number, column in (merging.HASH_COMBINERS, combiners), (merging.HASH_VALUES, values):
            if frame := self._frames[number]:
                frame.attach(column)
        self._output.begin(len(combiners or ()) + len(values or ()))
        done = native.call(merging.merge_pieces, self._plan, pieces, *pieces.shape, shift, roles)
        for frame in filter(None, self._frames):
            frame.attach(None)
            if frame.error is not None:
                raise frame.error
        self._host.cancel.check()
        return self._output.finish(None, 0), done

    def grant(self, frame: KernelFrame, request: int, detail: int, amount: int) -> bool:
        if frame is self._output.frame:
            return self._output.grant(frame, request, detail, amount)
        entries = self._tables[self._plan.item(merging.IN_USE) == self._plan.item(merging.CURRENT)]
        # States that keep being replaced need a table that frees their old bytes.
        if request == Request.KEEP and entries.heap.nbytes + amount > self._host.memory // 8:
            return False
        return entries.grant(frame, request, detail, amount)
