"""A kernel that calls one live function on each row of a column. Any number of threads may share it.

Each row gives one answer and has no other effect. So the kernel runs past the rows that it cannot do, and the
caller then does those in CPython: on its own thread, and with the very objects that it would have passed.
"""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable
from functools import cache, cached_property
from typing import Any

import numpy as np

from colspark.columns.column import Column
from colspark.columns.gather import select
from colspark.columns.shapes import NumpyScalar, Shape, Vector
from colspark.compiler.model.json_sample import offering
from colspark.compiler.model.notes import CHANGES_OBJECTS, CHANGES_ROWS, DRAWS, LONG_LOOPS, SHOWS_SET_ORDER
from colspark.compiler.model.slots import INPUT
from colspark.compiler.refusals import Refusal
from colspark.compiler.stage.programs import Program
from colspark.compiler.stage.sinks import Columns
from colspark.core.cores import usable_cores
from colspark.core.thread_pool import ThreadPool
from colspark.dataframes.answers import Answers
from colspark.plan.steps import Kind
from colspark.runtime.frame import KernelFrame
from colspark.runtime.host import Host
from colspark.runtime.output_buffers import OutputBuffers
from colspark.runtime.steps import FusedSteps

_NO_ROWS = np.zeros(0, np.int64)
NO_JSON_SEEN = "no rows have shown the types in the JSON that the function parses"
WATCHES_UNDERFLOW = "`np.errstate` asks to hear of underflow, which kernels do not notice"


def compile_map(f: Callable[[Any], Any], shape: Shape, first_rows: Column | None) -> MapKernel | str:
    """The kernel for `f` as it stands now, or why there is none."""
    steps = FusedSteps([(Kind.MAP, (f,))])
    with offering(lambda: [first_rows] if first_rows else []):
        program = steps.program(shape, Columns())
    if steps.sample.is_used and steps.sample.is_blank:
        return NO_JSON_SEEN
    if isinstance(program, Refusal):
        return program.reason
    if DRAWS in program.kernel.notes:
        return "the function draws random numbers, and kernels do not follow `random.seed`"
    if SHOWS_SET_ORDER in program.kernel.notes:
        return "the function may show the order of a set, and a kernel's differs from this process's"
    if program.kernel.layout.accumulators:
        return "the function adds to an accumulator"
    if program.kernel.sink_plan.output is None:
        return "for rows of these types, the function always raises or does something that does not compile"
    refusal = program.load()
    return refusal.reason if refusal else MapKernel(program, shape)


class MapKernel:
    def __init__(self, program: Program, shape: Shape) -> None:
        assert program.kernel.sink_plan.output is not None
        self.program = program
        self.input_shape = shape
        self.output_shape = program.kernel.sink_plan.output.shape
        self._may_loop_long = LONG_LOOPS in program.kernel.notes
        # Not by thread: DuckDB's threads get a new Python state, and new thread-locals, for each call.
        self._idle: deque[OutputBuffers] = deque()

    @property
    def would_miss_underflow(self) -> bool:
        """Rows step aside for NumPy's other floating-point errors. This one is ignored unless asked for."""
        return self._uses_numpy and np.geterr()["under"] != "ignore"

    @property
    def may_change_rows(self) -> bool:
        """It would change its own copies, and not the objects that the caller keeps."""
        return self.input_shape.is_mutable and bool(
            self.program.kernel.notes & {CHANGES_ROWS, CHANGES_OBJECTS}
        )

    @property
    def needs_another_thread(self) -> bool:
        """Whether it might never return, on the thread that has to hear of Ctrl-C."""
        return self._may_loop_long and threading.current_thread() is threading.main_thread()

    @property
    def fields_read(self) -> set[int]:
        """The positions of the fields of its rows that it reads, or passes on as they are."""
        output = self.program.kernel.sink_plan.output
        slots = [slot for _, slot in self.program.kernel.layout.column_words if slot.root == INPUT]
        paths = [*(slot.path for slot in slots), *(output.borrowed.values() if output else ())]
        return {path[0] for path in paths if path}

    @cached_property
    def _uses_numpy(self) -> bool:
        captured = (ref.object for ref in self.program.refs)
        return _holds_numpy(self.input_shape) or any(
            found is np or _is_of_numpy(found) or _is_of_numpy(type(found)) for found in captured
        )

    def run(self, column: Column) -> Answers:
        """The answers, less the values of the odd rows, which are for the caller to fill in."""
        if self.needs_another_thread:
            return self.run_in_threads([column])[0]
        try:
            buffers = self._idle.pop()
        except IndexError:
            buffers = self._new_buffers(Host())
        answers = _run(buffers, column)
        self._idle.append(buffers)
        return answers

    def run_in_threads(self, columns: Iterable[Column]) -> list[Answers]:
        """As `run` for each column, on all the cores. The caller only waits, so Ctrl-C reaches it."""
        host = Host()
        try:
            return list(_threads(os.getpid()).map(lambda rows: _run(self._new_buffers(host), rows), columns))
        finally:
            host.cancel.set()

    def _new_buffers(self, host: Host) -> OutputBuffers:
        buffers = OutputBuffers(KernelFrame(self.program, host))
        buffers.frame.borrow_from(buffers)
        return buffers


def _run(buffers: OutputBuffers, column: Column) -> Answers:
    frame, count = buffers.frame, column.length
    if frame.kernel.is_idle:
        return Answers(buffers.borrowed_from(column), _NO_ROWS)
    odd: list[int] = []
    buffers.begin(count)
    frame.attach(column)
    row = 0
    while row < count:
        row, emitted = frame.run(row, count)
        if emitted is None:
            continue
        if buffers.can_skip_holes:
            row, notes = frame.run_past(row, count, count - row)
            odd += [at for at, _ in notes]
        else:
            odd.append(row)
            buffers.append_hole()
            row += 1
    frame.attach(None)
    compiled = buffers.finish(column, 0)
    if not odd:
        return Answers(compiled, _NO_ROWS)
    if buffers.output.borrowed:
        is_filled = np.ones(count, bool)
        is_filled[odd] = False
        compiled = select(compiled, is_filled)
    return Answers(compiled, np.array(odd, np.int64))


@cache
def _threads(process: int) -> ThreadPool:
    """A pool for each process, as a fork does not inherit its parent's threads."""
    return ThreadPool(usable_cores(), "colspark-kernel")


def _holds_numpy(shape: Shape) -> bool:
    return isinstance(shape, NumpyScalar | Vector) or any(map(_holds_numpy, shape.children))


def _is_of_numpy(found: Any) -> bool:
    return str(getattr(found, "__module__", "")).partition(".")[0] == "numpy"
