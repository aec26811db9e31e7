"""The words that a frame may have. A kernel's frame holds those that it uses."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar, NamedTuple

# The index of each child on the way down a tree of columns.
ColumnPath = tuple[int, ...]
# The root of the columns that a kernel loops over. Any other root is the index of a captured column's `Ref`.
INPUT = -1


class _Interned(type):
    """Equal slots are one object, so that making one and looking it up in a frame run no Python."""

    _known: ClassVar[dict[Hashable, Any]] = {}

    @cache  # noqa: B019
    def __call__(cls, *fields: Hashable) -> Any:
        # Two threads may both get past the cache.
        return cls._known.setdefault((cls, fields), super().__call__(*fields))


class Slot(metaclass=_Interned):
    # How a kernel reads the word, unless it knows better.
    kind: ClassVar[str] = "i64"


class FloatSlot(Slot):
    kind = "double"


@dataclass(frozen=True, eq=False)
class Word(Slot):
    """A word of which a frame has at most one."""

    name: str


@dataclass(frozen=True, eq=False)
class FloatWord(FloatSlot):
    name: str


# Every kernel does the rows from ROW up to STOP. EMITTED counts the outputs of the row that it is at.
ROW, STOP, EMITTED = Word("row"), Word("stop"), Word("emitted")
# The addresses of the function that answers requests, of the cancel flag, and of the constant strings.
HOST, CANCEL, TEXTS = Word("host"), Word("cancel"), Word("texts")
# For a function of a whole partition: the partition's index, and the length of the current batch.
PARTITION, BATCH_ROWS = Word("partition"), Word("batch rows")
# The counter of the stream of random numbers.
RANDOM = Word("random")


class ArenaSlots(NamedTuple):
    """A block of memory from `base` to `end`, which is in use up to `top`."""

    base: Slot
    top: Slot
    end: Slot


# Memory for the current row, and for as long as the sink lives.
SCRATCH = ArenaSlots(Word("scratch base"), Word("scratch top"), Word("scratch end"))
KEPT = ArenaSlots(Word("kept base"), Word("kept top"), Word("kept end"))

# The rows that a sink has counted, or the terms that it has added to TOTAL.
COUNT = Word("count")
# A sum: of ints in two words, or of floats with the rounding error so far.
LOW, HIGH = Word("low"), Word("high")
TOTAL, ERROR = FloatWord("total"), FloatWord("error")
# Whether the `State` of a fold, or the bound of a ranking, has been set.
HAS_STATE = Word("has state")


class TableSlots(NamedTuple):
    """A hash table, as `stage/tables.py` lays it out."""

    entries: Slot
    length: Slot
    room: Slot
    cells: Slot
    shift: Slot
    mask: Slot


TABLE = TableSlots(*(Word(f"table {name}") for name in TableSlots._fields))
# The address of the entry that a `Locate` sink has found.
ENTRY = Word("entry")
# Rows that wait to be folded into a table: their address, their number, and the room for them.
BACKLOG, BACKLOG_ROWS, BACKLOG_ROOM = Word("backlog"), Word("backlog rows"), Word("backlog room")


@dataclass(frozen=True, eq=False)
class State(Slot):
    part: int


@dataclass(frozen=True, eq=False)
class Given(Slot):
    """A part of the one row of a kernel whose source is in its frame."""

    part: int


@dataclass(frozen=True, eq=False)
class Captured(Slot):
    ref: int
    part: int


@dataclass(frozen=True, eq=False)
class OfColumn(Slot):
    """The address of one of a column's buffers, or with None, its length."""

    root: int
    path: ColumnPath
    buffer: int | None


@dataclass(frozen=True, eq=False)
class OutputBuffer(Slot):
    path: ColumnPath
    buffer: int


@dataclass(frozen=True, eq=False)
class Filled(Slot):
    """How many elements the output buffers of a level hold. Those of level zero are the rows."""

    level: int


@dataclass(frozen=True, eq=False)
class Room(Slot):
    level: int


@dataclass(frozen=True, eq=False)
class IntAccumulator(Slot):
    """What the kernel has added to an accumulator."""

    ref: int


@dataclass(frozen=True, eq=False)
class FloatAccumulator(FloatSlot):
    """The task's total for an accumulator, which the kernel carries on from."""

    ref: int


@dataclass(frozen=True, eq=False)
class HasAdded(Slot):
    """Whether the kernel has added to a `FloatAccumulator`."""

    ref: int
