"""Runs a chain whose rows go on as columns."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from colspark.columns.buffers import BATCH_BYTES, BATCH_ROWS
from colspark.columns.column import Chunk, Column
from colspark.columns.decode import decode
from colspark.columns.encode import encode, pickle_rows
from colspark.columns.shapes import FLOAT, INT, Struct
from colspark.compiler import words
from colspark.compiler.frame_layout import Request
from colspark.compiler.stage.sinks import Columns
from colspark.executor.fusion.driver import Driver
from colspark.executor.fusion.machine import Machine
from colspark.executor.fusion.output import OutputBuffers

# Full batches wait until their input row is done. A row that fills more than this goes on in CPython, which
# can stop between outputs.
MAX_WAITING_BYTES = 128 << 20
# Interpreted outputs are encoded this many at a time.
ENCODE_ROWS = 8192
# An odd row with more outputs than this is streamed rather than noted for later.
_FEW_OUTPUTS = 64


def to_columns(driver: Driver, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    builders: dict[Machine, Builder] = {}
    for chunk in chunks:
        machine = driver.machine(chunk, Columns())
        yield from build(driver, chunk, machine, builders)


def build(
    driver: Driver, chunk: Chunk, machine: Machine | None, builders: dict[Machine, Builder]
) -> Iterator[Chunk]:
    """The chunk's outputs. An error comes only after the rows before it, and only if more are asked for."""
    if machine is None or machine.feed.output is None or not isinstance(chunk, Column):
        for outputs, _ in driver.drive(chunk, machine):
            yield from encoded(driver, outputs)
        return
    builder = builders.get(machine) or builders.setdefault(machine, Builder(machine))
    builder.begin(chunk)
    if machine.kernel.is_idle:
        machine["filled", 0] = chunk.length
        driver.count(chunk.length, 0, 0)
        yield from builder.finish()
        return
    for outputs, is_odd_row in driver.drive(chunk, machine):
        if is_odd_row:
            outputs = iter(outputs)
            rows: list[Any] = []
            try:
                with driver.interruptible():
                    rows.extend(itertools.islice(outputs, _FEW_OUTPUTS))
            except Exception:
                yield from builder.finish()
                yield from encode(rows)
                raise
            builder.add_odd(rows)
            if len(rows) < _FEW_OUTPUTS and not builder.waiting:
                continue
        yield from builder.finish()
        yield from encoded(driver, outputs)
        if not driver.gives_up and (is_odd_row or machine["row"] < chunk.length):
            builder.begin(chunk, machine["row"] + is_odd_row)
    yield from builder.finish()


def encoded(driver: Driver, outputs: Iterable[Any]) -> Iterator[Chunk]:
    outputs = iter(outputs)
    while True:
        rows: list[Any] = []
        try:
            with driver.interruptible():
                rows.extend(itertools.islice(outputs, ENCODE_ROWS))
        except Exception:
            yield from encode(rows)
            raise
        yield from encode(rows)
        if len(rows) < ENCODE_ROWS:
            return
        driver.task.cancel.check()


def first_rows(driver: Driver, chunks: Iterable[Chunk], wanted: int) -> Iterator[Chunk]:
    """No row is computed after the last that is wanted."""
    chunks = iter(chunks)
    while wanted > 0 and (chunk := next(chunks, None)) is not None:
        machine = driver.machine(chunk, Columns(is_limited=True)) if wanted <= BATCH_ROWS else None
        if wanted > BATCH_ROWS or machine is None or machine.feed.output is None:
            whole = driver.machine(chunk, Columns()) if wanted > BATCH_ROWS else None
            parts = build(driver, chunk, whole, {}) if whole else _interpreted(driver, chunk, wanted)
        else:
            parts = _limited(driver, chunk, machine, wanted)
        for part in parts:
            if part.length > wanted:
                part = (
                    part.slice(0, wanted) if isinstance(part, Column) else pickle_rows(decode(part)[:wanted])
                )
            wanted -= part.length
            yield part
            if wanted == 0:
                return


def _interpreted(driver: Driver, chunk: Chunk, wanted: int) -> Iterator[Chunk]:
    outputs = itertools.chain.from_iterable(outputs for outputs, _ in driver.drive(chunk, None))
    return encoded(driver, itertools.islice(outputs, wanted))


def _limited(driver: Driver, chunk: Chunk, machine: Machine, wanted: int) -> Iterator[Chunk]:
    builder = Builder(machine)
    builder.buffers.begin(wanted)
    for outputs, _ in driver.drive(chunk, machine):
        parts = [builder.buffers.finish(None, 0)] if builder.buffers.rows else []
        for part in itertools.chain(
            parts, encoded(driver, itertools.islice(outputs, wanted - builder.buffers.rows))
        ):
            wanted -= part.length
            yield part
        builder.buffers.begin(wanted)


class Builder:
    """Puts the outputs of odd rows in their places among the kernel's."""

    def __init__(self, machine: Machine) -> None:
        assert machine.feed.output is not None
        self.machine = machine
        self.output = output = machine.feed.output
        self.buffers = OutputBuffers(machine, output)
        # Finished chunks that have not been handed on.
        self.waiting: list[Chunk] = []
        self._waiting_bytes = 0
        # The outputs of odd rows, each with the number of the kernel's rows before it.
        self._odd: list[tuple[int, list[Any]]] = []
        self._source: Column | None = None
        self._start = 0
        fields = output.shape.items if isinstance(output.shape, Struct) else (output.shape,)
        self._is_words = not output.borrowed and all(field in (INT, FLOAT) for field in fields)
        self._rows_per_row = 2.0
        machine.handlers[Request.FLUSH] = self._flush
        machine.handlers[Request.GROW_OUTPUT] = self._grow

    def begin(self, source: Column, start: int = 0, more: bool = False) -> None:
        """Start on the source's rows from `start` on. `more` says that the last buffers were too small."""
        self._source, self._start = source, start
        if more:
            self._rows_per_row = min(4 * self._rows_per_row, BATCH_ROWS)
        rows = source.length - start
        if self.machine.feed.expands:
            row_bytes = 1 + sum(8 * buffer.width for buffer in self.output.levels[0])
            rows = max(64, min(int(rows * self._rows_per_row), BATCH_ROWS, BATCH_BYTES // row_bytes))
        self.buffers.begin(rows)

    def add_odd(self, rows: list[Any]) -> None:
        buffers = self.buffers
        if self._is_words and len(rows) == 1 and not self.machine.feed.expands:
            packed = words.pack(self.output.shape, rows[0], [])
            if packed is not None:
                buffers.append_words(packed)
                return
        if rows:
            self._odd.append((buffers.rows, rows))
        if self.output.borrowed:
            buffers.append_hole()

    def finish(self) -> list[Chunk]:
        self._seal()
        self._source = None
        chunks, self.waiting, self._waiting_bytes = self.waiting, [], 0
        return chunks

    def _seal(self) -> None:
        if self._source is None:
            return
        column = self.buffers.finish(self._source, self._start)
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
