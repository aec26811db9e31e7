"""The functions of `itertools` that chain and cut iterators, and make a row's pairs and combinations."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from colspark.columns.shapes import INT, NONE
from colspark.compiler.emit.dispatch import apply, call
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.iteration import (
    Adapter,
    Body,
    Stream,
    cursor_of,
    for_each,
    for_some,
    gather,
    opened,
)
from colspark.compiler.emit.merging import WideningVariable
from colspark.compiler.emit.patterns import ANY, WHOLE, record, sequence, the_class
from colspark.compiler.emit.rule_table import method, rule
from colspark.compiler.ir.builder import Diverged
from colspark.compiler.ir.graph import Block
from colspark.compiler.ir.operands import FALSE, TRUE, Operand
from colspark.compiler.model.notes import LONG_LOOPS
from colspark.compiler.model.values import INT_MAX, Record, Value, none
from colspark.compiler.python.functions import own_function
from colspark.compiler.rules.containers.records import slice_end

# Each place in a combination is a loop inside the last.
MAX_PLACES = 4
_INDEXABLE = (sequence("list", "tuple", "range"), record("list", "tuple"))


@rule(itertools.chain, rest=WHOLE)
def _chain(out: Emitter, *sources: Value) -> Value:
    def feed(body: Body) -> None:
        for i, source in enumerate(sources):
            with out.within(i):
                for_each(out, source, body)

    return Stream(out, feed)


@method("from_iterable", the_class(itertools.chain), ANY)
def _flatten(out: Emitter, _: Value, sources: Value, /) -> Value:
    sources = opened(out, sources)
    return Stream(out, lambda body: for_each(out, sources, lambda source: for_each(out, source, body)))


@rule(itertools.islice, WHOLE, WHOLE, WHOLE)
def _islice(out: Emitter, source: Value, first: Value, second: Value | None = None, /) -> Value:
    start = slice_end(out, first if second else None, 0, lambda word: word)
    stop = slice_end(out, second or first, INT_MAX, lambda word: word)
    out.raise_if(out.compare("slt", out.op("or", start, stop), 0), ValueError)
    # The items before the start are read even if the stop comes sooner.
    end, count = out.intrinsic("smax", "i64", start, stop), out.variable(0)
    if isinstance(source, Stream):

        def feed(body: Body) -> None:
            def visit(item: Value) -> None:
                with out.when(out.compare("sge", out.increase(count), start)):
                    body(item)
                out.jump_if(out.compare("sge", out.get(count), end), done)

            done = out.graph.new_block()
            out.jump_if(out.compare("eq", end, 0), done)
            with suppress(Diverged):
                for_some(out, source, visit)
                out.jump(done)
            out.block = done

        return Stream(out, feed)
    cursor = cursor_of(out, source)

    def advance(done: Block) -> Value:
        item = None
        with out.loop() as found:
            out.poll()
            out.jump_if(out.compare("sge", place := out.get(count), end), done)
            # If the source ends or raises, this has ended for good.
            out.set(count, INT_MAX)
            item = cursor.next(out, done)
            out.set(count, out.add(place, 1))
            out.jump_if(out.compare("sge", place, start), found)
        if item is None:
            raise Diverged
        return item

    return Adapter(advance)


@rule(itertools.pairwise, WHOLE)
def _pairwise(out: Emitter, source: Value, /) -> Value:
    source = opened(out, source)

    def feed(body: Body) -> None:
        last, has_last = WideningVariable(out), out.variable(FALSE, "i1")

        def visit(item: Value) -> None:
            with out.when(out.get(has_last)):
                body(Record([last.get(), item]))
            last.set(item)
            out.set(has_last, TRUE)

        for_each(out, source, visit)

    return Stream(out, feed)


def _tuples(out: Emitter, pools: Sequence[Value], start: Callable[[Operand], Operand]) -> Value:
    """An item of each pool. `start` gives a place's first index from the index of the place before."""
    out.notes.add(LONG_LOOPS)

    def loop(body: Body, items: list[Value], first: Operand) -> None:
        if len(items) == len(pools):
            body(Record(items))
            return
        pool = pools[len(items)]
        with out.count(first, pool.type.length(out, pool)) as index:
            out.poll()
            loop(body, [*items, pool.type.item(out, pool, index)], start(index))

    return Stream(out, lambda body: loop(body, [], 0))


