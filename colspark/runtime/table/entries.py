"""The memory of the hash table that kernels probe. `compiler.stage.tables` describes its words."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from colspark import native
from colspark.columns.buffers import BATCH_BYTES, BATCH_ROWS, allocate
from colspark.columns.column import Column
from colspark.columns.gather import select
from colspark.compiler.model import slots, words
from colspark.compiler.model.frame import Request
from colspark.compiler.refusals import Refusal
from colspark.compiler.stage import sinks
from colspark.compiler.stage.kernel import Given
from colspark.compiler.stage.tables import KEY_AT, LOOKAHEAD, MOVED, TableLayout
from colspark.keys.equality import StrangeKey
from colspark.native.processor import CORE_CACHE_BYTES
from colspark.runtime.arena import Arena
from colspark.runtime.frame import KernelFrame
from colspark.runtime.host import Host
from colspark.runtime.output_buffers import OutputBuffers
from colspark.runtime.steps import FusedSteps

FIRST_ENTRIES = 256
# A probe that meets another key is a mispredicted branch, so a small index is kept very sparse. A large one
# is dearer in cache misses than in those.
SPARSE_SLOTS_PER_ENTRY, SLOTS_PER_ENTRY = 64, 4
MAX_SPARSE_SLOTS = 65536
MAX_SPARSE_ENTRIES = 4096
# A larger table is not all in a core's own cache, so fetching ahead gains more than its second pass costs.
CACHED_BYTES = CORE_CACHE_BYTES * 3 // 4


class TableFull(Exception):
    """One chunk gives more keys than there is memory for. The table is of no further use."""


class Entries:
    """Keys and states of one layout, numbered in the order of their arrival."""

    def __init__(self, layout: TableLayout, no_steps: FusedSteps, host: Host) -> None:
        self.layout = layout
        # Past this, growing raises `TableFull`.
        self.most_bytes = math.inf
        self.count = 0
        # Whatever keys and states point to: strings and wide vectors, past ones included.
        self.heap = Arena()
        self._width, self._state_at = layout.width, layout.state_at
        self._no_steps, self._host = no_steps, host
        self._rows: np.ndarray = np.zeros((0, self._width), np.int64)
        self._index: np.ndarray = np.zeros(0, np.uint32)
        # How many entries there were before the last `clear`. A reducer's next unit will have about as many.
        self._cleared = 0
        # The frame that describes the table as it is.
        self._borrower: KernelFrame | None = None
        self._locator: KernelFrame | None = None
        self._reader: OutputBuffers | None = None

    @property
    def nbytes(self) -> int:
        """What the entries use. Room that is kept from before a `clear` does not count."""
        return self.count * (8 * self._width + 4 * SLOTS_PER_ENTRY) * 3 // 2 + self.heap.nbytes

    @property
    def misses_cache(self) -> bool:
        """Never while there is no index, which a kernel that fetches ahead reads before it asks for room."""
        return max(self.count, self._cleared) * (8 * self._width + 4 * SLOTS_PER_ENTRY) > CACHED_BYTES

    def clear(self, keeps_room: bool) -> None:
        if not keeps_room:
            self._rows, self._index, self.count = self._rows[:0].copy(), self._index[:0].copy(), 0
            self.heap = Arena()
        elif self.count:
            self._index.view(np.uint8).fill(0)
        self.heap.reset()
        self._cleared, self.count, self._borrower = self.count, 0, None

    def lend(self, frame: KernelFrame) -> None:
        if frame is not self._borrower:
            self._borrower = frame
            self._describe(frame)
            frame.use_arena(slots.KEPT, self.heap)
            frame.borrow_from(self)

    @property
    def words(self) -> tuple[int, ...]:
        """Those of `slots.TABLE`."""
        cells = len(self._index)
        entries, index = native.address_of(self._rows), native.address_of(self._index)
        return entries, self.count, len(self._rows), index, 65 - cells.bit_length(), cells - 1

    def _describe(self, frame: KernelFrame) -> None:
        for name, word in zip(slots.TABLE, self.words, strict=True):
            frame[name] = word

    def take_back(self, frame: KernelFrame) -> None:
        if frame is self._borrower:
            self.count = frame[slots.TABLE.length]
            self.heap.top = frame[slots.KEPT.top] or self.heap.top

    def grant(self, frame: KernelFrame, request: int, detail: int, amount: int) -> bool:
        if request == Request.KEEP:
            return frame.grow_arena(slots.KEPT, self.heap, amount)
        count = self.count = frame[slots.TABLE.length]
        if count > MAX_SPARSE_ENTRIES and self.nbytes > self.most_bytes:
            self.clear(keeps_room=False)
            raise TableFull
        # Up to this room the index has one size, and entries cost nothing until they are written.
        second = min(MAX_SPARSE_SLOTS // SLOTS_PER_ENTRY, self._host.memory // (64 * self._width))
        self.make_room(count and max(2 * count, second))
        self._describe(frame)
        frame.pause()
        return True

    def make_room(self, wanted: int) -> None:
        """The new index is empty: the kernel that asked for it fills it."""
        room = 1 << (max(FIRST_ENTRIES, wanted) - 1).bit_length()
        # A kernel that reads the entries as a backlog looks past their end.
        memory = allocate((room + LOOKAHEAD) * self._width, np.int64)
        rows = memory.reshape(-1, self._width)[:room]
        rows[: self.count] = self._rows[: self.count]
        cells = max(room * SLOTS_PER_ENTRY, min(room * SPARSE_SLOTS_PER_ENTRY, MAX_SPARSE_SLOTS))
        self._rows, self._index = rows, allocate(cells, np.uint32)
        self._index.view(np.uint8).fill(0)
        native.allow(self._index, memory)

    def locate(self, key: list[int]) -> int:
        """The number of the entry with these words for its key. A new one has moved."""
        frame = self._locator = self._locator or self._frame(
            Given(self.layout.key), sinks.Locate(self.layout)
        )
        self.lend(frame)
        frame.set_words(slots.Given, key)
        _, emitted = frame.run(0, 1)
        self.take_back(frame)
        if emitted is not None:
            raise StrangeKey
        return (frame[slots.ENTRY] - native.address_of(self._rows)) // (8 * self._width)

    def has_moved(self, number: int) -> bool:
        return bool(self._rows.item(number, 0) & MOVED)

    def read(self, number: int) -> tuple[Any, Any]:
        """An entry's key and state."""
        row = self._rows[number].tolist()
        key = words.unpack(self.layout.key, iter(row[KEY_AT:]))
        return key, words.unpack(self.layout.state, iter(row[self._state_at :]))

    def write(self, number: int, state: Any) -> bool:
        """Give an entry a state. False, and the entry has moved, if the layout does not hold that."""
        held: list[Any] = []
        packed = words.pack(self.layout.state, state, held)
        if packed is None:
            self.mark_moved(number)
            return False
        self.heap.adopt(held)
        row = self._rows[number]
        row[0] &= ~MOVED
        row[self._state_at :] = packed
        return True

    def mark_moved(self, number: int) -> None:
        self._rows[number, 0] |= MOVED

    def columns(self, has_moved: bool) -> list[Column]:
        """The (key, state) rows of the entries that have not moved, if any `has_moved`."""
        buffers = self._reader = self._reader or OutputBuffers(self._frame(self.layout, sinks.Columns()))
        frame = buffers.frame
        self.lend(frame)
        frame.borrow_from(buffers)
        most = max(1, min(BATCH_ROWS, 2 * BATCH_BYTES * self.count // (self.heap.nbytes + 1)))
        columns = []
        for start in range(0, self.count, most):
            stop = min(start + most, self.count)
            buffers.begin(stop - start)
            frame.run(start, stop)
            column = buffers.finish(None, 0)
            columns.append(select(column, self._rows[start:stop, 0] & MOVED == 0) if has_moved else column)
        return [column for column in columns if column.length]

    def insert(self, pairs: Column) -> bool:
        """Add (key, state) rows whose keys are all new. False, with none added, if no kernel can."""
        program = self._no_steps.program(pairs.shape, sinks.Keyed(self.layout), (None, _first))
        if isinstance(program, Refusal) or program.kernel.sink_plan.table != self.layout:
            return False
        frame, row = KernelFrame(program, self._host), 0
        frame.attach(pairs)
        self.lend(frame)
        while row < pairs.length:
            row, emitted = frame.run(row, pairs.length)
            assert emitted is None, "an entry's key and state fit a layout that holds their own"
        self.take_back(frame)
        frame.attach(None)
        return True

    def validate(self) -> None:
        """Each entry is in the index once, and a search for its key finds it."""
        count = self.count
        assert count <= len(self._rows) <= len(self._index)
        assert np.array_equal(np.sort(self._index[self._index > 0]), np.arange(1, count + 1))
        # A search is slow from here, so only some keys are tried.
        for number in range(0, count, count // 16 + 1):
            assert (
                self.locate(self._rows[number, KEY_AT : KEY_AT + words.count(self.layout.key)].tolist())
                == number
            )

    def _frame(self, source: Any, sink: sinks.Sink) -> KernelFrame:
        program = self._no_steps.program(source, sink)
        assert not isinstance(program, Refusal), program
        return KernelFrame(program, self._host)


def _first(state: Any, _: Any) -> Any:
    return state
