"""NumPy's functions that are made of others. Each is plain Python, which a kernel inlines.

A `raise` leaves the row to NumPy. Only what `np.empty` makes may be assigned to.
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from colspark.columns.shapes import FLOAT, INT, NONE, STR, NumpyScalar
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.patterns import matches
from colspark.compiler.emit.rule_table import method, rule
from colspark.compiler.model.values import Value
from colspark.compiler.python.functions import inline
from colspark.compiler.refusals import Unsupported, listed
from colspark.compiler.rules.numpy.reductions import BUFFER_ELEMENTS
from colspark.compiler.rules.numpy.storage import ARRAY, ARRAY_LIKE, NUMBER, array_of

F = TypeVar("F", bound=Callable[..., Any])
ALL, FLOATS, WORDS = (), ("float32", "float64"), ("int64", "float64")


def stands_for(*functions: Any, dtypes: tuple[str, ...] = ALL, first: Any = ARRAY_LIKE) -> Callable[[F], F]:
    """With `dtypes`, the first argument must have one of those."""

    def register(recipe: F) -> F:
        signature = inspect.signature(recipe)

        def write(out: Emitter, a: Value, /, *arguments: Value, **keywords: Value) -> Value:
            name = f"`numpy.{functions[0].__name__}`"
            try:
                signature.bind(a, *arguments, **keywords)
            except TypeError:
                known = listed(f"`{own}`" for own in signature.parameters)
                raise Unsupported(f"{name} with these arguments", f"it does with {known}") from None
            if matches(ARRAY_LIKE, a):
                a = array_of(out, a).view(out)
            if dtypes and a.type.dtype not in dtypes:
                known = listed((f"`{own}`" for own in dtypes), "or")
                raise Unsupported(f"{name} of `{a.type.dtype}`", f"it does for {known}")
            return inline(out, recipe, a, *arguments, **keywords)

        for function in functions:
            rule(function, first, rest=(NUMBER, ARRAY_LIKE, NONE, STR))(write)
            if hasattr(np.ndarray, function.__name__):
                method(function.__name__, ARRAY, rest=(NUMBER, ARRAY_LIKE, NONE, STR))(write)
        return recipe

    return register


def _vector(a: Any) -> Any:
    a = np.asarray(a)
    if a.ndim != 1:
        raise ValueError
    return a


def _ascending(a: Any) -> Any:
    """The elements in order, unless there is none, or a NaN is among them."""
    ordered = np.sort(a.ravel())
    if np.isnan(ordered[-1]):
        raise ValueError
    return ordered


def _at(ordered: Any, index: int) -> Any:
    """NumPy's partial sort may leave either `0.0` or `-0.0` in a place, so NumPy has to decide those."""
    if ordered[index] == 0:
        for x in ordered:
            if x == 0 and math.copysign(1.0, x) < 0:
                raise ValueError
    return ordered[index]


