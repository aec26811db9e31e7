"""Arrow's types that no other type takes, such as intervals and decimals of over 38 digits.

They keep Arrow's bytes, so they move as any column does and go out as they came. Only pyarrow reads them.
"""

from __future__ import annotations

import copyreg
from dataclasses import dataclass
from functools import partial
from operator import attrgetter, methodcaller
from typing import Any

import numpy as np

from colspark.columns.arrow_buffers import array_of, values_of
from colspark.columns.arrow_restore import freeze_type, is_pickled, restore, thaw_type
from colspark.columns.layouts import ChildShape, Fields, FixedWidth, Parts, Shape
from colspark.columns.lazy_arrow import pa
from colspark.columns.types.numbers import INT


class Foreign(Shape):
    # From `freeze_type`.
    arrow_type: bytes
    # What its values are in Python.
    name: str

    def describe(self) -> str:
        return self.name

    @property
    def is_plain(self) -> bool:
        return not is_pickled(self.arrow_type) and super().is_plain


@dataclass(frozen=True, eq=False)
class ForeignFixed(Foreign, FixedWidth):
    arrow_type: bytes
    name: str
    dtype: str
    # The elements in a row.
    width: int
    stored_as = "arrow fixed"

    @property
    def dimensions(self) -> tuple[int, ...]:
        return (self.width,) if self.width > 1 else ()

    @classmethod
    def of_arrow(cls, kind: pa.DataType, child_shape: ChildShape | None = None) -> Shape | None:
        if kind.num_fields or isinstance(kind, pa.BaseExtensionType):
            return None
        size = min(kind.byte_width, 8)
        return cls(freeze_type(kind), _python_name(kind), f"int{8 * size}", kind.byte_width // size)

    def from_arrow(self, array: pa.Array) -> Parts:
        rows = values_of(array, f"V{array.type.byte_width}")
        return Parts([rows.view(self.dtype).reshape(len(array), *self.dimensions)])

    def to_arrow(self, parts: Parts, length: int, validity: pa.Buffer | None) -> pa.Array:
        kind = thaw_type(self.arrow_type)
        if pa.types.is_interval(kind):
            _let_intervals_pickle()
        return array_of(kind, length, validity, parts.buffers)


@dataclass(frozen=True, eq=False)
class ForeignNested(Foreign, Fields):
    """An extension type's storage; the fields of a struct whose names repeat; or a union's.

    A union has the number of the field that each row chooses, and then every field at full length.
    """

    arrow_type: bytes
    name: str
    stored_as = "arrow nested"

    @classmethod
    def of_arrow(cls, kind: pa.DataType, child_shape: ChildShape) -> Shape:
        if isinstance(kind, pa.BaseExtensionType):
            items = [child_shape(pa.field("storage", kind.storage_type), attrgetter("storage"))]
        elif pa.types.is_union(kind):
            items = [INT, *(child_shape(field, partial(_option, i)) for i, field in enumerate(kind))]
        else:
            items = [child_shape(field, methodcaller("field", i)) for i, field in enumerate(kind)]
        return cls(tuple(items), freeze_type(kind), str(kind))

    def from_arrow(self, array: pa.Array) -> Parts:
        if isinstance(array.type, pa.BaseExtensionType):
            return Parts((), [array.storage])
        if pa.types.is_union(array.type):
            options = [_option(i, array) for i in range(array.type.num_fields)]
            return Parts((), [pa.array(_choices(array)), *options])
        return Parts((), array.flatten())

    def to_arrow(self, parts: Parts, length: int, validity: pa.Buffer | None) -> pa.Array:
        kind = thaw_type(self.arrow_type)
        if isinstance(kind, pa.BaseExtensionType):
            return restore(parts.children[0], kind)
        if not pa.types.is_union(kind):
            fields = [restore(child, field.type) for child, field in zip(parts.children, kind, strict=True)]
            return array_of(kind, length, validity, children=fields)
        # A union has no nulls of its own: such a row chooses a field that is null there.
        choices = parts.children[0].fill_null(0).to_numpy()
        options, buffers = list(parts.children[1:]), [np.array(kind.type_codes, np.int8)[choices]]
        if kind.mode == "dense":
            buffers.append(np.arange(length, dtype=np.int32))
        fields = [restore(option, field.type) for option, field in zip(options, kind, strict=True)]
        return array_of(kind, length, None, buffers, fields)


def _let_intervals_pickle() -> None:
    """Rows that reach Python must pickle, and by itself pyarrow's class for an interval does not."""
    copyreg.pickle(pa.MonthDayNano, lambda value: (make_interval, tuple(value)))


def make_interval(months: int, days: int, nanoseconds: int) -> Any:
    """Saved pickle files refer to this function, so it must stay where it is."""
    _let_intervals_pickle()
    return pa.MonthDayNano((months, days, nanoseconds))


def _choices(union: pa.Array) -> np.ndarray:
    numbers = np.zeros(128, np.int64)
    numbers[union.type.type_codes] = range(union.type.num_fields)
    return numbers[values_of(union, np.int8)]


def _option(number: int, union: pa.Array) -> pa.Array:
    if union.type.mode == "sparse" or not len(union):
        return union.field(number)
    places = np.frombuffer(union.buffers()[2], np.int32, len(union), 4 * union.offset)
    return union.field(number).take(pa.array(places, mask=_choices(union) != number))


def _python_name(kind: pa.DataType) -> str:
    if pa.types.is_timestamp(kind):
        return "pd.Timestamp" if kind.unit == "ns" else "zoned datetime"
    if pa.types.is_duration(kind):
        return "pd.Timedelta" if kind.unit == "ns" else "timedelta"
    return "Decimal" if pa.types.is_decimal(kind) else "time" if pa.types.is_time(kind) else str(kind)
