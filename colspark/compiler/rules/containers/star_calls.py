"""`*` of a container of containers, as in `zip(*pairs)`, `chain(*lists)` and `set.union(*sets)`."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

from colspark.compiler.emit import sequences
from colspark.compiler.emit.dispatch import call_method
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.iteration import FewItems, for_each, gather
from colspark.compiler.emit.patterns import ANY, HostType
from colspark.compiler.emit.rule_table import Priority, rule
from colspark.compiler.model.values import Record, RecordType, Value, none, options_of
from colspark.compiler.python.attributes import Bound
from colspark.compiler.python.functions import inline
from colspark.compiler.python.objects import from_constant
from colspark.compiler.rules.containers.sets import is_set

_COMBINING = ("union", "intersection", "difference")


@rule("* in a call", ANY, ANY, priority=Priority.SPECIAL)
def _call_with_containers(out: Emitter, callee: Value, source: Value, /) -> Any:
    if isinstance(source, Record):
        return NotImplemented
    if isinstance(callee, Bound) and is_set(callee.receiver):
        return _method_of_set(out, callee.receiver, callee.name, source)
    target = callee.type.object if isinstance(callee.type, HostType) else None
    if target is itertools.chain:
        return call_method(out, callee, "from_iterable", gather(out, source))
    if target is zip:
        return _transposed(out, gather(out, source))
    if any(target is getattr(cls, name) for cls in (set, frozenset) for name in _COMBINING):
        return inline(out, _combined, callee, gather(out, source))
    return NotImplemented


def _method_of_set(out: Emitter, receiver: Value, name: str, source: Value) -> Any:
    if name == "update":
        for_each(out, gather(out, source), lambda other: call_method(out, receiver, name, other))
        return none()
    if name not in _COMBINING:
        return NotImplemented
    method = from_constant(out, getattr(receiver.type.python_class, name))
    return inline(out, _combined_with, method, receiver, gather(out, source))


def _combined(method: Any, sets: list[Any]) -> Any:
    return _combined_with(method, sets[0], sets[1:])


def _combined_with(method: Any, first: Any, others: list[Any]) -> Any:
    result = method(first)
    for other in others:
        result = method(result, other)
    return result


def _transposed(out: Emitter, rows: Value) -> Any:
    row = rows.type.item_type(out)
    if not isinstance(row, RecordType) and all(
        getattr(own, "kind", "") in ("list", "tuple") for own in options_of(row)
    ):
        return inline(out, _columns, rows)
    if row is not None and not (
        isinstance(row, RecordType) and row.kind in ("tuple", "named", "row", "list")
    ):
        return NotImplemented
    # Without rows there are no columns either.
    out.step_aside_if(out.compare("eq", rows.type.length(out, rows), 0))
    if row is None:
        raise out.step_aside()
    columns = [sequences.new_list(out, rows.type.length(out, rows), "tuple") for _ in row.items]

    def deal(record: Any) -> None:
        for column, field in zip(columns, record.items, strict=True):
            column.type.append(out, column, field)

    for_each(out, rows, deal)
    return FewItems(out, Record(columns))


def _columns(rows: list[Any]) -> Iterator[tuple[Any, ...]]:
    place = 0
    while rows and all(place < len(row) for row in rows):
        yield tuple([row[place] for row in rows])
        place += 1
