"""Shapes: the Python type of a batch's rows, and with it their layout in memory."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Scalar:
    """A Python number or date: one buffer of `dtype`, with one element per row."""

    name: str
    dtype: str


@dataclass(frozen=True)
class NumpyScalar:
    """A NumPy scalar, which follows NumPy's rules: one buffer of `dtype`, such as "float32" or "bool"."""

    dtype: str


@dataclass(frozen=True)
class Vector:
    """A one-dimensional `ndarray`: one C-contiguous buffer of `dtype`, rows by `width`."""

    dtype: str
    width: int


@dataclass(frozen=True)
class Binary:
    """A run of bytes per row: a buffer of int64 offsets, one more than the rows, then a uint8 buffer.

    The first offset need not be zero.
    """

    name: str


@dataclass(frozen=True)
class Nothing:
    """`None`, which needs no buffer."""


@dataclass(frozen=True)
class Struct:
    """A fixed number of fields: no buffer, and one child per field, each as long as the parent."""

    items: tuple[Shape, ...]
    kind: Literal["tuple", "named", "row", "dict", "series", "list"] = "tuple"
    # One name per field for every kind but "tuple" and "list". A "series" is a row of a pandas frame, and a
    # "list" the short list that a fold keeps its state in, which no column holds.
    names: tuple[str, ...] = ()
    # The class of a "named" tuple.
    cls: type | None = None


@dataclass(frozen=True)
class List:
    """A run of items per row: a buffer of int64 offsets into one child. The first need not be zero."""

    item: Shape
    # A "group" is the `ResultIterable` of `groupByKey` and `cogroup`.
    kind: Literal["list", "group"] = "list"


@dataclass(frozen=True)
class Union:
    """One of several shapes: a uint8 buffer of option numbers, and one full-length child per option.

    A child's rows that are not chosen hold arbitrary values, but valid offsets and option numbers.
    Build these with `union`, which puts the options in their canonical order.
    """

    options: tuple[Shape, ...]


Shape = Scalar | NumpyScalar | Vector | Binary | Nothing | Struct | List | Union

NONE = Nothing()
BOOL = Scalar("bool", "uint8")
INT = Scalar("int", "int64")
FLOAT = Scalar("float", "float64")
# Days, and microseconds, since 1970-01-01. A DATETIME is naive and its `fold` is zero.
DATE = Scalar("date", "int64")
DATETIME = Scalar("datetime", "int64")
# Always valid UTF-8, so a string that holds a lone surrogate does not have this shape.
STR = Binary("str")
BYTES = Binary("bytes")
# A pickle per row: values of an Arrow type, such as decimal, that kernels can carry but not read.
OPAQUE = Binary("opaque")


def union(*shapes: Shape) -> Shape:
    """The shape that holds any of `shapes`: flat, without repeats, and with `None` as option zero."""
    options = {o for shape in shapes for o in (shape.options if isinstance(shape, Union) else (shape,))}
    ordered = sorted(options, key=lambda option: (option != NONE, describe(option)))
    return ordered[0] if len(ordered) == 1 else Union(tuple(ordered))


def children(shape: Shape) -> tuple[Shape, ...]:
    """The shapes of a column's children."""
    match shape:
        case Struct(items=items) | Union(options=items):
            return items
        case List(item=item):
            return (item,)
    return ()


def describe(shape: Shape) -> str:
    """The shape as a Python programmer would write its type."""
    match shape:
        case Scalar(name=name) | Binary(name=name):
            return name
        case NumpyScalar(dtype=dtype):
            return f"np.{dtype}"
        case Vector(dtype=dtype, width=width):
            return f"ndarray[{dtype}, {width}]"
        case List(item=item, kind=kind):
            return f"{kind}[{describe(item)}]"
        case Union(options=options):
            return " | ".join(map(describe, options))
        case Struct(items=items, kind="tuple"):
            return f"tuple[{', '.join(map(describe, items))}]"
        case Struct(items=items, kind=kind, names=names, cls=cls):
            fields = ", ".join(f"{n}: {describe(item)}" for n, item in zip(names, items, strict=True))
            title = cls.__name__ if cls else {"row": "Row", "dict": "dict", "series": "Series"}[kind]
            return f"{title}({fields})"
    return "None"
