"""A set of hashes as bits: one for each value of a narrow range, or else a Bloom filter."""

from colspark_kernels.memory import less_unsigned, prefetch, shift_right
from colspark_kernels.routine import routine
from colspark_kernels.tables import SPREAD, SPREAD_AGAIN
from colspark_kernels.words import either, set_word, word_at


@routine
def _mixed(value: int) -> int:
    value *= SPREAD
    return (value ^ shift_right(value, 32)) * SPREAD_AGAIN


@routine
def _three_bits(mixed: int) -> int:
    """They share a word, so that a test misses the cache once at most."""
    return 1 << (mixed >> 14 & 63) | 1 << (mixed >> 20 & 63) | 1 << (mixed >> 26 & 63)


@routine
def mark_hashes(hashes: int, count: int, low: int, shift: int, words: int) -> None:
    """Without a `shift`, the bits count from the hash `low`. With one, there are `2**(64 - shift)` words."""
    for i in range(count):
        value = word_at(hashes, i) - low
        place = shift_right(_mixed(value), shift) if shift else value >> 6
        bits = _three_bits(_mixed(value)) if shift else 1 << (value & 63)
        set_word(words, place, word_at(words, place) | bits)


@routine
def marked_rows(hashes: int, count: int, low: int, shift: int, words: int, size: int, rows: int) -> int:
    """List the rows whose hashes may have been marked in these `size` words, and return how many."""
    kept = 0
    if shift:
        for i in range(count):
            if i + 16 < count:
                prefetch(words + 8 * shift_right(_mixed(word_at(hashes, i + 16) - low), shift))
            mixed = _mixed(word_at(hashes, i) - low)
            set_word(rows, kept, i)
            kept += either(_three_bits(mixed) & ~word_at(words, shift_right(mixed, shift)), 0, 1)
    else:
        for i in range(count):
            value = word_at(hashes, i) - low
            is_within = less_unsigned(shift_right(value, 6), size)
            set_word(rows, kept, i)
            kept += shift_right(word_at(words, either(is_within, value >> 6, 0)), value) & is_within
    return kept
