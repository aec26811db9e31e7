"""What a shape is: a layout, which says where its bytes lie, and a type, which gives them meaning.

A type is a subclass of a layout, and overrides those methods of `Shape` that apply to it. They deal with one
level of a value; `encode`, `decode`, `arrow_in` and `arrow_columns` go on to the children.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

if TYPE_CHECKING:
    import pyarrow as pa
    from numpy import ndarray

    from colspark.columns.column import Column


class Parts(NamedTuple):
    """One level of some rows. Each child is a list of Python values or an Arrow array, as the method says."""

    buffers: Sequence[ndarray] = ()
    children: Sequence[Any] = ()


# Gives a child's shape, from its Arrow field and a function that takes it out of an array of the parent.
ChildShape = Callable[["pa.Field", Callable[["pa.Array"], "pa.Array"]], "Shape"]


@dataclass(frozen=True, eq=False)
class Shape:
    """The exact Python type of a column's rows. A subclass with parameters is a frozen dataclass of them."""

    # The type's name in stored files, so it must never change.
    stored_as: ClassVar[str]
    # Whether it holds other values. A container shares a Union with nothing but `None`.
    is_container: ClassVar[bool] = False
    # Whether it has `compared_as` and `hashed_as`, and whether `<` follows `compared_as` too.
    is_key: ClassVar[bool] = False
    is_ordered: ClassVar[bool] = False

    def describe(self) -> str:
        """The type as a Python programmer would write it, for `explain()` and errors."""
        raise NotImplementedError

    # Python values.

    @property
    def python_class(self) -> type | None:
        """The exact class of every row, if there is one."""
        return None

    @property
    def is_plain(self) -> bool:
        """Whether making its values, and hashing and comparing them, runs none of the user's code."""
        return all(child.is_plain for child in self.children)

    @property
    def is_mutable(self) -> bool:
        """Whether a row, or a part of one, can be changed in place."""
        return self.python_class in (list, dict) or any(child.is_mutable for child in self.children)

    @classmethod
    def takes(cls, python_class: type) -> bool:
        """Whether values of exactly this class may have this type."""
        return False

    @classmethod
    def suits(cls, values: Sequence[Any]) -> bool:
        """Whether it is worth trying for these values, of a class that it takes."""
        return True

    @classmethod
    def outline_of(cls, value: Any) -> Shape | None:
        """The shape of a value whose class it takes, with any shapes as children. None if it has none."""
        return cls()

    @classmethod
    def traits(cls, values: Sequence[Any]) -> list[Any] | None:
        """For each value, something that is equal only if their outlines are. None if all are alike."""
        return None

    def take_apart(self, values: Sequence[Any]) -> Parts | None:
        """The buffers, and each child's values. None if `outline_of` would refuse one of the values."""
        raise NotImplementedError

    def put_together(self, parts: Parts, length: int) -> list[Any]:
        """Fresh values, which share no memory with the buffers. Offsets start at zero."""
        raise NotImplementedError

    def reader(self, column: Column, children: list[Callable[[int], Any]]) -> Callable[[int], Any] | None:
        """A quicker way to one row than decoding a slice, given the same for each child."""
        return None

    # Arrow.

    @classmethod
    def of_arrow(cls, kind: pa.DataType, child_shape: ChildShape) -> Shape | None:
        """The shape of this type whose rows are what pyarrow gives for arrays of `kind`, if there is one."""
        return None

    def from_arrow(self, array: pa.Array) -> Parts:
        """The buffers and the children's arrays. What lies under a null does not matter."""
        raise NotImplementedError

    def to_arrow(self, parts: Parts, length: int, validity: pa.Buffer | None) -> pa.Array | None:
        """The rows as users expect them in Arrow. With None, Arrow is left to convert the Python values."""
        return None

    # Keys.

    def compared_as(self, column: Column) -> Column:
        """Numbers, text or tuples of them, which are equal exactly where the rows are.

        Those types themselves give the column back, here and in `hashed_as`.
        """
        return column

    def hashed_as(self, column: Column) -> Column:
        """Numbers, text or tuples of them, for which `hash` gives what it gives for the rows."""
        return column

    # What types seldom override.

    @property
    def children(self) -> tuple[Shape, ...]:
        return ()

    def with_children(self, children: Sequence[Shape]) -> Self:
        return self

    @property
    def outline(self) -> Hashable:
        """What two shapes must share for a third to hold both, by widening their children."""
        return self.with_children([Shape()] * len(self.children))

    def widened(self, other: Self, children: Sequence[Shape]) -> Self:
        """The shape that holds `other` too, which has the same outline, given children that hold both's."""
        return self.with_children(children)

    def holding(self, column: Column) -> Column:
        """For a shape without children that `widened` gives: the rows of a narrower one, in this shape."""
        raise NotImplementedError

    @property
    def parameters(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    # Shapes are compared and looked up for every batch, so what that takes is worked out once.

    @cached_property
    def _identity(self) -> tuple[int, tuple[Any, ...]]:
        values = self._parameters()
        return hash((type(self), values)), values

    def __eq__(self, other: Any) -> bool:
        if self is other:
            return True
        if type(other) is not type(self) or self._identity != other._identity:
            return False
        # Next time, their fields need not be compared.
        other.__dict__["_identity"] = self._identity
        return True

    def __hash__(self) -> int:
        return self._identity[0]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._parameters()

    def _parameters(self) -> tuple[Any, ...]:
        return tuple(map(self.__getattribute__, self.__match_args__))


class FixedWidth(Shape):
    """One C-contiguous buffer of `dtype`, with an element for each row, or an array of `dimensions`."""

    dtype: str

    @property
    def dimensions(self) -> tuple[int, ...]:
        return ()


class Offsets(Shape):
    """A run of things for each row. Its first buffer has int64 offsets, one more than the rows.

    The first offset need not be zero.
    """


class ByteRuns(Offsets):
    """The offsets are into a second buffer, of uint8."""


@dataclass(frozen=True, eq=False)
class ItemRuns(Offsets):
    """The offsets are into one child. If that is plain `NONE`, every run is empty."""

    item: Shape
    is_container = True

    @property
    def children(self) -> tuple[Shape, ...]:
        return (self.item,)

    def with_children(self, children: Sequence[Shape]) -> Self:
        return replace(self, item=children[0])


@dataclass(frozen=True, eq=False)
class Fields(Shape):
    """A struct: no buffer, and one child for each field, as long as the parent."""

    items: tuple[Shape, ...]

    @property
    def children(self) -> tuple[Shape, ...]:
        return self.items

    def with_children(self, children: Sequence[Shape]) -> Self:
        return replace(self, items=tuple(children))


@dataclass(frozen=True, eq=False)
class Union(Shape):
    """One of several shapes: a uint8 buffer of option numbers, and one full-length child for each option.

    A child's rows that are not chosen hold arbitrary values, but valid offsets and option numbers.
    Build these with `union`, which puts the options in their canonical order.
    """

    options: tuple[Shape, ...]
    stored_as = "union"

    @property
    def children(self) -> tuple[Shape, ...]:
        return self.options

    def with_children(self, children: Sequence[Shape]) -> Self:
        return replace(self, options=tuple(children))

    def describe(self) -> str:
        return " | ".join(option.describe() for option in self.options)


def buffer_types(shape: Shape) -> list[tuple[str, tuple[int, ...]]]:
    """The dtype of each of a column's own buffers, and its dimensions after the first."""
    if isinstance(shape, FixedWidth):
        return [(shape.dtype, shape.dimensions)]
    if isinstance(shape, Offsets):
        return [("int64", ()), ("uint8", ())] if isinstance(shape, ByteRuns) else [("int64", ())]
    return [("uint8", ())] if isinstance(shape, Union) else []
