"""Decodes the pages of a flat Parquet column that are plain or have a dictionary, straight into words.

A value becomes a word in each of one or two *planes*: a number; the low and high halves of a long decimal; or
the addresses at which a string starts and ends, which is in its page or its dictionary's. Routines that check
their input give zero or `UNREAD` if it is damaged. Every buffer of bytes has `snappy.SLACK` after its end.
"""

# mypy: disable-error-code="empty-body"

from colspark_kernels.memory import (
    byte_swap,
    copy_bytes,
    divide_unsigned,
    fill_bytes,
    load_i32,
    load_i64,
    load_u8,
    load_u32,
    shift_right,
    store_u8,
    store_u32,
)
from colspark_kernels.parquet_pages import (
    DATA,
    DICTIONARY,
    ENCODING,
    IS_COMPRESSED,
    KIND,
    LEVELS,
    PAGE_WORDS,
    PLACE,
    PLAIN,
    ROW,
    SIZE,
    START,
    STORED,
    UNREAD,
    VALUES,
    varint,
    varint_size,
)
from colspark_kernels.routine import called_routine, primitive, routine
from colspark_kernels.snappy import decompress
from colspark_kernels.words import either, set_word, word_at

# How plain values are stored.
WORD, SIGNED_32, UNSIGNED_32, FLOAT_32, INT96, BIG_ENDIAN, BYTE_ARRAY = range(7)
UNCOMPRESSED, SNAPPY, ALREADY_DECOMPRESSED = range(3)
# The words that describe a column. `WIDTH` is a plain value's bytes. Unless the `FACTOR` is zero, a number
# must be from `LEAST` to `MOST`, and is multiplied by it. A dictionary has two planes of its own.
FORM, WIDTH, HAS_LEVELS, FACTOR, LEAST, MOST, CODEC, ENTRIES, FIRST_ENTRIES, SECOND_ENTRIES = range(10)
# Where the rows go. The second plane is zero if there is none, and so are the tags if no row may be null.
FIRST, SECOND, TAGS = range(10, 13)
# Not zero after decoding strings that are not all ASCII.
SAW_HIGH_BYTE, COLUMN_WORDS = 13, 14

_HIGH_BITS = ~0x7F7F7F7F7F7F7F7F
_JULIAN_1970, _MICROSECONDS_PER_DAY = 2_440_588, 86_400_000_000


@primitive(
    "%n = trunc i64 %bits to i32\n%f = bitcast i32 %n to float\n%d = fpext float %f to double\n"
    "%r = bitcast double %d to i64\nret i64 %r"
)
def _widen_float(bits: int) -> int: ...


@routine
def _big_endian(at: int, width: int, count: int, first: int, second: int) -> int:
    if width <= 8:
        for i in range(count):
            set_word(first, i, byte_swap(load_i64(at + width * i)) >> 64 - 8 * width)
        for i in range(count if second else 0):
            set_word(second, i, word_at(first, i) >> 63)
        return 1
    lost = 0
    for i in range(count):
        low = byte_swap(load_i64(at + width * i + width - 8))
        high = byte_swap(load_i64(at + width * i)) >> 128 - 8 * width
        set_word(first, i, low)
        if second:
            set_word(second, i, high)
        lost |= high ^ low >> 63
    return (lost == 0) | (second != 0)


@routine
def _byte_arrays(at: int, end: int, count: int, starts: int, ends: int) -> int:
    """All that is not a string becomes zeros, so that the page is UTF-8 exactly if each string is."""
    for i in range(count):
        if at > end:
            return 0
        size = load_u32(at)
        store_u32(at, 0)
        set_word(starts, i, at + 4)
        at += 4 + size
        set_word(ends, i, at)
    return (at <= end) + 0


@routine
def _rescale(column: int, plane: int, count: int) -> int:
    factor, least, most, is_sound = word_at(column, FACTOR), word_at(column, LEAST), word_at(column, MOST), 1
    for i in range(count):
        value = word_at(plane, i)
        is_sound &= (least <= value) & (value <= most)
        set_word(plane, i, value * factor)
    return is_sound


