"""What later code needs of a row, said without knowing the row's type."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from colspark.columns.named_tuples import is_named_tuple
from colspark.columns.shapes import Shape, Struct
from colspark.core.row import Row


class Look(NamedTuple):
    """One thing that is done to a value: `.name`, `[name]`, unpacking it into `name` parts, and so on."""

    # These three have a `Ranking` for their name: "best" takes the first few of a collection in some order,
    # "sorted" gives all of it in that order, and "ranked" compares one value of a group with the others.
    # A "call" is of `len`, `sum` or `list`, by name. "counted" is what the first two need of a group's value.
    how: Literal[
        "attribute", "item", "unpack", "is None", "anything", "best", "sorted", "ranked", "call", "counted"
    ]
    name: Any = None


ANYTHING, IS_NONE = Look("anything"), Look("is None")
LEN, SUM, LIST = (Look("call", name) for name in ("len", "sum", "list"))
# Each look is at the result of the one before. A field at the end of a path is taken, and not looked at.
Path = tuple[Look, ...]
Needs = frozenset[Path]
EVERYTHING: Needs = frozenset({(ANYTHING,)})
NOTHING: Needs = frozenset()


class Ranking(NamedTuple):
    """So many items with the `largest` keys, or the smallest."""

    count: int  # type: ignore[assignment]
    largest: bool
    # The fields of an item that make up its key, and whether the first is negated.
    fields: tuple[Path, ...]
    is_negated: bool


def is_everything(needs: Needs) -> bool:
    return (ANYTHING,) in needs


def covers(had: Needs, wanted: Needs) -> bool:
    """Whether rows that serve the first serve the second."""
    return all(
        path in had or any((*path[:i], ANYTHING) in had for i in range(len(path) + 1)) for path in wanted
    )


def field_number(shape: Shape, look: Look) -> int | None:
    """The field that a look is sure to give."""
    if not isinstance(shape, Struct) or not isinstance(cls := shape.python_class, type):
        return None
    how, name = look
    if how == "item" and type(name) is int:
        return name if issubclass(cls, tuple) and 0 <= name < len(shape.items) else None
    if how == "item":
        is_field = cls in (Row, dict)
    elif cls is Row:
        is_field = how == "attribute" and not name.startswith("__") and not hasattr(Row, name)
    else:
        is_field = how == "attribute" and shape.kind == "named" and is_named_tuple(cls)
    return shape.names.index(name) if is_field and name in shape.names else None


def by_field(shape: Shape, needs: Needs) -> dict[int, Needs] | None:
    """The needs of each field that is taken from a record. None if more than its fields could be seen."""
    if not isinstance(shape, Struct):
        return None
    fields = defaultdict[int, set[Path]](set)
    for look, *rest in needs:
        if (number := field_number(shape, look)) is not None:
            fields[number] |= {tuple(rest)} if rest else set()
        elif look != IS_NONE and not (
            look == Look("unpack", len(shape.items)) and field_number(shape, Look("item", 0)) == 0
        ):
            return None
    return {number: frozenset(paths) for number, paths in fields.items()}


class Part(NamedTuple):
    """A value that is a part of the row, as it is, or what `list` or `sorted` makes of one."""

    path: Path


class Packed(NamedTuple):
    """A new tuple."""

    items: tuple[Any, ...]


class OneOf(NamedTuple):
    options: tuple[Any, ...]


ROW = Part(())


def look_at(value: Any, look: Look, seen: set[Path]) -> Any:
    """What comes of it: a `Part`, a `Packed`, a `OneOf` or else None. What it needs is added to `seen`."""
    if isinstance(value, Part):
        seen.add((*value.path, look))
        is_followed = look.how in ("attribute", "item", "sorted") or look == LIST
        return Part((*value.path, look)) if is_followed else None
    if isinstance(value, OneOf):
        return OneOf(tuple(look_at(option, look, seen) for option in value.options))
    if not isinstance(value, Packed) or look in (IS_NONE, Look("unpack", len(value.items))):
        return None
    if look.how == "item" and type(look.name) is int and 0 <= look.name < len(value.items):
        return value.items[look.name]
    for item in value.items:
        look_at(item, ANYTHING, seen)
    return None


@dataclass(frozen=True, eq=False)
class Use:
    """What some code makes of a row, and what it needs of that row to do so."""

    result: Any
    paths: Iterable[Path] = ()

    def before(self, after: Needs) -> Needs:
        """What is needed of the row, given what is needed of the result."""
        return _before(self, after)


# The scheduler asks several times for each stage.
@lru_cache(maxsize=256)
def _before(use: Use, after: Needs) -> Needs:
    seen = set(use.paths)
    for path in after:
        value = use.result
        for look in path:
            value = look_at(value, look, seen)
    return EVERYTHING if (ANYTHING,) in seen else frozenset(seen)


USES_EVERYTHING = Use(None, EVERYTHING)
