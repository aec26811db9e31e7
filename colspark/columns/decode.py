"""Columns to Python rows: all at once, a field at a time, or one row on demand."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from datetime import date
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np

from colspark.columns.column import Chunk, Column, PickledRows
from colspark.columns.leaves import EPOCH, EPOCH_ORDINAL, MICROSECOND
from colspark.columns.reshape import select, terminated
from colspark.columns.shapes import STR, Binary, List, NumpyScalar, Scalar, Struct, Union, Vector
from colspark.core.pickling import loads
from colspark.core.result_iterable import ResultIterable
from colspark.core.row import make_row, make_rows

# The NumPy types whose `tolist` gives each kind of scalar.
_VIEWS = {"bool": "?", "int": "i8", "float": "f8", "date": "M8[D]", "datetime": "M8[us]"}
# Splitting one string beats slicing it when the rows are many and short.
SPLIT_MIN_ROWS = 128
SPLIT_MAX_MEAN_BYTES = 40


def decode(chunk: Chunk) -> list[Any]:
    """The chunk's rows as fresh values, which the caller may change."""
    if isinstance(chunk, PickledRows):
        return loads(chunk.data)
    if not chunk.length:
        return []
    shape = chunk.shape
    if isinstance(shape, Scalar):
        return chunk.buffers[0].view(_VIEWS[shape.name]).tolist()
    if isinstance(shape, Struct):
        return _records(chunk, shape)
    if isinstance(shape, Binary):
        return _runs_of_bytes(chunk, shape)
    if isinstance(shape, NumpyScalar):
        return list(chunk.buffers[0].view(shape.dtype))
    if isinstance(shape, Vector):
        return list(chunk.buffers[0].view(shape.dtype).reshape(chunk.length, shape.width).copy())
    if isinstance(shape, List):
        offsets = chunk.buffers[0]
        lists = _cut(decode(chunk.children[0].slice(int(offsets[0]), int(offsets[-1]))), offsets)
        return lists if shape.kind == "list" else list(map(ResultIterable, lists))
    if isinstance(shape, Union):
        # Rows that are not chosen may hold anything, such as bytes that are not UTF-8.
        tags = chunk.buffers[0]
        options = [iter(decode(select(child, tags == i))) for i, child in enumerate(chunk.children)]
        return list(map(next, map(options.__getitem__, tags.tobytes())))
    return [None] * chunk.length


def _cut(whole: Any, offsets: np.ndarray) -> list[Any]:
    bounds = (offsets - offsets[0]).tolist()
    return [whole[start:stop] for start, stop in zip(bounds, bounds[1:], strict=False)]


def _runs_of_bytes(column: Column, shape: Binary) -> list[Any]:
    offsets, data = column.buffers
    data = data[offsets[0] : offsets[-1]]
    if shape != STR:
        runs = _cut(data.tobytes(), offsets)
        return runs if shape.name == "bytes" else list(map(loads, runs))
    count = column.length
    if count >= SPLIT_MIN_ROWS and len(data) <= count * SPLIT_MAX_MEAN_BYTES and data.all():
        return str(terminated(column, 0)[:-1].data, "utf-8").split("\0")
    text = str(data.data, "utf-8")
    if len(text) == len(data):
        return _cut(text, offsets)
    return list(map(bytes.decode, _cut(data.tobytes(), offsets)))


def _records(column: Column, shape: Struct) -> list[Any]:
    fields = [decode(child) for child in column.children]
    records: Iterable[Any] = zip(*fields, strict=True) if fields else repeat((), column.length)
    if shape.kind == "tuple":
        return list(records)
    if shape.kind == "row":
        return make_rows(shape.names, records)
    if shape.kind == "dict":
        return list(map(dict, map(zip, repeat(shape.names), records)))
    return list(map(_record_maker(shape), records))


def _record_maker(shape: Struct) -> Callable[[Any], Any]:
    """A function from a record's values to the record."""
    if shape.kind == "tuple":
        return tuple
    if shape.kind == "row":
        return partial(make_row, list(shape.names))
    if shape.kind == "dict":
        return lambda values: dict(zip(shape.names, values, strict=True))
    if shape.kind == "named":
        cls: Any = shape.cls
        return partial(tuple.__new__, cls)
    import pandas

    first = shape.items[0]
    dtype = first.dtype if isinstance(first, NumpyScalar) and len(set(shape.items)) == 1 else object
    return partial(pandas.Series, index=pandas.Index(shape.names), dtype=dtype)


def row_reader(column: Column) -> Callable[[int], Any]:
    """A function from a row's number to a fresh copy of it, for when only a few rows are wanted."""
    shape = column.shape
    if isinstance(shape, Scalar):
        number = column.buffers[0].view(bool).item if shape.name == "bool" else column.buffers[0].item
        if shape.name == "date":
            return lambda i: date.fromordinal(number(i) + EPOCH_ORDINAL)
        if shape.name == "datetime":
            return lambda i: EPOCH + number(i) * MICROSECOND
        return number
    if isinstance(shape, NumpyScalar):
        return column.buffers[0].view(shape.dtype).__getitem__
    if isinstance(shape, Vector):
        vectors = column.buffers[0].view(shape.dtype).reshape(column.length, shape.width)
        return lambda i: vectors[i].copy()
    if isinstance(shape, Binary):
        offset, data = column.buffers[0].item, column.buffers[1].data
        if shape == STR:
            return lambda i: str(data[offset(i) : offset(i + 1)], "utf-8")
        convert: Callable[[bytes], Any] = bytes if shape.name == "bytes" else loads
        return lambda i: convert(data[offset(i) : offset(i + 1)].tobytes())
    if isinstance(shape, List):
        return _list_reader(column, shape)
    readers = [row_reader(child) for child in column.children]
    if isinstance(shape, Union):
        tag = column.buffers[0].item
        return lambda i: readers[tag(i)](i)
    if isinstance(shape, Struct):
        make = _record_maker(shape)
        return lambda i: make([read(i) for read in readers])
    return lambda i: None


def _list_reader(column: Column, shape: List) -> Callable[[int], Any]:
    offset, items = column.buffers[0].item, column.children[0]
    read_item = row_reader(items)

    def read(i: int) -> Any:
        start, stop = offset(i), offset(i + 1)
        # Decoding a slice costs about as much as reading sixteen items.
        values = (
            list(map(read_item, range(start, stop)))
            if stop - start < 16
            else decode(items.slice(start, stop))
        )
        return values if shape.kind == "list" else ResultIterable(values)

    return read
