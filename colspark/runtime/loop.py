"""The one loop that takes a chunk through a kernel, and through CPython where the kernel steps aside."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from colspark.columns.column import Chunk, Column
from colspark.columns.decode import decode, row_reader
from colspark.compiler.model.json_sample import offering
from colspark.compiler.model.notes import DRAWS, LONG_LOOPS, SHOWS_SET_ORDER
from colspark.compiler.refusals import Refusal
from colspark.compiler.stage.sinks import Sink
from colspark.core.metrics import RowCounts
from colspark.runtime import interpreter
from colspark.runtime.draws import RandomStream, rebound
from colspark.runtime.frame import KernelFrame
from colspark.runtime.host import Host
from colspark.runtime.rows import pieces
from colspark.runtime.steps import FusedSteps

# Stepping aside costs as much as interpreting about this many rows, so when more than one row in that many
# is odd, the rest of the batch is interpreted. The first few odd rows say too little to judge by.
ROWS_PER_ODD_ROW = 16
FEW_ODD_ROWS = 64
_UNWATCHED = nullcontext()

# For each odd row that a kernel has run past: the number of output rows before it, and its own outputs.
LateRows = Iterator[tuple[int, Iterator[Any]]]


class SinkState:
    """CPython's half of a kernel's sink. The state is here, except between `lend` and `take_back`."""

    # False if only the number of the outputs matters.
    reads_outputs = True

    def frame_for(self, loop: StepLoop, chunk: Column) -> KernelFrame | None:
        """The frame of a kernel that suits the chunk and the state as it stands."""
        raise NotImplementedError

    def lend(self, frame: KernelFrame, row: int) -> bool:
        """Put the state in the frame, for a call that starts at this row. False if it no longer fits."""
        raise NotImplementedError

    def take_back(self, frame: KernelFrame) -> None:
        """Take the state from the frame."""

    def drop_last(self, outputs: int) -> None:
        """Forget the kernel's last outputs, which are all of one row."""
        raise NotImplementedError

    def leave_kernel(self, rows: int, has_tried: bool) -> None:
        """Prepare for the outputs of this many interpreted rows, which are all that the chunk has left."""

    def takes_late_rows(self, frame: KernelFrame) -> bool:
        """Whether the outputs of odd rows may come after those of later rows."""
        return False

    def add_late_rows(self, frame: KernelFrame, late: LateRows) -> int:
        """In place of `take_back`. Gives how many it has taken, and drops what came of rows after those."""
        raise NotImplementedError


