"""Pickle files: any rows, kept as the chunks that they streamed as.

A file is `MAGIC`, a format version, and then `columns.frames`. Version 1 had frames of its own.
"""

from __future__ import annotations

import math
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from colspark.columns import version_1
from colspark.columns.column import Chunk
from colspark.columns.frames import VERSION, FileFrame, read_exactly, read_frames, write_frames
from colspark.core.errors import DamagedFile, NewerFormat
from colspark.core.scope import note_input_file
from colspark.io.listing import byte_ranges, list_files, split_size
from colspark.io.output.folder import OutputFolder, Part
from colspark.io.paths import Location, Path
from colspark.plan.operations import Source

MAGIC = b"colspark rows\n"
_HEADER = struct.Struct(f"<{len(MAGIC)}sH")
# The size, rows and CRC-32 of the payload that follows. The last frame is empty.
_FRAME_1 = struct.Struct("<QQI")
# A guess that serves only to judge whether compiling would pay.
TYPICAL_ROW_BYTES = 16


@dataclass(frozen=True)
class PickleWriter:
    folder: OutputFolder

    def __call__(self, chunks: Iterator[Chunk], partition: int, attempt_id: int) -> Part:
        part = Part(partition, attempt_id)
        with self.folder.write(part) as out:
            out.write(_HEADER.pack(MAGIC, VERSION))
            write_frames(out, chunks)
        return part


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
        note_input_file(self.file)
        with self.file.named_in_errors(), self.file.open() as raw:
            try:
                if self._read_version(raw) == 1:
                    yield from self._read_version_1(raw)
                else:
                    # The last split reads on to the closing frame, which shows that nothing is missing.
                    stop = self.stop if self.stop < self.file.size else math.inf
                    yield from map(FileFrame.chunk, read_frames(raw, self.start, stop))
            except (DamagedFile, NewerFormat) as error:
                raise type(error)(f"{self.file} cannot be read: {error}.") from None

    def _read_version_1(self, raw: Any) -> Iterator[Chunk]:
        position, end = _HEADER.size, raw.size()
        while position < self.stop or self.stop >= self.file.size:
            raw.seek(position)
            size, rows, checksum = _FRAME_1.unpack(read_exactly(raw, _FRAME_1.size))
            following = position + _FRAME_1.size + size
            if following > end:
                raise DamagedFile("it is cut short")
            if not size and following == end:
                return
            if position >= self.start:
                payload = raw.read(size)
                if not size or zlib.crc32(payload) != checksum:
                    raise DamagedFile(f"it is damaged near byte {position:,}")
                yield version_1.pickled_chunk(rows, payload)
            position = following

    def _read_version(self, raw: Any) -> int:
        header = raw.read(_HEADER.size)
        if header.startswith(b"SEQ"):
            raise ValueError(
                f"{self.file} is a Hadoop SequenceFile, as PySpark saves, which needs a JVM to read. "
                "Save it from PySpark as text or Parquet instead."
            )
        if len(header) < _HEADER.size and MAGIC.startswith(header[: len(MAGIC)]):
            raise DamagedFile("it is cut short")
        if not header.startswith(MAGIC):
            raise ValueError(f"{self.file} was not written by colspark's saveAsPickleFile.")
        if (version := _HEADER.unpack(header)[1]) > VERSION:
            raise ValueError(f"{self.file} has format version {version}, which needs a newer colspark.")
        return version
