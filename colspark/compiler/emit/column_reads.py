"""Reads values from columns. Only the buffers that end up being read are asked of the executor."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace

import numpy as np

from colspark.columns import shapes
from colspark.columns.column import DATA, ENDS
from colspark.columns.shapes import (
    BOOL,
    NONE,
    Array,
    Binary,
    Dict,
    List,
    NumpyScalar,
    Scalar,
    Set,
    Shape,
    Struct,
    Union,
    Vector,
)
from colspark.columns.types.parsed_json import ParsedJson
from colspark.compiler.emit import lengths, origins, parsed_json
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.ir.operands import Operand
from colspark.compiler.ir.operations import Effect
from colspark.compiler.model import slots
from colspark.compiler.model.slots import INPUT
from colspark.compiler.model.values import (
    REGISTER_VECTOR_WIDTH,
    CarriedType,
    Choice,
    HashedType,
    SequenceType,
    Type,
    Value,
    element_kind,
    none,
    record_like,
    type_of,
)


@dataclass(frozen=True)
class ColumnPlace:
    """A column in a tree of them: `path` holds the index of each child on the way down from `root`."""

    shape: Shape
    root: int
    path: tuple[int, ...]

    def child(self, index: int) -> ColumnPlace:
        return ColumnPlace(self.shape.children[index], self.root, (*self.path, index))

    def buffer(self, out: Emitter, index: int) -> Operand:
        read = out.current if out.streams_input and self.root == INPUT else out.argument
        return read(slots.OfColumn(self.root, self.path, index))

    def length(self, out: Emitter) -> Operand:
        return out.argument(slots.OfColumn(self.root, self.path, None))

    def read(self, out: Emitter, row: Operand, always_valid: bool = False) -> Value:
        """The value in a row, which must exist."""
        value = self._read(out, row, always_valid)
        if always_valid and not isinstance(self.shape, shapes.Nothing):
            out.whole_columns[id(value)] = self.path, value
        if self.root != INPUT and isinstance(self.shape, Binary):
            origins.note_captured(out, value, self.root, self.path)
        return value

    def _read(self, out: Emitter, row: Operand, always_valid: bool) -> Value:
        shape = self.shape
        if not shapes.kernels_can_read(shape):
            inner = replace(self, shape=shapes.carried_as(shape))._read(out, row, always_valid)
            if isinstance(shape, ParsedJson):
                return parsed_json.from_column(out, shape, inner, is_row=always_valid)
            return Value(CarriedType(shape, inner.type), inner.parts)
        is_row = always_valid and not out.streams_input
        match shape:
            case Scalar(words=words) if words > 1:
                address = out.offset(self.buffer(out, 0), row, 8 * words)
                loads = [out.load("i64", out.op("add", address, 8 * i), always_valid) for i in range(words)]
                return Value(shape, loads)
            case Scalar(dtype="int64" | "float64" as dtype) if is_row:
                return Value(shape, [self._in_place(out, dtype, 0, row)])
            case Scalar(dtype=dtype) | NumpyScalar(dtype=dtype):
                dtype = "bool" if shape == BOOL else dtype
                address = out.offset(self.buffer(out, 0), row, np.dtype(dtype).itemsize)
                return Value(shape, [load_element(out, dtype, address, always_valid)])
            case Vector(dtype=dtype, width=width):
                size = np.dtype(dtype).itemsize
                address = out.offset(self.buffer(out, 0), row, size * width)
                if width > REGISTER_VECTOR_WIDTH:
                    return Value(shape, [address])
                elements = (out.add(address, size * i) for i in range(width))
                return Value(shape, [load_element(out, dtype, at, always_valid) for at in elements])
            case Binary():
                start, stop = (
                    self._in_place(out, "int64", index, row)
                    if is_row
                    else out.load("i64", out.offset(self.buffer(out, index), row, 8), always_valid)
                    for index in (0, ENDS)
                )
                return Value(shape, [out.add(self.buffer(out, DATA), start), out.op("sub", stop, start)])
            case List() | Set() | Dict() | Array():
                address = out.offset(self.buffer(out, 0), row, 8)
                start, stop = (out.load("i64", out.add(address, at), always_valid) for at in (0, 8))
                length = out.op("sub", stop, start)
                if isinstance(shape, List):
                    run = Value(ColumnList(self.child(0), shape.kind), [start, length])
                    return lengths.note_input_list(out, run, self.path) if always_valid else run
                if isinstance(shape, Array):
                    return _array_in(out, shape, out.add(self.buffer(out, 1), start), length, address)
                own = ColumnHashed(self.child(0), shape.cls, getattr(shape, "factory", None))
                return Value(own, [start, length])
            case Struct():
                items = [self.child(i).read(out, row, always_valid) for i in range(len(shape.items))]
                return record_like(shape, items)
            case Union():
                tag = load_element(out, "uint8", out.offset(self.buffer(out, 0), row, 1), always_valid)
                return Choice(
                    tag, [self.child(i)._read(out, row, always_valid) for i in range(len(shape.options))]
                )
        return none()

    def _in_place(self, out: Emitter, dtype: str, buffer: int, row: Operand) -> Operand:
        """The input's element in the current row, which may turn out to be stored in fewer bits."""
        number = out.layout.add_word_column(self.path, dtype)
        width = out.once(("width", number), lambda: out.emit("width", "i64", detail=number))
        base = self.buffer(out, buffer)
        word = out.emit("load_column", element_kind(dtype), out.offset(base, row, width), detail=number)
        out.graph.row_loads[word] = base, width
        return word


