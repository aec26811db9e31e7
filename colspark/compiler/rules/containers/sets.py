"""Sets that a function makes. Their order is CPython's own, so nothing that would show it compiles."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from typing import Any

from colspark.columns.shapes import INT, STR
from colspark.compiler.emit import keys, sequences
from colspark.compiler.emit.dispatch import apply, truth
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.iteration import for_each
from colspark.compiler.emit.patterns import ANY, WHOLE, record
from colspark.compiler.emit.rule_table import Priority, method, rule
from colspark.compiler.ir.operands import Operand
from colspark.compiler.model.values import OwnType, Record, Value, boolean, none
from colspark.compiler.refusals import Unsupported
from colspark.compiler.rules.containers import lookups
from colspark.compiler.rules.containers.indexing import search

# The index starts with this many cells, which is a power of two, and is kept at most half full.
_FIRST_SLOTS = 32


@dataclass(frozen=True)
class ScratchSet(OwnType):
    """Its parts are a list of the distinct items, and the address of two words: their index, and its size."""

    members: sequences.ScratchList
    kinds = ("i64", "i64")
    name = "set"

    @property
    def python_class(self) -> type:
        return set


_SET = (ScratchSet, lookups.SET, record("set"))


def _members(value: Value) -> Value:
    return Value(value.type.members, value.parts[:1])


def _index(out: Emitter, value: Value) -> tuple[Operand, Operand]:
    return out.load("i64", value.parts[1]), out.load("i64", out.add(value.parts[1], 8))


def _clear_index(out: Emitter, value: Value, slots: Operand) -> None:
    cells = out.allocate(out.op("mul", slots, 4))
    with out.count(0, out.op("lshr", slots, 1)) as i:
        out.store("i64", out.offset(cells, i, 8), 0)
    out.store("i64", value.parts[1], cells)
    out.store("i64", out.add(value.parts[1], 8), slots)


@rule(set, WHOLE)
def _new(out: Emitter, source: Value | None = None, /) -> Value:
    members = sequences.new_list(out)
    result = Value(ScratchSet(members.type), [members.word, out.allocate(16)])
    _clear_index(out, result, _FIRST_SLOTS)
    if source is not None:
        for_each(out, source, lambda item: _insert(out, result, item))
    return result


@rule("set comprehension", ScratchSet, WHOLE)
def _insert(out: Emitter, value: Value, item: Value) -> Value:
    members = _members(value)
    item = members.type.admit(out, item)
    length = members.type.length(out, members)

    def enter(cell: Operand, place: Operand) -> None:
        out.store("i32", cell, out.from_word("i32", out.add(place, 1)))

    with out.when(out.compare("sge", out.add(length, length), _index(out, value)[1]), is_rare=True):
        _clear_index(out, value, out.op("mul", length, 8))
        with out.count(0, length) as i:
            hash = keys.prepare(out, members.type.item(out, members, i)).hash
            enter(search(out, hash, *_index(out, value), lambda _: None), i)

    def absent(cell: Operand) -> Value:
        enter(cell, length)
        members.type.append(out, members, item)
        return none()

    return lookups.probe(out, members, *_index(out, value), item, lambda _: none(), absent)


@method("add", ScratchSet, WHOLE)
def _add(out: Emitter, value: Value, item: Value, /) -> Value:
    out.notes.add(sequences.CHANGES_IN_PLACE)
    return _insert(out, value, item)


@rule(operator.contains, ScratchSet, ANY)
def _contains(out: Emitter, value: Value, key: Value, /) -> Value:
    members = _members(value)
    keys.check_key(key.type)
    if (type := members.type.item_type(out)) is None:
        return boolean(False)

    def look(wanted: Value) -> Value:
        cells, slots = _index(out, value)
        return lookups.probe(
            out, members, cells, slots, wanted, lambda _: boolean(True), lambda _: boolean(False)
        )

    return lookups.with_key(out, key, type, look, lambda: boolean(False))


@rule(len, ScratchSet)
def _length(out: Emitter, value: Value, /) -> Value:
    return apply(out, len, _members(value))


@rule(len, record("set"))
def _length_of_display(out: Emitter, display: Record, /) -> Value:
    return _length(out, _new(out, Record(display.items)))


@rule(operator.truth, ScratchSet)
def _truth(out: Emitter, value: Value, /) -> Value:
    return apply(out, operator.truth, _members(value))


def _define_operator(function: Any, name: str) -> None:
    @rule(function, ScratchSet, _SET, only="for two sets that the function makes, of `int` or `str`")
    @method(name, ScratchSet, _SET, only="for two sets that the function makes, of `int` or `str`")
    def write(out: Emitter, a: Value, b: Value, /) -> Any:
        if function is operator.or_:
            if not isinstance(b.type, ScratchSet):
                return NotImplemented
            result = _new(out, _members(a))
            for_each(out, _members(b), lambda item: _insert(out, result, item))
            return result
        # Of two equal items that differ, as 1 and 1.0 do, the sets' sizes decide which an intersection takes.
        types = {side.type.members.item_type(out) for side in (a, b) if isinstance(side.type, ScratchSet)}
        is_plain = types <= {None, STR} or (types <= {None, INT} and isinstance(b.type, ScratchSet))
        if function is operator.and_ and not is_plain:
            return NotImplemented
        result = _new(out)

        def sift(source: Value, other: Value) -> Value:
            def visit(item: Value) -> None:
                is_in = truth(out, apply(out, operator.contains, other, item))
                with out.when(is_in if function is operator.and_ else out.negate(is_in)):
                    _insert(out, result, item)

            for_each(out, _members(source), visit)
            return result

        if function is operator.sub or not isinstance(b.type, ScratchSet):
            return sift(a, b)
        is_smaller = out.compare("sle", _length(out, a).word, _length(out, b).word)
        return out.branch(is_smaller, lambda: sift(a, b), lambda: sift(b, a))


def _define_unordered(function: Any) -> None:
    @rule(function, ScratchSet, rest=WHOLE, priority=Priority.SPECIAL)
    def write(out: Emitter, value: Value, /, **options: Value) -> Any:
        members = _members(value)
        if "key" in options:
            raise Unsupported("ordering a `set` by a `key`", "ordering `sorted(...)` of it by that key does")
        return apply(out, function, members, **options)


for _function, _name in (
    (operator.and_, "intersection"),
    (operator.or_, "union"),
    (operator.sub, "difference"),
):
    _define_operator(_function, _name)
for _unordered in (sorted, min, max):
    _define_unordered(_unordered)
