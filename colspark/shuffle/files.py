"""Giving the bytes of a file addresses that native code can copy from."""

from __future__ import annotations

import ctypes
import mmap
import os
import threading
import weakref
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from colspark.native import address_of, allow, call, function_address, words_of
from colspark_kernels import pieces

# A smaller file is quicker to read than to map, and a process may have only so many mappings.
SMALLEST_MAPPED = 64 << 10
# Leaves most of even a low limit on open files to others.
_descriptors = threading.Semaphore(48)

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_ssize_t
_libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_int64]
_libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
# Mapped here, so that only the pages in use take memory.
_system = np.frombuffer(mmap.mmap(-1, 8 * (pieces.PATHS + pieces.FIRST_NAMED), mmap.MAP_PRIVATE), np.int64)
_system[: pieces.PATHS] = [
    *map(function_address, (_libc.pread, _libc.open, _libc.close)),
    os.O_RDONLY | os.O_CLOEXEC,
]
_unused_names = iter(range(pieces.FIRST_NAMED))
_freed_names: list[int] = []


class OpenFile:
    """A file whose bytes have addresses from `address` on, for as long as this lives.

    One smaller than `loaded_below` is read at once. Others are read through a descriptor while there are
    some to spare, and after that are opened for each copy. A mapping is fatal to touch once its file is cut
    short, so it serves only for a file that `loses_name`, which nothing else can then reach.
    """

    def __init__(self, path: Path, size: int, loses_name: bool = False, loaded_below: int = 0) -> None:
        if size < max(SMALLEST_MAPPED, loaded_below):
            self._hold(_read_file(path, size))
        elif _descriptors.acquire(blocking=False):
            weakref.finalize(self, _descriptors.release)
            descriptor = os.open(path, os.O_RDONLY)
            weakref.finalize(self, os.close, descriptor)
            _expect(path, os.fstat(descriptor).st_size, size)
            self.address = _start_of(descriptor)
        elif loses_name:
            self._hold(map_file(path, size))
        else:
            _expect(path, os.stat(path).st_size, size)
            try:
                name = _freed_names.pop()
            except IndexError:
                name = next(_unused_names)
            weakref.finalize(self, _freed_names.append, name)
            self._path = ctypes.create_string_buffer(os.fsencode(path))
            _system[pieces.PATHS + name] = ctypes.addressof(self._path)
            self.address = _start_of(pieces.FIRST_NAMED + name)
        if loses_name:
            path.unlink()

    def _hold(self, memory: np.ndarray) -> None:
        self._memory, self.address = memory, address_of(memory)


def _start_of(file_number: int) -> int:
    return -(2**63) + (file_number << pieces.OFFSET_BITS)


def read_pieces(table: np.ndarray, targets: Sequence[np.ndarray | int], checks: bool = True) -> int:
    """Copy each buffer of the pieces to its target, end to end. Gives the first that is damaged, or -1."""
    return call(pieces.read_pieces, table, *table.shape, _system, words_of(targets), len(targets), checks)


def bytes_at(address: int, size: int) -> bytes:
    """One span, without native code. It is short if its file is, and empty if that is gone."""
    if address >= 0:
        return ctypes.string_at(address, size)
    number, offset = divmod(address + 2**63, 1 << pieces.OFFSET_BITS)
    if number < pieces.FIRST_NAMED:
        return os.pread(number, size, offset)
    path = ctypes.string_at(_system.item(pieces.PATHS + number - pieces.FIRST_NAMED))
    try:
        with open(path, "rb", buffering=0) as file:
            return os.pread(file.fileno(), size, offset)
    except FileNotFoundError:
        return b""


def map_file(path: Path | str, size: int) -> np.ndarray:
    """The bytes of a file that should have `size` of them, mapped until the array dies."""
    if size < SMALLEST_MAPPED:
        return _read_file(path, size)
    with open(path, "rb", buffering=0) as file:
        _expect(path, os.fstat(file.fileno()).st_size, size)
        address = _libc.mmap(None, size, mmap.PROT_READ, mmap.MAP_SHARED, file.fileno(), 0)
    if address == -1:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), str(path))
    pages = _Pages(address, size)
    weakref.finalize(pages, _libc.munmap, address, size).atexit = False
    memory = np.asarray(pages)
    allow(memory)
    return memory


def _read_file(path: Path | str, size: int) -> np.ndarray:
    with open(path, "rb") as file:
        memory = np.frombuffer(file.read(size + 1), np.uint8)
    _expect(path, len(memory), size)
    allow(memory)
    return memory


def _expect(path: Path | str, found: int, size: int) -> None:
    if found != size:
        raise OSError(f"{path} should have {size:,} bytes, but has {'more' if found > size else found}")


class _Pages:
    def __init__(self, address: int, size: int) -> None:
        self.__array_interface__ = {"version": 3, "shape": (size,), "typestr": "|u1", "data": (address, True)}
