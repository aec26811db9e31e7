"""Lists in a fold's state that keep their length, as vectors do that are added up item by item.

Such a list is kept as a record. Its length is a guess, and a row that would give it another steps aside.
"""

from __future__ import annotations

from contextlib import suppress

from colspark.columns.reshape import unify
from colspark.compiler.emit import lengths
from colspark.compiler.emit.dispatch import call
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.merging import Retry
from colspark.compiler.emit.patterns import record, sequence
from colspark.compiler.ir.builder import Diverged
from colspark.compiler.model.values import Record, Value
from colspark.compiler.refusals import Unsupported
from colspark.compiler.stage.storing import shape_for

_LENGTHS_CHANGE = "the state's lists change their lengths"


def try_as_records(out: Emitter, function: Value, first: Value, row: Value) -> None:
    """Start again with records in the state, if `function` gives the lists in `first` fixed lengths."""
    if "state" in out.knowledge.types or _LENGTHS_CHANGE in out.knowledge.facts or not _has_list(first):
        return
    if sequence("list")(first) and record("list")(result := call(out, function, first, row)):
        out.knowledge.types["state"] = shape_for(out, result.type, as_records=True)
        raise Retry
    with suppress(Unsupported, Diverged):
        before = _as_expected(out, first)
        after = before if _has_list(before) else _as_expected(out, call(out, function, before, row))
        shape = unify(*(shape_for(out, value.type, as_records=True) for value in (before, after)))
        if shape is not None and not _has_list(after):
            out.knowledge.types["state"] = shape
            raise Retry
    raise out.learn(_LENGTHS_CHANGE)


def _has_list(value: Value) -> bool:
    return any(map(_has_list, value.items)) if isinstance(value, Record) else bool(sequence("list")(value))


def _as_expected(out: Emitter, value: Value) -> Value:
    """With a record for each list whose length can be guessed. Nothing is checked, so it only shows types."""
    if isinstance(value, Record):
        return value.with_items([_as_expected(out, item) for item in value.items])
    if not sequence("list")(value) or (count := lengths.expected_or_sampled(out, value)) is None:
        return value
    return Record([value.type.item(out, value, i) for i in range(count)], "list")
