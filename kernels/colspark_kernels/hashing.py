"""Key hashes that agree with `colspark.plan.key_hash`, and the buckets that they choose."""

import struct
import zlib

from colspark_kernels.memory import (
    divide_unsigned,
    load_i64,
    load_u8,
    load_u32,
    shift_right,
    store_i64,
)
from colspark_kernels.routine import routine, table

# CPython hashes a number to its value modulo this prime.
PRIME = 2**61 - 1
INFINITY_HASH = 314159
# Odd numbers with well-spread bits. Hash tables use others, as a bucket's keys agree on these products.
MIX_FIRST = 0x2545F4914F6CDD1D
MIX_SECOND = 0x5851F42D4C957F2D


@routine
def hash_numbers(values: int, count: int, are_floats: int, hashes: int) -> None:
    """CPython's hash of each int64 or float64, and zero for a NaN."""
    for i in range(count):
        value = load_i64(values + 8 * i)
        if are_floats:
            exponent = (value >> 52) & 2047
            size = value & (2**52 - 1)
            if exponent == 2047:
                size = 0 if size else INFINITY_HASH
            else:
                # Doubling modulo the prime is a rotation of 61 bits. 23 is -1075 modulo 61.
                turn = ((exponent if exponent else 1) + 23) % 61
                size |= 2**52 if exponent else 0
                size = ((size << turn) & PRIME) | (size >> (61 - turn))
        else:
            size = -value if value < 0 else value
            size = (size & PRIME) + shift_right(size, 61)
            size -= PRIME if size >= PRIME else 0
        size = -size if value < 0 else size
        store_i64(hashes + 8 * i, -2 if size == -1 else size)


@table
def crc_steps() -> bytes:
    """Eight tables of 256: what a byte adds to a CRC-32 when 0 to 7 more bytes follow it."""
    ones = 2**32 - 1
    steps = [
        zlib.crc32(bytes([byte]) + bytes(after), ones) ^ ones for after in range(8) for byte in range(256)
    ]
    return struct.pack("=2048I", *steps)


@routine
def hash_runs(offsets: int, data: int, count: int, hashes: int) -> None:
    """zlib's CRC-32 of each run of bytes."""
    steps = crc_steps()
    for i in range(count):
        at = data + load_i64(offsets + 8 * i)
        end = data + load_i64(offsets + 8 * i + 8)
        crc = 2**32 - 1
        while at + 8 <= end:
            word = load_i64(at) ^ crc
            crc = 0
            for byte in range(8):
                crc ^= load_u32(steps + 1024 * (7 - byte) + 4 * ((word >> (8 * byte)) & 255))
            at += 8
        while at < end:
            crc = load_u32(steps + 4 * ((crc ^ load_u8(at)) & 255)) ^ (crc >> 8)
            at += 1
        store_i64(hashes + 8 * i, crc ^ (2**32 - 1))


@routine
def choose_buckets(hashes: int, count: int, partitions: int, bits: int, salt: int, buckets: int) -> int:
    """Each hash's partition, followed by `bits` bits of its mix with `salt`.

    Returns zero if every value was below 2**60 and not negative, as such an int is its own hash.
    """
    seen = 0
    for i in range(count):
        value = load_i64(hashes + 8 * i)
        seen |= value
        if partitions & (partitions - 1):
            sign = value >> 63
            partition = (value ^ sign) - divide_unsigned(value ^ sign, partitions) * partitions
            partition = (partition ^ sign) + (partitions & sign)
        else:
            partition = value & (partitions - 1)
        mixed = (value + salt) * MIX_FIRST
        mixed = (mixed ^ shift_right(mixed, 32)) * MIX_SECOND
        store_i64(buckets + 8 * i, (partition << bits) | shift_right(shift_right(mixed, 1), 63 - bits))
    return seen >> 60
