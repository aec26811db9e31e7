"""The Mersenne Twister, MT19937, seeded as `random.Random` seeds it.

A state is the position of the next word, in eight bytes, and then 624 words of four.
"""

from colspark_kernels.memory import load_i64, load_u32, shift_right, store_i64, store_u32
from colspark_kernels.routine import called_routine, routine

WORDS = 624
STATE_BYTES = 8 + 4 * WORDS
_MIDDLE = 397
_LOW_32 = 0xFFFFFFFF


@called_routine
def seed(state: int, number: int) -> None:
    """`number` is unsigned. Its low half is the key, and its high half too unless that is zero."""
    words, last = state + 8, 19650218
    for i in range(WORDS):
        store_u32(words + 4 * i, last)
        last = (1812433253 * (last ^ (last >> 30)) + i + 1) & _LOW_32
    high = shift_right(number, 32)
    last = load_u32(words)
    for turn in range(2 * WORDS - 1):
        at = 1 + turn % (WORDS - 1)
        spread, held = last ^ (last >> 30), load_u32(words + 4 * at)
        if turn < WORDS:
            last = (held ^ (spread * 1664525)) + (high + 1 if high != 0 and turn & 1 else number)
        else:
            last = (held ^ (spread * 1566083941)) - at
        last &= _LOW_32
        store_u32(words + 4 * at, last)
    store_u32(words, 0x80000000)
    store_i64(state, WORDS)


@routine
def _renew(word: int, following: int, far: int) -> None:
    joined = (load_u32(word) & 0x80000000) | (load_u32(following) & 0x7FFFFFFF)
    store_u32(word, load_u32(far) ^ (joined >> 1) ^ (-(joined & 1) & 0x9908B0DF))


@called_routine
def twist(words: int) -> None:
    for i in range(WORDS - _MIDDLE):
        _renew(words + 4 * i, words + 4 * i + 4, words + 4 * (i + _MIDDLE))
    for i in range(WORDS - _MIDDLE, WORDS - 1):
        _renew(words + 4 * i, words + 4 * i + 4, words + 4 * (i + _MIDDLE - WORDS))
    _renew(words + 4 * (WORDS - 1), words, words + 4 * (_MIDDLE - 1))


@routine
def next_word(state: int) -> int:
    """The next 32 bits."""
    position = load_i64(state)
    if position >= WORDS:
        twist(state + 8)
        position = 0
    store_i64(state, position + 1)
    word = load_u32(state + 8 + 4 * position)
    word ^= word >> 11
    word ^= (word << 7) & 0x9D2C5680
    word ^= (word << 15) & 0xEFC60000
    return word ^ (word >> 18)
