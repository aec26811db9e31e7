"""Which shape a value is stored in, as a column's row or as a state."""

from __future__ import annotations

import operator
from collections.abc import Hashable
from functools import partial
from typing import Any

from colspark.columns import shapes
from colspark.columns.reshape import options_of, unify, unify_all
from colspark.columns.shapes import (
    NONE,
    Shape,
    Vector,
)
from colspark.columns.types.hashed import FACTORIES
from colspark.columns.types.none import ONLY_NONES
from colspark.columns.types.records import MAX_LIST_FIELDS
from colspark.compiler.emit import displays, lengths, sequences, tuples
from colspark.compiler.emit.array_ownership import Owned
from colspark.compiler.emit.arrays import Matrix, array_in
from colspark.compiler.emit.column_reads import ColumnList
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.iteration import for_each
from colspark.compiler.emit.json_text import for_storing
from colspark.compiler.emit.merging import Retry
from colspark.compiler.emit.parsed_json import Parsed
from colspark.compiler.emit.patterns import HostType
from colspark.compiler.model.notes import READS_CONTAINER
from colspark.compiler.model.values import (
    REGISTER_VECTOR_WIDTH,
    ArrayType,
    CarriedType,
    Choice,
    ChoiceType,
    HashedType,
    ObjectType,
    Record,
    RecordType,
    SequenceType,
    Type,
    Value,
    describe,
    leaves_of,
    type_of,
)
from colspark.compiler.python import members
from colspark.compiler.refusals import Unsupported

# The note that every list of a fixed length is a record; the fact that none is, as some others are not.
LISTS_ARE_RECORDS, NO_LIST_RECORDS = "lists are records", "no list is a record"
_HAS_LIST_RECORD = "has a list as a record"


def shape_for(out: Emitter, type: Any, as_records: bool = False) -> Shape:
    """A list of a fixed length is a record if its items differ in their types, or if asked `as_records`."""
    found: Shape | None = None
    if isinstance(type, Shape):
        found = type
    elif isinstance(type, CarriedType | ArrayType):
        found = type.shape
    elif isinstance(type, Parsed) and type.shape(out):
        found = type.shape(out)
    elif isinstance(type, ChoiceType):
        if (found := unify_all(shape_for(out, option, as_records) for option in type.options)) is None:
            displays.want_tables(out, [type])
            _want_plain_lists(out)
    elif isinstance(type, HashedType) or (isinstance(type, RecordType) and type.kind in ("set", "pairs")):
        found = _hashed_shape(out, type)
    elif isinstance(type, RecordType) and (
        type.kind in ("tuple", "named", "row", "dict", "object") or _is_list_record(out, type, as_records)
    ):
        kind: Any = type.kind
        found = shapes.Struct(
            tuple(shape_for(out, item, as_records) for item in type.items),
            kind,
            type.names,
            type.cls,
            type.arrow_types,
        )
    elif isinstance(type, RecordType | SequenceType) and type.kind in ("list", "group", "tuple"):
        items = (
            type.items
            if isinstance(type, RecordType)
            else [t for t in [type.item_type(out)] if t is not None]
        )
        item = unify_all(shape_for(out, item) for item in items) if items else NONE
        if item is None:
            displays.want_tables(out, items)
            _want_plain_lists(out)
        # A list of NONE is the shape of empty lists.
        if item is not None and not (items and item == NONE):
            is_tuple = type.kind == "tuple"
            found = shapes.VariableTuple(item) if is_tuple else shapes.List(item, type.kind)  # type: ignore[arg-type]
    if found is None:
        raise Unsupported(
            f"{describe(type)} as a result",
            "numbers, text, dates, arrays, and tuples, lists, sets and dicts of those do",
        )
    return found


def _is_list_record(out: Emitter, type: RecordType, as_records: bool) -> bool:
    if type.kind != "list" or not 0 < len(type.items) <= MAX_LIST_FIELDS:
        return False
    if as_records or LISTS_ARE_RECORDS in out.notes:
        return True
    kinds = {
        frozenset(o.outline for o in options_of(shape_for(out, item)) if o != NONE) for item in type.items
    }
    if NO_LIST_RECORDS in out.knowledge.facts or len(kinds - {frozenset()}) < 2:
        return False
    out.notes.add(_HAS_LIST_RECORD)
    return True


def _want_plain_lists(out: Emitter) -> None:
    """Some results fit no one shape. They may, if all their lists are taken for sequences."""
    if _HAS_LIST_RECORD in out.notes:
        raise out.relearn(NO_LIST_RECORDS)


def _hashed_shape(out: Emitter, type: HashedType | RecordType) -> Shape | None:
    if isinstance(type, HashedType):
        item, factory = type.item_type(out), type.factory
    else:
        if len(type.items) != 1:
            # Its items may repeat.
            displays.want_tables(out, [type])
        item, factory = type.items[0], None
    shape = NONE if item is None else ONLY_NONES if item == NONE else shape_for(out, item)
    if not issubclass(type.python_class, dict):
        return shapes.Set(shape, type.python_class)
    return shapes.Dict(shape, type.python_class, factory) if factory in FACTORIES else None


