"""Where an array's elements are: in registers, in scratch memory or a column, or in a captured array."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from colspark.columns.column import Column
from colspark.columns.shapes import BOOL, FLOAT, INT, NumpyScalar, Vector
from colspark.compiler import refusals
from colspark.compiler.emit.array_ownership import Owned
from colspark.compiler.emit.column_reads import load_element, store_element
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.iteration import for_each
from colspark.compiler.emit.patterns import HostType, record, sequence
from colspark.compiler.emit.rule_table import attribute
from colspark.compiler.ir.operands import Operand, literal
from colspark.compiler.ir.operations import Effect
from colspark.compiler.model import captures
from colspark.compiler.model.captures import Ref
from colspark.compiler.model.notes import READS_CONTAINER
from colspark.compiler.model.values import (
    REGISTER_VECTOR_WIDTH,
    Marker,
    OwnType,
    Record,
    Value,
    describe,
    element_kind,
    options_of,
)
from colspark.compiler.python import objects
from colspark.compiler.refusals import Unsupported
from colspark.compiler.rules.numpy.elements import DEFAULT_DTYPES, cast, convert, dtype_of, is_not_finite


@dataclass(frozen=True)
class CapturedArray(OwnType):
    """An array that stays where it is. Its length joins the kernel's signature only if the code needs it."""

    dtype: str
    ref: Ref
    name = "ndarray"

    @property
    def python_class(self) -> type:
        return np.ndarray

    def buffer(self, out: Emitter) -> tuple[Operand, Operand]:
        """The address of its elements, and its `len`."""
        place, length = objects.captured_column(out, out.fetch(self.ref, _array_column))
        return place.buffer(out, 0), length

    def fixed_length(self, out: Emitter) -> int:
        return int(out.fetch(self.ref, captures.length).object.value)


@dataclass(frozen=True)
class Table(CapturedArray):
    """A long one-dimensional array."""


@dataclass(frozen=True)
class Matrix(CapturedArray):
    width: int
    # NumPy adds up the rows of any other layout in another order.
    is_row_major: bool

    def row(self, out: Emitter, index: Operand) -> Value:
        start = out.offset(self.buffer(out)[0], index, self.width * np.dtype(self.dtype).itemsize)
        return Elements(self.dtype, self.width, start).view(out)


class Rows(Value):
    """A matrix that is never stored: each row is computed when a reduction along the rows asks for it."""

    def __init__(self, count: int, row: Callable[[Operand], Value]) -> None:
        super().__init__(Marker("a two-dimensional array"))
        self.count = count
        self.row = row


NUMBER = (NumpyScalar, BOOL, INT, FLOAT)
VECTOR = (Vector, Table)
MATRIX = (Matrix, Rows)
# What NumPy's functions turn into a vector, and what they can only reduce, as its length is not fixed.
VECTOR_LIKE = (VECTOR, record("tuple", "list", "named"))
REDUCIBLE = (VECTOR_LIKE, sequence("list", "tuple"))


@captures.pinned
def _layout(array: np.ndarray) -> Hashable:
    is_plain = array.dtype.isnative and array.dtype.kind in "biuf" and array.ndim in (1, 2) and array.size
    is_short = array.ndim == 2 or array.size <= REGISTER_VECTOR_WIDTH
    width = array.shape[-1] if is_plain and is_short else None
    return (array.dtype.name, array.ndim, width, array.flags.c_contiguous) if is_plain else None


@captures.conversion
def _array_column(array: np.ndarray, _: None) -> Column:
    shape = NumpyScalar(array.dtype.name) if array.ndim == 1 else Vector(array.dtype.name, array.shape[1])
    return Column(shape, len(array), (np.ascontiguousarray(array),))


@captures.conversion
def _transpose(matrix: np.ndarray, _: None) -> np.ndarray:
    return matrix.T


