"""`heapq`. A heap's layout shows in its list, so these move the items just as CPython does."""

from __future__ import annotations

import heapq
from collections.abc import Iterable
from typing import Any

from colspark.columns.shapes import INT
from colspark.compiler.emit import sequences
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.patterns import ANY, WHOLE
from colspark.compiler.emit.rule_table import rule
from colspark.compiler.model.values import Value, boolean, none
from colspark.compiler.python.functions import inline
from colspark.compiler.rules.containers.lists import LIST


def _rise(heap: list[Any], top: int, place: int, item: Any) -> None:
    """Put the item at `place`, or as far above it as it belongs, but no higher than `top`."""
    while place > top and item < heap[(place - 1) >> 1]:
        heap[place] = heap[(place - 1) >> 1]
        place = (place - 1) >> 1
    heap[place] = item


def _sink(heap: list[Any], top: int, item: Any) -> None:
    """Put the item in place of the one at `top`: the lesser children move up, and it rises from a leaf."""
    place, size = top, len(heap)
    while (child := 2 * place + 1) < size:
        if child + 1 < size and not heap[child] < heap[child + 1]:
            child += 1
        heap[place] = heap[child]
        place = child
    _rise(heap, top, place, item)


def _push(heap: list[Any], item: Any) -> None:
    heap.append(item)
    _rise(heap, 0, len(heap) - 1, item)


def _pop(heap: list[Any]) -> Any:
    last = heap.pop()
    return _replace(heap, last) if heap else last


def _replace(heap: list[Any], item: Any) -> Any:
    least = heap[0]
    _sink(heap, 0, item)
    return least


def _push_and_pop(heap: list[Any], item: Any) -> Any:
    return _replace(heap, item) if heap and heap[0] < item else item


def _heapify(heap: list[Any]) -> None:
    for top in range(len(heap) // 2 - 1, -1, -1):
        _sink(heap, top, heap[top])


def _define(function: Any, recipe: Any, needs_items: bool = False) -> None:
    def change(out: Emitter, heap: Value, *item: Value) -> Value:
        own = sequences.changeable(out, heap)
        if needs_items:
            out.raise_if(out.compare("eq", own.length(out, heap), 0), IndexError)
        # After a comparison that fails, only CPython knows how far the items have moved.
        return inline(out, recipe, heap, *item)

    if recipe.__code__.co_argcount == 1:
        rule(function, LIST)(lambda out, heap, /: change(out, heap))
    else:
        rule(function, LIST, WHOLE)(lambda out, heap, item, /: change(out, heap, item))


_define(heapq.heappush, _push)
_define(heapq.heappop, _pop, needs_items=True)
_define(heapq.heapreplace, _replace, needs_items=True)
_define(heapq.heappushpop, _push_and_pop)
_define(heapq.heapify, _heapify)


def _best(count: int, items: Iterable[Any], key: Any, largest: bool) -> list[Any]:
    return sorted(items, key=key, reverse=largest)[:count]


def _only_best(items: Iterable[Any], key: Any, largest: bool) -> list[Any]:
    listed = list(items)
    return [max(listed, key=key) if largest else min(listed, key=key) for _ in range(min(len(listed), 1))]


def _define_selection(function: Any) -> None:
    @rule(function, INT, WHOLE, ANY)
    def write(out: Emitter, n: Value, iterable: Value, key: Value | None = None) -> Value:
        # For none of the items, CPython may not read them at all.
        out.step_aside_if(out.compare("slt", n.word, 1))
        arguments = iterable, key or none(), boolean(function is heapq.nlargest)
        return inline(out, _only_best, *arguments) if n.const == 1 else inline(out, _best, n, *arguments)


_define_selection(heapq.nlargest)
_define_selection(heapq.nsmallest)
