"""The built-ins that make iterators, and those that reduce one to a value."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from colspark.columns.shapes import BOOL, FLOAT, INT, NONE, Binary
from colspark.compiler.emit import lengths
from colspark.compiler.emit.dispatch import apply, call, truth
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.iteration import Adapter, Cursor, Stream, cursor_of, for_each, for_some, items_of
from colspark.compiler.emit.merging import WideningVariable
from colspark.compiler.emit.patterns import ANY, WHOLE, matches
from colspark.compiler.emit.rule_table import Priority, method, rule
from colspark.compiler.ir.builder import Diverged
from colspark.compiler.ir.graph import Block
from colspark.compiler.ir.operands import FALSE, TRUE
from colspark.compiler.model.values import (
    UNKNOWN,
    Record,
    Value,
    boolean,
    integer,
    is_mutable,
    none,
    options_of,
    real,
)
from colspark.compiler.refusals import Unsupported
from colspark.compiler.rules.containers.records import TUPLE, same_item
from colspark.compiler.rules.numbers import floats
from colspark.compiler.rules.numbers.integers import checked

_READ_TWICE = "reading a `zip` that also makes a `dict`"


@rule(iter, WHOLE)
def _iterator(out: Emitter, source: Value, /) -> Value:
    return cursor_of(out, source)


@rule(next, (Cursor, Stream), WHOLE)
def _next(out: Emitter, source: Value, default: Value | None = None, /) -> Value:
    arrivals: list[tuple[Block, list[Value]]] = []

    def first(item: Value) -> None:
        arrivals.append((out.block, [item]))
        raise Diverged

    try:
        for_some(out, source, first)
        if default:
            arrivals.append((out.block, [default]))
    except Diverged:
        pass
    return out.meet(arrivals)[0]


@method("__next__", (Cursor, Stream))
def _next_by_name(out: Emitter, source: Value, /) -> Value:
    return _next(out, source)


@rule(enumerate, WHOLE, INT)
def _enumerate(out: Emitter, iterable: Value, start: Value = integer(0)) -> Value:  # noqa: B008
    count = out.variable(start.word)

    def numbered(item: Value) -> Value:
        number = out.get(count)
        out.set(count, checked(out, "add", number, 1))
        return Record([integer(number), item])

    return _transformed(out, iterable, numbered)


def _transformed(out: Emitter, source: Value, transform: Callable[[Value], Value]) -> Value:
    if isinstance(source, Stream):
        stream = Stream(out, lambda body: source.feed(out, lambda item: body(transform(item))))
        return lengths.inherit(out, stream, source)
    cursor = cursor_of(out, source)
    return lengths.inherit(out, Adapter(lambda done: transform(cursor.next(out, done))), source)


class ZipCursor(Adapter):
    def __init__(self, out: Emitter, sources: Sequence[Value], is_strict: bool) -> None:
        super().__init__(lambda done: self._next_row(out, done))
        self.sources = sources
        self.is_strict = is_strict
        self.loops = out.loops
        self._cursors = [cursor_of(out, source) for source in sources]
        self._was_read = self._is_taken = False
        lengths.inherit(out, self, *sources)

    def is_fresh(self, out: Emitter) -> bool:
        return not (self._was_read or self._is_taken) and set(out.loops) <= set(self.loops)

    def take_over(self, out: Emitter) -> list[Cursor]:
        """Its cursors, for a caller that reads them from start to end in its place."""
        if not self.is_fresh(out):
            raise Unsupported(_READ_TWICE, "a new `zip` for each use does")
        self._is_taken = True
        return self._cursors

    def _next_row(self, out: Emitter, done: Block) -> Value:
        if self._is_taken:
            raise Unsupported(_READ_TWICE, "a new `zip` for each use does")
        self._was_read = True
        if not self.is_strict:
            return Record([cursor.next(out, done) for cursor in self._cursors])
        first, *others = self._cursors
        ended = out.graph.new_block()
        # Wherever the lengths differ, control comes to a block that leads nowhere, and so steps aside.
        with out.at(ended):
            for cursor in others:
                also_ended = out.graph.new_block()
                with suppress(Diverged):
                    cursor.next(out, also_ended)
                out.block = also_ended
            out.jump(done)
        return Record([first.next(out, ended), *(c.next(out, out.graph.new_block()) for c in others)])


@rule(zip, WHOLE, BOOL, rest=WHOLE, only="with a constant `strict`")
def _zip(out: Emitter, first: Value, /, *others: Value, strict: Value | None = None) -> Any:
    is_strict = out.constant(strict) if strict else False
    return NotImplemented if is_strict is UNKNOWN else ZipCursor(out, [first, *others], is_strict)


@rule(map, ANY, rest=WHOLE)
def _map(out: Emitter, function: Value, first: Value, /, *others: Value) -> Value:
    def transform(item: Any) -> Value:
        return call(out, function, *(item.items if others else [item]))

    def mapped(source: Value) -> Value:
        return _transformed(out, source, transform)

    source = _zip(out, first, *others) if others else first
    lengths.note_mapping(out, result := mapped(source), source, mapped)
    return result


@rule(tuple, (Cursor, Stream), priority=Priority.SPECIAL)
def _field_by_field(out: Emitter, iterator: Value, /) -> Any:
    """`tuple(x + y for x, y in zip(a, b))` of tuples is written once for each field, to keep its type."""
    source, remake = lengths.mappings(out).get(iterator, (None, None))
    if (
        remake is None
        or not isinstance(source, ZipCursor)
        or not all(matches(TUPLE, s) for s in source.sources)
    ):
        return NotImplemented
    columns = [record.items for record in source.sources]  # type: ignore[attr-defined]
    if len({*map(len, columns)}) > 1 or len(columns[0]) > lengths.MAX_ITEMS or not source.is_fresh(out):
        return NotImplemented
    source.take_over(out)
    items = []
    for number, row in enumerate(zip(*columns, strict=True)):
        with out.within(number):
            items.append(_next(out, remake(cursor_of(out, Record([Record(row)])))))
    return Record(items)


@rule(filter, ANY, WHOLE)
def _filter(out: Emitter, function: Value, source: Value, /) -> Value:
    source = source if isinstance(source, Stream) else cursor_of(out, source)

    def feed(body: Callable[[Value], None]) -> None:
        def visit(item: Value) -> None:
            with out.when(truth(out, item if function.type == NONE else call(out, function, item))):
                body(item)

        for_each(out, source, visit)

    return Stream(out, feed)


def _define_quantifier(function: Any, decisive: bool) -> None:
    @rule(function, WHOLE)
    def write(out: Emitter, source: Value, /) -> Value:
        result = out.variable(boolean(decisive).word, "i1")

        def visit(item: Value) -> None:
            holds = truth(out, item)
            out.jump_if(holds if decisive else out.negate(holds), done)

        done = out.graph.new_block()
        try:
            for_some(out, source, visit)
            out.set(result, boolean(not decisive).word)
            out.jump(done)
        except Diverged:
            pass
        out.block = done
        return boolean(out.get(result))


_define_quantifier(any, True)
_define_quantifier(all, False)


@rule(operator.contains, (Cursor, Stream), ANY)
def _contains(out: Emitter, source: Value, item: Value, /) -> Value:
    return apply(out, any, _transformed(out, source, lambda held: boolean(same_item(out, held, item))))


def fold(out: Emitter, source: Value, start: Value, combine: Callable[[Value, Value], Value]) -> Value:
    if isinstance(source, Record):
        return functools.reduce(combine, items_of(out, source), start)
    total = WideningVariable(out, start)
    for_each(out, source, lambda item: total.set(combine(total.get(), item)))
    return total.get()


@rule(sum, WHOLE, ANY, only="for numbers, tuples, lists and arrays")
def _sum(out: Emitter, source: Value, /, start: Value = integer(0)) -> Any:  # noqa: B008
    if isinstance(start.type, Binary):
        return NotImplemented
    total = _added_up(out, source, start)
    if start.type == INT and any(map(is_mutable, options_of(total.type))):
        # No column holds both arrays, or instances, and the int that is the sum of none.
        out.step_aside_if(out.holds(total, INT))
        return out.without(total, INT)
    return total


def _added_up(out: Emitter, source: Value, start: Value) -> Value:
    if not floats.SUM_COMPENSATES or start.type not in (INT, FLOAT):
        return fold(out, source, start, lambda total, item: apply(out, operator.add, total, item))
    error = out.variable(floats.ZERO, "double")

    def add(total: Value, item: Value) -> Value:
        result = apply(out, operator.add, total, item)
        if total.type == FLOAT and item.type not in (FLOAT, INT, BOOL):
            out.step_aside_if(out.compare_floats("une", out.get(error), floats.ZERO))
        elif total.type == FLOAT and (item.type == FLOAT or floats.SUM_COMPENSATES_INTS):
            lost = floats.rounding_error(out, total.word, floats.as_float(out, item), result.word)
            out.set(error, out.float_op("fadd", out.get(error), lost))
        return result

    def finish(total: Value) -> Value:
        if total.type != FLOAT:
            return total
        lost = out.get(error)
        matters = out.both(out.compare_floats("une", lost, floats.ZERO), floats.is_finite(out, lost))
        return real(out.select(matters, out.float_op("fadd", total.word, lost), total.word, "double"))

    def combine(total: Value, item: Value) -> Value:
        return out.cases(total, lambda held: out.cases(item, lambda term: add(held, term)))

    return out.cases(fold(out, source, start, combine), finish)


@rule(math.prod, WHOLE, ANY)
def _product(out: Emitter, source: Value, /, *, start: Value = integer(1)) -> Value:  # noqa: B008
    return fold(out, source, start, lambda total, item: apply(out, operator.mul, total, item))


def reduce(
    out: Emitter, source: Value, begin: Callable[[Value], Value], combine: Callable[[Value, Value], Value]
) -> tuple[Any, Callable[[], Value]]:
    """Fold from `begin(first item)`. Gives whether there were items, and a way to get the result if so."""
    if isinstance(source, Record) and (items := items_of(out, source)):
        result = functools.reduce(combine, items[1:], begin(items[0]))
        return TRUE, lambda: result
    total, has_items = WideningVariable(out), out.variable(FALSE, "i1")

    def visit(item: Value) -> None:
        def first() -> Value:
            total.set(begin(item))
            out.set(has_items, TRUE)
            return none()

        def later() -> Value:
            total.set(combine(total.get(), item))
            return none()

        out.branch(out.negate(out.get(has_items)), first, later, is_rare=True)

    for_each(out, source, visit)
    return out.get(has_items), total.get


@rule(functools.reduce, ANY, WHOLE, WHOLE)
def _reduce(out: Emitter, function: Value, source: Value, initial: Value | None = None, /) -> Value:
    if initial:
        return fold(out, source, initial, lambda total, item: call(out, function, total, item))
    has_items, result = reduce(
        out, source, lambda item: item, lambda total, item: call(out, function, total, item)
    )
    out.raise_if(out.negate(has_items), TypeError)
    return result()


def _define_extreme(function: Any, beats: Any) -> None:
    @rule(function, WHOLE, ANY, WHOLE, rest=WHOLE, only="with a `default` only for one iterable")
    def write(
        out: Emitter, first: Value, /, *others: Value, key: Value | None = None, default: Value | None = None
    ) -> Any:
        if others and default:
            return NotImplemented

        def keyed(item: Value) -> Value:
            return Record([item if key is None or key.type == NONE else call(out, key, item), item])

        def better(best: Any, item: Value) -> Value:
            rival: Any = keyed(item)
            # The first of equals wins.
            return out.pick(truth(out, apply(out, beats, rival.items[0], best.items[0])), rival, best)

        def empty() -> Value:
            if default is None:
                raise out.throw(ValueError)
            return default

        has_items, best = reduce(out, Record([first, *others]) if others else first, keyed, better)
        return out.branch(has_items, lambda: best().items[1], empty)  # type: ignore[attr-defined]


_define_extreme(max, operator.gt)
_define_extreme(min, operator.lt)
