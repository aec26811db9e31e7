"""Tuples, named tuples, `Row`s and dicts with constant keys: fields that are taken apart while compiling."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from colspark.columns.named_tuples import field_defaults
from colspark.columns.shapes import BOOL, FLOAT, INT, NONE, STR, NumpyScalar
from colspark.compiler.emit import displays, sequences
from colspark.compiler.emit.dispatch import apply, as_int, truth
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.iteration import items_of, pick_item
from colspark.compiler.emit.patterns import ANY, WHOLE, HostType, record
from colspark.compiler.emit.rule_table import Priority, method, rule
from colspark.compiler.ir.operands import Operand
from colspark.compiler.model import captures
from colspark.compiler.model.values import UNKNOWN, Record, Value, boolean, describe, integer, leaves_of, none
from colspark.compiler.python import objects, unrolling
from colspark.compiler.python.ownership import New
from colspark.compiler.refusals import Unsupported
from colspark.core.row import Row

TUPLE = record("tuple", "named", "row")
DICT = record("dict")
POSITIONAL = record("tuple", "named", "row", "list")


def like(out: Emitter, source: Value, items: Any) -> Value:
    """A new list if `source` is a list, and otherwise a plain tuple."""
    return sequences.list_of(out, items) if source.type.kind == "list" else Record(items)


def position(out: Emitter, index: Operand, length: Operand) -> Operand:
    """An index counted from the start. Raises IndexError where Python would."""
    if isinstance(index, int):
        index = index if index >= 0 else out.add(length, index)
    else:
        index = out.select(out.compare("slt", index, 0), out.add(index, length), index)
    out.raise_if(out.compare("uge", index, length), IndexError)
    return index


def slice_end(
    out: Emitter, end: Value | None, default: Operand, adjust: Callable[[Operand], Operand]
) -> Operand:
    """One of a slice's numbers after `adjust`, or `default` if it is None."""

    def place(option: Value) -> Value:
        option = apply(out, operator.index, option) if isinstance(option.type, NumpyScalar) else option
        if option.type not in (NONE, INT, BOOL):
            raise Unsupported(f"a slice by {describe(option.type)}", "one by `int` or `None` does")
        return integer(default if option.type == NONE else adjust(as_int(out, option).word))

    return default if end is None else out.cases(end, place).word


@rule(slice, WHOLE, WHOLE, WHOLE)
def _slice(out: Emitter, start: Value, stop: Value, step: Value | None = None, /) -> Value:
    return Record([start, stop, step or none()], "slice")


@rule(len, record("tuple", "named", "row", "list", "dict", "view", "series"))
def _length(out: Emitter, value: Record, /) -> Value:
    return integer(len(value.items))


@rule(operator.truth, (POSITIONAL, DICT))
def _truth(out: Emitter, value: Record, /) -> Value:
    return boolean(bool(value.items))


@rule(operator.getitem, POSITIONAL, INT)
def _item(out: Emitter, value: Record, index: Value, /) -> Value:
    is_uniform = len(set(value.type.items)) == 1 and len(value.items) <= 8
    known = index.const if is_uniform else out.constant(index)
    if known is UNKNOWN:
        if len(set(value.type.items)) > 1:
            unrolling.want_constant(out, index)
        return pick_item(out, value.items, position(out, index.word, len(value.items)))
    if not -len(value.items) <= known < len(value.items):
        raise out.throw(IndexError)
    return value.items[known]


def constant_slice(out: Emitter, bounds: Record) -> slice | None:
    """The slice, if it is valid and known while compiling."""
    known = out.constant(Record(bounds.items))
    if known is UNKNOWN or not all(isinstance(bound, int | None) for bound in known) or known[2] == 0:
        return None
    return slice(*known)


@rule(operator.getitem, POSITIONAL, record("slice"))
def _part(out: Emitter, value: Record, bounds: Record, /) -> Any:
    known = constant_slice(out, bounds)
    return NotImplemented if known is None else like(out, value, value.items[known])


