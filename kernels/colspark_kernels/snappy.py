"""Decompresses Snappy's raw format, with few branches: a column of numbers has an element every few bytes."""

import struct

from colspark_kernels.memory import copy_bytes, less_unsigned, load_i64, load_u8, load_u32, store_u8
from colspark_kernels.routine import called_routine, routine, table
from colspark_kernels.words import either, word_at

# This much may be read past the input's end, and written past the output's.
SLACK = 80
_QUICK_BYTES = 16


@table
def elements() -> bytes:
    """For each tag, from the lowest bits: its length, its distance's upper bits, and the mask for the rest.

    A literal has no distance. Those that are too long for one quick copy have no length here.
    """
    words = []
    for tag in range(256):
        kind, upper = tag & 3, tag >> 2
        length = (upper & 7) + 4 if kind == 1 else upper + 1
        high, mask = [(0, 0), (tag >> 5 << 8, 0xFF), (0, 0xFFFF), (0, 0)][kind]
        words.append(length * (length <= _QUICK_BYTES and kind != 3) | high << 8 | mask << 32)
    return struct.pack("256q", *words)


@routine
def _distance(word: int, entry: int) -> int:
    """That of the copy whose tag is the word's lowest byte."""
    return (word >> 8 & entry >> 32) | (entry >> 8 & 0xFFFF)


@routine
def _repeat(out: int, distance: int, length: int) -> None:
    """Copy from earlier output, which may overlap the copy."""
    if distance >= _QUICK_BYTES:
        for done in range(0, length, _QUICK_BYTES):
            copy_bytes(out + done, out + done - distance, _QUICK_BYTES)
    elif distance >= 8:
        for done in range(0, length, 8):
            copy_bytes(out + done, out + done - distance, 8)
    else:
        for done in range(length):
            store_u8(out + done, load_u8(out + done - distance))


@called_routine
def decompress(at: int, size: int, start: int, expected: int, are_numbers: int) -> int:
    """One if the input is sound, and gives exactly the `expected` bytes. `are_numbers` is only a hint."""
    end, out, stop = at + size, start, start + expected
    # It starts with its own statement of that size.
    while at < end and load_u8(at) >= 128:
        at += 1
    at += 1
    tag = load_u8(min(at, end))
    while (at < end) & (out < stop):
        # A number is mostly a short literal, or none, and then a copy. Text has longer runs of copies.
        while are_numbers:
            literal, second = either(tag & 3, 0, (tag >> 2) + 1), either(tag & 3, at, at + 2 + (tag >> 2))
            word, middle = load_u32(second), out + literal
            entry = word_at(elements(), word & 255)
            length, distance = entry & 255, _distance(word, entry)
            are_short = (_QUICK_BYTES - literal) | (length - 1) | (distance - length)
            if are_short | (middle - start - distance) | (end - 1 - second) | (stop - middle - length) < 0:
                break
            copy_bytes(out, at + 1, _QUICK_BYTES)
            copy_bytes(middle, middle - distance, _QUICK_BYTES)
            at, out = second + (word & 3) + 1, middle + length
            tag = either(word & 1, word >> 16 & 255, word >> 24)
        if at >= end:
            break
        word = load_i64(at)
        kind, entry = tag & 3, word_at(elements(), tag)
        length, distance = entry & 255, _distance(word, entry)
        if (length != 0) & (distance <= out - start) & ((kind == 0) | (distance >= length)):
            copy_bytes(out, either(kind, out - distance, at + 1), _QUICK_BYTES)
            # Each element waits for the one before, so both places where the next may start are read at once.
            after_copy, after_literal = at + kind + 1, at + (tag >> 2) + 2
            tag = either(kind, load_u8(after_copy), load_u8(after_literal))
            at, out = either(kind, after_copy, after_literal), out + length
            continue
        if kind == 0:
            extra = max((tag >> 2) - 59, 0)
            length = 1 + (word >> 8 & (1 << 8 * extra) - 1 if extra else tag >> 2)
            at += 1 + extra
            if length > min(end - at, stop - out):
                return 0
            copy_bytes(out, at, length)
            at += length
        else:
            length = length if kind == 1 else (tag >> 2) + 1
            distance = load_u32(at + 1) if kind == 3 else distance
            if less_unsigned(distance - 1, out - start) == 0:
                return 0
            _repeat(out, distance, length)
            at += kind + 1 + (kind == 3)
        out += length
        tag = load_u8(at)
    return ((at == end) & (out == stop)) + 0
