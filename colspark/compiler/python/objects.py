"""Real Python objects as values: constants, and what functions capture."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from colspark.columns.column import Column
from colspark.columns.encode import encode
from colspark.columns.named_tuples import is_named_tuple
from colspark.columns.types.missing import NA, NAT, Missing
from colspark.compiler.emit.column_reads import ColumnList, ColumnPlace
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.patterns import HostType
from colspark.compiler.model import captures, slots
from colspark.compiler.model.captures import Ref
from colspark.compiler.model.notes import READS_CONTAINER
from colspark.compiler.model.values import (
    INT_MAX,
    INT_MIN,
    CarriedType,
    Record,
    Value,
    assemble,
    boolean,
    integer,
    kinds_of,
    none,
    real,
)
from colspark.compiler.refusals import Unsupported
from colspark.core.row import Row, field_names
from colspark.core.world.export import Opaque

# How a captured object of a class becomes a value, where that is more than a `HostType`. Rules add to this.
CONVERTERS: dict[type, Callable[[Emitter, Ref], Value]] = {}


def from_constant(out: Emitter, constant: Any) -> Value:
    """A value for something that is the same whenever this code is."""
    kind = type(constant)
    if constant is None:
        return none()
    if kind is bool:
        return boolean(constant)
    if kind is int and INT_MIN <= constant <= INT_MAX:
        return integer(constant)
    if kind is float:
        return real(constant)
    if kind in (str, bytes):
        return out.text(constant)
    if kind is tuple:
        return Record([from_constant(out, item) for item in constant])
    if kind is slice:
        return Record(from_constant(out, (constant.start, constant.stop, constant.step)).items, "slice")  # type: ignore[attr-defined]
    return Value(HostType(constant, None), const=constant)


def from_ref(out: Emitter, ref: Ref) -> Value:
    """A value for a captured object."""
    value: Value = out.once(("captured", ref.index), lambda: _convert(out, ref))
    return value


def _convert(out: Emitter, ref: Ref) -> Value:
    found, kind = ref.object, type(ref.object)
    if kind is Opaque:
        raise Unsupported(found.description, "a value that the script itself holds does")
    if (shape := captures.leaf_shape(found)) is not None:
        return captured_leaf(out, ref, shape)
    for missing in NA, NAT:
        if missing.takes(kind):
            return missing_value(missing)
    if kind in CONVERTERS:
        return CONVERTERS[kind](out, ref)
    if kind is int:
        # Too large for a word, so it is known only by its value.
        return from_constant(out, out.fetch(ref, captures.pin).object.value)
    if isinstance(found, tuple) and len(found) <= captures.MAX_RECORD_FIELDS:
        names = out.fetch(ref, _field_names).object.value
        if kind is tuple or (names is not None and (kind is Row or is_named_tuple(kind))):
            items = [from_ref(out, out.fetch(ref, operator.getitem, i)) for i in range(len(found))]
            own = "tuple" if kind is tuple else "row" if kind is Row else "named"
            return Record(items, own, names or (), kind if own == "named" else None)
    if kind in (list, tuple):
        return _captured_list(out, ref, kind.__name__)
    return Value(HostType(found, ref))


def missing_value(shape: Missing) -> Value:
    """`pd.NA` or `pd.NaT`, in the type that reading it from a column gives."""
    return Value(CarriedType(shape, Record(()).type))


def captured_leaf(out: Emitter, ref: Ref, shape: Any) -> Value:
    """A captured object whose parts are arguments of the kernel."""
    out.layout.captured[ref.index] = shape
    kinds = enumerate(kinds_of(shape))
    value = assemble(shape, (out.argument(slots.Captured(ref.index, i), kind) for i, kind in kinds))
    value.ref = ref
    return value


def captured_column(out: Emitter, ref: Ref) -> tuple[ColumnPlace, Any]:
    """Where a kernel finds the column that a conversion has made, and its length."""
    out.notes.add(READS_CONTAINER)
    out.layout.captured[ref.index] = None
    place = ColumnPlace(ref.object.shape, ref.index, ())
    return place, place.length(out)


def as_column(items: list[Any]) -> Column | None:
    """The items as one column, if they all fit one shape."""
    chunks = encode(items)
    return chunks[0] if len(chunks) == 1 and isinstance(chunks[0], Column) else None


@captures.conversion
def _list_column(items: Any, _: None) -> Column | None:
    return as_column(list(items))


def _captured_list(out: Emitter, ref: Ref, kind: str) -> Value:
    column = out.fetch(ref, _list_column)
    if column.object is not None:
        place, length = captured_column(out, column)
        value = Value(ColumnList(place, kind), [0, length])
        value.ref = ref
        return value
    count = out.fetch(ref, captures.length).object.value
    if count > captures.MAX_RECORD_FIELDS:
        raise Unsupported(
            f"a long captured `{kind}` whose items are not of one type",
            f"one of one type does, or of up to {captures.MAX_RECORD_FIELDS} items",
        )
    out.notes.add(READS_CONTAINER)
    return Record([from_ref(out, out.fetch(ref, operator.getitem, i)) for i in range(count)], kind)


@captures.pinned
def _field_names(record: Any) -> tuple[str, ...] | None:
    names = field_names(record) if type(record) is Row else getattr(record, "_fields", None)
    return None if names is None else tuple(names)