def _array_in(out: Emitter, shape: Array, run: Operand, size: Operand, offsets: Operand) -> Value:
    if shape.ndim == 1:
        return Value(type_of(shape), [run, out.divide("udiv", size, np.dtype(shape.dtype).itemsize)])
    # An option that the row does not choose has no header, so any two words are read in its place.
    header = out.select(out.compare("eq", size, 0), offsets, run)
    sides = [out.load("i64", out.add(header, at)) for at in (0, 8)]
    return Value(type_of(shape), [out.add(run, shape.header_bytes), *sides])


@dataclass(frozen=True)
class ColumnList(SequenceType):
    """A run of a column's rows, which cannot be changed. Its parts are the first row and the length."""

    place: ColumnPlace
    kind: str
    kinds = ("i64", "i64")

    def item_type(self, out: Emitter) -> Type | None:
        if self.place.shape == NONE and self.place.path:
            return None
        with out.at(out.graph.new_block()):
            return self.place.read(out, 0).type

    def length(self, out: Emitter, value: Value) -> Operand:
        return value.parts[1]

    def item(self, out: Emitter, value: Value, index: Operand) -> Value:
        if self.place.shape == NONE and self.place.path:
            raise out.step_aside()
        return self.place.read(out, out.add(index, value.parts[0]))


@dataclass(frozen=True)
class ColumnHashed(HashedType):
    """A set or dict in a column. It has the parts of a `ColumnList`, and no index."""

    place: ColumnPlace
    cls: type
    factory: Hashable = None
    kinds = ("i64", "i64")

    def item_type(self, out: Emitter) -> Type | None:
        return ColumnList(self.place, "view").item_type(out)

    def length(self, out: Emitter, value: Value) -> Operand:
        return value.parts[1]

    def each(self, out: Emitter, value: Value, body: Callable[[Value], object]) -> None:
        with out.count(0, self.length(out, value)) as index:
            body(ColumnList(self.place, "view").item(out, value, index))


def own_row_part(out: Emitter, items: ColumnPlace) -> None:
    """If `items` are those of a container in the input, start again, and copy it as each row is read."""
    facts = {copied_fact(items.path[:depth]) for depth in range(1, len(items.path) + 1)}
    if items.root == INPUT and not facts <= out.knowledge.facts:
        raise out.relearn(*facts)


def copied_fact(path: slots.ColumnPath) -> Hashable:
    return "the container of this input column is copied", path


def load_element(out: Emitter, dtype: str, address: Operand, always_valid: bool = False) -> Operand:
    """An element of a NumPy array, in the kind of register that `element_kind` gives."""
    kind, info = element_kind(dtype), np.dtype(dtype)
    if info.kind == "f" or info.itemsize == 8:
        return out.load(kind, address, always_valid)
    narrow = f"i{8 * info.itemsize}"
    element = out.load(narrow, address, always_valid)
    if kind == "i1":
        return out.compare("ne", element, 0, narrow)
    return out.cast("sext" if info.kind == "i" else "zext", narrow, element, "i64")


def store_element(
    out: Emitter, dtype: str, address: Operand, value: Operand, effect: Effect = Effect.WRITE
) -> None:
    kind, info = element_kind(dtype), np.dtype(dtype)
    if info.kind != "f" and info.itemsize < 8:
        narrow = f"i{8 * info.itemsize}"
        kind, value = narrow, out.from_word(narrow, out.to_word(kind, value))
    out.store(kind, address, value, effect)
