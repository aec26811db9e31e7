"""Small captured dicts whose values fit no column, such as patterns by their names. Each is a record."""

from __future__ import annotations

import operator
from typing import Any

from colspark.columns.shapes import STR
from colspark.compiler.emit.dispatch import apply, call_method
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.patterns import WHOLE, host
from colspark.compiler.emit.rule_table import Priority, method, rule
from colspark.compiler.model import captures
from colspark.compiler.model.notes import READS_CONTAINER
from colspark.compiler.model.values import UNKNOWN, Record, Value
from colspark.compiler.python import objects


@captures.pinned
def _names(mapping: dict[Any, Any]) -> tuple[str, ...] | None:
    if not 0 < len(mapping) <= captures.MAX_RECORD_FIELDS or any(type(key) is not str for key in mapping):
        return None
    return tuple(mapping) if objects.as_column(list(mapping.values())) is None else None


def _as_record(out: Emitter, mapping: Value) -> Record | None:
    ref = mapping.type.ref
    if ref is None or (names := out.fetch(ref, _names).object.value) is None:
        return None
    out.notes.add(READS_CONTAINER)
    values = [objects.from_ref(out, out.fetch(ref, operator.getitem, name)) for name in names]
    return Record(values, "dict", names)


def _define_view(name: str) -> None:
    @method(name, host(dict), priority=Priority.SPECIAL)
    def view(out: Emitter, mapping: Value, /) -> Any:
        record = _as_record(out, mapping)
        return call_method(out, record, name) if record else NotImplemented


_define_view("items")
_define_view("values")


@rule(operator.getitem, host(dict), STR, priority=Priority.SPECIAL)
def _item(out: Emitter, mapping: Value, key: Value, /) -> Any:
    record = _as_record(out, mapping) if key.const is UNKNOWN else None
    return apply(out, operator.getitem, record, key) if record else NotImplemented


@method("get", host(dict), STR, WHOLE, priority=Priority.SPECIAL)
def _get(out: Emitter, mapping: Value, key: Value, default: Value | None = None, /) -> Any:
    record = _as_record(out, mapping) if key.const is UNKNOWN else None
    return call_method(out, record, "get", key, *filter(None, [default])) if record else NotImplemented
