"""Which vectors nothing else can see, so that a kernel may change them in place.

A kernel's vectors are values, while NumPy's are objects: `a += b` shows through every other name for `a`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from colspark.columns.shapes import Vector
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.sequences import ScratchList
from colspark.compiler.ir.operands import Operand
from colspark.compiler.model.notes import READS_CONTAINER
from colspark.compiler.model.values import NULL, UNBOUND, Choice, Marker, Record, Value


class Owned(Value):
    """An array that is an object of its own, as the result of arithmetic is."""

    __slots__ = ("calls", "elders", "loops")

    def __init__(
        self, out: Emitter, type: Vector, parts: Sequence[Operand], others: Iterable[Value] = ()
    ) -> None:
        super().__init__(type, parts)
        # What was there before it, and so is neither it nor a view of it.
        self.elders = list(leaves([*_live(out), *others]))
        # The calls and loops that were open when it was made.
        self.calls = out.live_values
        self.loops = out.loops


class State(Owned):
    """An array in the state that a sink hands to its function."""

    __slots__ = ()


def leaves(values: Iterable[Value]) -> Iterator[Value]:
    for value in values:
        if isinstance(value, Record | Choice):
            yield from leaves(value.items if isinstance(value, Record) else value.options)
        else:
            yield value


def _live(out: Emitter) -> list[Value]:
    return [value for values in out.live_values for value in values()]


def as_own_state(out: Emitter, state: Value, first: Value, row: Value, expands: bool) -> Value:
    """A sink's state, for its function. It began as `first`, which other rows or a closure may hold too."""
    is_shared = expands or (READS_CONTAINER in out.notes and not isinstance(first, Owned))
    return (
        State(out, state.type, state.parts, [row])
        if isinstance(state.type, Vector) and not is_shared
        else state
    )


def is_unseen(out: Emitter, value: Value) -> bool:
    """Whether at most one variable, and nothing else, can reach this array."""
    if not isinstance(value, Owned) or value.loops != out.loops:
        return False
    if not isinstance(value, State) and not _is_local(out, value):
        return False
    live = _live(out)
    names = sum(held is value for held in live)
    return names <= 1 and not any(
        _may_reach(other, value) for other in leaves(held for held in live if held is not value)
    )


def _is_local(out: Emitter, value: Owned) -> bool:
    """Whether it was made during the current call, which is not a generator that may have yielded it."""
    call = out.handlers[-1] if out.handlers else None
    return call is not None and not call.is_generator and out.live_values[-1] in value.calls


def _may_reach(other: Value, value: Owned) -> bool:
    if other is value or isinstance(other.type, ScratchList):
        return True
    if isinstance(other, Owned) or any(other is elder for elder in value.elders):
        return False
    return isinstance(other.type, Vector | Marker) and other.type not in (NULL, UNBOUND)
