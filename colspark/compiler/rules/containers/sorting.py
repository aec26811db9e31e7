"""`sorted` and `list.sort`: by a routine if the keys are plain, and else by merging with their own `<`."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from colspark.columns.shapes import BOOL, BYTES, DATE, DATETIME, FLOAT, INT, NONE, STR, NumpyScalar
from colspark.compiler.emit import lengths, reuse, sequences
from colspark.compiler.emit.dispatch import apply, call, truth
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.iteration import for_each, gather
from colspark.compiler.emit.patterns import ANY, WHOLE, record, sequence
from colspark.compiler.emit.rule_table import method, rule
from colspark.compiler.ir.operands import FALSE, Operand
from colspark.compiler.model.values import (
    Choice,
    Record,
    RecordType,
    SequenceType,
    Type,
    Value,
    boolean,
    none,
)
from colspark.compiler.rules.containers.lists import LIST, slice_bounds
from colspark.compiler.rules.containers.ordering import refill
from colspark.compiler.rules.objects.instances import INSTANCE
from colspark.compiler.rules.objects.order import compared_fields
from colspark_kernels import list_sorting
from colspark_kernels.list_sorting import FLOAT_FIELD, INT_FIELD, MOST_FIELDS, TEXT_FIELD

_FIELDS: dict[Any, int] = {
    INT: INT_FIELD, BOOL: INT_FIELD, DATE: INT_FIELD, DATETIME: INT_FIELD,
    FLOAT: FLOAT_FIELD, STR: TEXT_FIELD, BYTES: TEXT_FIELD,
}  # fmt: skip


@dataclass(frozen=True)
class _Sorted:
    """What a slice of a sorted list needs to do without the rest of it."""

    # Given a start and a stop, a list of the full length in which only the items between them are set.
    part: Callable[[Operand, Operand], Value]
    length: Operand
    # The loops that were open, and how many accesses to containers had been written.
    loops: tuple[object, ...]
    accesses: int


@rule(sorted, WHOLE, ANY, (BOOL, INT))
def _sorted(
    out: Emitter, source: Value, /, *, key: Value | None = None, reverse: Value | None = None
) -> Value:
    items = source if _is_list(source) else gather(out, source)
    if key is None or key.type == NONE:
        items = ranks = _mapped(out, items, lambda item: _not_none(out, item))
    else:
        items = _mapped(out, items, lambda item: item) if items is source else items
        ranks = _mapped(out, items, lambda item: _not_none(out, call(out, key, item)))
    length, is_reversed = items.type.length(out, items), truth(out, reverse) if reverse else FALSE
    with out.count(0, length) as i:
        _refuse_nans(out, ranks.type.item(out, ranks, i))
    site, item_type = out.container_site(), items.type.item_type(out)
    fields = _fields_of(ranks.type.item_type(out))

    def part(start: Operand, stop: Operand) -> Value:
        """The call is dropped if nothing reads its list."""
        result = sequences.new_list(out, length, site=site)
        result.type.set_length(out, result, length)
        space = out.allocate(out.offset(list_sorting.SPACE_BESIDES, length, list_sorting.SPACE_PER_ITEM))
        lists = [
            word for each in (items, ranks) for word in (each.type.address(out, each), each.type.stride(out))
        ]
        order = sum(field << 2 * i for i, field in enumerate(fields)), out.select(is_reversed, -1, 0)
        header = out.run(
            list_sorting.sort_list, *lists, *order, length, start, stop, space, result.word, writes=False
        )
        out.release(space)
        return reuse.fresh(out, result.type, header)

    if 0 < len(fields) <= MOST_FIELDS and all(fields) and out.widen_items(site, item_type) == item_type:
        result = part(0, length)
        out.once(_Sorted, dict)[result.word] = _Sorted(part, length, out.loops, len(out.accesses))
    else:
        order, result = _stable_order(out, ranks, length, is_reversed), sequences.new_list(out, site=site)
        with out.count(0, length) as i:
            result.type.append(
                out, result, items.type.item(out, items, out.load("i64", out.offset(order, i, 8)))
            )
    return lengths.inherit(out, result, source)


@rule(operator.getitem, sequence("list"), record("slice"))
def _few_of_sorted(out: Emitter, value: Value, bounds: Record, /) -> Any:
    """`sorted(scores)[:3]` selects those three, unless a list may have changed since."""
    made = out.once(_Sorted, dict).pop(value.parts[0], None)
    if made is None or made.loops != out.loops or bounds.items[2].type != NONE:
        return NotImplemented
    if any(changes for _, changes in out.accesses[made.accesses :]):
        return NotImplemented
    start, count, _ = slice_bounds(out, bounds, made.length)
    return apply(out, operator.getitem, made.part(start, out.add(start, count)), bounds)


@method("sort", LIST, ANY, (BOOL, INT))
def _sort(out: Emitter, value: Value, /, *, key: Value | None = None, reverse: Value | None = None) -> Value:
    own, items = sequences.changeable(out, value), gather(out, value)
    # The key function sees the list empty. If it raises or changes the list, CPython puts things right.
    own.set_length(out, value, 0)
    with out.uncaught():
        result = _sorted(out, items, key=key, reverse=reverse)
    out.step_aside_if(out.compare("ne", own.length(out, value), 0))
    return refill(out, value, result)


def _is_list(value: Value) -> bool:
    return isinstance(value.type, SequenceType) and value.type.kind in ("list", "group")


def _mapped(out: Emitter, source: Value, function: Callable[[Value], Value]) -> Value:
    """A new list, from one that `function` cannot change."""
    result = sequences.new_list(out, length := source.type.length(out, source))
    with out.count(0, length) as i:
        result.type.set_item(out, result, i, function(source.type.item(out, source, i)))
    result.type.set_length(out, result, length)
    return result


def _not_none(out: Emitter, key: Value) -> Value:
    """A column stays optional after its nulls are filtered out. No order has a place for None."""
    if not (isinstance(key, Choice) and len(key.options) == 2 and key.options[0].type == NONE):
        return key
    out.step_aside_if(out.compare("eq", key.tag, 0))
    return key.options[1]


def _fields_of(type: Type | None) -> list[int]:
    """The kind of each of a key's fields, as the sorting routine numbers them, or zero if it has none."""
    if isinstance(type, RecordType) and type.kind == "tuple":
        return [field for item in type.items for field in _fields_of(item)]
    return [_FIELDS.get(type, 0)]