def _captured_array(out: Emitter, ref: Ref) -> Value:
    layout = out.fetch(ref, _layout).object.value
    if layout is None or layout[0] not in ("float32", "float64", "bool") and "int" not in layout[0]:
        return Value(HostType(ref.object, ref))
    dtype, dimensions, width, is_row_major = layout
    out.notes.add(READS_CONTAINER)
    if dimensions == 2:
        return Value(Matrix(dtype, ref, width, is_row_major))
    return objects.captured_leaf(out, ref, Vector(dtype, width)) if width else Value(Table(dtype, ref))


objects.CONVERTERS[np.ndarray] = _captured_array


@attribute("T", Matrix)
def _transposed(out: Emitter, matrix: Value, /) -> Value:
    return objects.from_ref(out, out.fetch(matrix.type.ref, _transpose))


def element_address(out: Emitter, dtype: str, start: Operand, index: Operand) -> Operand:
    return out.emit("element", f"i{8 * np.dtype(dtype).itemsize}", start, index)


@dataclass
class Elements:
    """One or more elements: consecutive in memory from `address`, or else in `registers`."""

    dtype: str
    length: Any
    address: Operand = 0
    registers: Sequence[Operand] = ()

    def at(self, out: Emitter, index: Operand) -> Operand:
        """The element at an index that is known to be in range."""
        if not self.registers:
            return load_element(out, self.dtype, element_address(out, self.dtype, self.address, index))
        if (known := literal(index)) is not None:
            return self.registers[known]
        result = self.registers[0]
        for i, register in enumerate(self.registers[1:], 1):
            result = out.select(out.compare("eq", index, i), register, result, element_kind(self.dtype))
        return result

    def view(self, out: Emitter) -> Value:
        is_wide = self.length > REGISTER_VECTOR_WIDTH
        parts = [self.address] if is_wide else [self.at(out, i) for i in range(self.length)]
        return Value(Vector(self.dtype, self.length), parts)

    def astype(self, out: Emitter, dtype: str) -> Elements:
        if dtype == self.dtype:
            return self
        return compute(out, dtype, self.length, lambda i: cast(out, self.at(out, i), self.dtype, dtype))


def allocate(out: Emitter, dtype: str, length: Operand) -> Operand:
    size = np.dtype(dtype).itemsize
    return out.allocate(length * size if isinstance(length, int) else out.op("mul", length, size))


def compute(out: Emitter, dtype: str, length: Operand, element: Callable[[Any], Operand]) -> Elements:
    """New elements, each given by a function of its index."""
    if isinstance(length, int) and length <= REGISTER_VECTOR_WIDTH:
        return Elements(dtype, length, registers=[element(i) for i in range(length)])
    address = allocate(out, dtype, length)
    with out.count(0, length) as i:
        store_element(out, dtype, element_address(out, dtype, address, i), element(i))
    return Elements(dtype, length, address)


def listed(out: Emitter, dtype: str, operands: Sequence[Operand]) -> Elements:
    if len(operands) <= REGISTER_VECTOR_WIDTH:
        return Elements(dtype, len(operands), registers=operands)
    address = allocate(out, dtype, len(operands))
    for i, operand in enumerate(operands):
        store_element(out, dtype, out.add(address, i * np.dtype(dtype).itemsize), operand)
    return Elements(dtype, len(operands), address)


def new_vector(out: Emitter, elements: Elements) -> Value:
    """An array of elements that have just been computed."""
    return Owned(out, Vector(elements.dtype, elements.length), elements.registers or [elements.address])


def elements_of(out: Emitter, value: Value, is_fixed: bool = True, dtype: str | None = None) -> Elements:
    """The elements of `np.asarray(value, dtype)`. If `is_fixed`, their number is an int."""
    own = value.type
    if isinstance(own, Vector) and own.width > REGISTER_VECTOR_WIDTH:
        found = Elements(own.dtype, own.width, value.word)
    elif isinstance(own, Vector):
        found = Elements(own.dtype, own.width, registers=value.parts)
    elif isinstance(own, Table):
        address, length = own.buffer(out)
        found = Elements(own.dtype, own.fixed_length(out) if is_fixed else length, address)
    elif isinstance(value, Record):
        common = dtype or _common_dtype(value.type.items)
        found = listed(out, common, [_item_as(out, item, common) for item in value.items])
    elif is_fixed:
        raise Unsupported(
            "an array whose length is not fixed",
            "one made of a tuple, or of a slice with constant bounds, does",
        )
    else:
        found = _gathered(out, value)
    return found.astype(out, dtype or found.dtype)


