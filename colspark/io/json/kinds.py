"""What has been seen at each place in a file's objects, and the Arrow type that holds exactly that."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from colspark.columns.arrow_columns import EXACT_FLOAT_LIMIT

# An object with more different keys than this is keyed by data, such as ids, and is no record.
MAX_NESTED_KEYS = 1000
# Types and shapes are walked recursively, which must stay well within Python's stack.
MAX_DEPTH = 64

_LEAVES = {
    frozenset[type](): pa.null(),
    frozenset([bool]): pa.bool_(),
    frozenset([int]): pa.int64(),
    frozenset([float]): pa.float64(),
    frozenset([int, float]): pa.float64(),
    frozenset([str]): pa.large_string(),
}


class TooDeep(Exception):
    pass


@dataclass
class ValuesSeen:
    """The values at one place in the objects: their top, a key below it, the items of a list, and so on."""

    max_keys: int = MAX_NESTED_KEYS
    # The classes of the values that are not null, and how many of those there were.
    classes: set[type] = field(default_factory=set)
    count: int = 0
    keys: dict[str, ValuesSeen] = field(default_factory=dict)
    items: ValuesSeen | None = None
    # Of the lists' items, nulls included.
    item_count: int = 0
    # An int that a float would round, and a value that Arrow cannot hold at all.
    has_long_int: bool = False
    has_misfit: bool = False

    def add(self, value: Any, depth: int = 0) -> None:
        if value is None:
            return
        if depth > MAX_DEPTH:
            raise TooDeep
        cls = type(value)
        self.classes.add(cls)
        self.count += 1
        if cls is dict:
            for key, item in value.items():
                if key not in self.keys:
                    if len(self.keys) == self.max_keys or not _is_unicode(key):
                        self.has_misfit = True
                        return
                    self.keys[key] = ValuesSeen()
                self.keys[key].add(item, depth + 1)
        elif cls is list:
            self.items = self.items or ValuesSeen()
            self.item_count += len(value)
            for item in value:
                self.items.add(item, depth + 1)
        elif cls is int and abs(value) > EXACT_FLOAT_LIMIT:
            self.has_long_int = True
            self.has_misfit |= not -(2**63) <= value < 2**63
        elif cls is str:
            self.has_misfit |= not _is_unicode(value)

    def add_array(self, array: pa.Array) -> None:
        """Count values that have a type which `arrow_type` gave earlier."""
        self.count += len(array) - array.null_count
        if types.is_struct(array.type):
            for key, values in zip(array.type, array.flatten(), strict=True):
                self.keys[key.name].add_array(values)
        elif self.items and types.is_list(array.type):
            self.item_count += len(items := array.flatten())
            self.items.add_array(items)
        elif types.is_integer(array.type):
            self.has_long_int |= _reaches_float_limit(array)

    @property
    def is_regular(self) -> bool:
        """Whether the values here, but not necessarily those inside them, are of one kind."""
        if self.has_misfit or (self.has_long_int and float in self.classes):
            return False
        return self.classes in ({dict}, {list}) or frozenset(self.classes) in _LEAVES

    def arrow_type(self) -> pa.DataType | None:
        """None if no type holds the values."""
        if not self.is_regular:
            return None
        if self.items:
            item = self.items.arrow_type()
            return None if item is None else pa.list_(item)
        if dict in self.classes:
            fields = [(key, place.arrow_type()) for key, place in self.keys.items()]
            return None if any(kind is None for _, kind in fields) else pa.struct(fields)
        return _LEAVES[frozenset(self.classes)]

    def has_nulls(self, slots: int) -> bool:
        """Whether any of the `slots` values that could be here is missing, or any value below them."""
        if self.count < slots or (self.items and self.items.has_nulls(self.item_count)):
            return True
        return any(place.has_nulls(self.count) for place in self.keys.values())

    def fitted(self, value: Any) -> Any:
        """The value as Arrow would give it, wherever the places are regular."""
        if value is None or not self.is_regular:
            return value
        if self.items:
            return list(map(self.items.fitted, value))
        if dict in self.classes:
            return {key: place.fitted(value.get(key)) for key, place in self.keys.items()}
        return float(value) if float in self.classes else value


def may_have_rounded(array: pa.Array) -> bool:
    """Whether any float is so large that it may have been a long int."""
    if types.is_struct(array.type):
        return any(map(may_have_rounded, array.flatten()))
    if types.is_list(array.type):
        return may_have_rounded(array.flatten())
    return types.is_floating(array.type) and _reaches_float_limit(array)


def _reaches_float_limit(numbers: pa.Array) -> bool:
    return any(abs(end or 0) >= EXACT_FLOAT_LIMIT for end in pc.min_max(numbers).as_py().values())


def _is_unicode(text: str) -> bool:
    """False for half of a surrogate pair, which JSON's escapes can write."""
    return text.isascii() or text.encode(errors="ignore").decode() == text
