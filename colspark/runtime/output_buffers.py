"""The buffers that a kernel builds its output columns in."""

from __future__ import annotations

import math

import numpy as np

from colspark import native
from colspark.columns.buffers import allocate
from colspark.columns.column import Column
from colspark.columns.layouts import FixedWidth, ItemRuns
from colspark.columns.shapes import Shape
from colspark.compiler.model import slots
from colspark.compiler.model.slots import ColumnPath
from colspark.compiler.stage.column_writes import Buffer
from colspark.runtime.frame import KernelFrame

# A level starts with room for this many elements a row, until a batch has shown what it needs.
_FIRST_GUESS = 8


class OutputBuffers:
    def __init__(self, frame: KernelFrame) -> None:
        assert frame.sink_plan.output is not None
        self.frame = frame
        self.output = output = frame.sink_plan.output
        # About what a row takes, its strings and lists aside.
        self.row_bytes = 1 + sum(8 * buffer.width for buffer in output.levels[0])
        # A hole among offsets needs one of them written.
        self.can_skip_holes = not (output.borrowed and any(buffer.is_offsets for buffer in output.levels[0]))
        self._arrays: dict[Buffer, np.ndarray] = {}
        self._per_row = [1.0] + [float(_FIRST_GUESS)] * (len(output.levels) - 1)

    @property
    def rows(self) -> int:
        return self.frame[slots.Filled(0)]

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self._arrays.values())

    @property
    def inner_bytes(self) -> int:
        """The part of `nbytes` that is for the bytes of strings and the items of lists."""
        return sum(self._arrays[buffer].nbytes for level in self.output.levels[1:] for buffer in level)

    def begin(self, rows: int) -> None:
        """Give the kernel empty buffers for this many rows."""
        self._arrays = {}
        for level, per_row in enumerate(self._per_row):
            self.frame[slots.Filled(level)] = 0
            self.resize(level, min(int(rows * per_row), max(rows, 1 << 22)))

    def resize(self, level: int, room: int) -> None:
        filled = self.frame[slots.Filled(level)]
        for buffer in self.output.levels[level]:
            array = allocate(room * buffer.width + buffer.is_offsets, buffer.dtype)
            native.allow(array)
            if buffer in self._arrays:
                used = filled * buffer.width + buffer.is_offsets
                array[:used] = self._arrays[buffer][:used]
            elif buffer.is_offsets:
                array[0] = 0
            self._arrays[buffer] = array
            self.frame[slots.OutputBuffer(buffer.path, buffer.index)] = native.address_of(array)
        self.frame[slots.Room(level)] = room

    def grant(self, frame: KernelFrame, request: int, detail: int, amount: int) -> bool:
        """Answer a request to grow."""
        self.resize(detail, 2 * amount)
        return True

    def append_hole(self) -> None:
        """Add a row that will be cut out again, to keep in step with any columns that are borrowed."""
        if not self.output.borrowed:
            return
        row = self.rows
        for buffer in self.output.levels[0]:
            if buffer.is_offsets:
                self._arrays[buffer][row + 1] = self._arrays[buffer][row]
        self.frame[slots.Filled(0)] = row + 1

    def borrowed_from(self, source: Column) -> Column:
        """The output of a kernel that only rearranges columns, and so need not run."""
        self.frame[slots.Filled(0)] = source.length
        return self.finish(source, 0)

    def whole_room(self, rows: int) -> Column:
        """A view of so many rows of numbers or text, which shows what each later run writes there too."""
        for level in range(1, len(self._per_row)):
            self.frame[slots.Filled(level)] = self.frame[slots.Room(level)]
        arrays = {(buffer.path, buffer.index): array for buffer, array in self._arrays.items()}
        return self._column(self.output.shape, (), rows, arrays, {})

    def finish(self, source: Column | None, start: int) -> Column:
        """The rows so far. Borrowed columns are those of `source`, from the row `start` on."""
        rows = self.rows
        if rows:
            for level in range(1, len(self._per_row)):
                self._per_row[level] = 1.125 * self.frame[slots.Filled(level)] / rows
        arrays = {(buffer.path, buffer.index): array for buffer, array in self._arrays.items()}
        self._arrays = {}
        slices = {}
        for origin in self.output.borrowed.values():
            assert source is not None
            slices[origin] = source.at(origin).slice(start, start + rows)
        return self._column(self.output.shape, (), rows, arrays, slices)

    def _column(
        self,
        shape: Shape,
        path: ColumnPath,
        length: int,
        arrays: dict[tuple[ColumnPath, int], np.ndarray],
        borrowed: dict[ColumnPath, Column],
    ) -> Column:
        if path in self.output.borrowed:
            return borrowed[self.output.borrowed[path]]
        buffers = []
        inner = self.frame[slots.Filled(self.output.inner[path])] if path in self.output.inner else None
        if isinstance(shape, FixedWidth):
            buffers.append(
                arrays[path, 0][: length * math.prod(shape.dimensions)].reshape(length, *shape.dimensions)
            )
        elif (path, 0) in arrays:
            buffers.append(arrays[path, 0][: length + (inner is not None)])
        if (path, 1) in arrays:
            buffers.append(arrays[path, 1][:inner])
        count = inner or 0 if isinstance(shape, ItemRuns) else length
        children = [
            self._column(child, (*path, i), count, arrays, borrowed) for i, child in enumerate(shape.children)
        ]
        return Column(shape, length, buffers, children)
