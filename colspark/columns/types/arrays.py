"""NumPy's scalars and one-dimensional arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import numpy as np

from colspark.columns.arrow_buffers import array_of, bitmap
from colspark.columns.column import Column
from colspark.columns.layouts import FixedWidth, Parts, Shape
from colspark.columns.lazy_arrow import pa

_DTYPES = (
    *("bool", "int8", "int16", "int32", "int64"),
    *("uint8", "uint16", "uint32", "uint64", "float32", "float64"),
)
# Native byte order only. Looking a name up here is far faster than `dtype.name`.
DTYPE_NAMES = {np.dtype(name): name for name in _DTYPES}
_SCALAR_NAMES = {dtype.type: name for dtype, name in DTYPE_NAMES.items()}


@dataclass(frozen=True, eq=False)
class NumpyScalar(FixedWidth):
    """It follows NumPy's rules. `dtype` is a name such as "float32" or "bool"."""

    dtype: str
    stored_as = "numpy"
    is_key = is_ordered = True

    def describe(self) -> str:
        return f"np.{self.dtype}"

    @property
    def python_class(self) -> type:
        return np.dtype(self.dtype).type

    @classmethod
    def takes(cls, python_class: type) -> bool:
        return python_class in _SCALAR_NAMES

    @classmethod
    def outline_of(cls, value: Any) -> Shape:
        return cls(_SCALAR_NAMES[type(value)])

    def take_apart(self, values: Sequence[Any]) -> Parts:
        return Parts([np.array(values, self.dtype)])

    def put_together(self, parts: Parts, length: int) -> list[Any]:
        return list(parts.buffers[0].view(self.dtype))

    def reader(self, column: Column, children: list[Any]) -> Callable[[int], Any]:
        return column.buffers[0].view(self.dtype).__getitem__

    def to_arrow(self, parts: Parts, length: int, validity: pa.Buffer | None) -> pa.Array:
        (values,) = parts.buffers
        buffer = bitmap(values) if self.dtype == "bool" else values
        return array_of(pa.type_for_alias(self.dtype), length, validity, [buffer])


@dataclass(frozen=True, eq=False)
class Vector(FixedWidth):
    dtype: str
    width: int
    stored_as = "vector"
    is_mutable = True
    is_container = True

    def describe(self) -> str:
        return f"ndarray[{self.dtype}, {self.width}]"

    @property
    def dimensions(self) -> tuple[int, ...]:
        return (self.width,)

    @property
    def python_class(self) -> type:
        return np.ndarray

    @classmethod
    def takes(cls, python_class: type) -> bool:
        return python_class is np.ndarray

    @classmethod
    def outline_of(cls, value: Any) -> Shape | None:
        fits = value.dtype in DTYPE_NAMES and value.ndim == 1 and value.size
        return cls(DTYPE_NAMES[value.dtype], value.size) if fits else None

    @classmethod
    def traits(cls, values: Sequence[Any]) -> list[Any]:
        return list(map(attrgetter("dtype", "shape"), values))

    def take_apart(self, values: Sequence[Any]) -> Parts:
        return Parts([np.array(values, self.dtype)])

    def put_together(self, parts: Parts, length: int) -> list[Any]:
        return list(parts.buffers[0].view(self.dtype).reshape(length, self.width).copy())

    def reader(self, column: Column, children: list[Any]) -> Callable[[int], Any]:
        vectors = column.buffers[0].view(self.dtype).reshape(column.length, self.width)
        return lambda row: vectors[row].copy()

    def to_arrow(self, parts: Parts, length: int, validity: pa.Buffer | None) -> pa.Array:
        items = NumpyScalar(self.dtype).to_arrow(
            Parts([parts.buffers[0].reshape(-1)]), length * self.width, None
        )
        return array_of(pa.list_(items.type, self.width), length, validity, children=[items])
