"""Cuts records down to the fields that some steps can touch, so that no others are read or made objects.

Code that only ever takes fields from a record cannot tell what class it has. So it gets the class that is
quickest to make and to read: a named tuple for `r.a`, a dict for `r["a"]`, and a tuple for `r[0]`.
"""

from __future__ import annotations

from collections import namedtuple
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from colspark.columns.column import Chunk, Column
from colspark.columns.shapes import NONE, Shape, Struct
from colspark.core import scope
from colspark.plan.steps import ROW_WISE, Kind
from colspark.runtime.interpreter import LoadedStep

_CLASS_PREFIX = "Fields "


class Projector:
    def __init__(self, steps: Sequence[LoadedStep]) -> None:
        self._steps = steps
        self._known: dict[tuple[Shape, bool], Any] = {}

    def project(self, chunk: Chunk, are_outputs_read: bool = True) -> Chunk:
        """Rows that give the steps' outputs as the chunk's do; or unless they are read, as many outputs."""
        if not isinstance(chunk, Column) or not isinstance(chunk.shape, Struct):
            return chunk
        key = chunk.shape, are_outputs_read
        if key not in self._known:
            self._known[key] = self._reads(*key)
        projected = _projected(chunk, self._known[key])
        if projected is not chunk and (task := scope.current()):
            task.projections[self] = chunk, projected
        return projected

    def _reads(self, shape: Shape, are_outputs_read: bool) -> Any:
        # Workers load this module for its classes, and need no compiler.
        from colspark.compiler.python.field_reads import field_reads

        functions = []
        for kind, arguments in self._steps:
            if kind is Kind.COUNT:
                break
            if kind not in ROW_WISE:
                return None
            functions.append(arguments[0])
            if kind is not Kind.FILTER:
                break
        else:
            if are_outputs_read:
                return None
        return field_reads(functions, shape)


def _projected(column: Column, reads: Any) -> Column:
    shape = column.shape
    if reads is None or reads.is_whole or not isinstance(shape, Struct):
        return column
    fields = {i: _projected(column.children[i], inner) for i, inner in sorted(reads.fields.items())}
    names = tuple(shape.names[i] for i in fields) if shape.names else ()
    if reads.ways == {"attribute"} and not any(name.startswith("_") for name in names):
        shape = Struct((), "named", names, _named_tuple(_CLASS_PREFIX + " ".join(names)))
    elif reads.ways == {"key"}:
        shape = Struct((), "dict", names)
    else:
        if reads.ways <= {"position"}:
            shape = Struct(shape.items[: max(fields, default=0) + 1])
        unread = Column(NONE, column.length)
        fields = {i: fields.get(i, unread) for i in range(len(shape.items))}
    children = list(fields.values())
    return Column(replace(shape, items=tuple(child.shape for child in children)), column.length, (), children)


@cache
def _named_tuple(name: str) -> type:
    cls = namedtuple("Fields", name.removeprefix(_CLASS_PREFIX), module=__name__)  # type: ignore[misc]
    cls.__qualname__ = name
    return cls


def __getattr__(name: str) -> type:
    """Lets those classes pickle by their names."""
    if not name.startswith(_CLASS_PREFIX):
        raise AttributeError(name)
    return _named_tuple(name)
