"""The shapes that kernels can compute with, under one name, and the functions on any shape."""

from __future__ import annotations

import math

from colspark.columns.layouts import ByteRuns, FixedWidth, ItemRuns, Shape, Union
from colspark.columns.types.arrays import Array, NumpyScalar, Vector
from colspark.columns.types.dates import DATE, DATETIME
from colspark.columns.types.decimals import DECIMAL, AnyDecimal, FixedDecimal
from colspark.columns.types.hashed import Dict, Set
from colspark.columns.types.lists import List, VariableTuple
from colspark.columns.types.none import NONE, Nothing
from colspark.columns.types.numbers import BOOL, FLOAT, INT, Scalar
from colspark.columns.types.opaque import OPAQUE
from colspark.columns.types.records import Struct
from colspark.columns.types.text import BYTES, STR, Binary

__all__ = [
    "BOOL",
    "BYTES",
    "DATE",
    "DATETIME",
    "DECIMAL",
    "FLOAT",
    "INT",
    "NONE",
    "OPAQUE",
    "STR",
    "AnyDecimal",
    "Array",
    "Binary",
    "FixedDecimal",
    "Dict",
    "List",
    "Nothing",
    "NumpyScalar",
    "Scalar",
    "Set",
    "Shape",
    "Struct",
    "Union",
    "VariableTuple",
    "Vector",
    "carried_as",
    "kernels_can_read",
    "union",
]


def union(*shapes: Shape) -> Shape:
    """The shape that holds any of `shapes`: flat, without repeats, and with `None` as option zero."""
    options = {o for shape in shapes for o in (shape.options if isinstance(shape, Union) else (shape,))}
    ordered = sorted(options, key=lambda option: (option != NONE, option.describe(), repr(option)))
    return ordered[0] if len(ordered) == 1 else Union(tuple(ordered))


def kernels_can_read(shape: Shape) -> bool:
    """Whether it is one of the shapes named here, whatever its children are."""
    return isinstance(
        shape, Scalar | Binary | NumpyScalar | Vector | Array | Nothing | Struct | List | Set | Dict | Union
    )


def carried_as(shape: Shape) -> Shape:
    """The known shape with the same buffers and children, in which a kernel passes on what it cannot read."""
    if kernels_can_read(shape):
        return shape
    if isinstance(shape, FixedWidth):
        return (
            Vector(shape.dtype, math.prod(shape.dimensions)) if shape.dimensions else NumpyScalar(shape.dtype)
        )
    if isinstance(shape, ItemRuns):
        return List(shape.item)
    return BYTES if isinstance(shape, ByteRuns) else Struct(shape.children)


def own_classes(shape: Shape) -> frozenset[type]:
    """The classes of the user's that its rows are made of."""
    parameters = () if isinstance(shape, Set | Dict) else shape.parameters.values()
    named = frozenset(value for value in parameters if isinstance(value, type))
    return named.union(*map(own_classes, shape.children))
