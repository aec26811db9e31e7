"""Containers that outlast a row, such as the running totals of a function of a partition.

They are in the sink's memory, with copies of the strings in them. So the scratch memory of each row, and its
batch, can be let go while they stay.
"""

from __future__ import annotations

from collections.abc import Iterable

from colspark.columns.shapes import Binary, NumpyScalar, Scalar
from colspark.compiler.emit.column_reads import ColumnHashed, ColumnList, own_row_part
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.ir.operands import Operand
from colspark.compiler.model.frame import Request
from colspark.compiler.model.slots import INPUT
from colspark.compiler.model.values import Choice, MadeType, Record, Type, Value, kinds_of, leaves_of
from colspark_kernels.memory import copy_bytes

# Learned, and noted, when a function of a partition needs all the batches that it has read, and all its
# scratch memory, to stay. Nothing then has to be copied.
HOLDS_ROWS = "holds rows"


def lasts(out: Emitter, own: MadeType) -> bool:
    return (own.site, "lasts") in out.knowledge.facts and HOLDS_ROWS not in out.knowledge.facts


def allocate(out: Emitter, own: MadeType, size: Operand) -> Operand:
    """Memory for a container of this type."""
    out.once("containers made", dict)[own] = None
    return out.allocate(size, Request.KEEP if lasts(out, own) else Request.SCRATCH)


def allocate_plain(out: Emitter, size: Operand) -> Operand:
    """Memory that will point to no other. If it is made once for a partition, it outlasts the rows."""
    is_once = out.streams_input and not out.loops and HOLDS_ROWS not in out.knowledge.facts
    return out.allocate(size, Request.KEEP if is_once else Request.SCRATCH)


def make_last(out: Emitter, types: Iterable[Type]) -> None:
    """Start again with the containers among these types as lasting ones, unless they are."""
    facts = {(own.site, "lasts") for type in types for own in leaves_of(type) if isinstance(own, MadeType)}
    if HOLDS_ROWS not in out.knowledge.facts and not facts <= out.knowledge.facts:
        raise out.learn(*facts)


def containers_made(out: Emitter) -> list[Type]:
    return list(out.once("containers made", dict))


def is_self_contained(out: Emitter, leaf: Type) -> bool:
    """Whether a value of this type points into neither a batch nor scratch memory."""
    is_captured = isinstance(leaf, ColumnList | ColumnHashed) and leaf.place.root != INPUT
    is_lasting = isinstance(leaf, MadeType) and lasts(out, leaf)
    return not kinds_of(leaf) or isinstance(leaf, Scalar | NumpyScalar) or is_captured or is_lasting


def loaded(out: Emitter, own: MadeType, value: Value) -> Value:
    """A value that has been read from a container, and so need not be copied to go into a lasting one."""
    if lasts(out, own):
        out.once("lasting words", set).update(value.parts)
    return value


def stored(out: Emitter, own: MadeType, value: Value) -> Value:
    """The value, in its own type, as a container of this type may hold it."""
    if not lasts(out, own) or all(is_self_contained(out, leaf) for leaf in leaves_of(value.type)):
        return value
    if isinstance(value, Record):
        return value.with_items([stored(out, own, item) for item in value.items])
    if isinstance(value, Choice):
        return out.cases(value, lambda option: out.convert(stored(out, own, option), value.type))
    if not isinstance(value.type, Binary):
        make_last(out, [value.type])
        if isinstance(value.type, ColumnList | ColumnHashed):
            own_row_part(out, value.type.place)
        raise out.learn(HOLDS_ROWS)
    if value.parts[0] in out.once("lasting words", set):
        return value
    # Whole words keep the containers that follow aligned.
    address = out.allocate(out.op("and", out.add(value.parts[1], 7), -8), Request.KEEP)
    out.run(copy_bytes, address, *value.parts)
    return Value(value.type, [address, value.parts[1]])
