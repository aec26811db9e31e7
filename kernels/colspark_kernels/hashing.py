"""CPython's hashes of numbers, bytes, text and tuples, and the buckets that hashes choose."""

from colspark_kernels.hash_lanes import LANES, hash_lanes
from colspark_kernels.memory import (
    divide_unsigned,
    load_i64,
    load_u8,
    mul_high,
    prefetch,
    shift_right,
    store_u32,
)
from colspark_kernels.routine import called_routine, routine
from colspark_kernels.text import char_width, code_point
from colspark_kernels.words import set_word, word_at

# CPython hashes a number to its value modulo this prime.
PRIME = 2**61 - 1
INFINITY_HASH = 314159
# The primes of xxHash that CPython's hash of tuples uses.
_XX_FIRST, _XX_SECOND, TUPLE_START = (
    11400714785074694791 - 2**64,
    14029467366897019727 - 2**64,
    2870177450012600261,
)
# Odd numbers with well-spread bits. Hash tables use others, as a bucket's keys agree on these products.
MIX_FIRST = 0x2545F4914F6CDD1D
MIX_SECOND = 0x5851F42D4C957F2D
# `hash_runs` keeps two to the power of this many hashes, in four words each: they fit the nearest cache.
RECENT_BITS = 10
# After runs that cannot be hashed together, this many are hashed one by one, as more are likely.
RUNS_AFTER_ODD = 64


@routine
def hash_number(value: int, is_float: int) -> int:
    """CPython's hash of an int64 or of a float64's bits, and zero for a NaN."""
    if is_float:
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
    return -2 if size == -1 else size


@routine
def hash_numbers(values: int, count: int, are_floats: int, hashes: int) -> None:
    for i in range(count):
        set_word(hashes, i, hash_number(word_at(values, i), are_floats))


@routine
def rotate(value: int, bits: int) -> int:
    return value << bits | shift_right(value, 64 - bits)


@routine
def last_bytes(at: int, count: int, end: int) -> int:
    """Fewer than eight bytes as one word. Memory may be read up to `end`."""
    if at + 8 <= end:
        return load_i64(at) & ((1 << 8 * count) - 1)
    word = 0
    for i in range(count):
        word |= load_u8(at + i) << 8 * i
    return word


@routine
def hash_bytes(at: int, length: int, end: int) -> int:
    """CPython's hash of some bytes under seed zero: SipHash-1-3. Memory may be read up to `end`."""
    a, b, c, d = 0x736F6D6570736575, 0x646F72616E646F6D, 0x6C7967656E657261, 0x7465646279746573
    words = length >> 3
    last = last_bytes(at + 8 * words, length & 7, end) | length << 56
    for i in range(words + 1):
        word = word_at(at, i) if i < words else last
        d ^= word
        a, c = a + b, c + d
        b, d = rotate(b, 13) ^ a, rotate(d, 16) ^ c
        a, c = rotate(a, 32) + d, c + b
        b, d = rotate(b, 17) ^ c, rotate(d, 21) ^ a
        a, c = a ^ word, rotate(c, 32)
    c ^= 0xFF
    for _ in range(3):
        a, c = a + b, c + d
        b, d = rotate(b, 13) ^ a, rotate(d, 16) ^ c
        a, c = rotate(a, 32) + d, c + b
        b, d = rotate(b, 17) ^ c, rotate(d, 21) ^ a
        c = rotate(c, 32)
    value = a ^ b ^ c ^ d if length else 0
    return -2 if value == -1 else value


@routine
def widen_text(at: int, length: int, target: int) -> int:
    """Write UTF-8 as CPython stores and hashes it: each character in as many bytes as the widest needs.

    Returns the bytes written. `target` needs room for four times `length`.
    """
    highest = 0
    for i in range(length):
        highest = max(highest, load_u8(at + i))
    # The first bytes of U+0100 and U+10000.
    width = 1 if highest < 0xC4 else 2 if highest < 0xF0 else 4
    end, written = at + length, 0
    # The bytes under a null need not be whole characters.
    while at < end and at + char_width(at) <= end:
        store_u32(target + written, code_point(at))
        at += char_width(at)
        written += width
    return written


@called_routine
def hash_wide_text(at: int, length: int, space: int) -> int:
    """CPython's hash of text that need not be ASCII. `space` has room for four times `length`."""
    size = widen_text(at, length, space)
    return hash_bytes(space, size, space + size)


@routine
def _high_bits(at: int, length: int, end: int) -> int:
    """Zero if the bytes are ASCII."""
    seen = last_bytes(at + (length & -8), length & 7, end)
    for i in range(length >> 3):
        seen |= word_at(at, i)
    return seen & ~0x7F7F7F7F7F7F7F7F


