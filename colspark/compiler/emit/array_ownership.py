"""Which arrays a kernel may change in place.

A vector of fixed width is a value, while NumPy's are objects: `a += b` shows through every name for `a`.
Where nothing else can see it, the name just gets a new value. Otherwise the kernel is written again, with the
arrays that it makes in memory; and if that is not enough, with copies of its own of a row's or a state's too.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from colspark.columns.shapes import Shape, Vector
from colspark.compiler.emit.arrays import Array, Elements, item_size, times
from colspark.compiler.emit.column_reads import ColumnList
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.patterns import HostType
from colspark.compiler.emit.sequences import CHANGES_IN_PLACE
from colspark.compiler.ir.graph import Variable
from colspark.compiler.ir.operands import Operand
from colspark.compiler.model.notes import CHANGES_OBJECTS, MAY_MUTATE
from colspark.compiler.model.values import NULL, UNBOUND, ArrayType, Choice, Record, Type, Value, kinds_of
from colspark.compiler.refusals import Unsupported
from colspark_kernels.memory import copy_bytes
from colspark_kernels.undoing import ENTRY_BYTES, undo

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
    return Owned(out, value.type, value.parts)


def leaves(values: Iterable[Value]) -> Iterator[Value]:
    for value in values:
        if isinstance(value, Record | Choice):
            yield from leaves(value.items if isinstance(value, Record) else value.options)
        else:
            yield value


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


def require_writable(out: Emitter, array: Array) -> None:
    """The user's code is about to change this array."""
    if array.is_writable:
        if not (out.handlers and out.handlers[-1] and out.handlers[-1].is_trusted):
            out.notes |= {CHANGES_IN_PLACE, CHANGES_OBJECTS}
        return
    for fact in ARRAYS_CHANGE, GIVEN_ARRAYS_CHANGE:
        if fact not in out.knowledge.facts:
            raise out.relearn(fact)
    # If this is one option of several, its rows step aside, and CPython makes the change.
    out.notes.add(MAY_MUTATE)
    raise Unsupported("changing in place an array that other code may see", "changing a `copy()` of it does")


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


def span(out: Emitter, array: Array) -> tuple[Operand, Operand]:
    """The addresses between which its elements lie."""
    size = item_size(array.dtype)
    low, high = array.address, out.add(array.address, size)
    for length, step in zip(array.lengths, array.steps, strict=True):
        reach = out.op("mul", out.add(length, -1), times(out, step, size))
        low = out.add(low, out.intrinsic("smin", "i64", reach, 0))
        high = out.add(high, out.intrinsic("smax", "i64", reach, 0))
    for length in array.lengths:
        high = out.select(out.compare("eq", length, 0), low, high)
    return low, high
