"""Reading a split of Parquet files, each field only when a step asks for it."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa

from colspark.columns.arrow_in import row_shape, to_column
from colspark.columns.blanks import blank
from colspark.columns.buffers import allocate
from colspark.columns.column import Column, LazyColumn
from colspark.columns.ranges import Between, Judge, RowRanges, common, covering
from colspark.columns.reshape import concat
from colspark.columns.shapes import Scalar, Shape
from colspark.columns.types.decimals import WORD_DIGITS
from colspark.core import scope
from colspark.io.memory import rows_per_chunk
from colspark.io.parquet.ahead import read_ahead
from colspark.io.parquet.fields import Field
from colspark.io.parquet.footers import Footer, name_of
from colspark.io.parquet.open_file import Cursor, OpenFile
from colspark.io.parquet.pages import PageReader, Unread, storage_of
from colspark.io.paths import Location
from colspark.io.tables import READ_SHARE

# Spark and pyarrow end a page after this many rows. A chunk that ends within a page costs the next one a
# copy.
USUAL_PAGE_ROWS = 20_000
# In a file that is in order, one look at the ranges of this many row groups mostly settles them all.
GROUPS_JUDGED_TOGETHER = 16


@dataclass(frozen=True)
class FileRange:
    """Some row groups of one file."""

    file: Location
    footer_checksum: int
    groups: list[int]
    fields: list[Field]

    def opened(self, judge: Judge | None) -> tuple[OpenFile | None, dict[int, Collection[int]]]:
        """The file, and for each group that may matter, what the judge says of its fields.

        A file that its folders rule out is not opened.
        """
        has_folders = any(field.constant is not None for field in self.fields)
        if judge and has_folders and judge(self._ranges(None, [], set())) is None:
            return None, {}
        file = OpenFile(self.file, self.footer_checksum)
        verdicts = self._verdicts(judge, file.footer) if judge else ((group, ()) for group in self.groups)
        return file, {group: spared for group, spared in verdicts if spared is not None}

    def _verdicts(self, judge: Judge, footer: Footer) -> Iterator[tuple[int, Collection[int] | None]]:
        for start in range(0, len(self.groups), GROUPS_JUDGED_TOGETHER):
            groups = self.groups[start : start + GROUPS_JUDGED_TOGETHER]
            asked: set[int] = set()
            of_all = judge(self._ranges(footer, groups, asked))
            is_settled = of_all is None or len(of_all) > 0 or len(groups) == 1
            is_settled = is_settled or self._are_all_mixed(judge, footer, groups, asked)
            for group in groups:
                yield group, of_all if is_settled else judge(self._ranges(footer, [group], asked))

    def _are_all_mixed(self, judge: Judge, footer: Footer, groups: list[int], asked: set[int]) -> bool:
        """Whether even a range within those of all the groups leaves the judge in doubt."""
        if any(self.fields[number].constant is not None for number in asked):
            return False
        inner = {n: common([_stated(footer, group, self.fields[n]) for group in groups]) for n in asked}
        return None not in inner.values() and judge(RowRanges(self._names, inner.get)) == ()

    def _ranges(self, footer: Footer | None, groups: list[int], asked: set[int]) -> RowRanges:
        """The positions of the fields that are looked at are added to `asked`."""

        def options(number: int) -> list[Any] | None:
            asked.add(number)
            field = self.fields[number]
            if field.constant is not None:
                return field.constant.to_pylist()
            return covering([_stated(footer, group, field) for group in groups]) if footer else None

        return RowRanges(self._names, options)

    @cached_property
    def _names(self) -> list[str]:
        return [name_of(field.label) for field in self.fields]


def _stated(footer: Footer, group: int, field: Field) -> list[Any] | None:
    # Converting a value to the type of the other files' might carry it out of its range.
    return footer.options(group, field.label) if footer.types.get(field.label) == field.kind else None


@dataclass(frozen=True)
class ParquetSplit:
    ranges: list[FileRange]
    length: int
    input_bytes: int

    @property
    def group_count(self) -> int:
        return sum(len(part.groups) for part in self.ranges)

    def read(self, judge: Judge | None = None) -> Iterator[Column]:
        """Without what the judge rules out."""
        for part in self.ranges:
            scope.note_input_file(part.file)
            file, kept = part.opened(judge)
            if file and kept:
                chunks, task = _chunks(file, kept, part.fields), scope.current()
                # The fields of a file in a store share one reader.
                yield from read_ahead(chunks, task.has_idle_slot) if task and part.file.is_local else chunks

    def groups_kept(self, judge: Judge) -> int:
        return sum(len(part.opened(judge)[1]) for part in self.ranges)


def _chunks(file: OpenFile, kept: dict[int, Collection[int]], fields: Sequence[Field]) -> Iterator[Column]:
    stored = [field for field in fields if field.constant is None]
    int96 = [field.label for field in stored if file.footer.may_have_int96_nanoseconds(field.label)]
    # The shape is the same for all row groups, unless their INT96 stamps or their ordered categories differ.
    may_differ = int96 or any(_is_ordered(field.kind) for field in stored)
    shape, reads = None, list[tuple[Shape, Callable[[Rows], Column]]]()
    try:
        # On a disk, a field of a row group is read by itself. In a store that would be a request each.
        for groups in [[group] for group in kept] if file.location.is_local else [list(kept)]:
            run = Run(file, groups, [field.label for field in stored], int96)
            if shape is None or may_differ:
                own = [
                    replace(f, kind=run.nanoseconds[f.label]) if f.label in run.nanoseconds else f
                    for f in fields
                ]
                shape = row_shape([field.shape for field in own], _sample(file, groups[0], own))
                reads = [(field.shape, FieldReader(file, field).read) for field in own]
            for start in range(0, run.rows, run.step):
                rows = Rows(run, start, length := min(run.step, run.rows - start))
                columns = [LazyColumn(kind, length, partial(read, rows)) for kind, read in reads]
                for number in kept[groups[0]] if len(groups) == 1 else ():
                    columns[number] = Spared(
                        columns[number], partial(_stated, file.footer, groups[0], fields[number])
                    )
                yield Column(shape, length, (), columns)
    finally:
        file.let_go()


class Spared(LazyColumn):
    """A field that only filters read, which every value in its range passes. So kernels get just the least.

    Whatever else looks at it, such as the report of a row that has failed, gets the true values.
    """

    __slots__ = ("_options",)

    def __init__(self, column: LazyColumn, options: Callable[[], list[Any] | None]) -> None:
        super().__init__(column.shape, column.length, column.loaded)
        self._options = options

    def load_ahead(self) -> None:
        pass

    def narrow(self) -> None:
        return None

    def for_kernel(self, buffer: int) -> np.ndarray | None:
        shape = self.shape
        if isinstance(shape, Scalar) and shape.words == 1 and shape.dtype == "int64":
            match self._options():
                case [Between(low=least)] | [least] if words := shape.to_words(least):
                    values = allocate(self.length, np.int64)
                    values.fill(words[0])
                    return values
        return super().for_kernel(buffer)


class Run:
    """Row groups that are read together, and pyarrow's place in each of their columns that it reads."""

    def __init__(self, file: OpenFile, groups: list[int], labels: list[str], int96: list[str]) -> None:
        """`labels` are the fields that may be read, and `int96` those that may need nanoseconds."""
        self._file, self.groups, self._labels = file, groups, labels
        own = [file.footer.groups[group] for group in groups]
        self.rows = sum([group.num_rows for group in own])
        self.step = rows_per_chunk(self.rows, sum([group.total_byte_size for group in own]) // READ_SHARE)
        if USUAL_PAGE_ROWS < self.step < self.rows:
            even = self.rows / math.ceil(self.rows / self.step)
            self.step = math.ceil(even / USUAL_PAGE_ROWS) * USUAL_PAGE_ROWS
        self.nanoseconds = {label: kind for label in int96 if (kind := self._in_nanoseconds(label))}
        self._cursors: dict[tuple[str, ...], Cursor] = {}

    def cursor(self, label: str) -> Cursor:
        is_alone = self._file.location.is_local or label in self.nanoseconds
        labels = [label] if is_alone else [other for other in self._labels if other not in self.nanoseconds]
        unit = "ns" if label in self.nanoseconds else "us"
        batches = partial(self._file.batches, self.groups, labels, unit, self.step)
        return self._cursors.setdefault(tuple(labels), Cursor(self.rows, batches))

    def _in_nanoseconds(self, label: str) -> pa.DataType | None:
        """The type of an INT96 column that needs nanoseconds, and has no year that they cannot reach."""
        kind = None
        with self._file.location.named_in_errors():
            readings = [self._file.batches(self.groups, [label], unit, self.step) for unit in ("ns", "us")]
            for fine, coarse in zip(*readings, strict=True):
                try:
                    if not coarse.cast(fine.schema).equals(fine):
                        kind = fine.schema.field(0).type
                except pa.ArrowInvalid:
                    return None
        return kind


class Rows:
    """Those of one chunk."""

    def __init__(self, run: Run, start: int, length: int) -> None:
        self.run, self.start, self.length = run, start, length
        self._batches: dict[Cursor, list[pa.RecordBatch]] = {}

    def batches(self, label: str) -> list[pa.RecordBatch]:
        """They may have other columns too, which are kept for their own readers."""
        if (cursor := self.run.cursor(label)) not in self._batches:
            self._batches[cursor] = cursor.read(self.start, self.length)
        return self._batches[cursor]


class FieldReader:
    """One field of a file: by our own routines if they can, and else from pyarrow's batches."""

    def __init__(self, file: OpenFile, field: Field) -> None:
        self._file, self._field, self.shape = file, field, field.shape
        # The run that `_pages` is at, and one that it has given up on.
        self._run: Run | None = None
        self._unread: Run | None = None
        self._lock = threading.Lock()

    @cached_property
    def _pages(self) -> PageReader | None:
        field, footer = self._field, self._file.footer
        is_flat = footer.types[field.label] == field.kind and not field.kind.num_fields
        is_read = is_flat and self._file.location.is_local
        storage = storage_of(footer.leaf(field.label), field.kind, self.shape) if is_read else None
        return storage and PageReader(storage)

    def read(self, rows: Rows) -> Column:
        field = self._field
        if field.constant is not None:
            return _repeated(field.constant, self.shape, rows.length)
        try:
            return self._from_pages(rows)
        except (Unread, OSError):
            self._unread = rows.run
        with self._file.location.named_in_errors():
            return _converted(field, rows.batches(field.label))

    def _from_pages(self, rows: Rows) -> Column:
        run, pages = rows.run, self._pages
        if pages is None or run is self._unread:
            raise Unread
        with self._lock:
            # Left unset meanwhile, so that a read after a failure begins again.
            last, self._run = self._run, None
            if run is not last or not pages.can_read(rows.start):
                if not (place := self._file.footer.place(run.groups[0], self._field.label)):
                    raise Unread
                self._file.begin(pages, place, run.rows)
            column = pages.read(rows.start, rows.length)
            self._run = run
            return column


def _is_ordered(kind: pa.DataType) -> bool:
    return "ordered=1" in str(kind)


def _sample(file: OpenFile, group: int, fields: Sequence[Field]) -> pa.RecordBatch:
    """No rows, but the types that the fields go out as again, and the order of their categories."""
    stored = dict(zip(file.footer.types, file.footer.schema, strict=True))
    declared, arrays = [], []
    for field in fields:
        own = stored[field.label] if field.constant is None else pa.field("", pa.null())
        declared.append(pa.field(name_of(field.label), field.kind, own.nullable))
        arrays.append(pa.nulls(0, field.kind))
        if own.type == field.kind and _is_ordered(own.type):
            with file.location.named_in_errors():
                arrays[-1] = next(file.batches([group], [field.label], "us", 1)).column(0)[:0]
    return pa.record_batch(arrays, schema=pa.schema(declared))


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
