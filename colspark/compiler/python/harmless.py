"""The parts of libraries that have no effect beyond their arguments, and act alike in any process."""

from __future__ import annotations

import types
from typing import Any

import numpy as np


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Methods and functions that change a container that they are given.
MUTATORS = _names(
    "append extend insert pop popitem remove clear sort reverse update setdefault add discard fill put "
    "resize move_to_end difference_update intersection_update symmetric_difference_update subtract "
    "appendleft popleft extendleft rotate setitem delitem iadd iand iconcat ifloordiv ilshift imatmul "
    "imod imul ior ipow irshift isub itruediv ixor heappush heappop heapify heapreplace heappushpop "
    "insort insort_left insort_right shuffle"
)
# The same for arrays alone.
ARRAY_WRITERS = _names(
    "copyto at putmask place fill_diagonal partition put_along_axis byteswap setfield setflags flat nditer"
)
# Methods of plain data that write files, and attributes that lead to a function's variables or frames.
UNSAFE_ATTRIBUTES = _names("tofile gi_frame tb_frame f_globals f_locals")
# What can assign to any variable or attribute, without naming it in the code.
REFLECTION = _names("exec eval globals vars setattr delattr __import__")

# Each module whose functions and classes are harmless, with the exceptions.
_EXCEPT = {
    "builtins": REFLECTION | _names("hash id open input compile getattr breakpoint memoryview"),
    "operator": _names("methodcaller"),
    "decimal": _names("getcontext setcontext localcontext"),
    "csv": _names("register_dialect unregister_dialect field_size_limit"),
    "io": _names("open open_code FileIO"),
    "functools": _names("cached_property singledispatch update_wrapper wraps"),
    "numpy": _names(
        "save savez savez_compressed savetxt load loadtxt genfromtxt fromfile fromregex memmap empty "
        "empty_like seterr seterrcall errstate setbufsize set_printoptions printoptions frombuffer"
    ),
    **dict.fromkeys(
        _names(
            "math cmath string re sre json datetime fractions itertools collections statistics heapq "
            "bisect zlib unicodedata zoneinfo copy enum dataclasses reprlib typing abc numbers struct"
        ),
        frozenset(),
    ),
}
# Of pandas, only the scalars are harmless.
_OF_PANDAS = _names("isna notna NAType NaTType Timestamp Timedelta to_datetime to_timedelta")
_NUMPY_PARTS = ("_core", "lib", "linalg", "dtypes", "exceptions")
_OWN_MODULES = (
    "colspark.core.row",
    "colspark.core.trees",
    "colspark.core.result_iterable",
    "colspark.core.accumulators",
)


def is_harmless(definition: Any) -> bool:
    """Whether a library's function, class or module is harmless to use, as instances of such a class are."""
    if isinstance(definition, np.ufunc):
        return True
    if isinstance(definition, type) and issubclass(definition, BaseException):
        return True
    is_module = isinstance(definition, types.ModuleType)
    home = definition.__name__ if is_module else getattr(definition, "__module__", None) or ""
    return is_listed(home, "" if is_module else getattr(definition, "__name__", ""))


def is_listed(module: str, name: str) -> bool:
    # A C module has the name of the one that it serves, after an underscore.
    package, _, rest = module.lstrip("_").partition(".")
    if package == "pandas":
        return name in _OF_PANDAS or (module, name) == ("pandas", "")
    if package == "numpy" and rest and rest.partition(".")[0] not in _NUMPY_PARTS:
        return False
    return (package in _EXCEPT and name not in _EXCEPT[package]) or module in _OWN_MODULES
