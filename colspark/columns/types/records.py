"""Records: tuples, named tuples, `Row`s, instances of plain classes, and dicts with the same string keys."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import chain, repeat
from operator import countOf, methodcaller
from typing import Any, Literal, Self, cast

from colspark.columns import instances
from colspark.columns.arrow_buffers import array_of
from colspark.columns.column import Column
from colspark.columns.layouts import ChildShape, Fields, Parts, Shape
from colspark.columns.lazy_arrow import pa
from colspark.columns.named_tuples import hold_only_fields, is_named_tuple
from colspark.columns.types.arrays import NumpyScalar
from colspark.columns.types.none import NONE
from colspark.core.row import Row, arrow_types_of, field_names, make_row, make_rows
from colspark.core.world import classes
from colspark.core.world.thawing import for_rows

# Each field costs microseconds per chunk and a variable in a kernel; wider values are data, not records.
MAX_FIELDS = 256
# A longer list is a sequence, whatever its items are.
MAX_LIST_FIELDS = 32
# A record of more than twice as many fields would not fit a line of `explain()`, and shows only these.
DESCRIBED_FIELDS = 4
_CLASSES: dict[str, type] = {"tuple": tuple, "row": Row, "dict": dict, "list": list}


@dataclass(frozen=True, eq=False)
class Struct(Fields):
    kind: Literal["tuple", "named", "row", "dict", "series", "list", "object"] = "tuple"
    # One name per field for every kind but "tuple" and "list". A "series" is a row of a pandas frame, and a
    # "list" one that is used as a record, such as `[name, 3, 2.5]`.
    names: tuple[str, ...] = ()
    # The class of a "named" tuple or an "object", and never a task's copy of that.
    cls: type | None = None
    # For a "row" of a table, the Arrow types that its fields go out as again. See `arrow_restore`.
    arrow_types: bytes | None = None
    stored_as = "struct"
    is_container = True

    def __post_init__(self) -> None:
        if self.cls is not None:
            object.__setattr__(self, "cls", classes.original(self.cls))

    def describe(self) -> str:
        fields = [item.describe() for item in self.items]
        if self.names:
            fields = [f"{name}: {field}" for name, field in zip(self.names, fields, strict=True)]
        if len(fields) > 2 * DESCRIBED_FIELDS:
            fields[DESCRIBED_FIELDS:] = [f"... {len(fields) - DESCRIBED_FIELDS} more"]
        if self.kind in ("tuple", "list"):
            return f"{self.kind}[{', '.join(fields)}]"
        title = (
            self.cls.__name__ if self.cls else {"row": "Row", "dict": "dict", "series": "Series"}[self.kind]
        )
        return f"{title}({', '.join(fields)})"

    @property
    def python_class(self) -> type | None:
        return _CLASSES.get(self.kind) or for_rows(self.cls)

    @property
    def is_plain(self) -> bool:
        return self.kind != "object" and super().is_plain

    @property
    def is_mutable(self) -> bool:
        return self.kind == "object" or super().is_mutable

    @property
    def is_key(self) -> bool:  # type: ignore[override]
        """For other kinds than "object", `is_tuple` says."""
        return self.kind == "object" and instances.goes_by_fields(cast(type, self.cls), self.names)

    def compared_as(self, column: Column) -> Column:
        return Column(Struct(self.items), column.length, (), column.children) if self.is_key else column

    hashed_as = compared_as

    @property
    def outline(self) -> Hashable:
        return self.kind, self.names, self.cls, len(self.items)

    def widened(self, other: Self, children: Sequence[Shape]) -> Self:
        arrow_types = self.arrow_types if self.arrow_types == other.arrow_types else None
        return replace(self, items=tuple(children), arrow_types=arrow_types)

    @classmethod
    def takes(cls, python_class: type) -> bool:
        if python_class in (tuple, dict, Row):
            return True
        if issubclass(python_class, tuple):
            return is_named_tuple(python_class)
        return instances.is_plain_class(python_class)

    @classmethod
    def outline_of(cls, value: Any) -> Shape | None:
        if type(value) is list:
            return cls((NONE,) * len(value), "list") if 0 < len(value) <= MAX_LIST_FIELDS else None
        if not issubclass(type(value), tuple | dict):
            return cls._outline_of_instance(value)
        kind, items = type(value), (NONE,) * len(value)
        if len(value) > MAX_FIELDS and not (kind is Row and arrow_types_of(value)):
            return None
        if kind is tuple:
            return cls(items)
        if kind is dict:
            shape = cls(items, "dict", tuple(value))
        elif kind is not Row:
            if not hold_only_fields([value]):
                return None
            classes.note_use(kind)
            shape = cls(items, "named", value._fields, kind)
        elif (names := field_names(value)) is not None:
            shape = cls(items, "row", tuple(names), None, arrow_types_of(value))
        else:
            return None
        return shape if countOf(map(type, shape.names), str) == len(shape.names) == len(value) else None

    @classmethod
    def _outline_of_instance(cls, value: Any) -> Shape | None:
        kind, fields = type(value), instances.attributes_of(value)
        # One that refers to its own kind is a node of a graph, rather than a record.
        if len(fields) > MAX_FIELDS or kind in map(type, fields.values()):
            return None
        is_record = all(instances.can_hold(kind, name) for name in fields)
        return cls((NONE,) * len(fields), "object", tuple(fields), kind) if is_record else None

    @classmethod
    def traits(cls, values: Sequence[Any]) -> list[Any]:
        if not isinstance(values[0], tuple | list | dict):
            return list(map(tuple, instances.all_attributes(values)))
        if type(values[0]) is dict:
            keys = list(chain.from_iterable(values))
            if countOf(map(type, keys), str) == len(keys):
                return list(map(tuple, values))
            return [tuple(value) if set(map(type, value)) <= {str} else None for value in values]
        widths = list(map(len, values))
        if type(values[0]) is not Row or countOf(map(vars, values), vars(values[0])) == len(values):
            return widths
        names = (None if names is None else tuple(names) for names in map(field_names, values))
        return list(zip(widths, names, map(arrow_types_of, values), strict=True))

    def take_apart(self, values: Sequence[Any]) -> Parts | None:
        if self.kind == "named" and not hold_only_fields(values):
            return None
        if self.kind == "object":
            # Only a pickle would show that two rows are one object.
            if not self.is_key and len(set(map(id, values))) < len(values):
                return None
            values = instances.all_attributes(values)
        width, has_keys = len(self.items), self.kind in ("dict", "object")
        flat = list(chain.from_iterable(map(dict.values, values) if has_keys else values))
        return Parts((), [flat[i::width] for i in range(width)])

    def put_together(self, parts: Parts, length: int) -> list[Any]:
        if self.kind == "dict" and self.items:
            return list(map(_dict_maker(len(self.names))(*self.names), *parts.children))
        if self.kind == "object":
            return instances.make_instances(for_rows(self.cls), self.names, parts.children, length)
        records: Iterable[Any] = zip(*parts.children, strict=True) if self.items else repeat((), length)
        if self.kind == "tuple":
            return list(records)
        if self.kind == "row":
            return make_rows(self.names, records, self.arrow_types)
        return list(map(self.maker(), records))

    def reader(self, column: Column, children: list[Any]) -> Callable[[int], Any]:
        make = self.maker()
        return lambda row: make([read(row) for read in children])

    def maker(self) -> Callable[[Any], Any]:
        """A function from the values of a record's fields to the record."""
        if self.kind == "row":
            return partial(make_row, list(self.names), arrow_types=self.arrow_types)
        if self.kind == "dict":
            return lambda values: dict(zip(self.names, values, strict=True))
        if self.kind == "named":
            return partial(tuple.__new__, for_rows(self.cls))
        if self.kind == "object":
            return lambda values: self.put_together(Parts((), [[value] for value in values]), 1)[0]
        if self.kind != "series":
            return tuple if self.kind == "tuple" else list
        import pandas

        first = self.items[0]
        dtype = first.dtype if isinstance(first, NumpyScalar) and len(set(self.items)) == 1 else object
        return partial(pandas.Series, index=pandas.Index(self.names), dtype=dtype)

    @classmethod
    def of_arrow(cls, kind: pa.DataType, child_shape: ChildShape) -> Shape | None:
        if not pa.types.is_struct(kind) or len({field.name for field in kind}) < kind.num_fields:
            return None
        items = tuple(child_shape(field, methodcaller("field", i)) for i, field in enumerate(kind))
        return cls(items, "dict", tuple(field.name for field in kind))

    def from_arrow(self, array: pa.Array) -> Parts:
        return Parts((), array.flatten())

    def to_arrow(self, parts: Parts, length: int, validity: pa.Buffer | None) -> pa.Array | None:
        if self.kind == "list":
            return None
        names = self.names or positional_names(len(self.items))
        kind = pa.struct([(name, field.type) for name, field in zip(names, parts.children, strict=True)])
        return array_of(kind, length, validity, children=parts.children)


