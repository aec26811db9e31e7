"""Characters, comparison and search in strings, each an address and a length in bytes of valid UTF-8.

UTF-8 sorts as its code points do, and no character's bytes occur inside another's, so comparison and
search work on bytes, and serve `bytes` values too. Positions are byte offsets unless they are called indexes.
"""

from colspark_kernels.memory import (
    byte_swap,
    compare_bytes,
    copy_bytes,
    count_ones,
    leading_zeros,
    less_unsigned,
    load_i64,
    load_u8,
    load_u32,
    store_i64,
    store_u8,
    store_u32,
    trailing_zeros,
)
from colspark_kernels.routine import called_routine, routine
from colspark_kernels.scanning import WINDOW, larger, load_word, low_bits, range_mask, smaller

# Space for a routine's output has this many bytes to spare, so that it can write whole words.
SLACK = 16

_QUOTE, _BACKSLASH = b"'\\"


@routine
def char_width(address: int) -> int:
    """The bytes of the character that starts at `address`."""
    lead = load_u8(address)
    return 1 + (lead >= 0xC0) + (lead >= 0xE0) + (lead >= 0xF0)


@routine
def code_point(address: int) -> int:
    lead = load_u8(address)
    if lead < 0x80:
        return lead
    code = (lead << 6) | (load_u8(address + 1) & 63)
    if lead < 0xE0:
        return code & 0x7FF
    code = (code << 6) | (load_u8(address + 2) & 63)
    if lead < 0xF0:
        return code & 0xFFFF
    return ((code << 6) | (load_u8(address + 3) & 63)) & 0x1FFFFF


@routine
def write_char(code: int, out: int) -> int:
    """The bytes written; -1 for a surrogate, or a number that is no code point."""
    if code < 0 or code > 0x10FFFF or code >> 11 == 0x1B:
        return -1
    if code < 0x80:
        store_u8(out, code)
        return 1
    width = 2 + (code >= 0x800) + (code >= 0x10000)
    word = 0
    left = width
    while left > 1:
        word = (word | 0x80 | (code & 63)) << 8
        code >>= 6
        left -= 1
    store_u32(out, word | code | ((0xF00 >> width) & 0xF0))
    return width


@routine
def char_count(address: int, length: int) -> int:
    count = length
    while length > 0:
        count -= count_ones(range_mask(address, length, 0x80, 0x40))
        address += WINDOW
        length -= WINDOW
    return count


@routine
def char_offset(address: int, length: int, index: int) -> int:
    """Where the character at `index` starts, which counts from the end if negative.

    An index past the last character gives `length`, and one before the first gives -1.
    """
    if index < 0:
        while length > 0:
            length -= 1
            index += (load_u8(address + length) & 0xC0) != 0x80
            if index == 0:
                return length
        return -1
    at = 0
    while at < length:
        inner = range_mask(address + at, length - at, 0x80, 0x40)
        here = WINDOW - count_ones(inner)
        if index < here:
            if inner == 0:
                return smaller(at + index, length)
            starts = ~inner
            while index > 0:
                starts &= starts - 1
                index -= 1
            return smaller(at + trailing_zeros(starts), length)
        index -= here
        at += WINDOW
    return length


@routine
def is_ascii(address: int, length: int) -> int:
    while length > 0:
        if range_mask(address, length, 0x80, 0x80) != 0:
            return 0
        address += WINDOW
        length -= WINDOW
    return 1


@routine
def may_need_escapes(address: int, length: int) -> int:
    """Whether `repr` might do more than put single quotes around the string."""
    while length > 0:
        # The range wraps around, from the delete character to the last of the control characters.
        odd = range_mask(address, length, 0x7F, 0x81 + 0x20)
        if odd | range_mask(address, length, _QUOTE, 1) | range_mask(address, length, _BACKSLASH, 1) != 0:
            return 1
        address += WINDOW
        length -= WINDOW
    return 0


@called_routine
def is_utf8(address: int, length: int) -> int:
    """Whether bytes, which may be any, decode strictly."""
    end = address + length
    while address < end:
        lead = load_u8(address)
        if lead < 0x80:
            address += smaller(trailing_zeros(range_mask(address, end - address, 0x80, 0x80)), end - address)
            continue
        width = char_width(address)
        if lead < 0xC2 or lead > 0xF4 or width > end - address:
            return 0
        if range_mask(address + 1, width - 1, 0x80, 0x40) != low_bits(width - 1):
            return 0
        code = code_point(address)
        if code > 0x10FFFF or code >> 11 == 0x1B or width != 2 + (code >= 0x800) + (code >= 0x10000):
            return 0
        address += width
    return 1


