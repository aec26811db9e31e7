"""Finds the input columns that a refusal is about."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from colspark.compiler.model.values import CarriedType, Choice, Record, Value, describe
from colspark.compiler.refusals import Unsupported

MAX_COLUMNS = 3


def columns_behind(error: Unsupported, row: Value) -> tuple[str, ...]:
    """A sentence for each part of the input row whose type the refusal names, if the code was using it."""
    named = [(path, value) for path, value in _parts(row) if describe(value.type) in error.construct]
    used = {id(value) for value in _within(error.operands)}
    # The value may have come by way of a branch or a loop; but one that no rule can make is from a column.
    found = [(path, value) for path, value in named if id(value) in used] or [
        (path, value) for path, value in named if isinstance(value.type, CarriedType)
    ]
    return tuple(
        {
            _sentence(path, describe(value.type)): None
            for path, value in found
            if path or not isinstance(value, Record)
        }
    )[:MAX_COLUMNS]


def _parts(value: Value, path: str = "") -> Iterator[tuple[str, Value]]:
    if isinstance(value, Choice):
        for option in value.options:
            yield from _parts(option, path)
        return
    yield path, value
    if isinstance(value, Record):
        for i, item in enumerate(value.items):
            yield from _parts(item, path + (f".{value.type.names[i]}" if value.type.names else f"[{i}]"))


def _within(values: Iterable[Value]) -> Iterator[Value]:
    for value in values:
        # A method's value is that of its `receiver`.
        yield from (part for _, part in _parts(getattr(value, "receiver", value)))


def _sentence(path: str, type: str) -> str:
    values = f"{type}s" if type[1:-1].isidentifier() and not type.endswith("s`") else f"values of type {type}"
    if not path:
        return f"the rows are {values}"
    return f"the column `{path[1:]}` holds {values}" if path[0] == "." else f"`row{path}` holds {values}"
