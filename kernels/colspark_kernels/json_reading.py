"""Checks JSON text as `json.loads` does, and lists the members of its outermost object or array.

A *node* stands for an object or an array, and a *member* for one of its values. Both begin with the same
three words: the value's kind, and the address and length of its text. A string's text has no quotes.
Values stay text until they are asked for, and a nested container is read again when it is looked into.
"""

from colspark_kernels.memory import (
    copy_bytes,
    count_ones,
    divide_unsigned,
    leading_zeros,
    less_unsigned,
    load_i64,
    load_u8,
    load_u16,
    shift_right,
    store_i64,
    store_u8,
    trailing_zeros,
)
from colspark_kernels.routine import called_routine, routine, table
from colspark_kernels.scanning import (
    WINDOW,
    either_mask,
    full_either_mask,
    json_string_mask,
    larger,
    load_word,
    low_bits,
    odd_so_far,
    range_mask,
    smaller,
)
from colspark_kernels.text import SLACK, append, same, write_char

NULL, INT, FLOAT, ARRAY, OBJECT, FALSE, TRUE, STRING, ESCAPED_STRING = range(9)
# The kind of a member whose text has not been looked at, and so still has its spaces and quotes.
_UNSEEN = -1

KIND, ADDRESS, LENGTH = 0, 8, 16
# A member's key, without escapes; and its own node, or zero until one is needed.
KEY, KEY_LENGTH, NODE, MEMBER_BYTES = 24, 32, 40, 48
# A node's members, or zero until it is read; their number, and the room for them; and the node that holds it.
MEMBERS, COUNT, ROOM, PARENT, FLAGS, NODE_BYTES = 24, 32, 40, 48, 56, 64
# Its flags: no key is repeated among its members; its text is out of date; one for each key added or removed.
DISTINCT, CHANGED, EDIT = 1, 2, 4

# CPython raises `JSONDecodeError`; only CPython can tell what it does.
INVALID, UNSURE = -1, -2
# The containers that are open are one bit each of a word.
MAX_DEPTH = 64
# Python may be set to refuse ints of more digits than this.
_LONGEST_NUMBER = 640
# Keys are compared with one another, which past this many takes longer than CPython's hashing.
MAX_COMPARED_KEYS = 512
# Text up to this long is given room for as many members as it could have.
_SHORT_BYTES = 1024

_QUOTE, _BACKSLASH, _COMMA, _COLON, _BRACE, _BRACKET, _MINUS, _PLUS, _POINT, _ZERO = b'"\\,:{[-+.0'
_A, _E, _U = b"aeu"
_NULL, _TRUE, _FALSE, _NAN, _INFINITY, _UNICODE_ESCAPE = (
    int.from_bytes(word, "little") for word in (b"null", b"true", b"false", b"NaN", b"Infinity", b"\\u")
)


@table
def _escaped_bytes() -> bytes:
    """What each letter stands for after a backslash, or zero."""
    meanings = dict(zip(b'"\\/bfnrt', b'"\\/\b\f\n\r\t', strict=True))
    return bytes(meanings.get(letter, 0) for letter in range(256))


@table
def _kinds_by_first_byte() -> bytes:
    kinds = dict(zip(b'nNI[{ft"', (NULL, FLOAT, FLOAT, ARRAY, OBJECT, FALSE, TRUE, STRING), strict=True))
    return bytes(kinds.get(byte, INT) for byte in range(256))


@routine
def _peek(at: int, end: int) -> int:
    """Zero at the end, which no JSON text holds."""
    return load_u8(at) if at < end else 0


@routine
def _skip_spaces(at: int, end: int) -> int:
    while at < end:
        byte = load_u8(at)
        if byte > 32 or (0x100002600 >> byte) & 1 == 0:
            break
        at += 1
    return at


@routine
def _skip_digits(at: int, end: int) -> int:
    while at < end and less_unsigned(load_u8(at) - _ZERO, 10) != 0:
        at += 1
    return at


@called_routine
def _code_unit(at: int, end: int) -> int:
    """The value of four hexadecimal digits, or -1."""
    if end - at < 4:
        return -1
    code, stop = 0, at + 4
    while at < stop:
        byte = load_u8(at)
        if less_unsigned(byte - _ZERO, 10) != 0:
            code = 16 * code + byte - _ZERO
        elif less_unsigned((byte | 32) - _A, 6) != 0:
            code = 16 * code + (byte | 32) - _A + 10
        else:
            return -1
        at += 1
    return code


