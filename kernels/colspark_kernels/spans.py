"""Strings that lie anywhere in memory, by the addresses at which each starts and ends."""

from colspark_kernels.memory import copy_bytes, load_u32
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
        at = word_at(offsets, i)
        size = word_at(offsets, i + 1) - at
        if size > SLACK:
            copy_bytes(data + at, word_at(starts, i), size)
        elif size > 0:
            copy_bytes(data + at, word_at(starts, i), SLACK)


@routine
def look_up_spans(addresses: int, entries: int, codes: int, count: int, starts: int, ends: int) -> None:
    """For 32-bit codes into strings that lie end to end."""
    for i in range(count):
        code = min(load_u32(codes + 4 * i), entries - 1)
        set_word(starts, i, word_at(addresses, code))
        set_word(ends, i, word_at(addresses, code + 1))
