"""`str` and `bytes`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from colspark.columns.arrow_buffers import array_of, even_offsets, values_of
from colspark.columns.column import Column
from colspark.columns.layouts import ByteRuns, ChildShape, Parts, Shape
from colspark.columns.lazy_arrow import pa
from colspark.columns.runs import bytes_buffers, cut, offsets_of, terminated

# Splitting one string beats slicing it when the rows are many and short.
SPLIT_MIN_ROWS = 128
SPLIT_MAX_MEAN_BYTES = 40


def without_views(array: pa.Array) -> pa.Array:
    """Arrow's views of strings or bytes as runs, which more of its functions take."""
    if pa.types.is_string_view(array.type):
        return array.cast(pa.large_string())
    return array.cast(pa.large_binary()) if pa.types.is_binary_view(array.type) else array


class Binary(ByteRuns):
    """Text or bytes, which kernels hold as an address and a length."""

    python_class: ClassVar[type]
    # Arrow's name for it, which its large form and its view add to.
    arrow_name: ClassVar[str]
    is_key = is_ordered = True

    @property
    def name(self) -> str:
        return self.python_class.__name__

    def describe(self) -> str:
        return self.name

    @classmethod
    def takes(cls, python_class: type) -> bool:
        return python_class is cls.python_class

    @classmethod
    def of_arrow(cls, kind: pa.DataType, child_shape: ChildShape) -> Shape | None:
        name = (
            "binary" if pa.types.is_fixed_size_binary(kind) and not pa.types.is_decimal(kind) else str(kind)
        )
        return cls() if name.removeprefix("large_").removesuffix("_view") == cls.arrow_name else None

    def from_arrow(self, array: pa.Array) -> Parts:
        array = without_views(array)
        if pa.types.is_fixed_size_binary(array.type):
            offsets = even_offsets(array, array.type.byte_width)
        else:
            is_large = array.type in (pa.large_string(), pa.large_binary())
            offsets = values_of(array, np.int64 if is_large else np.int32, 1)
        return Parts([offsets, np.frombuffer(array.buffers()[-1] or b"", np.uint8)])

    def to_arrow(self, parts: Parts, length: int, validity: pa.Buffer | None) -> pa.Array:
        return array_of(pa.type_for_alias(f"large_{self.arrow_name}"), length, validity, parts.buffers)


class Bytes(Binary):
    stored_as, python_class, arrow_name = "bytes", bytes, "binary"

    def take_apart(self, values: Sequence[Any]) -> Parts:
        return Parts(bytes_buffers(values))

    def put_together(self, parts: Parts, length: int) -> list[Any]:
        offsets, data = parts.buffers
        return cut(data.tobytes(), offsets)

    def reader(self, column: Column, children: list[Any]) -> Callable[[int], Any]:
        offset, data = column.buffers[0].item, column.buffers[1].data
        return lambda row: data[offset(row) : offset(row + 1)].tobytes()


class Str(Binary):
    """Always valid UTF-8, so a string that holds a lone surrogate does not have this shape."""

    stored_as, python_class, arrow_name = "str", str, "string"

    @classmethod
    def outline_of(cls, value: Any) -> Shape | None:
        try:
            return STR if value.isascii() or value.encode() else None
        except UnicodeEncodeError:
            return None

    def take_apart(self, values: Sequence[Any]) -> Parts | None:
        text = "".join(values)
        if text.isascii():
            return Parts([offsets_of(values), np.frombuffer(text.encode(), np.uint8)])
        try:
            return Parts(bytes_buffers(list(map(str.encode, values))))
        except UnicodeEncodeError:
            return None

    def put_together(self, parts: Parts, length: int) -> list[Any]:
        offsets, data = parts.buffers
        if length >= SPLIT_MIN_ROWS and len(data) <= length * SPLIT_MAX_MEAN_BYTES and data.all():
            return str(terminated(offsets, data, 0)[:-1].data, "utf-8").split("\0")
        text = str(data.data, "utf-8")
        if len(text) == len(data):
            return cut(text, offsets)
        return list(map(bytes.decode, cut(data.tobytes(), offsets)))

    def reader(self, column: Column, children: list[Any]) -> Callable[[int], Any]:
        offset, data = column.buffers[0].item, column.buffers[1].data
        return lambda row: str(data[offset(row) : offset(row + 1)], "utf-8")


STR, BYTES = Str(), Bytes()
