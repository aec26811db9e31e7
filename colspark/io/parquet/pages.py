"""Reads the commonest columns with our own routines, straight into the words that kernels want.

pyarrow's reader takes up to twenty times as long for decimals, and copies out each string of a dictionary. It
reads whatever these do not: nested columns, rarer encodings, and anything damaged, so that it says what is
wrong.
"""

from __future__ import annotations

import bisect
import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import types

from colspark import native
from colspark.columns.arrow_buffers import array_of
from colspark.columns.buffers import allocate
from colspark.columns.column import Column
from colspark.columns.reshape import blank, concat, options_of
from colspark.columns.shapes import DATE, DECIMAL, FLOAT, INT, NONE, STR, Binary, FixedDecimal, Scalar, Shape
from colspark.columns.spans import SpanColumn
from colspark.columns.types.decimals import general_words
from colspark_kernels import calendar
from colspark_kernels import parquet_pages as pages
from colspark_kernels import parquet_values as values
from colspark_kernels.snappy import SLACK

# pyarrow streams what is larger than these: a column of a row group as it is stored, and one page of it.
MAX_CHUNK_BYTES = 32 << 20
MAX_PAGE_BYTES, MAX_PAGE_VALUES = 64 << 20, 4 << 20
# The routine reads entries for codes of up to 14 bits before it has checked them.
_FEWEST_ENTRIES = 1 << 14
_ENCODINGS = {"PLAIN", "PLAIN_DICTIONARY", "RLE_DICTIONARY", "RLE", "BIT_PACKED"}
_OWN_CODECS = {"UNCOMPRESSED": values.UNCOMPRESSED, "SNAPPY": values.SNAPPY}
# pyarrow gives "LZ4" for two framings, of which the one that is not raw fails and is left to it.
_ARROW_CODECS = {"ZSTD": "zstd", "GZIP": "gzip", "BROTLI": "brotli", "LZ4": "lz4_raw", "LZ4_RAW": "lz4_raw"}


class Unread(Exception):
    """The column is left to pyarrow."""


class Storage(NamedTuple):
    """How a file stores a field."""

    # As `parquet_values` has them.
    form: int
    width: int
    has_levels: bool
    # Its type in Arrow, and its shape with and without `None`.
    kind: pa.DataType
    shape: Shape
    value: Shape


def storage_of(leaf: pq.ColumnSchema, kind: pa.DataType, shape: Shape) -> Storage | None:
    """None if it is not one that is read here."""
    value, *others = [option for option in options_of(shape) if option != NONE] or [NONE]
    if others or leaf.max_repetition_level or leaf.max_definition_level > 1:
        return None
    physical, found = leaf.physical_type, None
    if isinstance(value, Binary):
        found = (values.BYTE_ARRAY, 4) if physical == "BYTE_ARRAY" else None
    elif types.is_decimal(kind) and physical == "FIXED_LEN_BYTE_ARRAY":
        found = (
            (values.BIG_ENDIAN, leaf.length) if isinstance(value, Scalar) and 0 < leaf.length <= 16 else None
        )
    elif isinstance(value, Scalar) and value.words == 1:
        narrow = values.UNSIGNED_32 if kind == pa.uint32() else values.SIGNED_32
        found = {
            "INT32": (narrow, 4) if value in (INT, DATE) or isinstance(value, FixedDecimal) else None,
            "INT64": (values.WORD, 8),
            "INT96": (values.INT96, 12) if kind == pa.timestamp("us") else None,
            "FLOAT": (values.FLOAT_32, 4),
            "DOUBLE": (values.WORD, 8),
        }.get(physical)
    return found and Storage(*found, leaf.max_definition_level == 1, kind, shape, value)


class Place(NamedTuple):
    """Where a column of a row group lies in its file."""

    start: int
    size: int
    codec: str


