"""Reading CSV files: what the driver learns about the columns, and how a task reads a block with that."""

from __future__ import annotations

import warnings
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from colspark.columns.arrow_in import shape_of_arrays, to_column
from colspark.columns.buffers import BATCH_BYTES
from colspark.columns.column import Column, LazyColumn
from colspark.columns.shapes import Shape, Struct
from colspark.io.csv.dialect import Dialect
from colspark.io.csv.header import OPEN_QUOTE, TITLE_ADVICE, Header, read_header
from colspark.io.csv.options import CsvOptions
from colspark.io.csv.readings import (
    Reading,
    doubt_about,
    first_value,
    given_reading,
    inferred_readings,
    trimmed,
    with_nulls,
)
from colspark.io.paths import Path
from colspark.io.surveying import BadRecord, FilePass, RecordFile, surveyed_source
from colspark.plan.operations import Source

# A name, and how many columns before it have that name. For a blank name, the column's position.
ColumnKey = tuple[str, int]


def csv_source(path: Path, min_partitions: int, options: CsvOptions) -> Source:
    survey = Survey(options)
    return surveyed_source(path, min_partitions, options.encoding, BATCH_BYTES, survey.scan, survey.reader)


class Findings(NamedTuple):
    """What holds for some of a column's cells."""

    # The readings that suit them all, the best first.
    readings: Sequence[Reading]
    has_nulls: bool = False
    has_spaces: bool = False

    def merged(self, other: Findings) -> Findings:
        readings = [reading for reading in self.readings if reading in other.readings]
        return Findings(readings, self.has_nulls or other.has_nulls, self.has_spaces or other.has_spaces)


# The cells of a block, by column, and what holds for each column.
Examined = tuple[list[pa.Array], list[Findings]]


@dataclass
class Survey:
    options: CsvOptions
    columns: dict[ColumnKey, Findings] = field(default_factory=dict)
    # The first header, and the readings that its file's dialect allows. Both are set together.
    first: tuple[RecordFile, Header] | None = None
    inferred: Sequence[Reading] = ()

    def scan(self, file_pass: FilePass) -> Header | None:
        header = read_header(file_pass, self.options)
        if header is not None:
            self._admit(file_pass, header)
            examine, learn = (
                partial(self._examine, file_pass, header),
                partial(self._learn, file_pass, header),
            )
            file_pass.read_blocks(header.dialect.end_of_records, OPEN_QUOTE, examine, learn)
        return header

    def _admit(self, file_pass: FilePass, header: Header) -> None:
        types, names = self.options.types, header.names
        if self.first is None:
            self.first = file_pass.file, header
            self.inferred = inferred_readings(self.options, header.dialect.sep, file_pass.sample())
        first_file, first = self.first
        if _required(names) != _required(first.names):
            raise BadRecord(
                header.position,
                f"its columns are {names}, but those of {first_file.location} are {first.names}",
            )
        if unknown := [name for name in types if name not in names]:
            raise BadRecord(header.position, f"types= names {unknown[0]!r}, but the columns are {names}")
        for key in _keys(names):
            given = [given_reading(types[key[0]], self.options)] if key[0] in types else None
            self.columns.setdefault(key, Findings(given or self.inferred))

    def _examine(self, file_pass: FilePass, header: Header, block: bytes) -> Examined:
        dialect, findings = header.dialect, []
        try:
            texts = dialect.columns(block, len(header.names))
        except BadRecord as bad:
            is_first_row = not file_pass.extents and bad.position == dialect.start_of(block, 0)
            raise BadRecord(bad.position, self._advised(str(bad), header, is_first_row)) from None
        for key, text in zip(_keys(header.names), texts, strict=True):
            readings = self.columns[key].readings
            findings.append(self._findings(text, readings))
            if not findings[-1].readings:
                row = self._first_unreadable(text, readings)
                raise BadRecord(
                    dialect.start_of(block, row),
                    f"column {key[0]!r}: {text[row].as_py()!r:.200} is not of the type {readings[0].kind}",
                )
        return texts, findings

    def _first_unreadable(self, text: pa.Array, readings: Sequence[Reading]) -> int:
        return bisect_left(
            range(len(text)), True, key=lambda i: not self._findings(text[: i + 1], readings)[0]
        )

    def _learn(self, file_pass: FilePass, header: Header, block: bytes, examined: Examined) -> int:
        texts, findings = examined
        if not file_pass.extents:
            self._check_for_title(header, block, texts)
        for (name, number), text, found in zip(_keys(header.names), texts, findings, strict=True):
            before = self.columns[name, number]
            self.columns[name, number] = before.merged(found)
            best = self.columns[name, number].readings[0]
            if number and not name and best.kind != pa.null():
                raise ValueError(
                    f"{file_pass.file.place_of(header.position)}: column {number + 1} has values but no "
                    f"name. {TITLE_ADVICE}; or else pass names=."
                )
            if best.is_text and not before.readings[0].is_text:
                self._warn_if_doubtful(file_pass.file, name, text)
        return len(texts[0])

    def _warn_if_doubtful(self, file: RecordFile, name: str, text: pa.Array) -> None:
        cells = with_nulls(trimmed(text), self.options.null_values)
        if doubt := doubt_about(cells):
            odd = first_value(cells.filter(pc.match_substring_regex(cells, r"[^-\d]|\d-")))
            warnings.warn(
                f"{file.location}: column {name!r} stays text. Its values, such as {odd!r}, look like "
                f"{doubt}. If text is right, pass types={{{name!r}: str}}.",
                stacklevel=1,
            )

    def _findings(self, text: pa.Array, readings: Sequence[Reading]) -> Findings:
        null_values = self.options.null_values
        if len(readings) == 1 and readings[0].is_text:
            cells = text if null_values is None else with_nulls(text, null_values)
            return Findings([each for each in readings if each.reads(cells)], cells.null_count > 0)
        bare = trimmed(text)
        cells = with_nulls(bare, null_values and [value.strip(" \t") for value in null_values])
        example = first_value(cells)
        readings = [reading for reading in readings if reading.reads(cells, example)]
        return Findings(readings, cells.null_count > 0, not bare.equals(text))

    def _advised(self, problem: str, header: Header, is_first_row: bool) -> str:
        sep, quote = header.dialect.sep, header.dialect.quote
        if quote and f"{sep} {quote}" in problem:
            return f"{problem}. A quote after a space is plain text, unless every separator has a space"
        if is_first_row or (len(header.names) == 1 and self.options.header):
            return f"{problem}. {TITLE_ADVICE}; if the separator is not {sep!r}, pass sep="
        return problem

    def _check_for_title(self, header: Header, block: bytes, texts: list[pa.Array]) -> None:
        """A title with as many separators as the header is taken for it, and turns every column into text."""
        options = self.options
        # Blank names give a padded title away, with a better message.
        if not options.header or options.names or options.types or not all(header.names[1:]):
            return

        def is_typed(text: pa.Array) -> bool:
            best = self._findings(text, self.inferred).readings[0]
            return not best.is_text and best.kind != pa.null()

        if len(texts[0]) < 3 or any(is_typed(text[:1]) for text in texts):
            return
        # One such column may be chance: a word that stands for a missing number.
        if sum(is_typed(text[1:]) and not is_typed(text) for text in texts) > (not header.may_be_title):
            raise BadRecord(
                header.dialect.start_of(block, 0),
                f"this row looks like a header, as only it keeps numbers from being read. {TITLE_ADVICE}; "
                "if it is data, pass types=",
            )

    def reader(self, header: Header | None) -> CsvReader:
        assert header and self.first, "Only a file with a header has blocks to read."
        keys, fields = _keys(header.names), []
        for key in _keys(self.first[1].names):
            found = self.columns[key]
            # A separator at the end of each line makes an empty column with no name.
            if key[0] or found.readings[0].kind != pa.null():
                fields.append(CsvField.of(key[0], keys.index(key), found, self.options.null_values))
        shape = Struct(tuple(each.shape for each in fields), "row", tuple(each.name for each in fields))
        return CsvReader(header.dialect, len(keys), fields, shape)


