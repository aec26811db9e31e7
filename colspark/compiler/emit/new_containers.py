"""Which containers have just been made, and so are in no other row, even where one row gives many."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import TypeVar

from colspark.columns.shapes import Vector
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.model.values import (
    ArrayType,
    Choice,
    MadeType,
    ObjectType,
    Record,
    Value,
    is_mutable,
    outline,
)

V = TypeVar("V", bound=Value)


@dataclass
class _Known:
    # The containers that have been put nowhere yet, with the loops that were open when each was made.
    unplaced: dict[Value, tuple[object, ...]] = field(default_factory=dict)
    # Those, and the ones that have been put somewhere since. No two are the same container.
    ever_made: set[Value] = field(default_factory=set)
    # The sites of containers that have been given an item which something else may hold.
    sharing: set[Hashable] = field(default_factory=set)


def _known(out: Emitter) -> _Known:
    found: _Known = out.once(_Known, _Known)
    return found


def made(out: Emitter, container: V) -> V:
    _known(out).unplaced[container] = out.loops
    _known(out).ever_made.add(container)
    return container


def _parts(value: Value) -> Iterable[Value]:
    return value.items if isinstance(value, Record) else value.options if isinstance(value, Choice) else ()


def place(out: Emitter, value: Value) -> bool:
    """Note that the value goes into a container or the sink. True if no part of it is anywhere else."""
    known = _known(out)
    are_new = [place(out, part) for part in _parts(value)]
    if is_mutable(value.type):
        are_new.append(known.unplaced.pop(value, None) == out.loops)
    if isinstance(value.type, MadeType):
        are_new.append(known.sharing.isdisjoint(value.type.item_sites))
    return all(are_new)


def hold(out: Emitter, site: Hashable, item: Value) -> None:
    """Note that the item goes into the container that is made at `site`."""
    if not place(out, item):
        _known(out).sharing.add(site)


def note_read_later(out: Emitter, values: Iterable[Value]) -> None:
    """Note what a generator may read when it resumes, by when a later step may have changed its outputs."""
    unplaced = _known(out).unplaced
    for value in values:
        note_read_later(out, _parts(value))
        for container in [each for each in unplaced if _may_show(out, value, each)]:
            del unplaced[container]


def _may_show(out: Emitter, value: Value, container: Value) -> bool:
    """Whether the value may be the container, a view of it, or an instance that was given it."""
    own, other = value.type, container.type
    if value is container or isinstance(own, ObjectType):
        return True
    if not is_mutable(own) or value in _known(out).ever_made:
        return False
    if isinstance(own, MadeType) and isinstance(other, MadeType):
        return out.container_site(own.site) == out.container_site(other.site)
    if isinstance(own, Vector | ArrayType):
        # A new array knows what was there before it.
        is_older = any(value is elder for elder in getattr(container, "elders", ()))
        return isinstance(other, Vector | ArrayType) and not is_older
    # Branches that meet give a value that stands for either.
    return outline(own) == outline(other)


def has_own_items(out: Emitter, value: Value) -> bool:
    """For a list that is about to be iterated over and dropped: whether its items are in no other place."""
    return isinstance(value.type, MadeType) and place(out, value)


def renew(out: Emitter, item: Value) -> None:
    """Count an item of a list that `has_own_items` as just made, since the list is about to be dropped."""
    for part in _parts(item):
        renew(out, part)
    made(out, item)
