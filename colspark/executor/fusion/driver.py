"""Takes chunks through a chain's kernel, and through CPython where the kernel steps aside."""

from __future__ import annotations

import ctypes
import itertools
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

from colspark.columns.column import Chunk, Column, LazyColumn
from colspark.columns.decode import decode, row_reader
from colspark.compiler.refusals import Refusal
from colspark.compiler.rules.numbers.randomness import DRAWS
from colspark.compiler.stage.sinks import Sink
from colspark.core.errors import TaskKilled
from colspark.executor import interpret
from colspark.executor.fusion.chain import Chain
from colspark.executor.fusion.draws import Stream, rebound
from colspark.executor.fusion.machine import Machine

if TYPE_CHECKING:
    from colspark.executor.state import TaskState

# Stepping aside costs as much as interpreting about this many rows, so when more than one row in that many
# is odd, the rest of the batch is interpreted. The first few odd rows say too little to judge by.
ROWS_PER_ODD_ROW = 16
FEW_ODD_ROWS = 64
# Interpreted rows become Python objects this many at a time.
DECODE_ROWS = 8192


class Driver:
    def __init__(self, chain: Chain, task: TaskState, counted: Sequence[tuple[int, int, str]] = ()) -> None:
        """`counted` names the steps besides the chain's, such as its sink's, that the row counts go to."""
        self.chain = chain
        self.task = task
        names = [(bound.node_id, bound.index, bound.step.name) for bound in chain.steps]
        self._metrics = [task.metrics, *(task.metrics.step(*name) for name in (*names, *counted))]
        self._machines: dict[Hashable, Machine] = {}
        self._last: tuple[Any, Any, Any, Machine | None] = None, None, None, None
        self._partitions = [bound.partition for bound in chain.steps]
        self._apply = interpret.composed(chain.loaded, self._partitions)
        self.odd_rows = 0
        self._stream: Stream | None = None
        self._is_interruptible = False
        self._thread: int | None = None
        self._thread_lock = threading.Lock()
        # A sink sets this when its state no longer suits the kernel, so that the batch is finished without.
        self.gives_up = False
        # What the sink does to a row before it stores it.
        self.finish_row: Callable[[Any], Any] | None = None

    def without_steps(self) -> Driver:
        """A driver for the sink alone, whose rows have been counted already."""
        driver = Driver(self.chain.without_steps(), self.task)
        driver._metrics = []
        return driver

    def machine(self, chunk: Chunk, sink: Sink, functions: Sequence[Any] = ()) -> Machine | None:
        """The machine for the chunk, or None if it is to be interpreted."""
        if not isinstance(chunk, Column):
            return None
        # Hashing a shape costs more than all the rest, and most chunks share theirs with the one before.
        if chunk.shape is self._last[0] and (sink, functions) == self._last[1:3]:
            return self._last[3]
        program = self.chain.program(chunk.shape, sink, functions)
        if isinstance(program, Refusal):
            return None
        if DRAWS in program.kernel.notes:
            self._draw_from_own_stream()
        # A few rows can be much work, and interpreting a lazy column would read all of it.
        loops_long = "long loops" in program.kernel.notes
        self._is_interruptible |= loops_long
        is_lazy = not isinstance(chunk, LazyColumn) and any(isinstance(c, LazyColumn) for c in chunk.children)
        if not (
            loops_long or self.task.should_compile(chunk.length) or (is_lazy and len(chunk.children) > 1)
        ):
            return None
        if id(program) not in self._machines:
            self._machines[id(program)] = Machine(program, self.task, self._stream)
        self._last = chunk.shape, sink, functions, self._machines[id(program)]
        return self._last[3]

    def _draw_from_own_stream(self) -> None:
        if self._stream is None:
            self._stream = Stream()
            loaded = [(step, rebound(arguments, self._stream)) for step, arguments in self.chain.loaded]
            self._apply = interpret.composed(loaded, self._partitions)

    def drive(self, chunk: Chunk, machine: Machine | None) -> Iterator[tuple[Iterable[Any], bool]]:
        """Run the chunk. After each call of the kernel, yields the outputs that CPython has to add, and
        whether they are of one odd row. They are computed as they are read, so read them before the next."""
        row = odd = 0
        self.gives_up = False
        try:
            if machine is not None and isinstance(chunk, Column):
                machine.attach(chunk)
                read = None
                while row < chunk.length and not self.gives_up:
                    row, emitted = machine.run(row, chunk.length)
                    if emitted is None:
                        yield (), False
                        continue
                    read = read or row_reader(chunk)
                    outputs = self.interpret((read(row),))
                    row, odd = row + 1, odd + 1
                    yield itertools.islice(outputs, emitted, None) if emitted else outputs, True
                    if odd > FEW_ODD_ROWS and odd * ROWS_PER_ODD_ROW > row:
                        break
                machine.attach(None)
        finally:
            self.count(row - odd, odd, 0)
        self.gives_up = True
        for start in range(
            row, chunk.length, DECODE_ROWS if isinstance(chunk, Column) else chunk.length or 1
        ):
            self.task.cancel.check()
            part = (
                chunk.slice(start, min(start + DECODE_ROWS, chunk.length))
                if isinstance(chunk, Column)
                else chunk
            )
            self.count(0, 0, part.length)
            yield self.interpret(decode(part)), False

    def skim(self, chunk: Column, machine: Machine, gap: int = 0) -> tuple[int, list[Any], list[int]]:
        """Run the chunk's leading rows, and leave the odd ones among them to the caller. Gives the number of
        rows, the odd ones, and their places in the output, where `gap` rows are left free for each."""
        machine.attach(chunk)
        done, emitted = machine.run(0, chunk.length)
        notes: list[list[int]] = []
        most = FEW_ODD_ROWS + chunk.length // ROWS_PER_ODD_ROW
        if emitted is not None:
            done, notes = machine.run_past(done, chunk.length, gap, most)
        machine.attach(None)
        self.count(done - len(notes), len(notes), 0)
        self.gives_up = len(notes) == most
        rows = map(row_reader(chunk), [row for row, _ in notes]) if notes else ()
        return done, list(rows), [place for _, place in notes]

    def drive_unordered(self, chunk: Chunk, machine: Machine | None) -> Iterator[tuple[Iterable[Any], bool]]:
        """As `drive`, for a sink to which the order of rows makes no difference."""
        while machine and machine.can_run_past and isinstance(chunk, Column) and chunk.length:
            done, rows, _ = self.skim(chunk, machine)
            chunk, has_many, self.gives_up = chunk.slice(done, chunk.length), self.gives_up, False
            yield self.interpret(rows), False
            machine = None if has_many or self.gives_up else machine
        if chunk.length:
            yield from self.drive(chunk, machine)

    def interpret(self, rows: Iterable[Any]) -> Iterator[Any]:
        outputs = self._apply(rows)
        return (self.finish_row(row) for row in outputs) if self.finish_row else outputs

    def count(self, compiled: int, stepped_aside: int, interpreted: int) -> None:
        self.odd_rows += stepped_aside
        for entry in self._metrics:
            entry.rows_compiled += compiled  # type: ignore[attr-defined]
            entry.rows_stepped_aside += stepped_aside  # type: ignore[attr-defined]
            entry.rows_interpreted += interpreted  # type: ignore[attr-defined]

    def interruptible(self) -> AbstractContextManager[None]:
        """Lets cancelling the task break into users' functions that might never return."""
        return self._watched() if self._is_interruptible else _UNWATCHED

    @contextmanager
    def _watched(self) -> Iterator[None]:
        if self._thread is None:
            self._thread = 0
            self.task.cancel.on_set(self._interrupt)
        self._thread = threading.get_ident()
        try:
            self.task.cancel.check()
            yield
        finally:
            with self._thread_lock:
                self._thread = 0

    def _interrupt(self) -> None:
        with self._thread_lock:
            if self._thread:
                ctypes.pythonapi.PyThreadState_SetAsyncExc(
                    ctypes.c_ulong(self._thread), ctypes.py_object(TaskKilled)
                )
                self._thread = 0


_UNWATCHED = nullcontext()
