"""Reading text files as lines."""

from __future__ import annotations

import codecs
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from colspark import native
from colspark.columns.buffers import BATCH_ROWS, allocate
from colspark.columns.column import Column
from colspark.columns.shapes import BYTES, STR, Binary
from colspark.core.scope import note_input_file
from colspark.io.decoding import Decoding, is_utf8
from colspark.io.listing import byte_ranges, list_files, split_size
from colspark.io.paths import Location, Path
from colspark.plan.operations import Source
from colspark_kernels.lines import CR, LF, STRIDE, split_lines

# A block and its lines stay in the cache between the read, the cut and the stage's kernel.
BLOCK_BYTES = 1 << 20
# NumPy cuts less text than this faster than the routine can be loaded.
NATIVE_MIN_BYTES = 8 << 20
# Bytes searched at a time for a line end, which is nearly always close.
SEARCH_BYTES = 4096
# Guesses that serve only to judge whether compiling would pay.
TYPICAL_LINE_BYTES = 40
TYPICAL_COMPRESSION = 4


def text_source(
    path: Path, min_partitions: int, use_unicode: bool, encoding: str, may_compile: bool
) -> Source:
    decoding = Decoding.of(encoding)
    files = list_files(path, subfolders="refuse")
    text_bytes = sum(file.size * (TYPICAL_COMPRESSION if file.codec else 1) for file in files)
    reader = LineReader(
        STR if use_unicode else BYTES, decoding, may_compile and text_bytes >= NATIVE_MIN_BYTES
    )
    size = split_size(files, min_partitions)
    splits = [
        TextSplit(reader, file, start, stop)
        for file in map(Location.with_ending, files)
        for start, stop in byte_ranges(file.size, size if reader.can_split(file) else max(file.size, 1))
    ]
    return Source(splits, text_bytes // TYPICAL_LINE_BYTES)


@dataclass(frozen=True)
class LineReader:
    shape: Binary
    decoding: Decoding
    is_native: bool

    def can_split(self, file: Location) -> bool:
        return not file.codec and self.decoding.can_split

    def columns(self, block: np.ndarray, size: int, file: Location) -> Iterator[Column]:
        """The lines in the first `size` bytes of a block, which has `STRIDE` more."""
        if not is_utf8(block[:size]):
            repaired = self.decoding.repair(block[:size], file)
            block, size = np.frombuffer(repaired + bytes(STRIDE), np.uint8), len(repaired)
        for offsets, data in _cut_natively(block, size) if self.is_native else _cut_with_numpy(block[:size]):
            yield Column(self.shape, len(offsets) - 1, (offsets, data))


@dataclass(frozen=True)
class TextSplit:
    """The lines that start after byte `start` and no later than `stop`; the first split has line one too."""

    reader: LineReader
    file: Location
    start: int
    stop: int
    length = None

    @property
    def input_bytes(self) -> int:
        return self.stop - self.start

    def read(self) -> Iterator[Column]:
        note_input_file(self.file)
        with self.file.named_in_errors():
            if not self.reader.can_split(self.file):
                with self.file.stream() as stream:
                    yield from self._lines(stream, BLOCK_BYTES)
                return
            with self.file.open_as_listed() as raw:
                first = _next_line(raw, self.start, self.stop) if self.start else 0
                if first is None or first > self.stop:
                    return
                end = min(_next_line(raw, self.stop, self.file.size) or self.file.size, self.file.size)
                if first < end:
                    yield from self._lines(
                        raw.get_stream(first, end - first), min(end - first + 1, BLOCK_BYTES)
                    )

    def _lines(self, stream: pa.NativeFile, block_bytes: int) -> Iterator[Column]:
        at_start = not self.start
        with self.reader.decoding.reading(stream, self.file) as text:
            for block, size in _blocks(text, block_bytes):
                if at_start and block[:size][:3].tobytes() == codecs.BOM_UTF8:
                    block, size = block[3:], size - 3
                at_start = False
                if size and block[size - 1] not in (LF, CR):
                    block[size] = LF
                    size += 1
                if size:
                    yield from self.reader.columns(block, size, self.file)


def _next_line(raw: pa.NativeFile, position: int, limit: int) -> int | None:
    """Where the first line after `position` starts; None if no line ends before `limit`."""
    step = SEARCH_BYTES
    while position < limit:
        # One more byte, in case the last is the first half of CRLF.
        window = raw.read_at(step + 1, position)
        if ends := [at for end in (LF, CR) if (at := window.find(end, 0, step)) >= 0]:
            return position + min(ends) + (2 if window.startswith(b"\r\n", min(ends)) else 1)
        position, step = position + step, min(2 * step, BLOCK_BYTES)
    return None


def _blocks(stream: pa.NativeFile, capacity: int) -> Iterator[tuple[np.ndarray, int]]:
    """A buffer, reused, and how many of its bytes are whole lines. The last line may lack its end."""
    block, held = allocate(capacity + STRIDE + 1, np.uint8), 0
    while True:
        while held < capacity and (count := stream.readinto(block[held:capacity])):
            held += count
        if held < capacity:
            yield block, held
            return
        size = _whole_lines(block[:held])
        if size:
            yield block, size
            block[: held - size] = block[size:held]
            held -= size
        else:
            capacity *= 2
            block, full = allocate(capacity + STRIDE + 1, np.uint8), block
            block[:held] = full[:held]


def _whole_lines(data: np.ndarray) -> int:
    # A final CR may be the first half of CRLF.
    stop = len(data) - int(data[-1] == CR)
    while stop:
        start = max(0, stop - SEARCH_BYTES)
        tail = data[start:stop].tobytes()
        if (found := max(tail.rfind(b"\n"), tail.rfind(b"\r"))) >= 0:
            return start + found + 1
        stop = start
    return 0


def _cut_natively(block: np.ndarray, size: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    consumed = np.zeros(1, np.int64)
    while size:
        capacity = min(size, BATCH_ROWS)
        offsets, data = allocate(capacity + 1 + STRIDE, np.int64), allocate(size + STRIDE, np.uint8)
        count = int(native.call(split_lines, block, size, data, offsets, capacity, consumed))
        yield offsets[: count + 1], data[: offsets[count]]
        block, size = block[consumed[0] :], size - int(consumed[0])


def _cut_with_numpy(text: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    is_text = np.not_equal(text, LF, out=allocate(len(text), bool))
    is_text &= np.not_equal(text, CR, out=allocate(len(text), bool))
    breaks = np.flatnonzero(np.logical_not(is_text, out=allocate(len(text), bool)))
    ends = breaks - np.arange(len(breaks))
    kinds = text[breaks]
    is_second_half = (kinds[1:] == LF) & (kinds[:-1] == CR) & (ends[1:] == ends[:-1])
    offsets, data = np.concatenate([[0], ends[:1], ends[1:][~is_second_half]]), text[is_text]
    for start in range(0, len(offsets) - 1, BATCH_ROWS):
        yield offsets[start : start + BATCH_ROWS + 1], data
