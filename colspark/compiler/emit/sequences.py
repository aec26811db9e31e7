"""The lists that a kernel makes: in scratch memory, or in registers while their length is fixed."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from colspark.compiler.emit import lasting, lengths, new_containers, reuse
from colspark.compiler.emit.column_reads import ColumnList, own_row_part
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.merging import LISTS_CHANGE
from colspark.compiler.ir.operands import Operand
from colspark.compiler.model import slots
from colspark.compiler.model.values import (
    LOST,
    CompileTimeType,
    MadeType,
    Record,
    SequenceType,
    Type,
    Value,
    describe,
    kinds_of,
    leaves_of,
)
from colspark.compiler.refusals import Unsupported
from colspark_kernels.memory import copy_bytes

# The note that a list changes, and that one has been copied where CPython would share it.
CHANGES_LIST, COPIES_LIST = "changes a list", "copies a list"
FIRST_ROOM = 16
# Learned when it changes a list that is a record in its input.
LIST_RECORDS_CHANGE = "the input's lists of a fixed length change"
# A list's header is three words: the address of its items, their number, and the room for them.
_ITEMS, _LENGTH, _ROOM, _HEADER_BYTES = 0, 8, 16, 24


@dataclass(frozen=True)
class ScratchList(SequenceType, MadeType):
    """Its one part is the address of a header."""

    site: Hashable
    kind: str = "list"
    kinds = ("i64",)

    def item_type(self, out: Emitter) -> Type | None:
        return out.knowledge.types.get(self.site)

    def stride(self, out: Emitter) -> int:
        return 8 * len(kinds_of(self.item_type(out)))

    def length(self, out: Emitter, value: Value) -> Operand:
        out.accesses.append((self.site, False))
        return out.load("i64", out.add(value.word, _LENGTH))

    def address(self, out: Emitter, value: Value, index: Operand = 0) -> Operand:
        return out.offset(out.load("i64", value.word), index, self.stride(out))

    def item(self, out: Emitter, value: Value, index: Operand) -> Value:
        if (type := self.item_type(out)) is None:
            raise out.step_aside()
        return lasting.loaded(out, self, out.load_value(self.address(out, value, index), type))

    def admit(self, out: Emitter, item: Value) -> Value:
        """The item in the type of this list's items, which widens to hold it."""
        return lasting.stored(out, self, admitted(out, self.site, item, "list"))

    def set_item(self, out: Emitter, value: Value, index: Operand, item: Value) -> None:
        item = self.admit(out, item)
        out.store_value(self.address(out, value, index), item)

    def set_length(self, out: Emitter, value: Value, length: Operand) -> None:
        out.store("i64", out.add(value.word, _LENGTH), length)

    def trim(self, out: Emitter, value: Value) -> None:
        """Give back its spare room, if that is the latest scratch memory. Rows in a backlog keep theirs."""
        length, room = self.length(out, value), out.load("i64", out.add(value.word, _ROOM))
        used, end = self.address(out, value, length), self.address(out, value, room)
        base, top = (out.get(out.shared(word)) for word in (slots.SCRATCH.base, slots.SCRATCH.top))
        with out.when(out.both(out.compare("eq", end, top), out.compare("sge", used, base))):
            out.store("i64", out.add(value.word, _ROOM), length)
            out.release(used)

    def drop_first(self, out: Emitter, value: Value) -> None:
        """For a list that is not empty. Its start moves on, and no item moves."""
        for at, change in ((_ITEMS, self.stride(out)), (_LENGTH, -1), (_ROOM, -1)):
            out.store(
                "i64", out.add(value.word, at), out.add(out.load("i64", out.add(value.word, at)), change)
            )

    def append(self, out: Emitter, value: Value, item: Value) -> None:
        item = self.admit(out, item)
        length, stride = self.length(out, value), self.stride(out)
        with out.when(out.compare("eq", length, out.load("i64", out.add(value.word, _ROOM))), is_rare=True):
            room = out.add(out.op("mul", length, 2), 4)
            items = lasting.allocate(out, self, out.op("mul", room, stride))
            out.run(copy_bytes, items, out.load("i64", value.word), out.op("mul", length, stride))
            out.store("i64", value.word, items)
            out.store("i64", out.add(value.word, _ROOM), room)
        out.store_value(self.address(out, value, length), item)
        self.set_length(out, value, out.add(length, 1))