def _middle(a: Any) -> Any:
    ordered = _ascending(a)
    return ordered[(len(ordered) - 1) // 2 : len(ordered) // 2 + 1].mean()


def _lines(a: Any, axis: int) -> Any:
    """A matrix whose rows are the runs along an axis of another."""
    if not -2 <= axis < 2 or a.size == 0:
        raise ValueError
    return a.T.copy() if axis % 2 == 0 else a.copy()


@stands_for(np.median)
def median(a: Any, axis: Any = None) -> Any:
    if axis is None:
        return _middle(a)
    return np.array([_middle(line) for line in _lines(a, axis)])


def _between(ordered: Any, share: Any) -> Any:
    if not 0 <= share <= 1:
        raise ValueError
    last = len(ordered) - 1
    place = last * float(share)
    index = int(place)
    low, high = _at(ordered, index), _at(ordered, min(index + 1, last))
    weight, gap = place - index, high - low
    return high - gap * (1 - weight) if weight >= 0.5 else low + gap * weight


@stands_for(np.quantile, dtypes=WORDS)
def quantile(a: Any, q: Any) -> Any:
    ordered = _ascending(a)
    if isinstance(q, float):
        return _between(ordered, q)
    if isinstance(q, int) or not isinstance(np.asarray(q)[0], float):
        raise ValueError
    return np.array([_between(ordered, share) for share in _vector(q)])


@stands_for(np.percentile, dtypes=WORDS)
def percentile(a: Any, q: Any) -> Any:
    return quantile(a, np.divide(q, 100))


@stands_for(np.ptp)
def spread(a: Any, axis: Any = None) -> Any:
    return np.subtract(np.max(a, axis), np.min(a, axis))


@stands_for(np.average)
def average(a: Any, axis: Any = None, weights: Any = None) -> Any:
    if weights is None:
        if a.size == 0:
            raise ValueError
        return a.mean(axis)
    x, w = _vector(a), _vector(weights)
    if axis is not None or len(x) != len(w) or not isinstance(w[0], int | np.int64 | float):
        raise ValueError
    if len(x) > BUFFER_ELEMENTS and not isinstance(w[0], float):
        raise ValueError
    return (x.astype(float) * w).sum() / w.astype(float).sum()


@stands_for(np.count_nonzero)
def count_nonzero(a: Any) -> Any:
    count = (a != 0).sum()
    return count if isinstance(_A_COUNT, np.integer) else int(count)


# Its type depends on the version of NumPy.
_A_COUNT = np.count_nonzero([1])


@stands_for(np.diff, dtypes=(*FLOATS, "int32", "int64"))
def differences(a: Any) -> Any:
    return a[1:] - a[:-1] if a.ndim == 1 else a[:, 1:] - a[:, :-1]


@stands_for(np.cumsum, dtypes=(*FLOATS, "int64", "int32", "bool"))
def running_sums(a: Any) -> Any:
    flat = a.ravel()
    result = np.empty(len(flat), flat[:0].sum().dtype)
    for i in range(len(flat)):
        result[i] = result[i - 1] + flat[i] if i else flat[:1].astype(result.dtype)[0]
    return result


@stands_for(np.cumprod, dtypes=(*FLOATS, "int64"))
def running_products(a: Any) -> Any:
    flat = a.ravel()
    result = np.empty(len(flat), flat.dtype)
    for i in range(len(flat)):
        result[i] = result[i - 1] * flat[i] if i else flat[0]
    return result


@stands_for(np.unique)
def unique(a: Any, *, return_counts: Any = False) -> Any:
    ordered = _ascending(a)
    is_first = np.empty(len(ordered), bool)
    for i in range(len(ordered)):
        is_first[i] = i == 0 or ordered[i] != ordered[i - 1]
        if is_first[i]:
            _at(ordered, i)
    if not return_counts:
        return ordered[is_first]
    return ordered[is_first], np.diff(np.append(np.flatnonzero(is_first), len(ordered)))


@stands_for(np.bincount, dtypes=("int32", "int64", "uint8"))
def counts_by_number(a: Any, weights: Any = None, minlength: Any = 0) -> Any:
    if _vector(a).min() < 0 or minlength < 0 or (weights is not None and len(weights) != len(a)):
        raise ValueError
    counts = np.empty(max(int(a.max()) + 1, minlength), int if weights is None else float)
    counts.fill(0)
    for i in range(len(a)):
        counts[a[i]] += 1 if weights is None else float(weights[i])
    return counts


def _place_in(a: Any, x: Any, is_right: bool) -> Any:
    low, high = 0, len(a)
    if np.isnan(x):
        raise ValueError
    while low < high:
        middle = (low + high) // 2
        if a[middle] <= x if is_right else a[middle] < x:
            low = middle + 1
        else:
            high = middle
    return np.int64(low)


def _places_in(a: Any, v: Any, is_right: bool) -> Any:
    """In an array that is out of order, the answer depends on how NumPy searches."""
    if not (a[1:] >= a[:-1]).all() or np.isnan(a[0]):
        raise ValueError
    if isinstance(v, int | float | np.number):
        return _place_in(a, v, is_right)
    return np.array([_place_in(a, x, is_right) for x in _vector(v)], int)


@stands_for(np.digitize, first=(NUMBER, ARRAY_LIKE))
def bin_numbers(x: Any, bins: Any, right: Any = False) -> Any:
    return _places_in(_vector(bins).astype(float), np.multiply(x, np.float64(1)), not right)


@stands_for(np.searchsorted, dtypes=("float64",))
def insertion_places(a: Any, v: Any, side: Any = "left") -> Any:
    if side not in ("left", "right"):
        raise ValueError
    return _places_in(_vector(a), np.multiply(v, np.float64(1)), side == "right")


@stands_for(np.linspace, first=(INT, FLOAT, NumpyScalar("float64"), NumpyScalar("int64")))
def evenly_spaced(start: Any, stop: Any, num: Any = 50) -> Any:
    if not isinstance(stop, int | float | np.int64):
        raise ValueError
    step = (float(stop) - float(start)) / (num - 1)
    if step == 0 or num < 2:
        raise ValueError
    result = np.empty(num)
    result[:] = np.arange(num) * step + float(start)
    result[-1] = stop
    return result


@stands_for(np.histogram, dtypes=WORDS)
def histogram(a: Any, bins: Any = 10, range: Any = None) -> Any:
    flat = a.ravel()
    if isinstance(bins, int):
        low, high = (flat.min(), flat.max()) if range is None else range
        if not isinstance(low, int | float | np.int64):
            raise ValueError
        edges = evenly_spaced(low, high, bins + 1)
    else:
        edges = _vector(bins)
    if not (edges[1:] > edges[:-1]).all():
        raise ValueError
    counts = np.empty(len(edges) - 1, int)
    counts.fill(0)
    for x in flat:
        if edges[0] <= x <= edges[-1]:
            counts[min(_place_in(edges, x, True), len(counts)) - 1] += 1
    return counts, edges


@stands_for(np.tile)
def tiled(a: Any, reps: Any) -> Any:
    if reps < 0:
        raise ValueError
    return _vector(a)[np.arange(len(a) * reps) % len(a)]


@stands_for(np.repeat)
def repeated(a: Any, repeats: Any) -> Any:
    if repeats < 0:
        raise ValueError
    return a.ravel()[np.arange(a.size * repeats) // repeats]


@stands_for(np.roll)
def rolled(a: Any, shift: Any) -> Any:
    return _vector(a)[(np.arange(len(a)) - shift % len(a)) % len(a)]


@stands_for(np.nan_to_num, dtypes=FLOATS)
def without_nans(x: Any, *, nan: Any = 0.0) -> Any:
    if np.isinf(x).any():
        raise ValueError
    return np.where(np.isnan(x), float(nan), x)


@stands_for(np.nansum, dtypes=FLOATS)
def sum_without_nans(a: Any, axis: Any = None) -> Any:
    return np.where(np.isnan(a), 0, a).sum(axis)


@stands_for(np.nanmean, dtypes=("float64",))
def mean_without_nans(a: Any, axis: Any = None) -> Any:
    return sum_without_nans(a, axis) / (~np.isnan(a)).sum(axis)


@stands_for(np.nanmax, dtypes=FLOATS)
def max_without_nans(a: Any) -> Any:
    return a[~np.isnan(a)].max()


@stands_for(np.nanmin, dtypes=FLOATS)
def min_without_nans(a: Any) -> Any:
    return a[~np.isnan(a)].min()


@stands_for(np.isclose, dtypes=WORDS)
def are_close(a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08) -> Any:
    other = np.multiply(b, 1.0)
    return np.abs(a - other) <= atol + rtol * np.abs(other)


@stands_for(np.allclose, dtypes=WORDS)
def are_all_close(a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08) -> Any:
    return bool(are_close(a, b, rtol, atol).all())


@stands_for(np.isin, dtypes=("int64",))
def are_among(element: Any, test_elements: Any) -> Any:
    others = _vector(test_elements)
    return np.array([x in others for x in _vector(element)], bool)


@stands_for(np.eye, np.identity, first=NUMBER)
def identity(n: Any, /) -> Any:
    result = np.empty((n, n))
    result.fill(0)
    for i in range(n):
        result[i, i] = 1
    return result


@stands_for(np.trace)
def trace(a: Any) -> Any:
    return np.array([a[i, i] for i in range(min(a.shape[0], a.shape[1]))], a.dtype).sum()


@stands_for(np.flip)
def flipped(a: Any) -> Any:
    return a[::-1] if a.ndim == 1 else a[::-1, ::-1]
