"""A hash table in the executor's memory: entries in the order of their arrival, and an index over them.

An entry is a row of words: the key's hash, the key, and the key's state. The hash's lowest bit is set when
the state has left its shape and lives in Python. The index is open addressing over 32-bit entry numbers that
count from one, at the slot that the hash's upper bits name.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from colspark.columns.shapes import Shape
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.keys import SHORT_BYTES, Key, strings_in, summary_words
from colspark.compiler.ir.graph import Block
from colspark.compiler.ir.operands import Operand
from colspark.compiler.model import slots, words
from colspark.compiler.model.frame import Request
from colspark.compiler.model.values import Value, type_of
from colspark.compiler.stage.keeping import keep
from colspark_kernels.memory import CACHE_LINE, prefetch

MOVED = 1
KEY_AT = 1
# A row's index cell is fetched this many rows before its turn, its entry half as many, and so on.
LOOKAHEAD = 32


@dataclass(frozen=True)
class TableLayout:
    key: Shape
    state: Shape

    @cached_property
    def state_at(self) -> int:
        return KEY_AT + words.count(self.key) + summary_words(type_of(self.key))

    @cached_property
    def width(self) -> int:
        return self.state_at + words.count(self.state)


@dataclass(frozen=True)
class Backlog:
    """Rows that wait to be folded, laid out as entries are, each with its value in place of a state.

    With the hashes of the rows to come at hand, a table that has outgrown the cache can be fetched ahead.
    """

    layout: TableLayout
    # Whether several of the rows may come from one input row.
    expands: bool


def read_backlog(out: Emitter, backlog: Backlog, table: KeyedTableWriter, row: Operand) -> tuple[Key, Value]:
    layout = backlog.layout

    def address(ahead: int) -> Operand:
        return out.offset(out.argument(slots.BACKLOG), out.add(row, ahead), 8 * layout.width)

    # The hashes after the last row are stale or zero, which does no harm.
    out.run(prefetch, table.home(out.load("i64", address(LOOKAHEAD))))
    table.fetch_entry(out.load("i64", address(LOOKAHEAD // 2)))
    table.fetch_long_strings(out.load("i64", address(LOOKAHEAD // 4)), out.add(address(0), 8 * KEY_AT))
    key = Key.load(out, out.add(address(0), 8 * KEY_AT), type_of(layout.key), out.load("i64", address(0)))
    return key, out.load_value(out.add(address(0), 8 * layout.state_at), type_of(layout.state))


class KeyedTableWriter:
    def __init__(self, out: Emitter, layout: TableLayout) -> None:
        self.out = out
        self.layout = layout
        self.variables = [out.shared(slot) for slot in slots.TABLE]
        self.entries, self.count, self.room, self.index, self.shift, self.mask = self.variables

    def entry(self, number: Operand) -> Operand:
        return self.out.offset(self.out.get(self.entries), number, 8 * self.layout.width)

    def home(self, hash: Operand) -> Operand:
        """The address of the first index cell that a key may be in."""
        return self.out.offset(
            self.out.get(self.index), self.out.op("lshr", hash, self.out.get(self.shift)), 4
        )

    def fetch_entry(self, hash: Operand) -> None:
        """Prefetch the entry that a key's first index cell names."""
        out, size = self.out, 8 * self.layout.width
        entry = self.entry(out.add(self._first_number(hash), -1))
        for at in (*range(0, size - 1, CACHE_LINE), size - 1):
            out.run(prefetch, out.add(entry, at))

    def fetch_long_strings(self, hash: Operand, other_key: Operand) -> None:
        """Prefetch that entry's bytes, if another key suggests that its words will not settle a match."""
        out, type = self.out, type_of(self.layout.key)
        for i, other in enumerate(strings_in(out.load_value(other_key, type))):
            with out.when(out.compare("sgt", other.parts[1], SHORT_BYTES)):
                number = self._first_number(hash)
                with out.when(out.compare("ne", number, 0)):
                    address, length = strings_in(self.key(self.entry(out.add(number, -1))))[i].parts
                    out.run(prefetch, address)
                    out.run(prefetch, out.add(out.add(address, length), -1))

    def _first_number(self, hash: Operand) -> Operand:
        return self.out.to_word("i32", self.out.load("i32", self.home(hash)))

    def key(self, entry: Operand) -> Value:
        return self.out.load_value(self.out.add(entry, 8 * KEY_AT), type_of(self.layout.key))

    def state(self, entry: Operand) -> Value:
        return self.out.load_value(self.out.add(entry, 8 * self.layout.state_at), type_of(self.layout.state))

    def set_state(self, entry: Operand, state: Value) -> None:
        self.out.store_value(self.out.add(entry, 8 * self.layout.state_at), state)

    def make_room(self) -> None:
        """Be sure of room for one more entry. The executor gives an empty index, which is filled here."""
        out = self.out
        with out.when(out.compare("eq", out.get(self.count), out.get(self.room)), is_rare=True):
            out.ask(Request.GROW_TABLE, 0, self.variables)
            with out.count(0, out.get(self.count)) as number:
                cell = self._search(out.load("i64", self.entry(number)), lambda _: None)
                out.store("i32", cell, out.from_word("i32", out.add(number, 1)))

    def find(self, key: Key) -> tuple[Block, Operand, Operand]:
        """Search, and go on where the key is missing. Gives the unfinished block where it is found instead,
        the address of its entry there, and the index cell for `insert` here."""
        out = self.out
        found = out.graph.new_block()
        entries = []

        def compare(number: Operand) -> None:
            entries.append(self.entry(out.add(number, -1)))
            out.jump_unless(out.negate(key.equals_stored(out, out.add(entries[0], 8 * KEY_AT))), found)

        cell = self._search(key.hash, compare)
        return found, entries[0], cell

    def _search(self, hash: Operand, visit: Callable[[Operand], None]) -> Operand:
        out = self.out
        slot = out.variable(out.op("lshr", hash, out.get(self.shift)))
        with out.loop() as empty:
            cell = out.offset(out.get(self.index), out.get(slot), 4)
            number = out.to_word("i32", out.load("i32", cell))
            out.jump_if(out.compare("eq", number, 0), empty)
            visit(number)
            out.set(slot, out.op("and", out.add(out.get(slot), 1), out.get(self.mask)))
        return cell

    def insert(self, key: Key, cell: Operand, flags: int = 0) -> Operand:
        """A new entry, whose state is yet to be set."""
        out = self.out
        kept = keep(out, key.value)
        number = out.increase(self.count)
        entry = self.entry(number)
        out.store("i64", entry, out.op("or", out.op("and", key.hash, ~MOVED), flags))
        key.store(out, out.add(entry, 8 * KEY_AT), kept)
        out.store("i32", cell, out.from_word("i32", out.add(number, 1)))
        return entry
