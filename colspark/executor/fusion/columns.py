"""Runs a chain whose rows go on as columns."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from colspark.columns.buffers import BATCH_ROWS
from colspark.columns.column import Chunk, Column
from colspark.columns.decode import decode
from colspark.columns.encode import encode, pickle_rows
from colspark.compiler.model import slots
from colspark.compiler.stage.sinks import Columns
from colspark.executor.fusion.builder import Builder
from colspark.executor.fusion.driver import FEW_ODD_ROWS, Driver
from colspark.executor.fusion.machine import Machine

# Interpreted outputs are encoded this many at a time.
ENCODE_ROWS = 8192
# An odd row with more outputs than this is streamed rather than noted for later.
_FEW_OUTPUTS = 64
# Waiting for CPython in the middle of a batch costs as much as passing this many rows through columns.
_ROWS_PER_WAIT = 10_000


def to_columns(driver: Driver, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    builders: dict[Machine, Builder] = {}
    for chunk in chunks:
        machine = driver.machine(chunk, Columns())
        yield from build(driver, chunk, machine, builders)


def build(
    driver: Driver, chunk: Chunk, machine: Machine | None, builders: dict[Machine, Builder]
) -> Iterator[Chunk]:
    """The chunk's outputs. An error comes only after the rows before it, and only if more are asked for."""
    if machine is None or machine.sink_plan.output is None or not isinstance(chunk, Column):
        for outputs, _ in driver.drive(chunk, machine):
            yield from encoded(driver, outputs)
        return
    builder = builders.get(machine) or builders.setdefault(machine, Builder(machine))
    builder.begin(chunk)
    if machine.kernel.is_idle:
        machine[slots.Filled(0)] = chunk.length
        driver.count(chunk.length, 0, 0)
        yield from builder.finish()
        return
    if builder.takes_rows_late:
        yield from _build_past_odd_rows(driver, chunk, builder)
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
            builder.add_odd(builder.buffers.rows, rows)
            if builder.output.borrowed:
                builder.buffers.append_hole()
            if len(rows) < _FEW_OUTPUTS and not builder.waiting:
                continue
        yield from builder.finish()
        yield from encoded(driver, outputs)
        if not driver.gives_up and (is_odd_row or machine[slots.ROW] < chunk.length):
            builder.begin(chunk, machine[slots.ROW] + is_odd_row)
    yield from builder.finish()


def _build_past_odd_rows(driver: Driver, chunk: Column, builder: Builder) -> Iterator[Chunk]:
    machine = builder.machine
    while True:
        done, rows, places = driver.skim(chunk, machine, gap=bool(builder.output.borrowed))
        place = 0
        try:
            with driver.interruptible():
                for row, place in zip(rows, places, strict=True):
                    builder.add_odd(place, list(driver.interpret((row,))))
        except Exception:
            machine[slots.Filled(0)] = place
            yield from builder.finish()
            raise
        has_many = driver.gives_up
        yield from builder.finish()
        if done == chunk.length:
            return
        chunk = chunk.slice(done, chunk.length)
        if has_many:
            yield from build(driver, chunk, None, {})
            return
        builder.begin(chunk)


class Splitter:
    """Parts a sink from its steps once odd rows keep coming.

    A sink that needs its rows in order waits for CPython at each odd row. Apart, the steps run past theirs
    and the columns are mended afterwards, which costs a little for every row and far less for each odd one.
    """

    def __init__(self, driver: Driver) -> None:
        self._fused = driver
        self._sink: Driver | None = None
        self._builders: dict[Machine, Builder] = {}
        self._pays = bool(driver.chain.steps)
        self._rows = 0

    def parts(self, chunk: Chunk) -> Iterator[tuple[Driver, Chunk]]:
        """What the sink is to be given in place of the chunk, and by which driver."""
        driver = self._fused
        is_due = self._pays and driver.odd_rows > max(FEW_ODD_ROWS, self._rows // _ROWS_PER_WAIT)
        self._rows += chunk.length
        machine = driver.machine(chunk, Columns()) if is_due else None
        if machine is None or not machine.can_run_past or machine.sink_plan.may_alias:
            yield driver, chunk
            return
        self._sink = self._sink or driver.without_steps()
        for number, part in enumerate(build(driver, chunk, machine, self._builders)):
            # Outputs that the columns cannot hold cut them into pieces, which is dearer than waiting.
            self._pays &= number < 4
            yield self._sink, part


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
        if wanted > BATCH_ROWS or machine is None or machine.sink_plan.output is None:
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
