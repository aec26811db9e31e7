"""SHA-512, as FIPS 180-4 defines it."""

import struct

from colspark_kernels.memory import byte_swap, load_u8, shift_right
from colspark_kernels.routine import called_routine, routine, table
from colspark_kernels.words import set_word, word_at

DIGEST_BYTES = 64
_ROUNDS = 80
# The words of a block's schedule, and the eight that the rounds work on.
SPACE_BYTES = 8 * (_ROUNDS + 8)


def _fraction_of_root(number: int, degree: int) -> int:
    """Its first 64 bits."""
    scaled, root = number << (64 * degree), 0
    for bit in reversed(range(70)):
        root |= (1 << bit) if (root | 1 << bit) ** degree <= scaled else 0
    return root % 2**64


@table
def _constants() -> bytes:
    """Each round's, from the cube roots of the primes; then the first state, from their square roots."""
    primes = [n for n in range(2, 410) if all(n % factor for factor in range(2, n))]
    words = [_fraction_of_root(p, 3) for p in primes] + [_fraction_of_root(p, 2) for p in primes[:8]]
    return struct.pack(f"<{len(words)}Q", *words)


@routine
def _turned(word: int, bits: int) -> int:
    return shift_right(word, bits) | (word << (64 - bits))


@routine
def _compress(state: int, schedule: int) -> None:
    for i in range(16, _ROUNDS):
        x, y = word_at(schedule, i - 15), word_at(schedule, i - 2)
        first = _turned(x, 1) ^ _turned(x, 8) ^ shift_right(x, 7)
        second = _turned(y, 19) ^ _turned(y, 61) ^ shift_right(y, 6)
        set_word(schedule, i, word_at(schedule, i - 16) + first + word_at(schedule, i - 7) + second)
    a, b, c, d = word_at(state, 0), word_at(state, 1), word_at(state, 2), word_at(state, 3)
    e, f, g, h = word_at(state, 4), word_at(state, 5), word_at(state, 6), word_at(state, 7)
    for i in range(_ROUNDS):
        chosen = h + (_turned(e, 14) ^ _turned(e, 18) ^ _turned(e, 41)) + ((e & f) ^ (~e & g))
        chosen += word_at(_constants(), i) + word_at(schedule, i)
        majority = (_turned(a, 28) ^ _turned(a, 34) ^ _turned(a, 39)) + ((a & b) ^ (a & c) ^ (b & c))
        a, b, c, d, e, f, g, h = chosen + majority, a, b, c, d + chosen, e, f, g
    words = a, b, c, d, e, f, g, h
    for i in range(8):
        set_word(state, i, word_at(state, i) + words[i])


@called_routine
def digest(address: int, length: int, target: int, space: int) -> None:
    state = space + 8 * _ROUNDS
    for i in range(8):
        set_word(state, i, word_at(_constants(), _ROUNDS + i))
    # The bytes are followed by a one bit, zeros, and their number of bits in sixteen bytes.
    padded = (length + 17 + 127) & -128
    for start in range(0, padded, 128):
        for i in range(16):
            word = 0
            for at in range(start + 8 * i, start + 8 * i + 8):
                word = word << 8 | (load_u8(address + at) if at < length else 0x80 if at == length else 0)
            set_word(space, i, word)
        if start + 128 == padded:
            set_word(space, 15, 8 * length)
        _compress(state, space)
    for i in range(8):
        set_word(target, i, byte_swap(word_at(state, i)))