def _keys(names: list[str]) -> list[ColumnKey]:
    seen, keys = Counter[str](), []
    for position, name in enumerate(names):
        keys.append((name, seen[name] if name else position))
        seen[name] += 1
    return keys


def _required(names: list[str]) -> set[ColumnKey]:
    """The columns that all files must have, in any order. pandas leaves its index's name blank."""
    return {key for key in _keys(names) if key[0] or not key[1]}


@dataclass(frozen=True)
class CsvField:
    name: str
    position: int
    reading: Reading
    shape: Shape
    trims: bool
    # Empty if there is no need to look, and None for the usual spellings.
    null_values: Sequence[str] | None

    @classmethod
    def of(cls, name: str, position: int, found: Findings, null_values: Sequence[str] | None) -> CsvField:
        reading = found.readings[0]
        is_nullable = found.has_nulls and not (reading.is_text and null_values is None)
        shape = shape_of_arrays(reading.kind, None if is_nullable else [])
        if null_values and not reading.is_text:
            null_values = [value.strip(" \t") for value in null_values]
        trims = found.has_spaces and not reading.is_text
        return cls(name, position, reading, shape, trims, null_values if is_nullable else ())

    def column(self, text: pa.Array) -> Column:
        cells = trimmed(text) if self.trims else text
        if self.null_values != ():
            cells = with_nulls(cells, self.null_values)
        return to_column(self.reading.convert(cells), self.shape)


@dataclass(frozen=True)
class CsvReader:
    dialect: Dialect
    width: int
    fields: list[CsvField]
    shape: Struct

    def chunks(self, block: bytes) -> Iterator[Column]:
        texts = self.dialect.columns(block, self.width)
        rows = len(texts[0])
        columns = [LazyColumn(f.shape, rows, partial(f.column, texts[f.position])) for f in self.fields]
        yield Column(self.shape, rows, (), columns)
