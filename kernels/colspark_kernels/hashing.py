"""CPython's hashes of numbers, bytes, text and dates, and the buckets that hashes choose."""

from colspark_kernels.calendar import FIRST_DAY, MONTH_SHIFT, YEAR_SHIFT, civil_date
from colspark_kernels.memory import byte_swap, divide_unsigned, load_i64, load_u8, shift_right, store_u32
from colspark_kernels.routine import routine
from colspark_kernels.text import char_width, code_point
from colspark_kernels.words import set_word, word_at

# CPython hashes a number to its value modulo this prime.
PRIME = 2**61 - 1
INFINITY_HASH = 314159
MICROSECONDS_PER_DAY = 86_400_000_000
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
def hash_runs(offsets: int, data: int, count: int, hashes: int) -> None:
    """`hash_bytes` of each run."""
    end = data + word_at(offsets, count)
    for i in range(count):
        start = word_at(offsets, i)
        set_word(hashes, i, hash_bytes(data + start, word_at(offsets, i + 1) - start, end))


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


@routine
def hash_texts(offsets: int, data: int, count: int, space: int, hashes: int) -> None:
    """CPython's hash of each run of UTF-8. `space` is four times the longest, and eight bytes more."""
    for i in range(count):
        start = word_at(offsets, i)
        length = widen_text(data + start, word_at(offsets, i + 1) - start, space)
        set_word(hashes, i, hash_bytes(space, length, space + length + 8))


@routine
def hash_dates(values: int, count: int, has_time: int, space: int, hashes: int) -> None:
    """CPython's hash of days, or of microseconds, since 1970: that of a date's fields, highest byte first.

    `space` is two words.
    """
    for i in range(count):
        days, time = word_at(values, i), 0
        if has_time:
            since_first = days - FIRST_DAY * MICROSECONDS_PER_DAY
            days = divide_unsigned(since_first, MICROSECONDS_PER_DAY)
            time, days = since_first - days * MICROSECONDS_PER_DAY, days + FIRST_DAY
        date = civil_date(days)
        seconds = divide_unsigned(time, 1_000_000)
        minutes = divide_unsigned(seconds, 60)
        hours = divide_unsigned(minutes, 60)
        fraction = time - seconds * 1_000_000
        day = (date >> YEAR_SHIFT) << 16 | (date >> MONTH_SHIFT & 15) << 8 | date & 31
        clock = hours << 24 | (minutes - 60 * hours) << 16 | (seconds - 60 * minutes) << 8 | fraction >> 16
        set_word(space, 0, byte_swap(day << 32 | clock))
        set_word(space, 1, byte_swap(fraction << 48))
        set_word(hashes, i, hash_bytes(space, 10 if has_time else 4, space + 16))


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
