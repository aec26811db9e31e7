"""Lets a function change its row's or its state's arrays and objects in place, if nothing else holds them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from colspark.columns.shapes import Vector
from colspark.compiler.emit import instances
from colspark.compiler.emit.array_ownership import GIVEN_ARRAYS_CHANGE, Owned, StateArray, new_array
from colspark.compiler.emit.arrays import Elements, array_in
from colspark.compiler.emit.dispatch import call
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.undo_log import UndoLog
from colspark.compiler.model.notes import CHANGES_OBJECTS, COPIES_A_VIEW, KEEPS_SHARED, READS_CONTAINER
from colspark.compiler.model.values import (
    ArrayType,
    Choice,
    ChoiceType,
    HashedType,
    ObjectType,
    Record,
    RecordType,
    SequenceType,
    Type,
    Value,
)
from colspark.compiler.python import members, ownership
from colspark.compiler.refusals import Unsupported


def changeable_row(out: Emitter, row: Value, expands: bool, with_arrays: bool = True) -> Value:
    """The row for a function, with copies of what that changes."""
    copies_arrays = with_arrays and GIVEN_ARRAYS_CHANGE in out.knowledge.facts

    def copied(part: Value) -> Value:
        if not (copies_arrays and _is_array(part.type)) or (array := array_in(part)).is_writable:
            return part
        return new_array(out, array.copy(out)) if getattr(part.type, "is_dense", True) else part

    return _changeable(out, row, copied) if _is_private(out, row, expands) else row


def combine(
    out: Emitter, function: Value, state: Value, row: Value, first: Value | None, expands: bool
) -> Value:
    """Call a sink's function. The state began as `first`, which other rows or a closure may hold too.

    Once the result is stored, call `settled`.
    """
    is_private = first is None or _is_private(out, first, expands)
    log, given = UndoLog.of(out), state

    def lent(part: Value) -> Value:
        if GIVEN_ARRAYS_CHANGE not in out.knowledge.facts or not _is_array(part.type):
            return part
        if isinstance(array := array_in(part), Elements) and array.registers:
            return new_array(out, array)
        log.open(out)
        writable = replace(array, is_writable=True).view(out)
        return StateArray(out, writable.type, writable.parts)

    if is_private:
        given = _changeable(out, state, lent)
    changes = given is not state
    if not changes and is_private and _is_array(state.type) and (first is not None or not expands):
        given = StateArray(out, state.type, state.parts, [row])
    if not expands and READS_CONTAINER not in out.notes:
        given = ownership.hand_over(out, given)
    try:
        result = call(out, function, given, changeable_row(out, row, expands, with_arrays=False))
    finally:
        log.is_open = False
    if expands and not all(_is_private(out, kept, True) for kept in (first, result) if kept):
        out.notes.add(KEEPS_SHARED)
    if changes and not _is_private(out, result, expands):
        raise Unsupported(
            "changing a state in place that may come to share an array or an object",
            "making a new state each time does",
        )
    return result


def settled(out: Emitter) -> None:
    UndoLog.of(out).close(out)


def note_waiting(out: Emitter, value: Value, expands: bool) -> None:
    """Note that the value goes into a backlog, while an earlier step may still hold and change it."""
    if not _is_private(out, value, expands):
        out.notes.add(KEEPS_SHARED)


def check_sharing(out: Emitter) -> None:
    """Refuse a kernel that changes objects and also holds a copy where CPython would hold the original."""
    if {COPIES_A_VIEW, CHANGES_OBJECTS} <= out.notes:
        raise Unsupported(
            "reshaping a slice or a transpose, in code that changes arrays", "reshaping a `copy()` of it does"
        )
    if {KEEPS_SHARED, CHANGES_OBJECTS} <= out.notes:
        raise Unsupported(
            "combining arrays or objects that a `flatMap` may still change", "combining copies of them does"
        )


def _is_array(type: Type | None) -> bool:
    return isinstance(type, Vector | ArrayType)


class _Held(NamedTuple):
    """An array or an object that may change. Two can be one only if they are of the same class."""

    cls: Hashable
    type: Any
    # None if it lies in memory, within something else.
    value: Value | None


def _held(out: Emitter, own: Any, value: Any, within: tuple[Type, ...] = ()) -> Iterator[_Held]:
    if _is_array(own):
        yield _Held(np.ndarray, own, value)
    elif members.is_captured_instance(own):
        yield from [_Held(own.python_class, own, None)] * 2
    elif isinstance(own, ObjectType) and within.count(own) < 2:
        yield _Held(own.cls, own, value)
        for item in instances.fields_of(out, own.cls).items:
            yield from _held(out, item, None, (*within, own))
    elif isinstance(own, RecordType):
        if own.kind == "object" and instances.changes(out, own.python_class):
            yield _Held(own.cls, own, value)
        for i, item in enumerate(own.items):
            yield from _held(out, item, value and value.items[i], within)
    elif isinstance(own, ChoiceType):
        # Only one option is held, so several that have one each count as one.
        options = [list(_held(out, o, value and value.options[i], within)) for i, o in enumerate(own.options)]
        for cls in {held.cls for option in options for held in option}:
            alike = [[held for held in option if held.cls is cls] for option in options]
            every = sorted(
                (held for some in alike for held in some), key=lambda held: _is_writable(held.type)
            )
            is_single = len(every) > 1 and max(map(len, alike)) == 1
            yield from [every[0]._replace(value=None)] if is_single else every
    elif isinstance(own, SequenceType | HashedType) and own not in within:
        yield from 2 * list(_held(out, own.item_type(out), None, (*within, own)))


def _is_writable(type: Any) -> bool:
    return isinstance(type, ObjectType) or getattr(type, "is_writable", False)


def _is_private(out: Emitter, value: Value, expands: bool) -> bool:
    """Whether each array in it, and each object that may change, is in no other place, there or elsewhere."""
    by_class: dict[Hashable, list[_Held]] = defaultdict(list)
    for held in _held(out, value.type, value):
        by_class[held.cls].append(held)
    for alike in by_class.values():
        older = [held for held in alike if not (isinstance(held.value, Owned) and held.value.row is out.row)]
        unknown = [held for held in older if id(held.value) not in out.whole_columns]
        may_be_captured = READS_CONTAINER in out.notes and not all(
            _is_writable(held.type) for held in unknown
        )
        may_repeat = len(alike) > 1 and (unknown or len({id(held.value) for held in alike}) < len(alike))
        if (older and expands) or may_be_captured or may_repeat:
            return False
    return True


def _changeable(out: Emitter, value: Value, of_leaf: Callable[[Value], Value]) -> Value:
    """The value with its instances in memory if their classes change; the same one if nothing differs."""
    if not any(_held(out, value.type, value)):
        return value
    if isinstance(value, Choice):
        has_any = GIVEN_ARRAYS_CHANGE in out.knowledge.facts or any(
            held.cls is not np.ndarray for held in _held(out, value.type, value)
        )
        return out.cases(value, lambda option: _changeable(out, option, of_leaf)) if has_any else value
    if not isinstance(value, Record):
        return of_leaf(value)
    items = [_changeable(out, item, of_leaf) for item in value.items]
    record = value if items == list(value.items) else value.with_items(items)
    is_changed = value.type.kind == "object" and instances.changes(out, value.type.cls)
    return instances.in_memory(out, record) if is_changed else record
