"""One caller's frame for one kernel: gives it its input and memory, calls it, and answers its requests."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

import numpy as np

from colspark import native
from colspark.columns.column import Column
from colspark.columns.shapes import INT
from colspark.compiler.model import slots
from colspark.compiler.model.frame import Frame, Narrow, Request, Status
from colspark.compiler.stage.alternating import KernelAddresses
from colspark.compiler.stage.odd_rows import run_past_odd_rows
from colspark.compiler.stage.programs import Program
from colspark.core import scope
from colspark.native import bounds
from colspark.runtime.arena import FIRST_BLOCK_BYTES, Arena
from colspark.runtime.draws import RandomStream
from colspark.runtime.host import Host
from colspark.runtime.numpy_calls import call_numpy

_frames: weakref.WeakValueDictionary[int, KernelFrame] = weakref.WeakValueDictionary()


class Lender(Protocol):
    """Owns the memory that a kernel's sink writes to."""

    def grant(self, frame: KernelFrame, request: int, detail: int, amount: int) -> bool:
        """Answer a `Request`. If it is refused, the row steps aside."""


@ctypes.CFUNCTYPE(*[ctypes.c_int64] * 5)
def _answer(address: int, request: int, detail: int, amount: int) -> int:
    frame = _frames[address]
    try:
        if request == Request.SCRATCH:
            return int(frame.grow_scratch(amount))
        if request == Request.CALL_NUMPY:
            return int(call_numpy(frame.layout.numpy_calls[detail], amount))
        return int(frame.lender.grant(frame, request, detail, amount))
    except BaseException as error:
        frame.error = error
        return 0


_ANSWER_ADDRESS = native.function_address(_answer)


