"""The buffers that a kernel builds its output columns in."""

from __future__ import annotations

import numpy as np

from colspark import native
from colspark.columns import shapes
from colspark.columns.buffers import allocate
from colspark.columns.column import Column
from colspark.columns.shapes import List, Shape, Vector
from colspark.compiler.model import slots
from colspark.compiler.model.slots import Path
from colspark.compiler.stage.column_writes import Buffer, Output
from colspark.executor.fusion.machine import Machine

# A level starts with room for this many elements a row, until a batch has shown what it needs.
_FIRST_GUESS = 8


class OutputBuffers:
    def __init__(self, machine: Machine, output: Output) -> None:
        self.machine = machine
        self.output = output
        self._arrays: dict[Buffer, np.ndarray] = {}
        self._per_row = [1.0] + [float(_FIRST_GUESS)] * (len(output.levels) - 1)

    @property
    def rows(self) -> int:
        return self.machine[slots.Filled(0)]

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self._arrays.values())

    def begin(self, rows: int) -> None:
        """Give the kernel empty buffers for this many rows."""
        self._arrays = {}
        for level, per_row in enumerate(self._per_row):
            self.machine[slots.Filled(level)] = 0
            self.resize(level, min(int(rows * per_row), max(rows, 1 << 22)))

    def resize(self, level: int, room: int) -> None:
        filled = self.machine[slots.Filled(level)]
        for buffer in self.output.levels[level]:
            array = allocate(room * buffer.width + buffer.is_offsets, buffer.dtype)
            native.allow(array)
            if buffer in self._arrays:
                used = filled * buffer.width + buffer.is_offsets
                array[:used] = self._arrays[buffer][:used]
            elif buffer.is_offsets:
                array[0] = 0
            self._arrays[buffer] = array
            self.machine[slots.OutputBuffer(buffer.path, buffer.index)] = native.address_of(array)
        self.machine[slots.Room(level)] = room

    def append_hole(self) -> None:
        """Add a row that will be cut out again, to keep in step with the columns that are borrowed."""
        row = self.rows
        for buffer in self.output.levels[0]:
            if buffer.is_offsets:
                self._arrays[buffer][row + 1] = self._arrays[buffer][row]
        self.machine[slots.Filled(0)] = row + 1

    def finish(self, source: Column | None, start: int) -> Column:
        """The rows so far. Borrowed columns are those of `source`, from the row `start` on."""
        rows = self.rows
        if rows:
            for level in range(1, len(self._per_row)):
                self._per_row[level] = 1.125 * self.machine[slots.Filled(level)] / rows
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
        path: Path,
        length: int,
        arrays: dict[tuple[Path, int], np.ndarray],
        borrowed: dict[Path, Column],
    ) -> Column:
        if path in self.output.borrowed:
            return borrowed[self.output.borrowed[path]]
        buffers = []
        inner = self.machine[slots.Filled(self.output.inner[path])] if path in self.output.inner else None
        if isinstance(shape, Vector):
            buffers.append(arrays[path, 0][: length * shape.width].reshape(length, shape.width))
        elif (path, 0) in arrays:
            buffers.append(arrays[path, 0][: length + (inner is not None)])
        if (path, 1) in arrays:
            buffers.append(arrays[path, 1][:inner])
        count = inner or 0 if isinstance(shape, List) else length
        children = [
            self._column(child, (*path, i), count, arrays, borrowed)
            for i, child in enumerate(shapes.children(shape))
        ]
        return Column(shape, length, buffers, children)
