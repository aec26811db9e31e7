"""Strings that lie anywhere in memory, by the addresses at which each starts and ends."""

from colspark_kernels.gather import AHEAD
from colspark_kernels.memory import copy_bytes, load_u32, prefetch
from colspark_kernels.routine import routine
from colspark_kernels.words import set_word, word_at

# This much may be read past a string's start, and written past the last one's.
SLACK = 32


@routine
def span_offsets(starts: int, ends: int, count: int, offsets: int) -> int:
    """Where each would start if they lay end to end. Gives their total."""
    total = 0
    for i in range(count):
        set_word(offsets, i, total)
        total += word_at(ends, i) - word_at(starts, i)
    set_word(offsets, count, total)
    return total


@routine
def copy_spans(starts: int, count: int, offsets: int, data: int) -> None:
    for i in range(count):
        prefetch(word_at(starts, min(i + AHEAD, count - 1)))
        at = word_at(offsets, i)
        size = word_at(offsets, i + 1) - at
        if size > SLACK:
            copy_bytes(data + at, word_at(starts, i), size)
        elif size > 0:
            copy_bytes(data + at, word_at(starts, i), SLACK)


@routine
def total_bytes(starts: int, ends: int, count: int) -> int:
    total = 0
    for i in range(count):
        total += word_at(ends, i) - word_at(starts, i)
    return total


@routine
def take_spans(starts: int, ends: int, rows: int, count: int, taken_starts: int, taken_ends: int) -> int:
    """Gives the total bytes of those rows. A negative one is empty."""
    total = 0
    for i in range(count):
        absent = word_at(rows, i) >> 63
        row = word_at(rows, i) & ~absent
        start = word_at(starts, row)
        size = (word_at(ends, row) - start) & ~absent
        set_word(taken_starts, i, start)
        set_word(taken_ends, i, start + size)
        total += size
    return total


@routine
def look_up_spans(
    starts: int, ends: int, entries: int, codes: int, count: int, taken_starts: int, taken_ends: int
) -> None:
    """For 32-bit codes."""
    for i in range(count):
        code = min(load_u32(codes + 4 * i), entries - 1)
        set_word(taken_starts, i, word_at(starts, code))
        set_word(taken_ends, i, word_at(ends, code))