class StepLoop:
    """It serves one thread at a time."""

    def __init__(
        self, steps: FusedSteps, host: Host, counts: RowCounts | None = None, partition: int = 0
    ) -> None:
        self.steps = steps
        self.host = host
        self.counts = counts or RowCounts()
        self.partition = partition
        self.interpret: Callable[[Iterable[Any]], Iterator[Any]] = interpreter.composed(
            steps.steps, partition
        )
        # As `interpret`. An executor replaces it with one that asks a worker, where sets have a fixed order.
        self.interpret_repeatably = self.interpret
        self._frames: dict[int, KernelFrame] = {}
        self._last: tuple[Any, Any, KernelFrame | None] = None, None, None
        self._stream: RandomStream | None = None
        self._may_loop_long = False
        # The version of the guesses about JSON that the last kernel was found for.
        self._guessed = 0

    def frame(self, chunk: Column, sink: Sink, functions: Sequence[Any] = ()) -> KernelFrame | None:
        """The frame of the kernel from this chunk into the sink, or None if it is to be interpreted."""
        # Hashing a shape costs more than all the rest, and most chunks share theirs with the one before.
        if chunk.shape is self._last[0] and (sink, functions) == self._last[1]:
            return self._last[2]
        if self.steps.sample.is_used and self.steps.sample.is_blank:
            # The planner had no rows to show.
            self.steps.sample.widen(chunk)
        self._guessed = self.steps.sample.version
        with offering(lambda: [chunk]):
            program = self.steps.program(chunk.shape, sink, functions)
        if isinstance(program, Refusal):
            return None
        if DRAWS in program.kernel.notes and self._stream is None:
            self._stream = RandomStream()
            steps = [(kind, rebound(arguments, self._stream)) for kind, arguments in self.steps.steps]
            self.interpret = interpreter.composed(steps, self.partition)
        if SHOWS_SET_ORDER in program.kernel.notes and self._stream is None:
            self.interpret = self.interpret_repeatably
        # A few rows can be much work.
        self._may_loop_long |= LONG_LOOPS in program.kernel.notes
        if not (self._may_loop_long or self.host.is_worth_compiling(chunk.length)):
            return None
        if id(program) not in self._frames:
            if program.load(program.kernel.layout.narrow_in(chunk)) is not None:
                return None
            self._frames[id(program)] = KernelFrame(program, self.host, self._stream)
        self._last = chunk.shape, (sink, functions), self._frames[id(program)]
        return self._last[2]

    def run(self, chunk: Chunk, sink: SinkState) -> Iterator[Iterable[Any] | None]:
        """Run the chunk into the sink, but for the outputs that CPython gives, which are yielded in turn.

        They are computed as they are read, so add them to the sink before asking for more. None marks a
        return of the kernel that left nothing to add.
        """
        row = 0
        if isinstance(chunk, Column) and (frame := sink.frame_for(self, chunk)):
            row = yield from self._in_kernel(chunk, frame, sink)
            if row == chunk.length:
                return
            chunk = chunk.slice(row, chunk.length)
        if self.guesses_again(chunk):
            sink.leave_kernel(0, has_tried=False)
            yield from self.run(chunk, sink)
            return
        sink.leave_kernel(chunk.length, has_tried=row > 0)
        for piece in pieces(self.steps.projector.project(chunk, sink.reads_outputs)):
            self.host.cancel.check()
            self.counts.rows_interpreted += piece.length
            yield self.interpret(decode(piece))

    def interruptible(self) -> AbstractContextManager[None]:
        """Lets cancelling break into users' functions that might never return."""
        return self.host.cancel.interrupting() if self._may_loop_long else _UNWATCHED

    def guesses_again(self, chunk: Chunk) -> bool:
        """Whether rows that were left to CPython show JSON of other types than the kernel was written for."""
        sample = self.steps.sample
        if not (sample.is_used and isinstance(chunk, Column) and self.host.is_worth_compiling(0)):
            return False
        sample.widen(chunk)
        if sample.version == self._guessed:
            return False
        self._last, self._guessed = (None, None, None), sample.version
        return True

    def _in_kernel(
        self, chunk: Column, frame: KernelFrame, sink: SinkState
    ) -> Generator[Iterable[Any] | None, None, int]:
        """Returns the row from which CPython is to go on."""
        row = odd = 0
        most_late = FEW_ODD_ROWS + chunk.length // ROWS_PER_ODD_ROW
        read: Any = None
        if not frame.attach_in_place(chunk):
            return 0
        try:
            while row < chunk.length and (odd <= FEW_ODD_ROWS or odd * ROWS_PER_ODD_ROW <= row):
                if not sink.lend(frame, row):
                    frame.attach(None)
                    other = sink.frame_for(self, chunk)
                    if (
                        other is None
                        or not (frame := other).attach_in_place(chunk)
                        or not sink.lend(frame, row)
                    ):
                        break
                row, emitted = frame.run(row, chunk.length)
                sink.take_back(frame)
                if emitted is None:
                    yield None
                    continue
                if emitted and SHOWS_SET_ORDER in frame.kernel.notes:
                    # CPython gives the row's outputs in another order, so it has to give them all.
                    sink.drop_last(emitted)
                    emitted = 0
                read = read or row_reader(self.steps.projector.project(chunk, sink.reads_outputs))  # type: ignore[arg-type]
                if most_late and frame.can_run_past and sink.takes_late_rows(frame) and sink.lend(frame, row):
                    done, late = frame.run_past(row, chunk.length, most_late)
                    with self.interruptible():
                        outputs = ((place, self.interpret((read(at),))) for at, place in late)
                        taken = sink.add_late_rows(frame, outputs)
                    if taken < len(late):
                        done, most_late = late[taken][0], 2 * taken
                    if done > row:
                        row, odd = done, odd + taken
                        yield None
                        continue
                values = self.interpret((read(row),))
                row, odd = row + 1, odd + 1
                yield itertools.islice(values, emitted, None) if emitted else values
        finally:
            frame.attach(None)
            self.counts.rows_compiled += row - odd
            self.counts.rows_stepped_aside += odd
        return row
