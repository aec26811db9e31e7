"""The sets and dicts that a kernel makes. `colspark_kernels.containers` describes their memory."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass

from colspark.compiler.emit import keys, lasting, reuse
from colspark.compiler.emit.column_reads import ColumnHashed, ColumnList
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.iteration import Cursor, for_each
from colspark.compiler.emit.sequences import admitted
from colspark.compiler.ir.builder import Diverged
from colspark.compiler.ir.graph import Block
from colspark.compiler.ir.operands import Operand
from colspark.compiler.model.values import (
    HashedType,
    MadeType,
    Record,
    RecordType,
    Type,
    Value,
    kinds_of,
    leaves_of,
    none,
)
from colspark_kernels import containers
from colspark_kernels.containers import (
    CELLS,
    CELLS_PER_ENTRY,
    DEAD,
    ENTRIES,
    HEADER_BYTES,
    INDEX_BYTES_PER_ENTRY,
    IS_POSITIVE,
    REMOVALS,
    REMOVED,
    ROOM,
    SHIFT,
    USED,
)

# Clearing the index of so many entries costs less than moving to more room once.
FIRST_ROOM = 16
# The items that a table is made from may be mostly repeats, so it starts with no more room than this.
MOST_FIRST_ROOM = 256
# Up to this many entries a table's room grows fourfold, and from there it doubles.
SMALL_ENTRIES = 1024


@dataclass(frozen=True)
class ScratchHashed(HashedType, MadeType):
    """Its one part is the address of a header."""

    site: Hashable
    cls: type
    factory: Hashable = None
    kinds = ("i64",)

    @property
    def item_sites(self) -> tuple[Hashable, Hashable]:
        return (self.site, "keys"), (self.site, "values")

    def item_type(self, out: Emitter) -> Type | None:
        key, value = map(out.knowledge.types.get, self.item_sites)
        return key if not self.is_dict else value and key and RecordType((key, value))

    def length(self, out: Emitter, value: Value) -> Operand:
        table = HashTable(out, value)
        return out.op("sub", table.word(USED), table.word(DEAD))

    def each(self, out: Emitter, value: Value, body: Callable[[Value], object]) -> None:
        for_each(out, items_in(out, value), body)


def new_hashed(
    out: Emitter, cls: type, factory: Hashable = None, expected: Operand = FIRST_ROOM, site: Hashable = None
) -> Value:
    """An empty set or dict, which is about to be given `expected` items."""
    own = ScratchHashed(out.container_site(site), cls, factory)
    if lasting.lasts(out, own) and expected == FIRST_ROOM:
        # One may be made for each row and dropped, and its memory never reused.
        expected = 0
    room = _room_for(out, out.intrinsic("smin", "i64", expected, MOST_FIRST_ROOM))
    header = lasting.allocate(out, own, out.add(HashTable(out, Value(own)).bytes_for(room), HEADER_BYTES))
    out.run(containers.give_room, header, out.add(header, HEADER_BYTES), room)
    for at in REMOVALS, IS_POSITIVE:
        out.store("i64", out.add(header, at), 0)
    return reuse.fresh(out, own, header)


def _room_for(out: Emitter, count: Operand) -> Operand:
    """`count` rounded up to a power of two, and at least two."""
    last = out.add(out.intrinsic("smax", "i64", count, 2), -1)
    return out.op("shl", 1, out.op("sub", 64, out.intrinsic("ctlz", "i64", last)))


class HashTable:
    """Writes the code for one `ScratchHashed`. An entry's address holds until the next key is added."""

    def __init__(self, out: Emitter, value: Value) -> None:
        self.out, self.value = out, value
        self.type: ScratchHashed = value.type
        out.accesses.append((self.type.site, False))

    @property
    def key_type(self) -> Type | None:
        return self.out.knowledge.types.get(self.type.item_sites[0])

    @property
    def value_type(self) -> Type | None:
        return self.out.knowledge.types.get(self.type.item_sites[1])

    @property
    def _value_at(self) -> int:
        return 8 * (1 + len(kinds_of(self.key_type)) + keys.summary_words(self.key_type))

    @property
    def _stride(self) -> int:
        return self._value_at + 8 * len(kinds_of(self.value_type))

    def bytes_for(self, room: Operand) -> Operand:
        return self.out.op("mul", room, INDEX_BYTES_PER_ENTRY + self._stride)

    def word(self, at: int) -> Operand:
        return self.out.load("i64", self.out.add(self.value.word, at))

    def set_word(self, at: int, word: Operand) -> None:
        self.out.store("i64", self.out.add(self.value.word, at), word)

    # Entries

    def entry(self, number: Operand) -> Operand:
        return self.out.offset(self.word(ENTRIES), number, self._stride)

    def key_at(self, entry: Operand) -> Value:
        out = self.out
        if self.key_type is None:
            raise out.step_aside()
        key = keys.Key.load(out, out.add(entry, 8), self.key_type, out.load("i64", entry))
        return lasting.loaded(out, self.type, keys.remember(out, key).value)

    def value_at(self, entry: Operand) -> Value:
        if self.value_type is None:
            raise self.out.step_aside()
        value = self.out.load_value(self.out.add(entry, self._value_at), self.value_type)
        return lasting.loaded(self.out, self.type, value)

    def item_at(self, entry: Operand) -> Value:
        return Record([self.key_at(entry), self.value_at(entry)]) if self.type.is_dict else self.key_at(entry)

    def set_value(self, entry: Operand, value: Value) -> None:
        self._store_value(entry, self._admit(value))

    def _admit(self, value: Value) -> Value:
        return lasting.stored(
            self.out, self.type, admitted(self.out, self.type.item_sites[1], value, "`dict`")
        )

    def _store_value(self, entry: Operand, value: Value) -> None:
        self.out.store_value(self.out.add(entry, self._value_at), value)

    # Searching

    def find(self, key: Value, found: Callable[[Operand], Value], absent: Callable[[], Value]) -> Value:
        """The key is of the keys' type. `found` is given its entry."""
        return self._search(keys.prepare(self.out, key), found, lambda _: absent())

    def admit_key(self, key: Value) -> Value:
        """The key in the type of the keys, which widens to hold it."""
        keys.check_key(key.type)
        return admitted(self.out, self.type.item_sites[0], _with_tables(self.out, key), f"`{self.type.name}`")

    def find_or_add(
        self, key: Value, found: Callable[[Operand], Value], first: Callable[[], Value] = none
    ) -> Value:
        """What `found` gives for the key's entry; or else the value, from `first`, that a new key gets."""
        out = self.out
        prepared = keys.prepare(out, self.admit_key(key))
        used = self.word(USED)
        with out.when(out.compare("eq", used, self.word(ROOM)), is_rare=True):
            self._grow()

        def add(cell: Operand) -> Value:
            value = first()
            stored, kept = (
                self._admit(value) if self.type.is_dict else value,
                lasting.stored(out, self.type, prepared.value),
            )
            entry, count = self.entry(number := self.word(USED)), out.add(number, 1)
            out.store("i64", entry, out.op("and", prepared.hash, ~REMOVED))
            prepared.store(out, out.add(entry, 8), kept)
            self._store_value(entry, stored)
            out.store("i32", cell, out.from_word("i32", count))
            self.set_word(USED, count)
            return value

        return self._search(prepared, found, add)

    def add(self, member: Value) -> None:
        self.find_or_add(member, lambda _: none())

    def put(self, key: Value, value: Value) -> None:
        def replace(entry: Operand) -> Value:
            self.set_value(entry, value)
            return value

        self.find_or_add(key, replace, lambda: value)

    def _search(
        self, key: keys.Key, found: Callable[[Operand], Value], absent: Callable[[Operand], Value]
    ) -> Value:
        out, hit = self.out, self.out.graph.new_block()
        hash, cells = out.op("and", key.hash, ~REMOVED), self.word(CELLS)
        place = out.variable(out.op("lshr", hash, self.word(SHIFT)))
        with out.loop() as empty:
            cell = out.offset(cells, out.get(place), 4)
            number = out.to_word("i32", out.load("i32", cell))
            out.jump_if(out.compare("eq", number, 0), empty)
            entry = self.entry(out.add(number, -1))
            with out.when(out.compare("eq", out.load("i64", entry), hash)):
                out.jump_unless(out.negate(key.equals_stored(out, out.add(entry, 8))), hit)
            last = out.add(out.op("mul", self.word(ROOM), CELLS_PER_ENTRY), -1)
            out.set(place, out.op("and", out.add(out.get(place), 1), last))
        arrivals = []
        for out.block, address, arm in ((out.block, cell, absent), (hit, entry, found)):  # noqa: B020
            with suppress(Diverged):
                value = arm(address)
                arrivals.append((out.block, [value]))
        return out.meet(arrivals)[0]

    # The whole

    def _grow(self) -> None:
        """Move the live entries to new memory that has room for more."""
        out = self.out
        live = self.type.length(out, self.value)
        spare = out.select(out.compare("slt", live, SMALL_ENTRIES), out.op("mul", live, 2), 0)
        # The dead entries are moved too, before they are dropped.
        least = out.intrinsic("smax", "i64", out.add(out.op("mul", live, 2), spare), self.word(USED))
        room = _room_for(out, least)
        memory = lasting.allocate(out, self.type, self.bytes_for(room))
        out.run(containers.move_entries, self.value.word, self._stride, memory, room)

    def remove(self, entry: Operand) -> None:
        out = self.out
        out.store("i64", entry, out.op("or", out.load("i64", entry), REMOVED))
        for at in DEAD, REMOVALS:
            self.set_word(at, out.add(self.word(at), 1))
        out.run(containers.forget_last, self.value.word, self._stride)

    def keep(self, test: Callable[[Operand], Operand]) -> None:
        """Remove the entries that fail the test."""
        out, position = self.out, self.out.variable(0)
        with out.loop() as done:
            out.jump_if(out.compare("sge", out.get(position), self.word(USED)), done)
            entry = self.entry(out.increase(position))
            with out.when(out.negate(self._is_removed(entry))), out.when(out.negate(test(entry))):
                self.remove(entry)

    def _is_removed(self, entry: Operand) -> Operand:
        return self.out.compare("ne", self.out.op("and", self.out.load("i64", entry), REMOVED), 0)

    def last_entry(self) -> Operand:
        """The table must not be empty. Its last entry is never a removed one."""
        return self.entry(self.out.add(self.word(USED), -1))

    def clear(self) -> None:
        out = self.out
        # It starts again in the memory that it has, with no more room than is quick to clear.
        room = out.intrinsic("smin", "i64", self.word(ROOM), MOST_FIRST_ROOM)
        out.run(containers.give_room, self.value.word, self.word(CELLS), room)
        self.set_word(REMOVALS, out.add(self.word(REMOVALS), 1))

    def cursor(self, read: Callable[[Operand], Value]) -> Cursor:
        """Over what `read` gives for each entry. If keys come or go meanwhile, the row steps aside."""
        out = self.out
        used, removals, position = self.word(USED), self.word(REMOVALS), out.variable(0)

        def advance(done: Block) -> Value:
            out.accesses.append((self.type.site, False))
            changes = out.op(
                "or", out.op("xor", self.word(USED), used), out.op("xor", self.word(REMOVALS), removals)
            )
            out.step_aside_if(out.compare("ne", changes, 0))
            with out.loop() as live:
                out.jump_if(out.compare("sge", out.get(position), used), done)
                entry = self.entry(out.increase(position))
                out.jump_unless(self._is_removed(entry), live)
            return read(entry)

        cursor = Cursor(advance)
        cursor.loops = out.loops
        return cursor


def holds_sets(key: Type) -> bool:
    return any(isinstance(leaf, HashedType) for leaf in leaves_of(key))


def _with_tables(out: Emitter, key: Value) -> Value:
    """The key with its frozen sets in scratch memory, where those of all keys can have one type."""
    if isinstance(key, Record) and holds_sets(key.type):
        return key.with_items([_with_tables(out, item) for item in key.items])
    if not isinstance(key.type, ColumnHashed):
        return key
    table = HashTable(out, new_hashed(out, frozenset, expected=key.type.length(out, key)))
    key.type.each(out, key, table.add)
    return table.value


def items_in(out: Emitter, value: Value) -> Value:
    """Something to iterate over, for the members of a set or the (key, value) tuples of a dict."""
    if isinstance(value, Record):
        return Record(value.items)
    if isinstance(value.type, ColumnHashed):
        return Value(ColumnList(value.type.place, "view"), value.parts)
    table = HashTable(out, value)
    return table.cursor(table.item_at)
