"""A checkpoint's part, or a block on disk: a magic word, the format's version, and then `columns.frames`."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator
from typing import IO

from colspark.columns import version_1
from colspark.columns.column import Chunk
from colspark.columns.frames import VERSION, read_exactly, read_frames, write_frames
from colspark.core.errors import DamagedFile, NewerFormat

_MAGIC = b"colspark"
_START = struct.Struct("<8sI")


def write_chunks(file: IO[bytes], chunks: Iterable[Chunk]) -> tuple[int, int]:
    """Write a whole file, and return its rows and bytes."""
    file.write(_START.pack(_MAGIC, VERSION))
    rows, size = write_frames(file, chunks)
    return rows, _START.size + size


def read_chunks(file: IO[bytes], is_verified: bool = False) -> Iterator[Chunk]:
    """The chunks, each checked before it is given out, unless `verify` has just passed them."""
    version = _read_version(file)
    for frame in read_frames(file, is_verified=is_verified):
        yield version_1.checkpoint_chunk(frame) if version == 1 else frame.chunk()


def verify(file: IO[bytes]) -> None:
    """Check the whole of a file that this release wrote, and go back to its start."""
    if _read_version(file) != VERSION:
        raise DamagedFile("its version has been altered")
    for _ in read_frames(file):
        pass
    file.seek(0)


def _read_version(file: IO[bytes]) -> int:
    magic, version = _START.unpack(read_exactly(file, _START.size))
    if magic != _MAGIC or version == 0:
        raise DamagedFile("it does not start as a file of chunks does")
    if version > VERSION:
        raise NewerFormat(f"it has format {version}, and this release of colspark reads up to {VERSION}")
    return version
