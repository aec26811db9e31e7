"""Lookups in captured or broadcast dicts and sets, which become indexed columns."""

from __future__ import annotations

import operator
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from colspark.columns.column import Column
from colspark.columns.shapes import BOOL, FLOAT, INT, STR, AnyDecimal, NumpyScalar, Set, Struct
from colspark.columns.types.hashed import in_fixed_order
from colspark.compiler.emit import keys, tuples
from colspark.compiler.emit.column_reads import ColumnList
from colspark.compiler.emit.dispatch import apply, call_method, truth
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.patterns import ANY, WHOLE, HostType, host, sequence
from colspark.compiler.emit.rule_table import Priority, method, rule
from colspark.compiler.ir.builder import Diverged
from colspark.compiler.ir.graph import Block
from colspark.compiler.ir.operands import Operand
from colspark.compiler.model import captures
from colspark.compiler.model.captures import MISSING
from colspark.compiler.model.notes import READS_CONTAINER
from colspark.compiler.model.values import (
    UNKNOWN,
    HashedType,
    Record,
    RecordType,
    StoredTuple,
    Type,
    Value,
    blank,
    boolean,
    describe,
    integer,
    none,
    options_of,
    record_like,
    type_of,
)
from colspark.compiler.python import objects
from colspark.compiler.refusals import Unsupported
from colspark.compiler.rules.containers.hash_index import index_of, search
from colspark.compiler.rules.containers.records import same_item
from colspark.compiler.rules.decimals.comparison import in_type
from colspark.compiler.rules.numbers.integers import exact_float

# Reading a missing key adds it to a defaultdict, so nothing but reading keys is compiled for those.
DICT = host(dict, OrderedDict, Counter)
SET = host(set, frozenset)
# A set display with more items than this is not worth a comparison for each.
MAX_DISPLAY_ITEMS = 64


@captures.conversion
def _keys(container: Any, _: None) -> Column | None:
    return objects.as_column(list(container if isinstance(container, dict) else in_fixed_order(container)))


@captures.conversion
def _values(mapping: Any, _: None) -> Column | None:
    return objects.as_column(list(mapping.values()))


@captures.conversion
def _items(mapping: Any, _: None) -> Column | None:
    column = objects.as_column(list(mapping.items()))
    return column if column is not None and isinstance(column.shape, Struct) else None


_is_empty = captures.pinned(lambda container: not container)


def _plain_item(mapping: Any, key: Any) -> Any:
    return dict.get(mapping, key, MISSING)


def _as_list(out: Emitter, container: Value, convert: captures.Getter) -> Value:
    column = out.fetch(container.type.ref, convert)
    if column.object is None:
        raise Unsupported(
            f"{describe(container.type)} whose keys or values are not of one type",
            "one of numbers, text, dates or tuples, each of one type, does",
        )
    place, length = objects.captured_column(out, column)
    return Value(ColumnList(place, "view"), [0, length])


def _as_key(out: Emitter, key: Value, type: Type) -> Value | None:
    """The key in the type of a container's keys, or None if it equals none of that type."""
    for option in options_of(type):
        if isinstance(key, Record) and isinstance(option, RecordType):
            is_object = "object" in (key.type.kind, option.kind)
            if is_object and key.type.outline != option.outline:
                continue
            if len(key.items) != len(option.items):
                return None
            fields = [_as_key(out, item, held) for item, held in zip(key.items, option.items, strict=True)]
            items = [field for field in fields if field]
            own = record_like(option, items)
            return out.convert(own, type) if len(items) == len(fields) else None
        if isinstance(option, StoredTuple) and tuples.fits(out, key, option):
            return tuples.converted(out, key, type)
        if key.type == option:
            return out.convert(key, type)
        is_numpy_int = isinstance(key.type, NumpyScalar) and key.type.dtype.startswith("int")
        if option == INT and (key.type == BOOL or is_numpy_int):
            return out.convert(apply(out, int, key), type)
        if option == FLOAT and key.type == INT:
            return out.convert(exact_float(out, key), type)
    if hasattr(key, "options") and all(option.type in options_of(type) for option in key.options):
        return out.convert(key, type)
    if key.type == BOOL:
        return _as_key(out, apply(out, int, key), type)
    if all(apply(out, operator.eq, key, blank(option)).const is False for option in options_of(type)):
        return None
    raise Unsupported(
        f"looking {describe(key.type)} up among keys of type {describe(type)}", "a key of their type does"
    )


