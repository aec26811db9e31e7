"""Letter case and character classes, from tables of what the running Python says about each character."""

import numpy as np

from colspark_kernels.memory import load_u8, load_u16, load_u32, store_i64, store_u32
from colspark_kernels.routine import called_routine, routine, table
from colspark_kernels.scanning import flip_case8, flip_case16, load_word, smaller
from colspark_kernels.text import char_width, code_point

# The tables hold the first two planes, where emoji are; the rest would cost each process more to build.
TABLE_CHARS = 0x20000
# What a routine gives for a string that it cannot handle exactly.
UNKNOWN = -1

# Ways to change case. The first four are also the columns of a letter's entry in `letters`.
LOWER, UPPER, FOLD, TITLE, CAPITALIZE, SWAP = range(6)
_KIND_COLUMN = 4
_ENTRY_BYTES = 20
# A letter's kind. A titlecase letter, such as "ǅ", is both; a character without case has no kind.
IS_LOWER, IS_UPPER, IS_TITLE = 1, 2, 3
# A mapping is up to three bytes of UTF-8 under their count, or else one of these.
_UNCHANGED, _SPECIAL = 0, 0xFFFFFFFF

ALPHA, DECIMAL, DIGIT, NUMERIC, SPACE = (1 << bit for bit in range(5))

_HIGH_BITS = 0x8080808080808080 - 2**64


def _characters() -> np.ndarray:
    return np.arange(TABLE_CHARS, dtype=np.uint32).view("U1")


def _mapping(letter: str, mapped: str) -> int:
    if mapped == letter:
        return _UNCHANGED
    data = mapped.encode()
    return int.from_bytes(data, "little") | len(data) << 24 if len(data) <= 3 else _SPECIAL


@table
def letters() -> bytes:
    """Each character's 16-bit entry number, then the entries. Entry zero is for all that have no case."""
    characters = _characters()
    # A single character `istitle` if it is in upper case or in title case.
    cased = np.flatnonzero(np.strings.islower(characters) | np.strings.istitle(characters))
    numbers = np.zeros(TABLE_CHARS, np.uint16)
    numbers[cased] = np.arange(1, len(cased) + 1)
    found = characters[cased].tolist()
    entries = np.zeros((len(found) + 1, _ENTRY_BYTES // 4), np.uint32)
    for column, change in enumerate([str.lower, str.upper, str.casefold, str.title]):
        entries[1:, column] = list(map(_mapping, found, map(change, found)))
    entries[1:, _KIND_COLUMN] = [
        IS_LOWER if c.islower() else IS_UPPER if c.isupper() else IS_TITLE for c in found
    ]
    # The lower case of a sigma depends on where in a word it stands.
    entries[numbers[ord("Σ")], LOWER] = _SPECIAL
    return numbers.tobytes() + entries.tobytes()


@table
def classes() -> bytes:
    characters, strings = _characters(), np.strings
    tests = [strings.isalpha, strings.isdecimal, strings.isdigit, strings.isnumeric, strings.isspace]
    flags = np.zeros(TABLE_CHARS, np.uint8)
    for bit, test in enumerate(tests):
        flags |= test(characters).view(np.uint8) << bit
    return flags.tobytes()


@routine
def recase_ascii(address: int, length: int, first: int, out: int) -> int:
    """Copy a run, changing the case of the 26 letters from `first` up. Whether all of it was ASCII."""
    high = at = 0
    if length >= 16:
        while at < length - 16:
            high |= flip_case16(out + at, address + at, first)
            at += 16
        return high | flip_case16(out + length - 16, address + length - 16, first) == 0
    while at < length:
        word = load_word(address + at, smaller(length - at, 8))
        store_i64(out + at, flip_case8(word, first))
        high |= word
        at += 8
    return high & _HIGH_BITS == 0


@called_routine
def recase(address: int, length: int, way: int, out: int) -> int:
    """The bytes written, which are at most twice `length`, or `UNKNOWN`."""
    start, end = out, address + length
    column = TITLE if way == CAPITALIZE else way
    while address < end:
        code, width = code_point(address), char_width(address)
        if code >= TABLE_CHARS:
            return UNKNOWN
        entry = letters() + 2 * TABLE_CHARS + _ENTRY_BYTES * load_u16(letters() + 2 * code)
        kind = load_u32(entry + 4 * _KIND_COLUMN)
        if way == SWAP:
            column = UPPER if kind == IS_LOWER else LOWER
        mapping = load_u32(entry + 4 * column)
        if mapping == _SPECIAL or (way == SWAP and kind == IS_TITLE):
            return UNKNOWN
        kept = load_word(address, width)
        store_u32(out, kept if mapping == _UNCHANGED else mapping)
        out += width if mapping == _UNCHANGED else mapping >> 24
        address += width
        if way >= TITLE:
            column = TITLE if way == TITLE and kind == 0 else LOWER
    return out - start


@called_routine
def has_case(address: int, length: int, wanted: int) -> int:
    """`islower`, `isupper` or `istitle`, by the `wanted` kind: one, zero or `UNKNOWN`."""
    end = address + length
    seen = previous = 0
    while address < end:
        code = code_point(address)
        if code >= TABLE_CHARS:
            return UNKNOWN
        entry = letters() + 2 * TABLE_CHARS + _ENTRY_BYTES * load_u16(letters() + 2 * code)
        kind = load_u32(entry + 4 * _KIND_COLUMN)
        if kind != 0:
            if (kind == IS_LOWER) != (previous != 0) if wanted == IS_TITLE else kind != wanted:
                return 0
            seen = 1
        previous = kind
        address += char_width(address)
    return seen


@routine
def all_in_classes(address: int, length: int, wanted: int) -> int:
    """Whether there are characters, each in one of the `wanted` classes: one, zero or `UNKNOWN`."""
    end = address + length
    while address < end:
        code = code_point(address)
        if code >= TABLE_CHARS:
            return UNKNOWN
        if load_u8(classes() + code) & wanted == 0:
            return 0
        address += char_width(address)
    return length > 0
