"""What sets and dicts share: their length, searching them, and making sure that one can be changed."""

from __future__ import annotations

import operator
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable
from contextlib import suppress

from colspark.compiler.emit import displays, keys
from colspark.compiler.emit.column_reads import ColumnHashed, own_row_part
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.hashed import FIRST_ROOM, HashTable, ScratchHashed, holds_sets, items_in
from colspark.compiler.emit.iteration import for_each
from colspark.compiler.emit.patterns import ANY, Predicate, record
from colspark.compiler.emit.rule_table import method, rule
from colspark.compiler.ir.builder import Diverged
from colspark.compiler.ir.graph import Block
from colspark.compiler.ir.operands import Operand
from colspark.compiler.model.slots import INPUT
from colspark.compiler.model.values import (
    HashedType,
    Record,
    SequenceType,
    Value,
    boolean,
    integer,
    none,
)
from colspark.compiler.rules.containers.lookups import with_key
from colspark.compiler.rules.containers.records import same_item
from colspark_kernels.containers import IS_POSITIVE

# A set within a captured container has no index. Searching a longer one would be slower than CPython.
MAX_SCANNED_ITEMS = 512

DISPLAY = record("set", "pairs")


def hashed(*classes: type) -> Predicate:
    """A set, or a dict whose keys vary, of one of these classes."""
    names = tuple(f"`{cls.__name__}`" for cls in classes)
    return Predicate(names, lambda value: isinstance(value.type, HashedType) and value.type.cls in classes)


def changeable(out: Emitter, value: Value) -> HashTable:
    """The table of a set or dict that the user's code is about to change in place."""
    if isinstance(value.type, ScratchHashed):
        out.accesses.append((value.type.site, True))
        table = HashTable(out, value)
        if value.type.is_dict:
            table.set_word(IS_POSITIVE, 0)
        return table
    if isinstance(value.type, ColumnHashed):
        own_row_part(out, value.type.place)
    else:
        displays.want_table(out, value)
    name = value.type.python_class.__name__
    raise out.refuse_change(
        f"changing a `{name}` that something else may hold", f"changing a copy, from `{name}(...)`, does"
    )


def expected_items(out: Emitter, source: Value | None) -> Operand:
    """How many items iterating over it will give, where that is at hand."""
    if isinstance(source, Record):
        return len(source.items) or FIRST_ROOM
    if source is not None and isinstance(source.type, SequenceType | HashedType):
        return source.type.length(out, source)
    return FIRST_ROOM


def look_up(
    out: Emitter, container: Value, key: Value, found: Callable[[Value], Value], absent: Callable[[], Value]
) -> Value:
    """`found` is given the key's value; for a set, None."""
    keys.check_key(key.type)
    own = container.type
    if isinstance(own, ScratchHashed):
        table = HashTable(out, container)
        return find_entry(table, key, lambda at: found(table.value_at(at) if own.is_dict else none()), absent)
    if isinstance(container, Record):
        return _in_display(out, container, key, found, absent)
    if own.place.root != INPUT:
        out.step_aside_if(out.compare("sgt", own.length(out, container), MAX_SCANNED_ITEMS))
    elif len(out.loops) > 1:
        # One search costs no more than making an index would; those of a loop do.
        own_row_part(out, own.place)
    arrivals: list[tuple[Block, list[Value]]] = []

    def visit(item: Value) -> None:
        held, value = item.items if own.is_dict and isinstance(item, Record) else (item, none())
        with out.when(same_item(out, held, key)):
            result = found(value)
            arrivals.append((out.block, [result]))
            raise Diverged

    with suppress(Diverged):
        for_each(out, items_in(out, container), visit)
        result = absent()
        arrivals.append((out.block, [result]))
    return out.meet(arrivals)[0]


def find_entry(
    table: HashTable, key: Value, found: Callable[[Operand], Value], absent: Callable[[], Value]
) -> Value:
    """For a key of any type."""
    keys.check_key(key.type)
    if table.key_type is None:
        return absent()
    if holds_sets(key.type):
        return table.find(table.admit_key(key), found, absent)
    return with_key(table.out, key, table.key_type, lambda own: table.find(own, found, absent), absent)


def _in_display(
    out: Emitter, display: Record, key: Value, found: Callable[[Value], Value], absent: Callable[[], Value]
) -> Value:
    # The last of equal keys wins.
    def among(count: int) -> Value:
        if not count:
            return absent()
        item = display.items[count - 1]
        held, value = (
            item.items if display.type.kind == "pairs" and isinstance(item, Record) else (item, none())
        )
        return out.branch(same_item(out, held, key), lambda: found(value), lambda: among(count - 1))

    return among(len(display.items))


def missing_key(out: Emitter) -> Value:
    raise out.throw(KeyError)


@rule(operator.contains, (HashedType, DISPLAY), ANY)
def _contains(out: Emitter, container: Value, key: Value, /) -> Value:
    return look_up(out, container, key, lambda _: boolean(True), lambda: boolean(False))


@rule(len, (HashedType, DISPLAY))
def _length(out: Emitter, value: Value, /) -> Value:
    if not isinstance(value, Record):
        return integer(value.type.length(out, value))
    if len(value.items) > 1:
        displays.want_table(out, value)
    return integer(len(value.items))


@rule(operator.truth, (HashedType, DISPLAY))
def _truth(out: Emitter, value: Value, /) -> Value:
    if isinstance(value, Record):
        return boolean(bool(value.items))
    return boolean(out.compare("ne", value.type.length(out, value), 0))


@method("clear", (hashed(set, dict, Counter, OrderedDict, defaultdict), DISPLAY, record("dict")))
def _clear(out: Emitter, value: Value, /) -> Value:
    changeable(out, value).clear()
    return none()
