"""Where an array's memory is."""

from __future__ import annotations

import ctypes

import numpy as np

_FIRST_FIELD, _word_at = object.__basicsize__, ctypes.c_int64.from_address


def address_of(array: np.ndarray) -> int:
    """The address of an array's first element."""
    assert isinstance(array, np.ndarray)
    # NumPy's C interface fixes it as the object's first field. `array.ctypes` takes twenty times as long.
    return _word_at(id(array) + _FIRST_FIELD).value
