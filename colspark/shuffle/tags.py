"""What a stretch of shuffled rows is to the combine that reads it."""

from __future__ import annotations

from enum import Enum, auto
from typing import NamedTuple


class Role(Enum):
    # Any operation's rows, or all the combiners of a map task.
    WHOLE = auto()
    # The combiners of a map task that gave up combining, and the values that it passed on after them.
    SEED = auto()
    RAW = auto()


class Tag(NamedTuple):
    """Rows with equal tags may be joined end to end."""

    role: Role = Role.WHOLE
    map_partition: int = 0
