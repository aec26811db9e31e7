"""Lists, ranges and groups: sequences whose length is known only at run time."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from typing import Any

from colspark.columns.shapes import BOOL, INT
from colspark.compiler.emit import keys, lengths, reuse, sequences
from colspark.compiler.emit.column_reads import ColumnList
from colspark.compiler.emit.dispatch import as_int
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.iteration import Cursor, Stream, for_each, gather
from colspark.compiler.emit.patterns import ANY, WHOLE, record, sequence
from colspark.compiler.emit.rule_table import Priority, method, rule
from colspark.compiler.ir.operands import FALSE, TRUE, Operand, literal
from colspark.compiler.model.notes import LONG_LOOPS
from colspark.compiler.model.values import (
    HashedType,
    Record,
    SequenceType,
    Type,
    Value,
    boolean,
    integer,
    none,
)
from colspark.compiler.rules.containers.records import position, same_item, slice_end
from colspark.compiler.rules.numbers.integers import checked, compare

INDEXABLE = sequence("list", "tuple", "range")
LIST = (sequence("list"), record("list"))


@dataclass(frozen=True)
class Range(SequenceType):
    """Its parts are the start, the length and the step."""

    kind = "range"
    kinds = ("i64", "i64", "i64")

    def item_type(self, out: Emitter) -> Type:
        return INT

    def length(self, out: Emitter, value: Value) -> Operand:
        return value.parts[1]

    def item(self, out: Emitter, value: Value, index: Operand) -> Value:
        start, _, step = value.parts
        return integer(out.add(out.op("mul", index, step), start))


def steps_between(out: Emitter, start: Operand, stop: Operand, step: Operand) -> Operand:
    """The length of a range whose step is not zero."""
    span = checked(out, "sub", stop, start)
    if literal(step) == 1:
        return out.intrinsic("smax", "i64", span, 0)
    is_forwards = compare(out, operator.gt, step, 0)
    span = out.select(is_forwards, span, checked(out, "sub", 0, span))
    stride = out.select(is_forwards, step, out.op("sub", 0, step))
    whole = out.divide("udiv", out.op("sub", span, 1), stride)
    return out.select(out.compare("sgt", span, 0), out.add(whole, 1), 0)


@rule(range, INT, INT, INT)
def _range(out: Emitter, first: Value, second: Value | None = None, step: Value = integer(1), /) -> Value:  # noqa: B008
    start, stop = (first.word, second.word) if second else (0, first.word)
    out.raise_if(compare(out, operator.eq, step.word, 0), ValueError)
    if not isinstance(stop, int) or abs(stop) > 10_000:
        out.notes.add(LONG_LOOPS)
    result = Value(Range(), [start, steps_between(out, start, stop, step.word), step.word])
    ends = Record([first, second, step] if second else [integer(0), first, step])
    return lengths.expect(out, result, lambda: lengths.of_range(out, ends))


def slice_bounds(out: Emitter, bounds: Record, length: Operand) -> tuple[Operand, Operand, Operand]:
    """The first index, the number of items and the step that a slice takes from a sequence."""
    step = slice_end(out, bounds.items[2], 1, lambda word: word)
    out.raise_if(compare(out, operator.eq, step, 0), ValueError)
    is_forwards = compare(out, operator.gt, step, 0)
    low, high = out.select(is_forwards, 0, -1), out.select(is_forwards, length, out.add(length, -1))

    def clamp(index: Operand) -> Operand:
        from_end = out.intrinsic("smax", "i64", out.add(index, length), low)
        return out.select(
            compare(out, operator.lt, index, 0), from_end, out.intrinsic("smin", "i64", index, high)
        )

    start = slice_end(out, bounds.items[0], out.select(is_forwards, low, high), clamp)
    stop = slice_end(out, bounds.items[1], out.select(is_forwards, high, low), clamp)
    return start, steps_between(out, start, stop, step), step


@rule(len, SequenceType)
def _length(out: Emitter, value: Value, /) -> Value:
    return integer(value.type.length(out, value))


@rule(operator.truth, SequenceType)
def _truth(out: Emitter, value: Value, /) -> Value:
    return boolean(out.compare("ne", value.type.length(out, value), 0))


@rule(operator.getitem, INDEXABLE, INT)
def _item(out: Emitter, value: Value, index: Value, /) -> Value:
    return value.type.item(out, value, position(out, index.word, value.type.length(out, value)))


@rule(
    operator.getitem,
    (sequence("list", "tuple"), record("list", "tuple")),
    record("slice"),
    priority=Priority.WIDE,
)
def _part(out: Emitter, value: Value, bounds: Record, /) -> Value:
    return lengths.expect(out, _sliced(out, value, bounds), lambda: lengths.of_slice(out, bounds))


def _sliced(out: Emitter, value: Value, bounds: Record) -> Value:
    kind = value.type.kind
    value = gather(out, value) if isinstance(value, Record) else value
    start, count, step = slice_bounds(out, bounds, value.type.length(out, value))
    if isinstance(value.type, ColumnList) and step == 1 and sequences.LISTS_CHANGE not in out.knowledge.facts:
        return Value(value.type, [out.add(value.parts[0], start), count])
    result = sequences.new_list(out, kind=kind)
    with out.count(0, count) as i:
        result.type.append(out, result, value.type.item(out, value, out.add(out.op("mul", i, step), start)))
    return result


@rule(operator.contains, sequence("range"), (INT, BOOL))
def _in_range(out: Emitter, value: Value, item: Value, /) -> Value:
    start, length, step = value.parts
    number, is_forwards = as_int(out, item).word, compare(out, operator.gt, step, 0)
    low, high = out.select(is_forwards, start, number), out.select(is_forwards, number, start)
    # The distance and the stride are unsigned, so neither overflows.
    steps = out.op("sub", high, low)
    is_reached = out.compare("sge", high, low)
    if literal(step) != 1:
        operands = steps, out.select(is_forwards, step, out.op("sub", 0, step))
        steps = out.divide("udiv", *operands)
        is_reached = out.both(is_reached, out.compare("eq", out.divide("urem", *operands), 0))
    return boolean(out.both(is_reached, out.compare("ult", steps, length)))


def _check_sought(container: Value, item: Value) -> None:
    """A view may be of a dict's keys, among which CPython looks by hash."""
    if getattr(container.type, "kind", None) == "view":
        keys.check_key(item.type)


