"""Brings tuples of any length into the one form in which they are kept: `StoredTuple`."""

from __future__ import annotations

from collections.abc import Callable

from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.iteration import for_each
from colspark.compiler.emit.sequences import ScratchList
from colspark.compiler.model.frame import Request
from colspark.compiler.model.values import (
    Record,
    RecordType,
    SequenceType,
    StoredTuple,
    Type,
    Value,
    common_type,
    leaves_of,
    options_of,
    outline,
    record_like,
)


def converted(out: Emitter, value: Value, type: Type) -> Value:
    """As `out.convert`, to a type whose `StoredTuple`s stand for any plain tuples."""
    if value.type == type or not any(isinstance(leaf, StoredTuple) for leaf in leaves_of(type)):
        return out.convert(value, type)

    def convert_option(option: Value) -> Value:
        is_tuple = isinstance(option.type, RecordType | SequenceType) and option.type.kind == "tuple"
        for own in options_of(type):
            if (
                isinstance(option, Record)
                and isinstance(own, RecordType)
                and own.outline == outline(option.type)
            ):
                fields = zip(option.items, own.items, strict=True)
                return out.convert(record_like(own, [converted(out, *field) for field in fields]), type)
            if is_tuple and isinstance(own, StoredTuple):
                return out.convert(_as_stored(out, option, own), type)
        return out.convert(option, type)

    return out.cases(value, convert_option)


def fits(out: Emitter, value: Value, type: StoredTuple) -> bool:
    """Whether it is a plain tuple whose items are all of a type that these tuples hold."""
    if not isinstance(value.type, RecordType | SequenceType) or value.type.kind != "tuple":
        return False
    items = value.type.items if isinstance(value.type, RecordType) else [value.type.item_type(out)]
    return all(item is None or common_type(type.element, item) == type.element for item in items)


def _as_stored(out: Emitter, value: Value, type: StoredTuple) -> Value:
    if isinstance(value.type, ScratchList) and value.type.item_type(out) == type.element:
        return Value(type, [value.type.address(out, value), value.type.length(out, value)])
    return copied(out, value, type, lambda item: converted(out, item, type.element), Request.SCRATCH)


def copied(
    out: Emitter, value: Value, type: StoredTuple, copy: Callable[[Value], Value], arena: Request
) -> Value:
    """A tuple in new memory of what `copy` makes of each item."""
    length = len(value.items) if isinstance(value, Record) else value.type.length(out, value)
    start = out.allocate(out.op("mul", length, type.stride), arena)
    at = out.variable(start)
    for_each(out, value, lambda item: out.store_value(out.increase(at, type.stride), copy(item)))
    return Value(type, [start, length])
