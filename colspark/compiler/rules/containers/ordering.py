"""Reversing, changing, searching and comparing whole sequences."""

from __future__ import annotations

import bisect
import operator
from typing import Any

from colspark.columns.shapes import FLOAT, INT, NONE
from colspark.compiler.emit import lengths, sequences
from colspark.compiler.emit.dispatch import apply, truth
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.iteration import as_expected, for_each, gather, indexed
from colspark.compiler.emit.merging import WideningVariable
from colspark.compiler.emit.patterns import ANY, WHOLE, record, sequence
from colspark.compiler.emit.rule_table import Priority, method, rule
from colspark.compiler.ir.operands import Operand
from colspark.compiler.model.values import Record, SequenceType, Value, boolean, integer, none
from colspark.compiler.rules.containers.lists import INDEXABLE, LIST, slice_bounds
from colspark.compiler.rules.containers.records import TUPLE, position, same_item

TUPLES = (TUPLE, sequence("tuple"))
SEARCHABLE = (sequence("list", "tuple"), record("list", "tuple"))
# Comparing this many numbers takes less time than the mispredicted branch that leaves a search early.
SHORT_SEARCH = 16


def _by_index(out: Emitter, value: Value) -> Value:
    return gather(out, value) if isinstance(value, Record) else value


def refill(out: Emitter, value: Value, items: Value) -> Value:
    own = sequences.changeable(out, value)
    own.set_length(out, value, 0)
    for_each(out, items, lambda item: own.append(out, value, item))
    return none()


@rule(reversed, (INDEXABLE, record("list", "tuple", "named")))
def _reversed(out: Emitter, value: Value, /) -> Value:
    value = _by_index(out, value)
    length = value.type.length(out, value)

    def item(count: Operand) -> Value:
        index = out.op("sub", out.add(length, -1), count)
        out.step_aside_if(out.compare("sge", index, value.type.length(out, value)))
        return value.type.item(out, value, index)

    return lengths.inherit(out, indexed(out, lambda: length, item), value)


@method("reverse", LIST)
def _reverse(out: Emitter, value: Value, /) -> Value:
    return refill(out, value, gather(out, _reversed(out, value)))


@method("clear", LIST)
def _clear(out: Emitter, value: Value, /) -> Value:
    return refill(out, value, Record(()))


@method("copy", LIST)
def _copy(out: Emitter, value: Value, /) -> Value:
    return apply(out, list, value)


@method("pop", LIST, INT)
def _pop(out: Emitter, value: Value, index: Value | None = None, /) -> Value:
    own = sequences.changeable(out, value)
    last = out.add(own.length(out, value), -1)
    place = position(out, index.word if index else -1, own.length(out, value))
    item = own.item(out, value, place)
    with out.count(place, last) as i:
        own.set_item(out, value, i, own.item(out, value, out.add(i, 1)))
    own.set_length(out, value, last)
    return item


@rule(operator.delitem, LIST, INT)
def _delete(out: Emitter, value: Value, index: Value, /) -> Value:
    _pop(out, value, index)
    return none()


@rule(operator.delitem, LIST, record("slice"), only="for a slice without a step")
def _delete_part(out: Emitter, value: Value, bounds: Record, /) -> Any:
    return _replace_part(out, value, bounds, Record(()))


@rule(operator.setitem, LIST, record("slice"), ANY, only="for a slice without a step")
def _replace_part(out: Emitter, value: Value, bounds: Record, source: Value, /) -> Any:
    if bounds.items[2].type != NONE:
        return NotImplemented
    own, items = sequences.changeable(out, value), gather(out, source)
    start, count, _ = slice_bounds(out, bounds, length := own.length(out, value))
    with out.count(out.add(start, count), length) as i:
        items.type.append(out, items, own.item(out, value, i))
    own.set_length(out, value, start)
    for_each(out, items, lambda item: own.append(out, value, item))
    return none()


@method("count", SEARCHABLE, ANY)
def _count(out: Emitter, value: Value, item: Value, /) -> Value:
    total = out.variable(0)
    for_each(out, value, lambda held: out.increase(total, out.to_word("i1", same_item(out, held, item))))
    return integer(out.get(total))


@method("index", SEARCHABLE, ANY)
def _index(out: Emitter, value: Value, item: Value, /) -> Value:
    place = out.variable(0)

    def visit(held: Value) -> None:
        out.jump_if(same_item(out, held, item), found)
        out.increase(place)

    with out.loop() as found:
        if isinstance(value.type, SequenceType) and value.type.item_type(out) == item.type in (INT, FLOAT):
            length = value.type.length(out, value)
            with out.when(out.compare("sle", length, SHORT_SEARCH)):
                first = _first_place(out, value, item, length)
                out.raise_if(out.compare("slt", first, 0), ValueError)
                out.set(place, first)
                raise out.jump(found)
        for_each(out, value, visit)
        raise out.throw(ValueError)
    return integer(out.get(place))


