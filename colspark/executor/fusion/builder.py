"""Builds a kernel's output batches, with the outputs of odd rows in their places."""

from __future__ import annotations

from typing import Any

import numpy as np

from colspark.columns.buffers import BATCH_BYTES, BATCH_ROWS, copy_of
from colspark.columns.column import Chunk, Column
from colspark.columns.encode import encode_as, pickle_rows
from colspark.columns.shapes import Binary, List, Shape, children
from colspark.compiler.model.frame import Request
from colspark.executor.fusion.machine import Machine
from colspark.executor.fusion.output import OutputBuffers

# Full batches wait until their input row is done. A row that fills more than this goes on in CPython, which
# can stop between outputs.
MAX_WAITING_BYTES = 128 << 20


class Builder:
    def __init__(self, machine: Machine) -> None:
        assert machine.sink_plan.output is not None
        self.machine = machine
        self.output = output = machine.sink_plan.output
        self.buffers = OutputBuffers(machine, output)
        # Finished chunks that have not been handed on.
        self.waiting: list[Chunk] = []
        self._waiting_bytes = 0
        # The outputs of odd rows, each with the number of the kernel's rows before it.
        self._odd: list[tuple[int, list[Any]]] = []
        self._source: Column | None = None
        self._start = 0
        # Only a hole among offsets needs anything written.
        has_offsets = any(buffer.is_offsets for buffer in output.levels[0])
        self.takes_rows_late = machine.can_run_past and not (output.borrowed and has_offsets)
        self._rows_per_row = 2.0
        machine.handlers[Request.FLUSH] = self._flush
        machine.handlers[Request.GROW_OUTPUT] = self._grow

    def begin(self, source: Column, start: int = 0, more: bool = False) -> None:
        """Start on the source's rows from `start` on. `more` says that the last buffers were too small."""
        self._source, self._start = source, start
        if more:
            self._rows_per_row = min(4 * self._rows_per_row, BATCH_ROWS)
        rows = source.length - start
        if self.machine.sink_plan.expands:
            row_bytes = 1 + sum(8 * buffer.width for buffer in self.output.levels[0])
            rows = max(64, min(int(rows * self._rows_per_row), BATCH_ROWS, BATCH_BYTES // row_bytes))
        self.buffers.begin(rows)

    def add_odd(self, place: int, rows: list[Any]) -> None:
        """Note an odd row's outputs. With borrowed columns, the kernel's row at `place` is a hole."""
        if rows or self.output.borrowed:
            self._odd.append((place, rows))

    def finish(self) -> list[Chunk]:
        self._seal()
        self._source = None
        chunks, self.waiting, self._waiting_bytes = self.waiting, [], 0
        return chunks

    def _seal(self) -> None:
        if self._source is None:
            return
        column = self.buffers.finish(self._source, self._start)
        if len(self._odd) > 1 and _is_fixed(column.shape):
            odd = encode_as([row for _, rows in self._odd for row in rows], column.shape)
            if odd is not None:
                places = np.array([place for place, rows in self._odd for _ in rows], np.int64)
                holes = np.array([place for place, _ in self._odd if self.output.borrowed], np.int64)
                column, self._odd = _mended(column, odd, places, holes), []
        start = 0
        pending: list[Any] = []
        for position, rows in [*self._odd, (column.length, [])]:
            if position > start:
                self.waiting += [*([pickle_rows(pending)] if pending else []), column.slice(start, position)]
                pending = []
            pending += rows
            start = position + bool(self.output.borrowed)
        self.waiting += [pickle_rows(pending)] if pending else []
        self._odd = []

    def _flush(self, _: int, __: int) -> bool:
        self._waiting_bytes += self.buffers.nbytes
        if self._waiting_bytes > min(MAX_WAITING_BYTES, self.machine.task.memory_share // 2) and self.waiting:
            return False
        assert self._source is not None
        self._seal()
        self.begin(self._source, self._start, more=True)
        self.machine.pause()
        return True

    def _grow(self, level: int, needed: int) -> bool:
        self.buffers.resize(level, 2 * needed)
        if self.buffers.nbytes > 4 * BATCH_BYTES:
            self.machine.pause()
        return True


def _is_fixed(shape: Shape) -> bool:
    return not isinstance(shape, Binary | List) and all(map(_is_fixed, children(shape)))


def _mended(column: Column, odd: Column, places: np.ndarray, holes: np.ndarray) -> Column:
    """The column with the odd rows put in before `places`, and the rows at `holes` taken out."""
    buffers = []
    for own, more in zip(column.buffers, odd.buffers, strict=True):
        if np.array_equal(places, holes):
            buffers.append(copy_of(own))
            buffers[-1][places] = more
        else:
            left = np.delete(own, holes, 0) if len(holes) else own
            buffers.append(np.insert(left, places - np.searchsorted(holes, places), more, 0))
    fields = [
        _mended(own, more, places, holes) for own, more in zip(column.children, odd.children, strict=True)
    ]
    return Column(column.shape, column.length + odd.length - len(holes), buffers, fields)
