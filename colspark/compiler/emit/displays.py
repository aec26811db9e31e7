"""Displays such as `{"a": x}` and `{1, 2}` stay in registers, until the code needs them as hash tables."""

from __future__ import annotations

from collections.abc import Hashable, Iterable

from colspark.compiler.emit import new_containers
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.hashed import HashTable, new_hashed
from colspark.compiler.emit.iteration import NO_DISPLAYS
from colspark.compiler.model.values import ChoiceType, Record, RecordType, Type, Value


def _origins(out: Emitter) -> dict[Value, Hashable]:
    """Each dict with constant keys that has been made, with the fact that would make it a table."""
    origins: dict[Value, Hashable] = out.once("dict origins", dict)
    return origins


def dict_of_pairs(out: Emitter, pairs: Iterable[tuple[Value, Value]], site: Hashable = None) -> Value:
    result = new_hashed(out, dict, site=site)
    for key, value in pairs:
        HashTable(out, result).put(key, value)
    return result


def record_or_table(out: Emitter, record: Record, site: Hashable = None) -> Value:
    """A new dict with constant keys: the record itself, unless its keys have turned out to vary."""
    site = site or out.site()
    fact = site, "keys vary"
    if fact in out.knowledge.facts:
        return dict_of_pairs(out, zip(map(out.text, record.type.names), record.items, strict=True), site)
    _origins(out)[record] = fact
    return new_containers.made(out, record)


def forget(out: Emitter, record: Value) -> None:
    """Nothing holds this dict any more, so it is not the one that later code wants as a table."""
    _origins(out).pop(record, None)


def want_table(out: Emitter, record: Value) -> None:
    """Start again with a table in place of this dict or set, unless the kernel did not make it."""
    if record in _origins(out):
        raise out.relearn(_origins(out)[record])
    want_tables(out, [record.type])


def want_tables(out: Emitter, types: Iterable[Type]) -> None:
    """As `want_table`, for every dict or set that may have one of these types, or be a part of one."""
    facts: set[Hashable] = set()
    pending = list(types)
    while pending:
        type = pending.pop()
        if isinstance(type, ChoiceType):
            pending += type.options
        elif isinstance(type, RecordType) and type.kind == "dict":
            facts |= {fact for made, fact in _origins(out).items() if made.type.names == type.names}
        elif isinstance(type, RecordType):
            facts |= {NO_DISPLAYS} if type.kind in ("set", "pairs") else set()
            pending += type.items
    if not facts <= out.knowledge.facts:
        raise out.relearn(*facts)
