"""Reading a split of Parquet files, each field only when a step asks for it."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
import pyarrow as pa

from colspark.columns.arrow_in import row_shape, to_column
from colspark.columns.buffers import allocate
from colspark.columns.column import Column, LazyColumn
from colspark.columns.ranges import RowRanges
from colspark.columns.reshape import blank, concat
from colspark.columns.shapes import Shape, Struct
from colspark.columns.types.decimals import WORD_DIGITS
from colspark.core.scope import note_input_file
from colspark.io.memory import rows_per_chunk
from colspark.io.parquet.fields import Field
from colspark.io.parquet.footers import Footer, name_of, open_parquet, read_footer
from colspark.io.parquet.pages import PageReader, Unread, storage_of
from colspark.io.paths import CHANGED, Location
from colspark.io.tables import READ_SHARE
from colspark_kernels.snappy import SLACK

# Bytes of one column that are read ahead from a local file, so that a huge row group streams.
READ_BYTES = 1 << 20


@dataclass(frozen=True)
class FileRange:
    """Some row groups of one file."""

    file: Location
    footer_checksum: int
    groups: list[int]
    fields: list[Field]

    def opened(self, may_keep: Callable[[RowRanges], bool] | None) -> tuple[OpenFile | None, list[int]]:
        """The file and the groups that may matter. One that its folders rule out is not opened."""
        names = [name_of(field.label) for field in self.fields]

        def options(footer: Footer | None, group: int, number: int) -> list[Any] | None:
            field = self.fields[number]
            if field.constant is not None:
                return field.constant.to_pylist()
            # Converting a value to the type of the other files' might carry it out of its range.
            is_as_stored = footer is not None and footer.types[field.label] == field.kind
            return footer.options(group, field.label) if footer and is_as_stored else None

        has_folders = any(field.constant is not None for field in self.fields)
        if may_keep and has_folders and not may_keep(RowRanges(names, partial(options, None, 0))):
            return None, []
        file = OpenFile(self.file, self.footer_checksum)
        ranges = {group: RowRanges(names, partial(options, file.footer, group)) for group in self.groups}
        return file, [group for group in self.groups if not may_keep or may_keep(ranges[group])]


@dataclass(frozen=True)
class ParquetSplit:
    ranges: list[FileRange]
    length: int
    input_bytes: int

    @property
    def group_count(self) -> int:
        return sum(len(part.groups) for part in self.ranges)

    def read(self, may_keep: Callable[[RowRanges], bool] | None = None) -> Iterator[Column]:
        """`may_keep` says whether any of some rows could matter. The others are skipped."""
        for part in self.ranges:
            note_input_file(part.file)
            file, kept = part.opened(may_keep)
            # On a disk, a field of a row group is read by itself. In a store that would be a request each.
            for groups in [[group] for group in kept] if part.file.is_local else [kept]:
                yield from _chunks(file, groups, part.fields) if file and groups else ()

    def groups_kept(self, may_keep: Callable[[RowRanges], bool]) -> int:
        return sum(len(part.opened(may_keep)[1]) for part in self.ranges)


class OpenFile:
    """A file that is still as the driver saw it."""

    def __init__(self, location: Location, footer_checksum: int) -> None:
        self.location = location
        with location.named_in_errors():
            # Chunks that are not yet read must hold no descriptor, so a local file is opened for each use.
            self._version = self._local_version() if location.is_local else None
            self._remote = None if location.is_local else location.open()
            self.footer = read_footer(self._raw())
            if self.footer.checksum != footer_checksum:
                raise OSError(CHANGED)
        # By the ids of some fields: the shape of their rows, and the fields, so that the ids are not reused.
        self._shapes: dict[tuple[int, ...], tuple[Struct, Sequence[Field]]] = {}

    def row_shape(self, group: int, fields: Sequence[Field]) -> Struct:
        """The same for all row groups, unless their ordered categories or their INT96 stamps differ."""
        key = tuple(map(id, fields))
        if key in self._shapes:
            return self._shapes[key][0]
        shape = row_shape([field.shape for field in fields], _sample(self, group, fields))
        if not any("ordered=1" in str(field.kind) for field in fields):
            self._shapes[key] = shape, fields
        return shape

    def page_reader(self, group: int, field: Field) -> PageReader:
        """Raises `Unread` if pyarrow must read the column."""
        footer, label = self.footer, field.label
        is_flat = self.location.is_local and footer.types[label] == field.kind and not field.kind.num_fields
        storage = is_flat and storage_of(footer.leaf(label), field.kind, field.shape)
        if not storage or not (place := footer.place(group, label)):
            raise Unread
        chunk = allocate(place.size + SLACK, np.uint8)
        with open(self.location.path, "rb", buffering=0) as raw:
            status = os.fstat(raw.fileno())
            if (status.st_size, status.st_mtime_ns) != self._version:
                raise OSError(CHANGED)
            if (
                place.start > status.st_size
                or raw.seek(place.start) + raw.readinto(chunk.data[: place.size]) != place.start + place.size
            ):
                raise Unread
        return PageReader(storage, place.codec, footer.groups[group].num_rows, chunk)

    def batches(
        self, groups: list[int], labels: list[str], int96_unit: str, step: int
    ) -> Iterator[pa.RecordBatch]:
        reader = open_parquet(
            self._raw(),
            int96_unit,
            metadata=self.footer.metadata,
            buffer_size=READ_BYTES,
            # This joins the ranges that lie close together into one request.
            pre_buffer=not self.location.is_local,
            page_checksum_verification=True,
        )
        leaves = [leaf for label in labels for leaf in self.footer.leaves[label]]
        # By number, as a name may be repeated, or look like the path of a nested field.
        for batch in reader.reader.iter_batches(step, groups, leaves, use_threads=False):
            yield batch.rename_columns(labels)

    def _raw(self) -> pa.NativeFile:
        if self._remote is not None:
            return self._remote
        if self._local_version() != self._version:
            raise OSError(CHANGED)
        return self.location.open()

    def _local_version(self) -> tuple[int, int]:
        info = self.location.system.get_file_info(self.location.path)
        return info.size, info.mtime_ns


class Cursor:
    """Some columns of some row groups. It reads forward, and has the file open only while it is part way."""

    def __init__(self, rows: int, open_batches: Callable[[], Iterator[pa.RecordBatch]]) -> None:
        self._rows, self._open = rows, open_batches
        self._batches: Iterator[pa.RecordBatch] | None = None
        self._position = 0
        self._lock = threading.Lock()

    def read(self, start: int, length: int) -> list[pa.RecordBatch]:
        with self._lock:
            # Left unset meanwhile, so that a read after a failure starts again.
            batches, self._batches = self._batches, None
            if batches is None or start < self._position:
                batches, self._position = self._open(), 0
            found = []
            while self._position < start + length:
                batch = next(batches)
                found.append(batch[max(start - self._position, 0) : start + length - self._position])
                self._position += len(batch)
            if self._position < self._rows:
                self._batches = batches
            return list(filter(len, found))


class FieldReader:
    """One field of some row groups: by our own routines if they can, and else from the batches of pyarrow."""

    def __init__(self, file: OpenFile, group: int, rows: int, field: Field) -> None:
        self._file, self._group, self._rows, self._field = file, group, rows, field
        self._pages: PageReader | None = None
        self._is_unread = False
        self._lock = threading.Lock()

    def read(self, start: int, length: int, batches: Callable[[], list[pa.RecordBatch]]) -> Column:
        with self._file.location.named_in_errors():
            with self._lock:
                try:
                    if not self._is_unread:
                        pages, self._pages = (
                            self._pages or self._file.page_reader(self._group, self._field),
                            None,
                        )
                        column = pages.read(start, length)
                        self._pages = pages if start + length < self._rows else None
                        return column
                except Unread:
                    self._is_unread = True
            return _converted(self._field, batches())


def _chunks(file: OpenFile, groups: list[int], fields: Sequence[Field]) -> Iterator[Column]:
    rows = sum(file.footer.groups[group].num_rows for group in groups)
    step = rows_per_chunk(rows, sum(file.footer.groups[g].total_byte_size for g in groups) // READ_SHARE)
    stored = [field.label for field in fields if field.constant is None]
    with file.location.named_in_errors():
        nanoseconds = {
            label: kind for label in stored if (kind := _int96_nanoseconds(file, groups, label, step))
        }
    fields = [replace(f, kind=nanoseconds[f.label]) if f.label in nanoseconds else f for f in fields]

    def cursor(labels: list[str], unit: str) -> Cursor:
        return Cursor(rows, partial(file.batches, groups, labels, unit, step))

    cursors = {label: cursor([label], "ns") for label in nanoseconds}
    others = [label for label in stored if label not in nanoseconds]
    for labels in [[label] for label in others] if file.location.is_local else [others]:
        cursors |= dict.fromkeys(labels, cursor(labels, "us"))
    shape = file.row_shape(groups[0], fields)
    readers = {f.label: FieldReader(file, groups[0], rows, f) for f in fields if f.constant is None}
    for start in range(0, rows, step):
        length = min(step, rows - start)
        reads: dict[Cursor, Any] = {each: partial(each.read, start, length) for each in cursors.values()}
        reads = reads if file.location.is_local else {each: cache(read) for each, read in reads.items()}
        loaders = [
            partial(readers[field.label].read, start, length, reads[cursors[field.label]])
            if field.constant is None
            else partial(_repeated, field.constant, item, length)
            for field, item in zip(fields, shape.items, strict=True)
        ]
        columns = [LazyColumn(item, length, load) for item, load in zip(shape.items, loaders, strict=True)]
        yield Column(shape, length, (), columns)


def _sample(file: OpenFile, group: int, fields: Sequence[Field]) -> pa.RecordBatch:
    """No rows, but the types that the fields go out as again, and the order of their categories."""
    stored = dict(zip(file.footer.types, file.footer.schema, strict=True))
    declared, arrays = [], []
    for field in fields:
        own = stored[field.label] if field.constant is None else pa.field("", pa.null())
        declared.append(pa.field(name_of(field.label), field.kind, own.nullable))
        arrays.append(pa.nulls(0, field.kind))
        if own.type == field.kind and "ordered=1" in str(own.type):
            with file.location.named_in_errors():
                arrays[-1] = next(file.batches([group], [field.label], "us", 1)).column(0)[:0]
    return pa.record_batch(arrays, schema=pa.schema(declared))


def _int96_nanoseconds(file: OpenFile, groups: list[int], label: str, step: int) -> pa.DataType | None:
    """The type of an INT96 column that needs nanoseconds, and has no year that they cannot reach."""
    if not file.footer.may_have_int96_nanoseconds(label):
        return None
    kind = None
    readings = [file.batches(groups, [label], unit, step) for unit in ("ns", "us")]
    for fine, coarse in zip(*readings, strict=True):
        try:
            if not coarse.cast(fine.schema).equals(fine):
                kind = fine.schema.field(0).type
        except pa.ArrowInvalid:
            return None
    return kind


def _repeated(value: pa.Array, shape: Shape, length: int) -> Column:
    return blank(shape, length) if value.null_count else to_column(pa.repeat(value[0], length), shape)


def _converted(field: Field, batches: list[pa.RecordBatch]) -> Column:
    columns = []
    for batch in batches:
        array = batch.column(field.label)
        if array.null_count and not field.is_nullable:
            raise OSError(f"its statistics say that column {field.label!r} has no nulls, but it has")
        # Parquet's reader does not check text, and kernels rely on its being UTF-8.
        array.validate(full=True)
        kind = pa.decimal128(WORD_DIGITS, field.kind.scale) if field.is_short else field.kind
        columns.append(to_column(array if array.type == kind else array.cast(kind), field.shape))
    return concat(columns)