def _own_dtype(type: Any) -> str | None:
    return type.dtype if isinstance(type, NumpyScalar) else DEFAULT_DTYPES.get(type)


def _common_dtype(types: Sequence[Any]) -> str:
    """The dtype of an array with an item of each type. Where an item has several, the others step aside."""
    choices = [[dtype for dtype in map(_own_dtype, options_of(type)) if dtype] for type in types]
    if not choices or not all(choices):
        raise Unsupported(
            f"an array of {refusals.listed(dict.fromkeys(describe(t) for t in types if t)) or 'nothing'}",
            "one of numbers does",
        )
    widest = np.result_type(*(dtype for options in choices for dtype in options)).name
    is_settled = all(len(set(options)) == 1 for options in choices)
    if not is_settled and not any(set(options) == {widest} for options in choices):
        raise Unsupported("an array whose dtype depends on the row", "one with a `dtype` does")
    return widest


def _item_as(out: Emitter, item: Value, dtype: str) -> Operand:
    def as_element(option: Value) -> Value:
        if not _own_dtype(option.type):
            raise Unsupported(f"an array of {describe(option.type)}", "one of numbers does")
        if option.type not in DEFAULT_DTYPES and not np.can_cast(dtype_of(option), dtype) and "int" in dtype:
            raise Unsupported(
                f"an array of `{dtype}` made of {describe(option.type)}",
                "one made of `int(...)` of each does",
            )
        return Value(NumpyScalar(dtype), [convert(out, option, dtype)])

    return out.cases(item, as_element).word


def _gathered(out: Emitter, items: Value) -> Elements:
    dtype, length = _common_dtype([items.type.item_type(out)]), items.type.length(out, items)
    out.step_aside_if(out.compare("eq", length, 0))
    address, count = allocate(out, dtype, length), out.variable(0)

    def add(item: Value) -> None:
        place = element_address(out, dtype, address, out.increase(count))
        store_element(out, dtype, place, _item_as(out, item, dtype))

    for_each(out, items, add)
    return Elements(dtype, length, address)


def rows_of(out: Emitter, matrix: Value) -> Rows:
    if isinstance(matrix, Rows):
        return matrix
    if not matrix.type.is_row_major:
        raise Unsupported(
            "arithmetic on a matrix that is not stored row by row",
            "that on `numpy.ascontiguousarray` of it, taken beforehand, does",
        )
    return Rows(matrix.type.fixed_length(out), lambda index: matrix.type.row(out, index))


def require_finite(out: Emitter, result: Elements, sources: Sequence[Elements] = ()) -> None:
    """Step aside unless all the floats are finite, as NumPy may warn of them.

    If any of `sources` that is not finite makes `result` so too, this check takes over from theirs.
    """
    dtype, kind = result.dtype, element_kind(result.dtype)
    if not result.registers:
        is_odd = out.variable(0)
        with out.count(0, result.length) as i:
            found = out.to_word("i1", is_not_finite(out, dtype, result.at(out, i)))
            out.set(is_odd, out.op("or", out.get(is_odd), found))
        out.step_aside_if(out.compare("ne", out.get(is_odd), 0))
        return
    checks = out.once("finite checks", dict)
    for source in sources:
        _withdraw(out, checks.get(tuple(source.registers)))
    total = result.registers[0]
    for register in result.registers[1:]:
        total = out.float_op("fadd", total, register, kind=kind)
    out.step_aside_if(is_not_finite(out, dtype, total))
    checks[tuple(result.registers)] = out.block.instructions[-1]


def _withdraw(out: Emitter, guard: object) -> None:
    """Remove a guard, if it is in this block and nothing has been changed since."""
    instructions = out.block.instructions
    for i in reversed(range(len(instructions) if guard else 0)):
        if instructions[i] is guard:
            del instructions[i]
            return
        if instructions[i].effect in (Effect.WRITE, Effect.TENTATIVE, Effect.SET):
            return
