"""Writes strings, floats and parsed JSON as `json.dumps` does. `json_reading` describes nodes and members."""

from colspark_kernels import decimals
from colspark_kernels.json_reading import (
    ADDRESS,
    ARRAY,
    COUNT,
    ESCAPED_STRING,
    FLAGS,
    FLOAT,
    INT,
    KEY,
    KEY_LENGTH,
    KIND,
    LENGTH,
    MEMBER_BYTES,
    MEMBERS,
    NODE,
    NODE_BYTES,
    OBJECT,
    PARENT,
    ROOM,
    STRING,
    UNSURE,
    kind_of,
    make_distinct,
    read_again,
    room_to_read,
    start_node,
    unescape,
)
from colspark_kernels.memory import (
    bits_float,
    copy_bytes,
    float_bits,
    load_i64,
    load_u8,
    load_u16,
    store_i64,
    store_u8,
    store_u16,
    store_u32,
    trailing_zeros,
)
from colspark_kernels.parsing import parse_float
from colspark_kernels.printing import NUMBER_BYTES, write_float
from colspark_kernels.routine import called_routine, routine, table
from colspark_kernels.scanning import json_string_mask, smaller
from colspark_kernels.text import SLACK, append, char_width, code_point, order, repeat

NO_ROOM = -3
# The options of `json.dumps`, as bits.
ENSURE_ASCII, SORT_KEYS, ALLOW_NAN, INDENTS = 1, 2, 4, 8
# A style is seven words: the options; then the two separators and the indent, each an address and a length.
_ITEM_SEPARATOR, _KEY_SEPARATOR, _INDENT, STYLE_BYTES = 8, 24, 40, 56
# A control character becomes this many bytes, and nothing grows more.
MOST_GROWTH = 6

_QUOTE, _BACKSLASH, _BRACKET, _MINUS, _NEWLINE = b'"\\[-\n'
_NAN, _INFINITY, _MINUS_ZERO, _UNICODE_ESCAPE = (
    int.from_bytes(word, "little") for word in (b"NaN", b"Infinity", b"-0", b"\\u")
)
_SIGN_BIT, _INFINITY_BITS, _NO_FLOAT = decimals.SIGN_BIT, decimals.INFINITY_BITS, decimals.UNSURE
# While a node is being written, this word counts the members that are done.
_POSITION = ROOM


@table
def _escape_letters() -> bytes:
    """For each ASCII byte, the letter that stands for it after a backslash, or zero."""
    letters = dict(zip(b'"\\\b\f\n\r\t', b'"\\bfnrt', strict=True))
    return bytes(letters.get(byte, 0) for byte in range(128))


@table
def _hex_pairs() -> bytes:
    return bytes(range(256)).hex().encode()


@routine
def _write_code_unit(code: int, out: int) -> int:
    store_u16(out, _UNICODE_ESCAPE)
    store_u16(out + 2, load_u16(_hex_pairs() + 2 * (code >> 8)))
    store_u16(out + 4, load_u16(_hex_pairs() + 2 * (code & 255)))
    return out + 6


@called_routine
def write_string(address: int, length: int, options: int, out: int) -> int:
    """With its quotes. Gives the bytes written."""
    end, start = address + length, out
    # The range wraps around, from the delete character to the last of the control characters.
    low = 0x7F if options & ENSURE_ASCII != 0 else 0x100
    store_u8(out, _QUOTE)
    out += 1
    while address < end:
        stops = json_string_mask(address, end - address, low, 0x120 - low)
        plain = smaller(trailing_zeros(stops), end - address)
        out = append(out, address, plain)
        address += plain
        if stops == 0:
            continue
        code = code_point(address)
        address += char_width(address)
        if code < 128 and load_u8(_escape_letters() + code) != 0:
            store_u16(out, _BACKSLASH | load_u8(_escape_letters() + code) << 8)
            out += 2
        elif code < 0x10000:
            out = _write_code_unit(code, out)
        else:
            out = _write_code_unit(0xD800 | (code - 0x10000) >> 10, out)
            out = _write_code_unit(0xDC00 | code & 0x3FF, out)
    store_u8(out, _QUOTE)
    return out + 1 - start


@routine
def write_number(value: float, options: int, out: int) -> int:
    """Gives the bytes written, or `UNSURE` if the options forbid the value."""
    size = float_bits(value) & ~_SIGN_BIT
    if size < _INFINITY_BITS:
        return write_float(value, out)
    if options & ALLOW_NAN == 0:
        return UNSURE
    if size > _INFINITY_BITS:
        store_u32(out, _NAN)
        return 3
    store_u8(out, _MINUS)
    store_i64(out + (value < 0), _INFINITY)
    return 8 + (value < 0)


@routine
def _write_scalar(member: int, options: int, work: int, out: int) -> int:
    kind, address, length = load_i64(member + KIND), load_i64(member + ADDRESS), load_i64(member + LENGTH)
    if kind == ESCAPED_STRING:
        address, length = work, unescape(address, length, work)
    if kind >= STRING:
        return write_string(address, length, options, out) if length >= 0 else UNSURE
    if kind == FLOAT:
        bits = parse_float(address, length)
        return write_number(bits_float(bits), options, out) if bits != _NO_FLOAT else UNSURE
    if kind == INT and length == 2 and load_u16(address) == _MINUS_ZERO:
        address, length = address + 1, 1
    return append(out, address, length) - out


