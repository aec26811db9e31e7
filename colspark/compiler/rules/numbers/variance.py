"""Variances and standard deviations as plain Python, for kernels to inline. A row that raises steps aside.

CPython works in exact fractions and rounds once. Here a number is the sum of two floats, which is good to
about 100 bits, and the result counts only if the error that is left cannot change its rounding.
"""

from __future__ import annotations

import math

Wide = tuple[float, float]

# Between these, the square of a distance neither overflows nor loses bits.
_NEAREST, _FARTHEST = 1e-100, 1e100
# More than the relative error of any one step.
_STEP_ERROR = 2.0**-100


def _sum(a: float, b: float) -> Wide:
    """Exactly, by Knuth's two-sum."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def _halves(a: float) -> Wide:
    scaled = a * 134217729.0
    high = scaled - (scaled - a)
    return high, a - high


def _product(a: float, b: float) -> Wide:
    """Exactly, by Dekker's method."""
    (a_high, a_low), (b_high, b_low), product = _halves(a), _halves(b), a * b
    return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


def _plus(a: Wide, b: Wide) -> Wide:
    high, low = _sum(a[0], b[0])
    return _sum(high, low + (a[1] + b[1]))


def _times(a: Wide, b: Wide) -> Wide:
    high, low = _product(a[0], b[0])
    return high, low + (a[0] * b[1] + a[1] * b[0])


def _over(a: Wide, b: float) -> Wide:
    first = a[0] / b
    high, low = _product(first, b)
    return _sum(first, ((a[0] - high) - low + a[1]) / b)


def _as_float(x: float) -> float:
    if isinstance(x, int) and abs(x) > 2**53:
        raise ArithmeticError
    return float(x)


def spread(items: list[float], lost: int, is_root: bool) -> float:
    count, origin, are_ints = float(len(items)), _as_float(items[0]), True
    total = squares = 0.0, 0.0
    for x in items:
        distance = _sum(_as_float(x), -origin)
        if distance[0] != 0.0 and not _NEAREST < abs(distance[0]) < _FARTHEST:
            raise ArithmeticError
        total, squares = _plus(total, distance), _plus(squares, _times(distance, distance))
        are_ints &= isinstance(x, int)
    excess = _plus(_times(squares, (count, 0.0)), _times(total, (-total[0], -total[1])))
    high, low = _over(_over(excess, count), count - lost)
    error = 4 * (count + 8) * _STEP_ERROR * squares[0] / (count - lost)
    if is_root and high > 0.0:
        root = math.sqrt(high)
        square, rest = _product(root, root)
        high, low, error = root, ((high - square) - rest + low) / (2 * root), error / root
    result = high + (low + error)
    if result != high + (low - error):
        raise ArithmeticError
    if is_root or not are_ints or not result.is_integer():
        return result
    # The variance of ints is an int if it is whole. Any other differs from that by 1 / count**2 at least.
    if (abs((high - result) + low) + error) * count * count >= 1.0:
        raise ArithmeticError
    return int(result)
