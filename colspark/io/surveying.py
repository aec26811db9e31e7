"""Files of text records, which the driver reads through once before any task does.

That gives each column a type that holds all of its values, finds places to split that are not inside a
record, and reports a bad record by its line before a job runs. Positions count bytes of the text as UTF-8.
"""

from __future__ import annotations

import codecs
import contextlib
import os
import re
import zlib
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
import pyarrow as pa

from colspark.columns.column import Chunk
from colspark.core.scope import note_input_file
from colspark.core.thread_pool import ThreadPool
from colspark.io.decoding import Decoding, is_utf8, unicode_encoding
from colspark.io.listing import list_files, split_size
from colspark.io.paths import CHANGED, Location, Path
from colspark.plan.operations import Source

T = TypeVar("T")

# Files are split between blocks, and a smaller block is not worth a call to the parser.
MIN_BLOCK_BYTES = 16 << 10
BLOCKS_PER_SPLIT = 8
# Past this a record has been left open, and reading on to the end of the file would only fill memory.
MAX_RECORD_BYTES = 256 << 20
# Enough of a file's start to see how it is laid out.
SAMPLE_BYTES = 64 << 10

LINE = re.compile(rb"[^\r\n]*+(?:\r\n?|\n)")


class BadRecord(Exception):
    """What is wrong at a position."""

    def __init__(self, position: int, problem: str) -> None:
        super().__init__(problem)
        self.position = position


class Extent(NamedTuple):
    """Where a block of whole records lies, and what the driver found there."""

    start: int
    size: int
    checksum: int
    rows: int


class BlockReader(Protocol):
    def chunks(self, block: bytes) -> Iterator[Chunk]:
        """The rows of a block of whole records that the driver has seen."""


def end_of_lines(text: bytes) -> int:
    return max(text.rfind(b"\n"), text.rfind(b"\r")) + 1


def count_lines(text: bytes) -> int:
    return text.count(b"\n") + text.count(b"\r") - text.count(b"\r\n")


def _ended(block: bytes) -> bytes:
    """The last record of a file may lack its line end."""
    return block if block[-1:] in b"\r\n" else block + b"\n"


@dataclass(frozen=True)
class RecordFile:
    location: Location
    decoding: Decoding

    @property
    def can_split(self) -> bool:
        return not self.location.codec and self.decoding.encoding == "utf-8"

    @contextlib.contextmanager
    def text(self) -> Iterator[pa.NativeFile]:
        file = self.location
        with file.named_in_errors(), file.stream() as stream, self.decoding.reading(stream, file) as text:
            yield text

    def place_of(self, position: int) -> str:
        """The file and the line, for a message."""
        line, last = 1, b""
        with self.text() as text:
            while position > 0 and (block := text.read(min(position, SAMPLE_BYTES))):
                line += count_lines(block) - (last == b"\r" and block[:1] == b"\n")
                position, last = position - len(block), block[-1:]
        return f"{self.location}, line {line}"


@dataclass
class FilePass:
    """The driver's way through one file: single records at its top, and then blocks."""

    file: RecordFile
    text: pa.NativeFile
    pool: ThreadPool
    threads: int
    block_bytes: int
    position: int = 0
    extents: list[Extent] = field(default_factory=list)
    # Bytes that have been read, of which those from `_at` on lie after `position`.
    _held: bytes = b""
    _at: int = 0

    def sample(self) -> bytes:
        """The next lines, which are left to be read."""
        while len(self._held) - self._at < SAMPLE_BYTES or not end_of_lines(self._held[self._at :]):
            if not self._read_more(SAMPLE_BYTES):
                return _ended(self._held[self._at :])
        return self._held[self._at : end_of_lines(self._held)]

    def take(self, record: re.Pattern[bytes], if_unended: str) -> bytes:
        """The next record, or nothing at the end of the file."""
        # A match that reaches the end of what is held may stop between the halves of CRLF.
        while not (found := record.match(self._held, self._at)) or found.end() == len(self._held):
            if not self._read_more(SAMPLE_BYTES):
                rest = self._held[self._at :]
                if rest and not record.match(_ended(rest)):
                    raise BadRecord(self.position, if_unended)
                return _ended(self.skip(len(rest)))
        return self.skip(len(found[0]))

    def skip(self, count: int) -> bytes:
        self._at, self.position = self._at + count, self.position + count
        return self._held[self._at - count : self._at]

    def put_back(self, start: int) -> None:
        """Return to the start of the record that was just taken."""
        self._at, self.position = self._at - (self.position - start), start

    def read_blocks(
        self,
        end_of_records: Callable[[bytes], int],
        if_unended: str,
        examine: Callable[[bytes], T],
        learn: Callable[[bytes, T], int],
    ) -> None:
        """Go through the rest of the file. `examine` runs on threads; `learn` in order, and counts the rows.

        The position of a `BadRecord` from either is within the block.
        """

        def examined(block: bytes) -> tuple[int, T]:
            check_utf8(block)
            return zlib.crc32(block), examine(_ended(block))

        def finish(start: int, block: bytes, future: Future[tuple[int, T]]) -> None:
            try:
                checksum, findings = future.result()
                self.extents.append(Extent(start, len(block), checksum, learn(_ended(block), findings)))
            except BadRecord as bad:
                raise BadRecord(start + bad.position, str(bad)) from None

        pending = deque[tuple[int, bytes, Future[tuple[int, T]]]]()
        for block in self._blocks(end_of_records, if_unended):
            pending.append((self.position - len(block), block, self.pool.submit(examined, block)))
            # The first block usually teaches all there is to know, so the others wait for it.
            if len(pending) > self.threads or not self.extents:
                finish(*pending.popleft())
        while pending:
            finish(*pending.popleft())

    def _blocks(self, end_of_records: Callable[[bytes], int], if_unended: str) -> Iterator[bytes]:
        size = self.block_bytes
        while True:
            is_last = len(self._held) - self._at <= size and not self._read_more(size)
            ahead = self._held[self._at : self._at + size]
            if not ahead:
                return
            if end := end_of_records(_ended(ahead) if is_last else ahead):
                yield self.skip(min(end, len(ahead)))
            elif is_last:
                raise BadRecord(self.position, if_unended)
            size = self.block_bytes if end else size * 2

    def _read_more(self, size: int) -> bool:
        rest = self._held[self._at :]
        if len(rest) > MAX_RECORD_BYTES:
            limit = MAX_RECORD_BYTES >> 20
            raise BadRecord(self.position, f"this record is longer than {limit} MiB, or is never closed")
        more = self.text.read(max(size, len(rest)))
        self._held, self._at = rest + more, 0
        return bool(more)


