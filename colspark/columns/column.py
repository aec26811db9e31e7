"""The chunks that a partition streams as: columns in Arrow's layout, or pickled rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from colspark.columns.layouts import Offsets, Shape

if TYPE_CHECKING:
    from numpy import ndarray

# A kernel finds a string at the address of `DATA`, plus its offset in buffer zero, up to its offset in
# `ENDS`.
DATA, ENDS = 1, 2
_NBYTES = attrgetter("nbytes")


class Column:
    """Rows of one shape, in the contiguous buffers and the children that the shape's layout has.

    A column is never written to once it has been handed on.
    """

    __slots__ = ("buffers", "children", "length", "shape")

    def __init__(
        self, shape: Shape, length: int, buffers: Sequence[ndarray] = (), children: Sequence[Column] = ()
    ) -> None:
        self.shape = shape
        self.length = length
        self.buffers = buffers
        self.children = children

    def __len__(self) -> int:
        return self.length

    def __repr__(self) -> str:
        return f"<{self.length} rows of {self.shape.describe()}>"

    def at(self, path: Sequence[int]) -> Column:
        """The column that is reached by taking the child with each of these numbers in turn."""
        column = self
        for index in path:
            column = column.children[index]
        return column

    def slice(self, start: int, stop: int) -> Column:
        """A view of the rows from `start` up to `stop`, both within the column."""
        if start == 0 and stop == self.length:
            return self
        if isinstance(self.shape, Offsets):
            offsets, *data = self.buffers
            return Column(self.shape, stop - start, (offsets[start : stop + 1], *data), self.children)
        buffers = [buffer[start:stop] for buffer in self.buffers]
        return Column(self.shape, stop - start, buffers, [c.slice(start, stop) for c in self.children])

    def for_kernel(self, buffer: int) -> ndarray | None:
        """A buffer by its number, or `ENDS`. None stands for the address zero."""
        return self.buffers[0][1:] if buffer == ENDS else self.buffers[buffer]

    def narrow(self) -> Column | None:
        """The rows as they are stored, if their first buffer has fewer bits than their shape says."""
        return None

    def innermost(self) -> Column:
        """The same rows, read if they were lazy."""
        return self

    def trimmed(self) -> Column:
        """The same rows, with offsets that start at zero and nothing beyond them, at this level."""
        if not isinstance(self.shape, Offsets):
            return self
        offsets, *data = self.buffers
        first, last = offsets.item(0), offsets.item(-1)
        buffers = [offsets - first if first else offsets, *(own[first:last] for own in data)]
        return Column(self.shape, self.length, buffers, [child.slice(first, last) for child in self.children])

    @property
    def nbytes(self) -> int:
        """The bytes that these rows use; a view may keep more alive."""
        if isinstance(self.shape, Offsets):
            offsets = self.buffers[0]
            first, last = int(offsets[0]), int(offsets[-1])
            items = self.children[0].slice(first, last).nbytes if self.children else last - first
            return offsets.nbytes + items
        return sum(map(_NBYTES, (*self.buffers, *self.children)))


class LazyColumn(Column):
    """A column that is read or converted only when something first asks for its buffers or children."""

    __slots__ = ("_load", "_loaded")

    def __init__(self, shape: Shape, length: int, load: Callable[[], Column]) -> None:
        self.shape = shape
        self.length = length
        self._load = load
        self._loaded: Column | None = None

    @property
    def is_loaded(self) -> bool:
        return self._loaded is not None

    def loaded(self) -> Column:
        """It may be lazy in its turn."""
        if self._loaded is None:
            self._loaded = loaded = self._load()
            # What it was made from may be far larger. Another thread may be about to call this.
            self._load = lambda: loaded
        return self._loaded

    def load_ahead(self) -> None:
        """Do now what a kernel's asking for it would."""
        self.innermost()

    def __getattr__(self, name: str) -> Any:
        if name not in ("buffers", "children"):
            raise AttributeError(name)
        loaded = self.loaded()
        self.buffers, self.children = loaded.buffers, loaded.children
        return getattr(loaded, name)

    def slice(self, start: int, stop: int) -> Column:
        if start == 0 and stop == self.length:
            return self
        return LazyColumn(self.shape, stop - start, lambda: self.loaded().slice(start, stop))

    def for_kernel(self, buffer: int) -> ndarray | None:
        return self.loaded().for_kernel(buffer)

    def narrow(self) -> Column | None:
        return self.loaded().narrow()

    def innermost(self) -> Column:
        return self.loaded().innermost()

    @property
    def nbytes(self) -> int:
        return self.loaded().nbytes

    def __reduce__(self) -> tuple[Any, ...]:
        return Column, (self.shape, self.length, self.buffers, self.children)


@dataclass(frozen=True, slots=True)
class PickledRows:
    """Rows that have no shape, or too few to be worth one, as the pickle of their list."""

    length: int
    data: bytes

    def __len__(self) -> int:
        return self.length

    @property
    def nbytes(self) -> int:
        return len(self.data)


Chunk = Column | PickledRows
