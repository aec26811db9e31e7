"""The calling convention: a kernel takes one frame of 64-bit words, and returns a status.

The executor owns every buffer. Before a call it writes the addresses of columns, the captured values and
the range of rows into the frame; afterwards it reads the sink's state from there. A kernel that runs out of
room makes a `Request` through the frame's HOST function and carries on where it was, so a row with a
million outputs is never started again. It polls the word that CANCEL points to in loops that may not end.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from colspark.columns.column import Column
from colspark.compiler.model.slots import INPUT, ColumnPath, FloatSlot, OfColumn, Slot
from colspark.compiler.model.words import hold
from colspark.native import address_of

# The input's columns that a kernel reads in fewer than 64 bits: the path and the dtype of each.
Narrow = tuple[tuple[ColumnPath, str], ...]


class Status(IntEnum):
    # Every row before the frame's ROW is done. The host can end a call early by lowering STOP.
    DONE = 0
    # ROW is left to CPython, or the task is cancelled. Its first EMITTED outputs are already in the sink.
    STEP_ASIDE = 1


class Request(IntEnum):
    """The host grants a request by returning one; on zero the row steps aside."""

    # A block of `amount` bytes or more for the current row, or for as long as the sink lives.
    SCRATCH = 0
    KEEP = 1
    # The output columns are full: take them, and give new ones.
    FLUSH = 2
    # The output buffers numbered `detail` need room for `amount` elements.
    GROW_OUTPUT = 3
    GROW_TABLE = 4
    # A function that reads a whole partition needs the next batch.
    NEXT_BATCH = 5
    # Make the call `FrameLayout.numpy_calls[detail]`. `amount` is the address of its arrays' words.
    CALL_NUMPY = 6


class NumpyCall(NamedTuple):
    """Work that NumPy does faster than a kernel, and without the GIL. It fills the last of its arrays."""

    function: Callable[..., object]
    # Each array's dtype and number of dimensions. Its words are its address, lengths and steps.
    arrays: tuple[tuple[str, int], ...]


class FrameLayout:
    def __init__(self) -> None:
        # The index of each word that the kernel mentions.
        self.slots: dict[Slot, int] = {}
        # Those that it reads. The others need not be set.
        self.arguments: list[Slot] = []
        # By the index of their `Ref`: the shape of each captured value, or None where it is a column.
        self.captured: dict[int, Any] = {}
        # Likewise, the shape of what is added to each accumulator.
        self.accumulators: dict[int, Any] = {}
        # The constant strings, end to end.
        self.texts = bytearray()
        self.numpy_calls: list[NumpyCall] = []
        # By their paths, the number and the widest dtype of each input column that it can read narrow.
        self.word_columns: dict[ColumnPath, tuple[int, str]] = {}

    def add(self, slot: Slot) -> int:
        return self.slots.setdefault(slot, len(self.slots))

    def add_word_column(self, path: ColumnPath, dtype: str) -> int:
        return self.word_columns.setdefault(path, (len(self.word_columns), dtype))[0]

    def narrow_in(self, column: Column) -> Narrow:
        """For an input. This reads those of its lazy columns that the kernel does."""
        found = [(path, column.at(path).narrow()) for path in self.word_columns]
        return tuple([(path, stored.buffers[0].dtype.char) for path, stored in found if stored is not None])

    def add_text(self, data: bytes) -> int:
        self.texts += data
        return len(self.texts) - len(data)

    @cached_property
    def column_words(self) -> list[tuple[int, OfColumn]]:
        return [(self.slots[slot], slot) for slot in self.arguments if isinstance(slot, OfColumn)]

    @cached_property
    def columns_read(self) -> dict[int, list[tuple[ColumnPath, bool, list[tuple[int, int | None]]]]]:
        """By root: each column's path, whether it may be narrow, and its words' indexes and buffers."""
        words, by_root = defaultdict(list), defaultdict(list)
        for index, slot in self.column_words:
            words[slot.root, slot.path].append((index, slot.buffer))
        for (root, path), own in words.items():
            by_root[root].append((path, root == INPUT and path in self.word_columns, own))
        return dict(by_root)


class Frame:
    """A kernel's words, for its caller. One that this kernel has no use for always reads as zero."""

    def __init__(self, layout: FrameLayout, start: Frame | None = None) -> None:
        """It begins as a copy of `start`, or with zeros."""
        self.layout = layout
        self._indexes = layout.slots
        self._array: np.ndarray = start._array.copy() if start else np.zeros(len(layout.slots) + 1, np.int64)
        self.address = address_of(self._array)
        # For the few callers that cannot afford to look a slot up each time.
        self.words = memoryview(self._array)  # type: ignore[arg-type]
        self._floats = self.words.cast("B").cast("d")

    def __getitem__(self, slot: Slot) -> int:
        index = self._find(slot, "i64")
        return 0 if index is None else self.words[index]

    def __setitem__(self, slot: Slot, word: int) -> None:
        if (index := self._find(slot, "i64")) is not None:
            self.words[index] = word

    def get_float(self, slot: FloatSlot) -> float:
        index = self._find(slot, "double")
        return 0.0 if index is None else self._floats[index]

    def set_float(self, slot: FloatSlot, value: float) -> None:
        if (index := self._find(slot, "double")) is not None:
            self._floats[index] = value

    def get_words(self, family: Callable[[int], Slot], count: int) -> list[int]:
        """The parts of a value, such as those of `State`."""
        return [self[family(part)] for part in range(count)]

    def set_words(self, family: Callable[[int], Slot], words: Sequence[int]) -> None:
        for part, word in enumerate(words):
            self[family(part)] = word

    def set_column(self, root: int, column: Column, held: list[Any], in_place: bool = False) -> Narrow:
        """Only the buffers that the kernel reads are looked at. They are added to `held`.

        Narrow columns are widened, unless the kernel is to read them `in_place`. Those are given back.
        """
        narrow, words = [], self.words
        for path, may_be_narrow, own in self.layout.columns_read.get(root, ()):
            part = column.at(path)
            if in_place and may_be_narrow and (stored := part.narrow()) is not None:
                part = stored
                narrow.append((path, stored.buffers[0].dtype.char))
            # Its buffers may point into memory that only it holds.
            held.append(part)
            for index, number in own:
                if number is None:
                    words[index] = part.length
                elif (buffer := part.for_kernel(number)) is None:
                    words[index] = 0
                else:
                    words[index] = hold(buffer, held)
        return tuple(narrow)

    def address_of(self, slot: Slot) -> int:
        """Where a word is. Those that the kernel has no use for share a spare one."""
        return self.address + 8 * self._indexes.get(slot, len(self._indexes))

    def _find(self, slot: Slot, kind: str) -> int | None:
        if not isinstance(slot, Slot) or slot.kind != kind:
            raise TypeError(f"{slot!r} is not a frame's slot of the kind {kind}")
        return self._indexes.get(slot)
