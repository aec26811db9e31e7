"""One task's frame for one kernel: gives it its input and memory, calls it, and answers its requests."""

from __future__ import annotations

import ctypes
import time
import weakref
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from colspark import native
from colspark.columns.buffers import allocate
from colspark.columns.column import Column
from colspark.columns.shapes import INT
from colspark.compiler.model import slots
from colspark.compiler.model.frame import Frame, Request, Status
from colspark.compiler.model.slots import INPUT
from colspark.compiler.stage.alternating import Side
from colspark.compiler.stage.programs import Program
from colspark.compiler.stage.skipping import run_past_odd_rows
from colspark.executor.fusion.draws import Stream
from colspark.native import bounds

if TYPE_CHECKING:
    from colspark.executor.state import TaskState

# An arena's first block holds what ordinary rows need, and stays in the cache.
FIRST_BLOCK_BYTES = 64 << 10
MAX_BLOCK_BYTES = 16 << 20
# A row that needs more scratch memory than this is left to CPython, which frees what it no longer uses.
MAX_SCRATCH_BYTES = 256 << 20

_machines: weakref.WeakValueDictionary[int, Machine] = weakref.WeakValueDictionary()


@ctypes.CFUNCTYPE(*[ctypes.c_int64] * 5)
def _host(frame: int, request: int, detail: int, amount: int) -> int:
    machine = _machines[frame]
    try:
        return int(machine.handlers[request](detail, amount))
    except BaseException as error:
        machine.error = error
        return 0


_HOST_ADDRESS = ctypes.cast(_host, ctypes.c_void_p).value or 0


class Arena:
    """Blocks of memory that a kernel allocates from by moving a pointer."""

    def __init__(self) -> None:
        self.blocks: list[np.ndarray] = []
        self.nbytes = 0
        self.base = self.top = self.end = 0

    def grow(self, amount: int) -> None:
        block = allocate(max(amount, FIRST_BLOCK_BYTES, min(2 * self.nbytes, MAX_BLOCK_BYTES)), np.uint8)
        native.allow(block)
        self.blocks.append(block)
        self.nbytes += len(block)
        self.base = self.top = native.address_of(block)
        self.end = self.base + len(block)

    def reset(self) -> None:
        """Forget the contents, and keep only the latest block."""
        del self.blocks[:-1]
        self.nbytes, self.top = self.end - self.base, self.base


