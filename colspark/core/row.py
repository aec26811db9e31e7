"""`Row`: a tuple whose fields also have names."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Any


class Row(tuple):
    """A record that is read by position, by key or by attribute, and compares as a plain tuple.

    >>> tree = Row(species="oak", height=31)
    >>> tree.species, tree["height"], tree[0], "height" in tree
    ('oak', 31, 'oak', True)

    A `Row` of names alone is a maker of rows with those names:

    >>> Row("species", "height")("ash", 24)
    Row(species='ash', height=24)
    """

    # Absent from a row that was given no names. Rows made together share one instance dictionary.
    __fields__: Sequence[str]

    def __new__(cls, *args: Any, **kwargs: Any) -> Row:
        if not kwargs:
            return tuple.__new__(cls, args)
        if args:
            raise ValueError("[CANNOT_SET_TOGETHER] A Row takes values by position or by name, not both.")
        row = tuple.__new__(cls, kwargs.values())
        _set_dict(row, {"__fields__": list(kwargs)})
        return row

    def asDict(self, recursive: bool = False) -> dict[str, Any]:
        """The fields by name; with `recursive`, rows nested in rows, lists and dicts become dicts too.

        >>> Row(plot=7, tree=Row(species="oak")).asDict(recursive=True)
        {'plot': 7, 'tree': {'species': 'oak'}}
        """
        names = self.__dict__.get("__fields__")
        if names is None:
            raise TypeError("[CANNOT_CONVERT_TYPE] This Row has no field names, so it cannot become a dict.")
        return dict(zip(names, map(_without_rows, self) if recursive else self))  # noqa: B905

    def __call__(self, *values: Any) -> Row:
        if len(values) > len(self):
            raise ValueError(f"[TOO_MANY_VALUES] {self!r} names {len(self)} fields, but got {len(values)}.")
        return make_row(self, values)

    def __contains__(self, item: object) -> bool:
        names = field_names(self)
        return tuple.__contains__(self, item) if names is None else item in names

    def __getitem__(self, key: Any) -> Any:
        if type(key) is not str and isinstance(key, (int, slice)):
            return _item(self, key)
        try:
            return _item(self, self.__fields__.index(key))
        except IndexError:
            raise KeyError(key) from None
        except ValueError:
            raise ValueError(f"Row has no field {key!r}; its fields are {list(self.__fields__)}") from None

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("__"):
            try:
                value = _item(self, self.__fields__.index(name))
            except (AttributeError, IndexError, ValueError):
                pass
            else:
                if _spare_properties and not name.startswith("_"):
                    _add_property(name)
                return value
        raise AttributeError(f"Row has no field {name!r}; its fields are {list(field_names(self) or ())}")

    def __setattr__(self, name: str, value: Any) -> None:
        if name != "__fields__":
            raise RuntimeError("[READ_ONLY] A Row is read-only.")
        _set_dict(self, {name: value})

    def __reduce__(self) -> tuple[Any, ...]:
        names = field_names(self)
        if names is None:
            return type(self), tuple(self)
        arrow_types = arrow_types_of(self)
        return make_row, (names, tuple(self)) if arrow_types is None else (names, tuple(self), arrow_types)

    def __repr__(self) -> str:
        names = field_names(self)
        if names is None:
            return f"<Row({', '.join(map(repr, self))})>"
        return f"Row({', '.join(f'{name}={value!r}' for name, value in zip(names, self, strict=False))})"


_item = tuple.__getitem__
_set_dict = vars(Row)["__dict__"].__set__
_spare_properties = 0


def learn_field_names() -> None:
    """From now on, give `Row` a property for each name that is read, which is four times as quick.

    This is for Python workers. Elsewhere, the compiler tells fields from methods by what the class has.
    """
    global _spare_properties
    _spare_properties = 1024


def _add_property(name: str) -> None:
    global _spare_properties

    def field(row: Row) -> Any:
        try:
            return _item(row, row.__fields__.index(name))
        except (IndexError, ValueError):
            raise AttributeError(name) from None

    _spare_properties -= 1
    setattr(Row, name, property(field))


def field_names(row: Row) -> Sequence[str] | None:
    return row.__dict__.get("__fields__")


def record_names(record: Any) -> Sequence[str] | None:
    """The field names of a `Row` or a named tuple."""
    return field_names(record) if isinstance(record, Row) else getattr(record, "_fields", None)


def arrow_types_of(row: Row) -> bytes | None:
    """For a row of a table, what `columns.arrow_restore` needs to give its fields their types again."""
    return row.__dict__.get("__arrow_types__")


def _attributes(names: Sequence[str], arrow_types: bytes | None) -> dict[str, Any]:
    return (
        {"__fields__": names}
        if arrow_types is None
        else {"__fields__": names, "__arrow_types__": arrow_types}
    )


def make_row(names: Sequence[str], values: Iterable[Any], arrow_types: bytes | None = None) -> Row:
    """A row with these names. Saved pickle files refer to this function, so it must stay where it is."""
    row = tuple.__new__(Row, values)
    _set_dict(row, _attributes(names, arrow_types))
    return row


def make_rows(
    names: Sequence[str], records: Iterable[Iterable[Any]], arrow_types: bytes | None = None
) -> list[Row]:
    """Many rows with the same names, without running any Python code per row."""
    rows: list[Any] = list(map(tuple.__new__, repeat(Row), records))
    deque(map(_set_dict, rows, repeat(_attributes(list(names), arrow_types))), maxlen=0)
    return rows


def _without_rows(value: Any) -> Any:
    if isinstance(value, Row):
        return value.asDict(recursive=True)
    if isinstance(value, list):
        return [_without_rows(item) for item in value]
    if isinstance(value, dict):
        return {key: _without_rows(item) for key, item in value.items()}
    return value
