"""Sequences of varying length spread over arguments or fields, as the pieces of a split line often are.

The callee or the keys say how many items to expect, and a row with another number steps aside.
"""

from __future__ import annotations

import types
from collections.abc import Collection, Sequence
from datetime import date, datetime
from typing import Any

from colspark.columns.instances import is_plain_class
from colspark.columns.named_tuples import field_defaults
from colspark.columns.shapes import STR
from colspark.compiler.emit.dispatch import apply, call
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.iteration import as_expected, gather, gather_first, items_of, unpack
from colspark.compiler.emit.patterns import ANY, WHOLE, HostType, Predicate
from colspark.compiler.emit.rule_table import method, rule
from colspark.compiler.model import captures
from colspark.compiler.model.values import UNKNOWN, Record, SequenceType, Value, describe
from colspark.compiler.python.attributes import Bound
from colspark.compiler.python.functions import Function, captured_function
from colspark.compiler.refusals import Unsupported
from colspark.compiler.rules.iterators.builtins import ZipCursor
from colspark.compiler.rules.objects.calls import is_library_function, is_named_tuple_class
from colspark.compiler.rules.text.formatting import arguments_used
from colspark.core.row import Row

# A dict with more keys would make too large a kernel.
MAX_KEYS = 256
_DATE_ARGUMENTS: dict[type, range] = {date: range(3, 4), datetime: range(3, 8)}


@rule("* in a call", ANY, ANY, rest=WHOLE)
def _call_with_items(out: Emitter, callee: Value, source: Value, /, **keywords: Value) -> Value:
    """The call is written once for each number of arguments that the callee takes."""
    if isinstance(source, Record):
        return call(out, callee, *items_of(out, source), **keywords)
    if isinstance(callee, Bound) and callee.name == "format" and callee.receiver.type == STR:
        items, used = _as_sequence(out, source), arguments_used(out, callee.receiver)
        out.step_aside_if(out.compare("slt", items.type.length(out, items), used))
        return call(out, callee, *_first(out, items, used), **keywords)
    counts = _argument_counts(out, callee, keywords)
    if not counts:
        if fields := as_expected(out, source):
            return call(out, callee, *fields.items, **keywords)
        raise Unsupported(
            f"calling {describe(callee.type)} with `*` of a sequence whose length is not fixed",
            "`*` of a tuple, or of a slice with constant bounds, does",
        )
    items = _as_sequence(out, source)
    length = items.type.length(out, items)

    def with_count(count: int) -> Value:
        if count not in counts:
            raise out.step_aside()
        return out.branch(
            out.compare("eq", length, count),
            lambda: call(out, callee, *_first(out, items, count), **keywords),
            lambda: with_count(count + 1),
        )

    return with_count(counts.start)


def _as_sequence(out: Emitter, source: Value) -> Value:
    return source if isinstance(source.type, SequenceType) else gather(out, source)


def _first(out: Emitter, items: Value, count: int) -> list[Value]:
    return [items.type.item(out, items, i) for i in range(count)]


def _argument_counts(out: Emitter, callee: Value, keywords: Collection[str]) -> range | None:
    if isinstance(callee, Function):
        return callee.argument_counts(out, keywords)
    if not isinstance(callee.type, HostType):
        return None
    target, ref = callee.type.object, callee.type.ref
    if isinstance(target, types.FunctionType) and ref and not is_library_function(target):
        return captured_function(out, ref).argument_counts(out, keywords)
    if isinstance(target, type) and ref and is_plain_class(target):
        initialiser = out.fetch(ref, getattr, "__init__")
        if type(initialiser.object) is not types.FunctionType:
            return None
        counts = captured_function(out, initialiser).argument_counts(out, keywords)
        return counts and range(max(counts.start - 1, 0), counts.stop - 1)
    if type(target) is Row:
        return range(len(target), len(target) + 1)
    if is_named_tuple_class(callee):
        names = [name for name in target._fields if name not in keywords]
        return range(sum(name not in field_defaults(target) for name in names), len(names) + 1)
    return _DATE_ARGUMENTS.get(target) if type(target) is type and not keywords else None


@method("_make", Predicate(("a class of named tuples",), is_named_tuple_class), ANY)
def _make(out: Emitter, maker: Value, source: Value, /) -> Value:
    # The wrong number of items is a TypeError here, and not the ValueError of unpacking.
    with out.uncaught():
        return call(out, maker, *unpack(out, source, len(maker.type.object._fields)))


@captures.pinned
def _captured_names(names: Sequence[Any]) -> tuple[str, ...] | None:
    return tuple(names) if len(names) <= MAX_KEYS and all(type(name) is str for name in names) else None


def constant_names(out: Emitter, keys: Value) -> tuple[str, ...] | None:
    if isinstance(keys.type, SequenceType) and keys.ref:
        return out.fetch(keys.ref, _captured_names).object.value
    names = (
        out.constant(Record(keys.items))
        if isinstance(keys, Record) and keys.type.kind in ("tuple", "list")
        else UNKNOWN
    )
    return names if names is not UNKNOWN and all(type(name) is str for name in names) else None


@rule(dict, ZipCursor, only="when the keys are constant or captured strings")
def _dict_of_header(out: Emitter, pairs: ZipCursor, /) -> Any:
    """`dict(zip(header, values))`."""
    if len(pairs.sources) != 2 or not (names := constant_names(out, pairs.sources[0])):
        return NotImplemented
    source, count = pairs.sources[1], len(names)
    cursor = pairs.take_over(out)[1]
    if isinstance(source, Record):
        values: Sequence[Value] = items_of(out, source)
        if pairs.is_strict and len(values) != count:
            raise out.throw(ValueError)
    else:
        if not isinstance(source.type, SequenceType):
            source = gather_first(out, cursor, count + pairs.is_strict)
        length = source.type.length(out, source)
        out.step_aside_if(out.compare("ne" if pairs.is_strict else "slt", length, count))
        values = _first(out, source, count)
    keys = [out.text(name) for name in names[: len(values)]]
    return apply(out, "dict display", Record(keys), Record(values[:count]))
