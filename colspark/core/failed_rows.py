"""Says which row a user's function failed on. None of this runs until something has been raised."""

from __future__ import annotations

import contextlib
import reprlib
import zlib
from collections.abc import Iterator
from types import FrameType
from typing import Any, NamedTuple

from colspark.core import scope

MAX_ROW_CHARACTERS = 300
# A reducer has two, and a third if it is a method.
_MAX_ARGUMENTS = 3
# The exception carries its row up the stack in this attribute, and loses it before it is pickled.
_ATTRIBUTE = "_colspark_row"

_short = reprlib.Repr()
_short.maxstring = _short.maxother = MAX_ROW_CHARACTERS
_short.maxlist = _short.maxset = _short.maxfrozenset = 8
_short.maxtuple = _short.maxdict = 30
_short.maxlevel = 4


class FailedRow(NamedTuple):
    text: str
    # Lets the executor find the whole row, if the function got only the fields that it reads.
    checksum: int | None


def blame(error: BaseException, row: Any) -> None:
    """`error` came from a task's call on `row`. The first call wins, as it is nearest the cause."""
    if scope.current() and _ATTRIBUTE not in vars(error):
        vars(error)[_ATTRIBUTE] = FailedRow(shortened(row), checksum(row))


def take_blamed(error: BaseException) -> FailedRow | None:
    row: FailedRow | None = vars(error).pop(_ATTRIBUTE, None)
    return row


def arguments_of(frame: FrameType) -> str:
    """Stands in for the row where a built-in made the call, as `reduce` does. Empty for a whole partition."""
    code, variables = frame.f_code, frame.f_locals
    names = [name for name in code.co_varnames[: code.co_argcount][:_MAX_ARGUMENTS] if name in variables]
    if any(isinstance(variables[name], Iterator) for name in names):
        return ""
    return ", ".join(f"{name}={shortened(variables[name])}" for name in names)


def shortened(row: Any) -> str:
    try:
        text = _short.repr(row).replace("\n", " ")
    except Exception:
        # Such as an int with too many digits to print.
        text = f"<{type(row).__name__}>"
    return text if len(text) <= MAX_ROW_CHARACTERS else text[: MAX_ROW_CHARACTERS - 3] + "..."


def checksum(row: Any) -> int | None:
    with contextlib.suppress(Exception):
        return zlib.crc32(ascii(row).encode())
    return None