@routine
def same(a: int, b: int, length: int) -> int:
    """Whether two runs of one length are equal."""
    if length <= 8:
        return load_word(a, length) == load_word(b, length)
    if length > 32:
        return compare_bytes(a, b, length) == 0
    last = length - 8
    differences = (load_i64(a) ^ load_i64(b)) | (load_i64(a + last) ^ load_i64(b + last))
    if length > 16:
        differences |= (load_i64(a + 8) ^ load_i64(b + 8)) | (load_i64(a + last - 8) ^ load_i64(b + last - 8))
    return differences == 0


@routine
def order(a: int, a_length: int, b: int, b_length: int) -> int:
    """Negative, zero or positive, as `a` sorts before, with or after `b`."""
    shared = smaller(a_length, b_length)
    head = smaller(shared, 8)
    x, y = byte_swap(load_word(a, head)), byte_swap(load_word(b, head))
    if x != y:
        return 1 - 2 * less_unsigned(x, y)
    rest = compare_bytes(a + 8, b + 8, shared - 8) if shared > 8 else 0
    return rest if rest != 0 else a_length - b_length


@routine
def find(address: int, length: int, needle: int, size: int) -> int:
    """The offset of the first occurrence, or -1."""
    if size == 0:
        return 0
    first, last = load_u8(needle), load_u8(needle + size - 1)
    places = length - size + 1
    at = 0
    while at < places:
        hits = range_mask(address + at, places - at, first, 1)
        if size > 1:
            hits &= range_mask(address + at + size - 1, places - at, last, 1)
        while hits != 0:
            place = at + trailing_zeros(hits)
            if size <= 2 or same(address + place, needle, size) != 0:
                return place
            hits &= hits - 1
        at += WINDOW
    return -1


@routine
def find_last(address: int, length: int, needle: int, size: int) -> int:
    """The offset of the last occurrence, or -1."""
    if size == 0:
        return length
    places = length - size + 1
    while places > 0:
        at = larger(places - WINDOW, 0)
        hits = range_mask(address + at, places - at, load_u8(needle), 1)
        while hits != 0:
            bit = 63 - leading_zeros(hits)
            if same(address + at + bit, needle, size) != 0:
                return at + bit
            hits ^= 1 << bit
        places = at
    return -1


@routine
def occurrences(address: int, length: int, needle: int, size: int) -> int:
    """How often a needle that is not empty occurs, without overlaps."""
    count = 0
    while length > 0:
        if size == 1:
            count += count_ones(range_mask(address, length, load_u8(needle), 1))
            step = WINDOW
        else:
            step = find(address, length, needle, size) + size
            if step < size:
                break
            count += 1
        address += step
        length -= step
    return count


@routine
def copy_run(out: int, address: int, length: int) -> None:
    """As `copy_bytes` for runs that do not overlap, but with no call for the commonest lengths."""
    if less_unsigned(length - 4, 13) == 0:
        copy_bytes(out, address, length)
        return
    # Four pieces of four bytes, which overlap as far as they need to.
    inset, last = (length >> 3) << 2, length - 4
    store_u32(out, load_u32(address))
    store_u32(out + inset, load_u32(address + inset))
    store_u32(out + last - inset, load_u32(address + last - inset))
    store_u32(out + last, load_u32(address + last))


@routine
def append(out: int, address: int, length: int) -> int:
    """Copy a run to `out`, which has `SLACK`, and give the address after it."""
    if length > 16:
        copy_bytes(out, address, length)
    elif length >= 8:
        store_i64(out, load_i64(address))
        store_i64(out + length - 8, load_i64(address + length - 8))
    elif length >= 4:
        store_u32(out, load_u32(address))
        store_u32(out + length - 4, load_u32(address + length - 4))
    else:
        store_u32(out, load_word(address, length))
    return out + length


@called_routine
def replace(
    address: int, length: int, old: int, old_size: int, new: int, new_size: int, count: int, out: int
) -> None:
    """Replace the first `count` occurrences of `old`, which is not empty and occurs at least that often."""
    while count > 0:
        place = find(address, length, old, old_size)
        out = append(append(out, address, place), new, new_size)
        address += place + old_size
        length -= place + old_size
        count -= 1
    append(out, address, length)


@routine
def repeat(address: int, length: int, times: int, out: int) -> int:
    """Write a run `times` over, if that is positive, and give the address after it."""
    end = out + length * larger(times, 0)
    while out < end:
        out = append(out, address, length)
    return out


@called_routine
def take_every(address: int, length: int, step: int, is_text: int, out: int) -> int:
    """The run sliced by `[::step]`, in characters if it `is_text` and else in bytes. The bytes written."""
    written = 0
    skip = 0
    direction = 1 if step > 0 else -1
    at = 0 if step > 0 else length - 1
    while 0 <= at < length:
        if is_text == 0 or load_u8(address + at) & 0xC0 != 0x80:
            if skip == 0:
                width = char_width(address + at) if is_text != 0 else 1
                store_u32(out + written, load_word(address + at, width))
                written += width
                skip = step
            skip -= direction
        at += direction
    return written
