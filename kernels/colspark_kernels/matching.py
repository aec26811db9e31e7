"""What the code written for a regular expression calls on its rare paths, such as for text that is not ASCII.

A set of characters is the address of a bit for each code point below `TABLE_CHARS`.
"""

from colspark_kernels.case import TABLE_CHARS, UNKNOWN
from colspark_kernels.memory import load_u8, store_u8
from colspark_kernels.routine import called_routine
from colspark_kernels.text import char_width, code_point

_BACKSLASH = ord("\\")


@called_routine
def member_width(address: int, members: int) -> int:
    """The bytes of the character at `address` if it is in the set, or else zero; or `UNKNOWN`."""
    code = code_point(address)
    if code >= TABLE_CHARS:
        return UNKNOWN
    return char_width(address) if (load_u8(members + (code >> 3)) >> (code & 7)) & 1 != 0 else 0


@called_routine
def skip_members(address: int, end: int, members: int) -> int:
    """The address of the first character that is not in the set, or `end`; or `UNKNOWN`."""
    while address < end:
        code = code_point(address)
        if code >= TABLE_CHARS:
            return UNKNOWN
        if (load_u8(members + (code >> 3)) >> (code & 7)) & 1 == 0:
            break
        address += char_width(address)
    return address


@called_routine
def starts_in_any_case(address: int, end: int, wanted: int, size: int, is_unicode: int) -> int:
    """Whether the text starts with `wanted`, whatever the case of its letters: one, zero or `UNKNOWN`."""
    at = 0
    while at < size:
        if address + at >= end:
            return 0
        ours, theirs = load_u8(address + at), load_u8(wanted + at)
        if ours != theirs:
            if is_unicode != 0 and (ours | theirs) >= 0x80:
                return UNKNOWN
            if ours ^ theirs != 32 or not 97 <= ours | 32 <= 122:
                return 0
        at += 1
    return 1


@called_routine
def escape(address: int, length: int, special: int, out: int) -> int:
    """Copy a run, with a backslash before each byte whose entry in `special` is set. The bytes written."""
    start, end = out, address + length
    while address < end:
        byte = load_u8(address)
        store_u8(out, _BACKSLASH)
        out += load_u8(special + byte)
        store_u8(out, byte)
        out += 1
        address += 1
    return out - start