def _look_up(
    out: Emitter, container: Value, key: Value, found: Callable[[Operand], Value], absent: Callable[[], Value]
) -> Value:
    keys.check_key(key.type)
    ref = container.type.ref
    if is_empty(out, container):
        return absent()
    stored = _as_list(out, container, _keys)

    def look(wanted: Value) -> Value:
        index, slots = objects.captured_column(out, out.fetch(out.fetch(ref, _keys), index_of))
        return _probe(out, stored, index.buffer(out, 0), slots, wanted, found, lambda _: absent())

    if isinstance(shape := stored.type.place.shape, Set) and isinstance(key.type, HashedType):
        # Equal sets have one hash if their members are of one type.
        own = key.type.item_type(out)
        if own in (None, stored.type.item_type(out).item_type(out)):
            return look(key)
    keys.check_key(type := type_of(shape))
    return with_key(out, key, type, look, absent)


def with_key(
    out: Emitter, key: Value, type: Type, look: Callable[[Value], Value], absent: Callable[[], Value]
) -> Value:
    """`look` for the key in the type of a container's keys, unless it equals none of that type."""
    if key.type == FLOAT and INT in options_of(type):
        is_whole = call_method(out, key, "is_integer").word
        return out.branch(is_whole, lambda: with_key(out, apply(out, int, key), type, look, absent), absent)
    if (units := _among_decimals(out, key, type)) is not None:
        is_held, own = units
        return out.branch(is_held, lambda: look(out.convert(own, type)), absent)
    if isinstance(type, RecordType) and sequence("tuple")(key):
        count = len(type.items)

        def by_fields() -> Value:
            fields = Record([key.type.item(out, key, i) for i in range(count)])
            return with_key(out, fields, type, look, absent)

        return out.branch(out.compare("eq", key.type.length(out, key), count), by_fields, absent)
    wanted = _as_key(out, key, type)
    return absent() if wanted is None else look(wanted)


def _among_decimals(out: Emitter, key: Value, type: Type) -> tuple[Operand, Value] | None:
    """Where either side is a `Decimal`: whether the container's type has the key's equal, and that."""
    numbers = [option for option in options_of(type) if option == INT or isinstance(option, AnyDecimal)]
    is_number = key.type == INT or isinstance(key.type, AnyDecimal)
    return (
        in_type(out, key, numbers[0]) if is_number and len(numbers) == 1 and key.type != numbers[0] else None
    )


def _probe(
    out: Emitter,
    stored: Value,
    index: Operand,
    slots: Operand,
    wanted: Value,
    found: Callable[[Operand], Value],
    absent: Callable[[Operand], Value],
) -> Value:
    """`found` gets the key's place among the stored ones, and `absent` the cell that it would take."""
    hits: list[tuple[Block, Operand]] = []

    def visit(row: Operand) -> None:
        hit, out.block = out.fork(
            truth(out, apply(out, operator.eq, stored.type.item(out, stored, row), wanted))
        )
        hits.append((hit, row))

    cell = search(out, keys.prepare(out, wanted).hash, index, slots, visit)
    arrivals = []
    for out.block, place, arm in ((out.block, cell, absent), (*hits[0], found)):  # noqa: B020
        try:
            value = arm(place)
            arrivals.append((out.block, [value]))
        except Diverged:
            continue
    return out.meet(arrivals)[0]


def _get(out: Emitter, mapping: Value, key: Value, absent: Callable[[], Value]) -> Value:
    # A dict of settings has values of all types, and is read by constant keys.
    if key.const is not UNKNOWN and key.type in (STR, INT):
        out.notes.add(READS_CONTAINER)
        ref = out.fetch(mapping.type.ref, _plain_item, key.const)
        return absent() if ref.object is MISSING else objects.from_ref(out, ref)

    def found(row: Operand) -> Value:
        values = _as_list(out, mapping, _values)
        return values.type.item(out, values, row)

    return _look_up(out, mapping, key, found, absent)


