"""Assigning to an item of a record, as in `row["total"] = x` or `totals[0] += x`.

A record is a few registers, so the assignment gives the variable a new one. That is what CPython does only if
nothing else can see the old one: it must be new or handed over, and have been used for nothing but its items.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from typing import TYPE_CHECKING

from colspark.compiler.emit import displays
from colspark.compiler.emit.sequences import FixedList
from colspark.compiler.model.notes import ASSIGNS_FIELDS
from colspark.compiler.model.values import Record, Type, Value
from colspark.compiler.refusals import Unsupported

if TYPE_CHECKING:
    from colspark.compiler.emit.emitter import Emitter
    from colspark.compiler.python.control_flow import Run

_LISTS_ARE_SHARED = "a list that is changed has other holders"
_SHARED = "assigning to an item of a `dict` or `list` that something else may hold"
_REMEDY = "assigning to a copy, before anything else is done with that, does"


class New(Record):
    """A record that nothing else holds, as of the place where it was made."""

    __slots__ = ("is_argument", "path")

    def __init__(self, out: Emitter, record: Record, is_argument: bool = False) -> None:
        super().__init__(record.items, record.type.kind, record.type.names)
        # Where it was made. None for an argument that its maker is sure to do nothing with but pass on.
        self.path: Hashable = out.path
        self.is_argument = is_argument


def hand_over(out: Emitter, value: Value) -> Value:
    """An argument for the function that is called next, which the caller will not look at again."""
    kinds = ("dict",) if _LISTS_ARE_SHARED in out.knowledge.facts else ("dict", "list")
    if isinstance(value, Record) and value.type.kind in kinds:
        return New(out, value, True)
    return value


def as_new(out: Emitter, value: Value, after: Hashable) -> Value:
    """A list that the instruction before has made, if its items' types are worth keeping apart."""
    if not isinstance(value, FixedList) or _LISTS_ARE_SHARED in out.knowledge.facts:
        return value
    if value.site[0] != after or len(set(value.type.items)) < 2:  # type: ignore[index]
        return value
    new = New(out, value)
    new.path = after
    return new


class Borrowed(Record):
    """A record as one `load` of a variable gave it. It counts as shared until it is given back."""

    __slots__ = ("name",)

    def __init__(self, record: Record, name: str) -> None:
        super().__init__(record.items, record.type.kind, record.type.names)
        self.name = name


class Ownership:
    """Which of one call's variables have their record to themselves."""

    def __init__(self, out: Emitter, arguments: dict[str, Value]) -> None:
        self._out = out
        self.names = {
            name
            for name, value in arguments.items()
            if isinstance(value, New) and value.is_argument and value.path in (out.path, None)
        }
        # For each variable, the values that may have shared its record, with the loops in which they did.
        self._shared: dict[str, dict[Value | None, set[int]]] = defaultdict(dict)
        self._changed_in: dict[str, set[int]] = defaultdict(set)
        self._changed_types: dict[str, list[Type]] = defaultdict(list)
        for name in arguments.keys() - self.names:
            self._share(name, ())

    def _share(self, name: str, loops: tuple[int, ...]) -> None:
        self._shared[name].setdefault(None, set()).update(loops)

    def load(self, name: str, value: Value, loops: tuple[int, ...]) -> Value:
        if name not in self.names or not isinstance(value, Record):
            self._share(name, loops)
            return value
        borrowed = Borrowed(value, name)
        self._shared[name][borrowed] = set(loops)
        return borrowed

    def store(self, name: str, value: Value, after: Hashable, run: Run) -> None:
        """`after` is the place of the instruction before."""
        loops = run.loops
        if isinstance(value, Borrowed):
            self._share(value.name, loops)
        if isinstance(value, New) and value.path == after:
            self.names.add(name)
            if run.offset == 0 and not loops:
                # Every path comes through here, so the variable's earlier values no longer matter.
                self._shared[name].clear()
        else:
            self._share(name, loops)

    def give_back(self, value: Value) -> None:
        """The reading has been used in a way that keeps no hold of the record."""
        if isinstance(value, Borrowed):
            self._shared[value.name].pop(value, None)

    def can_change(self, value: Value) -> bool:
        return isinstance(value, Borrowed) and value.name in self.names

    def change(self, value: Borrowed, loops: tuple[int, ...]) -> None:
        self.give_back(value)
        self._changed_types[value.name].append(value.type)
        self._out.notes.add(ASSIGNS_FIELDS)
        if self._shared[value.name]:
            raise self._refusal(value.name)
        self._changed_in[value.name].update(loops)

    def check_loops(self) -> None:
        """In a loop, sharing that is written after a change happens before it too."""
        for name, loops in self._changed_in.items():
            if any(loops & others for others in self._shared[name].values()):
                raise self._refusal(name)

    def _refusal(self, name: str) -> Unsupported:
        """Unless the kernel can start again with the dict in memory, where all who hold it see the change."""
        displays.want_tables(self._out, self._changed_types[name])
        if any(getattr(own, "kind", None) == "list" for own in self._changed_types[name]):
            raise self._out.relearn(_LISTS_ARE_SHARED)
        return Unsupported(_SHARED, _REMEDY)
