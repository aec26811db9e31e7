"""Checks the code that a kernel leaves out: handlers, and branches that its rows' types never take.

A row that steps aside runs that code on an executor's thread, with functions that all tasks share. So it must
be proven to change nothing that outlasts the row.
"""

from __future__ import annotations

import types
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from colspark.columns import shapes
from colspark.columns.column import Column
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.model import captures
from colspark.compiler.model.captures import Ref
from colspark.compiler.model.notes import MAY_MUTATE, READS_CONTAINER, SHOWS_SET_ORDER
from colspark.compiler.model.values import Value
from colspark.compiler.python.code_reader import CodeReader
from colspark.compiler.python.control_flow import Run
from colspark.compiler.python.footprint import Doubt, Footprint
from colspark.compiler.python.survey import footprint_of
from colspark.compiler.refusals import Place, Unsupported
from colspark.core.broadcast import Broadcast


class _Verdict(NamedTuple):
    """The part of a footprint that decides whether a kernel can be used."""

    unproven: Doubt | None
    attributes: tuple[str, ...]
    reaches_container: bool
    reaches_array: bool
    reaches_set: bool
    shows_set_order: bool
    may_mutate: bool
    may_write_array: bool

    @staticmethod
    def of(found: Footprint) -> _Verdict:
        reaches = bool(found.containers), found.reaches_array, found.reaches_set, found.shows_set_order
        names = tuple(sorted(found.attributes))
        return _Verdict(found.unproven, names, *reaches, found.may_mutate, found.may_write_array)


@captures.conversion
def _verdict_on(captured: Any, attributes: tuple[str, ...]) -> captures.Pinned:
    found = footprint_of(captured, attributes)
    # The code that names a set is checked for how it uses that.
    found.reaches_set &= not isinstance(captured, set | frozenset)
    return captures.Pinned(_Verdict.of(found))


@dataclass
class LeftOutCode:
    """What has been found of one kernel's left-out code."""

    exists: bool = False
    attributes: set[str] = field(default_factory=set)
    # The captured objects that it names, with where it does.
    named: dict[Ref, Place | None] = field(default_factory=dict)
    may_write_array: bool = False
    reaches_array: bool = False
    # The functions that have been compiled, of which only the rest needs checking.
    inlined: set[types.CodeType] = field(default_factory=set)
    # What compiled code has put in variables, where left-out code would find it.
    held: list[list[Value]] = field(default_factory=list)
    # The user's classes whose instances the kernel meets, in variables or within containers.
    classes: dict[type, None] = field(default_factory=dict)


def left_out(out: Emitter) -> LeftOutCode:
    found: LeftOutCode = out.once(LeftOutCode, LeftOutCode)
    return found


def check_runs(
    out: Emitter,
    code: types.CodeType,
    runs: Iterable[Run],
    home: Ref,
    cells: dict[str, Callable[[], Ref]],
    made: Collection[str],
) -> None:
    """The code has the globals of `home`. `cells` are those of its cells that hold captured objects.

    `made` are its parameters that hold instances which no other row has.
    """
    if not (runs := list(runs)):
        return
    state, reader = left_out(out), CodeReader()

    def named(ref: Ref) -> Any:
        state.named.setdefault(ref, reader.place)
        return ref.object

    reader.read(
        code,
        runs,
        lambda name: named(out.fetch(home, captures.global_name, name)),
        lambda name: named(cells[name]()) if name in cells else None,
        made,
    )
    state.exists = True
    _note(out, _Verdict.of(reader.footprint), None)
    # The sink is written before the kernel's last check, and must know what rows may share.
    _follow(out, [])


def check_held(out: Emitter, refs: Iterable[Ref], classes: Iterable[type]) -> None:
    """The last check, of the captured objects that variables hold, and of the classes of their records."""
    state = left_out(out)
    if state.exists:
        for cls in classes:
            _note(out, _Verdict.of(footprint_of(cls, state.attributes)), None)
        _follow(out, [ref for ref in refs if getattr(ref.object, "__code__", None) not in state.inlined])
    has_arrays = state.reaches_array or any(_holds_arrays(ref.object) for ref in out.knowledge.refs)
    may_mutate = MAY_MUTATE in out.notes or (state.may_write_array and has_arrays)
    if may_mutate and READS_CONTAINER in out.notes:
        raise Unsupported(
            "a function that may change a container that it has captured",
            "one that only reads it, or changes a copy, does",
        )


def _follow(out: Emitter, held: list[Ref]) -> None:
    """One object's code may read an attribute of another, so this goes on until no new name turns up."""
    state, attributes = left_out(out), None
    while attributes != (attributes := tuple(sorted(state.attributes))):
        for ref in [*state.named, *held]:
            place = state.named.get(ref)
            if isinstance(ref.object, Broadcast):
                ref = out.fetch(ref, captures.broadcast_value)
            verdict: _Verdict = out.fetch(ref, _verdict_on, attributes).object.value
            if verdict.reaches_set and place is not None:
                verdict = verdict._replace(shows_set_order=True)
            _note(out, verdict, place)


def _note(out: Emitter, verdict: _Verdict, place: Place | None) -> None:
    if verdict.unproven:
        refusal = Unsupported(verdict.unproven.what, verdict.unproven.remedy)
        if place := verdict.unproven.place or place:
            refusal.claim(place)
        raise refusal
    state = left_out(out)
    state.attributes.update(verdict.attributes)
    state.may_write_array |= verdict.may_write_array
    state.reaches_array |= verdict.reaches_array
    if verdict.reaches_container:
        out.notes.add(READS_CONTAINER)
    if verdict.shows_set_order:
        out.notes.add(SHOWS_SET_ORDER)
    if verdict.may_mutate:
        out.notes.add(MAY_MUTATE)


def _holds_arrays(found: Any) -> bool:
    if isinstance(found, Column):
        return _holds_arrays(found.shape)
    if isinstance(found, shapes.Struct | shapes.List | shapes.Dict | shapes.Union):
        return any(map(_holds_arrays, found.children))
    return isinstance(found, np.ndarray | shapes.Vector | shapes.Array)