class ListRecord(Shape):
    """No shape itself: it tries the lists that `List` cannot hold, such as `["oak", 3]`, as records."""

    stored_as = "list as a record"

    @classmethod
    def takes(cls, python_class: type) -> bool:
        return python_class is list

    @classmethod
    def outline_of(cls, value: Any) -> Shape | None:
        # Trying deeper values twice at each level would take for ever on one that holds itself.
        nested = (
            item.values() if type(item) is dict else item
            for item in value
            if type(item) in (list, tuple, dict)
        )
        is_deep = not {list, tuple, dict}.isdisjoint(map(type, chain.from_iterable(nested)))
        return None if is_deep else Struct.outline_of(value)

    @classmethod
    def traits(cls, values: Sequence[Any]) -> list[Any]:
        return Struct.traits(values)


def positional_names(count: int) -> list[str]:
    """The names of a tuple's fields, as Spark gives them."""
    return [f"_{i}" for i in range(1, count + 1)]


@lru_cache(maxsize=MAX_FIELDS)
def _dict_maker(width: int) -> Callable[..., Callable[..., dict[str, Any]]]:
    """Takes keys and then values. A dict display is three times as fast as `dict(zip(keys, values))`."""
    keys, values = ([f"{letter}{i}" for i in range(width)] for letter in "kv")
    display = ", ".join(f"{key}: {value}" for key, value in zip(keys, values, strict=True))
    return eval(f"lambda {', '.join(keys)}: lambda {', '.join(values)}: {{{display}}}")
