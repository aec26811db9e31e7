"""Lets a function change the arrays of its row or its state, where nothing else could see that."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from colspark.columns.shapes import Vector
from colspark.compiler.emit.array_ownership import (
    GIVEN_ARRAYS_CHANGE,
    Owned,
    State,
    UndoLog,
    leaves,
    new_array,
)
from colspark.compiler.emit.arrays import Elements, array_in
from colspark.compiler.emit.dispatch import call
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.model.notes import CHANGES_OBJECTS, COPIES_A_VIEW, KEEPS_SHARED, READS_CONTAINER
from colspark.compiler.model.values import ArrayType, Choice, Record, SequenceType, Type, Value, leaves_of
from colspark.compiler.refusals import Unsupported


def own_row(out: Emitter, row: Value, expands: bool) -> Value:
    """The row for a `map`, with copies of what that changes."""
    if GIVEN_ARRAYS_CHANGE not in out.knowledge.facts or not _is_private(out, row, expands):
        return row

    def copied(leaf: Value) -> Value:
        if not _is_array(leaf.type) or (array := array_in(leaf)).is_writable:
            return leaf
        return new_array(out, array.copy(out)) if getattr(leaf.type, "is_dense", True) else leaf

    return _with_leaves(out, row, copied)


def combine(
    out: Emitter, function: Value, state: Value, row: Value, first: Value | None, expands: bool
) -> Value:
    """Call a sink's function. The state began as `first`, which other rows or a closure may hold too.

    Once the result is stored, call `settled`.
    """
    is_private = first is None or _is_private(out, first, expands)
    changes = is_private and GIVEN_ARRAYS_CHANGE in out.knowledge.facts
    log = UndoLog.of(out)

    def lent(leaf: Value) -> Value:
        if not _is_array(leaf.type):
            return leaf
        if isinstance(array := array_in(leaf), Elements) and array.registers:
            return new_array(out, array)
        log.open(out)
        writable = replace(array, is_writable=True).view(out)
        return State(out, writable.type, writable.parts)

    if changes:
        state = _with_leaves(out, state, lent)
    elif is_private and _is_array(state.type) and (first is not None or not expands):
        state = State(out, state.type, state.parts, [row])
    try:
        result = call(out, function, state, row)
    finally:
        log.is_open = False
    if expands and not all(_is_private(out, kept, True) for kept in (first, result) if kept):
        out.notes.add(KEEPS_SHARED)
    if changes and not _is_private(out, result, expands):
        raise Unsupported(
            "changing a state in place that may come to share an array", "making a new state each time does"
        )
    return result


def settled(out: Emitter) -> None:
    UndoLog.of(out).close(out)


def check_sharing(out: Emitter) -> None:
    """Where a kernel has copies, CPython's objects would go on to show what is changed."""
    if {COPIES_A_VIEW, CHANGES_OBJECTS} <= out.notes:
        raise Unsupported(
            "reshaping a slice or a transpose, in code that changes arrays", "reshaping a `copy()` of it does"
        )
    if {KEEPS_SHARED, CHANGES_OBJECTS} <= out.notes:
        raise Unsupported(
            "combining arrays or objects that a `flatMap` may still change", "combining copies of them does"
        )


def holds_arrays(out: Emitter, value: Value) -> bool:
    return any(_may_hold_array(out, leaf) for leaf in leaves_of(value.type))


def _is_array(type: Type | None) -> bool:
    return isinstance(type, Vector | ArrayType)


def _may_hold_array(out: Emitter, type: Type | None) -> bool:
    if isinstance(type, SequenceType):
        return any(_may_hold_array(out, leaf) for leaf in leaves_of(type.item_type(out)))
    return _is_array(type)


def _is_private(out: Emitter, value: Value, expands: bool) -> bool:
    """Whether each array in it is in no other place, there or elsewhere."""
    held = [leaf for leaf in leaves([value]) if _may_hold_array(out, leaf.type)]
    older = [leaf for leaf in held if not (isinstance(leaf, Owned) and leaf.row is out.row)]
    if len(set(held)) < len(held) or (older and expands):
        return False
    unknown = [leaf for leaf in older if id(leaf) not in out.whole_columns]
    if READS_CONTAINER in out.notes and not all(getattr(leaf.type, "is_writable", False) for leaf in unknown):
        return False
    return len(held) == 1 or not unknown


def _with_leaves(out: Emitter, value: Value, change: Callable[[Value], Value]) -> Value:
    if not any(map(_is_array, leaves_of(value.type))):
        return value
    if isinstance(value, Record):
        return value.with_items([_with_leaves(out, item, change) for item in value.items])
    if isinstance(value, Choice):
        return out.cases(value, lambda option: _with_leaves(out, option, change))
    return change(value)