_factory = captures.pinned(lambda mapping: mapping.default_factory in (int, float, str, list, None))


@rule(
    operator.getitem,
    (DICT, host(defaultdict)),
    ANY,
    only="for a `defaultdict` of `int`, `float`, `str` or `list`",
)
def _item(out: Emitter, mapping: Value, key: Value, /) -> Any:
    kind = type(mapping.type.object)
    if kind is defaultdict and not out.fetch(mapping.type.ref, _factory).object.value:
        return NotImplemented

    def absent() -> Value:
        if kind is Counter:
            return integer(0)
        raise out.step_aside() if kind is defaultdict else out.throw(KeyError)

    return _get(out, mapping, key, absent)


@method("get", DICT, ANY, WHOLE)
def _item_or_default(out: Emitter, mapping: Value, key: Value, default: Value | None = None, /) -> Value:
    return _get(out, mapping, key, lambda: default or none())


@rule(operator.contains, (DICT, SET), ANY)
def _contains(out: Emitter, container: Value, key: Value, /) -> Value:
    if container.type.ref is None:
        keys.check_key(key.type)
        return apply(out, operator.contains, members_of(out, container), key)
    return _look_up(out, container, key, lambda _: boolean(True), lambda: boolean(False))


@rule(len, (DICT, SET))
def _length(out: Emitter, container: Value, /) -> Value:
    if container.type.ref is None:
        return integer(len(container.type.object))
    out.notes.add(READS_CONTAINER)
    return objects.from_ref(out, out.fetch(container.type.ref, captures.size))


@rule(operator.truth, (DICT, SET))
def _truth(out: Emitter, container: Value, /) -> Value:
    return apply(out, operator.truth, _length(out, container))


@dataclass(frozen=True)
class KeyView(ColumnList):
    mapping: HostType


@dataclass(frozen=True)
class _ItemView(ColumnList):
    mapping: HostType


@rule("items", DICT)
@method("keys", DICT)
def _key_view(out: Emitter, mapping: Value, /) -> Value:
    if is_empty(out, mapping):
        return Record((), "view")
    listed = _as_list(out, mapping, _keys)
    return Value(KeyView(listed.type.place, "view", mapping.type), listed.parts)


@rule(operator.contains, KeyView, ANY, priority=Priority.SPECIAL)
def _among_keys(out: Emitter, view: Value, key: Value, /) -> Value:
    return _contains(out, Value(view.type.mapping), key)


@method("values", DICT)
def _value_view(out: Emitter, mapping: Value, /) -> Value:
    if is_empty(out, mapping):
        return Record((), "view")
    return _as_list(out, mapping, _values)


@method("items", DICT)
def _item_view(out: Emitter, mapping: Value, /) -> Value:
    if is_empty(out, mapping):
        return Record((), "view")
    listed = _as_list(out, mapping, _items)
    return Value(_ItemView(listed.type.place, "view", mapping.type), listed.parts)


@rule(operator.contains, _ItemView, ANY, priority=Priority.SPECIAL)
def _among_items(out: Emitter, view: Value, pair: Value, /) -> Value:
    if not isinstance(pair, Record) or pair.type.kind not in ("tuple", "named") or len(pair.items) != 2:
        raise Unsupported(
            f"looking for {describe(pair.type)} among the items of a `dict`", "looking for a pair does"
        )
    key, value = pair.items

    def found(row: Operand) -> Value:
        return boolean(same_item(out, view.type.item(out, view, row).items[1], value))

    return _look_up(out, Value(view.type.mapping), key, found, lambda: boolean(False))


def members_of(out: Emitter, container: Value) -> Value:
    """Something to iterate over, for a constant or captured set."""
    if container.type.ref is not None:
        return Record(()) if is_empty(out, container) else _as_list(out, container, _keys)
    if len(container.type.object) > MAX_DISPLAY_ITEMS:
        raise Unsupported("a long set in braces", "a set that is made outside the function does")
    return Record([objects.from_constant(out, item) for item in in_fixed_order(container.type.object)])


def is_empty(out: Emitter, container: Value) -> bool:
    out.notes.add(READS_CONTAINER)
    return bool(out.fetch(container.type.ref, _is_empty).object.value)
