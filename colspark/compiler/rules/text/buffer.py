"""A string that is written piece by piece, when its length is not known beforehand."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.ir.operands import Operand
from colspark.compiler.model.values import Type, Value
from colspark.compiler.rules.text.views import size_of
from colspark_kernels import text
from colspark_kernels.memory import copy_bytes

# A string is seldom longer than was expected by more than this.
_SPARE_BYTES = 48


class TextBuffer:
    def __init__(self, out: Emitter, type: Type, expected: Operand) -> None:
        self._out = out
        self._type = type
        self._room = out.variable(out.add(expected, _SPARE_BYTES))
        self._start = out.variable(out.allocate(out.add(out.get(self._room), text.SLACK)))
        self._size = out.variable(0)

    def extend(self, pieces: Sequence[Value]) -> None:
        out, pieces = self._out, [piece for piece in pieces if size_of(piece) != 0]
        before = out.increase(self._size, reduce(out.add, [0, *map(size_of, pieces)]))
        with out.when(out.compare("sgt", out.get(self._size), out.get(self._room)), is_rare=True):
            out.set(self._room, out.op("mul", out.get(self._size), 2))
            larger = out.allocate(out.add(out.get(self._room), text.SLACK))
            out.run(copy_bytes, larger, out.get(self._start), before)
            out.set(self._start, larger)
        end = out.add(out.get(self._start), before)
        for piece in pieces:
            end = out.run(text.append, end, *piece.parts)

    def value(self) -> Value:
        return Value(self._type, [self._out.get(self._start), self._out.get(self._size)])
