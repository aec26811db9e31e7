"""How a file separates its records and cells, and the cutting of blocks by that."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
from pyarrow import csv

from colspark.io.surveying import BadRecord, end_of_lines


@dataclass(frozen=True)
class Dialect:
    sep: str = ","
    quote: str | None = '"'
    escape: str | None = None
    # Whether spaces after a separator belong to it, as in `oak, "ash, white"`.
    is_spaced: bool = False

    @property
    def _before_a_cell(self) -> bytes:
        return f"{self.sep}\r\n{' ' * self.is_spaced}".encode()

    @cached_property
    def _quoted(self) -> bytes:
        """A pattern for a quoted value. As in Arrow, a quote opens one only at the start of a cell."""
        if not self.quote:
            return b"(?!)"
        q, e = (re.escape((text or "").encode()) for text in (self.quote, self.escape))
        inside = b"[^%b%b]++|%b%b" % (q, e, q, q) + (b"|%b." % e if e else b"")
        return b"%b(?<![^%b]%b)(?:%b)*+%b" % (q, re.escape(self._before_a_cell), q, inside, q)

    @cached_property
    def _protected(self) -> re.Pattern[bytes]:
        """Text in which a separator or a line end is part of a value."""
        escaped = b"|%b." % re.escape(self.escape.encode()) if self.escape else b""
        return re.compile(b"(%b%b)" % (self._quoted, escaped), re.DOTALL)

    @cached_property
    def record(self) -> re.Pattern[bytes]:
        """One record and its line end. It does not match where a quote is left open."""
        q, e = (re.escape((text or "").encode()) for text in (self.quote, self.escape))
        parts = [b"[^\r\n%b%b]++" % (q, e), self._quoted]
        parts += [b"(?<=[^%b])%b" % (re.escape(self._before_a_cell), q)] if q else []
        parts += [b"%b." % e] if e else []
        return re.compile(b"(?:%b)*+(?:\r\n?|\n)" % b"|".join(parts), re.DOTALL)

    @cached_property
    def _records(self) -> re.Pattern[bytes]:
        return re.compile(b"(?:%b)*+" % self.record.pattern, re.DOTALL)

    def end_of_records(self, text: bytes) -> int:
        """Where the last whole record ends."""
        if not (self.escape and self.escape.encode() in text):
            if not (self.quote and self.quote.encode() in text):
                return end_of_lines(text)
            data = np.frombuffer(text, np.uint8)
            quotes = np.flatnonzero(data == ord(self.quote))
            opening = quotes[::2]
            # If every other quote starts a cell or is doubled, counting them tells inside from outside.
            if np.isin(data[opening[opening > 0] - 1], [*self._before_a_cell, ord(self.quote)]).all():
                ends = np.flatnonzero((data == ord("\n")) | (data == ord("\r")))
                outside = ends[np.searchsorted(quotes, ends) % 2 == 0]
                return int(outside[-1]) + 1 if len(outside) else 0
        return self._records.match(text).end()  # type: ignore[union-attr]

    def is_empty(self, record: bytes) -> bool:
        """Spreadsheets leave rows of nothing but separators and spaces."""
        return not record.strip(f"{self.sep} \t\r\n".encode())

    def rows_in(self, block: bytes) -> Iterator[re.Match[bytes]]:
        """The whole records that are not empty."""
        at = 0
        while found := self.record.match(block, at):
            at = found.end()
            if not self.is_empty(found[0]):
                yield found

    def start_of(self, block: bytes, row: int) -> int:
        return next((found.start() for i, found in enumerate(self.rows_in(block)) if i == row), 0)

    def cells(self, record: bytes) -> list[str]:
        width = self._protected.sub(b"", record).count(self.sep.encode()) + 1
        return [column[0].as_py() for column in self.columns(record, width)]

    def columns(self, block: bytes, width: int) -> list[pa.Array]:
        """The cells of the block's rows, as text."""
        names = [str(i) for i in range(width)]
        # The line end keeps Arrow from dropping what looks like a byte-order mark, or refusing no input.
        tidy = b"\n" + self._without_empty_rows(self._without_spaces(block))
        try:
            table = csv.read_csv(
                pa.py_buffer(tidy),
                csv.ReadOptions(column_names=names, use_threads=False, block_size=len(tidy) + 1),
                csv.ParseOptions(
                    delimiter=self.sep,
                    quote_char=self.quote or False,
                    escape_char=self.escape or False,
                    newlines_in_values=True,
                ),
                csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string()), check_utf8=False),
            )
        except pa.ArrowInvalid as error:
            ragged = re.search(r"Row #(\d+): Expected (.*)", str(error), re.DOTALL)
            if ragged is None:
                raise
            position = self.start_of(block, int(ragged[1]) - 1)
            raise BadRecord(position, f"ragged row: expected {ragged[2]}") from None
        return [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table]

    def _without_spaces(self, block: bytes) -> bytes:
        if not self.is_spaced:
            return block
        sep, pieces = self.sep.encode(), self._protected.split(block)
        spaces = re.compile(re.escape(sep) + b" +")
        pieces[::2] = [spaces.sub(sep.replace(b"\\", b"\\\\"), piece) for piece in pieces[::2]]
        return b"".join(pieces)

    def _without_empty_rows(self, block: bytes) -> bytes:
        blanks, data = f"{self.sep} \t".encode(), np.frombuffer(block, np.uint8)
        # The pattern is slow, and few files have a line that both starts and ends with a blank.
        ends = np.flatnonzero((data == ord("\n")) | (data == ord("\r")))
        starts = np.append(0, ends + 1)[:-1]
        if not (np.isin(data[starts], list(blanks)) & np.isin(data[ends - 1], list(blanks))).any():
            return block
        empty = b"(?<![^\r\n])[%b]++(?=[\r\n])" % re.escape(blanks)
        return re.sub(b"%b|%b" % (self._protected.pattern, empty), rb"\1", block, flags=re.DOTALL)
