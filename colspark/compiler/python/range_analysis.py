"""Whether a stage's first filters could keep any row of which only the range of each field is known.

It follows their bytecode with a `Between` for each field, and takes each way that a comparison could go. It
runs nothing of the user's, and of Python's only what computes on values that cannot change. Whatever else it
meets, and any exception, counts as keeping the row. So a row is ruled out only if it neither raises nor has
an effect.
"""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Sequence
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum, auto
from functools import partial
from types import BuiltinMethodType, FunctionType, MethodType, NoneType
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from colspark.columns.ranges import Between, RowRanges
from colspark.columns.types.pandas_times import PandasTimedelta, Timestamp
from colspark.compiler.model import captures
from colspark.compiler.python.attributes import plain_attribute
from colspark.compiler.python.control_flow import runs_of
from colspark.core.broadcast import Broadcast
from colspark.core.row import Row
from colspark.core.world import modules
from colspark.core.world.export import Opaque

# Past these, a filter is taken to keep some row.
MAX_WAYS, MAX_RUNS, MAX_DEPTH = 128, 200, 8
# A larger collection is taken to have an item within any range.
MAX_ITEMS = 10_000

_CLASSES = (bool, int, float, str, bytes, date, datetime, time, timedelta, Decimal, timezone, ZoneInfo, range)
_PLAIN = frozenset({*_CLASSES, NoneType, slice, np.float64, np.int64})
_PURE_FUNCTIONS = (*_CLASSES, abs, len, max, min, round)
_READS_CLOCK = frozenset({"now", "today", "utcnow", "clear_cache"})
_COLLECTIONS = (tuple, list, set, frozenset, dict)
_ORDERS = (operator.lt, operator.le, operator.gt, operator.ge)
# The fields of a time, from the largest, each with its least and greatest value.
_FIELDS = {"year": (1, 9999), "month": (1, 12), "day": (1, 31), "hour": (0, 23), "minute": (0, 59)}
_NULL = object()


class Kept(Enum):
    NONE = auto()
    # Perhaps none, or all.
    SOME = auto()
    ALL = auto()


class _CannotTell(Exception):
    pass


class RangeAnalysis:
    def __init__(self, steps: Sequence[tuple[bool, Any]]) -> None:
        """Each step is a function, with whether it is a filter's rather than a map's."""
        self._steps = steps
        # By the id of each collection that has been searched: itself, and whether its items are all plain.
        self._collections: dict[int, tuple[Any, bool]] = {}

    def kept(self, rows: RowRanges) -> Kept:
        choices: list[int] = []
        for _ in range(MAX_WAYS):
            way = _Way(rows, choices, self._collections)
            try:
                if way.keeps(self._steps):
                    return Kept.SOME if choices else Kept.ALL
            except Exception:
                return Kept.SOME
            # Next comes the way that parts from this one as late as it can.
            while choices and choices[-1] == 0:
                choices.pop()
            if not choices:
                return Kept.NONE
            choices[-1] -= 1
        return Kept.SOME


def _is_plain(value: Any) -> bool:
    kind = type(value)
    if kind is tuple:
        return all(map(_is_plain, value))
    if kind is datetime or kind is time:
        return type(value.tzinfo) in _PLAIN
    return kind in _PLAIN or Timestamp.takes(kind) or PandasTimedelta.takes(kind)


def _plain(value: Any) -> Any:
    if not _is_plain(value):
        raise _CannotTell
    return value


def _known(value: Any) -> Any:
    """Anything but a stand-in for what this process cannot get."""
    if value is captures.MISSING or type(value) is Opaque:
        raise _CannotTell
    return value


