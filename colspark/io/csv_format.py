"""The options of `csvFile`, and the cutting and parsing of blocks of records that they describe."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

from colspark.io.decoding import Decoding

# The names of `csvFile`'s options, and of the fields that hold them.
_OPTIONS = {
    **{name: name for name in ("sep", "header", "names", "types", "encoding", "quote", "escape", "decimal")},
    "skipRows": "skip_rows",
    "nullValues": "null_values",
    "trueValues": "true_values",
    "falseValues": "false_values",
    "timestampFormats": "timestamp_formats",
}
_PYTHON_TYPES = {
    int: pa.int64(),
    float: pa.float64(),
    str: pa.string(),
    bool: pa.bool_(),
    date: pa.date32(),
    datetime: pa.timestamp("us"),
}
# Past this, a quote has been left open, and reading on to the end of the file would only fill memory.
MAX_RECORD_BYTES = 256 << 20


class BadRecord(Exception):
    """What is wrong at a byte of a block."""

    def __init__(self, position: int, problem: str) -> None:
        super().__init__(problem)
        self.position = position


@dataclass(frozen=True)
class CsvFormat:
    sep: str = ","
    header: bool = True
    names: Sequence[str] | None = None
    types: Mapping[str, pa.DataType] = field(default_factory=dict)
    encoding: str = "utf-8"
    quote: str | None = '"'
    escape: str | None = None
    decimal: str = "."
    skip_rows: int = 0
    null_values: Sequence[str] | None = None
    true_values: Sequence[str] | None = None
    false_values: Sequence[str] | None = None
    timestamp_formats: Sequence[str] | None = None

    @classmethod
    def from_options(cls, options: Mapping[str, Any]) -> CsvFormat:
        if unknown := [name for name in options if name not in _OPTIONS]:
            raise TypeError(f"csvFile has no option {unknown[0]!r}; its options are {', '.join(_OPTIONS)}.")
        given = {_OPTIONS[name]: value for name, value in options.items()}
        for name in ("sep", "quote", "escape", "decimal"):
            value = given.get(name, ",")
            is_off = not value and name in ("quote", "escape")
            if not is_off and not (
                isinstance(value, str) and len(value.encode()) == 1 and value not in "\r\n"
            ):
                raise ValueError(f"{name} must be one ASCII character, not {value!r}.")
        if given.get("header", True) not in (True, False):
            raise TypeError(f"header must be True or False, not {given['header']!r}.")
        if given.get("skip_rows", 0) < 0:
            raise ValueError(f"skipRows must be 0 or more, not {given['skip_rows']}.")
        for name in ("names", "null_values", "true_values", "false_values", "timestamp_formats"):
            if isinstance(given.get(name), str):
                given[name] = [given[name]]
        if given.get("escape") == given.get("quote", '"'):
            # A doubled quote always stands for a quote.
            given["escape"] = None
        wanted = given.get("types") or {}
        pairs = (
            zip(wanted.names, wanted.types, strict=True) if isinstance(wanted, pa.Schema) else wanted.items()
        )
        schema = pa.schema([(name, _PYTHON_TYPES.get(kind, kind)) for name, kind in pairs])
        return cls(**{**given, "types": dict(zip(schema.names, schema.types, strict=True))})

    @cached_property
    def decoding(self) -> Decoding:
        return Decoding.of(self.encoding)

    @cached_property
    def _quoted(self) -> bytes:
        """A pattern for a quoted value. As in Arrow, a quote opens one only at the start of a field."""
        if not self.quote:
            return b"(?!)"
        q, e, sep = (re.escape((text or "").encode()) for text in (self.quote, self.escape, self.sep))
        inside = b"[^%b%b]++|%b%b" % (q, e, q, q) + (b"|%b." % e if e else b"")
        return b"%b(?<![^%b\r\n]%b)(?:%b)*+%b" % (q, sep, q, inside, q)

    @cached_property
    def record(self) -> re.Pattern[bytes]:
        """One record and its line end. It does not match where a quote is left open."""
        q, e, sep = (re.escape((text or "").encode()) for text in (self.quote, self.escape, self.sep))
        parts = [b"[^\r\n%b%b]++" % (q, e), self._quoted]
        parts += [b"(?<=[^%b\r\n])%b" % (sep, q)] if q else []
        parts += [b"%b." % e] if e else []
        return re.compile(b"(?:%b)*+(?:\r\n?|\n)" % b"|".join(parts), re.DOTALL)

    def blocks(self, text: pa.NativeFile, size: int, start: bytes = b"") -> Iterator[bytes]:
        """Whole records, about `size` bytes at a time, from `start` and then the stream."""
        held = start
        while True:
            more = text.read(max(size, len(held)))
            held += more if more or not held or held[-1:] in b"\r\n" else b"\n"
            # A final CR may be the first half of CRLF.
            if end := self._end_of_records(held, len(held) - (more[-1:] == b"\r")):
                yield held[:end]
                held = held[end:]
            if held and (not more or len(held) > MAX_RECORD_BYTES):
                raise BadRecord(
                    0, "a quote that opens here is never closed. If quotes are plain text, pass quote=None"
                )
            if not more:
                return

    def _end_of_records(self, text: bytes, limit: int) -> int:
        """Where the last whole record before `limit` ends."""
        if not (self.escape and self.escape.encode() in text):
            if not (self.quote and self.quote.encode() in text):
                return max(text.rfind(b"\n", 0, limit), text.rfind(b"\r", 0, limit)) + 1
            data = np.frombuffer(text, np.uint8, limit)
            quotes = np.flatnonzero(data == ord(self.quote))
            opening = quotes[::2]
            # If every other quote starts a field or is doubled, counting them tells inside from outside.
            if np.isin(data[opening[opening > 0] - 1], list(f"{self.sep}{self.quote}\r\n".encode())).all():
                ends = np.flatnonzero((data == ord("\n")) | (data == ord("\r")))
                outside = ends[np.searchsorted(quotes, ends) % 2 == 0]
                return int(outside[-1]) + 1 if len(outside) else 0
        return self._records.match(text, 0, limit).end()  # type: ignore[union-attr]

    @cached_property
    def _records(self) -> re.Pattern[bytes]:
        return re.compile(b"(?:%b)*+" % self.record.pattern, re.DOTALL)

    def without_empty_rows(self, block: bytes) -> bytes:
        """The block without the records that hold only separators and spaces, as spreadsheets leave."""
        blanks, data = f"{self.sep} \t".encode(), np.frombuffer(block, np.uint8)
        # The pattern is slow, and few files have a line that both starts and ends with a blank.
        ends = np.flatnonzero((data == ord("\n")) | (data == ord("\r")))
        starts = np.append(0, ends + 1)[:-1]
        if not (np.isin(data[starts], list(blanks)) & np.isin(data[ends - 1], list(blanks))).any():
            return block
        empty = b"(?<![^\r\n])[%b]++(?=[\r\n])" % re.escape(blanks)
        return re.sub(b"(%b)|%b" % (self._quoted, empty), rb"\1", block, flags=re.DOTALL)

    def fields(self, record: bytes) -> list[str]:
        """The values of one record, as text."""
        hiding = self._quoted + (b"|%b." % re.escape(self.escape.encode()) if self.escape else b"")
        width = re.sub(hiding, b"", record, flags=re.DOTALL).count(self.sep.encode()) + 1
        table = self._read(record, width, [pa.string()] * width, keeps_text=True)
        return [column[0].as_py() for column in table.columns]

    def parse(self, block: bytes, kinds: Sequence[pa.DataType | None]) -> pa.Table:
        """The block's records. A column whose type is None gets the one that Arrow infers."""
        cleaned = self.without_empty_rows(block)
        try:
            return self._read(cleaned, len(kinds), kinds)
        except pa.ArrowInvalid as error:
            number = re.search(r"Row #(\d+): ", str(error))
            if number is None:
                raise
            problem = str(error).replace(number[0], "").replace("CSV parse error: ", "")
            raise BadRecord(self.start_of(block, int(number[1])), problem) from None

    def start_of(self, block: bytes, number: int) -> int:
        """Where a record starts. Arrow counts from one, and leaves the empty ones out."""
        for match in self.record.finditer(block):
            number -= bool(self.without_empty_rows(match[0]).strip(b"\r\n"))
            if not number:
                return match.start()
        return 0

    def _read(
        self, block: bytes, width: int, kinds: Sequence[pa.DataType | None], keeps_text: bool = False
    ) -> pa.Table:
        names = [str(i) for i in range(width)]
        # The line end keeps Arrow from dropping what looks like a byte-order mark, or refusing no input.
        block = b"\n" + block
        return csv.read_csv(
            pa.py_buffer(block),
            csv.ReadOptions(column_names=names, use_threads=False, block_size=len(block) + 1),
            csv.ParseOptions(
                delimiter=self.sep,
                quote_char=self.quote or False,
                escape_char=self.escape or False,
                newlines_in_values=True,
            ),
            csv.ConvertOptions(
                column_types={
                    name: kind for name, kind in zip(names, kinds, strict=True) if kind is not None
                },
                null_values=self.null_values,
                true_values=self.true_values,
                false_values=self.false_values,
                decimal_point=self.decimal,
                strings_can_be_null=self.null_values is not None and not keeps_text,
                timestamp_parsers=self.timestamp_formats and [*self.timestamp_formats, csv.ISO8601],
            ),
        )
