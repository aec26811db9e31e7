"""Reading CSV files with Arrow's parser.

The driver reads the files through once. That gives each column a type that holds all of its values, finds
places to split that are not inside a quoted value, and reports a bad record by its line before any job runs.
"""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import pyarrow as pa

from colspark.columns.arrow_in import lazy_column, shape_of_arrays
from colspark.columns.arrow_types import Misfit, common_type, positional_names
from colspark.columns.buffers import BATCH_BYTES
from colspark.columns.column import Column
from colspark.columns.reshape import options_of
from colspark.columns.shapes import NONE, Struct
from colspark.io.csv_format import BadRecord, CsvFormat
from colspark.io.decoding import is_utf8
from colspark.io.listing import list_files, split_size
from colspark.io.paths import Location, Path
from colspark.plan.operations import Source

# Files are split between blocks, and a smaller block is not worth a call to the parser.
MIN_BLOCK_BYTES = 16 << 10
BLOCKS_PER_SPLIT = 8
# Other separators that people use, and how many lines must agree on one for it to be suggested.
COMMON_SEPARATORS = ",;\t|"
SAMPLE_LINES = 10
SAMPLE_BYTES = 64 << 10

_LINE = re.compile(rb"[^\r\n]*+(?:\r\n?|\n)")
_TITLE_ADVICE = "If there is a title above the header, pass skipRows= with the number of lines to skip"


