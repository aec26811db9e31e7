"""Reads the commonest columns with our own routines, straight into the words that kernels want.

pyarrow's reader takes up to twenty times as long for decimals, and copies out each string of a dictionary. It
reads whatever these do not: nested columns, rarer encodings, and anything damaged, so that it says what is
wrong.
"""

from __future__ import annotations

import bisect
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import types

from colspark import native
from colspark.columns.arrow_buffers import array_of
from colspark.columns.blanks import blank
from colspark.columns.buffers import allocate
from colspark.columns.column import Column
from colspark.columns.reshape import concat, options_of
from colspark.columns.shapes import DATE, DECIMAL, FLOAT, INT, NONE, STR, Binary, FixedDecimal, Scalar, Shape
from colspark.columns.spans import SpanColumn
from colspark.columns.types.dates import DATETIME, MICROSECONDS_PER_UNIT
from colspark.columns.types.decimals import general_words
from colspark.columns.types.times import MAX_COUNT, TIME, TIMEDELTA, Zoned
from colspark_kernels import calendar
from colspark_kernels import parquet_pages as pages
from colspark_kernels import parquet_values as values
from colspark_kernels.snappy import SLACK
from colspark_kernels.zones import DAY

# pyarrow streams what is larger than these: a column of a row group as it is stored, and one page of it.
MAX_CHUNK_BYTES = 32 << 20
MAX_PAGE_BYTES, MAX_PAGE_VALUES = 64 << 20, 4 << 20
# The routine reads entries for codes of up to 14 bits before it has checked them.
_FEWEST_ENTRIES = 1 << 14
_SPARE_PAGES = -(-pages.FIELD_WORDS // pages.PAGE_WORDS)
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
    scaling: tuple[int, int, int]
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
            "INT32": (narrow, 4) if value in (INT, DATE, TIME) or isinstance(value, FixedDecimal) else None,
            "INT64": (values.WORD, 8),
            "INT96": (values.INT96, 12) if kind == pa.timestamp("us") else None,
            "FLOAT": (values.FLOAT_32, 4),
            "DOUBLE": (values.WORD, 8),
        }.get(physical)
    return found and Storage(
        *found, leaf.max_definition_level == 1, _scaling(kind, value), kind, shape, value
    )


