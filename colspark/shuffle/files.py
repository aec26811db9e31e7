"""Giving the bytes of a file addresses that native code can copy from."""

from __future__ import annotations

import ctypes
import mmap
import os
import threading
import weakref
from pathlib import Path

import numpy as np

from colspark.compiler.native import address_of, allow, call
from colspark_kernels import gather

# A smaller file is quicker to read than to map, and a process may have only so many mappings.
SMALLEST_MAPPED = 64 << 10
# Leaves most of even a low limit on open files to others.
_descriptors = threading.Semaphore(48)

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_ssize_t
_libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_int64]
_libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
_PREAD = ctypes.cast(_libc.pread, ctypes.c_void_p).value


class OpenFile:
    """A file whose bytes have addresses from `address` on, for as long as this lives.

    It is read through a descriptor while there are some to spare, since mapped pages count as the process's
    memory and are fatal to touch once the file is cut short. A mapping needs no descriptor.
    """

    def __init__(self, path: Path, size: int) -> None:
        self._path, self._size = path, size
        self.is_mapped = size >= SMALLEST_MAPPED
        if self.is_mapped and _descriptors.acquire(blocking=False):
            self.is_mapped = False
            weakref.finalize(self, _descriptors.release)
            descriptor = os.open(path, os.O_RDONLY)
            weakref.finalize(self, os.close, descriptor)
            self.address = -(2**63) + (descriptor << gather.OFFSET_BITS)
            self.check_size()
        else:
            self._memory = map_file(path, size)
            self.address = address_of(self._memory)

    def check_size(self) -> None:
        """Raise `OSError` unless the file still has all its bytes."""
        _expect(self._path, os.stat(self._path).st_size, self._size)


def copy_spans(
    spans: np.ndarray, count: int, stride: int, target: np.ndarray | int, sums: np.ndarray
) -> None:
    """See `gather.copy_checked`."""
    call(gather.copy_checked, spans, count, stride, _PREAD, target, sums)


def bytes_at(address: int, size: int) -> bytes:
    """One span, without native code. It is short if its file is."""
    if address >= 0:
        return ctypes.string_at(address, size)
    descriptor, offset = divmod(address + 2**63, 1 << gather.OFFSET_BITS)
    return os.pread(descriptor, size, offset)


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


def _expect(path: Path | str, found: int, size: int) -> None:
    if found != size:
        raise OSError(f"{path} should have {size:,} bytes, but has {'more' if found > size else found}")


class _Pages:
    def __init__(self, address: int, size: int) -> None:
        self.__array_interface__ = {"version": 3, "shape": (size,), "typestr": "|u1", "data": (address, True)}