def csv_source(path: Path, min_partitions: int, form: CsvFormat) -> Source:
    files = list_files(path, subfolders="refuse")
    size = split_size(files, min_partitions)
    survey = Survey(form, min(max(size // BLOCKS_PER_SPLIT, MIN_BLOCK_BYTES), BATCH_BYTES))
    marks = [survey.scan(file) for file in files]
    layout = survey.layout()
    splits = [
        CsvSplit(layout, file, start, stop, rows)
        for file, ends in zip(files, marks, strict=True)
        for start, stop, rows in _ranges(ends, size if _can_split(file, form) else None)
    ]
    return Source(splits, sum(split.length for split in splits))


def _can_split(file: Location, form: CsvFormat) -> bool:
    # Positions are counted in the text as UTF-8.
    return not file.codec and form.decoding.encoding == "utf-8"


def _ranges(marks: list[tuple[int, int]], size: int | None) -> Iterator[tuple[int, int, int]]:
    """From the position and the rows so far at each block's end, the start, stop and rows of each split."""
    cuts = marks[:1]
    for mark in marks[1:]:
        if mark is marks[-1] or (
            size and mark[0] // size > cuts[-1][0] // size and marks[-1][0] - mark[0] > size // 8
        ):
            cuts.append(mark)
    return ((a[0], b[0], b[1] - a[1]) for a, b in pairwise(cuts) if b[1] > a[1])


def _count_lines(text: bytes) -> int:
    return text.count(b"\n") + (text.count(b"\r") - text.count(b"\r\n") if b"\r" in text else 0)


@dataclass
class Survey:
    """What has been learnt about the columns from the files scanned so far."""

    form: CsvFormat
    block_bytes: int
    # All three are empty until a file has had a record.
    names: list[str] = field(default_factory=list)
    kinds: list[pa.DataType] = field(default_factory=list)
    nullable: list[bool] = field(default_factory=list)
    # Where the names came from.
    first: str = ""

    def scan(self, file: Location) -> list[tuple[int, int]]:
        """The position and the number of rows so far, at the start of the data and after each block."""
        marks: list[tuple[int, int]] = []
        position, line, block, rows = 0, 1, b"", 0
        try:
            with (
                file.named_in_errors(),
                file.stream() as stream,
                self.form.decoding.reading(stream, file) as text,
            ):
                held, position, line = self._skip_preamble(text)
                for block in self.form.blocks(text, self.block_bytes, held):
                    _check_utf8(block)
                    if not marks and (start := self._read_header(block, file, line)) is not None:
                        position, line, block = (
                            position + start,
                            line + _count_lines(block[:start]),
                            block[start:],
                        )
                        marks.append((position, 0))
                    if marks:
                        rows += self._learn(block, is_first=not rows)
                        marks.append((position + len(block), rows))
                    position, line, block = position + len(block), line + _count_lines(block), b""
        except BadRecord as bad:
            raise ValueError(f"{file}, line {line + _count_lines(block[: bad.position])}: {bad}.") from None
        return marks

    def _skip_preamble(self, text: pa.NativeFile) -> tuple[bytes, int, int]:
        """What has been read past the byte-order mark and the skipped lines, with its position and line."""
        held = text.read(len(codecs.BOM_UTF8))
        dropped, at = 0, len(held) if held == codecs.BOM_UTF8 else 0
        for _ in range(self.form.skip_rows):
            while not (found := _LINE.match(held, at)) or found.end() == len(held):
                more = text.read(max(SAMPLE_BYTES, len(held) - at))
                if not more:
                    return b"", 0, 0
                dropped, held, at = dropped + at, held[at:] + more, 0
            at = found.end()
        return held[at:], dropped + at, 1 + self.form.skip_rows

    def _read_header(self, block: bytes, file: Location, line: int) -> int | None:
        """Where the data starts; None if the block has only empty rows."""
        form = self.form
        first = next(
            (m for m in form.record.finditer(block) if form.without_empty_rows(m[0]).strip(b"\r\n")), None
        )
        if first is None:
            return None
        values = form.fields(first[0])
        if len(values) == 1 and len(form.names or "") != 1:
            self._check_separator(block, first.start())
        if form.names is not None and len(form.names) != len(values):
            raise BadRecord(
                first.start(), f"it has {len(values)} columns, but names= gives {len(form.names)}"
            )
        stated = [value.strip() for value in values] if form.header else positional_names(len(values))
        names = stated if form.names is None else list(form.names)
        if not self.names:
            self.names, self.first = names, f"{file}, line {line + _count_lines(block[: first.start()])}"
            self.kinds, self.nullable = [pa.null()] * len(names), [False] * len(names)
        elif names != self.names:
            raise BadRecord(
                first.start(), f"its columns are {names}, but those of {self.first} are {self.names}"
            )
        return first.end() if form.header else first.start()

    def _check_separator(self, block: bytes, start: int) -> None:
        lines = [
            line for line in block[start : start + SAMPLE_BYTES].splitlines()[:SAMPLE_LINES] if line.strip()
        ]
        if hint := re.fullmatch(rb'"?sep=(.)"?', lines[0]):
            raise BadRecord(
                start, f"this line is a note for Excel. Pass sep={hint[1].decode()!r}, skipRows=1"
            )
        for other in COMMON_SEPARATORS.replace(self.form.sep, ""):
            counts = {re.sub(rb'"[^"]*"', b"", line).count(other.encode()) for line in lines}
            if len(counts) == 1 and 0 not in counts:
                raise BadRecord(
                    start,
                    f"the separator seems to be {other!r}, not {self.form.sep!r}. "
                    f"Pass sep={other!r}, or names=[...] if there really is one column",
                )
        if not self.form.header or len(lines) < 2 or self.form.sep.encode() in b"".join(lines[1:]):
            return
        for other in COMMON_SEPARATORS.replace(self.form.sep, ""):
            counts = {line.count(other.encode()) for line in lines[len(lines) // 2 :]}
            if len(lines) > 3 and len(counts) == 1 and min(counts) > 1:
                raise BadRecord(
                    start, f"the separator seems to be {other!r}. Pass sep={other!r}. {_TITLE_ADVICE}"
                )

    def _learn(self, block: bytes, is_first: bool) -> int:
        try:
            table = self.form.parse(block, [self.form.types.get(name) for name in self.names])
        except BadRecord as bad:
            raise BadRecord(
                bad.position, self._explained(str(bad), is_first and not block[: bad.position].strip())
            ) from None
        if is_first and self.form.header and self.form.names is None and not self.form.types:
            self._check_second_header(block, table)
        for i, column in enumerate(table.columns):
            self.kinds[i] = _widened(self.kinds[i], column.type)
            self.nullable[i] |= column.null_count > 0
        return table.num_rows

    def _check_second_header(self, block: bytes, table: pa.Table) -> None:
        """A title with as many separators as the header is taken for it, and turns every column into text."""
        # Blank names give a padded title away, with a better message.
        if table.num_rows < 3 or not all(self.names[1:]) or set(table.schema.types) != {pa.string()}:
            return
        second = self.form.start_of(block, 2)
        below = self.form.parse(block[second:], [None] * table.num_columns).schema.types
        # One such column may be chance: a word that stands for a missing number.
        if sum(kind not in (pa.string(), pa.null()) for kind in below) > 1:
            raise BadRecord(
                self.form.start_of(block, 1),
                f"this row looks like a header, as only it keeps numbers from being read. {_TITLE_ADVICE}; "
                "if it is data, pass types=",
            )

    def _explained(self, problem: str, is_first_row: bool) -> str:
        if column := re.match(r"In CSV column #(\d+): ", problem):
            return f"column {self.names[int(column[1])]!r}: {problem[column.end() :]}"
        widths = re.match(r"Expected (\d+) columns, got (\d+)", problem)
        if widths is None:
            return problem
        problem = f"ragged row: e{problem[1:]}"
        if is_first_row or (int(widths[1]) == 1 and self.form.header):
            problem += f". {_TITLE_ADVICE}; if the separator is not {self.form.sep!r}, pass sep="
        return problem

    def layout(self) -> Layout:
        if self.names and (unknown := [name for name in self.form.types if name not in self.names]):
            raise ValueError(
                f"types= names {unknown[0]!r}, but the columns of {self.first} are {self.names}."
            )
        # A separator at the end of each line makes an empty column with no name.
        kept = [i for i, name in enumerate(self.names) if name or self.kinds[i] != pa.null()]
        # pandas leaves the first name blank above its index; any other blank is the mark of a padded title.
        if blank := [i for i in kept if i and not self.names[i]]:
            raise ValueError(
                f"{self.first}: column {blank[0] + 1} has values but no name. "
                f"{_TITLE_ADVICE}; or else pass names=."
            )
        shapes = []
        for i in kept:
            is_text = self.kinds[i] == pa.string() and self.form.null_values is None
            shapes.append(shape_of_arrays(self.kinds[i], None if self.nullable[i] and not is_text else []))
        return Layout(
            self.form, self.kinds, kept, Struct(tuple(shapes), "row", tuple(self.names[i] for i in kept))
        )


def _check_utf8(block: bytes) -> None:
    if is_utf8(np.frombuffer(block, np.uint8)):
        return
    try:
        block.decode()
    except UnicodeDecodeError as error:
        likely = "utf-16" if block.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "cp1252"
        advice = f'Name its encoding, as in encoding="{likely}"'
        raise BadRecord(error.start, f"it is not UTF-8. {advice}") from None


def _widened(a: pa.DataType, b: pa.DataType) -> pa.DataType:
    """The type that Arrow would infer for two blocks together, given those it inferred for each."""
    if a != b and pa.date32() in (a, b) and pa.types.is_timestamp(other := b if a == pa.date32() else a):
        return other if other.tz is None else pa.string()
    try:
        return common_type(a, b)
    except Misfit:
        return pa.string()


@dataclass(frozen=True)
class Layout:
    form: CsvFormat
    # The type of each column of the file, and the numbers of those that are fields of the rows.
    kinds: list[pa.DataType]
    kept: list[int]
    shape: Struct


@dataclass(frozen=True)
class CsvSplit:
    """The records from byte `start` up to `stop` of the file's text."""

    layout: Layout
    file: Location
    start: int
    stop: int
    length: int

    @property
    def input_bytes(self) -> int:
        return self.stop - self.start

    def read(self) -> Iterator[Column]:
        layout, rows = self.layout, 0
        changed = f"{self.file} has changed since the RDD was first used"
        try:
            for block in self._blocks():
                for batch in layout.form.parse(block, layout.kinds).select(layout.kept).to_batches():
                    pairs = list(zip(batch.columns, layout.shape.items, strict=True))
                    if any(array.null_count and NONE not in options_of(shape) for array, shape in pairs):
                        raise OSError(changed)
                    rows += len(batch)
                    yield Column(layout.shape, len(batch), (), [lazy_column(*pair) for pair in pairs])
        except BadRecord as bad:
            raise OSError(f"{changed}: {bad}.") from None
        if rows != self.length:
            raise OSError(changed)

    def _blocks(self) -> Iterator[bytes]:
        form = self.layout.form
        with self.file.named_in_errors():
            if _can_split(self.file, form):
                with self.file.open() as raw:
                    yield from form.blocks(raw.get_stream(self.start, self.input_bytes), BATCH_BYTES)
            else:
                with self.file.stream() as stream, form.decoding.reading(stream, self.file) as text:
                    text.read(self.start)
                    yield from form.blocks(text, BATCH_BYTES)