def _field(out: Emitter, value: Record, key: Value, absent: Any) -> Value:
    """The field that a string names, or else `absent()`."""
    name, names = out.constant(key), value.type.names
    if name is not UNKNOWN:
        return value.items[names.index(name)] if name in names else absent()

    def from_field(i: int) -> Value:
        if i == len(names):
            return absent()
        is_it = apply(out, operator.eq, key, out.text(names[i])).word
        return out.branch(is_it, lambda: value.items[i], lambda: from_field(i + 1))

    return from_field(0)


@rule(operator.getitem, record("row", "dict", "series"), STR)
def _named_item(out: Emitter, value: Record, key: Value, /) -> Value:
    def absent() -> Value:
        raise out.step_aside() if value.type.kind == "row" else out.throw(KeyError)

    return _field(out, value, key, absent)


@method("get", record("dict", "series"), STR, WHOLE)
def _get(out: Emitter, value: Record, key: Value, default: Value | None = None, /) -> Value:
    return _field(out, value, key, lambda: default or none())


@rule(operator.contains, record("row", "dict", "series"), STR)
def _has_field(out: Emitter, value: Record, key: Value, /) -> Value:
    return _field(out, value.with_items([boolean(True)] * len(value.items)), key, lambda: boolean(False))


@rule(operator.add, TUPLE, TUPLE)
@rule(operator.add, record("list"), record("list"))
def _concatenate(out: Emitter, a: Record, b: Record, /) -> Value:
    return like(out, a, a.items + b.items)


@rule(operator.mul, POSITIONAL, INT)
def _repeat(out: Emitter, value: Record, times: Value, /) -> Any:
    if times.const is UNKNOWN or times.const * len(value.items) > captures.MAX_RECORD_FIELDS:
        return NotImplemented
    return like(out, value, value.items * times.const)


@rule(tuple, (POSITIONAL, DICT))
def _to_tuple(out: Emitter, value: Record | None = None, /) -> Value:
    return Record(items_of(out, value) if value else ())


# Comparison


def same_item(out: Emitter, a: Value, b: Value) -> Operand:
    """Equality as containers see it. One NaN equals itself there, and a kernel cannot tell which it is."""
    equal = truth(out, apply(out, operator.eq, a, b))
    may_be_nan = (any(t == FLOAT or isinstance(t, NumpyScalar) for t in leaves_of(v.type)) for v in (a, b))
    if all(may_be_nan) and not isinstance(a, Record) and not isinstance(b, Record):
        out.step_aside_if(out.both(*(truth(out, apply(out, operator.ne, v, v)) for v in (a, b))))
    return equal


def _define_comparison(function: Any) -> None:
    @rule(function, TUPLE, TUPLE)
    @rule(function, record("list"), record("list"))
    def write(out: Emitter, a: Record, b: Record, /) -> Value:
        def from_field(i: int) -> Value:
            if i == min(len(a.items), len(b.items)):
                return boolean(function(len(a.items), len(b.items)))
            x, y = a.items[i], b.items[i]

            def decided() -> Value:
                if function in (operator.eq, operator.ne):
                    return boolean(function is operator.ne)
                return apply(out, function, x, y)

            return out.branch(same_item(out, x, y), lambda: from_field(i + 1), decided)

        return from_field(0)


for _function in (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge):
    _define_comparison(_function)


@rule(operator.eq, DICT, DICT)
def _dicts_equal(out: Emitter, a: Record, b: Record, /) -> Value:
    if set(a.type.names) != set(b.type.names):
        return boolean(False)
    return apply(out, operator.eq, Record(a.items), Record([_fields(b)[name] for name in a.type.names]))


@rule(operator.ne, DICT, DICT)
def _dicts_differ(out: Emitter, a: Record, b: Record, /) -> Value:
    return boolean(out.negate(_dicts_equal(out, a, b).word))


# Making them


def _dict(out: Emitter, fields: dict[str, Value]) -> Value:
    return displays.record_or_table(out, New(out, Record(list(fields.values()), "dict", tuple(fields))))


def _fields(value: Record) -> dict[str, Value]:
    return dict(zip(value.type.names, value.items, strict=True))


@rule("dict display", TUPLE, TUPLE, priority=Priority.SPECIAL)
def _dict_display(out: Emitter, keys: Record, values: Record) -> Any:
    names = out.constant(keys)
    if names is UNKNOWN or not all(type(name) is str for name in names):
        return NotImplemented
    return _dict(out, dict(zip(names, values.items, strict=True)))


