"""The memory of a kernel's hash table, and what CPython holds for the keys and states that do not fit it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from colspark import native
from colspark.columns.buffers import BATCH_ROWS, allocate
from colspark.columns.column import Chunk
from colspark.columns.encode import encode
from colspark.columns.reshape import select
from colspark.columns.shapes import INT
from colspark.compiler.model import slots, words
from colspark.compiler.model.frame import Request
from colspark.compiler.refusals import Refusal
from colspark.compiler.stage import sinks
from colspark.compiler.stage.kernel import Given
from colspark.compiler.stage.tables import KEY_AT, MOVED, TableLayout
from colspark.executor.fusion.builder import Builder
from colspark.executor.fusion.chain import Chain
from colspark.executor.fusion.long_totals import fresh_start
from colspark.executor.fusion.machine import Arena, Machine
from colspark.keys.equality import APART, equal_key
from colspark.keys.nan import holds_nan

if TYPE_CHECKING:
    from colspark.executor.state import TaskState

FIRST_ENTRIES = 256
# A probe that meets another key is a mispredicted branch, so a small index is kept very sparse. A large one
# is dearer in cache misses than in those.
SPARSE_SLOTS_PER_ENTRY, SLOTS_PER_ENTRY = 64, 4
MAX_SPARSE_SLOTS = 65536
MAX_SPARSE_ENTRIES = 4096
# A larger table is not all in a core's own cache, so fetching ahead gains more than its second pass costs.
CACHED_BYTES = 384 << 10


class TableFull(Exception):
    """One chunk gives more keys than the task has memory for. The table is of no further use."""


class NativeTable:
    def __init__(self, layout: TableLayout, no_steps: Chain, task: TaskState, merges: Sequence[Any]) -> None:
        """`merges` are all the functions that will change its states."""
        self.layout = layout
        self.most_bytes = math.inf
        self._width, self._state_at = layout.width, layout.state_at
        self._no_steps, self._task, self._merges = no_steps, task, merges
        self._locator: Machine | None = None
        self._reader: Builder | None = None
        self.clear()

    def clear(self, keeps_room: bool = False) -> None:
        """Forget the keys. Machines keep the table alive until the task ends, so its memory goes here."""
        # The entries that the kept arrays held. A reducer's next unit will have about as many.
        self._drained: int = self.count if keeps_room else 0
        if not keeps_room:
            self._entries: np.ndarray = np.zeros((0, self._width), np.int64)
            self._index: np.ndarray = np.zeros(0, np.uint32)
            self._fields = [0] * len(slots.TABLE)
            # The bytes of strings and wide vectors, past ones included.
            self.arena = Arena()
        elif self.count:
            self._index.fill(0)
        self.arena.reset()
        self.count: int = 0
        self._held: list[Any] = []
        # By entry number: the key as it first came, and the state.
        self._moved: dict[int, tuple[Any, Any]] = {}
        # By key: an entry's number, a long int to merge with its state, and what that state starts from.
        self._long: dict[Any, tuple[int, int, int]] = {}
        self._apart: dict[Any, Any] = {}
        # The machine whose frame describes the table as it is.
        self._borrower: Machine | None = None

    def __len__(self) -> int:
        return self.count + len(self._apart)

    @property
    def nbytes(self) -> int:
        """What the entries use. Arrays that are kept from before a drain do not count."""
        in_python = 200 * (len(self._moved) + len(self._long) + len(self._apart))
        return self.count * (8 * self._width + 4 * SLOTS_PER_ENTRY) * 3 // 2 + self.arena.nbytes + in_python

    @property
    def misses_cache(self) -> bool:
        """Never while there is no index, which a kernel that fetches ahead reads before it asks for room."""
        return max(self.count, self._drained) * (8 * self._width + 4 * SLOTS_PER_ENTRY) > CACHED_BYTES

    def lend(self, machine: Machine) -> None:
        if machine is self._borrower:
            return
        self._fields[1], self._borrower = self.count, machine
        for name, word in zip(slots.TABLE, self._fields, strict=True):
            machine[name] = word
        machine.lend(Request.KEEP, self.arena)
        machine.handlers[Request.GROW_TABLE] = lambda *_: self._grow(machine)
        machine.handlers[Request.KEEP] = lambda _, amount: self._grow_arena(machine, amount)

    def take_back(self, machine: Machine) -> None:
        if machine is not self._borrower:
            return
        self.count = machine[slots.TABLE.length]
        self.arena.top = machine[slots.KEPT.top] or self.arena.top

    def _grow(self, machine: Machine) -> bool:
        count = self.count = machine[slots.TABLE.length]
        if count > MAX_SPARSE_ENTRIES and self.nbytes > self.most_bytes:
            raise TableFull
        room = max(FIRST_ENTRIES, count * (4 if count < MAX_SPARSE_ENTRIES * 4 else 2))
        entries = allocate(room * self._width, np.int64).reshape(room, self._width)
        entries[:count] = self._entries[:count]
        cells = max(room * SLOTS_PER_ENTRY, min(room * SPARSE_SLOTS_PER_ENTRY, MAX_SPARSE_SLOTS))
        self._entries, self._index = entries, allocate(cells, np.uint32)
        self._index.fill(0)
        native.allow(self._entries)
        native.allow(self._index)
        addresses = native.address_of(entries), native.address_of(self._index)
        self._fields = [addresses[0], count, room, addresses[1], 65 - cells.bit_length(), cells - 1]
        for name, word in zip(slots.TABLE, self._fields, strict=True):
            machine[name] = word
        machine.pause()
        return True

    def _grow_arena(self, machine: Machine, amount: int) -> bool:
        self.arena.grow(amount)
        machine.lend(Request.KEEP, self.arena)
        machine.pause()
        return True

    def update(
        self, key: Any, value: Any, create: Callable[[Any], Any] | None, merge: Callable[..., Any]
    ) -> None:
        """Fold one row in CPython."""
        if (known := self._long.get(key)) and type(value) is int:
            # The kernel's part may be what has overflowed, and then it would at every later row.
            number, earlier, fresh = known
            earlier = merge(earlier, self._entries.item(number, self._state_at))
            self._entries[number, self._state_at] = fresh
            self._long[key] = number, merge(earlier, value), fresh
            return
        held: list[Any] = []
        packed = words.pack(self.layout.key, key, held) if not holds_nan(key) else None
        is_own = packed is not None
        if packed is None and (equal := equal_key(self.layout.key, key)) is not APART:
            packed = words.pack(self.layout.key, equal, held)
        if packed is None:
            first = self._apart.get(key, APART)
            self._apart[key] = (
                merge(first, value) if first is not APART else create(value) if create else value
            )
            return
        before = self.count
        number = self._locate(packed)
        entry = self._entries[number]
        if number in self._moved:
            key, state = self._moved[number]
            self._moved[number] = key, merge(state, value)
            return
        if number < before:
            key, state = self._take(number)
            state = merge(state, value)
        else:
            state = create(value) if create else value
        packed = None
        if is_own or number < before:
            if (start := self._fresh_start(state)) is not None:
                self._long[key] = number, state, start
            packed = words.pack(self.layout.state, state if start is None else start, self._held)
        if packed is None:
            entry[0] |= MOVED
            self._moved[number] = key, state
        else:
            entry[0] &= ~MOVED
            entry[self._state_at :] = packed

    def _take(self, number: int) -> tuple[Any, Any]:
        """The key and the whole state of an entry that has not moved, and that is about to change."""
        entry = self._entries[number].tolist()
        key = words.unpack(self.layout.key, iter(entry[KEY_AT:]))
        state = words.unpack(self.layout.state, iter(entry[self._state_at :]))
        return key, self._merges[0](self._long.pop(key)[1], state) if key in self._long else state

    def _fresh_start(self, state: Any) -> int | None:
        starts = {fresh_start(merge, state) for merge in self._merges}
        return starts.pop() if len(starts) == 1 and self.layout.state == INT else None

    def _locate(self, key: list[int]) -> int:
        if self._locator is None:
            self._locator = self._machine(Given(self.layout.key), sinks.Locate(self.layout))
        machine = self._locator
        self.lend(machine)
        machine.set_words(slots.Given, key)
        machine.run(0, 1)
        self.take_back(machine)
        return (machine[slots.ENTRY] - self._fields[0]) // (8 * self._width)

    def _machine(self, source: Any, sink: sinks.Sink) -> Machine:
        program = self._no_steps.program(source, sink)
        assert not isinstance(program, Refusal), program
        return Machine(program, self._task)

    def drain(self, keeps_room: bool = False) -> list[Chunk]:
        """The (key, state) rows, leaving the table empty."""
        chunks: list[Chunk] = []
        if self._reader is None:
            self._reader = Builder(self._machine(self.layout, sinks.Columns()))
        machine, buffers = self._reader.machine, self._reader.buffers
        self.lend(machine)
        for number, _, _ in list(self._long.values()):
            self._moved[number] = self._take(number)
            self._entries[number, 0] |= MOVED
        start = 0
        while start < self.count:
            stop = min(start + BATCH_ROWS, self.count)
            buffers.begin(stop - start)
            stop, _ = machine.run(start, stop)
            column = buffers.finish(None, 0)
            chunks.append(
                select(column, self._entries[start:stop, 0] & MOVED == 0) if self._moved else column
            )
            start = stop
        chunks += encode([*self._moved.values(), *self._apart.items()])
        self.clear(keeps_room)
        return [chunk for chunk in chunks if chunk.length]
