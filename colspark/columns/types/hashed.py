"""Sets, and dicts whose keys vary from row to row."""

from __future__ import annotations

from collections import Counter, OrderedDict, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from operator import attrgetter, countOf, methodcaller
from typing import Any

from colspark.columns.layouts import ItemRuns, Parts, Shape
from colspark.columns.runs import cut, offsets_of
from colspark.columns.types.none import NONE
from colspark.columns.types.records import Struct

# The factories that a column's `defaultdict`s may have. Calling one runs no code of the user's.
FACTORIES = (None, int, float, bool, str, list, set, dict, tuple, Counter)


def in_fixed_order(members: Collection[Any]) -> Iterable[Any]:
    """A set's members in an order that does not depend on the process's seed for hashing strings."""
    if len(members) < 2 or type(first := next(iter(members))) in (int, float):
        return members
    try:
        return sorted(members, key=in_fixed_order if type(first) is frozenset else None)  # type: ignore[arg-type]
    except (TypeError, ValueError, ArithmeticError):
        return sorted(members, key=repr)


@dataclass(frozen=True, eq=False)
class Set(ItemRuns):
    """The items of a row all differ."""

    cls: type = set
    stored_as = "set"

    def describe(self) -> str:
        return f"{self.cls.__name__}[{self.item.describe()}]"

    @property
    def python_class(self) -> type:
        return self.cls

    @property
    def is_mutable(self) -> bool:
        return self.cls is set

    @property
    def is_key(self) -> bool:  # type: ignore[override]
        return self.cls is frozenset

    @classmethod
    def takes(cls, python_class: type) -> bool:
        return python_class is set or python_class is frozenset

    @classmethod
    def outline_of(cls, value: Any) -> Shape:
        return cls(NONE, type(value))

    def take_apart(self, values: Sequence[Any]) -> Parts:
        return Parts([offsets_of(values)], [list(chain.from_iterable(map(in_fixed_order, values)))])

    def put_together(self, parts: Parts, length: int) -> list[Any]:
        return list(map(self.cls, cut(parts.children[0], parts.buffers[0])))


@dataclass(frozen=True, eq=False)
class Dict(ItemRuns):
    """The items are (key, value) tuples in the dict's order."""

    cls: type = dict
    # That of a `defaultdict`.
    factory: type | None = None
    stored_as = "dict"
    is_mutable = True

    def describe(self) -> str:
        return f"{self.cls.__name__}[{', '.join(part.describe() for part in self.item.children)}]"

    @property
    def python_class(self) -> type:
        return self.cls

    @classmethod
    def takes(cls, python_class: type) -> bool:
        return python_class in (dict, Counter, defaultdict, OrderedDict)

    @classmethod
    def suits(cls, values: Sequence[Any]) -> bool:
        """Dicts that have the same few string keys are records, or nothing."""
        is_record = type(values[0]) is dict and Struct.outline_of(values[0]) is not None
        return not is_record or countOf(map(tuple, values), tuple(values[0])) < len(values)

    @classmethod
    def outline_of(cls, value: Any) -> Shape | None:
        if type(value) is OrderedDict and vars(value):
            return None
        factory: Any = value.default_factory if type(value) is defaultdict else None
        return cls(NONE, type(value), factory) if any(factory is known for known in FACTORIES) else None

    @classmethod
    def traits(cls, values: Sequence[Any]) -> list[Any] | None:
        has_factory = type(values[0]) is defaultdict
        return list(map(id, map(attrgetter("default_factory"), values))) if has_factory else None

    def take_apart(self, values: Sequence[Any]) -> Parts | None:
        if self.cls is OrderedDict and any(map(vars, values)):
            return None
        return Parts([offsets_of(values)], [list(chain.from_iterable(map(methodcaller("items"), values)))])

    def put_together(self, parts: Parts, length: int) -> list[Any]:
        dicts = map(dict, cut(parts.children[0], parts.buffers[0]))
        if self.cls is dict:
            return list(dicts)
        return list(map(partial(defaultdict, self.factory) if self.cls is defaultdict else self.cls, dicts))
