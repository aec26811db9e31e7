"""Runs a kernel whose first step is a function of a whole partition.

Such a kernel cannot return between rows, as the function's variables are in its registers. So it runs on a
thread of its own, and takes turns with the task's thread, which fetches its input and hands on its output.
If it steps aside, CPython starts the function again and skips the outputs that have been handed on.
"""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable, Generator, Iterator
from queue import SimpleQueue
from typing import Any

from colspark.columns.column import Chunk, Column
from colspark.columns.decode import decode
from colspark.columns.reshape import cast, unify
from colspark.compiler.model import slots
from colspark.compiler.model.frame import Request
from colspark.compiler.stage.kernel import HOLDS_ROWS
from colspark.compiler.stage.sinks import Columns
from colspark.executor.fusion.builder import Builder
from colspark.executor.fusion.columns import encoded
from colspark.executor.fusion.driver import Driver
from colspark.executor.fusion.machine import Machine


class _Input:
    """The chunks, remembered for a second reading as long as they fit in the task's memory."""

    def __init__(self, chunks: Iterator[Chunk], restart: Callable[[], Iterator[Chunk]], room: int) -> None:
        self._chunks, self._restart, self._room = chunks, restart, room
        self.seen: list[Chunk] | None = []
        self.rows = 0
        # What reading raised. The function may catch it, so it is raised again in the second reading.
        self.error: Exception | None = None

    def next(self) -> Chunk | None:
        try:
            chunk = next((chunk for chunk in self._chunks if chunk.length), None)
        except Exception as error:
            self.error = error
            return None
        if chunk is not None:
            self.rows += chunk.length
            if self.seen is not None:
                self.seen.append(chunk)
        return chunk

    def forget_if_large(self, chunk: Chunk) -> None:
        """The size is a guess, as asking a lazy column for it would read that."""
        self._room -= chunk.length * 16 * max(1, len(getattr(chunk, "children", ())))
        self._room -= sum(buffer.nbytes for buffer in getattr(chunk, "buffers", ())[1:])
        if self._room < 0:
            self.seen = None

    def again(self) -> Iterator[Chunk]:
        if self.seen is None:
            yield from self._restart()
            return
        yield from self.seen
        if self.error:
            raise self.error
        yield from self._chunks


def run(driver: Driver, chunks: Iterator[Chunk], restart: Callable[[], Iterator[Chunk]]) -> Iterator[Chunk]:
    source = _Input(chunks, restart, driver.task.memory_share // 2)
    first = source.next()
    machine = driver.machine(first, Columns()) if first else None
    skipped: int | None = 0
    if machine and machine.sink_plan.output and isinstance(first, Column):
        machine[slots.PARTITION] = driver.chain.steps[0].partition
        skipped = yield from _in_kernel(machine, first, source)
    if skipped is None:
        driver.count(source.rows, 0, 0)
        return

    def rows() -> Iterator[Any]:
        for chunk in source.again():
            driver.task.cancel.check()
            driver.count(0, 0, chunk.length)
            yield from decode(chunk)

    yield from encoded(driver, itertools.islice(driver.interpret(rows()), skipped, None))


def _in_kernel(machine: Machine, first: Column, source: _Input) -> Generator[Chunk, None, int | None]:
    """Returns how many outputs it gave, if the kernel stepped aside."""
    builder = Builder(machine)
    builder.begin(first)
    requests: SimpleQueue[Request | int] = SimpleQueue()
    answers: SimpleQueue[bool] = SimpleQueue()
    holds_rows = HOLDS_ROWS in machine.kernel.notes
    held: list[Column] = []

    def ask(request: Request) -> bool:
        requests.put(request)
        return answers.get()

    def attach(chunk: Chunk | None) -> bool:
        if chunk is None:
            machine[slots.ROW] = machine[slots.BATCH_ROWS] = 0
            return source.error is None
        source.forget_if_large(chunk)
        fits = isinstance(chunk, Column) and unify(first.shape, chunk.shape) == first.shape
        if not fits or (holds_rows and source.seen is None):
            return False
        held[len(held) * holds_rows :] = [cast(chunk, first.shape)]  # type: ignore[arg-type]
        machine.attach(held[-1])
        machine[slots.ROW], machine[slots.BATCH_ROWS] = 0, chunk.length
        return True

    for request in (Request.FLUSH, Request.NEXT_BATCH):
        machine.handlers[request] = lambda *_, request=request: ask(request)
    if not attach(first):
        return 0
    call = machine.begin(0, 0)
    thread = threading.Thread(target=lambda: requests.put(call()), name="colspark-partition", daemon=True)
    thread.start()
    try:
        while isinstance(message := requests.get(), Request):
            if message is Request.FLUSH:
                yield from builder.finish()
                builder.begin(first, more=True)
            answers.put(message is Request.FLUSH or attach(source.next()))
    finally:
        answers.put(False)
        thread.join()
    _, emitted = machine.end(message)
    yield from builder.finish()
    return emitted
