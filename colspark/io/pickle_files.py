"""Pickle files: any rows, kept as the chunks that they streamed as.

A file is `MAGIC`, a format version, and frames, of which the last is empty. A frame is its payload's size,
row count and CRC-32, then the payload: a pickle of a description made of built-in types, so that it does
not depend on colspark's classes. Numbers are little-endian. Every version must stay readable for good.
"""

from __future__ import annotations

import pickle
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from colspark.columns.column import Chunk, Column, PickledRows
from colspark.columns.pickling import dumps
from colspark.columns.reshape import compact
from colspark.columns.shapes import NONE, Binary, List, NumpyScalar, Scalar, Shape, Struct, Union, Vector
from colspark.core.errors import DamagedFile
from colspark.core.pickling import loads
from colspark.io.listing import byte_ranges, list_files, split_size
from colspark.io.output.folder import OutputFolder, Part
from colspark.io.paths import Location, Path
from colspark.plan.operations import Source

MAGIC = b"colspark rows\n"
VERSION = 1
_HEADER = struct.Struct(f"<{len(MAGIC)}sH")
_FRAME = struct.Struct("<QQI")
# A guess that serves only to judge whether compiling would pay.
TYPICAL_ROW_BYTES = 16


@dataclass(frozen=True)
class PickleWriter:
    folder: OutputFolder

    def __call__(self, chunks: Iterator[Chunk], partition: int, attempt_id: int) -> Part:
        part = Part(partition, attempt_id)
        with self.folder.write(part) as out:
            out.write(_HEADER.pack(MAGIC, VERSION))
            for chunk in filter(len, chunks):
                payload = dumps(chunk.data if isinstance(chunk, PickledRows) else _describe(compact(chunk)))
                out.write(_FRAME.pack(len(payload), len(chunk), zlib.crc32(payload)))
                out.write(payload)
            out.write(_FRAME.pack(0, 0, 0))
        return part


def _describe(column: Column) -> tuple[Any, ...]:
    form: tuple[Any, ...]
    match column.shape:
        case Scalar(name=name, dtype=dtype):
            form = "scalar", name, dtype
        case NumpyScalar(dtype=dtype):
            form = "numpy", dtype
        case Vector(dtype=dtype, width=width):
            form = "vector", dtype, width
        case Binary(name=name):
            form = "binary", name
        case Struct(kind=kind, names=names, cls=cls):
            form = "struct", kind, names, cls
        case List(kind=run):
            form = "list", run
        case Union():
            form = ("union",)
        case _:
            form = ("none",)
    buffers = [
        (buffer.dtype.str, buffer.shape, pickle.PickleBuffer(buffer.data)) for buffer in column.buffers
    ]
    return form, column.length, buffers, [_describe(child) for child in column.children]


def _rebuild(form: tuple[Any, ...], length: int, buffers: list[Any], described: list[Any]) -> Column:
    children = [_rebuild(*child) for child in described]
    items = tuple(child.shape for child in children)
    shape: Shape
    match form:
        case "scalar", name, dtype:
            shape = Scalar(name, dtype)
        case "numpy", dtype:
            shape = NumpyScalar(dtype)
        case "vector", dtype, width:
            shape = Vector(dtype, width)
        case "binary", name:
            shape = Binary(name)
        case "struct", kind, names, cls:
            shape = Struct(items, kind, names, cls)
        case "list", kind:
            shape = List(items[0], kind)
        case _:
            shape = Union(items) if form == ("union",) else NONE
    arrays = [np.frombuffer(data, dtype).reshape(dimensions) for dtype, dimensions, data in buffers]
    return Column(shape, length, arrays, children)


def pickle_source(path: Path, min_partitions: int) -> Source:
    files = list_files(path, subfolders="refuse")
    size = split_size(files, min_partitions)
    # An empty file has no byte range, but must be read to be reported as damaged.
    splits = [PickleSplit(file, *span) for file in files for span in byte_ranges(max(file.size, 1), size)]
    return Source(splits, sum(file.size for file in files) // TYPICAL_ROW_BYTES)


@dataclass(frozen=True)
class PickleSplit:
    """The frames that start from byte `start` up to `stop`."""

    file: Location
    start: int
    stop: int
    length = None

    @property
    def input_bytes(self) -> int:
        return self.stop - self.start

    def read(self) -> Iterator[Chunk]:
        with self.file.named_in_errors(), self.file.open() as raw:
            self._check_header(raw.read_at(_HEADER.size, 0))
            position, end = _HEADER.size, raw.size()
            while position < self.stop or self.stop >= self.file.size:
                if position + _FRAME.size > end:
                    raise DamagedFile(f"{self.file} is cut short.")
                size, rows, checksum = _FRAME.unpack(raw.read_at(_FRAME.size, position))
                following = position + _FRAME.size + size
                if following > end:
                    raise DamagedFile(f"{self.file} is cut short.")
                if not size and following == end:
                    return
                if position >= self.start:
                    payload = raw.read_at(size, position + _FRAME.size)
                    if not size or zlib.crc32(payload) != checksum:
                        raise DamagedFile(f"{self.file} is damaged near byte {position:,}.")
                    content = loads(payload)
                    yield PickledRows(rows, content) if isinstance(content, bytes) else _rebuild(*content)
                position = following

    def _check_header(self, header: bytes) -> None:
        if header.startswith(b"SEQ"):
            raise ValueError(
                f"{self.file} is a Hadoop SequenceFile, as PySpark saves, which needs a JVM to read. "
                "Save it from PySpark as text or Parquet instead."
            )
        if len(header) < _HEADER.size and MAGIC.startswith(header[: len(MAGIC)]):
            raise DamagedFile(f"{self.file} is cut short.")
        if not header.startswith(MAGIC):
            raise ValueError(f"{self.file} was not written by colspark's saveAsPickleFile.")
        if (version := _HEADER.unpack(header)[1]) > VERSION:
            raise ValueError(f"{self.file} has format version {version}, which needs a newer colspark.")
