"""The members of an `Enum` of the user's, by their positions in it."""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from colspark.columns import instances
from colspark.columns.column import Column
from colspark.columns.gather import take
from colspark.columns.layouts import Parts, Shape
from colspark.columns.types.numbers import INT, Scalar
from colspark.columns.types.text import STR
from colspark.core.world import classes
from colspark.core.world.thawing import for_rows

# A kernel tells members apart one by one.
MAX_MEMBERS = 256
# With one of these of its own, the user's code says which members are equal, or which a value stands for.
_HOOKS = frozenset({"__eq__", "__hash__", "_missing_", "__getattr__", "__getattribute__", "__reduce_ex__"})


def is_plain_enum(cls: Any) -> bool:
    if type(cls) not in (enum.EnumType,) or enum.Flag in cls.__mro__ or not instances.is_own(cls):
        return False
    members: Any = (vars(base).get(name) for base in cls.__mro__ for name in _HOOKS)
    homes: set[Any] = {getattr(getattr(m, "__func__", m), "__code__", None) for m in members} - {None}
    is_hooked = any(code.co_filename != enum.__file__ for code in homes)
    if is_hooked or not 0 < len(cls) <= MAX_MEMBERS:
        return False
    return cls._member_type_ is object or all(map(_is_its_value, cls))


def _is_its_value(member: Any) -> bool:
    """For a member that is also an `int` or a `str`."""
    value = member._value_
    shape = {int: INT, str: STR}.get(type(value))
    return shape is not None and member == value and shape.outline_of(value) == shape


@dataclass(frozen=True, eq=False)
class Member(Scalar):
    # Never a task's copy of the class.
    cls: Any
    # Stored with the rows, as the class may have gained members by the time that they are read.
    members: tuple[str, ...]

    stored_as, dtype, view = "enum", "int64", "i8"
    is_ordered = is_plain = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "cls", classes.original(self.cls))

    @property
    def python_class(self) -> Any:  # type: ignore[override]
        return for_rows(self.cls)

    @property
    def name(self) -> str:
        return str(self.cls.__name__)

    @classmethod
    def takes(cls, python_class: type) -> bool:
        return is_plain_enum(python_class)

    @classmethod
    def outline_of(cls, value: Any) -> Shape:
        return cls(type(value), tuple(type(value)._member_names_))

    def take_apart(self, values: Sequence[Any]) -> Parts:
        positions = {name: i for i, name in enumerate(self.members)}
        return Parts([np.array([positions[value._name_] for value in values], np.int64)])

    def put_together(self, parts: Parts, length: int) -> list[Any]:
        members = self.python_class.__members__
        return [members[self.members[position]] for position in parts.buffers[0].tolist()]

    def reader(self, column: Column, children: list[Any]) -> Callable[[int], Any]:
        return lambda row: self.python_class[self.members[column.buffers[0].item(row)]]

    def hashed_as(self, column: Column) -> Column:
        """A member hashes as its name, unless its class has the hash of the `int` or `str` that it is."""
        is_by_name = self.cls.__hash__ is enum.Enum.__hash__
        keys = list(self.members) if is_by_name else [self.cls[name]._value_ for name in self.members]
        shape = INT if type(keys[0]) is int else STR
        parts: Any = shape.take_apart(keys)
        # Those of an option that the row does not choose may be anything.
        return take(Column(shape, len(keys), parts.buffers), np.clip(column.buffers[0], 0, len(keys) - 1))