@called_routine
def unescape(address: int, length: int, out: int) -> int:
    """Write a valid string's characters, and give their bytes; or `UNSURE` for a lone surrogate."""
    end, start = address + length, out
    while address < end:
        slashes = range_mask(address, end - address, _BACKSLASH, 1)
        plain = smaller(trailing_zeros(slashes), end - address)
        out = append(out, address, plain)
        address += plain
        if slashes == 0:
            continue
        letter = load_u8(address + 1)
        address += 2
        if letter != _U:
            store_u8(out, load_u8(_escaped_bytes() + letter))
            out += 1
            continue
        code = _code_unit(address, end)
        address += 4
        if code >> 10 == 0x36 and end - address >= 6 and load_u16(address) == _UNICODE_ESCAPE:
            low = _code_unit(address + 2, end)
            if low >> 10 == 0x37:
                code = 0x10000 + ((code & 0x3FF) << 10) + (low & 0x3FF)
                address += 6
        width = write_char(code, out)
        if width < 0:
            return UNSURE
        out += width
    return out - start


@called_routine
def _unescape_keys(member: int, stop: int) -> int:
    """The keys are written after the members. Gives their end."""
    out = stop
    while member < stop:
        size = unescape(load_i64(member + KEY), load_i64(member + KEY_LENGTH), out)
        if size < 0:
            return UNSURE
        store_i64(member + KEY, out)
        store_i64(member + KEY_LENGTH, size)
        out += size
        member += MEMBER_BYTES
    return out


@routine
def _word_end(at: int, end: int) -> int:
    """The end of `true`, `false`, `null`, `NaN` or `Infinity`, above four bits for its kind; or `INVALID`."""
    word = load_word(at, smaller(end - at, 8))
    if word & 0xFFFFFFFF == _NULL:
        return (at + 4) << 4 | NULL
    if word & 0xFFFFFFFF == _TRUE:
        return (at + 4) << 4 | TRUE
    if word & 0xFFFFFFFFFF == _FALSE:
        return (at + 5) << 4 | FALSE
    if word & 0xFFFFFF == _NAN:
        return (at + 3) << 4 | FLOAT
    return (at + 8) << 4 | FLOAT if word == _INFINITY else INVALID


@routine
def _number_end(start: int, end: int) -> int:
    """As `_word_end`, for a number."""
    first = start + (load_u8(start) == _MINUS)
    at, kind = _skip_digits(first, end), INT
    if at == first:
        return (at + 8) << 4 | FLOAT if load_word(at, smaller(end - at, 8)) == _INFINITY else INVALID
    if at - first > _LONGEST_NUMBER:
        return UNSURE
    if (load_u8(first) == _ZERO) & (at - first > 1):
        return INVALID
    if _peek(at, end) == _POINT:
        first = at + 1
        at, kind = _skip_digits(first, end), FLOAT
        if at == first:
            return INVALID
    if _peek(at, end) | 32 == _E:
        sign = _peek(at + 1, end)
        first = at + 1 + ((sign == _MINUS) | (sign == _PLUS))
        at, kind = _skip_digits(first, end), FLOAT
        if at == first:
            return INVALID
    return at << 4 | kind


@routine
def _set_value(place: int, kind: int, start: int, stop: int) -> None:
    quotes = kind >= STRING
    store_i64(place + KIND, kind)
    store_i64(place + ADDRESS, start + quotes)
    store_i64(place + LENGTH, stop - start - 2 * quotes)


@routine
def _add_unseen(member: int, start: int, stop: int) -> int:
    _set_value(member, _UNSEEN, start, stop)
    store_i64(member + NODE, 0)
    return member + MEMBER_BYTES


@routine
def _set_members(node: int, members: int, end: int, has_escaped_key: int) -> int:
    count = divide_unsigned(end - members, MEMBER_BYTES)
    store_i64(node + MEMBERS, members)
    store_i64(node + COUNT, count)
    store_i64(node + ROOM, count)
    return end if has_escaped_key == 0 else _unescape_keys(members, end)


@routine
def start_node(node: int, kind: int, address: int, length: int, parent: int) -> None:
    """Make a node that has not been read."""
    store_i64(node + KIND, kind)
    store_i64(node + ADDRESS, address)
    store_i64(node + LENGTH, length)
    store_i64(node + MEMBERS, 0)
    store_i64(node + PARENT, parent)
    store_i64(node + FLAGS, 0)


@called_routine
def _count_commas(address: int, length: int) -> int:
    count = 0
    while length > 0:
        count += count_ones(range_mask(address, length, _COMMA, 1))
        address += WINDOW
        length -= WINDOW
    return count


@routine
def room_to_read(address: int, length: int) -> int:
    """The most bytes that `read` or `read_again` writes for this text."""
    commas = length >> 1 if length <= _SHORT_BYTES else _count_commas(address, length)
    return (commas + 1) * MEMBER_BYTES + length + SLACK