def place_of(chunk: pq.ColumnChunkMetaData) -> Place | None:
    """None if it is not one that is read here."""
    start, codec = chunk.data_page_offset, chunk.compression
    if chunk.has_dictionary_page and 0 < chunk.dictionary_page_offset < start:
        start = chunk.dictionary_page_offset
    is_known = _ENCODINGS.issuperset(chunk.encodings) and (codec in _OWN_CODECS or codec in _ARROW_CODECS)
    size = chunk.total_compressed_size
    return Place(start, size, codec) if is_known and start > 0 and 0 < size <= MAX_CHUNK_BYTES else None


class PageReader:
    """A column of a row group. It decodes only the pages that hold the rows which are asked for."""

    def __init__(self, storage: Storage, codec: str, rows: int, chunk: np.ndarray) -> None:
        """`chunk` is the bytes as they are stored, and `SLACK` more."""
        self._storage, self._codec, self._chunk = storage, codec, chunk
        self._table = _list_pages(chunk, rows, storage.has_levels)
        self._pages: list[list[int]] = self._table.tolist()
        self._rows = [page[pages.ROW] for page in self._pages]
        for page in self._pages[:-1]:
            if page[pages.SIZE] > MAX_PAGE_BYTES or page[pages.VALUES] > MAX_PAGE_VALUES:
                raise Unread
        self._has_two_planes = storage.form == values.BYTE_ARRAY or storage.value == DECIMAL
        self._has_dictionary = self._pages[0][pages.KIND] == pages.DICTIONARY
        self._entries = self._pages[0][pages.VALUES] * self._has_dictionary
        room = max(self._entries, _FEWEST_ENTRIES)
        self._dictionary = [
            allocate(room, np.int64) for _ in range(1 + self._has_two_planes) if self._entries
        ]
        # What the dictionary's strings lie in.
        self._owners: list[np.ndarray] = []
        # The first page that has not been decoded, and the rows of the latest that have, which end there.
        self._next = 0
        self._latest: Column | None = None

    def read(self, start: int, length: int) -> Column:
        """It reads forward: rows before those that it has last given are left to pyarrow."""
        parts, stop, known = [], start + length, self._rows[self._next]
        if start < known:
            first = known - len(self._latest or ())
            if self._latest is None or start < first:
                raise Unread
            parts.append(self._latest.slice(start - first, min(stop, known) - first))
        if stop > known:
            first_page = max(self._next, bisect.bisect_right(self._rows, start) - 1)
            if not self._next and self._has_dictionary:
                if self._rows[first_page]:
                    self._decode(0, 1)
                else:
                    first_page = 0
            first = self._rows[first_page]
            self._latest = self._decode(first_page, bisect.bisect_left(self._rows, stop))
            parts.append(self._latest.slice(max(start - first, 0), stop - first))
        return _joined(parts)

    def _decode(self, first: int, stop: int) -> Column:
        storage, own = self._storage, self._pages[first:stop]
        rows, is_text = self._rows[stop] - self._rows[first], storage.form == values.BYTE_ARRAY
        size = self._pages[stop][pages.PLACE] - own[0][pages.PLACE]
        codec = _OWN_CODECS.get(self._codec, values.ALREADY_DECOMPRESSED)
        are_apart = is_text or codec == values.ALREADY_DECOMPRESSED
        bodies = allocate((size if are_apart else max([page[pages.SIZE] for page in own])) + SLACK, np.uint8)
        self._prepare(own, bodies)
        planes = [allocate(rows, np.int64) for _ in range(1 + self._has_two_planes)]
        tags = None if storage.shape == storage.value else allocate(rows, np.uint8)
        settings = storage.form, storage.width, codec, storage.has_levels, self._entries
        buffers = [*[*self._dictionary, 0, 0][:2], *[*planes, 0][:2], 0 if tags is None else tags]
        column = native.words_of([*settings, *buffers])
        if not native.call(values.decode_pages, column, self._chunk, self._table[first:], len(own), bodies):
            raise Unread
        self._next = stop
        decoded = self._strings(planes, bodies, size, first == 0) if is_text else _numbers(storage, planes)
        return decoded if tags is None else Column(storage.shape, rows, [tags], [blank(NONE, rows), decoded])

    def _prepare(self, own: Sequence[list[int]], bodies: np.ndarray) -> None:
        """Check the pages' checksums, and decompress them if the routine cannot."""
        codec = None if self._codec in _OWN_CODECS else pa.Codec(_ARROW_CODECS[self._codec])
        for page in own:
            if codec is None and page[pages.CHECKSUM] < 0:
                continue
            stored = self._chunk[page[pages.START] :][: page[pages.STORED]]
            if page[pages.CHECKSUM] >= 0 and zlib.crc32(stored.data) != page[pages.CHECKSUM]:
                raise Unread
            if codec is None:
                continue
            body = bodies[page[pages.PLACE] - own[0][pages.PLACE] :][: page[pages.SIZE]]
            kept = page[pages.LEVELS] if page[pages.IS_COMPRESSED] else len(stored)
            try:
                body[:kept] = stored[:kept]
                if kept < len(body):
                    body[kept:] = np.frombuffer(codec.decompress(stored[kept:], len(body) - kept), np.uint8)
            except (ValueError, OSError, pa.ArrowException):
                raise Unread from None

    def _strings(self, planes: list[np.ndarray], bodies: np.ndarray, size: int, is_first: bool) -> Column:
        if self._storage.value == STR and bodies[:size].max(initial=0) > 127:
            whole = array_of(pa.large_string(), 1, None, [np.array([0, size]), bodies])
            try:
                whole.validate(full=True)
            except pa.ArrowInvalid:
                raise Unread from None
        native.allow(bodies)
        owners = [*self._owners, bodies]
        self._owners = owners if is_first and self._entries else self._owners
        return SpanColumn(self._storage.value, planes[0], planes[1], owners)


