"""Takes back what a row has written to a state's arrays, if the row then steps aside."""

from __future__ import annotations

from colspark.compiler.emit.arrays import Array, item_size, span
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.ir.graph import Variable
from colspark_kernels.memory import copy_bytes
from colspark_kernels.undoing import ENTRY_BYTES, undo


class UndoLog:
    """The bytes that a row has overwritten in a state, which are put back if the row steps aside.

    It is a list in scratch memory, with the latest entry first. `colspark_kernels.undoing` reads it.
    """

    def __init__(self) -> None:
        self.latest: Variable | None = None
        self.is_open = False

    @staticmethod
    def of(out: Emitter) -> UndoLog:
        log: UndoLog = out.once(UndoLog, UndoLog)
        return log

    def open(self, out: Emitter) -> None:
        if self.latest is None:
            self.latest = out.once("undo log", lambda: out.variable(0))
            with out.at(out.graph.aside):
                out.run(undo, out.get(self.latest))
        self.is_open = True

    def close(self, out: Emitter) -> None:
        """The row's changes are to stay."""
        if self.latest is not None:
            out.set(self.latest, 0)

    def note(self, out: Emitter, array: Array) -> None:
        """Call this before writing to the elements."""
        if not self.is_open or self.latest is None:
            return
        low, high = span(out, array)
        size = item_size(array.dtype) if array.lengths == (1,) else out.op("sub", high, low)
        entry = out.allocate(size + ENTRY_BYTES if isinstance(size, int) else out.add(size, ENTRY_BYTES))
        for i, word in enumerate([out.get(self.latest), low, size]):
            out.store("i64", out.add(entry, 8 * i), word)
        out.run(copy_bytes, out.add(entry, ENTRY_BYTES), low, size)
        out.set(self.latest, entry)
