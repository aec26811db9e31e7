"""The Mersenne Twister, MT19937, seeded as `random.Random` seeds it.

A state is the position of the next word, in eight bytes, and then 624 words of four.
"""

from colspark_kernels.memory import copy_bytes, load_i64, load_u8, load_u32, store_i64, store_u8, store_u32
from colspark_kernels.routine import called_routine, routine
from colspark_kernels.sha512 import DIGEST_BYTES, SPACE_BYTES, digest

WORDS = 624
STATE_BYTES = 8 + 4 * WORDS
TEXT_ROOM = DIGEST_BYTES + SPACE_BYTES
_MIDDLE = 397
_LOW_32 = 0xFFFFFFFF


@called_routine
def seed(state: int, key: int, count: int) -> None:
    """`key` is the address of `count` words of four bytes: an int's, from its lowest on."""
    words, last = state + 8, 19650218
    for i in range(WORDS):
        store_u32(words + 4 * i, last)
        last = (1812433253 * (last ^ (last >> 30)) + i + 1) & _LOW_32
    last, mixed = load_u32(words), count if count > WORDS else WORDS
    at = place = 0
    for turn in range(mixed + WORDS - 1):
        at = at + 1 if at < WORDS - 1 else 1
        spread, held = last ^ (last >> 30), load_u32(words + 4 * at)
        if turn < mixed:
            last = (held ^ (spread * 1664525)) + load_u32(key + 4 * place) + place
            place = place + 1 if place + 1 < count else 0
        else:
            last = (held ^ (spread * 1566083941)) - at
        last &= _LOW_32
        store_u32(words + 4 * at, last)
    store_u32(words, 0x80000000)
    store_i64(state, WORDS)


@called_routine
def seed_by_text(state: int, address: int, length: int, space: int) -> None:
    """The seed is the bytes and their SHA-512, as a big-endian int. `space` has `length + TEXT_ROOM`."""
    digest(address, length, space + length, space + length + DIGEST_BYTES)
    copy_bytes(space, address, length)
    size = length + DIGEST_BYTES
    for i in range(size >> 1):
        byte = load_u8(space + i)
        store_u8(space + i, load_u8(space + size - 1 - i))
        store_u8(space + size - 1 - i, byte)
    store_u32(space + size, 0)
    count = (size + 3) >> 2
    while count > 1 and load_u32(space + 4 * count - 4) == 0:
        count -= 1
    seed(state, space, count)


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
