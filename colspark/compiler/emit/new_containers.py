"""Which containers have just been made, and so are in no other row, even where one row gives many."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import TypeVar

from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.model.values import Choice, MadeType, Record, Value, is_mutable

V = TypeVar("V", bound=Value)


@dataclass
class _Known:
    # The containers that have been put nowhere yet, with the loops that were open when each was made.
    unplaced: dict[Value, tuple[object, ...]] = field(default_factory=dict)
    # The sites of containers that have been given an item which something else may hold.
    sharing: set[Hashable] = field(default_factory=set)


def _known(out: Emitter) -> _Known:
    found: _Known = out.once(_Known, _Known)
    return found


def made(out: Emitter, container: V) -> V:
    _known(out).unplaced[container] = out.loops
    return container


def place(out: Emitter, value: Value) -> bool:
    """Note that the value goes into a container or the sink. True if no part of it is anywhere else."""
    known = _known(out)
    parts = value.items if isinstance(value, Record) else value.options if isinstance(value, Choice) else ()
    are_new = [place(out, part) for part in parts]
    if is_mutable(value.type):
        are_new.append(known.unplaced.pop(value, None) == out.loops)
    if isinstance(value.type, MadeType):
        are_new.append(known.sharing.isdisjoint(value.type.item_sites))
    return all(are_new)


def hold(out: Emitter, site: Hashable, item: Value) -> None:
    """Note that the item goes into the container that is made at `site`."""
    if not place(out, item):
        _known(out).sharing.add(site)


def has_own_items(out: Emitter, value: Value) -> bool:
    """For a list that is about to be iterated over and dropped: whether its items are in no other place."""
    return isinstance(value.type, MadeType) and place(out, value)


def renew(out: Emitter, item: Value) -> None:
    """Count an item of a list that `has_own_items` as just made, since the list is about to be dropped."""
    for part in item.items if isinstance(item, Record) else item.options if isinstance(item, Choice) else ():
        renew(out, part)
    made(out, item)