def admitted(out: Emitter, site: Hashable, item: Value, container: str) -> Value:
    """The item in the type that is known by `site`, which widens to hold it."""
    new_containers.hold(out, site, item)
    type = out.widen_items(site, item.type)
    if LOST in leaves_of(type) or isinstance(item.type, CompileTimeType):
        raise Unsupported(
            f"a {container} of {describe(item.type)}", "one of numbers, text, dates or containers does"
        )
    return out.convert(item, type)


def new_list(out: Emitter, room: Operand = FIRST_ROOM, kind: str = "list", site: Hashable = None) -> Value:
    """An empty list."""
    own = ScratchList(out.container_site(site), kind)
    if lasting.lasts(out, own) and room == FIRST_ROOM:
        # One may be made for each row and dropped, as in `setdefault(key, [])`, and its memory never reused.
        room = 0
    header = lasting.allocate(out, own, out.add(out.op("mul", room, own.stride(out)), _HEADER_BYTES))
    return _headed(out, own, header, out.add(header, _HEADER_BYTES), 0, room)


def list_at(out: Emitter, item_type: Type, items: Operand, length: Operand) -> Value:
    """A list of items that a routine wrote to scratch memory, as the consecutive words of their parts."""
    own = ScratchList(out.container_site())
    header = lasting.allocate(out, own, _HEADER_BYTES)
    if out.knowledge.types.setdefault(own.site, item_type) == item_type and not lasting.lasts(out, own):
        return _headed(out, own, header, items, length, length)
    # It outlasts scratch memory, or something else is put into it later, so that its items are wider.
    result = _headed(out, own, header, 0, 0, 0)
    with out.count(0, length) as index:
        item = out.load_value(out.offset(items, index, 8 * len(kinds_of(item_type))), item_type)
        own.append(out, result, item)
    return result


def _headed(out: Emitter, own: ScratchList, header: Operand, *words: Operand) -> Value:
    for at, word in zip((_ITEMS, _LENGTH, _ROOM), words, strict=True):
        out.store("i64", out.add(header, at), word)
    return reuse.fresh(out, own, header)


def list_of(out: Emitter, items: Sequence[Value]) -> Value:
    """A new list of these items."""
    site = out.site()
    if LISTS_CHANGE not in out.knowledge.facts and (site, "grows") not in out.knowledge.facts:
        return new_containers.made(out, FixedList(items, site))
    result = new_list(out, len(items) or FIRST_ROOM)
    for item in items:
        result.type.append(out, result, item)
    return result


class FixedList(Record):
    """A list such as `[a, b]`, whose length has not changed since it was made."""

    __slots__ = ("site",)

    def __init__(self, items: Sequence[Value], site: Hashable) -> None:
        super().__init__(items, "list")
        self.site = site


def changeable(out: Emitter, value: Value) -> ScratchList:
    """The type of a list that the user's code is about to change in place."""
    note_list_use(out, CHANGES_LIST)
    lengths.expect(out, value, lambda: None)
    own = growable(out, value)
    out.accesses.append((own.site, True))
    return own


def note_list_use(out: Emitter, note: str) -> None:
    out.notes.add(note)
    if {CHANGES_LIST, COPIES_LIST} <= out.notes:
        raise Unsupported(
            "changing lists and putting one in a `dict` from `json.loads`", "putting in a comprehension does"
        )


def growable(out: Emitter, value: Value) -> ScratchList:
    if isinstance(value.type, ScratchList):
        return value.type
    if LISTS_CHANGE in out.knowledge.facts:
        if isinstance(value.type, ColumnList):
            own_row_part(out, value.type.place)
        if isinstance(value, Record) and LIST_RECORDS_CHANGE not in out.knowledge.facts:
            raise out.relearn(LIST_RECORDS_CHANGE)
        raise out.refuse_change(
            "changing a list that the function did not make", "changing a copy, from `list(...)`, does"
        )
    if isinstance(value, FixedList) and not value.items:
        # An empty display has no other use, and is how comprehensions begin; other lists can stay fixed.
        raise out.relearn((value.site, "grows"))
    raise out.relearn(LISTS_CHANGE)
