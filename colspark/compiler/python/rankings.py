"""Calls that look only at the first few of some items in order: `max(xs)`, `sorted(xs)[:3]` and the like."""

from __future__ import annotations

import heapq
import operator
from types import CodeType, FunctionType
from typing import Any

from colspark.compiler.python.control_flow import runs_of
from colspark.plan.needs import Look, Path, Ranking

BUILT_INS = {"sorted": sorted, "max": max, "min": min}
# Stands for the items among a call's arguments, and for any argument that is not known.
ITEMS, UNKNOWN = object(), object()


def ranking_of(function: Any, arguments: list[Any], keywords: dict[str, Any]) -> Ranking | None:
    """What the call looks at. For `sorted`, it has no count."""
    keywords = dict(keywords)
    order = _fields_of(keywords.pop("key", None))
    match arguments:
        case [items] if items is ITEMS and function is sorted:
            count, largest = 0, keywords.pop("reverse", False)
        case [items] if items is ITEMS and (function is max or function is min):
            count, largest = 1, function is max
        case [int(count), items] if items is ITEMS and (
            function is heapq.nlargest or function is heapq.nsmallest
        ):
            count, largest = max(count, 1), function is heapq.nlargest
        case _:
            return None
    return None if keywords or order is None or type(largest) is not bool else Ranking(count, largest, *order)


def part_of(whole: Ranking, index: Any) -> Ranking | None:
    """What an index or a slice of a sorted list looks at, if it stays near one end."""
    if type(index) is int:
        index = slice(index, index + 1 or None)
    if not isinstance(index, slice) or index.step is not None:
        return None
    start, stop = index.start or 0, index.stop
    if type(start) is not int or not (stop is None or type(stop) is int):
        return None
    if start >= 0 and stop is not None and stop >= 0:
        return whole._replace(count=max(stop, 1))
    if start < 0 and (stop is None or stop < 0):
        return whole._replace(count=-start, largest=not whole.largest)
    return None


def _fields_of(key: Any) -> tuple[tuple[Path, ...], bool] | None:
    """The fields of an item that make up its key, and whether the first is negated.

    The key only takes fields, negates them and packs them, so it fails on one item only if on all of a type.
    """
    if key is None:
        return ((),), False
    if type(key) is operator.itemgetter:
        indexes = key.__reduce__()[1]
        return (tuple((Look("item", i),) for i in indexes), False) if {*map(type, indexes)} == {int} else None
    code = key.__code__ if type(key) is FunctionType else key
    if not isinstance(code, CodeType) or code.co_argcount != 1 or len(runs := runs_of(code)) != 1:
        return None
    stack: list[Any] = []
    steps = [(name, argument) for name, argument, *_ in next(iter(runs.values())).instructions]
    if steps[-2:-1] and steps[-2][0] == "tuple" and steps[-2][1]:
        del steps[-2]
    for name, argument in steps:
        match name, argument, stack:
            case "pop", 0, _:
                pass
            case "load" | "take", _, _ if argument == code.co_varnames[0]:
                stack.append(((), False))
            case "constant", int(), _:
                stack.append(argument)
            case "apply", (operator.getitem, 2), [*_, (path, False), int(index)]:
                stack[-2:] = [((*path, Look("item", index)), False)]
            case "attribute", _, [*_, (path, False)]:
                stack[-1] = (*path, Look("attribute", argument)), False
            case "apply", (operator.neg, 1), [*_, (path, False)]:
                stack[-1] = path, True
            case "return", _, _ if {*map(type, stack)} == {tuple}:
                return tuple(path for path, _ in stack), stack[0][1]
            case _:
                return None
    return None
