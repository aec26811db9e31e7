"""Lists, tuples of any length, and the groups that `groupByKey` and `cogroup` give."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from operator import attrgetter, countOf
from typing import Any, Literal

from colspark.columns.arrow_buffers import array_of, even_offsets, offsets_in, validity_of, values_of
from colspark.columns.column import Column
from colspark.columns.layouts import ChildShape, ItemRuns, Parts, Shape
from colspark.columns.lazy_arrow import pa
from colspark.columns.runs import cut, offsets_from, offsets_of
from colspark.columns.types.none import NONE, ONLY_NONES
from colspark.columns.types.records import Struct
from colspark.core.result_iterable import ResultIterable

# If fewer than one in this many tuples have another length, they are records with some odd ones among them.
_ROWS_PER_ODD_RECORD = 16


@dataclass(frozen=True, eq=False)
class List(ItemRuns):
    kind: Literal["list", "group"] = "list"
    stored_as = "list"
    is_mutable = True

    def describe(self) -> str:
        return f"{self.kind}[{self.item.describe()}]"

    @property
    def python_class(self) -> type:
        return list if self.kind == "list" else ResultIterable

    @classmethod
    def takes(cls, python_class: type) -> bool:
        return python_class is list or python_class is ResultIterable

    @classmethod
    def outline_of(cls, value: Any) -> Shape | None:
        if type(value) is list:
            return cls(NONE)
        return cls(NONE, "group") if type(value.data) is list else None

    def take_apart(self, values: Sequence[Any]) -> Parts | None:
        if self.kind == "group":
            values = list(map(attrgetter("data"), values))
            if countOf(map(type, values), list) != len(values):
                return None
        return Parts([offsets_of(values)], [list(chain.from_iterable(values))])

    def put_together(self, parts: Parts, length: int) -> list[Any]:
        lists = cut(parts.children[0], parts.buffers[0])
        return lists if self.kind == "list" else list(map(ResultIterable, lists))

    def reader(self, column: Column, children: list[Any]) -> Callable[[int], Any] | None:
        offset, (read_item,) = column.buffers[0].item, children
        # Decoding a slice costs about as much as reading sixteen items.
        if self.kind == "group" or offset(-1) - offset(0) > 16 * column.length:
            return None
        return lambda row: list(map(read_item, range(offset(row), offset(row + 1))))

    @classmethod
    def of_arrow(cls, kind: pa.DataType, child_shape: ChildShape) -> Shape | None:
        if pa.types.is_map(kind):
            keys = child_shape(kind.key_field, attrgetter("keys"))
            return cls(Struct((keys, child_shape(kind.item_field, attrgetter("items")))))
        if not is_arrow_list(kind):
            return None
        item = child_shape(kind.value_field, attrgetter("values"))
        return cls(ONLY_NONES if item == NONE else item)

    def from_arrow(self, array: pa.Array) -> Parts:
        if isinstance(array.type, pa.ListViewType | pa.LargeListViewType):
            return Parts(
                [offsets_from(values_of(array.value_lengths()) * validity_of(array))], [array.flatten()]
            )
        if pa.types.is_fixed_size_list(array.type):
            offsets = even_offsets(array, array.type.list_size)
        else:
            offsets = offsets_in(array, pa.types.is_large_list(array.type))
        items = array.values[int(offsets[0]) : int(offsets[-1])]
        return Parts([offsets - offsets[0] if offsets[0] else offsets], [items])

    def to_arrow(self, parts: Parts, length: int, validity: pa.Buffer | None) -> pa.Array | None:
        return array_of(pa.large_list(parts.children[0].type), length, validity, *parts)


def is_arrow_list(kind: pa.DataType) -> bool:
    return isinstance(
        kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType | pa.ListViewType | pa.LargeListViewType
    )


@dataclass(frozen=True, eq=False)
class VariableTuple(List):
    """Tuples of any length. Those of one length are a `Struct`, which this holds too."""

    kind: Literal["tuple"] = "tuple"  # type: ignore[assignment]
    stored_as = "variable tuple"
    is_key = is_ordered = True

    def describe(self) -> str:
        return f"tuple[{self.item.describe()}, ...]"

    @property
    def python_class(self) -> type:
        return tuple

    @classmethod
    def takes(cls, python_class: type) -> bool:
        return python_class is tuple

    @classmethod
    def suits(cls, values: Sequence[Any]) -> bool:
        usual = max(Counter(map(len, values)).values())
        return (len(values) - usual) * _ROWS_PER_ODD_RECORD > len(values)

    @classmethod
    def outline_of(cls, value: Any) -> Shape | None:
        return cls(NONE)

    def put_together(self, parts: Parts, length: int) -> list[Any]:
        return cut(tuple(parts.children[0]), parts.buffers[0])

    def reader(self, column: Column, children: list[Any]) -> Callable[[int], Any] | None:
        read_list = super().reader(column, children)
        return None if read_list is None else lambda row: tuple(read_list(row))

    @classmethod
    def of_arrow(cls, kind: pa.DataType, child_shape: ChildShape) -> Shape | None:
        return None

    def to_arrow(self, parts: Parts, length: int, validity: pa.Buffer | None) -> pa.Array | None:
        """In Arrow a tuple is a struct, so it takes the values to say what is wrong with these."""
        return None