@called_routine
def read(node: int, members: int) -> int:
    """Check the node's text, and write its members. Gives the end of what it wrote, `INVALID` or `UNSURE`.

    The node gets its kind, and loses the spaces around its text.
    """
    at = load_i64(node + ADDRESS)
    end = at + load_i64(node + LENGTH)
    at = root = _skip_spaces(at, end)
    member = members
    # The bytes that end a plain run of a string, among the `WINDOW` from `window` on.
    window, stops = at - WINDOW, 0
    # Whether each open container is an object, the innermost lowest.
    depth = objects = 0
    wants_key = has_escaped_key = nested = 0
    while True:
        byte, start = _peek(at, end), at
        if byte == _QUOTE:
            kind = STRING
            at += 1
            while True:
                if at - window >= WINDOW:
                    if at >= end:
                        return INVALID
                    window, stops = at, json_string_mask(at, end - at, 0, 32)
                ahead = shift_right(stops, at - window)
                if ahead == 0:
                    at = window + WINDOW
                    continue
                at += trailing_zeros(ahead) + 1
                byte = load_u8(at - 1)
                if byte == _QUOTE:
                    break
                letter, kind = _peek(at, end), ESCAPED_STRING
                if byte != _BACKSLASH:
                    return INVALID
                if load_u8(_escaped_bytes() + letter) == 0 and (letter != _U or _code_unit(at + 1, end) < 0):
                    return INVALID
                at += 1
            if wants_key != 0:
                if depth == 1:
                    store_i64(member + KEY, start + 1)
                    store_i64(member + KEY_LENGTH, at - start - 2)
                    has_escaped_key |= kind == ESCAPED_STRING
                at = _skip_spaces(at, end)
                if _peek(at, end) != _COLON:
                    return INVALID
                at, wants_key = _skip_spaces(at + 1, end), 0
                continue
        elif wants_key != 0:
            return INVALID
        elif byte | 32 == _BRACE:
            kind = OBJECT if byte == _BRACE else ARRAY
            at = _skip_spaces(at + 1, end)
            if depth == MAX_DEPTH:
                return UNSURE
            if _peek(at, end) != byte + 2:
                nested = start if depth == 1 else nested
                wants_key = kind - ARRAY
                depth, objects = depth + 1, objects << 1 | wants_key
                continue
            at += 1
        else:
            is_number = less_unsigned(byte - _ZERO, 10) | (byte == _MINUS)
            found = _number_end(at, end) if is_number != 0 else _word_end(at, end)
            if found < 0:
                return found
            at, kind = found >> 4, found & 15
        # A value has ended, and with it perhaps some containers.
        while depth > 0:
            if depth == 1:
                _set_value(member, kind, start, at)
                store_i64(member + NODE, 0)
                member += MEMBER_BYTES
            at = _skip_spaces(at, end)
            byte = _peek(at, end)
            if byte == _COMMA:
                break
            if byte != _BRACKET + 2 + 32 * (objects & 1):
                return INVALID
            kind, start = ARRAY + (objects & 1), nested
            at, depth, objects = at + 1, depth - 1, shift_right(objects, 1)
        if depth == 0:
            break
        at, wants_key = _skip_spaces(at + 1, end), objects & 1
    if _skip_spaces(at, end) != end:
        return INVALID
    _set_value(node, kind, root, at)
    return _set_members(node, members, member, has_escaped_key)


@routine
def _marks(start: int, end: int, window: int, first: int, other: int) -> int:
    """As `either_mask` for a window of the text, which it may read from before the window."""
    if end - start < WINDOW:
        return either_mask(start, end - start, first, other)
    at = smaller(window, end - WINDOW)
    return shift_right(full_either_mask(at, first, other), window - at)


@routine
def _trim_end(stop: int) -> int:
    """Before the spaces that follow a token."""
    while load_u8(stop - 1) <= 32:
        stop -= 1
    return stop


