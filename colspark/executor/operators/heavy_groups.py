"""Groups too large to gather by sorting: each is streamed out of its unit into a column of its own."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING

import numpy as np

from colspark.columns.blanks import blank
from colspark.columns.column import Chunk, Column
from colspark.columns.gather import take
from colspark.columns.layouts import Offsets
from colspark.columns.pairs import pair
from colspark.columns.reshape import cast, concat
from colspark.columns.shapes import NONE, List, Shape, Struct, Union
from colspark.executor.operators.buckets.limits import Limits, group_too_large
from colspark.executor.operators.buckets.routers import Router
from colspark.executor.operators.buckets.segments import chunks_of, columns_of, hold, rows_in
from colspark.executor.operators.buckets.units import Unit, by_hash, total_weight
from colspark.keys.normalized import Keys
from colspark.keys.table import KeyTable
from colspark.shuffle.files import map_file
from colspark.shuffle.tags import Tag
from colspark.storage.budget import available_memory

if TYPE_CHECKING:
    from colspark.executor.state import TaskState

# Enough keys to find one that holds a good part of a unit, which is this share of them.
SAMPLED_KEYS = 256
HEAVY_SHARE = 1 / 8
# A later step may turn a group into Python objects, which are several times its size.
MACHINE_SHARE = 1 / 8


def heavy_groups(
    unit: Unit, shapes: list[Struct], task: TaskState, limits: Limits
) -> Generator[Column, None, Unit]:
    """Yield the groups of the unit's heavy keys, and return its other rows."""
    while total_weight(unit) > limits.largest_unit_weight:
        if (key := _heavy_key(unit, shapes, limits)) is None:
            break
        table, rest, values = KeyTable(Keys(key)), [], []
        firsts: list[Column] = []
        for side, shape in zip(unit, shapes, strict=True):
            with ExitStack() as files:
                builder = _Builder(shape.items[1], task, limits, files)
                rest.append(
                    hold(task, _without(table, columns_of(side, shape, limits), builder, firsts), limits)
                )
                values.append(builder.finish())
        yield grouped(firsts[0], [(np.array([0, column.length]), column) for column in values])
        unit = rest
    return unit


def grouped(keys: Column, sides: list[tuple[np.ndarray, Column]]) -> Column:
    """The rows of a group operation, from each side's offsets and values."""
    groups = []
    for offsets, values in sides:
        if values.shape == NONE and values.length:
            # A list of plain NONE stands for lists that are all empty.
            values = cast(values, Union((NONE,)))
        groups.append(Column(List(values.shape, "group"), keys.length, (offsets,), (values,)))
    together = Column(Struct(tuple(each.shape for each in groups)), keys.length, (), groups)
    return pair(keys, together if len(groups) > 1 else groups[0])


def router_unless_heavy(limits: Limits, unit: Unit, bits: int, depth: int) -> Router | None:
    """Splitting a unit that starts with mostly one key would only copy that key's rows."""
    first = next(chunks_of(max(unit, key=rows_in), limits))
    if isinstance(first, Column):
        keys = take(first.children[0], np.arange(0, first.length, first.length // SAMPLED_KEYS + 1))
        if keys.length > SAMPLED_KEYS // 8 and np.bincount(KeyTable(Keys(keys)).ids).max() > keys.length / 2:
            return None
    return by_hash(unit, bits, depth)


def _heavy_key(unit: Unit, shapes: list[Struct], limits: Limits) -> Column | None:
    stride = max(1, sum(map(rows_in, unit)) // SAMPLED_KEYS)
    samples, passed = [], 0
    for side, shape in zip(unit, shapes, strict=True):
        for rows in columns_of(side, shape, limits):
            samples.append(take(rows.children[0], np.arange(-passed % stride, rows.length, stride)))
            passed += rows.length
    keys = concat(samples)
    table = KeyTable(Keys(keys))
    counts = np.bincount(table.ids)
    # A lone key could be a NaN, which would match nothing.
    return (
        take(keys, table.firsts[[counts.argmax()]])
        if counts.max() > max(1, HEAVY_SHARE * keys.length)
        else None
    )


def _without(
    table: KeyTable, columns: Iterator[Column], builder: _Builder, firsts: list[Column]
) -> Iterator[tuple[Tag, Chunk]]:
    """The rows whose key is not in the table. The others' values go to `builder`, and their first key too."""
    for rows in columns:
        ids, misses = table.find(Keys(rows.children[0], is_probe=True))
        if misses < rows.length:
            found = np.flatnonzero(ids == 0)
            firsts += [] if firsts else [take(rows.children[0], found[:1])]
            builder.append(take(rows.children[1], found))
        if misses:
            yield Tag(), take(rows, np.flatnonzero(ids))


class _Builder:
    """Joins columns in memory while they are small, and then in mapped files."""

    def __init__(self, shape: Shape, task: TaskState, limits: Limits, files: ExitStack) -> None:
        self._shape, self._task, self._limits, self._files = shape, task, limits, files
        self._parts: list[Column] = []
        self._nbytes = 0
        self._stored: _Stored | None = None
        self._most = max(limits.largest_group_bytes, int(available_memory() * MACHINE_SHARE))

    def append(self, column: Column) -> None:
        self._parts.append(column)
        self._nbytes += column.nbytes
        if self._nbytes > self._most:
            raise group_too_large(self._nbytes, self._most)
        if self._nbytes > self._limits.held_bytes:
            self._stored = self._stored or _Stored(self._shape, self._task, self._files)
            for part in self._parts:
                self._stored.append(part)
            self._parts = []

    def finish(self) -> Column:
        if self._stored is None:
            return concat(self._parts) if self._parts else blank(self._shape, 0)
        self._task.metrics.spill_rows += self._stored.length
        self._task.metrics.spill_bytes += self._nbytes
        return self._stored.finish()


class _Stored:
    """A column with a file for each buffer. It takes columns whose offsets start at zero."""

    def __init__(self, shape: Shape, task: TaskState, files: ExitStack) -> None:
        self._empty = blank(shape, 0)
        self._paths = [task.spill_path() for _ in self._empty.buffers]
        self._files = [files.enter_context(path.open("wb")) for path in self._paths]
        self._children = [_Stored(child, task, files) for child in shape.children]
        self.length = self._items = 0
        for file, buffer in zip(self._files, self._empty.buffers, strict=True):
            file.write(buffer.tobytes())

    def append(self, column: Column) -> None:
        buffers = list(column.buffers)
        if isinstance(column.shape, Offsets):
            buffers[0], self._items = buffers[0][1:] + self._items, self._items + int(buffers[0][-1])
        for file, buffer in zip(self._files, buffers, strict=True):
            file.write(buffer.data)
        for stored, child in zip(self._children, column.children, strict=True):
            stored.append(child)
        self.length += column.length

    def finish(self) -> Column:
        shape, buffers = self._empty.shape, []
        for path, file, empty in zip(self._paths, self._files, self._empty.buffers, strict=True):
            file.flush()
            values = map_file(path, file.tell()).view(empty.dtype)
            buffers.append(values.reshape(-1, *empty.shape[1:]))
            path.unlink()
        return Column(shape, self.length, buffers, [stored.finish() for stored in self._children])
