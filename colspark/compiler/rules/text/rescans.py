"""Leaves to CPython the rows on which a kernel would go over a long string again and again.

CPython knows a string's length, finds a character by its index and extends a string where it is. A kernel
has to scan or copy UTF-8, which is faster for short strings and quadratic for a loop over a long one.
"""

from __future__ import annotations

from collections.abc import Callable

from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.ir.operands import Operand, literal
from colspark.compiler.model import slots
from colspark.compiler.model.values import Value

# Scanning or copying this many bytes takes about as long as a few of CPython's operations.
FAR_BYTES = 4096
# A scan from the end takes one byte at a time.
FAR_FROM_END = 256
# This many passes over a string cost no more than making CPython's object of it and running the row.
MAX_PASSES = 32


def limit_counting(out: Emitter, s: Value) -> None:
    if _is_in_loop(out):
        _limit(out, out.compare("sgt", s.parts[1], FAR_BYTES), "eq", lambda: _identity(out, s))


def limit_seeking(out: Emitter, s: Value, index: Operand) -> None:
    known = literal(index)
    if (known is not None and -FAR_FROM_END <= known <= FAR_BYTES) or not (s.ref or _is_in_loop(out)):
        return
    is_far = out.both(
        out.compare("ugt", out.add(index, FAR_FROM_END), FAR_FROM_END + FAR_BYTES),
        out.compare("sgt", s.parts[1], FAR_FROM_END),
    )
    if s.ref:
        # Every row would scan the same captured string.
        out.step_aside_if(is_far)
    else:
        _limit(out, is_far, "eq", lambda: _identity(out, s))


def limit_copying(out: Emitter, size: Operand, is_in_place: Operand) -> None:
    """A result that is longer each time is being built up."""
    if _is_in_loop(out) or (out.streams_input and out.loops):
        is_long = out.both(out.compare("sgt", size, FAR_BYTES), out.negate(is_in_place))
        _limit(out, is_long, "sgt", lambda: size)


def _is_in_loop(out: Emitter) -> bool:
    """The first loop is the one over the rows."""
    return len(out.loops) > 1


def _identity(out: Emitter, s: Value) -> Operand:
    """Rows reuse scratch memory, so an address alone would take their strings for one."""
    return out.op("xor", s.parts[0], out.op("shl", out.get(out.shared(slots.ROW)), 48))


def _limit(out: Emitter, is_costly: Operand, predicate: str, mark: Callable[[], Operand]) -> None:
    """Step aside after a run of costly passes, in which each one's mark compares so with the one before."""
    with out.at(out.graph.entry):
        last, passes = out.variable(0), out.variable(0)
    with out.when(is_costly, is_rare=True):
        current = mark()
        count = out.select(out.compare(predicate, current, out.get(last)), out.add(out.get(passes), 1), 0)
        out.step_aside_if(out.compare("sgt", count, MAX_PASSES))
        out.set(last, current)
        out.set(passes, count)
