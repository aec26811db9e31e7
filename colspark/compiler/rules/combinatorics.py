"""The functions of `itertools` that make a row's pairs and combinations."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from colspark.columns.shapes import INT
from colspark.compiler.emitter import Emitter
from colspark.compiler.ir.graph import Operand
from colspark.compiler.iteration import Body, Stream, for_each, gather
from colspark.compiler.joins import Cell
from colspark.compiler.rules.table import ANY, WHOLE, method, rule, the_class
from colspark.compiler.values import Record, Value

# Each place in a combination is a loop inside the last.
MAX_PLACES = 4


@rule(itertools.chain, rest=WHOLE)
def _chain(out: Emitter, *sources: Value) -> Value:
    def feed(body: Body) -> None:
        for i, source in enumerate(sources):
            with out.within(i):
                for_each(out, source, body)

    return Stream(out, feed)


@method("from_iterable", the_class(itertools.chain), ANY)
def _flatten(out: Emitter, _: Value, sources: Value, /) -> Value:
    return Stream(out, lambda body: for_each(out, sources, lambda source: for_each(out, source, body)))


@rule(itertools.pairwise, WHOLE)
def _pairwise(out: Emitter, source: Value, /) -> Value:
    def feed(body: Body) -> None:
        last, has_last = Cell(out), out.variable("false", "i1")

        def visit(item: Value) -> None:
            with out.when(out.get(has_last)):
                body(Record([last.get(), item]))
            last.set(item)
            out.set(has_last, "true")

        for_each(out, source, visit)

    return Stream(out, feed)


def _tuples(out: Emitter, pools: Sequence[Value], start: Callable[[Operand], Operand]) -> Value:
    """An item of each pool. `start` gives a place's first index from the index of the place before."""
    out.notes.add("long loops")

    def loop(body: Body, items: list[Value], first: Operand) -> None:
        if len(items) == len(pools):
            body(Record(items))
            return
        pool = pools[len(items)]
        with out.count(first, pool.type.length(out, pool)) as index:
            out.poll()
            loop(body, [*items, pool.type.item(out, pool, index)], start(index))

    return Stream(out, lambda body: loop(body, [], 0))


@rule(itertools.combinations, WHOLE, INT)
def _combinations(out: Emitter, iterable: Value, r: Value) -> Any:
    if (count := out.constant(r)) not in range(MAX_PLACES + 1):
        return NotImplemented
    return _tuples(out, [gather(out, iterable)] * count, lambda index: out.add(index, 1))


@rule(itertools.product, rest=WHOLE)
def _product(out: Emitter, *sources: Value) -> Any:
    if len(sources) > MAX_PLACES:
        return NotImplemented
    return _tuples(out, [gather(out, source) for source in sources], lambda _: 0)