@called_routine
def _hash_each(
    starts: int, ends: int, base: int, end: int, count: int, space: int, room: int, recent: int, hashes: int
) -> int:
    """As `hash_runs`, one run at a time."""
    for i in range(count):
        at, length = base + word_at(starts, i), word_at(ends, i) - word_at(starts, i)
        is_kept = 0 < length <= 16
        entry = first = second = 0
        if is_kept:
            first = load_i64(at) if length >= 8 else last_bytes(at, length, end)
            second = load_i64(at + length - 8) if length >= 8 else 0
            entry = recent + 32 * shift_right((first * MIX_FIRST + second) * MIX_SECOND, 64 - RECENT_BITS)
            if (word_at(entry, 0) ^ first) | (word_at(entry, 1) ^ second) | (word_at(entry, 2) ^ length) == 0:
                set_word(hashes, i, word_at(entry, 3))
                continue
        if length == 0:
            value = 0
        elif space == 0 or _high_bits(at, length, end) == 0:
            value = hash_bytes(at, length, end)
        elif 4 * length > room:
            return 4 * length
        else:
            value = hash_wide_text(at, length, space)
        set_word(hashes, i, value)
        if is_kept:
            set_word(entry, 0, first)
            set_word(entry, 1, second)
            set_word(entry, 2, length)
            set_word(entry, 3, value)
    return 0


@routine
def hash_runs(
    starts: int, ends: int, base: int, end: int, count: int, space: int, room: int, recent: int, hashes: int
) -> int:
    """CPython's hash of each run of bytes, or of text if there is a `space` of `room` bytes to widen it in.

    Gives zero, or else the room that it needs. Memory may be read up to `end`. Widening is slow and keys are
    often a few labels, so the hashes of short runs are then kept in `recent`, which starts as zeros.
    """
    i = 0
    while i < count:
        first, last, own = starts + 8 * i, ends + 8 * i, hashes + 8 * i
        if i + LANES <= count and base + word_at(last, LANES - 1) + 8 <= end:
            for ahead in range(LANES if base == 0 and i + 3 * LANES <= count else 0):
                prefetch(word_at(first, 2 * LANES + ahead))
            outcome = hash_lanes(first, last, base, own)
            if outcome == 0 or (outcome == 1 and space == 0):
                i += LANES
                continue
        taken = min(count - i, RUNS_AFTER_ODD)
        needed = _hash_each(first, last, base, end, taken, space, room, recent, own)
        if needed:
            return needed
        i += taken
    return 0


@routine
def add_to_tuple(total: int, item: int) -> int:
    """One step of CPython's hash of a tuple, which starts at `TUPLE_START`, given an item's hash."""
    return rotate(total + item * _XX_SECOND, 31) * _XX_FIRST


@routine
def finish_tuple(total: int, length: int) -> int:
    value = total + (length ^ TUPLE_START ^ 3527539)
    return 1546275796 if value == -1 else value


@routine
def add_to_tuples(items: int, count: int, hashes: int) -> None:
    for i in range(count):
        set_word(hashes, i, add_to_tuple(word_at(hashes, i), word_at(items, i)))


@routine
def finish_tuples(length: int, count: int, hashes: int) -> None:
    for i in range(count):
        set_word(hashes, i, finish_tuple(word_at(hashes, i), length))


@routine
def hash_tuples(offsets: int, items: int, count: int, hashes: int) -> None:
    """CPython's hash of each run of items as a tuple, given the items' hashes."""
    for i in range(count):
        start, stop, total = word_at(offsets, i), word_at(offsets, i + 1), TUPLE_START
        for item in range(start, stop):
            total = add_to_tuple(total, word_at(items, item))
        set_word(hashes, i, finish_tuple(total, stop - start))


@routine
def fold_tuples(offsets: int, items: int, count: int, seed: int, multiplier: int, hashes: int) -> None:
    """The same for PySpark's `portable_hash`."""
    for i in range(count):
        start, stop, total = word_at(offsets, i), word_at(offsets, i + 1), seed
        for item in range(start, stop):
            total = (total ^ word_at(items, item)) * multiplier
        set_word(hashes, i, shift_right(total << 1, 1) ^ (stop - start))


@routine
def hash_frozen_sets(offsets: int, items: int, count: int, hashes: int) -> None:
    """CPython's hash of each frozen set, given its members' hashes."""
    for i in range(count):
        start, stop = word_at(offsets, i), word_at(offsets, i + 1)
        value = (stop - start + 1) * 1927868237
        for at in range(start, stop):
            member = word_at(items, at)
            value ^= (member ^ 89869747 ^ member << 16) * 3644798167
        value = (value ^ shift_right(value, 11) ^ shift_right(value, 25)) * 69069 + 907133923
        set_word(hashes, i, 590923713 if value == -1 else value)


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
        # Multiplying by this gives the quotient or one less, many times sooner than some processors divide.
        reciprocal = divide_unsigned(-1, partitions)
        for i in range(count):
            value = word_at(hashes, i)
            sign = value >> 63
            partition = (value ^ sign) - mul_high(value ^ sign, reciprocal) * partitions - partitions
            partition += partitions & partition >> 63
            set_word(buckets, i, word_at(buckets, i) | ((partition ^ sign) + (partitions & sign)) << bits)
    return seen >> 60
