"""The characters that one item of a pattern takes, such as `[^a-z]`, `\\w` or a letter in any case.

`re` itself is asked, so its case folding and its version of Unicode are ours. A set is an int with a bit for
each code point below `TABLE_CHARS`, and the bit `BEYOND` for all the others. A set of bytes is an int too.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cache, lru_cache
from re import _compiler, _constants, _parser  # type: ignore[attr-defined]
from typing import Any

import numpy as np

from colspark_kernels.case import TABLE_CHARS

BEYOND = 1 << TABLE_CHARS
EVERY = 2 * BEYOND - 1
ASCII = (1 << 0x80) - 1
ALL_BYTES = (1 << 0x100) - 1
# The bytes of UTF-8 that begin a character of several, and those that go on with one.
LEAD_BYTES = ALL_BYTES >> 0xC0 << 0xC0
INNER_BYTES = ALL_BYTES ^ ASCII ^ LEAD_BYTES
# The last character that is another case of an ASCII letter.
_KELVIN_SIGN = 0x212A


@dataclass(frozen=True, repr=False)
class Characters:
    members: int
    # Whether it may take only some of the characters beyond the table. A row that shows it one steps aside.
    is_open: bool = False

    @property
    def possible(self) -> int:
        """All that it might take."""
        return self.members | BEYOND if self.is_open else self.members

    @property
    def is_ascii(self) -> bool:
        return self.members <= ASCII and not self.is_open

    @property
    def has_all_but_ascii(self) -> bool:
        return self.members | ASCII == EVERY

    @property
    def bitmap(self) -> bytes:
        return (self.members & (BEYOND - 1)).to_bytes(TABLE_CHARS // 8, "little")


def single(code: int) -> int:
    """The least set that holds a character."""
    return 1 << min(code, TABLE_CHARS)


def first_bytes(members: int, is_text: bool) -> int:
    """The bytes that these characters may begin with."""
    if not is_text:
        return members & ALL_BYTES
    return members if members <= ASCII else members & ASCII | LEAD_BYTES


def ranges_of(byte_set: int) -> list[tuple[int, int]]:
    """The first byte and the length of each range. The last may wrap around from 255 to 0."""
    bits = f"{byte_set:0256b}"[::-1]
    ranges = [(run.start(), len(run[0])) for run in re.finditer("1+", bits)]
    if len(ranges) > 1 and bits[0] == bits[-1] == "1":
        return [*ranges[1:-1], (ranges[-1][0], ranges[-1][1] + ranges[0][1])]
    return ranges


def table_of(byte_set: int) -> bytes:
    """A one or a zero for each byte."""
    return bytes(byte_set >> byte & 1 for byte in range(256))


@lru_cache(maxsize=1024)
def characters_of(operation: Any, argument: Any, flags: int, is_text: bool) -> Characters:
    """Those that an item of `re`'s tree takes. The parts of a class are given as a tuple."""
    item = operation, list(argument) if operation is _constants.IN else argument
    if not is_text:
        return Characters(_taken(item, flags, bytes(range(256))))
    last = _last_special(argument if operation is _constants.IN else [item], flags)
    members = _taken(item, flags, _alphabet()[: last + 2])
    if last >= TABLE_CHARS:
        return Characters(members, is_open=True)
    return Characters(members | EVERY >> last + 1 << last + 1 if members >> last + 1 else members)


def _last_special(parts: Any, flags: int) -> int:
    """A code point after which a class takes every character or none."""
    last = 0x7F
    for operation, argument in parts:
        if operation is _constants.CATEGORY and flags & re.UNICODE:
            return TABLE_CHARS
        if operation is _constants.RANGE:
            last = max(last, argument[1])
        elif operation in (_constants.LITERAL, _constants.NOT_LITERAL):
            last = max(last, argument)
    if flags & re.IGNORECASE:
        return _KELVIN_SIGN if last == 0x7F else TABLE_CHARS
    return last if last < TABLE_CHARS - 1 else TABLE_CHARS


def _taken(item: Any, flags: int, alphabet: str | bytes) -> int:
    state = _parser.State()
    state.flags = flags
    # `re` searches for `xx*` several times faster than for `x+`.
    more = _constants.MAX_REPEAT, (0, _constants.MAXREPEAT, _parser.SubPattern(state, [item]))
    runs = _compiler.compile(_parser.SubPattern(state, [item, more]), flags)
    taken = np.zeros(len(alphabet), bool)
    for run in runs.finditer(alphabet):
        taken[run.start() : run.end()] = True
    return int.from_bytes(np.packbits(taken, bitorder="little").tobytes(), "little")


@cache
def _alphabet() -> str:
    return str(np.arange(TABLE_CHARS, dtype=np.uint32).view(f"U{TABLE_CHARS}")[0])
