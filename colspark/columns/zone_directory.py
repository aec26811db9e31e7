"""The tables of zones that only rows name, as in `ZoneInfo(row.zone)`. A kernel asks for each once."""

from __future__ import annotations

import ctypes
import threading

import numpy as np

from colspark import native
from colspark.columns.time_zones import periods_of
from colspark_kernels import zones

DIRECTORY = np.zeros(zones.DIRECTORY_WORDS, np.int64)
_entries: dict[bytes, np.ndarray] = {}
_lock = threading.Lock()


@ctypes.CFUNCTYPE(*[ctypes.c_int64] * 5)
def _add(frame: int, address: int, length: int, _: int) -> int:
    """The address of a key's entry, or zero if it names no zone. Kernels call this as they do their host."""
    key = ctypes.string_at(address, length)
    with _lock:
        if key not in _entries:
            if length > zones.TABLE_AT - 8 or 2 * len(_entries) > len(DIRECTORY):
                return 0
            try:
                table = periods_of(key.decode()).table
            except (LookupError, ValueError, OSError):
                return 0
            data = length.to_bytes(8, "little") + key.ljust(zones.TABLE_AT - 8) + table
            entry = _entries[key] = np.frombuffer(data, np.uint8)
            native.allow(entry)
            slot = native.call(zones.zone_slot, DIRECTORY, entry[8:], length)
            DIRECTORY[(slot - native.address_of(DIRECTORY)) // 8] = native.address_of(entry)
        return native.address_of(_entries[key])


ADD_ADDRESS = native.function_address(_add)
