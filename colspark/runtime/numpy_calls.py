"""Has NumPy work on a kernel's own arrays, where it is the faster: large products and sorts."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from itertools import islice
from types import SimpleNamespace

import numpy as np

from colspark.compiler.model.frame import NumpyCall


def call_numpy(call: NumpyCall, address: int) -> bool:
    """False if NumPy would warn, which is left to the user's own code."""
    count = sum(1 + 2 * ndim for _, ndim in call.arrays)
    words = iter((ctypes.c_int64 * count).from_address(address))
    arrays = [_view(np.dtype(dtype), ndim, words) for dtype, ndim in call.arrays]
    try:
        with np.errstate(all="raise", under="ignore"):
            call.function(*arrays)
    except FloatingPointError:
        return False
    return True


def _view(dtype: np.dtype, ndim: int, words: Iterator[int]) -> np.ndarray:
    interface = {
        "data": (next(words), False),
        "shape": tuple(islice(words, ndim)),
        "strides": tuple(step * dtype.itemsize for step in islice(words, ndim)),
        "typestr": dtype.str,
        "version": 3,
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))