class Machine(Frame):
    def __init__(self, program: Program, task: TaskState, stream: Stream | None = None) -> None:
        super().__init__(program.kernel.layout, program.frame)
        self.stream = stream
        self.program = program
        self.kernel = kernel = program.kernel
        self.sink_plan = kernel.sink_plan
        self.task = task
        self._row, self._stop, self._emitted = (
            self.layout.slots[slot] for slot in (slots.ROW, slots.STOP, slots.EMITTED)
        )
        self._accumulators = list(kernel.layout.accumulators.items())
        self._checks_bounds = bounds.enabled()
        self._entry: Any = None
        self._held: list[Any] = []
        self.scratch = Arena()
        # Each takes a request's detail and amount, and says whether it is granted.
        self.handlers: dict[int, Callable[[int, int], bool]] = {Request.SCRATCH: self._grow_scratch}
        # They refer back to this machine, which would keep its buffers until the next collection of cycles.
        task.on_end(self.handlers.clear)
        self.error: BaseException | None = None
        self[slots.HOST], self[slots.CANCEL] = _HOST_ADDRESS, native.address_of(task.cancel.flag)
        _machines[self.address] = self

    def lend(self, request: Request, arena: Arena) -> None:
        words = slots.SCRATCH if request is Request.SCRATCH else slots.KEPT
        self[words.base], self[words.top], self[words.end] = arena.base, arena.top, arena.end

    def pause(self) -> None:
        """Within a request: make the kernel return when it has finished its row."""
        self.words[self._stop] = 0

    def attach(self, column: Column | None) -> None:
        """Make the column the input. Only the buffers that the kernel reads are looked at."""
        self._held = []
        if column is not None:
            self.set_column(INPUT, column, self._held)

    def run(self, start: int, stop: int) -> tuple[int, int | None]:
        """The next row; and if the kernel steps aside from that row, how many outputs it has emitted."""
        return self.end(self.begin(start, stop)())

    def begin(self, start: int, stop: int) -> Callable[[], int]:
        """The call of the kernel, which any thread may make. Give its result to `end`."""
        self.words[self._row], self.words[self._stop] = start, stop
        if self.scratch.blocks:
            self.scratch.reset()
            self.lend(Request.SCRATCH, self.scratch)
        if self._accumulators:
            self._lend_accumulators()
        if self.stream:
            self[slots.RANDOM] = self.stream.counter
        return self._entry or self._load()

    def end(self, status: int) -> tuple[int, int | None]:
        words = self.words
        if self.stream:
            self.stream.counter = self[slots.RANDOM]
        if self._checks_bounds:
            bounds.verify()
        if self._accumulators:
            self._take_accumulators()
        if status == Status.DONE:
            return words[self._row], None
        if self.error is not None:
            error, self.error = self.error, None
            raise error
        self.task.cancel.check()
        return words[self._row], words[self._emitted]

    @property
    def can_run_past(self) -> bool:
        """Whether an odd row's whole effect is its one output, if any, so that it can be done out of turn."""
        return not (self.sink_plan.expands or self._accumulators or self.stream)

    def run_past(self, start: int, stop: int, gap: int, most: int) -> tuple[int, list[list[int]]]:
        """As `run`, but past up to `most` odd rows. Gives each, with the number of output rows before it."""
        self.begin(start, stop)
        notes = np.empty((most, 2), np.int64)
        kernel, frame, row, _ = self.side
        filled = self.address_of(slots.Filled(0))
        count = run_past_odd_rows()(kernel, frame, row, filled, gap, native.address_of(notes), most)
        return self.end(Status.STEP_ASIDE)[0], notes[:count].tolist()

    @property
    def side(self) -> Side:
        """What native code needs to call the kernel."""
        if self._entry is None:
            self._load()
        kernel = ctypes.cast(self.kernel.entry, ctypes.c_void_p).value
        return Side(kernel, self.address, self.address_of(slots.ROW), self.address_of(slots.STOP))

    def call_through(self, entry: Callable[[], int]) -> None:
        """Have each run call this in place of the kernel."""
        self._entry = entry

    def _load(self) -> Any:
        began = time.perf_counter()
        self._entry = partial(self.kernel.entry, self.address)
        self.task.metrics.compile_seconds += time.perf_counter() - began
        return self._entry

    def _grow_scratch(self, _: int, amount: int) -> bool:
        if self.scratch.nbytes + amount > min(
            MAX_SCRATCH_BYTES, max(self.task.memory_share, FIRST_BLOCK_BYTES)
        ):
            return False
        self.scratch.grow(2 * amount)
        self.lend(Request.SCRATCH, self.scratch)
        self.pause()
        return True

    def _lend_accumulators(self) -> None:
        for index, shape in self._accumulators:
            accumulator = self.program.refs[index].object
            self[slots.IntAccumulator(index)] = self[slots.HasAdded(index)] = 0
            if shape != INT:
                self.set_float(
                    slots.FloatAccumulator(index), self.task.scope.updates.get(accumulator.aid, 0.0)
                )

    def _take_accumulators(self) -> None:
        for index, shape in self._accumulators:
            accumulator = self.program.refs[index].object
            if shape == INT:
                accumulator.add(self[slots.IntAccumulator(index)])
            elif self[slots.HasAdded(index)] and not self.task.scope.is_replaying:
                self.task.scope.updates[accumulator.aid] = self.get_float(slots.FloatAccumulator(index))
