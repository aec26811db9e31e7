"""The state of each key of a fold."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from colspark.columns.column import Chunk
from colspark.columns.shapes import INT
from colspark.compiler.model import words
from colspark.compiler.stage.tables import TableLayout
from colspark.core.failed_rows import blame
from colspark.core.pairs import plain_pairs
from colspark.keys.equality import APART, StrangeKey, equal_key
from colspark.keys.nan import holds_nan
from colspark.runtime.arena import Arena
from colspark.runtime.host import Host
from colspark.runtime.long_totals import fresh_start
from colspark.runtime.rows import Rows, footprint
from colspark.runtime.steps import FusedSteps
from colspark.runtime.table.entries import Entries

# A table of up to this many objects moves into entries when a batch that compiles arrives.
MAX_PROMOTED_KEYS = 4096
# States that keep being replaced, such as strings, leave their old bytes in the heap. It is compacted once it
# has grown fourfold, and past this much or an eighth of the host's memory.
MIN_COMPACTED_BYTES = 16 << 20

Function = Callable[..., Any]


class KeyedTable:
    """A key's state is words in its entry, where kernels fold it, or else an object in a dict.

    - Until it `uses_entries` there are none, and it is a plain dict.
    - From then on every key that an entry could hold has one, so that no kernel adds it again. The entry is
      marked as moved if the state is an object, and a kernel that meets it steps aside.
    - Only a key in `_carried` has both: a total past 64 bits, and in its entry what has come since.

    A new kind of state needs a layout that holds it. What its words point to belongs in `Entries.heap`, which
    `nbytes` counts, and which `compact` rebuilds by writing the entries to columns and reading them back.
    """

    def __init__(self, merges: Sequence[Function], no_steps: FusedSteps, host: Host) -> None:
        """`merges` are all the functions that will change its states."""
        self.entries: Entries | None = None
        self.uses_entries = False
        # Whether kernels have been tried in vain since the last drain.
        self._stays_a_dict = False
        self._objects: dict[Any, Any] = {}
        # The number of each such key's entry.
        self._carried: dict[Any, int] = {}
        # How many of the objects' keys have an entry.
        self._doubled = 0
        self._merges, self._no_steps, self._host = merges, no_steps, host
        self._live_heap_bytes = 0

    def __len__(self) -> int:
        return len(self._objects) - self._doubled + (self.entries.count if self.entries else 0)

    @property
    def nbytes(self) -> int:
        return (footprint(self._objects) if self._objects else 0) + (
            self.entries.nbytes if self.entries else 0
        )

    @property
    def can_use_entries(self) -> bool:
        return self.uses_entries or not (self._stays_a_dict or len(self._objects) > MAX_PROMOTED_KEYS)

    def use_entries(self, layout: TableLayout) -> None:
        """Move the keys to entries of this layout, which holds any that they are in."""
        if not (self.uses_entries and self.entries and self.entries.layout == layout):
            self._rebuild(layout)

    def become_a_dict(self, for_good: bool) -> None:
        if self.uses_entries:
            self._objects, self.uses_entries = dict(Rows(self._take_entries(False))) | self._objects, False
        self._stays_a_dict |= for_good

    def compact(self) -> None:
        """Free the heap of dead states, if it may hold many."""
        least = min(MIN_COMPACTED_BYTES, self._host.memory // 8)
        if self.entries and self.entries.heap.nbytes > max(least, 4 * self._live_heap_bytes):
            self._rebuild(self.entries.layout)

    def add(self, rows: Iterable[Any], create: Function | None, merge: Function) -> None:
        """Fold (key, value) rows in CPython."""
        pairs = plain_pairs(rows)
        for key, value in pairs if self.uses_entries else ():
            try:
                self._add_beside_entries(key, value, create, merge)
            except StrangeKey:
                self.become_a_dict(for_good=True)
                pairs = itertools.chain([(key, value)], pairs)
                break
            except Exception as error:
                blame(error, (key, value))
                raise
        objects = self._objects
        for key, value in pairs:
            try:
                if key in objects:
                    objects[key] = merge(objects[key], value)
                else:
                    objects[key] = value if create is None else create(value)
            except Exception as error:
                blame(error, (key, value))
                raise

    def drain(self, keeps_room: bool = False) -> list[Chunk]:
        """The (key, state) rows, leaving the table empty. One that will be filled again `keeps_room`."""
        chunks = self._take_entries(keeps_room)
        if self._objects:
            chunks += Rows(rows=self._objects.items()).chunks()
        self._objects, self._stays_a_dict, self._live_heap_bytes = {}, False, 0
        return chunks

    def validate(self) -> None:
        """Check what the class promises."""
        if self.entries is None or not self.uses_entries:
            assert not (self._carried or self._doubled or (self.entries and self.entries.count))
            return
        entries, count = self.entries, self.entries.count
        entries.validate()
        numbers = {key: entries.locate(found[0]) for key in self._objects if (found := self._entry_key(key))}
        assert entries.count == count, "an object's key lacks its entry"
        assert len(numbers) == len({*numbers.values()}) == self._doubled
        assert self._carried.items() <= numbers.items()
        moved = {number for key, number in numbers.items() if key not in self._carried}
        assert moved == {*filter(entries.has_moved, range(count))}

    def _add_beside_entries(self, key: Any, value: Any, create: Function | None, merge: Function) -> None:
        entries, objects = self.entries, self._objects
        assert entries is not None
        if key in self._carried:
            number = self._carried[key]
            self._settle(key)
        elif key in objects or (found := self._entry_key(key)) is None:
            objects[key] = (
                merge(objects[key], value) if key in objects else create(value) if create else value
            )
            return
        elif entries.has_moved(number := entries.locate(found[0])):
            objects[key] = value if create is None else create(value)
            self._doubled += 1
            # An entry would give the key back as 1, where it first came as 1.0.
            if found[1]:
                self._move_in(key, number)
            return
        else:
            key, state = entries.read(number)
            objects[key] = state
            self._doubled += 1
        objects[key] = merge(objects[key], value)
        self._move_in(key, number)

    def _entry_key(self, key: Any) -> tuple[list[int], bool, list[Any]] | None:
        """The words of an equal key that entries hold, whether it is the very same, and their memory."""
        assert self.entries is not None
        shape, held = self.entries.layout.key, list[Any]()
        if not holds_nan(key) and (packed := words.pack(shape, key, held)) is not None:
            return packed, True, held
        equal = equal_key(shape, key)
        packed = None if equal is APART else words.pack(shape, equal, held)
        return None if packed is None else (packed, False, held)

    def _move_in(self, key: Any, number: int) -> None:
        """Put a key's object in its entry, as far as that holds it."""
        assert self.entries is not None
        state = self._objects[key]
        if self.entries.write(number, state):
            del self._objects[key]
            self._doubled -= 1
        elif self.entries.layout.state == INT:
            start, *others = {fresh_start(merge, state) for merge in self._merges}
            if start is not None and not others:
                self.entries.write(number, start)
                self._carried[key] = number

    def _settle(self, key: Any) -> None:
        """Make a carried key's object its whole state."""
        assert self.entries is not None
        number = self._carried.pop(key)
        self._objects[key] = self._merges[0](self._objects[key], self.entries.read(number)[1])
        self.entries.mark_moved(number)

    def _take_entries(self, keeps_room: bool) -> list[Chunk]:
        """Empty the entries, and give the rows of those whose state is not an object."""
        if self.entries is None:
            return []
        for key in list(self._carried):
            self._settle(key)
        columns = self.entries.columns(has_moved=self._doubled > 0) if self.entries.count else []
        self.entries.clear(keeps_room)
        self._doubled = 0
        return [*columns]

    def _rebuild(self, layout: TableLayout) -> None:
        """The keys all differ, so no function is called."""
        is_same = self.entries is not None and self.entries.layout == layout
        columns, objects = self._take_entries(keeps_room=is_same), self._objects
        entries = self.entries if self.entries and is_same else Entries(layout, self._no_steps, self._host)
        self.entries, self._objects, self.uses_entries = entries, {}, True
        most_bytes, entries.most_bytes, entries.heap = entries.most_bytes, math.inf, Arena()
        left = [column for column in columns if not entries.insert(column)]  # type: ignore[arg-type]
        self.add(itertools.chain(Rows(left), objects.items()), None, self._merges[0])
        self._live_heap_bytes, entries.most_bytes = entries.heap.nbytes, most_bytes
