"""Why some code does not compile, in the words of the user who wrote it.

A refusal has a *construct*, a singular noun phrase that "does not compile" can follow, and a *remedy*, which
says what would. Both name Python's types and functions, in backticks, and nothing of the compiler's.
"""

from __future__ import annotations

import linecache
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

# A longer expression is cut short, so that a reason fits on a line or two.
MAX_EXPRESSION = 70


class Place(NamedTuple):
    """Somewhere in a user's function."""

    function: str
    file: str
    line: int
    # As in `dis.Positions`: the first and last line of an expression, and its bytes' offsets in those.
    span: tuple[Any, ...] = ()

    def __str__(self) -> str:
        return f"{self.function} ({os.path.basename(self.file)}:{self.line})"

    @property
    def expression(self) -> str:
        """Its source, or nothing if that is not to be had."""
        if not self.span or None in self.span:
            return ""
        first, last, start, stop = self.span
        *lines, final = (linecache.getline(self.file, n).encode() for n in range(first, last + 1))
        text = b"".join([*lines, final[:stop]])[start:].decode(errors="replace")
        text = " ".join(text.split())
        return text if len(text) <= MAX_EXPRESSION else text[: MAX_EXPRESSION - 3] + "..."


class Unsupported(Exception):
    """Raised where code turns out not to compile."""

    def __init__(self, construct: str, remedy: str) -> None:
        super().__init__(construct)
        self.construct = construct
        self.remedy = remedy
        # Whether some function, or some step, has taken it for its own. Its callers then pass it on.
        self.is_claimed = False
        self.place: Place | None = None
        # The values that the code was working on, some of which may be columns.
        self.operands: Sequence[Any] = ()

    def claim(self, place: Place | None, operands: Sequence[Any] = ()) -> None:
        if not self.is_claimed:
            self.is_claimed, self.place, self.operands = True, place, operands


class TooLarge(Unsupported):
    def __init__(self) -> None:
        super().__init__("so much code", "some hundreds of lines in a stage do, with their helpers")


@dataclass(frozen=True)
class Refusal:
    # The function that stopped it; the sink's comes after the steps'.
    step: int
    construct: str
    remedy: str | None = None
    place: Place | None = None
    # Such as "the column `price` holds `Decimal`s".
    columns: tuple[str, ...] = ()

    @property
    def reason(self) -> str:
        """The whole of it, on one line."""
        expression = self.place.expression if self.place else ""
        is_repeated = f"`{expression}`" == self.construct
        where = [str(self.place or ""), f"`{expression}`" if expression and not is_repeated else ""]
        comma = "," if re.search(r", (of )?which", self.construct) else ""
        verdict = f"{self.construct}{comma} does not compile"
        facts = ": ".join(filter(None, [*where, listed(self.columns), verdict]))
        return f"{facts}; {self.remedy}" if self.remedy else facts


def listed(phrases: Iterable[str], conjunction: str = "and") -> str:
    """As in "a, b and c"."""
    *others, last = list(phrases) or [""]
    return f"{', '.join(others)} {conjunction} {last}" if others else last