@called_routine
def read_again(node: int, members: int) -> int:
    """As `read`, for the text of an object or array that is known to be valid.

    It looks only at the commas and colons of its own members, and at brackets.
    """
    text = window = load_i64(node + ADDRESS)
    end = text + load_i64(node + LENGTH)
    member, start, depth = members, text + 1, 0
    # Of the byte before the window: all ones within a string; whether it is a backslash that escapes.
    was_inside = was_escape = 0
    # The end of the last backslash before the window.
    has_escaped_key = escapes_end = 0
    while window < end:
        slashes = _marks(text, end, window, _BACKSLASH, _BACKSLASH)
        escaped, escapes, was_escape = was_escape, slashes & ~was_escape, 0
        while escapes != 0:
            first = escapes & -escapes
            escaped, was_escape = escaped | first << 1, shift_right(first, 63)
            escapes &= ~(first | first << 1)
        inside = odd_so_far(_marks(text, end, window, _QUOTE, _QUOTE) & ~escaped) ^ was_inside
        opening = _marks(text, end, window, _BRACE, _BRACKET) & ~inside
        brackets = opening | _marks(text, end, window, _BRACE + 2, _BRACKET + 2) & ~inside
        separators = _marks(text, end, window, _COMMA, _COLON) & ~inside
        own = 0
        while brackets != 0:
            bracket = brackets & -brackets
            own |= separators & (bracket - 1) & -(depth == 1)
            separators &= -bracket
            depth, brackets = depth - 1 + 2 * (opening & bracket != 0), brackets ^ bracket
        own |= separators & -(depth == 1)
        while own != 0:
            stop = window + trailing_zeros(own)
            if load_u8(stop) == _COLON:
                key = _skip_spaces(start, stop) + 1
                store_i64(member + KEY, key)
                store_i64(member + KEY_LENGTH, _trim_end(stop) - 1 - key)
                has_escaped_key |= escapes_end > key
                if slashes != 0:
                    within = low_bits(stop - window) & ~low_bits(larger(key - window, 0))
                    has_escaped_key |= slashes & within != 0
            else:
                member = _add_unseen(member, start, stop)
            start, own = stop + 1, own & (own - 1)
        was_inside, window = inside >> 63, window + WINDOW
        escapes_end = window - leading_zeros(slashes) if slashes != 0 else escapes_end
    if _skip_spaces(start, end) < end - 1:
        member = _add_unseen(member, start, end - 1)
    return _set_members(node, members, member, has_escaped_key)


@routine
def kind_of(value: int) -> int:
    """That of a node or a member. Ask for it before the member's text."""
    if load_i64(value + KIND) != _UNSEEN:
        return load_i64(value + KIND)
    stop = _trim_end(load_i64(value + ADDRESS) + load_i64(value + LENGTH))
    start = _skip_spaces(load_i64(value + ADDRESS), stop)
    kind = load_u8(_kinds_by_first_byte() + load_u8(start))
    if kind == STRING:
        kind += (stop - start > WINDOW) | (range_mask(start, stop - start, _BACKSLASH, 1) != 0)
    elif kind == INT:
        # Of a number's bytes, only the digits and a first minus are in an int.
        digits = range_mask(start, stop - start, _ZERO, 10) | 1
        is_whole = digits == low_bits(stop - start) and _skip_digits(start + WINDOW, stop) >= stop
        kind = INT if is_whole else FLOAT
    _set_value(value, kind, start, stop)
    return kind


@routine
def find_member(members: int, count: int, key: int, length: int) -> int:
    """The last member with this key, as that is the one that a dict keeps; or zero."""
    member = members + count * MEMBER_BYTES
    while member > members:
        member -= MEMBER_BYTES
        if load_i64(member + KEY_LENGTH) == length and same(load_i64(member + KEY), key, length) != 0:
            return member
    return 0


@called_routine
def make_distinct(node: int) -> int:
    """Leave each key of an object its first place and its last value. Gives their number, or `UNSURE`."""
    members, count, kept = load_i64(node + MEMBERS), load_i64(node + COUNT), 0
    if load_i64(node + FLAGS) & DISTINCT != 0:
        return count
    if count > MAX_COMPARED_KEYS:
        return UNSURE
    member, seen = members, 0
    while member < members + count * MEMBER_BYTES:
        key, length = load_i64(member + KEY), load_i64(member + KEY_LENGTH)
        # Most keys differ from all before them in their length or their last letter.
        mark = 1 << ((5 * length + (load_u8(key + length - 1) if length > 0 else 0)) & 63)
        place = find_member(members, kept, key, length) if seen & mark != 0 else 0
        if place == 0:
            place, kept = members + kept * MEMBER_BYTES, kept + 1
        if place != member:
            copy_bytes(place, member, MEMBER_BYTES)
        member, seen = member + MEMBER_BYTES, seen | mark
    store_i64(node + COUNT, kept)
    store_i64(node + FLAGS, load_i64(node + FLAGS) | DISTINCT)
    return kept


@routine
def mark_changed(node: int) -> None:
    """The text of the node is out of date, and so is that of all that hold it."""
    while node != 0:
        store_i64(node + FLAGS, load_i64(node + FLAGS) | CHANGED)
        node = load_i64(node + PARENT)