def settle(out: Emitter, name: Hashable, type: Type, least: Shape | None = None) -> Shape:
    """The shape of what `name` stands for, such as "state". It widens to hold `least` and each `type`."""
    own = shape_for(out, type, as_records=name == "state")
    known: Any = out.knowledge.types.setdefault(name, least or own)
    wider = unify(known, own)
    settled = out.once(("settled", name), list)
    settled.append(type)
    if wider is None:
        displays.want_tables(out, settled)
        _want_plain_lists(out)
        if name == "state" and known.python_class is own.python_class is list:
            raise Unsupported(
                "a `list` that is kept from row to row and may change its length or its types",
                "one that keeps them does, and `groupByKey`",
            )
        raise Unsupported(
            f"a result that is sometimes {describe(known)} and sometimes {describe(type)}",
            "one of one type, or `None`, does",
        )
    if wider != known:
        out.knowledge.types[name] = wider
        raise Retry
    return wider


def as_state(out: Emitter, name: Hashable, value: Value, least: Shape | None) -> Value:
    """The value in the type of a state that lasts from row to row."""
    known: Any = out.knowledge.types.get(name, least)
    value = _with_known_lengths(out, for_storing(out, with_records(out, value)), known)
    shape = settle(out, name, value.type, least)
    return tuples.converted(out, _with_plain_arrays(out, value, shape), type_of(shape))


def _with_known_lengths(out: Emitter, value: Value, known: Shape | None) -> Value:
    """The value with a record for each list that is one in the state."""
    if not isinstance(known, shapes.Struct):
        return value
    count = len(known.items)
    if known.kind == "list" and _may_be_record(out, value, count):
        out.step_aside_if(out.compare("ne", value.type.length(out, value), count))
        return Record([value.type.item(out, value, i) for i in range(count)], "list")
    if not isinstance(value, Record) or len(value.items) != count:
        return value
    items = list(map(partial(_with_known_lengths, out), value.items, known.items))
    return value if all(map(operator.is_, items, value.items)) else value.with_items(items)


def _with_plain_arrays(out: Emitter, value: Value, shape: Shape) -> Value:
    """The value with each array in the type that its place in the shape has."""
    if not any(isinstance(leaf, Vector | ArrayType) for leaf in leaves_of(value.type)):
        return value
    if isinstance(value, Choice):
        return out.cases(value, lambda option: _with_plain_arrays(out, option, shape))
    own = shape_for(out, value.type, as_records=True)
    shape = next(option for option in options_of(shape) if unify(option, own) == option)
    if isinstance(value, Record):
        return value.with_items(list(map(partial(_with_plain_arrays, out), value.items, shape.children)))
    if value.type == type_of(shape):
        return value
    array = array_in(value)
    if isinstance(array, Matrix) or not isinstance(shape, Vector) or shape.width > REGISTER_VECTOR_WIDTH:
        parts = [array.dense(out).address, *(() if isinstance(shape, Vector) else array.lengths)]
    else:
        parts = [array.at(out, i) for i in range(shape.width)]
    return Owned(out, type_of(shape), parts) if type(value) is Owned else Value(type_of(shape), parts)


def _may_be_record(out: Emitter, value: Value, count: int) -> bool:
    """Whether it is a list that has come as it is from a column, or that the code gives this many items."""
    if not isinstance(value.type, SequenceType) or value.type.kind != "list":
        return False
    return isinstance(value.type, ColumnList) or lengths.expected_or_sampled(out, value) == count


def with_records(out: Emitter, value: Value) -> Value:
    """The value with each instance in it as a record, which columns and states can hold."""
    if not _has_addressed_instance(out, value.type):
        return value
    if isinstance(value, Choice):
        return out.cases(value, lambda option: with_records(out, option))
    if isinstance(value, Record):
        return value.with_items([with_records(out, item) for item in value.items])
    if isinstance(value.type, SequenceType):
        items = sequences.new_list(out, kind=value.type.kind)
        for_each(out, value, lambda item: items.type.append(out, items, with_records(out, item)))
        return items
    if isinstance(value.type, HostType):
        out.notes.add(READS_CONTAINER)
    fields = members.own_attributes(out, value)
    return with_records(out, Record(list(fields.values()), "object", tuple(fields), members.class_of(value)))


def _has_addressed_instance(out: Emitter, type: Type | None) -> bool:
    return any(
        _has_addressed_instance(out, leaf.item_type(out))
        if isinstance(leaf, sequences.ScratchList)
        else isinstance(leaf, ObjectType) or members.is_captured_instance(leaf)
        for leaf in leaves_of(type)
    )
