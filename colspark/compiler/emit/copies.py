"""Copies in scratch memory of containers that lie in columns, for a kernel to change or search."""

from __future__ import annotations

from collections.abc import Callable, Hashable

from colspark.columns.shapes import Vector
from colspark.compiler.emit import displays, instances, sequences
from colspark.compiler.emit.array_ownership import ARRAYS_CHANGE, new_array
from colspark.compiler.emit.arrays import array_in
from colspark.compiler.emit.column_reads import ColumnHashed, ColumnList, ColumnPlace, copied_fact
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.hashed import HashTable, items_in, new_hashed
from colspark.compiler.emit.iteration import for_each
from colspark.compiler.model.values import ArrayType, Choice, Record, Value, leaves_of

# Whether to copy the container whose items lie in this column.
Wanted = Callable[[ColumnPlace], bool]
# The site of the input row. The site of one of its parts is (the parent's site, the part's index).
ROW = "row"


def own_row(out: Emitter, row: Value, is_whole: bool = False) -> Value:
    """An input row, with a copy of each container that the code has turned out to need as its own."""
    facts = out.knowledge.facts
    return _copied(out, row, ROW, lambda place: is_whole or copied_fact(place.path) in facts)


def changes_rows(out: Emitter) -> bool:
    """Whether the code so far may change a container that came in with a row."""
    changed = {site for site, changes in out.accesses if changes}
    return any(
        out.container_site(site) in changed for site in out.once("copied sites", list) if _is_of_row(site)
    )


def _is_of_row(site: Hashable) -> bool:
    return site == ROW or (isinstance(site, tuple) and _is_of_row(site[0]))


def deep_copy(out: Emitter, value: Value, site: Hashable = None) -> Value:
    """For a value whose containers all lie in columns or registers, and are all different objects."""
    return _copied(out, value, site or out.site(), lambda _: True, copies_records=True)


def _copied(
    out: Emitter, value: Value, site: Hashable, wanted: Wanted, copies_records: bool = False
) -> Value:
    def inner(item: Value, place: Hashable) -> Value:
        return _copied(out, item, (site, place), wanted, copies_records)

    own = value.type
    out.once("copied sites", list).append(site)
    if isinstance(value, Choice):
        if not any(isinstance(t, ColumnList | ColumnHashed) and wanted(t.place) for t in leaves_of(own)):
            return value
        return out.cases(value, lambda option: inner(option, own.options.index(option.type)))
    if isinstance(value, Record):
        items = [inner(item, i) for i, item in enumerate(value.items)]
        changes = sequences.LISTS_CHANGE if copies_records else sequences.LIST_RECORDS_CHANGE
        if own.kind == "list" and changes in out.knowledge.facts:
            result = sequences.new_list(out, len(items), "list", site)
            for item in items:
                result.type.append(out, result, item)
            return result
        record = value if items == list(value.items) else value.with_items(items)
        if own.kind == "object" and copies_records and instances.changes(out, own.cls):
            return instances.in_memory(out, record)
        return displays.record_or_table(out, record, site) if own.kind == "dict" else record
    if isinstance(own, Vector | ArrayType) and copies_records and ARRAYS_CHANGE in out.knowledge.facts:
        return new_array(out, array_in(value).copy(out))
    if not isinstance(own, ColumnList | ColumnHashed) or not wanted(own.place):
        return value
    length = own.length(out, value)
    if isinstance(own, ColumnList):
        result = sequences.new_list(out, length, own.kind, site)
        for_each(out, value, lambda item: result.type.append(out, result, inner(item, 0)))
        return result
    table = HashTable(out, new_hashed(out, own.cls, own.factory, length, site))

    def enter(item: Value) -> None:
        if isinstance(item, Record) and table.type.is_dict:
            table.put(item.items[0], inner(item.items[1], 0))
        else:
            table.add(item)

    for_each(out, items_in(out, value), enter)
    return table.value
