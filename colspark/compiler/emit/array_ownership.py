"""Which arrays a kernel may change in place.

A vector of fixed width is a value, while NumPy's are objects: `a += b` shows through every name for `a`.
Where nothing else can see it, the name just gets a new value. Otherwise the kernel is written again, with the
arrays that it makes in memory; and if that is not enough, with copies of its own of a row's or a state's too.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from colspark.columns.shapes import Shape, Vector
from colspark.compiler.emit import new_containers
from colspark.compiler.emit.arrays import Array, Elements
from colspark.compiler.emit.column_reads import ColumnList
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.merging import Retry
from colspark.compiler.emit.patterns import HostType
from colspark.compiler.ir.operands import Operand
from colspark.compiler.model.notes import CHANGES_IN_PLACE, CHANGES_OBJECTS
from colspark.compiler.model.values import (
    NULL,
    UNBOUND,
    ArrayType,
    Type,
    Value,
    kinds_of,
    leaves,
)

ARRAYS_CHANGE, GIVEN_ARRAYS_CHANGE = "arrays change", "the arrays of a row or a state change"


class Owned(Value):
    """An object of its own, as the result of arithmetic is."""

    __slots__ = ("calls", "elders", "loops", "row")

    def __init__(
        self, out: Emitter, type: Type, parts: Sequence[Operand], others: Iterable[Value] = ()
    ) -> None:
        super().__init__(type, parts)
        # What was there before it, and so is neither it nor a view of it.
        self.elders = list(leaves([*_live(out), *others]))
        # The calls and loops that were open when it was made.
        self.calls = out.live_values
        self.loops = out.loops
        self.row = out.row


class StateArray(Owned):
    """An array in the state that a sink hands to its function."""

    __slots__ = ()


def new_array(out: Emitter, array: Array, is_writable: bool = False) -> Value:
    """The value of elements that have just been computed, which nothing else holds."""
    is_fixed_vector = isinstance(array, Elements) and isinstance(array.length, int) and array.length > 0
    if is_writable or not is_fixed_vector or ARRAYS_CHANGE in out.knowledge.facts:
        array = replace(array.dense(out), is_writable=True)
    value = array.view(out)
    return new_containers.made(out, Owned(out, value.type, value.parts))


def _live(out: Emitter) -> list[Value]:
    return [value for values in out.live_values for value in values()]


def is_unseen(out: Emitter, value: Value) -> bool:
    """Whether at most one variable, and nothing else, can reach this array."""
    if not isinstance(value, Owned) or value.loops != out.loops:
        return False
    if not isinstance(value, StateArray) and not _is_local(out, value):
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
    own = other.type
    if other is value:
        return True
    if isinstance(own, Vector | ArrayType):
        return not isinstance(other, Owned) and not any(other is elder for elder in value.elders)
    if isinstance(own, Shape | ColumnList | HostType) or own in (NULL, UNBOUND):
        return False
    # A container may have been given it since. A value with no parts holds only what is older than it.
    return bool(kinds_of(own)) or not any(other is elder for elder in value.elders)


def with_more_in_memory(out: Emitter) -> Retry | None:
    """Have the kernel written again with more of its arrays in memory, unless they all are."""
    facts = [fact for fact in (ARRAYS_CHANGE, GIVEN_ARRAYS_CHANGE) if fact not in out.knowledge.facts]
    return out.relearn(facts[0]) if facts else None


def require_writable(out: Emitter, array: Array) -> None:
    """The user's code is about to change this array."""
    if array.is_writable:
        if not (out.handlers and out.handlers[-1] and out.handlers[-1].is_trusted):
            out.notes |= {CHANGES_IN_PLACE, CHANGES_OBJECTS}
        return
    if retry := with_more_in_memory(out):
        raise retry
    raise out.refuse_change(
        "changing in place an array that other code may see", "changing a `copy()` of it does"
    )