@called_routine
def _plain(column: int, at: int, end: int, count: int, first: int, second: int) -> int:
    form, width = word_at(column, FORM), word_at(column, WIDTH)
    if count * width > end - at:
        return 0
    if form == BYTE_ARRAY:
        return _byte_arrays(at, end, count, first, second)
    if form == BIG_ENDIAN:
        return _big_endian(at, width, count, first, second)
    if form == WORD:
        copy_bytes(first, at, 8 * count)
    elif form == SIGNED_32:
        for i in range(count):
            set_word(first, i, load_i32(at + 4 * i))
    elif form == UNSIGNED_32:
        for i in range(count):
            set_word(first, i, load_u32(at + 4 * i))
    elif form == FLOAT_32:
        for i in range(count):
            set_word(first, i, _widen_float(load_u32(at + 4 * i)))
    else:
        for i in range(count):
            days = load_u32(at + 12 * i + 8) - _JULIAN_1970
            set_word(first, i, days * _MICROSECONDS_PER_DAY + divide_unsigned(load_i64(at + 12 * i), 1000))
    return _rescale(column, first, count) if word_at(column, FACTOR) else 1


@routine
def _packed(at: int, bits: int, count: int, entries: int, last: int, out: int) -> int:
    """Look up codes of so many `bits` each. Negative if one was past the `last` entry."""
    mask, spare, done = (1 << bits) - 1, 0, 0
    # Eight codes are a whole number of bytes, and a word holds several.
    if bits <= 8:
        while done + 8 <= count:
            word = load_i64(at + (done >> 3) * bits)
            for i in range(8):
                spare |= last - (word & mask)
                set_word(out, done + i, word_at(entries, word & mask))
                word = shift_right(word, bits)
            done += 8
    elif bits <= 14:
        while done + 4 <= count:
            word = shift_right(load_i64(at + (done * bits >> 3)), done * bits & 7)
            for i in range(4):
                spare |= last - (word & mask)
                set_word(out, done + i, word_at(entries, word & mask))
                word = shift_right(word, bits)
            done += 4
    for i in range(done, count):
        code = shift_right(load_i64(at + (i * bits >> 3)), i * bits & 7) & mask
        spare |= last - code
        set_word(out, i, word_at(entries, min(code, last)))
    return spare


@called_routine
def _looked_up(at: int, end: int, count: int, entries: int, entry_count: int, out: int) -> int:
    """Runs of one code, and runs of packed codes. The `entries` have room for any code of 14 bits."""
    bits, done = load_u8(at), 0
    at += 1
    while done < count:
        if at >= end or bits > 32 or entry_count == 0:
            return 0
        size = varint_size(at)
        header = varint(at, size) & 2**32 - 1
        at += size
        length = min(8 * (header >> 1) if header & 1 else header >> 1, count - done)
        if header & 1:
            if length * bits > 8 * (end - at):
                return 0
            if _packed(at, bits, length, entries, entry_count - 1, out + 8 * done) < 0:
                return 0
            at += (header >> 1) * bits
        else:
            code = load_u32(at) & (1 << (bits + 7 & ~7)) - 1
            at += bits + 7 >> 3
            if code >= entry_count or at > end:
                return 0
            value = word_at(entries, code)
            for i in range(done, done + length):
                set_word(out, i, value)
        done += length
    return 1


@called_routine
def _levels(at: int, end: int, count: int, tags: int) -> int:
    """Give each row a tag, which is zero for a null. Gives how many are not null."""
    done, present = 0, 0
    while done < count:
        if at >= end:
            return UNREAD
        size = varint_size(at)
        header = varint(at, size) & 2**32 - 1
        at += size
        length = min(8 * (header >> 1) if header & 1 else header >> 1, count - done)
        if (length if header & 1 else 8) > 8 * (end - at) or (load_u8(at) > 1 and not header & 1):
            return UNREAD
        if header & 1:
            for i in range(length):
                tag = load_u8(at + (i >> 3)) >> (i & 7) & 1
                present += tag
                if tags:
                    store_u8(tags + done + i, tag)
        else:
            present += length * load_u8(at)
            if tags:
                fill_bytes(tags + done, load_u8(at), length)
        at, done = at + (header >> 1 if header & 1 else 1), done + length
    return present