def _refuse_nans(out: Emitter, value: Value) -> Value:
    """With a NaN among the keys, the order depends on the very comparisons that CPython's sort makes."""
    if isinstance(value, Choice):
        out.cases(value, lambda option: _refuse_nans(out, option))
    elif INSTANCE(value):
        _refuse_nans(out, compared_fields(out, value))
    elif isinstance(value, Record) or isinstance(value.type, SequenceType):
        for_each(out, value, lambda item: _refuse_nans(out, item))
    elif value.type == FLOAT or isinstance(value.type, NumpyScalar):
        out.step_aside_if(truth(out, apply(out, operator.ne, value, value)))
    return none()


def _stable_order(out: Emitter, ranks: Value, length: Operand, is_reversed: Operand) -> Operand:
    """The address of the ranks' indexes in sorted order, by merging runs that double in length."""
    size = out.op("shl", length, 3)
    source = out.variable(out.allocate(out.op("shl", size, 1)))
    target, width = out.variable(out.add(out.get(source), size)), out.variable(1)
    with out.count(0, length) as i:
        out.store("i64", out.offset(out.get(source), i, 8), i)

    def at(position: Operand) -> Operand:
        return out.load("i64", out.offset(out.get(source), position, 8))

    def is_before(a: Operand, b: Operand) -> Value:
        x, y = (
            ranks.type.item(out, ranks, index)
            for index in (out.select(is_reversed, b, a), out.select(is_reversed, a, b))
        )
        # An error here may not be the one that CPython's order of comparisons meets first.
        with out.uncaught():
            return boolean(truth(out, apply(out, operator.lt, x, y)))

    with out.loop() as finished:
        out.jump_if(out.compare("sge", out.get(width), length), finished)
        out.poll()
        left, middle, right, end = (out.variable(0) for _ in range(4))
        with out.count(0, length) as place:
            with out.when(out.compare("eq", place, out.get(end))):
                out.set(left, place)
                out.set(middle, out.intrinsic("smin", "i64", out.add(place, out.get(width)), length))
                out.set(right, out.get(middle))
                out.set(end, out.intrinsic("smin", "i64", out.add(out.get(middle), out.get(width)), length))
            a, b = out.get(left), out.get(right)
            has_right = out.compare("slt", b, out.get(end))
            has_both = out.both(out.compare("slt", a, out.get(middle)), has_right)
            takes_right = out.branch(
                has_both, lambda: is_before(at(b), at(a)), lambda: boolean(has_right)
            ).word
            out.store("i64", out.offset(out.get(target), place, 8), at(out.select(takes_right, b, a)))
            out.increase(right, out.to_word("i1", takes_right))
            out.increase(left, out.to_word("i1", out.negate(takes_right)))
        done = out.get(target)
        out.set(target, out.get(source))
        out.set(source, done)
        out.increase(width, out.get(width))
    return out.get(source)