@called_routine
def _sort_members(members: int, count: int) -> None:
    """By insertion, with the place after the last as a spare."""
    spare, unsorted = members + count * MEMBER_BYTES, members + MEMBER_BYTES
    while unsorted < spare:
        key, length, place = load_i64(unsorted + KEY), load_i64(unsorted + KEY_LENGTH), unsorted
        while place > members:
            before = place - MEMBER_BYTES
            if order(load_i64(before + KEY), load_i64(before + KEY_LENGTH), key, length) <= 0:
                break
            place = before
        copy_bytes(spare, unsorted, MEMBER_BYTES)
        copy_bytes(place + MEMBER_BYTES, place, unsorted - place)
        copy_bytes(place, spare, MEMBER_BYTES)
        unsorted += MEMBER_BYTES


@called_routine
def _open(value: int, node: int, options: int, copy: int, limit: int) -> int:
    """Make a node at `copy` with members of its own, in the order to write them in. Gives the end of that.

    `value` is a node or a member, and `node` is its node or zero.
    """
    address, length, members = load_i64(value + ADDRESS), load_i64(value + LENGTH), copy + NODE_BYTES
    is_read = node != 0 and load_i64(node + MEMBERS) != 0
    size = load_i64(node + COUNT) * MEMBER_BYTES if is_read else room_to_read(address, length)
    if members + size + MEMBER_BYTES > limit:
        return NO_ROOM
    start_node(copy, load_i64(value + KIND), address, length, 0)
    if is_read:
        copy_bytes(members, load_i64(node + MEMBERS), size)
        store_i64(copy + MEMBERS, members)
        store_i64(copy + COUNT, load_i64(node + COUNT))
        store_i64(copy + FLAGS, load_i64(node + FLAGS))
        top = members + size
    else:
        top = read_again(copy, members)
    if top < 0 or load_i64(copy + KIND) != OBJECT:
        return top
    count = make_distinct(copy)
    if count < 0:
        return UNSURE
    if options & SORT_KEYS != 0:
        # Unescaped keys may lie right after the members, so those are sorted in a place of their own.
        if top + (count + 1) * MEMBER_BYTES > limit:
            return NO_ROOM
        copy_bytes(top, members, count * MEMBER_BYTES)
        _sort_members(top, count)
        store_i64(copy + MEMBERS, top)
        top += count * MEMBER_BYTES
    return top


@routine
def _write_part(style: int, part: int, out: int) -> int:
    return append(out, load_i64(style + part), load_i64(style + part + 8))


@routine
def _break_line(style: int, depth: int, out: int) -> int:
    if load_i64(style) & INDENTS == 0:
        return out
    store_u8(out, _NEWLINE)
    return repeat(load_i64(style + _INDENT), load_i64(style + _INDENT + 8), depth, out + 1)


@called_routine
def write_node(root: int, style: int, depth: int, start: int, size: int) -> int:
    """Write at `start`, and give the bytes written, `UNSURE` or `NO_ROOM`.

    Of twice `size` bytes, the second half holds the nodes that are open. `depth` others are open around it.
    """
    options, out, limit = load_i64(style), start, start + size
    separators = load_i64(style + _ITEM_SEPARATOR + 8) + load_i64(style + _KEY_SEPARATOR + 8)
    # The value to write next, or zero; the innermost open node; and the end of the memory that it uses.
    value, node, top = root, 0, limit
    while True:
        spare = limit - out - separators - (depth + 1) * load_i64(style + _INDENT + 8) - NUMBER_BYTES - SLACK
        if spare < 0:
            return NO_ROOM
        if value != 0:
            kind = kind_of(value)
            if ARRAY <= kind <= OBJECT:
                own = root if node == 0 else load_i64(value + NODE)
                after = _open(value, own, options, top, limit + size)
                if after < 0:
                    return after
                store_i64(top + PARENT, node)
                store_i64(top + _POSITION, 0)
                store_u8(out, _BRACKET + 32 * (kind - ARRAY))
                node, top, out, depth = top, after, out + 1, depth + 1
            else:
                length = load_i64(value + LENGTH)
                if MOST_GROWTH * length > spare or top + length + SLACK > limit + size:
                    return NO_ROOM
                written = _write_scalar(value, options, top, out)
                if written < 0:
                    return UNSURE
                out += written
            value = 0
            continue
        position, is_object = load_i64(node + _POSITION), load_i64(node + KIND) - ARRAY
        if position == load_i64(node + COUNT):
            depth -= 1
            out = _break_line(style, depth, out) if position > 0 else out
            store_u8(out, _BRACKET + 2 + 32 * is_object)
            top, node, out = node, load_i64(node + PARENT), out + 1
            if node == 0:
                return out - start
            continue
        value = load_i64(node + MEMBERS) + position * MEMBER_BYTES
        store_i64(node + _POSITION, position + 1)
        out = _break_line(style, depth, _write_part(style, _ITEM_SEPARATOR, out) if position > 0 else out)
        if is_object != 0:
            if MOST_GROWTH * load_i64(value + KEY_LENGTH) > spare:
                return NO_ROOM
            out += write_string(load_i64(value + KEY), load_i64(value + KEY_LENGTH), options, out)
            out = _write_part(style, _KEY_SEPARATOR, out)