@called_routine
def _spread(plane: int, tags: int, count: int, present: int) -> None:
    """Move the first values to the rows that are not null, and give the others zeros."""
    for row in range(count - 1, -1, -1):
        tag = load_u8(tags + row)
        present -= tag
        set_word(plane, row, either(tag, word_at(plane, present), 0))


@routine
def _data_page(column: int, page: int, body: int, row: int) -> int:
    count, at, end = word_at(page, VALUES), body + word_at(page, LEVELS), body + word_at(page, SIZE)
    first, second, tags = word_at(column, FIRST) + 8 * row, word_at(column, SECOND), word_at(column, TAGS)
    second, tags, present = second + 8 * row if second else 0, tags + row if tags else 0, count
    if word_at(column, HAS_LEVELS):
        is_first_version = word_at(page, KIND) == DATA
        at = body + 4 + load_u32(body) if is_first_version else at
        present = _levels(body + 4 * is_first_version, at, count, tags) if at <= end else UNREAD
    elif tags:
        fill_bytes(tags, 1, count)
    if present == UNREAD or (present < count and tags == 0):
        return 0
    if word_at(page, ENCODING) == PLAIN:
        is_sound = _plain(column, at, end, present, first, second)
    else:
        entries = word_at(column, ENTRIES)
        is_sound = _looked_up(at, end, present, word_at(column, FIRST_ENTRIES), entries, first)
        if second:
            _looked_up(at, end, present, word_at(column, SECOND_ENTRIES), entries, second)
        at = end
    if word_at(column, FORM) == BYTE_ARRAY:
        fill_bytes(body, 0, at - body)
    if present < count:
        _spread(first, tags, count, present)
        if second:
            _spread(second, tags, count, present)
    return is_sound


@routine
def decode_pages(
    column: int, chunk: int, pages: int, count: int, bodies: int, first: int, second: int, tags: int
) -> int:
    """Decompress some pages into `bodies` and decode them. Only strings' need room apart from each other."""
    set_word(column, FIRST, first)
    set_word(column, SECOND, second)
    set_word(column, TAGS, tags)
    set_word(column, SAW_HIGH_BYTE, 0)
    codec = word_at(column, CODEC)
    are_apart = codec == ALREADY_DECOMPRESSED or word_at(column, FORM) == BYTE_ARRAY
    for i in range(count):
        page = pages + 8 * PAGE_WORDS * i
        body = bodies + (word_at(page, PLACE) - word_at(pages, PLACE) if are_apart else 0)
        start, stored, size = chunk + word_at(page, START), word_at(page, STORED), word_at(page, SIZE)
        if codec != ALREADY_DECOMPRESSED:
            is_compressed = codec == SNAPPY and word_at(page, IS_COMPRESSED) != 0
            kept = word_at(page, LEVELS) if is_compressed else min(size, stored)
            copy_bytes(body, start, kept)
            are_numbers = (word_at(column, FORM) != BYTE_ARRAY) + 0
            if is_compressed and not decompress(
                start + kept, stored - kept, body + kept, size - kept, are_numbers
            ):
                return 0
            if not is_compressed and size != stored:
                return 0
        if word_at(page, KIND) == DICTIONARY:
            entries, others = word_at(column, FIRST_ENTRIES), word_at(column, SECOND_ENTRIES)
            is_sound = _plain(column, body, body + size, word_at(page, VALUES), entries, others)
        else:
            is_sound = _data_page(column, page, body, word_at(page, ROW) - word_at(pages, ROW))
        if is_sound == 0:
            return 0
        if word_at(column, FORM) == BYTE_ARRAY:
            seen = 0
            for place in range(size >> 3):
                seen |= word_at(body, place)
            for place in range(size & ~7, size):
                seen |= load_u8(body + place)
            set_word(column, SAW_HIGH_BYTE, word_at(column, SAW_HIGH_BYTE) | seen & _HIGH_BITS)
    return 1
