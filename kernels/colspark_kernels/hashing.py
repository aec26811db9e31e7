"""Key hashes that agree with `colspark.plan.key_hash`, and the buckets that they choose."""

import struct
import zlib

from colspark_kernels.memory import (
    divide_unsigned,
    load_i64,
    load_u8,
    load_u32,
    shift_right,
)
from colspark_kernels.routine import routine, table
from colspark_kernels.words import set_word, word_at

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
        value = word_at(values, i)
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
        set_word(hashes, i, -2 if size == -1 else size)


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
    last_word = data + word_at(offsets, count) - 8
    for i in range(count):
        at = data + word_at(offsets, i)
        end = data + word_at(offsets, i + 1)
        crc = 2**32 - 1
        while at < end and at <= last_word:
            # Zeros that come first add nothing, so fewer than eight bytes go to the top of the word.
            unused = 8 * (at + 8 - end) if at + 8 > end else 0
            word = (load_i64(at) ^ crc) << unused
            crc = crc >> 63 - unused >> 1
            for byte in range(8):
                crc ^= load_u32(steps + 1024 * (7 - byte) + 4 * ((word >> (8 * byte)) & 255))
            at += 8
        while at < end:
            crc = load_u32(steps + 4 * ((crc ^ load_u8(at)) & 255)) ^ (crc >> 8)
            at += 1
        set_word(hashes, i, crc ^ (2**32 - 1))


@routine
def choose_buckets(hashes: int, count: int, partitions: int, bits: int, salt: int, buckets: int) -> int:
    """Each hash's partition, followed by `bits` bits of its mix with `salt`.

    Returns zero if every value was below 2**60 and not negative, as such an int is its own hash.
    """
    low_bits = 0 if partitions & (partitions - 1) else partitions - 1
    seen = 0
    for i in range(count):
        value = word_at(hashes, i)
        seen |= value
        mixed = (value + salt) * MIX_FIRST
        mixed = (mixed ^ shift_right(mixed, 32)) * MIX_SECOND
        set_word(buckets, i, (value & low_bits) << bits | shift_right(mixed, 32) >> (32 - bits))
    if partitions != low_bits + 1:
        for i in range(count):
            value = word_at(hashes, i)
            sign = value >> 63
            partition = (value ^ sign) - divide_unsigned(value ^ sign, partitions) * partitions
            set_word(buckets, i, word_at(buckets, i) | ((partition ^ sign) + (partitions & sign)) << bits)
    return seen >> 60
