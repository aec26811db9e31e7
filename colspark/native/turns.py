"""Threads that come back from native code spin until the GIL is likely to be free.

Tasks run Python for some tens of microseconds between native calls. Sleeping for the GIL and being woken
takes as long again, and costs both threads a system call. The word that says whether a thread runs Python is
only a hint: the GIL is still taken in the usual way.
"""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable
from typing import Any

import numpy as np

from colspark.native.addresses import address_of, function_address
from colspark_kernels.turns import ARGUMENTS, IS_TAKEN, MOST_ARGUMENTS, PATIENCE

# A round takes about ten nanoseconds, so these last as long as the Python that starts a task.
SPIN_ROUNDS = 100_000

_shared = np.zeros(2, np.int64)


def allow_spinning(is_allowed: bool) -> None:
    """It pays only while each thread has a core to itself."""
    _shared[PATIENCE] = SPIN_ROUNDS * is_allowed


def note_turn(is_taken: bool) -> None:
    """For a thread that starts a task, or is about to wait for one."""
    _shared[IS_TAKEN] = is_taken


def in_turn(function: Any, call_in_turn: Any) -> Callable[..., int]:
    """A native function of words, to be called through the routine `call_in_turn`."""
    count = len(function.argtypes)
    pack = struct.Struct(f"{ARGUMENTS + count}q{8 * (MOST_ARGUMENTS - count)}x").pack
    shared, address = address_of(_shared), function_address(function)
    enter = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_char_p)(function_address(call_in_turn))

    def call(*arguments: int, _loaded: Any = (function, call_in_turn)) -> int:
        """Machine code is unloaded once nothing refers to its function."""
        return enter(pack(shared, address, *arguments))

    return call


def can_take_turns(function: Any) -> bool:
    kinds = {*function.argtypes, function.restype}
    return len(function.argtypes) <= MOST_ARGUMENTS and ctypes.c_double not in kinds
