"""The CRC-32 of `zlib`."""

import zlib

import numpy as np

from colspark_kernels.memory import load_u8, load_u32
from colspark_kernels.routine import routine, table

_ALL = 0xFFFFFFFF
_TABLE_BYTES = 4 * 256


@table
def remainders() -> bytes:
    """Four tables of what each byte leaves in the register, when none to three zeros follow it."""
    entries = [
        zlib.crc32(bytes([byte, *[0] * zeros]), _ALL) ^ _ALL for zeros in range(4) for byte in range(256)
    ]
    return np.array(entries, np.uint32).tobytes()


@routine
def _remainder(byte: int, zeros: int) -> int:
    return load_u32(remainders() + zeros * _TABLE_BYTES + 4 * (byte & 255))


@routine
def crc32(address: int, length: int, start: int) -> int:
    state, end = ~start & _ALL, address + length
    while address + 4 <= end:
        word = state ^ load_u32(address)
        state = _remainder(word, 3) ^ _remainder(word >> 8, 2)
        state ^= _remainder(word >> 16, 1) ^ _remainder(word >> 24, 0)
        address += 4
    while address < end:
        state = _remainder(state ^ load_u8(address), 0) ^ (state >> 8)
        address += 1
    return state ^ _ALL