class _Way:
    """One way through the steps. At a fork it follows the next of the `choices`, or adds the last option."""

    def __init__(self, rows: RowRanges, choices: list[int], collections: dict[int, tuple[Any, bool]]) -> None:
        self._rows, self._choices, self._collections = rows, choices, collections
        self._forks = 0
        self._fields: dict[int, Any] = {}

    def keeps(self, steps: Sequence[tuple[bool, Any]]) -> bool:
        row: Any = self._rows
        for is_filter, function in steps:
            result = self._call(function, [row], {}, 0)
            if is_filter and not self._truth(result):
                return False
            row = row if is_filter else result
        return True

    def _choose(self, options: Sequence[Any]) -> Any:
        if len(options) == 1:
            return options[0]
        if self._forks == len(self._choices):
            self._choices.append(len(options) - 1)
        self._forks += 1
        return options[self._choices[self._forks - 1]]

    def _field(self, number: int) -> Any:
        if number not in self._fields:
            if not (options := self._rows.options(number)):
                raise _CannotTell
            self._fields[number] = self._choose(options)
        return self._fields[number]

    # Bytecode

    def _inline(
        self, function: FunctionType, arguments: list[Any], keywords: dict[str, Any], depth: int
    ) -> Any:
        code, module = function.__code__, function.__globals__.get("__name__", "")
        # A library's code may depend on more than its arguments, as an accumulator's does on its task.
        if modules.is_library(module) and not module.startswith("colspark.api."):
            raise _CannotTell
        others = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS | inspect.CO_GENERATOR | inspect.CO_COROUTINE
        if keywords or code.co_flags & others or len(arguments) > code.co_argcount or depth > MAX_DEPTH:
            raise _CannotTell
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        variables = {name: captures.default(function, name) for name in names[len(arguments) :]}
        variables.update(zip(names, arguments, strict=False))
        runs, offset, stack = runs_of(code), 0, list[Any]()
        keyword_names: Sequence[str] = ()
        for _ in range(MAX_RUNS):
            run = runs[offset]
            following: Any = run.following
            for name, argument, *_ in run.instructions:
                if name == "return":
                    return stack.pop()
                if name == "jump":
                    following = argument
                elif name == "branch":
                    target, is_none_test, jumps_if, keeps_value = argument
                    value = stack.pop()
                    if (value is None if is_none_test else self._truth(value)) == jumps_if:
                        following, stack = target, stack + [value] * keeps_value
                elif name == "keywords":
                    keyword_names = stack.pop() if argument is None else argument
                elif name == "call":
                    callee, *given = [value for value in _take(stack, argument + 2) if value is not _NULL]
                    named = dict(zip(keyword_names, _take(given, len(keyword_names)), strict=True))
                    keyword_names = ()
                    stack.append(self._call(callee, given, named, depth + 1))
                else:
                    self._step(name, argument, stack, variables, function)
            offset = following
        raise _CannotTell

    def _step(self, name: str, argument: Any, stack: list[Any], variables: dict[str, Any], home: Any) -> None:
        match name:
            case "constant" | "null":
                stack.append(argument if name == "constant" else _NULL)
            case "load":
                stack.append(variables[argument])
            case "attribute":
                stack.append(_known(self._attribute(stack.pop(), argument)))
            case "apply":
                stack.append(self._apply(argument[0], _take(stack, argument[1])))
            case "pop":
                _take(stack, argument)
            case "load_global":
                stack.append(_known(captures.global_name(home, argument)))
            case "load_cell":
                stack.append(_known(captures.cell(home, home.__code__.co_freevars.index(argument))))
            case "store":
                variables[argument] = stack.pop()
            case "copy":
                stack.append(stack[-argument])
            case "swap":
                stack[-1], stack[-argument] = stack[-argument], stack[-1]
            case "tuple":
                stack.append(tuple(_take(stack, argument)))
            case "string":
                stack.append("".join(_plain(tuple(_take(stack, argument)))))
            case "unpack" if type(stack[-1]) is tuple and len(stack[-1]) == argument:
                stack += reversed(stack.pop())
            case _:
                raise _CannotTell

    # Operations

    def _truth(self, value: Any) -> bool:
        return self._choose((False, True)) if type(value) is Between else bool(_plain(value))

    def _attribute(self, owner: Any, name: str) -> Any:
        if owner is self._rows:
            if hasattr(Row, name) or name.startswith("__"):
                raise _CannotTell
            return self._field(list(self._rows.names).index(name))
        if type(owner) is Between:
            return self._attribute_of_range(owner, name)
        if isinstance(owner, Broadcast) and name == "value":
            return owner.value
        if _is_plain(owner) or (type(owner) is dict and name == "get"):
            return getattr(owner, name)
        return plain_attribute(owner, name)

    def _attribute_of_range(self, values: Between, name: str) -> Any:
        low, high, _ = values
        if isinstance(low, date) and name in _FIELDS:
            larger = list(_FIELDS)[: list(_FIELDS).index(name)]
            ends = getattr(low, name), getattr(high, name)
            is_rising = all(getattr(low, field) == getattr(high, field) for field in larger)
            return _between(*(ends if is_rising else _FIELDS[name]))
        if isinstance(low, datetime) and name == "date":
            return _RangeMethod(lambda: _between(low.date(), high.date()))
        if type(low) is str and name in ("startswith", "endswith"):
            return _RangeMethod(partial(self._has_affix, values, name))
        raise _CannotTell

    def _has_affix(self, values: Between, name: str, affix: str) -> bool:
        if type(affix) is not str:
            raise _CannotTell
        is_apart = not values.low[: len(affix)] <= affix <= values.high[: len(affix)]
        return False if is_apart and name == "startswith" else self._choose((False, True))

    def _call(self, callee: Any, arguments: list[Any], keywords: dict[str, Any], depth: int) -> Any:
        kind, owner = type(callee), getattr(callee, "__self__", None) if type(callee) in _METHODS else None
        if kind is FunctionType:
            return self._inline(callee, arguments, keywords, depth)
        if kind is MethodType and type(callee.__func__) is FunctionType:
            return self._inline(callee.__func__, [owner, *arguments], keywords, depth)
        if kind is _RangeMethod:
            return callee.call(*arguments, **keywords)
        _plain((*arguments, *keywords.values()))
        is_method = kind in _METHODS and owner is not None and callee.__name__ not in _READS_CLOCK
        is_own = _is_plain(owner) or any(owner is cls for cls in _CLASSES) or type(owner) is dict
        is_stamp = Timestamp.takes(callee) and str(arguments[0])[:4].isdigit()
        if (is_method and is_own and (type(owner) is not dict or callee.__name__ == "get")) or is_stamp:
            return callee(*arguments, **keywords)
        if any(callee is function for function in _PURE_FUNCTIONS) or PandasTimedelta.takes(callee):
            return callee(*arguments, **keywords)
        raise _CannotTell

    def _apply(self, function: Callable[..., Any], operands: list[Any]) -> Any:
        first, last = operands[0], operands[-1]
        if function is operator.truth or function is operator.not_:
            return self._truth(first) == (function is operator.truth)
        if function is operator.is_ or function is operator.is_not:
            if not any(type(operand) in (NoneType, bool) for operand in operands):
                raise _CannotTell
            return function(first, last)
        if function is operator.contains:
            return self._contains(first, last)
        if function is operator.getitem and first is self._rows:
            names = list(self._rows.names)
            return self._field(names.index(last) if type(last) is str else range(len(names))[_plain(last)])
        if function is operator.getitem and type(first) in (tuple, list, dict):
            return first[_plain(last)]
        if type(first) is Between or type(last) is Between:
            return self._compare(function, first, last)
        return function(*_plain(tuple(operands)))

    def _compare(self, function: Callable[..., Any], a: Any, b: Any) -> bool:
        a, b = (side if type(side) is Between else Between(_plain(side), side) for side in (a, b))
        if function in _ORDERS:
            results = {bool(function(a.low, b.high)), bool(function(a.high, b.low))}
            results |= {False} if a.may_be_nan or b.may_be_nan else set()
        elif function is operator.eq or function is operator.ne:
            may_be_equal = a.low is not None and b.low is not None and a.low <= b.high and b.low <= a.high
            results = {False, True} if may_be_equal else {function is operator.ne}
        else:
            raise _CannotTell
        return self._choose(sorted(results))

    def _contains(self, collection: Any, item: Any) -> bool:
        if type(collection) is Between and type(collection.low) is type(item) is str:
            return self._choose((False, True))
        if type(collection) is range and type(item) is Between and type(item.low) is int:
            ends = sorted([collection.start, collection.stop])
            return item.low <= ends[1] and ends[0] <= item.high and self._choose((False, True))
        if type(collection) not in _COLLECTIONS:
            return _plain(item) in _plain(collection)
        if id(collection) not in self._collections:
            self._collections[id(collection)] = collection, all(map(_is_plain, collection))
        if not self._collections[id(collection)][1]:
            raise _CannotTell
        if type(item) is not Between:
            return _plain(item) in collection
        others = (other for other in collection if other is not None)
        may_hold = len(collection) > MAX_ITEMS or any(item.low <= other <= item.high for other in others)
        return bool(may_hold) and self._choose((False, True))


_METHODS = (BuiltinMethodType, MethodType)


class _RangeMethod:
    """A method of a value that is known only by its range."""

    def __init__(self, call: Callable[..., Any]) -> None:
        self.call = call


def _between(low: Any, high: Any) -> Any:
    return low if low == high else Between(low, high)


def _take(stack: list[Any], count: int) -> list[Any]:
    taken = stack[len(stack) - count :]
    del stack[len(stack) - count :]
    return taken
