"""Accumulators: totals that tasks add to and the driver reads."""

from __future__ import annotations

import copy
import itertools
import threading
import weakref
from collections.abc import Iterable
from typing import Any, Generic, Self, TypeVar

from colspark.core import pickling, scope, task_warnings

T = TypeVar("T")

_ids = itertools.count()
_on_driver: weakref.WeakValueDictionary[int, Accumulator[Any]] = weakref.WeakValueDictionary()
_driver_lock = threading.RLock()


class AccumulatorParam(Generic[T]):
    """Subclass this to accumulate values of another type than numbers.

    >>> class Longest(AccumulatorParam):
    ...     def zero(self, value):
    ...         return ""
    ...     def addInPlace(self, a, b):
    ...         return max(a, b, key=len)
    >>> longest = sc.accumulator("", Longest())
    >>> sc.parallelize(["oak", "willow", "ash"]).foreach(longest.add)
    >>> longest.value
    'willow'
    """

    def zero(self, value: T) -> T:
        """The neutral value that is shaped like `value`."""
        raise NotImplementedError

    def addInPlace(self, value1: T, value2: T) -> T:
        """The sum of the two. It may be `value1`, changed."""
        raise NotImplementedError


class AddingAccumulatorParam(AccumulatorParam[T]):
    """Accumulates with `+=`."""

    def __init__(self, zero_value: T) -> None:
        self.zero_value = zero_value

    def zero(self, value: T) -> T:
        return self.zero_value

    def addInPlace(self, value1: T, value2: T) -> T:
        value1 += value2  # type: ignore[operator]
        return value1


INT_ACCUMULATOR_PARAM = AddingAccumulatorParam(0)
FLOAT_ACCUMULATOR_PARAM = AddingAccumulatorParam(0.0)
COMPLEX_ACCUMULATOR_PARAM = AddingAccumulatorParam(0j)
_DEFAULT_PARAMS: dict[type, AccumulatorParam[Any]] = {
    int: INT_ACCUMULATOR_PARAM,
    float: FLOAT_ACCUMULATOR_PARAM,
    complex: COMPLEX_ACCUMULATOR_PARAM,
}


class Accumulator(Generic[T]):
    """Made by `SparkContext.accumulator`. Tasks may only add to it; a failed attempt adds nothing.

    >>> letters = sc.accumulator(0)
    >>> sc.parallelize(["oak", "willow"]).foreach(lambda tree: letters.add(len(tree)))
    >>> letters.value
    9
    """

    def __init__(self, value: T, accum_param: AccumulatorParam[T] | None = None) -> None:
        if accum_param is None:
            accum_param = next((p for kind, p in _DEFAULT_PARAMS.items() if isinstance(value, kind)), None)
        if accum_param is None:
            raise TypeError(f"No default accumulator param for type {type(value)}: pass an AccumulatorParam.")
        self.aid = next(_ids)
        self.accum_param = accum_param
        # In a task's copy, this is the zero that each task starts from.
        self._value = value
        self._is_copy = False
        _on_driver[self.aid] = self

    @property
    def value(self) -> T:
        """The total so far. Only the driver can read or set it."""
        self._require_driver()
        return self._value

    @value.setter
    def value(self, value: T) -> None:
        self._require_driver()
        self._value = value

    def add(self, term: T) -> None:
        """Add `term` to the total."""
        if not self._is_copy:
            with _driver_lock:
                self._value = self.accum_param.addInPlace(self._value, term)
            return
        task = scope.current()
        if task is not None and not task.is_replaying:
            updates, aid = task.updates, self.aid
            total = updates[aid] if aid in updates else copy.deepcopy(self._value)
            updates[aid] = self.accum_param.addInPlace(total, term)

    def __iadd__(self, term: T) -> Self:
        self.add(term)
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _task_copy, (self.aid, self.accum_param.zero(self._value), self.accum_param)

    def __str__(self) -> str:
        return str(self._value)

    def __repr__(self) -> str:
        return f"Accumulator<id={self.aid}, value={self._value}>"

    def _require_driver(self) -> None:
        if self._is_copy:
            raise RuntimeError(
                "[VALUE_NOT_ACCESSIBLE] Tasks can add to an accumulator, but not use its value."
            )


def _task_copy(aid: int, zero: T, accum_param: AccumulatorParam[T]) -> Accumulator[T]:
    accumulator: Accumulator[T] = Accumulator.__new__(Accumulator)
    vars(accumulator).update(aid=aid, accum_param=accum_param, _value=zero, _is_copy=True)
    return accumulator


def on_driver(aid: int) -> Accumulator[Any]:
    return _on_driver[aid]


def pack(updates: dict[int, Any]) -> list[bytes]:
    """A task's updates as they travel to the driver. The lists of several parts of a task concatenate."""
    return [pickling.dumps(updates)] if updates else []


def merge(packed: Iterable[bytes]) -> None:
    """On the driver, add a successful task's updates. This runs the user's `addInPlace`, which may raise."""
    for data in packed:
        for aid, update in pickling.loads(data).items():
            if aid == task_warnings.UPDATE_ID:
                for message, file in update.items():
                    task_warnings.warn_once(message, file)
            elif (accumulator := _on_driver.get(aid)) is not None:
                accumulator.add(update)