@rule(operator.contains, record("tuple", "named", "list", "view"), ANY)
def _among_fields(out: Emitter, value: Record, item: Value, /) -> Value:
    _check_sought(value, item)

    def from_field(i: int) -> Value:
        if i == len(value.items):
            return boolean(False)
        return out.branch(
            same_item(out, value.items[i], item), lambda: boolean(True), lambda: from_field(i + 1)
        )

    return from_field(0)


@rule(operator.contains, SequenceType, ANY, priority=Priority.WIDE)
def _contains(out: Emitter, value: Value, item: Value, /) -> Value:
    _check_sought(value, item)
    found = out.variable(TRUE, "i1")
    with out.loop() as done:
        for_each(out, value, lambda held: out.jump_if(same_item(out, held, item), done))
        out.set(found, FALSE)
        raise out.jump(done)
    return boolean(out.get(found))


@rule(list, ANY)
def _to_list(out: Emitter, source: Value | None = None, /) -> Value:
    if source is None or record("tuple", "named", "row", "list", "view")(source):
        return sequences.list_of(out, getattr(source, "items", ()))
    if isinstance(source.type, ColumnList) and sequences.LISTS_CHANGE not in out.knowledge.facts:
        return lengths.inherit(out, Value(ColumnList(source.type.place, "list"), source.parts), source)
    return (sequence("list")(source) and reuse.taken_over(out, source)) or gather(out, source)


@rule(operator.add, LIST, LIST, priority=Priority.WIDE)
def _concatenate(out: Emitter, a: Value, b: Value, /) -> Value:
    guess = lengths.of_concatenation(out, a, b)
    result = reuse.taken_over(out, a) or gather(out, a)
    for_each(out, b, lambda item: result.type.append(out, result, item))
    return lengths.expect(out, result, guess)


@method("append", LIST, WHOLE)
def _append(out: Emitter, value: Value, item: Value, /) -> Value:
    sequences.changeable(out, value).append(out, value, item)
    return none()


@method("extend", LIST, ANY)
def _extend(out: Emitter, value: Value, more: Value, /) -> Value:
    own = sequences.changeable(out, value)
    # A list that is extended by itself takes only the items that it had.
    source = gather(out, more) if more.type == own else more
    for_each(out, source, lambda item: own.append(out, value, item))
    return none()


@rule(operator.iadd, LIST, ANY)
def _extend_in_place(out: Emitter, value: Value, more: Value, /) -> Any:
    # NumPy's reflected addition would take over from the list's own.
    is_plain = isinstance(more, Record | Cursor | Stream) or isinstance(more.type, SequenceType | HashedType)
    if not is_plain or record("series")(more):
        return NotImplemented
    _extend(out, value, more)
    return value


@rule(operator.setitem, LIST, INT, WHOLE)
def _set_item(out: Emitter, value: Value, index: Value, item: Value, /) -> Value:
    own = sequences.changeable(out, value)
    own.set_item(out, value, position(out, index.word, own.length(out, value)), item)
    return none()