def check_utf8(block: bytes, start: int = 0) -> None:
    if is_utf8(np.frombuffer(block, np.uint8)):
        return
    try:
        block.decode()
    except UnicodeDecodeError as error:
        problem = 'it is not UTF-8. Name its encoding, as in encoding="cp1252"'
        raise BadRecord(start + error.start, problem) from None


def surveyed_source(
    path: Path,
    min_partitions: int,
    encoding: str,
    max_block_bytes: int,
    survey: Callable[[FilePass], T],
    reader_for: Callable[[T], BlockReader],
) -> Source:
    """`survey` takes each file's pass to its end. Once all have, `reader_for` gets what it returned."""
    decoding, locations = Decoding.of(encoding), list_files(path, subfolders="refuse")
    split_bytes = split_size(locations, min_partitions)
    block_bytes = min(max(split_bytes // BLOCKS_PER_SPLIT, MIN_BLOCK_BYTES), max_block_bytes)
    threads, surveyed = min(min_partitions, os.cpu_count() or 1), []
    with ThreadPool(threads, "colspark-survey") as pool:
        for location in locations:
            is_unicode = decoding.encoding == "utf-8"
            file = RecordFile(location, Decoding.of(unicode_encoding(location)) if is_unicode else decoding)
            try:
                with file.text() as text:
                    file_pass = FilePass(file, text, pool, threads, block_bytes)
                    has_mark = file_pass.sample().startswith(codecs.BOM_UTF8)
                    file_pass.skip(len(codecs.BOM_UTF8) if has_mark else 0)
                    surveyed.append((file, survey(file_pass), file_pass.extents))
            except BadRecord as bad:
                raise ValueError(f"{file.place_of(bad.position)}: {bad}.") from None
    splits = []
    for file, findings, extents in surveyed:
        if extents:
            reader = reader_for(findings)
            runs = _runs(extents, split_bytes) if file.can_split else [extents]
            splits += [RecordSplit(file, reader, run) for run in runs if any(extent.rows for extent in run)]
    return Source(splits, sum(split.length for split in splits))


def _runs(extents: list[Extent], split_bytes: int) -> list[list[Extent]]:
    """The blocks by the split that they start in. A short last one joins the one before."""
    runs = [list(run) for _, run in groupby(extents, lambda extent: extent.start // split_bytes)]
    if len(runs) > 1 and sum(extent.size for extent in runs[-1]) <= split_bytes // BLOCKS_PER_SPLIT:
        runs[-2:] = [runs[-2] + runs[-1]]
    return runs


@dataclass(frozen=True)
class RecordSplit:
    file: RecordFile
    reader: BlockReader
    # Consecutive blocks.
    extents: Sequence[Extent]

    @property
    def length(self) -> int:
        return sum(extent.rows for extent in self.extents)

    @property
    def input_bytes(self) -> int:
        return sum(extent.size for extent in self.extents)

    def read(self) -> Iterator[Chunk]:
        note_input_file(self.file.location)
        with self.file.text() as text:
            (text.seek if self.file.can_split else text.read)(self.extents[0].start)
            for extent in self.extents:
                block = text.read(extent.size)
                if zlib.crc32(block) != extent.checksum:
                    raise OSError(CHANGED)
                if extent.rows:
                    yield from self.reader.chunks(_ended(block))
