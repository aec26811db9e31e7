"""Where a matcher keeps the rounds of a repeat that it may go back into. It is in scratch memory."""

from __future__ import annotations

from collections.abc import Sequence

from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.ir.graph import Variable
from colspark_kernels.memory import copy_bytes

# Enough for a few dozen rounds.
FIRST_BYTES = 1024


class Stack:
    def __init__(self, out: Emitter) -> None:
        self._out = out
        self._base = out.variable(out.allocate(FIRST_BYTES))
        self._room = out.variable(FIRST_BYTES)
        # The bytes in use.
        self.depth = out.variable(0)

    def push(self, variables: Sequence[Variable]) -> None:
        out = self._out
        before = out.increase(self.depth, 8 * len(variables))
        with out.when(out.compare("sgt", out.get(self.depth), out.get(self._room)), is_rare=True):
            out.set(self._room, out.op("mul", out.get(self.depth), 2))
            larger = out.allocate(out.get(self._room))
            out.run(copy_bytes, larger, out.get(self._base), before)
            out.set(self._base, larger)
        top = out.add(out.get(self._base), before)
        for i, variable in enumerate(variables):
            out.store("i64", out.add(top, 8 * i), out.get(variable))

    def pop(self, variables: Sequence[Variable]) -> None:
        out = self._out
        out.increase(self.depth, -8 * len(variables))
        top = out.add(out.get(self._base), out.get(self.depth))
        for i, variable in enumerate(variables):
            out.set(variable, out.load("i64", out.add(top, 8 * i)))

    def release(self) -> None:
        """Nothing else may have been allocated since it was made."""
        self._out.release(self._out.get(self._base))
