"""The functions that built-in methods put in their steps.

They go through the same compiler as users' lambdas, so they keep to simple Python. Each that wraps a
function of the user's names it in `__wrapped__`, so that messages can point at the user's line.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from colspark.core.trees import Tree, is_tree

Function = Callable[..., Any]


def _wrapping(f: Function, wrapper: Function) -> Function:
    wrapper.__wrapped__ = f  # type: ignore[attr-defined]
    return wrapper


# Pairs


def identity(row: Any) -> Any:
    return row


def key_of(pair: Any) -> Any:
    return pair[0]


def value_of(pair: Any) -> Any:
    return pair[1]


def swapped(pair: Any) -> Any:
    return pair[1], pair[0]


def with_none(row: Any) -> Any:
    return row, None


def with_one(row: Any) -> Any:
    return row, 1


def with_two(row: Any) -> Any:
    return row, 2


def key_with_one(pair: Any) -> Any:
    return pair[0], 1


def has_one_and_two(pair: Any) -> bool:
    return pair[1] == 3


def keep_first(first: Any, second: Any) -> Any:
    return first


def keyed_by(f: Function) -> Function:
    return _wrapping(f, lambda row: (f(row), row))


def keyed_by_key(f: Function) -> Function:
    return _wrapping(f, lambda pair: (f(pair[0]), pair))


def on_value(f: Function) -> Function:
    return _wrapping(f, lambda pair: (pair[0], f(pair[1])))


def on_value_flattened(f: Function) -> Function:
    def pairs(pair: Any) -> Iterator[Any]:
        for value in f(pair[1]):
            yield pair[0], value

    return _wrapping(f, pairs)


def has_key(key: Any) -> Function:
    return lambda pair: pair[0] == key


def starting_from(zero: Any, f: Function) -> Function:
    """A key's first value, folded into a zero of its own."""
    if _is_immutable(zero):
        return _wrapping(f, lambda value: f(zero, value))
    if type(zero) is np.ndarray and not zero.dtype.hasobject:
        return _wrapping(f, lambda value: f(zero.copy(), value))
    if type(zero) is list and zero and _is_immutable(items := tuple(zero)):
        return _wrapping(f, lambda value: f(list(items), value))
    if is_tree(zero):
        tree = Tree(zero)
        return _wrapping(f, lambda value: f(tree.copy(), value))
    return _wrapping(f, lambda value: f(copy.deepcopy(zero), value))


def _is_immutable(value: Any) -> bool:
    if isinstance(value, tuple):
        return not getattr(value, "__dict__", None) and all(map(_is_immutable, value))
    return value is None or type(value) in (int, float, bool, str, bytes) or isinstance(value, np.number)


# Lines, partitions and effects


def as_line(row: Any) -> str:
    if isinstance(row, str):
        return row
    if isinstance(row, bytes):
        return row.decode("utf-8")
    return str(row)


def as_one_list(rows: Iterable[Any]) -> list[list[Any]]:
    return [list(rows)]


def for_effect(f: Function) -> Function:
    def call(row: Any) -> None:
        f(row)

    return _wrapping(f, call)


def for_effect_on_partition(f: Function) -> Function:
    def call(rows: Iterator[Any]) -> Iterable[Any]:
        result = f(rows)
        # A generator does its work only as it is read.
        for _ in result if isinstance(result, Iterable) else ():
            pass
        return ()

    return _wrapping(f, call)


# Numbers


def larger_by(key: Function) -> Function:
    def larger(a: Any, b: Any) -> Any:
        best = key(a)
        return b if key(b) > best else a

    return _wrapping(key, larger)


def smaller_by(key: Function) -> Function:
    def smaller(a: Any, b: Any) -> Any:
        best = key(a)
        return b if key(b) < best else a

    return _wrapping(key, smaller)


# These three are Welford's update, in the order of operations that gives PySpark's last bits.


def update_mean(state: Any, x: Any) -> Any:
    count = state[0] + 1
    return count, state[1] + (x - state[1]) / count


def update_spread(state: Any, x: Any) -> Any:
    count = state[0] + 1
    delta = x - state[1]
    mean = state[1] + delta / count
    return count, mean, state[2] + delta * (x - mean)


def update_stats(state: Any, x: Any) -> Any:
    count, mean, squares = update_spread(state, x)
    high, low = state[3], state[4]
    if isinstance(x, np.ndarray):
        return count, mean, squares, np.maximum(high, x), np.minimum(low, x)
    # As in NumPy, a NaN wins. Multiplying by one makes an int a float, and changes no float.
    if x > high or x != x:
        high = x * 1.0
    if x < low or x != x:
        low = x * 1.0
    return count, mean, squares, high, low


def is_orderable(x: Any) -> bool:
    return x is not None and x == x


def doubled(x: Any) -> Any:
    return x, x


def widest(a: Any, b: Any) -> Any:
    return min(a[0], b[0]), max(a[1], b[1])


def lies_within(low: Any, high: Any) -> Function:
    return lambda x: x is not None and x == x and not (x > high or x < low)


def even_bucket(low: Any, width: Any) -> Function:
    return lambda x: int((x - low) / width)


def uneven_bucket(edges: Sequence[Any]) -> Function:
    # Ints among floats compare the same as floats, and sooner.
    if set(map(type, edges)) == {int, float} and all(type(e) is float or abs(e) < 2**53 for e in edges):
        edges = list(map(float, edges))

    def last_edge_not_above(x: Any) -> int:
        # Every row takes the same number of rounds, so a kernel has no branch to mispredict.
        start, left = 0, len(edges)
        while left > 1:
            half = left // 2
            start += 0 if x < edges[start + half] else half
            left -= half
        return start

    return last_edge_not_above
