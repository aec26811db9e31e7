"""Files as memory, without the descriptor that Python's `mmap` keeps open for each."""

from __future__ import annotations

import ctypes
import mmap
import os
import weakref
from pathlib import Path

import numpy as np

from colspark.compiler.native import allow

# A smaller file is quicker to read than to map, and a process may have only so many mappings.
SMALLEST_MAPPED = 64 << 10

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_ssize_t
_libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_int64]
_libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]


def map_file(path: Path | str, size: int) -> np.ndarray:
    """The bytes of a file that should have `size` of them, mapped until the array dies."""
    with open(path, "rb", buffering=0) as file:
        if size < SMALLEST_MAPPED:
            memory = np.frombuffer(file.read(size + 1), np.uint8)
            _expect(path, len(memory), size)
        else:
            _expect(path, os.fstat(file.fileno()).st_size, size)
            address = _libc.mmap(None, size, mmap.PROT_READ, mmap.MAP_SHARED, file.fileno(), 0)
            if address == -1:
                raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), str(path))
            pages = _Pages(address, size)
            weakref.finalize(pages, _libc.munmap, address, size).atexit = False
            memory = np.asarray(pages)
    allow(memory)
    return memory


def check_size(path: Path | str, size: int) -> None:
    """Raise `OSError` if a mapped file has been cut short, since touching its lost pages would be fatal."""
    _expect(path, os.stat(path).st_size, size)


def _expect(path: Path | str, found: int, size: int) -> None:
    if found != size:
        raise OSError(f"{path} should have {size:,} bytes, but has {'more' if found > size else found}")


class _Pages:
    def __init__(self, address: int, size: int) -> None:
        self.__array_interface__ = {"version": 3, "shape": (size,), "typestr": "|u1", "data": (address, True)}
