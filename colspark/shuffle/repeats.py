"""A column that a row holds twice, as `sortBy` holds its key, is moved and stored once."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace

from colspark.columns.column import Column
from colspark.columns.layouts import ByteRuns, FixedWidth
from colspark.columns.shapes import NONE, Shape, Struct
from colspark.columns.spans import SpanColumn
from colspark.native import address_of

# The field numbers that lead from a row to one of its parts.
Path = tuple[int, ...]
# Each repeat's path, with the path of the first occurrence.
Repeats = tuple[tuple[Path, Path], ...]


def strip_repeats(column: Column) -> tuple[Column, Repeats]:
    """The column with `None` in the place of each leaf that it has had before."""
    repeats: list[tuple[Path, Path]] = []
    return _strip(column, (), {}, repeats), tuple(repeats)


def _strip(part: Column, path: Path, seen: dict[Hashable, Path], repeats: list[tuple[Path, Path]]) -> Column:
    shape = part.shape
    if isinstance(shape, Struct):
        before = len(repeats)
        fields = [_strip(child, (*path, i), seen, repeats) for i, child in enumerate(part.children)]
        if len(repeats) > before:
            return Column(replace(shape, items=tuple(f.shape for f in fields)), part.length, (), fields)
    elif isinstance(shape, FixedWidth | ByteRuns):
        own = part.narrow() or part.innermost()
        buffers = (own.starts, own.ends) if isinstance(own, SpanColumn) else own.buffers
        first = seen.setdefault((shape, buffers[0].dtype, *map(address_of, buffers)), path)
        if first != path:
            repeats.append((path, first))
            return Column(NONE, part.length)
    return part


def restore_repeats(stripped: Column, repeats: Repeats, shape: Shape) -> Column:
    """The inverse of `strip_repeats`, given the original shape."""
    return _restore(stripped, (), shape, {path: stripped.at(first) for path, first in repeats})


def _restore(part: Column, path: Path, wanted: Shape, firsts: dict[Path, Column]) -> Column:
    if path in firsts or not isinstance(wanted, Struct):
        return firsts.get(path, part)
    fields = [_restore(part.children[i], (*path, i), item, firsts) for i, item in enumerate(wanted.items)]
    return Column(wanted, part.length, (), fields)