@rule(itertools.combinations, WHOLE, INT, only=f"with a constant `r` of up to {MAX_PLACES}")
def _combinations(out: Emitter, iterable: Value, r: Value) -> Any:
    if (count := out.constant(r)) not in range(MAX_PLACES + 1):
        return NotImplemented
    return _tuples(out, [gather(out, iterable)] * count, lambda index: out.add(index, 1))


@rule(itertools.combinations_with_replacement, WHOLE, INT, only=f"with a constant `r` of up to {MAX_PLACES}")
def _with_replacement(out: Emitter, iterable: Value, r: Value) -> Any:
    if (count := out.constant(r)) not in range(MAX_PLACES + 1):
        return NotImplemented
    return _tuples(out, [gather(out, iterable)] * count, lambda index: index)


@rule(itertools.permutations, WHOLE, INT, only=f"with a constant `r` of up to {MAX_PLACES}")
def _permutations(out: Emitter, iterable: Value, r: Value) -> Any:
    if (count := out.constant(r)) not in range(MAX_PLACES + 1):
        return NotImplemented
    numbered = _tuples(out, [gather(out, apply(out, enumerate, iterable))] * count, lambda _: 0)

    def feed(body: Body) -> None:
        def visit(picked: Any) -> None:
            differ: Operand = TRUE
            for a, b in itertools.combinations(picked.items, 2):
                differ = out.both(differ, out.compare("ne", a.items[0].word, b.items[0].word))
            with out.when(differ):
                body(Record([pair.items[1] for pair in picked.items]))

        for_each(out, numbered, visit)

    return Stream(out, feed)


@rule(itertools.product, rest=WHOLE, only=f"for up to {MAX_PLACES} iterables")
def _product(out: Emitter, *sources: Value) -> Any:
    if len(sources) > MAX_PLACES:
        return NotImplemented
    return _tuples(out, [gather(out, source) for source in sources], lambda _: 0)


@rule(itertools.accumulate, WHOLE, ANY)
def _accumulate(out: Emitter, iterable: Value, func: Value | None = None) -> Value:
    source = opened(out, iterable)

    def feed(body: Body) -> None:
        total, has_total = WideningVariable(out), out.variable(FALSE, "i1")

        def added(item: Value) -> Value:
            if func is None or func.type == NONE:
                return apply(out, operator.add, total.get(), item)
            return call(out, func, total.get(), item)

        def visit(item: Value) -> None:
            total.set(out.branch(out.get(has_total), lambda: added(item), lambda: item))
            out.set(has_total, TRUE)
            body(total.get())

        for_each(out, source, visit)

    return Stream(out, feed)


def _longest(first: Any, second: Any, filler: Any) -> Iterator[tuple[Any, Any]]:
    place = 0
    while place < len(first) or place < len(second):
        yield first[place] if place < len(first) else filler, second[place] if place < len(second) else filler
        place += 1


@rule(itertools.zip_longest, _INDEXABLE, _INDEXABLE, WHOLE)
def _zip_longest(out: Emitter, first: Value, second: Value, /, *, fillvalue: Value | None = None) -> Value:
    return own_function(out, _longest).call(out, [first, second, fillvalue or none()], {})


def _taken(test: Any, items: Iterable[Any]) -> Iterator[Any]:
    for item in items:
        if not test(item):
            return
        yield item


def _left(test: Any, items: Iterable[Any]) -> Iterator[Any]:
    has_begun = False
    for item in items:
        if has_begun := has_begun or not test(item):
            yield item


def _spread(function: Any, rows: Iterable[Any]) -> Iterator[Any]:
    for row in rows:
        yield function(*row)


def _define(function: Any, generator: Any) -> None:
    @rule(function, ANY, WHOLE)
    def write(out: Emitter, given: Value, source: Value, /) -> Value:
        return own_function(out, generator).call(out, [given, opened(out, source)], {})


_define(itertools.takewhile, _taken)
_define(itertools.dropwhile, _left)
_define(itertools.starmap, _spread)