def _list_pages(chunk: np.ndarray, rows: int, has_levels: bool) -> np.ndarray:
    fields, room, size = np.empty(pages.FIELD_WORDS, np.int64), 64, len(chunk) - SLACK
    while True:
        table = np.empty((room, pages.PAGE_WORDS), np.int64)
        count = native.call(pages.list_pages, chunk, size, rows, int(has_levels), fields, table, room)
        if count == pages.UNREAD:
            raise Unread
        if count < room:
            return table[: count + 1]
        room *= 8


def _numbers(storage: Storage, planes: list[np.ndarray]) -> Column:
    shape, words = storage.value, planes[0]
    if shape == FLOAT:
        words = words.view(np.float64)
    elif shape == DECIMAL:
        words = general_words(words, planes[1], -storage.kind.scale)
    elif shape == DATE:
        if len(words) and (words.min() < calendar.FIRST_DAY or words.max() > calendar.LAST_DAY):
            raise Unread
    elif len(words) and not (shape == INT or isinstance(shape, FixedDecimal)):
        (words,) = shape.from_arrow(array_of(storage.kind, len(words), None, [words])).buffers
    return Column(shape, len(words), [words])


def _joined(parts: Sequence[Column]) -> Column:
    """As `concat`, but strings stay where they are."""
    first = parts[0]
    if len(parts) == 1 or not isinstance(options_of(first.shape)[-1], Binary):
        return concat(parts)
    spans = [part for part in parts if isinstance(part, SpanColumn)]
    if not spans:
        tags, length = np.concatenate([part.buffers[0] for part in parts]), sum(map(len, parts))
        return Column(
            first.shape, length, [tags], [blank(NONE, length), _joined([p.children[1] for p in parts])]
        )
    starts, ends = (
        concat([Column(INT, len(plane), [plane]) for plane in planes]).buffers[0]
        for planes in zip(*[(part.starts, part.ends) for part in spans], strict=True)
    )
    return SpanColumn(first.shape, starts, ends, [owner for part in spans for owner in part.owners])
