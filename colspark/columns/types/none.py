"""`None`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import NoneType
from typing import Any

from colspark.columns.column import Column
from colspark.columns.layouts import ChildShape, Fields, Parts, Shape, Union
from colspark.columns.lazy_arrow import pa


@dataclass(frozen=True, eq=False)
class Nothing(Fields):
    items: tuple[Shape, ...] = ()
    stored_as = "none"
    python_class = NoneType

    def describe(self) -> str:
        return "None"

    @classmethod
    def takes(cls, python_class: type) -> bool:
        return python_class is NoneType

    def take_apart(self, values: Sequence[Any]) -> Parts:
        return Parts()

    def put_together(self, parts: Parts, length: int) -> list[Any]:
        return [None] * length

    def reader(self, column: Column, children: list[Any]) -> Callable[[int], Any]:
        return lambda row: None

    @classmethod
    def of_arrow(cls, kind: pa.DataType, child_shape: ChildShape) -> Shape | None:
        return NONE if pa.types.is_null(kind) else None

    def from_arrow(self, array: pa.Array) -> Parts:
        return Parts()

    def to_arrow(self, parts: Parts, length: int, validity: pa.Buffer | None) -> pa.Array:
        return pa.nulls(length)


NONE = Nothing()
# The items of lists that hold only `None`, as plain `NONE` stands for those of lists that are all empty.
ONLY_NONES = Union((NONE,))
