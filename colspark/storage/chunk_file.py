"""A stream of chunks as a file in which any damage is noticed.

The file is a magic word with the format's version, then one frame per chunk, then an empty closing frame.
A frame is a header, a description and a body. For a column those are its shape as JSON and an Arrow IPC
stream of one batch; pickled rows have no description, and their pickle is the body. The header holds the
frame's number, its rows, the two sizes and a CRC-32 of the two parts, and is followed by its own CRC-32.
"""

from __future__ import annotations

import struct
import zlib
from collections.abc import Iterable, Iterator
from typing import IO, Any

import pyarrow as pa

from colspark.columns.column import Chunk, Column, PickledRows
from colspark.columns.wire import from_record_batch, to_record_batch
from colspark.core.errors import ColsparkError, DamagedFile
from colspark.storage.shape_text import shape_from_text, shape_to_text

# Checkpoints are such files, so every version that was ever written must stay readable.
VERSION = 1

_MAGIC = b"colspark"
_START = struct.Struct("<8sI")
_HEADER = struct.Struct("<QQQQI")
_CHECK = struct.Struct("<I")


class NewerFormat(ColsparkError):
    """The file was written by a later release."""


def write_chunks(file: IO[bytes], chunks: Iterable[Chunk]) -> tuple[int, int]:
    """Write a whole file, and return its rows and bytes."""
    size = file.write(_START.pack(_MAGIC, VERSION))
    number = rows = 0
    for chunk in filter(len, chunks):
        if isinstance(chunk, Column):
            size += _write_frame(file, number, chunk.length, shape_to_text(chunk.shape).encode(), _ipc(chunk))
        else:
            size += _write_frame(file, number, chunk.length, b"", chunk.data)
        number, rows = number + 1, rows + chunk.length
    return rows, size + _write_frame(file, number, 0, b"", b"")


def read_chunks(file: IO[bytes], is_verified: bool = False) -> Iterator[Chunk]:
    """The chunks, each checked before it is given out, unless `verify` has just passed them."""
    for rows, description, body in _frames(file, check_bodies=not is_verified):
        if description:
            batch = pa.ipc.open_stream(pa.py_buffer(body)).read_next_batch()
            yield from_record_batch(batch, shape_from_text(description.decode()))
        else:
            yield PickledRows(rows, body)


def verify(file: IO[bytes]) -> None:
    """Check the whole file, and go back to its start."""
    for _ in _frames(file, check_bodies=True):
        pass
    file.seek(0)


def _ipc(column: Column) -> pa.Buffer:
    batch = to_record_batch(column)
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return sink.getvalue()


def _write_frame(file: IO[bytes], number: int, rows: int, description: bytes, body: Any) -> int:
    header = _HEADER.pack(
        number, rows, len(description), len(body), zlib.crc32(body, zlib.crc32(description))
    )
    return file.write(header + _CHECK.pack(zlib.crc32(header)) + description) + file.write(body)


def _frames(file: IO[bytes], check_bodies: bool) -> Iterator[tuple[int, bytes, bytes]]:
    magic, version = _START.unpack(_read(file, _START.size))
    if magic != _MAGIC or version == 0:
        raise DamagedFile("it does not start as a file of chunks does")
    if version > VERSION:
        raise NewerFormat(f"it has format {version}, and this release of colspark reads up to {VERSION}")
    expected = 0
    while True:
        header = _read(file, _HEADER.size)
        number, rows, description_size, body_size, checksum = _HEADER.unpack(header)
        if _CHECK.unpack(_read(file, _CHECK.size)) != (zlib.crc32(header),) or number != expected:
            raise DamagedFile("a header in it has been altered")
        if rows == 0:
            return
        description, body = _read(file, description_size), _read(file, body_size)
        if check_bodies and zlib.crc32(body, zlib.crc32(description)) != checksum:
            raise DamagedFile("its checksum does not match")
        yield rows, description, body
        expected += 1


def _read(file: IO[bytes], size: int) -> bytes:
    data = file.read(size)
    if len(data) < size:
        raise DamagedFile("it is cut short")
    return data
