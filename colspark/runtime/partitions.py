"""Runs a kernel whose first step, but for filters, is a function of a whole partition.

Such a kernel cannot return between rows, as the function's variables are in its registers. So it runs on a
thread of its own, and takes turns with the caller's thread, which fetches its input and hands on its output.
If it steps aside, CPython starts the function again and skips the outputs that have been handed on.
So does a new kernel, if the row shows that a guess about JSON was too narrow.
"""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from functools import partial
from queue import SimpleQueue

from colspark.columns.column import Chunk, Column
from colspark.columns.reshape import cast, unify
from colspark.compiler.emit.lasting import HOLDS_ROWS
from colspark.compiler.model import slots
from colspark.compiler.model.frame import Request
from colspark.compiler.model.notes import SHOWS_SET_ORDER
from colspark.runtime.arena import Arena
from colspark.runtime.columns import ColumnSink, encoded
from colspark.runtime.frame import KernelFrame
from colspark.runtime.loop import StepLoop
from colspark.runtime.rows import Rows


def outputs(
    loop: StepLoop, chunks: Iterator[Chunk], restart: Callable[[], Iterator[Chunk]], is_stored: bool = False
) -> Iterator[Chunk]:
    """`restart` gives the chunks again. Unless they are stored, they are remembered while they fit."""
    new_input = partial(_Input, restart=restart, room=loop.host.memory // 2, remembers=not is_stored)
    source, given = new_input(chunks), 0
    while isinstance(first := source.next(), Column):
        sink = _TakingTurns(loop)
        if not (frame := sink.frame_for(loop, first)) or not frame.sink_plan.output:
            break
        emitted = yield from _after(given, sink.run(frame, first, source))
        if emitted is None:
            loop.counts.rows_compiled += source.rows
            return
        given, row, latest = max(given, emitted), frame[slots.ROW], source.latest
        # The row that was read last may hold JSON of a type that was not guessed.
        if not (row and isinstance(latest, Column) and loop.guesses_again(latest.slice(row - 1, row))):
            break
        source = new_input(source.again())

    def counted() -> Iterator[Chunk]:
        for chunk in source.again():
            loop.counts.rows_interpreted += chunk.length
            yield chunk

    yield from encoded(loop, itertools.islice(loop.interpret(Rows(counted())), given, None))


def _after(count: int, chunks: Generator[Chunk, None, int | None]) -> Generator[Chunk, None, int | None]:
    """The chunks without their first `count` rows. It returns what their generator returns."""
    with closing(chunks):
        while count:
            try:
                chunk = next(chunks)
            except StopIteration as end:
                return end.value
            if chunk.length > count:
                assert isinstance(chunk, Column)
                yield chunk.slice(count, chunk.length)
            count = max(0, count - chunk.length)
        return (yield from chunks)


class _Input:
    """The chunks, remembered for a second reading as long as they fit in memory."""

    def __init__(
        self, chunks: Iterator[Chunk], restart: Callable[[], Iterator[Chunk]], room: int, remembers: bool
    ) -> None:
        self._chunks, self._restart, self._room = chunks, restart, room
        self.seen: list[Chunk] | None = [] if remembers else None
        self.rows = 0
        self.latest: Chunk | None = None
        # What reading raised. The function may catch it, so it is raised again in the second reading.
        self.error: Exception | None = None

    def next(self) -> Chunk | None:
        try:
            chunk = next(self._chunks, None)
        except Exception as error:
            self.error = error
            return None
        if chunk is not None:
            self.rows, self.latest = self.rows + chunk.length, chunk
            # The size is a guess, as asking a lazy column for it would read that.
            self._room -= chunk.length * 16 * max(1, len(getattr(chunk, "children", ())))
            self._room -= sum(buffer.nbytes for buffer in getattr(chunk, "buffers", ())[1:])
            self.seen = None if self.seen is None or not self.fits else [*self.seen, chunk]
        return chunk

    @property
    def fits(self) -> bool:
        """Whether there is room to hold all the chunks so far."""
        return self._room >= 0

    def again(self) -> Iterator[Chunk]:
        if self.seen is None:
            yield from self._restart()
            return
        yield from self.seen
        if self.error:
            raise self.error
        yield from self._chunks


class _TakingTurns(ColumnSink):
    def __init__(self, loop: StepLoop) -> None:
        super().__init__(loop)
        # From the kernel's thread: its requests, and at last its status.
        self._requests: SimpleQueue[Request | int] = SimpleQueue()
        self._answers: SimpleQueue[bool] = SimpleQueue()
        # The containers that the function keeps from row to row.
        self._heap = Arena()

    def grant(self, frame: KernelFrame, request: int, detail: int, amount: int) -> bool:
        if request == Request.GROW_OUTPUT:
            return super().grant(frame, request, detail, amount)
        if request == Request.KEEP:
            fits = self._heap.nbytes + amount <= frame.host.memory
            return fits and frame.grow_arena(slots.KEPT, self._heap, amount)
        self._requests.put(Request(request))
        return self._answers.get()

    def run(self, frame: KernelFrame, first: Column, source: _Input) -> Generator[Chunk, None, int | None]:
        """Returns how many outputs it gave, if the kernel stepped aside."""
        holds_rows = HOLDS_ROWS in frame.kernel.notes
        held: list[Column] = []
        # CPython could not go on from outputs that come in the order of a set, so those wait for the end.
        waits, waiting, room = (
            SHOWS_SET_ORDER in frame.kernel.notes,
            list[Chunk](),
            self.loop.host.memory // 2,
        )

        def attach(chunk: Chunk | None) -> bool:
            frame[slots.ROW], frame[slots.BATCH_ROWS] = 0, len(chunk or ())
            if chunk is None:
                return source.error is None
            if not isinstance(chunk, Column) or unify(first.shape, chunk.shape) != first.shape:
                return False
            if not holds_rows:
                held.clear()
            held.append(cast(chunk, first.shape))
            frame.attach(held[-1])
            return not holds_rows or source.fits

        if not attach(first):
            return 0
        frame[slots.PARTITION] = self.loop.partition
        self.lend(frame, 0)
        call = frame.begin(0, 0)
        thread = threading.Thread(
            target=lambda: self._requests.put(call()), name="colspark-partition", daemon=True
        )
        thread.start()
        try:
            while isinstance(message := self._requests.get(), Request):
                if message is not Request.FLUSH:
                    self._answers.put(attach(source.next()))
                    continue
                chunks = self.finish()
                if waits:
                    waiting += chunks
                    room -= sum(chunk.nbytes for chunk in chunks)
                self.begin_larger(frame)
                self._answers.put(room >= 0)
                # The kernel goes on meanwhile, until its next request.
                yield from () if waits else chunks
        finally:
            self._answers.put(False)
            thread.join()
        _, emitted = frame.end(message)
        if waits and emitted is not None:
            return 0
        yield from [*waiting, *self.finish()]
        return emitted
