"""Reading files whole, or as records of a fixed size."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from colspark.columns.buffers import BATCH_BYTES, BATCH_ROWS
from colspark.columns.column import Column
from colspark.columns.runs import bytes_buffers
from colspark.columns.shapes import BYTES, STR, Binary, Struct
from colspark.core.scope import note_input_file
from colspark.io.decoding import Decoding, is_utf8
from colspark.io.listing import MAX_SPLIT_BYTES, byte_ranges, list_files
from colspark.io.paths import CHANGED, Location, Path
from colspark.plan.operations import Source

# Spark's `spark.files.openCostInBytes` and `maxPartitionBytes`, by which it groups binary files.
OPEN_COST_BYTES = 4 << 20
MAX_GROUP_BYTES = 128 << 20
# One row may be a whole book, so the work is judged as if a row were this long.
BYTES_PER_ROW_OF_WORK = 100


def whole_text_source(path: Path, min_partitions: int, use_unicode: bool, encoding: str) -> Source:
    files = list_files(path, subfolders="skip")
    group_bytes = -(-sum(file.size for file in files) // max(min_partitions, 1))
    return _grouped(files, group_bytes, STR if use_unicode else BYTES, Decoding.of(encoding))


def binary_files_source(path: Path, min_partitions: int) -> Source:
    files = list_files(path, subfolders="skip")
    share = sum(file.size + OPEN_COST_BYTES for file in files) // max(min_partitions, 1)
    return _grouped(files, min(max(share, OPEN_COST_BYTES), MAX_GROUP_BYTES), BYTES, None)


def _grouped(files: list[Location], group_bytes: int, shape: Binary, decoding: Decoding | None) -> Source:
    splits, start, size = [], 0, 0
    for stop, file in enumerate(files, 1):
        size += file.size
        if size >= max(group_bytes, 1) or stop == len(files):
            splits.append(WholeFilesSplit(files[start:stop], size, shape, decoding))
            start, size = stop, 0
    return Source(splits, len(files) + sum(file.size for file in files) // BYTES_PER_ROW_OF_WORK)


@dataclass(frozen=True)
class WholeFilesSplit:
    """A (URI, content) row per file."""

    files: list[Location]
    input_bytes: int
    shape: Binary
    # None for the bytes as they are stored.
    decoding: Decoding | None

    @property
    def length(self) -> int:
        return len(self.files)

    def read(self) -> Iterator[Column]:
        names, contents, size = [], [], 0
        for count, file in enumerate(self.files, 1):
            note_input_file(file)
            with file.named_in_errors():
                contents.append(self._content(file))
            names.append(file.uri.encode())
            size += len(contents[-1])
            if size >= BATCH_BYTES or count == len(self.files):
                key_shape = BYTES if self.decoding and self.shape == BYTES else STR
                keys = Column(key_shape, len(names), bytes_buffers(names))
                values = Column(self.shape, len(names), bytes_buffers(contents))
                yield Column(Struct((key_shape, self.shape)), len(names), (), (keys, values))
                names, contents, size = [], [], 0

    def _content(self, file: Location) -> bytes:
        if self.decoding is None:
            with file.open() as raw:
                return raw.read()
        with file.stream() as stream, self.decoding.reading(stream, file) as text:
            content = text.read()
        data = np.frombuffer(content, np.uint8)
        return content if is_utf8(data) else self.decoding.repair(data, file)


def binary_records_source(path: Path, record_length: int) -> Source:
    if record_length < 1:
        raise ValueError(f"recordLength must be at least 1, not {record_length}.")
    files = list_files(path, subfolders="skip")
    for file in files:
        if file.size % record_length:
            raise ValueError(
                f"{file} has {file.size:,} bytes, which leaves {file.size % record_length} over "
                f"after its last whole record of {record_length}."
            )
    size = max(MAX_SPLIT_BYTES // record_length, 1) * record_length
    splits = [
        RecordsSplit(file, start, (stop - start) // record_length, record_length)
        for file in map(Location.with_ending, files)
        for start, stop in byte_ranges(file.size, size)
    ]
    return Source(splits, sum(split.length for split in splits))


@dataclass(frozen=True)
class RecordsSplit:
    file: Location
    start: int
    length: int
    record_length: int

    @property
    def input_bytes(self) -> int:
        return self.length * self.record_length

    def read(self) -> Iterator[Column]:
        note_input_file(self.file)
        width = self.record_length
        step = min(max(BATCH_BYTES // width, 1), BATCH_ROWS)
        with self.file.named_in_errors(), self.file.open_as_listed() as raw:
            for row in range(0, self.length, step):
                count = min(step, self.length - row)
                data = np.frombuffer(raw.read_at(count * width, self.start + row * width), np.uint8)
                if len(data) < count * width:
                    raise OSError(CHANGED)
                yield Column(BYTES, count, (np.arange(count + 1, dtype=np.int64) * width, data))
