"""Lets a kernel go on with a running total, maximum or minimum that has grown past 64 bits.

On ints these functions are associative. So CPython keeps the long state, the kernel starts afresh, and the
two are merged whenever the state is needed.
"""

from __future__ import annotations

import operator
from types import FunctionType
from typing import Any

from colspark.compiler.model.values import INT_MAX, INT_MIN

_SUMS = {f.__code__.co_code for f in (lambda a, b: a + b, lambda a, b: b + a)}


def fresh_start(function: Any, state: Any) -> int | None:
    """What stands in for an int `state` that no word holds, if the function allows that."""
    if type(state) is not int or INT_MIN <= state <= INT_MAX or not ignores_order(function):
        return None
    start = INT_MIN if function is max else INT_MAX if function is min else 0
    return start if function(state, start) == state else None


def ignores_order(function: Any) -> bool:
    """Whether ints give one result in whatever order the function takes them."""
    if function is operator.add or function is max or function is min:
        return True
    code = function.__code__ if type(function) is FunctionType else None
    return code is not None and code.co_argcount == 2 and code.co_code in _SUMS
