"""Chunks as frames in a file, in which any damage is noticed. Checkpoints and pickle files share this format.

A frame is a header, a description and a body. The header holds the frame's number, its rows, the two sizes
and a CRC-32 of the two parts, and is followed by its own CRC-32. A frame without rows ends the file.

For a column, the description is its shape as `shape_text` writes it. The body is its buffers, each column's
before its children's, with offsets that start at zero, each padded to eight bytes. Pickled rows have no
description, and their pickle is the body. Numbers are little-endian.
"""

from __future__ import annotations

import math
import struct
import zlib
from collections.abc import Iterable, Iterator
from typing import IO, Any, NamedTuple

import numpy as np

from colspark.columns.column import Chunk, Column, PickledRows
from colspark.columns.layouts import Offsets, Shape, buffer_types
from colspark.columns.shape_text import shape_from_text, shape_to_text
from colspark.core.errors import DamagedFile

# Users keep such files, so every version that was ever written must stay readable.
VERSION = 2

_HEADER = struct.Struct("<QQQQI")
_CHECK = struct.Struct("<I")
_PADDING = 8
# Buffers smaller than this are joined, as a write costs as much as copying them.
_JOINED_BYTES = 16 << 10


class FileFrame(NamedTuple):
    rows: int
    description: bytes
    body: bytes

    def chunk(self) -> Chunk:
        if not self.description:
            return PickledRows(self.rows, self.body)
        return _column(shape_from_text(self.description.decode()), self.rows, self.body, 0)[0]


def write_frames(file: IO[bytes], chunks: Iterable[Chunk]) -> tuple[int, int]:
    """Write the chunks and the closing frame, and return their rows and bytes."""
    number = rows = size = 0
    for chunk in filter(len, chunks):
        if isinstance(chunk, Column):
            size += _write(
                file, number, chunk.length, shape_to_text(chunk.shape).encode(), list(_body(chunk))
            )
        else:
            size += _write(file, number, chunk.length, b"", [chunk.data])
        number, rows = number + 1, rows + chunk.length
    return rows, size + _write(file, number, 0, b"", [])


def _body(column: Column) -> Iterator[Any]:
    own = column.trimmed()
    for buffer in own.buffers:
        yield buffer.reshape(-1).view(np.uint8).data
        yield bytes(-buffer.nbytes % _PADDING)
    for child in own.children:
        yield from _body(child)


def _write(file: IO[bytes], number: int, rows: int, description: bytes, body: list[Any]) -> int:
    checksum, size = zlib.crc32(description), sum(map(len, body))
    for part in body:
        checksum = zlib.crc32(part, checksum)
    header = _HEADER.pack(number, rows, len(description), size, checksum)
    parts = [header + _CHECK.pack(zlib.crc32(header)) + description, *filter(len, body)]
    for part in [b"".join(parts)] if size < _JOINED_BYTES * len(parts) else parts:
        file.write(part)
    return len(parts[0]) + size


def _column(shape: Shape, length: int, body: bytes, position: int) -> tuple[Column, int]:
    """The column whose buffers start at `position`, and where they end."""
    buffers, children, count = [], [], length
    for i, (dtype, dimensions) in enumerate(buffer_types(shape)):
        is_offsets = isinstance(shape, Offsets) and i == 0
        buffer = np.frombuffer(body, dtype, (count + is_offsets) * math.prod(dimensions), position)
        buffers.append(buffer.reshape(count + is_offsets, *dimensions))
        position += buffer.nbytes + -buffer.nbytes % _PADDING
        count = buffer.item(-1) if is_offsets else count
    for own in shape.children:
        child, position = _column(own, count, body, position)
        children.append(child)
    return Column(shape, length, buffers, children), position


def read_frames(
    file: IO[bytes], start: int = 0, stop: float = math.inf, is_verified: bool = False
) -> Iterator[FileFrame]:
    """The frames from the file's position on, or only those that begin from byte `start` up to `stop`.

    Each is checked before it is given out, unless the file `is_verified` already.
    """
    expected = 0
    while (position := file.tell()) < stop:
        header = read_exactly(file, _HEADER.size + _CHECK.size)
        number, rows, description_size, body_size, checksum = _HEADER.unpack_from(header)
        if header[_HEADER.size :] != _CHECK.pack(zlib.crc32(header[: _HEADER.size])) or number != expected:
            raise DamagedFile(f"it is damaged near byte {position:,}")
        if rows == 0:
            if file.read(1):
                raise DamagedFile(f"it is damaged: more follows its end, at byte {file.tell() - 1:,}")
            return
        expected += 1
        if position < start:
            file.seek(min(position + len(header) + description_size + body_size, file.seek(0, 2)))
            continue
        description, body = read_exactly(file, description_size), read_exactly(file, body_size)
        if not is_verified and zlib.crc32(body, zlib.crc32(description)) != checksum:
            raise DamagedFile(f"it is damaged after byte {position:,}: its checksum does not match")
        yield FileFrame(rows, description, body)


def read_exactly(file: IO[bytes], size: int) -> bytes:
    data = file.read(size)
    if len(data) < size:
        raise DamagedFile("it is cut short")
    return data
