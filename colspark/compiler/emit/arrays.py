"""Where an array's elements are, in registers or in memory, and the loops that read and write them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from colspark.columns.shapes import Vector
from colspark.compiler.emit.column_reads import load_element, store_element
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.lasting import allocate_plain
from colspark.compiler.ir.operands import Operand, literal
from colspark.compiler.model.values import REGISTER_VECTOR_WIDTH, ArrayType, Value, element_kind
from colspark_kernels.memory import copy_bytes

# No array is this long, and neither the product of two such lengths nor its bytes can overflow.
_ABSURD_LENGTH = 1 << 29
# BLAS may assume that elements are aligned, and vector instructions are quicker for it.
_ALIGNMENT = 32

# Gives the element at an index.
Element = Callable[[Any], Operand]


def item_size(dtype: str) -> int:
    return np.dtype(dtype).itemsize


def times(out: Emitter, a: Operand, b: Operand) -> Operand:
    """A product of lengths or steps, which is an int if they are."""
    if isinstance(a, int) and isinstance(b, int):
        return a * b
    return a if b == 1 else b if a == 1 else out.op("mul", a, b)


def plus(out: Emitter, a: Operand, b: Operand) -> Operand:
    return a + b if isinstance(a, int) and isinstance(b, int) else out.add(a, b)


def element_address(out: Emitter, dtype: str, start: Operand, index: Operand) -> Operand:
    return out.emit("element", f"i{8 * item_size(dtype)}", start, index)


def fits_registers(length: Operand) -> bool:
    return isinstance(length, int) and 0 < length <= REGISTER_VECTOR_WIDTH


@dataclass
class Elements:
    """A vector: in memory from `address`, or else in `registers`. A fixed `length` is an int."""

    dtype: str
    length: Any
    address: Operand = 0
    registers: Sequence[Operand] = ()
    step: Operand = 1
    is_writable: bool = False

    @property
    def lengths(self) -> tuple[Operand, ...]:
        return (self.length,)

    @property
    def steps(self) -> tuple[Operand, ...]:
        return (self.step,)

    def place(self, out: Emitter, index: Operand) -> Operand:
        return element_address(out, self.dtype, self.address, times(out, index, self.step))

    def at(self, out: Emitter, index: Operand) -> Operand:
        """The element at an index that is known to be in range."""
        if not self.registers:
            return load_element(out, self.dtype, self.place(out, index))
        if (known := literal(index)) is not None:
            return self.registers[known]
        result = self.registers[0]
        for i, register in enumerate(self.registers[1:], 1):
            result = out.select(out.compare("eq", index, i), register, result, element_kind(self.dtype))
        return result

    def put(self, out: Emitter, index: Operand, element: Operand) -> None:
        store_element(out, self.dtype, self.place(out, index), element)

    def fill(self, out: Emitter, element: Element) -> Elements:
        for_each_index(out, self.length, lambda i: self.put(out, i, element(i)))
        return self

    def assign(self, out: Emitter, source: Elements) -> Elements:
        """Copy as many elements of the same dtype, from other memory."""
        if source.registers or fits_registers(self.length) or (self.step, source.step) != (1, 1):
            return self.fill(out, lambda i: source.at(out, i))
        out.run(copy_bytes, self.address, source.address, times(out, self.length, item_size(self.dtype)))
        return self

    def part(self, out: Emitter, start: Operand, count: Operand, step: Operand = 1) -> Elements:
        if self.registers and count and all(isinstance(n, int) for n in (start, count, step)):
            taken = (plus(out, start, times(out, i, step)) for i in range(literal(count) or 0))
            return Elements(self.dtype, count, registers=[self.at(out, i) for i in taken])
        whole = self.in_memory(out)
        return replace(
            whole, length=count, address=whole.place(out, start), step=times(out, whole.step, step)
        )

    def in_memory(self, out: Emitter) -> Elements:
        return self.copy(out) if self.registers else self

    def dense(self, out: Emitter) -> Elements:
        """In consecutive memory."""
        return self.copy(out) if self.registers or self.step != 1 else self

    def copy(self, out: Emitter) -> Elements:
        return new_elements(out, self.dtype, self.length).assign(out, self)

    def as_row(self, out: Emitter) -> Matrix:
        own = self.in_memory(out)
        return Matrix(
            own.dtype, (1, own.length), own.address, (0, own.step), False, own.step == 1, own.is_writable
        )

    def view(self, out: Emitter) -> Value:
        """A value that shares these elements."""
        if fits_registers(self.length) and not self.is_writable:
            return Value(Vector(self.dtype, self.length), [self.at(out, i) for i in range(self.length)])
        if literal(self.length) and self.step == 1 and not self.is_writable:
            return Value(Vector(self.dtype, self.length), [self.address])
        return _value(self, False, self.step == 1)


@dataclass
class Matrix:
    """Always in memory. The flags are those of `ArrayType`."""

    dtype: str
    lengths: tuple[Any, ...]
    address: Operand
    steps: tuple[Operand, ...]
    is_transposed: bool = False
    is_dense: bool = True
    is_writable: bool = False

    @property
    def T(self) -> Matrix:  # noqa: N802
        return replace(
            self, lengths=self.lengths[::-1], steps=self.steps[::-1], is_transposed=not self.is_transposed
        )

    @property
    def by_rows(self) -> Matrix:
        """It or its transpose, whichever has its rows together."""
        return self.T if self.is_transposed else self

    def size(self, out: Emitter) -> Operand:
        return times(out, *self.lengths)

    def row(self, out: Emitter, index: Operand) -> Elements:
        start = element_address(out, self.dtype, self.address, times(out, index, self.steps[0]))
        return Elements(self.dtype, self.lengths[1], start, (), self.steps[1], self.is_writable)

    def rows(self, out: Emitter, start: Operand, count: Operand, step: Operand = 1) -> Matrix:
        return replace(
            self,
            lengths=(count, self.lengths[1]),
            address=self.row(out, start).address,
            steps=(times(out, self.steps[0], step), self.steps[1]),
            is_dense=self.is_dense and step == 1 and not self.is_transposed,
        )

    def flat(self, out: Emitter) -> Elements:
        """The elements of a dense matrix, in the order of their memory."""
        assert self.is_dense
        return Elements(self.dtype, self.size(out), self.address, is_writable=self.is_writable)

    def assign(self, out: Emitter, source: Matrix) -> Matrix:
        if self.is_dense and source.is_dense and self.is_transposed == source.is_transposed:
            self.flat(out).assign(out, source.flat(out))
        elif self.is_transposed:
            self.T.assign(out, source.T)
        else:
            with out.count(0, self.lengths[0]) as i:
                self.row(out, i).assign(out, source.row(out, i))
        return self

    def dense(self, out: Emitter) -> Matrix:
        return self if self.is_dense else self.copy(out)

    def copy(self, out: Emitter, is_transposed: bool | None = None) -> Matrix:
        order = self.is_transposed if is_transposed is None else is_transposed
        return new_matrix(out, self.dtype, self.lengths, order).assign(out, self)

    def view(self, out: Emitter) -> Value:
        return _value(self, self.is_transposed, self.is_dense)


Array = Elements | Matrix


def _value(array: Array, is_transposed: bool, is_dense: bool) -> Value:
    own = ArrayType(
        array.dtype, tuple(map(literal, array.lengths)), is_transposed, is_dense, array.is_writable
    )
    varying = [length for length in array.lengths if not isinstance(length, int)]
    return Value(own, [array.address, *varying, *(() if is_dense else array.steps)])


def array_in(value: Value) -> Array:
    """What a `Vector` or an `ArrayType` holds."""
    own = value.type
    if isinstance(own, Vector):
        is_wide = own.width > REGISTER_VECTOR_WIDTH
        return Elements(own.dtype, own.width, *([value.word] if is_wide else [0, value.parts]))
    parts = iter(value.parts)
    address = next(parts)
    lengths = tuple(next(parts) if length is None else length for length in own.lengths)
    if len(lengths) == 1:
        return Elements(own.dtype, lengths[0], address, (), next(parts, 1), own.is_writable)
    steps = tuple(parts) or _dense_steps(lengths, own.is_transposed)
    return Matrix(own.dtype, lengths, address, steps, own.is_transposed, own.is_dense, own.is_writable)


def _dense_steps(lengths: Sequence[Operand], is_transposed: bool) -> tuple[Operand, ...]:
    return (1, lengths[0]) if is_transposed else (lengths[1], 1)


def dense_at(dtype: str, address: Operand, lengths: Sequence[Operand], is_transposed: bool = False) -> Array:
    if len(lengths) == 1:
        return Elements(dtype, lengths[0], address)
    return Matrix(dtype, tuple(lengths), address, _dense_steps(lengths, is_transposed), is_transposed)


def bytes_of(out: Emitter, array: Array) -> Operand:
    size = array.size(out) if isinstance(array, Matrix) else array.length
    return times(out, size, item_size(array.dtype))


def _allocate(out: Emitter, dtype: str, lengths: Sequence[Operand]) -> Operand:
    size: Operand = item_size(dtype)
    for length in lengths:
        if not isinstance(length, int):
            out.step_aside_if(out.compare("uge", length, _ABSURD_LENGTH))
        elif not 0 <= length < _ABSURD_LENGTH:
            raise out.step_aside()
        size = times(out, size, length)
    return out.op(
        "and", out.add(allocate_plain(out, plus(out, size, _ALIGNMENT)), _ALIGNMENT - 1), -_ALIGNMENT
    )


def new_elements(out: Emitter, dtype: str, length: Operand) -> Elements:
    """Memory that is yet to be filled."""
    return Elements(dtype, length, _allocate(out, dtype, [length]))


def new_matrix(out: Emitter, dtype: str, lengths: Sequence[Operand], is_transposed: bool = False) -> Matrix:
    address = _allocate(out, dtype, lengths)
    return Matrix(dtype, tuple(lengths), address, _dense_steps(lengths, is_transposed), is_transposed)


def for_each_index(out: Emitter, length: Any, body: Callable[[Any], object]) -> None:
    if fits_registers(length):
        for i in range(length):
            body(i)
    else:
        with out.count(0, length) as index:
            body(index)


def compute(out: Emitter, dtype: str, length: Any, element: Element) -> Elements:
    """New elements, each given by a function of its index."""
    if fits_registers(length):
        return Elements(dtype, length, registers=[element(i) for i in range(length)])
    return new_elements(out, dtype, length).fill(out, element)


def listed(out: Emitter, dtype: str, operands: Sequence[Operand]) -> Elements:
    if fits_registers(len(operands)):
        return Elements(dtype, len(operands), registers=operands)
    result = new_elements(out, dtype, len(operands))
    for i, operand in enumerate(operands):
        result.put(out, i, operand)
    return result


def span(out: Emitter, array: Array) -> tuple[Operand, Operand]:
    """The addresses between which its elements lie."""
    size = item_size(array.dtype)
    low, high = array.address, out.add(array.address, size)
    for length, step in zip(array.lengths, array.steps, strict=True):
        reach = out.op("mul", out.add(length, -1), times(out, step, size))
        low = out.add(low, out.intrinsic("smin", "i64", reach, 0))
        high = out.add(high, out.intrinsic("smax", "i64", reach, 0))
    for length in array.lengths:
        high = out.select(out.compare("eq", length, 0), low, high)
    return low, high
