"""Lists the pages of a Parquet column chunk from their headers, which are in Thrift's compact protocol."""

from colspark_kernels.memory import fill_bytes, load_u8, read_file, shift_right
from colspark_kernels.routine import called_routine, routine
from colspark_kernels.words import set_word, word_at

# The words of a page in the list. Its body is `STORED` bytes from `START` on, and `SIZE` when decompressed.
# The first `LEVELS` of those are never compressed. `ROW` and `PLACE` total the rows and sizes of the pages
# before.
KIND, ENCODING, VALUES, START, STORED, SIZE, LEVELS, IS_COMPRESSED, CHECKSUM, ROW, PLACE, PAGE_WORDS = range(
    12
)
DATA, DICTIONARY, DATA_V2 = 0, 2, 3
PLAIN, PLAIN_DICTIONARY, RLE, RLE_DICTIONARY = 0, 2, 3, 8
# For what is damaged, or is not known here.
UNREAD = -1
# A header's ints, each at 16 times the number of the struct that it is in, plus its own number.
FIELD_WORDS = 16 * 9
_STOP, _TRUE, _FALSE, _I16, _I64, _BINARY, _STRUCT = 0, 1, 2, 4, 6, 8, 12
_V1, _OF_DICTIONARY, _V2 = 16 * 5, 16 * 7, 16 * 8


@routine
def varint_size(at: int) -> int:
    """At most ten bytes are read."""
    size = 1
    while size < 10 and load_u8(at + size - 1) >= 128:
        size += 1
    return size


@routine
def varint(at: int, size: int) -> int:
    value = 0
    for i in range(size):
        value |= (load_u8(at + i) & 127) << 7 * i
    return value


@called_routine
def _read_header(at: int, end: int, fields: int) -> int:
    """Gives where it ends."""
    fill_bytes(fields, 255, 8 * FIELD_WORDS)
    # The latest field's number at each depth, a byte each, with the innermost lowest.
    path, depth = 0, 0
    while at < end:
        kind, step = load_u8(at) & 15, load_u8(at) >> 4
        at += 1
        if kind == _STOP:
            if depth == 0:
                return at
            path, depth = path >> 8, depth - 1
            continue
        if step == 0 or (path & 255) + step > 255:
            return UNREAD
        path += step
        place = (path >> 8) * 16 + (path & 255) if depth <= 1 and path & 255 < 16 else FIELD_WORDS
        value = (kind == _TRUE) + 0
        if kind == _STRUCT and depth < 6:
            path, depth = path << 8, depth + 1
        elif _I16 <= kind <= _I64 or kind == _BINARY:
            size = varint_size(at)
            value = varint(at, size)
            at += size + (value & 2**31 - 1 if kind == _BINARY else 0)
            value = (shift_right(value, 1) ^ -(value & 1)) & 2**32 - 1
        elif kind != _TRUE and kind != _FALSE:
            return UNREAD
        if place < FIELD_WORDS:
            set_word(fields, place, value)
    return UNREAD


@routine
def list_pages(
    file: int, start: int, size: int, chunk: int, rows: int, has_levels: int, pages: int, room: int
) -> int:
    """Read a chunk, and count its pages, which must hold exactly `rows`. Gives `room` if they need more.

    After the last comes one with `ROW` and `PLACE`, and the greatest `VALUES`, `SIZE` and `CHECKSUM`. There
    must be `FIELD_WORDS` more words after the room for pages, and ten bytes past the chunk may be read.
    """
    if read_file(file, start, chunk, size) != size:
        return UNREAD
    at, end, row, place, fields = chunk, chunk + size, 0, 0, pages + 8 * PAGE_WORDS * room
    most_values, largest, checksum = 0, 0, -1
    for count in range(room):
        page = pages + 8 * PAGE_WORDS * count
        set_word(page, ROW, row)
        set_word(page, PLACE, place)
        if row >= rows:
            set_word(page, VALUES, most_values)
            set_word(page, SIZE, largest)
            set_word(page, CHECKSUM, checksum)
            return count if row == rows else UNREAD
        at = _read_header(at, end, fields)
        kind, full, stored = word_at(fields, 1), word_at(fields, 2), word_at(fields, 3)
        own = _V1 if kind == DATA else _V2 if kind == DATA_V2 else _OF_DICTIONARY
        values, encoding = word_at(fields, own + 1), word_at(fields, own + (4 if kind == DATA_V2 else 2))
        levels = word_at(fields, _V2 + 5) if kind == DATA_V2 else 0
        is_coded = kind != DICTIONARY and (encoding == RLE_DICTIONARY) | (encoding == PLAIN_DICTIONARY)
        if at == UNREAD or min(values, levels) < 0 or min(full, stored) < levels or stored > end - at:
            return UNREAD
        if kind != DATA and kind != DATA_V2 and (kind != DICTIONARY or count > 0):
            return UNREAD
        if encoding != PLAIN and encoding != PLAIN_DICTIONARY and not is_coded:
            return UNREAD
        if (kind == DATA and has_levels and word_at(fields, _V1 + 3) != RLE) or word_at(fields, _V2 + 6) > 0:
            return UNREAD
        set_word(page, KIND, kind)
        set_word(page, ENCODING, RLE_DICTIONARY if is_coded else PLAIN)
        set_word(page, VALUES, values)
        set_word(page, START, at - chunk)
        set_word(page, STORED, stored)
        set_word(page, SIZE, full)
        set_word(page, LEVELS, levels)
        set_word(page, IS_COMPRESSED, (word_at(fields, _V2 + 7) != 0) & (stored > levels))
        set_word(page, CHECKSUM, word_at(fields, 4))
        at, row, place = at + stored, row + (0 if kind == DICTIONARY else values), place + full
        most_values, largest = max(most_values, values), max(largest, full)
        checksum = max(checksum, word_at(fields, 4))
    return room
