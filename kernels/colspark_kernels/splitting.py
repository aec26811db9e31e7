"""Stripping, splitting and joining. A piece of a string is stored as two words: its address and its length.

The routines that split write pieces from `out` up to `limit`, and give their number, or `NO_ROOM`.
"""

from colspark_kernels.memory import copy_bytes, load_i64, load_u8, store_i64, trailing_zeros
from colspark_kernels.routine import called_routine, routine
from colspark_kernels.scanning import WINDOW, load_word, low_bits, range_mask, smaller, space_mask
from colspark_kernels.text import append, char_width, find, find_last

PIECE = 16
NO_ROOM = -1
# Room is checked once for each window, so there must be this much beyond the pieces themselves.
WINDOW_ROOM = (WINDOW + 1) * PIECE


@routine
def space_width(address: int, length: int) -> int:
    """The bytes of the character that starts a run that is not empty, if it is whitespace; else zero."""
    lead = load_u8(address)
    if lead < 0xC2:
        return (lead <= 32) & (0x1F0003E00 >> (lead & 63))
    code = load_word(address, smaller(length, 3))
    if lead == 0xC2:
        return 2 * ((code & 0xFFFF == 0x85C2) | (code & 0xFFFF == 0xA0C2))
    if code & 0xFFFF == 0x80E2:
        # U+2000 to U+200A, U+2028, U+2029 and U+202F.
        return 3 * ((0x8300000007FF >> ((code >> 16) & 63)) & 1)
    return 3 * ((code == 0x809AE1) | (code == 0x9F81E2) | (code == 0x8080E3))


@routine
def _strippable(address: int, length: int, chars: int, size: int, is_text: int) -> int:
    """The width of the first character if it is among `chars`, or for a negative `size` is whitespace."""
    if size < 0:
        return space_width(address, length)
    width = char_width(address) if is_text != 0 else 1
    return width if find(chars, size, address, width) >= 0 else 0


@routine
def strip_start(address: int, length: int, chars: int, size: int, is_text: int) -> int:
    """The offset of the first character to keep. A negative `size` strips whitespace instead of `chars`."""
    at = 0
    while at < length:
        width = _strippable(address + at, length - at, chars, size, is_text)
        if width == 0:
            break
        at += width
    return at


@routine
def strip_end(address: int, length: int, chars: int, size: int, is_text: int) -> int:
    """The length that is left."""
    while length > 0:
        at = length - 1
        while is_text != 0 and load_u8(address + at) & 0xC0 == 0x80:
            at -= 1
        if _strippable(address + at, length - at, chars, size, is_text) == 0:
            break
        length = at
    return length


@routine
def split_spaces(address: int, length: int, is_text: int, out: int, limit: int) -> int:
    """The runs between whitespace, which is Unicode's if this `is_text` and else ASCII's."""
    cursor = out
    # All ones inside a word, where the next edge is stored as a distance from the `previous` one.
    inside = previous = 0
    # The bytes of a wide space that reach into the next window.
    spill = 0
    while length >= 0:
        if limit - cursor < WINDOW_ROOM:
            return NO_ROOM
        spaces = space_mask(address, length, 32 - 4 * is_text, 1 + 4 * is_text) | spill | ~low_bits(length)
        spill = 0
        leads = range_mask(address, length, 0xC2, 0xE4 - 0xC2) & -is_text
        if leads != 0:
            leads &= ~range_mask(address, length, 0xC3, 0xE1 - 0xC3)
        while leads != 0:
            at = trailing_zeros(leads)
            wide = low_bits(space_width(address + at, length - at))
            spaces |= wide << at
            spill = (wide >> 1) >> (63 - at)
            leads &= leads - 1
        edges = spaces ^ ((spaces << 1) | (inside + 1))
        while edges != 0:
            edge = address + trailing_zeros(edges)
            store_i64(cursor, edge - (previous & inside))
            previous, inside = edge, ~inside
            cursor += 8
            edges &= edges - 1
        address += WINDOW
        length -= WINDOW
    return (cursor - out) >> 4


