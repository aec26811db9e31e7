"""Sets and frozen sets. A kernel's keep their members in order of arrival, which is not CPython's order."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from colspark.columns.shapes import FLOAT, NumpyScalar, Scalar
from colspark.compiler.emit import keys, new_containers, reuse
from colspark.compiler.emit.dispatch import apply, truth
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.hashed import HashTable, ScratchHashed, items_in, new_hashed
from colspark.compiler.emit.iteration import NO_DISPLAYS, cursor_of, for_each
from colspark.compiler.emit.patterns import ANY, WHOLE, HostType, record
from colspark.compiler.emit.rule_table import Priority, method, rule
from colspark.compiler.ir.operands import FALSE, TRUE, Operand
from colspark.compiler.model.notes import SHOWS_SET_ORDER
from colspark.compiler.model.values import (
    HashedType,
    Record,
    SequenceType,
    Type,
    Value,
    boolean,
    leaves_of,
    none,
)
from colspark.compiler.refusals import Unsupported
from colspark.compiler.rules.containers import lookups
from colspark.compiler.rules.containers.dicts import KEYS
from colspark.compiler.rules.containers.hashed import (
    changeable,
    expected_items,
    find_entry,
    hashed,
    missing_key,
)
from colspark.compiler.rules.containers.records import FieldNames

MUTABLE = (hashed(set), record("set"))
SET = (hashed(set, frozenset), record("set"), lookups.SET)
# What the operators take: a dict's keys act as a set there.
OPERAND = (SET, KEYS, lookups.KeyView, FieldNames)


def is_set(value: Value) -> bool:
    is_known = isinstance(value.type, HashedType | HostType) or isinstance(value, Record)
    return is_known and value.type.python_class in (set, frozenset)


def _class_of(value: Value) -> type:
    return value.type.python_class if is_set(value) else set


def members(out: Emitter, value: Value) -> Value:
    """Something to iterate over, for a caller to whom order and repeats do not matter."""
    if not is_set(value):
        return value
    return lookups.members_of(out, value) if isinstance(value.type, HostType) else items_in(out, value)


def _each(out: Emitter, source: Value, body: Callable[[Value], object]) -> None:
    def over(option: Value) -> Value:
        for_each(out, members(out, option), body)
        return none()

    out.cases(source, over)


def _has(out: Emitter, container: Value, item: Value) -> Operand:
    return truth(out, apply(out, operator.contains, container, item))


def _made_from(out: Emitter, cls: type, source: Value) -> Value:
    table = HashTable(out, new_hashed(out, cls, expected=expected_items(out, source)))
    _each(out, source, table.add)
    return table.value


def _copy(out: Emitter, source: Value, cls: type) -> Value:
    is_alike = isinstance(source.type, ScratchHashed) and source.type.cls is cls
    return (is_alike and reuse.taken_over(out, source)) or _made_from(out, cls, source)


def _as_set(out: Emitter, source: Value) -> Value:
    """An argument of a method, which may be any iterable, as something to search."""
    return source if is_set(source) else _made_from(out, set, source)


# Making them


@rule(set, ANY)
def _new(out: Emitter, source: Value | None = None, /) -> Value:
    return _copy(out, source, set) if source else new_hashed(out, set)


@rule(frozenset, ANY)
def _new_frozen(out: Emitter, source: Value | None = None, /) -> Value:
    return _copy(out, source or Record(()), frozenset)


@method("copy", SET)
def _copy_of(out: Emitter, value: Value, /) -> Value:
    return _copy(out, value, _class_of(value))


@rule("set display", rest=WHOLE)
def _display(out: Emitter, *items: Value) -> Value:
    for item in items:
        out.cases(item, lambda option: keys.check_key(option.type) or none())  # type: ignore[func-returns-value]
    if NO_DISPLAYS in out.knowledge.facts:
        return _made_from(out, set, Record(items))
    return new_containers.made(out, Record(items, "set"))


@rule("display update", MUTABLE, ANY)
def _with_more(out: Emitter, held: Value, more: Value) -> Value:
    if isinstance(held, Record) and is_set(more) and isinstance(more.type, HostType) and not more.type.ref:
        return _display(out, *held.items, *lookups.members_of(out, more).items)  # type: ignore[attr-defined]
    result = _made_from(out, set, held) if isinstance(held, Record) else held
    _each(out, more, HashTable(out, result).add)
    return result


@rule("set comprehension", MUTABLE, WHOLE)
def _collect(out: Emitter, value: Value, item: Value) -> Value:
    if isinstance(value, Record):
        raise out.relearn(NO_DISPLAYS)
    HashTable(out, value).add(item)
    return none()


# Reading them


@rule("items", (hashed(set, frozenset), lookups.SET))
def _in_order(out: Emitter, value: Value, /) -> Value:
    out.notes.add(SHOWS_SET_ORDER)
    return cursor_of(out, members(out, value))


def _define_unordered(function: Any) -> None:
    @rule(function, (hashed(set, frozenset), lookups.SET), rest=WHOLE, priority=Priority.SPECIAL)
    def write(out: Emitter, value: Value, /, **options: Value) -> Any:
        return NotImplemented if "key" in options else apply(out, function, members(out, value), **options)


for _unordered in (sorted, min, max):
    _define_unordered(_unordered)


def _all(out: Emitter, source: Value, test: Callable[[Value], Operand]) -> Value:
    holds = out.variable(FALSE, "i1")
    with out.loop() as done:
        _each(out, source, lambda item: out.jump_if(out.negate(test(item)), done))
        out.set(holds, TRUE)
        raise out.jump(done)
    return boolean(out.get(holds))


def _is_within(out: Emitter, a: Value, b: Value, sizes: Any = operator.le) -> Value:
    """Whether `b` has every member of `a`, and their sizes compare so."""
    if sizes is operator.le and isinstance(a, Record):
        return _all(out, a, lambda item: _has(out, b, item))
    fits = apply(out, sizes, apply(out, len, a), apply(out, len, b)).word
    return out.branch(fits, lambda: _all(out, a, lambda item: _has(out, b, item)), lambda: boolean(False))


def _define_comparison(function: Any, write: Callable[[Emitter, Value, Value], Value]) -> None:
    rule(function, OPERAND, OPERAND)(lambda out, a, b, /: write(out, a, b))


_define_comparison(operator.le, _is_within)
_define_comparison(operator.lt, lambda out, a, b: _is_within(out, a, b, operator.lt))
_define_comparison(operator.ge, lambda out, a, b: _is_within(out, b, a))
_define_comparison(operator.gt, lambda out, a, b: _is_within(out, b, a, operator.lt))
_define_comparison(operator.eq, lambda out, a, b: _is_within(out, a, b, operator.eq))
_define_comparison(operator.ne, lambda out, a, b: apply(out, operator.not_, apply(out, operator.eq, a, b)))


@method("issubset", SET, ANY)
def _is_subset(out: Emitter, value: Value, other: Value, /) -> Value:
    return _is_within(out, value, _as_set(out, other))


@method("issuperset", SET, ANY)
def _is_superset(out: Emitter, value: Value, other: Value, /) -> Value:
    return _all(out, other, lambda item: _has(out, value, item))


@method("isdisjoint", OPERAND, ANY)
def _is_disjoint(out: Emitter, value: Value, other: Value, /) -> Value:
    if isinstance(other.type, HostType) and is_set(other):
        value, other = other, value
    return _all(out, other, lambda item: out.negate(_has(out, value, item)))


# Combining them


def _sifted(out: Emitter, table: HashTable, source: Value, other: Value, keeps_shared: bool) -> Value:
    def visit(item: Value) -> None:
        is_shared = _has(out, other, item)
        with out.when(is_shared if keeps_shared else out.negate(is_shared)):
            table.add(item)

    _each(out, source, visit)
    return table.value


def _add_all(out: Emitter, table: HashTable, source: Value) -> None:
    # A set that is given its own members does not change, but making room would look as if it did.
    is_alike = source.type == table.type
    with out.when(out.compare("ne", source.word, table.value.word) if is_alike else TRUE):
        _each(out, source, table.add)


@rule(operator.or_, OPERAND, OPERAND, priority=Priority.WIDE)
@method("union", SET, rest=ANY)
def _union(out: Emitter, value: Value, /, *others: Value) -> Value:
    table = HashTable(out, _copy(out, value, _class_of(value)))
    for other in others:
        _each(out, other, table.add)
    return table.value


def _member_type(out: Emitter, value: Value) -> Type | None:
    listed = members(out, value) if isinstance(value.type, HostType) else value
    return listed.type.item_type(out) if hasattr(listed.type, "item_type") else None


def _may_differ(out: Emitter, type: Type | None) -> bool:
    """Whether two members of this type may be equal and yet differ, as 0.0 and -0.0 do, or 1.5 and 1.50."""

    def may_differ(leaf: Type) -> bool:
        if isinstance(leaf, SequenceType | HashedType):
            return _may_differ(out, leaf.item_type(out))
        has_key_words = isinstance(leaf, Scalar) and leaf.key_words > 0
        return has_key_words or leaf == FLOAT or isinstance(leaf, NumpyScalar)

    return any(map(may_differ, leaves_of(type)))


def _shared(out: Emitter, a: Value, b: Value) -> Value:
    table = HashTable(out, new_hashed(out, _class_of(a)))
    if not is_set(b):
        return _sifted(out, table, b, a, True)
    # Of two equal members that differ, as 1 and 1.0 do, CPython takes the one in the smaller set.
    own = _member_type(out, a)
    are_alike = own is not None and own == _member_type(out, b)
    if are_alike and not _may_differ(out, own):
        # Search the set that has an index, and never iterate over a captured one.
        ranks = [isinstance(v.type, ScratchHashed) + 2 * isinstance(v.type, HostType) for v in (a, b)]
        if ranks != [1, 1]:
            return _sifted(out, table, *((a, b) if ranks[0] <= ranks[1] else (b, a)), True)
    is_smaller = out.compare("slt", apply(out, len, a).word, apply(out, len, b).word)
    return out.branch(
        is_smaller, lambda: _sifted(out, table, a, b, True), lambda: _sifted(out, table, b, a, True)
    )


@rule(operator.and_, OPERAND, OPERAND)
def _both(out: Emitter, a: Value, b: Value, /) -> Value:
    if is_set(a) and is_set(b):
        return _shared(out, a, b)
    table = HashTable(out, new_hashed(out, set))
    # Code that never runs, so that the table's keys are of the types of both.
    with out.at(out.graph.new_block()):
        _each(out, b, table.add)
    _sifted(out, table, a, b, True)
    if _may_differ(out, table.key_type):
        raise Unsupported(
            "`&` of a `dict`'s keys that are floats, decimals or zoned times", "`&` of two sets does"
        )
    return table.value


@method("intersection", SET, rest=ANY)
def _intersection(out: Emitter, value: Value, /, *others: Value) -> Value:
    for other in others:
        value = _shared(out, value, other)
    return value if others else _copy_of(out, value)


@rule(operator.sub, OPERAND, OPERAND)
@method("difference", SET, rest=ANY)
def _difference(out: Emitter, value: Value, /, *others: Value) -> Value:
    for other in others:
        table = HashTable(out, new_hashed(out, _class_of(value), expected=expected_items(out, value)))
        value = _sifted(out, table, value, _as_set(out, other), False)
    return value if others else _copy_of(out, value)


@rule(operator.xor, OPERAND, OPERAND)
@method("symmetric_difference", SET, ANY)
def _unshared(out: Emitter, value: Value, other: Value, /) -> Value:
    table, other = HashTable(out, new_hashed(out, _class_of(value))), _as_set(out, other)
    _sifted(out, table, value, other, False)
    return _sifted(out, table, other, value, False)


# Changing them


@method("add", MUTABLE, WHOLE)
def _add(out: Emitter, value: Value, item: Value, /) -> Value:
    changeable(out, value).add(item)
    return none()


def _take_out(table: HashTable, item: Value, absent: Callable[[], Value] = none) -> Value:
    def remove(entry: Operand) -> Value:
        table.remove(entry)
        return none()

    return table.out.cases(item, lambda option: find_entry(table, option, remove, absent))


@method("discard", MUTABLE, ANY)
def _discard(out: Emitter, value: Value, item: Value, /) -> Value:
    return _take_out(changeable(out, value), item)


@method("remove", MUTABLE, ANY)
def _remove(out: Emitter, value: Value, item: Value, /) -> Value:
    return _take_out(changeable(out, value), item, lambda: missing_key(out))


@method("pop", MUTABLE)
def _pop(out: Emitter, value: Value, /) -> Value:
    out.notes.add(SHOWS_SET_ORDER)
    table = changeable(out, value)
    out.raise_if(out.negate(truth(out, value)), KeyError)
    item = table.key_at(entry := table.last_entry())
    table.remove(entry)
    return item


@method("update", MUTABLE, rest=ANY)
def _update(out: Emitter, value: Value, /, *others: Value) -> Value:
    table = changeable(out, value)
    for other in others:
        _add_all(out, table, other)
    return none()


@method("difference_update", MUTABLE, rest=ANY)
def _subtract(out: Emitter, value: Value, /, *others: Value) -> Value:
    table = changeable(out, value)
    for other in others:
        _each(out, other, lambda item: _take_out(table, item))
    return none()


def _refill(out: Emitter, value: Value, make: Callable[[], Value]) -> Value:
    table, result = changeable(out, value), make()
    table.clear()
    _each(out, result, table.add)
    return none()


@method("intersection_update", MUTABLE, ANY)
def _keep_shared(out: Emitter, value: Value, other: Value, /) -> Value:
    return _refill(out, value, lambda: _shared(out, value, other))


@method("symmetric_difference_update", MUTABLE, ANY)
def _keep_unshared(out: Emitter, value: Value, other: Value, /) -> Value:
    return _refill(out, value, lambda: _unshared(out, value, other))


def _define_in_place(function: Any, change: Callable[..., Value]) -> None:
    @rule(function, MUTABLE, SET)
    def write(out: Emitter, value: Value, other: Value, /) -> Value:
        change(out, value, other)
        return value


_define_in_place(operator.ior, _update)
_define_in_place(operator.isub, _subtract)
_define_in_place(operator.iand, _keep_shared)
_define_in_place(operator.ixor, _keep_unshared)
