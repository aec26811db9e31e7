"""NumPy's scalars, and its arrays of one or two dimensions."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from operator import attrgetter
from typing import Any

import numpy as np

from colspark.columns.arrow_buffers import array_of, bitmap
from colspark.columns.column import Column
from colspark.columns.layouts import ByteRuns, Fields, FixedWidth, Parts, Shape
from colspark.columns.lazy_arrow import pa
from colspark.columns.runs import bytes_buffers

_DTYPES = (
    *("bool", "int8", "int16", "int32", "int64"),
    *("uint8", "uint16", "uint32", "uint64", "float32", "float64"),
)
# Native byte order only. Looking a name up here is far faster than `dtype.name`.
DTYPE_NAMES = {np.dtype(name): name for name in _DTYPES}
_SCALAR_NAMES = {dtype.type: name for dtype, name in DTYPE_NAMES.items()}
# A matrix's elements follow its numbers of rows and of columns.
MATRIX_HEADER_BYTES = 16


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
    """Arrays of one dimension that all have the same length."""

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
    def outline(self) -> Hashable:
        return Array(self.dtype, 1).outline

    def widened(self, other: Any, children: Sequence[Shape]) -> Any:
        return self if other == self else Array(self.dtype, 1)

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


@dataclass(frozen=True, eq=False)
class Array(ByteRuns):
    """Vectors of any length, or matrices. A run has the elements in the order of their memory."""

    dtype: str
    ndim: int
    # Whether a matrix is stored column by column, which decides the order in which NumPy adds it up.
    is_transposed: bool = False

    stored_as = "array"
    is_mutable = True
    is_container = True

    def describe(self) -> str:
        return f"ndarray[{self.dtype}{', ?' * self.ndim}]"

    @property
    def python_class(self) -> type:
        return np.ndarray

    @property
    def order(self) -> Any:
        return "F" if self.is_transposed else "C"

    @property
    def header_bytes(self) -> int:
        return MATRIX_HEADER_BYTES if self.ndim == 2 else 0

    @classmethod
    def takes(cls, python_class: type) -> bool:
        return python_class is np.ndarray

    @classmethod
    def outline_of(cls, value: Any) -> Shape | None:
        if value.dtype not in DTYPE_NAMES or value.ndim not in (1, 2):
            return None
        return cls(DTYPE_NAMES[value.dtype], value.ndim, value.flags.fnc)

    @classmethod
    def traits(cls, values: Sequence[Any]) -> list[Any]:
        return list(map(attrgetter("dtype", "ndim", "flags.fnc"), values))

    def take_apart(self, values: Sequence[Any]) -> Parts:
        runs = [value.tobytes(self.order) for value in values]
        if self.ndim == 2:
            runs = [np.array(v.shape, np.int64).tobytes() + run for v, run in zip(values, runs, strict=True)]
        return Parts(bytes_buffers(runs))

    def put_together(self, parts: Parts, length: int) -> list[Any]:
        offsets, data = parts.buffers
        return [self._array_in(data[start:stop]) for start, stop in pairwise(offsets.tolist())]

    def _array_in(self, run: np.ndarray) -> np.ndarray:
        header, elements = run[: self.header_bytes], run[self.header_bytes :].copy().view(self.dtype)
        return elements.reshape(header.view(np.int64), order=self.order) if self.ndim == 2 else elements

    def to_arrow(self, parts: Parts, length: int, validity: pa.Buffer | None) -> pa.Array | None:
        if self.ndim == 2:
            return None
        offsets, elements = parts.buffers[0], parts.buffers[1].view(self.dtype)
        items = NumpyScalar(self.dtype).to_arrow(Parts([elements]), len(elements), None)
        return array_of(pa.large_list(items.type), length, validity, [offsets // elements.itemsize], [items])

    def holding(self, column: Column) -> Column:
        (vectors,) = column.buffers
        offsets = np.arange(column.length + 1) * (vectors.itemsize * vectors.shape[1])
        return Column(self, column.length, (offsets, vectors.reshape(-1).view(np.uint8)))


def with_fixed_widths(column: Column) -> Column:
    """The same rows. Vectors of any length that turn out to have one length get its quicker shape."""
    shape = column.shape
    # One row says nothing of the others, and each width takes kernels of its own.
    if column.length < 2 or not _has_vectors(shape):
        return column
    if not isinstance(shape, Array):
        fields = list(map(with_fixed_widths, column.children))
        narrowed = shape.with_children([field.shape for field in fields])
        return Column(_shared(narrowed), column.length, (), fields)
    offsets, data = column.trimmed().buffers
    if not len(data) or (np.diff(offsets) != offsets[1]).any():
        return column
    vectors = data.view(shape.dtype).reshape(column.length, -1)
    return Column(_shared(Vector(shape.dtype, vectors.shape[1])), column.length, (vectors,))


@lru_cache(maxsize=32)
def _shared(shape: Shape) -> Shape:
    """One object for equal shapes: a loop keeps its kernel at hand while chunks have the very same shape."""
    return shape


@lru_cache(maxsize=256)
def _has_vectors(shape: Shape) -> bool:
    if isinstance(shape, Fields):
        return any(map(_has_vectors, shape.items))
    return isinstance(shape, Array) and shape.ndim == 1