class KernelFrame(Frame):
    def __init__(self, program: Program, host: Host, stream: RandomStream | None = None) -> None:
        super().__init__(program.kernel.layout, program.frame)
        self.program = program
        self.kernel = kernel = program.kernel
        self.sink_plan = kernel.sink_plan
        self.host = host
        self.scratch = Arena()
        self.lender: Lender
        # What answering a request raised. It is raised again once the kernel has returned.
        self.error: BaseException | None = None
        self._stream = stream
        self._row, self._stop, self._emitted = (
            self.layout.slots[slot] for slot in (slots.ROW, slots.STOP, slots.EMITTED)
        )
        self._accumulators = list(kernel.layout.accumulators.items())
        self._checks_bounds = bounds.enabled()
        self._narrow: Narrow = ()
        # The call of the kernel for each way in which its input has been stored, or one in place of them all.
        self._calls: dict[Narrow, Callable[[], int]] = {}
        self._through: Callable[[], int] | None = None
        self._held: list[Any] = []
        self[slots.HOST], self[slots.CANCEL] = _ANSWER_ADDRESS, native.address_of(host.cancel.flag)
        _frames[self.address] = self

    def borrow_from(self, lender: Lender) -> None:
        """Send it the kernel's requests. A cycle would keep both alive, with their buffers."""
        self.lender = weakref.proxy(lender)

    def use_arena(self, words: slots.ArenaSlots, arena: Arena) -> None:
        self[words.base], self[words.top], self[words.end] = arena.base, arena.top, arena.end

    def grow_arena(self, words: slots.ArenaSlots, arena: Arena, amount: int) -> bool:
        """Grant a request for memory. The kernel pauses, as dead values go only once it has returned."""
        arena.grow(amount)
        self.use_arena(words, arena)
        self.pause()
        return True

    def grow_scratch(self, amount: int) -> bool:
        most = min(self.host.most_scratch, max(self.host.memory, FIRST_BLOCK_BYTES))
        fits = self.scratch.nbytes + amount <= most
        return fits and self.grow_arena(slots.SCRATCH, self.scratch, 2 * amount)

    def pause(self) -> None:
        """Within a request: make the kernel return when it has finished its row."""
        self.words[self._stop] = 0

    def attach(self, column: Column | None) -> None:
        """Make the column the input. Only the buffers that the kernel reads are looked at."""
        self._held = []
        if column is not None:
            self._narrow = self.set_column(slots.INPUT, column, self._held)

    def attach_in_place(self, column: Column) -> bool:
        """The same, without widening narrow columns. False if no machine code can be made for that."""
        self._held = []
        self._narrow = self.set_column(slots.INPUT, column, self._held, in_place=True)
        return self._narrow in self._calls or self.program.load(self._narrow) is None

    def run(self, start: int, stop: int) -> tuple[int, int | None]:
        """The next row; and if the kernel steps aside from that row, how many outputs it has emitted."""
        return self.end(self.begin(start, stop)())

    def begin(self, start: int, stop: int) -> Callable[[], int]:
        """The call of the kernel, which any thread may make. Give its result to `end`."""
        self.words[self._row], self.words[self._stop] = start, stop
        if self.scratch.blocks:
            self.scratch.reset()
            self.use_arena(slots.SCRATCH, self.scratch)
        if self._accumulators:
            self._lend_accumulators()
        if self._stream:
            self[slots.RANDOM] = self._stream.counter
        return self._through or self._calls.get(self._narrow) or self._new_call()

    def _new_call(self) -> Callable[[], int]:
        entry = native.in_turn(self.kernel.code.entry(self._narrow))
        return self._calls.setdefault(self._narrow, partial(entry, self.address))

    def end(self, status: int) -> tuple[int, int | None]:
        words = self.words
        if self._stream:
            self._stream.counter = self[slots.RANDOM]
        if self._checks_bounds:
            bounds.verify()
        if self._accumulators:
            self._take_accumulators()
        if status == Status.DONE:
            return words[self._row], None
        if self.error is not None:
            error, self.error = self.error, None
            raise error
        self.host.cancel.check()
        return words[self._row], words[self._emitted]

    @property
    def can_run_past(self) -> bool:
        """Whether an odd row's whole effect is its one output, if any, so that it can be done out of turn."""
        return not (self.sink_plan.expands or self._accumulators or self._stream)

    def run_past(self, start: int, stop: int, most: int) -> tuple[int, list[list[int]]]:
        """As `run`, but past up to `most` odd rows. Gives each, with the number of output rows before it.

        If the output borrows columns of the input, a hole is left in it for each.
        """
        self.begin(start, stop)
        notes = np.empty((most, 2), np.int64)
        kernel, frame, row, _ = self.side
        filled, output = self.address_of(slots.Filled(0)), self.sink_plan.output
        holes = int(bool(output and output.borrowed))
        count = run_past_odd_rows()(kernel, frame, row, filled, holes, native.address_of(notes), most)
        return self.end(Status.STEP_ASIDE)[0], notes[:count].tolist()

    @property
    def side(self) -> KernelAddresses:
        """What native code needs to call the kernel on its present input."""
        kernel = native.function_address(self.kernel.code.entry(self._narrow))
        return KernelAddresses(kernel, self.address, self.address_of(slots.ROW), self.address_of(slots.STOP))

    def call_through(self, entry: Callable[[], int]) -> None:
        """Have each run call this in place of the kernel."""
        self._through = entry

    def _lend_accumulators(self) -> None:
        """A float total goes on from where it stands, as the order of additions shows in its last bits."""
        running = scope.current()
        for index, shape in self._accumulators:
            self[slots.IntAccumulator(index)] = self[slots.HasAdded(index)] = 0
            if shape != INT and running:
                total = running.updates.get(self.program.refs[index].object.aid, 0.0)
                self.set_float(slots.FloatAccumulator(index), total)

    def _take_accumulators(self) -> None:
        running = scope.current()
        for index, shape in self._accumulators:
            accumulator = self.program.refs[index].object
            if shape == INT:
                accumulator.add(self[slots.IntAccumulator(index)])
            elif running is None:
                accumulator.add(self.get_float(slots.FloatAccumulator(index)))
            elif self[slots.HasAdded(index)] and not running.is_replaying:
                running.updates[accumulator.aid] = self.get_float(slots.FloatAccumulator(index))