@called_routine
def split_spaces_from_end(address: int, length: int, is_text: int, most: int, out: int, limit: int) -> int:
    """As `split_spaces`, but what precedes the last `most` words stays whole, unless that is negative."""
    count = split_spaces(address, length, is_text, out, limit)
    if most < 0 or count <= most:
        return count
    copy_bytes(out, out + (count - most - 1) * PIECE, (most + 1) * PIECE)
    store_i64(out + 8, load_i64(out) + load_i64(out + 8) - address)
    store_i64(out, address)
    return most + 1


@routine
def split_byte(address: int, length: int, byte: int, out: int, limit: int) -> int:
    """The runs between occurrences of one byte."""
    cursor, start, end = out, address, address + length
    while True:
        if limit - cursor < WINDOW_ROOM:
            return NO_ROOM
        hits = range_mask(address, end - address, byte, 1)
        while hits != 0:
            stop = address + trailing_zeros(hits)
            store_i64(cursor, start)
            store_i64(cursor + 8, stop - start)
            cursor += PIECE
            start = stop + 1
            hits &= hits - 1
        address += WINDOW
        if address >= end:
            store_i64(cursor, start)
            store_i64(cursor + 8, end - start)
            return ((cursor - out) >> 4) + 1


@routine
def split(address: int, length: int, separator: int, size: int, most: int, out: int, limit: int) -> int:
    """The runs between the first `most` separators, or all if that is negative. `size` is not zero."""
    count = 0
    while limit - out >= PIECE:
        place = find(address, length, separator, size) if count != most else -1
        store_i64(out, address)
        store_i64(out + 8, place if place >= 0 else length)
        count += 1
        if place < 0:
            return count
        out += PIECE
        address += place + size
        length -= place + size
    return NO_ROOM


@called_routine
def split_from_end(
    address: int, length: int, separator: int, size: int, most: int, out: int, limit: int
) -> int:
    """As `split`, between the last `most` separators."""
    count, rest = 0, length
    while count != most:
        rest = find_last(address, rest, separator, size)
        if rest < 0:
            break
        count += 1
    cursor = out + count * PIECE
    if limit - cursor < PIECE:
        return NO_ROOM
    while cursor > out:
        place = find_last(address, length, separator, size)
        store_i64(cursor, address + place + size)
        store_i64(cursor + 8, length - place - size)
        length = place
        cursor -= PIECE
    store_i64(out, address)
    store_i64(out + 8, length)
    return count + 1


@called_routine
def split_lines(address: int, length: int, keep_ends: int, out: int, limit: int) -> int:
    """As `str.splitlines`."""
    cursor, start, end = out, address, address + length
    while start < end:
        width = 0
        while address < end:
            code = load_word(address, smaller(end - address, 3))
            if 10 <= code & 255 <= 13 or 28 <= code & 255 <= 30:
                width = 1 + (code & 0xFFFF == 0x0A0D)
            elif code & 0xFFFF == 0x85C2:
                width = 2
            elif code | 0x10000 == 0xA980E2:
                width = 3
            if width != 0:
                break
            address += 1
        if limit - cursor < PIECE:
            return NO_ROOM
        store_i64(cursor, start)
        store_i64(cursor + 8, address - start + (width if keep_ends != 0 else 0))
        cursor += PIECE
        start = address = address + width
    return (cursor - out) >> 4


@routine
def joined_length(pieces: int, count: int, size: int) -> int:
    total = size * (count - 1) if count > 0 else 0
    while count > 0:
        count -= 1
        total += load_i64(pieces + count * PIECE + 8)
    return total


@routine
def join(pieces: int, count: int, separator: int, size: int, out: int) -> None:
    while count > 0:
        out = append(out, load_i64(pieces), load_i64(pieces + 8))
        pieces += PIECE
        count -= 1
        if count > 0:
            out = append(out, separator, size)