@rule("display update", DICT, DICT)
@rule(operator.or_, DICT, DICT)
def _merge(out: Emitter, held: Record, more: Record, /) -> Value:
    return _dict(out, _fields(held) | _fields(more))


@rule("** in a call", DICT, DICT)
def _merge_keywords(out: Emitter, held: Record, more: Record) -> Value:
    if not set(held.type.names).isdisjoint(more.type.names):
        raise out.throw(TypeError)
    fields = _fields(held) | _fields(more)
    return Record(list(fields.values()), "dict", tuple(fields))


@rule(dict, DICT, rest=WHOLE)
@method("copy", DICT, rest=())
def _to_dict(out: Emitter, source: Record | None = None, /, **fields: Value) -> Value:
    return _dict(out, (_fields(source) if source else {}) | fields)


@rule("with item", DICT, STR, WHOLE)
def _with_key(out: Emitter, value: Record, key: Value, item: Value) -> Value:
    return _dict(out, _fields(value) | {out.constant(key): item})


@rule("with item", record("list"), INT, WHOLE)
def _with_item(out: Emitter, value: Record, index: Value, item: Value) -> Value:
    items = list(value.items)
    if {*value.type.items} != {item.type}:
        unrolling.want_constant(out, index)
        index = index if (known := out.constant(index)) is UNKNOWN else integer(known)
    place = position(out, index.word, len(items))
    if index.const is UNKNOWN or not -len(items) <= index.const < len(items):
        return value.with_items(
            [out.pick(out.compare("eq", place, i), item, held) for i, held in enumerate(items)]
        )
    items[index.const] = item
    return value.with_items(items)


@method("asDict", record("row"))
@method("_asdict", record("named"))
def _as_dict(out: Emitter, value: Record, /) -> Value:
    return _dict(out, _fields(value))


class FieldNames(Record):
    """The keys of a dict, which unlike its values act as a set."""


@method("keys", DICT)
def _keys(out: Emitter, value: Record, /) -> Value:
    return FieldNames(items_of(out, value), "view")


@method("values", DICT)
def _values(out: Emitter, value: Record, /) -> Value:
    return Record(value.items, "view")


@method("items", DICT)
def _pairs(out: Emitter, value: Record, /) -> Value:
    return Record([Record(pair) for pair in zip(items_of(out, value), value.items, strict=True)], "view")


@rule(Row, rest=WHOLE, only="with keywords")
def _row(out: Emitter, /, **fields: Value) -> Any:
    return Record(list(fields.values()), "row", tuple(fields)) if fields else NotImplemented


@rule("row class", ANY, rest=WHOLE, only="with a value for each name")
def _row_of_class(out: Emitter, names: Value, /, *values: Value) -> Any:
    known = out.constant(Record(names.items)) if isinstance(names, Record) else UNKNOWN
    if known is UNKNOWN or len(known) != len(values) or not all(type(name) is str for name in known):
        return NotImplemented
    return Record(values, "row", known)


@rule("named tuple", HostType, rest=WHOLE)
def _named_tuple(out: Emitter, maker: Value, /, *values: Value, **named: Value) -> Value:
    cls = maker.type.object
    fields = dict(zip(cls._fields, values, strict=False))
    fits = len(values) <= len(cls._fields) and fields.keys().isdisjoint(named)
    fields |= named
    for name, default in field_defaults(cls).items():
        if name not in fields and captures.leaf_shape(default):
            fields[name] = objects.from_constant(out, default)
    if not fits or fields.keys() != set(cls._fields):
        raise Unsupported(
            f"a call whose arguments do not fit `{cls.__name__}`", "one with a value for each field does"
        )
    return Record([fields[name] for name in cls._fields], "named", cls._fields, cls)


@method("_replace", record("named"), rest=WHOLE, only="for the fields that the tuple has")
def _replace(out: Emitter, value: Record, /, **changes: Value) -> Any:
    fields = _fields(value)
    return (
        value.with_items(list((fields | changes).values()))
        if changes.keys() <= fields.keys()
        else NotImplemented
    )
