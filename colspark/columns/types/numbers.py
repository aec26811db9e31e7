"""`bool`, `int` and `float`."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from colspark.columns.arrow_buffers import array_of, bitmap, bits_of, values_of
from colspark.columns.buffers import SMALLEST_POOLED, allocate
from colspark.columns.column import Column
from colspark.columns.layouts import ChildShape, FixedWidth, Parts, Shape
from colspark.columns.lazy_arrow import pa


def pack_numbers(values: Sequence[Any], dtype: str) -> np.ndarray:
    """Python's ints as int64 or its floats as float64. Raises `struct.error` for an int that is too large."""
    # `struct` reads Python numbers about twice as fast as NumPy does.
    count = len(values)
    array = np.empty(count, dtype) if count * 8 < SMALLEST_POOLED else allocate(count, dtype)
    array.data.cast("B")[:] = struct.Struct(f"{count}{'q' if dtype == 'int64' else 'd'}").pack(*values)
    return array


class Scalar(FixedWidth):
    """A Python number or date that kernels hold in one register, or if it has several `words`, in as many."""

    python_class: ClassVar[type]
    # The NumPy type whose `tolist` gives the Python values.
    view: ClassVar[str]
    words: ClassVar[int] = 1
    is_key = is_ordered = True

    @property
    def dimensions(self) -> tuple[int, ...]:
        return (self.words,) if self.words > 1 else ()

    @property
    def key_words(self) -> int:
        """If equal values may differ in their words: how many the rule for "key words" gives instead."""
        return 0

    @property
    def key_class(self) -> type:
        """A class that stands for those of the values that its own may equal."""
        return self.python_class

    @property
    def name(self) -> str:
        return self.python_class.__name__

    def describe(self) -> str:
        return self.name

    @classmethod
    def takes(cls, python_class: type) -> bool:
        return python_class is cls.python_class

    def put_together(self, parts: Parts, length: int) -> list[Any]:
        return parts.buffers[0].view(self.view).tolist()

    def reader(self, column: Column, children: list[Any]) -> Callable[[int], Any]:
        return column.buffers[0].view(self.view).item

    def to_words(self, value: Any) -> list[int] | None:
        """The bits in which a kernel holds a value of its class, or None if this shape does not hold it."""
        own = self.outline_of(value) == self and self.take_apart([value])
        if not own:
            return None
        (row,) = own.buffers
        return (row.view(np.int64) if row.itemsize == 8 else row).ravel().tolist()

    def from_words(self, words: Sequence[int]) -> Any:
        row = np.array(words, np.int64).reshape(1, *self.dimensions)
        return self.put_together(Parts([row.view(self.dtype) if self.dtype != "uint8" else row != 0]), 1)[0]


class Bool(Scalar):
    stored_as, python_class, dtype, view = "bool", bool, "uint8", "?"

    def take_apart(self, values: Sequence[Any]) -> Parts:
        return Parts([np.frombuffer(bytes(values), np.uint8)])

    @classmethod
    def of_arrow(cls, kind: pa.DataType, child_shape: ChildShape) -> Shape | None:
        return BOOL if pa.types.is_boolean(kind) else None

    def from_arrow(self, array: pa.Array) -> Parts:
        return Parts([bits_of(array, 1)])

    def to_arrow(self, parts: Parts, length: int, validity: pa.Buffer | None) -> pa.Array:
        return array_of(pa.bool_(), length, validity, [bitmap(parts.buffers[0])])


class _Word(Scalar):
    def take_apart(self, values: Sequence[Any]) -> Parts | None:
        try:
            return Parts([pack_numbers(values, self.dtype)])
        except struct.error:
            return None

    def from_arrow(self, array: pa.Array) -> Parts:
        values = values_of(array)
        return Parts([values.view(self.dtype) if values.itemsize == 8 else values])

    def to_arrow(self, parts: Parts, length: int, validity: pa.Buffer | None) -> pa.Array:
        return array_of(pa.type_for_alias(self.dtype), length, validity, parts.buffers)


class Int(_Word):
    stored_as, python_class, dtype, view = "int", int, "int64", "i8"

    @classmethod
    def outline_of(cls, value: Any) -> Shape | None:
        return INT if -(2**63) <= value < 2**63 else None

    @classmethod
    def of_arrow(cls, kind: pa.DataType, child_shape: ChildShape) -> Shape | None:
        return INT if pa.types.is_integer(kind) else None


class Float(_Word):
    stored_as, python_class, dtype, view = "float", float, "float64", "f8"

    @classmethod
    def outline_of(cls, value: Any) -> Shape:
        return FLOAT

    @classmethod
    def of_arrow(cls, kind: pa.DataType, child_shape: ChildShape) -> Shape | None:
        return FLOAT if pa.types.is_floating(kind) else None


BOOL, INT, FLOAT = Bool(), Int(), Float()