def _first_place(out: Emitter, value: Value, item: Value, length: Operand) -> Operand:
    """Or -1. It looks at all the items, from the last."""
    first = out.variable(-1)
    with out.count(0, length) as count:
        index = out.op("sub", out.add(length, -1), count)
        is_same = same_item(out, value.type.item(out, value, index), item)
        out.set(first, out.select(is_same, index, out.get(first)))
    return out.get(first)


@method("remove", LIST, ANY)
def _remove(out: Emitter, value: Value, item: Value, /) -> Value:
    _pop(out, value, _index(out, value, item))
    return none()


@method("insert", LIST, INT, WHOLE)
def _insert(out: Emitter, value: Value, index: Value, item: Value, /) -> Value:
    own = sequences.changeable(out, value)
    _, later, _ = slice_bounds(out, Record([index, none(), none()]), length := own.length(out, value))
    own.append(out, value, item)
    with out.count(0, later) as i:
        place = out.op("sub", length, i)
        own.set_item(out, value, place, own.item(out, value, out.add(place, -1)))
    own.set_item(out, value, out.op("sub", length, later), item)
    return none()


def _define_bisection(function: Any) -> None:
    @rule(function, (INDEXABLE, record("list", "tuple")), ANY)
    def write(out: Emitter, value: Value, item: Value, /) -> Value:
        items = _by_index(out, value)
        low, high = out.variable(0), out.variable(items.type.length(out, items))
        with out.loop() as found:
            out.jump_if(out.compare("sge", out.get(low), out.get(high)), found)
            middle = out.op("lshr", out.add(out.get(low), out.get(high)), 1)
            held = items.type.item(out, items, middle)
            if function is bisect.bisect_left:
                is_above = truth(out, apply(out, operator.lt, held, item))
            else:
                is_above = out.negate(truth(out, apply(out, operator.lt, item, held)))
            out.set(low, out.select(is_above, out.add(middle, 1), out.get(low)))
            out.set(high, out.select(is_above, out.get(high), middle))
        return integer(out.get(low))


_define_bisection(bisect.bisect_left)
_define_bisection(bisect.bisect_right)


@rule(tuple, ANY, priority=Priority.WIDE)
def _to_tuple(out: Emitter, source: Value, /) -> Value:
    return as_expected(out, source) or gather(out, source, "tuple")


@rule(operator.add, TUPLES, TUPLES, priority=Priority.WIDE)
def _concatenate(out: Emitter, a: Value, b: Value, /) -> Value:
    guess, result = lengths.of_concatenation(out, a, b), gather(out, a, "tuple")
    for_each(out, b, lambda item: result.type.append(out, result, item))
    return lengths.expect(out, result, guess)


@rule(operator.mul, (LIST, TUPLES), INT, priority=Priority.WIDE)
def _repeat(out: Emitter, value: Value, times: Value, /) -> Value:
    result = sequences.new_list(out, kind="list" if value.type.kind == "list" else "tuple")
    with out.count(0, out.select(truth(out, value), times.word, 0)):
        for_each(out, value, lambda item: result.type.append(out, result, item))
    return result


@rule(operator.mul, INT, (LIST, TUPLES))
def _repeat_reflected(out: Emitter, times: Value, value: Value, /) -> Value:
    return apply(out, operator.mul, value, times)


def _define_comparison(function: Any) -> None:
    @rule(function, LIST, LIST, priority=Priority.WIDE)
    @rule(function, TUPLES, TUPLES, priority=Priority.WIDE)
    def write(out: Emitter, a: Value, b: Value, /) -> Value:
        a, b = _by_index(out, a), _by_index(out, b)
        sizes = [integer(side.type.length(out, side)) for side in (a, b)]
        result = WideningVariable(out, apply(out, function, *sizes))
        with out.loop() as decided:
            with out.count(0, out.intrinsic("smin", "i64", *(size.word for size in sizes))) as i:
                x, y = a.type.item(out, a, i), b.type.item(out, b, i)
                with out.when(out.negate(same_item(out, x, y))):
                    is_equality = function in (operator.eq, operator.ne)
                    result.set(
                        boolean(function is operator.ne) if is_equality else apply(out, function, x, y)
                    )
                    raise out.jump(decided)
            raise out.jump(decided)
        return result.get()


for _function in (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge):
    _define_comparison(_function)
