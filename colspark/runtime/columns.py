"""The sink that builds columns, with the outputs of odd rows in their places."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from colspark.columns.buffers import BATCH_BYTES, BATCH_ROWS, copy_of
from colspark.columns.column import Chunk, Column
from colspark.columns.encode import encode_as
from colspark.columns.layouts import Offsets
from colspark.columns.pickling import pickle_rows
from colspark.columns.shapes import Shape
from colspark.columns.types.arrays import with_fixed_widths
from colspark.compiler.model import slots
from colspark.compiler.model.frame import Request
from colspark.compiler.stage.sinks import Columns, Sink
from colspark.runtime.frame import KernelFrame
from colspark.runtime.loop import LateRows, SinkState, StepLoop
from colspark.runtime.output_buffers import OutputBuffers
from colspark.runtime.rows import DECODE_ROWS, batches, footprint, leading, sliced

# A batch whose strings and lists have room for more than this ends with the row at hand.
MAX_BATCH_BYTES = 4 * BATCH_BYTES
# Full batches wait until their input row is done. A row that fills more than this goes on in CPython, which
# can stop between outputs.
MAX_WAITING_BYTES = 128 << 20
# An odd row's outputs wait for the end of the batch, unless they are this many. Then they are streamed.
_FEW_OUTPUTS = 64
# Measuring an odd row's outputs costs more than making them, so only one in this many is measured.
_MEASURED_EVERY = 17


class ColumnSink(SinkState):
    def __init__(self, loop: StepLoop, sink: Sink | None = None, functions: Sequence[Any] = ()) -> None:
        self.loop = loop
        self._sink, self._functions = sink or Columns(), functions
        self._all_buffers: dict[KernelFrame | None, OutputBuffers] = {}
        self._rows_per_row = 2.0
        # The batch that is being built, if any, and the input from whose row `_start` on it comes.
        self._buffers: OutputBuffers | None = None
        self._source: Column | None = None
        self._start = 0
        # The outputs of the batch's odd rows, each with the number of the kernel's rows before it.
        self._odd: list[tuple[int, list[Any]]] = []
        self._odd_bytes = 0
        # Finished chunks that have not been handed on.
        self._waiting: list[Chunk] = []
        self._waiting_bytes = 0

    def outputs(self, chunk: Chunk) -> Iterator[Chunk]:
        """The chunk's outputs. An error comes only after the rows before it, and if more are asked for."""
        parts: Iterable[Chunk] = [chunk]
        if isinstance(chunk, Column) and (buffers := self._all_buffers.get(self.frame_for(self.loop, chunk))):
            if buffers.frame.kernel.is_idle:
                self.loop.counts.rows_compiled += chunk.length
                yield buffers.borrowed_from(chunk)
                return
            if buffers.row_bytes * chunk.length > MAX_BATCH_BYTES:
                parts = sliced(chunk, max(1, MAX_BATCH_BYTES // buffers.row_bytes))
        try:
            for part in parts:
                for outputs in self.loop.run(part, self):
                    yield from self.finish() if outputs is None else self._add(self.stored(outputs))
                yield from self.finish()
        except Exception:
            yield from self.finish()
            raise
        finally:
            self._source = None

    def stored(self, outputs: Iterable[Any]) -> Iterator[Any]:
        """What the kernel's sink would store for these outputs of the steps."""
        return iter(outputs)

    def frame_for(self, loop: StepLoop, chunk: Column) -> KernelFrame | None:
        frame = loop.frame(chunk, self._sink, self._functions)
        # A kernel has no output if no row of the shape can reach it.
        if frame and frame.sink_plan.output and frame not in self._all_buffers:
            self._all_buffers[frame] = OutputBuffers(frame)
            frame.borrow_from(self)
        self._source = chunk
        return frame

    def lend(self, frame: KernelFrame, row: int) -> bool:
        if self._buffers is None and frame in self._all_buffers:
            self._buffers, self._start = self._all_buffers[frame], row
            self._buffers.begin(self._room(self._buffers))
        return True

    def drop_last(self, outputs: int) -> None:
        self._seal()
        while outputs:
            last = self._waiting.pop()
            if last.length > outputs:
                self._waiting.append(leading(last, last.length - outputs))
            outputs = max(0, outputs - last.length)

    def leave_kernel(self, rows: int, has_tried: bool) -> None:
        self._seal()

    def takes_late_rows(self, frame: KernelFrame) -> bool:
        return self._buffers is not None and self._buffers.can_skip_holes

    def add_late_rows(self, frame: KernelFrame, late: LateRows) -> int:
        taken, filled = 0, frame[slots.Filled(0)]
        for place, outputs in late:
            # Until the row is done the batch ends before it, in case it raises.
            frame[slots.Filled(0)] = place
            if self._odd_bytes > BATCH_BYTES:
                return taken
            self._note_odd(place, list(self.stored(outputs)))
            taken += 1
        frame[slots.Filled(0)] = filled
        return taken

    def grant(self, frame: KernelFrame, request: int, detail: int, amount: int) -> bool:
        buffers = self._all_buffers[frame]
        if request == Request.GROW_OUTPUT:
            buffers.grant(frame, request, detail, amount)
            if buffers.inner_bytes > MAX_BATCH_BYTES:
                if self._sink == Columns():
                    frame[slots.Room(0)] = buffers.rows + 1
                frame.pause()
            return True
        self._waiting_bytes += buffers.nbytes
        if self._waiting and self._waiting_bytes > min(MAX_WAITING_BYTES, frame.host.memory // 2):
            return False
        self._seal()
        self.begin_larger(frame)
        frame.pause()
        return True

    def begin_larger(self, frame: KernelFrame) -> None:
        """Start the next batch, as the last was too small for the outputs of its input."""
        self._rows_per_row = min(4 * self._rows_per_row, BATCH_ROWS)
        self.lend(frame, self._start)

    def finish(self) -> list[Chunk]:
        """End the batch, and give all that has not been handed on."""
        self._seal()
        chunks, self._waiting, self._waiting_bytes = self._waiting, [], 0
        return chunks

    def _room(self, buffers: OutputBuffers) -> int:
        assert self._source is not None
        rows = self._source.length - self._start
        if not buffers.frame.sink_plan.expands:
            return rows
        return max(64, min(int(rows * self._rows_per_row), BATCH_ROWS, BATCH_BYTES // buffers.row_bytes))

    def _add(self, outputs: Iterator[Any]) -> Iterator[Chunk]:
        if (buffers := self._buffers) is not None:
            rows: list[Any] = []
            try:
                with self.loop.interruptible():
                    rows.extend(itertools.islice(outputs, _FEW_OUTPUTS))
            finally:
                self._note_odd(buffers.rows, rows)
                buffers.append_hole()
            if len(rows) < _FEW_OUTPUTS and not self._waiting and self._odd_bytes <= BATCH_BYTES:
                return
        yield from self.finish()
        yield from encoded(self.loop, outputs)

    def _note_odd(self, place: int, rows: list[Any]) -> None:
        if len(self._odd) % _MEASURED_EVERY == 0:
            self._odd_bytes += _MEASURED_EVERY * footprint(rows)
        self._odd.append((place, rows))

    def _seal(self) -> None:
        buffers, odd = self._buffers, self._odd
        if buffers is None:
            return
        self._buffers, self._odd, self._odd_bytes = None, [], 0
        column, has_holes = buffers.finish(self._source, self._start), bool(buffers.output.borrowed)
        column = with_fixed_widths(column)
        odd = [(place, rows) for place, rows in odd if rows or has_holes]
        if len(odd) > 1 and _is_fixed(column.shape):
            fitting = encode_as([row for _, rows in odd for row in rows], column.shape)
            if fitting is not None:
                places = np.array([place for place, rows in odd for _ in rows], np.int64)
                holes = np.array([place for place, _ in odd if has_holes], np.int64)
                column, odd = _mended(column, fitting, places, holes), []
        start = 0
        pending: list[Any] = []
        for place, rows in [*odd, (column.length, [])]:
            if place > start:
                self._waiting += [*([pickle_rows(pending)] if pending else []), column.slice(start, place)]
                pending = []
            pending += rows
            start = place + has_holes
        self._waiting += [pickle_rows(pending)] if pending else []


class _FirstRows(ColumnSink):
    """Its kernel returns as soon as it has the rows that are still wanted."""

    wanted = 0

    def stored(self, outputs: Iterable[Any]) -> Iterator[Any]:
        return itertools.islice(outputs, self.wanted)

    def takes_late_rows(self, frame: KernelFrame) -> bool:
        return False

    def _room(self, buffers: OutputBuffers) -> int:
        return self.wanted


def first_rows(loop: StepLoop, chunks: Iterator[Chunk], wanted: int) -> Iterator[Chunk]:
    """It reads no chunk after the last that it needs."""
    many, few = ColumnSink(loop), _FirstRows(loop, Columns(is_limited=True))
    while wanted > 0 and (chunk := next(chunks, None)) is not None:
        few.wanted = wanted
        for part in (many if wanted > BATCH_ROWS else few).outputs(chunk):
            yield leading(part, wanted)
            few.wanted = wanted = wanted - part.length
            if wanted <= 0:
                return


def encoded(loop: StepLoop, outputs: Iterator[Any]) -> Iterator[Chunk]:
    """Chunks of outputs that CPython is still to compute."""
    remaining = batches(outputs, most_rows=DECODE_ROWS + 1)
    while True:
        with loop.interruptible():
            batch = next(remaining, None)
        if batch is None:
            return
        yield from batch
        loop.host.cancel.check()


def _is_fixed(shape: Shape) -> bool:
    return not isinstance(shape, Offsets) and all(map(_is_fixed, shape.children))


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