def _scaling(kind: pa.DataType, value: Shape) -> tuple[int, int, int]:
    """What a stored number is multiplied by, and the least and greatest that it may be; or zeros."""
    if value == DATE:
        return 1, calendar.FIRST_DAY, calendar.LAST_DAY
    is_in_microseconds = value in (DATETIME, TIMEDELTA, TIME) or isinstance(value, Zoned)
    factor = MICROSECONDS_PER_UNIT[kind.unit] if is_in_microseconds else 1
    if value == TIME:
        return factor, 0, DAY // factor - 1
    if value == DATETIME:
        return factor, calendar.FIRST_DAY * DAY // factor, (calendar.LAST_DAY + 1) * DAY // factor - 1
    return (factor, -(MAX_COUNT // factor), MAX_COUNT // factor) if factor > 1 else (0, 0, 0)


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
    """A column, one row group at a time. It decodes only the pages that hold the rows which are asked for.

    It keeps its working memory from group to group, as allocating it would take longer than decoding a group.
    """

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._is_text = storage.form == values.BYTE_ARRAY
        self._planes = 2 if self._is_text or storage.value == DECIMAL else 1
        self._has_tags, self._dtype = storage.shape != storage.value, "f8" if storage.value == FLOAT else "i8"
        self._column = np.zeros(values.COLUMN_WORDS, np.int64)
        self._column[: values.CODEC] = storage.form, storage.width, storage.has_levels, *storage.scaling
        self._table = _room_for_pages(64)
        self._chunk = self._bodies = np.empty(0, np.uint8)
        self._dictionary = np.empty(0, np.int64)
        # Of the group at hand: its codec, its first page's entries if that is a dictionary, the row that each
        # page starts at, and the last item of the table.
        self._codec, self._entries, self._rows, self._totals = "", 0, [0], [0]
        # What the dictionary's strings lie in.
        self._owners: list[np.ndarray] = []
        # The first page that has not been decoded, and the rows of the latest that have, which end there.
        self._next = 0
        self._latest: Column | None = None

    def begin(self, file: int, place: Place, rows: int) -> None:
        """Read a row group's column from a file's descriptor."""
        if len(self._chunk) < place.size + SLACK:
            self._chunk = allocate(place.size * 5 // 4 + SLACK, np.uint8)
        stored = file, place.start, place.size, self._chunk, rows, self._storage.has_levels
        while (room := len(self._table) - _SPARE_PAGES) == (
            count := native.call(pages.list_pages, *stored, self._table, room)
        ):
            self._table = _room_for_pages(8 * room)
        table = self._table
        self._rows, self._totals = table[: count + 1, pages.ROW].tolist(), table[count].tolist()
        is_large = self._totals[pages.SIZE] > MAX_PAGE_BYTES or self._totals[pages.VALUES] > MAX_PAGE_VALUES
        if count == pages.UNREAD or is_large:
            raise Unread
        self._entries = table.item(0, pages.VALUES) if table.item(0, pages.KIND) == pages.DICTIONARY else 0
        room = max(self._entries, _FEWEST_ENTRIES)
        if len(self._dictionary) < self._planes * room:
            self._dictionary = allocate(self._planes * room * 5 // 4, np.int64)
            native.allow(self._dictionary)
        first, codec = (
            native.address_of(self._dictionary),
            _OWN_CODECS.get(place.codec, values.ALREADY_DECOMPRESSED),
        )
        second = first + 8 * room if self._planes == 2 else 0
        self._column[values.CODEC : values.FIRST] = codec, self._entries, first, second
        self._codec, self._next, self._latest, self._owners = place.codec, 0, None, []

    def can_read(self, start: int) -> bool:
        """It reads forward. For an earlier row, it must `begin` again."""
        return start >= self._rows[self._next] - len(self._latest or ())

    def read(self, start: int, length: int) -> Column:
        parts, stop, known = [], start + length, self._rows[self._next]
        if self._latest is not None and start < known:
            first = known - self._latest.length
            parts.append(self._latest.slice(start - first, min(stop, known) - first))
        if stop > known:
            first_page = max(self._next, bisect.bisect_right(self._rows, start) - 1) if start else 0
            if first_page and self._entries and not self._next:
                self._decode(0, 1)
            first = self._rows[first_page]
            self._latest = self._decode(first_page, bisect.bisect_left(self._rows, stop))
            parts.append(self._latest.slice(max(start - first, 0), stop - first))
        if stop == self._rows[-1]:
            self._latest = None
        return parts[0] if len(parts) == 1 else _joined(parts)

    def _decode(self, first: int, stop: int) -> Column:
        storage, own, rows = self._storage, self._table[first:], self._rows[stop] - self._rows[first]
        size, is_own_codec = self._totals[pages.SIZE], self._codec in _OWN_CODECS
        if self._is_text or not is_own_codec:
            size = own.item(stop - first, pages.PLACE) - own.item(0, pages.PLACE)
        if self._is_text or len(self._bodies) < size + SLACK:
            self._bodies = allocate(size + SLACK, np.uint8)
        if not is_own_codec or self._totals[pages.CHECKSUM] >= 0:
            self._prepare(own[: stop - first].tolist())
        words = allocate(rows, self._dtype)
        others: Any = allocate(rows, np.int64) if self._planes == 2 else 0
        tags: Any = allocate(rows, np.uint8) if self._has_tags else 0
        source = self._column, self._chunk, own, stop - first, self._bodies
        if not native.call(values.decode_pages, *source, words, others, tags):
            raise Unread
        self._next = stop
        if self._is_text:
            decoded = self._strings(words, others, size, first == 0)
        elif self._planes == 2:
            decoded = Column(DECIMAL, rows, [general_words(words, others, -storage.kind.scale)])
        else:
            decoded = Column(storage.value, rows, [words])
        return (
            Column(storage.shape, rows, [tags], [Column(NONE, rows), decoded]) if self._has_tags else decoded
        )

    def _prepare(self, own: Sequence[list[int]]) -> None:
        """Check the pages' checksums, and decompress them if the routine cannot."""
        codec = None if self._codec in _OWN_CODECS else pa.Codec(_ARROW_CODECS[self._codec])
        for page in own:
            stored = self._chunk[page[pages.START] :][: page[pages.STORED]]
            if page[pages.CHECKSUM] >= 0 and zlib.crc32(stored.data) != page[pages.CHECKSUM]:
                raise Unread
            if codec is None:
                continue
            body = self._bodies[page[pages.PLACE] - own[0][pages.PLACE] :][: page[pages.SIZE]]
            kept = page[pages.LEVELS] if page[pages.IS_COMPRESSED] else len(body)
            try:
                if kept:
                    body[:kept] = stored[:kept]
                if kept < len(body):
                    body[kept:] = np.frombuffer(codec.decompress(stored[kept:], len(body) - kept), np.uint8)
            except (ValueError, OSError, pa.ArrowException):
                raise Unread from None

    def _strings(self, starts: np.ndarray, ends: np.ndarray, size: int, is_first: bool) -> Column:
        bodies = self._bodies
        if self._storage.value == STR and self._column.item(values.SAW_HIGH_BYTE):
            whole = array_of(pa.large_string(), 1, None, [np.array([0, size]), bodies])
            try:
                whole.validate(full=True)
            except pa.ArrowInvalid:
                raise Unread from None
        native.allow(bodies)
        owners = [*self._owners, bodies]
        self._owners = owners if is_first and self._entries else self._owners
        return SpanColumn(self._storage.value, starts, ends, owners)


def _room_for_pages(count: int) -> np.ndarray:
    return np.empty((count + _SPARE_PAGES, pages.PAGE_WORDS), np.int64)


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
