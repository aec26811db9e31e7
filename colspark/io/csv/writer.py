"""Saving rows as CSV."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from colspark.columns.batches import Expected
from colspark.columns.column import Chunk
from colspark.io.compression import write_compressed
from colspark.io.csv.header import COMMON_SEPARATORS
from colspark.io.csv.options import require_character, require_flag
from colspark.io.output.folder import DRIVER, OutputFolder, Part
from colspark.io.printing import joined, lines_of, printed
from colspark.io.table_writing import Run, final_type, typed_records


@dataclass(frozen=True)
class CsvWriter:
    folder: OutputFolder
    given: pa.DataType | None
    codec: str | None
    header: bool
    sep: str
    null_value: str

    def __post_init__(self) -> None:
        require_flag("header", self.header)
        require_character("sep", self.sep)
        if self.sep == '"' or re.search(f'[{re.escape(self.sep)}"\r\n]', self.null_value):
            raise ValueError("sep cannot be a quote, and nullValue cannot hold sep, a quote or a line end.")

    def __call__(self, chunks: Iterator[Chunk], partition: int, attempt_id: int) -> tuple[list[Run], Part]:
        part, runs = Part(partition, attempt_id), dict[Run, None]()

        def blocks() -> Iterator[pa.Buffer]:
            for run, records in typed_records(chunks, partition, self.given, restores_types=False):
                if not runs:
                    yield from self._header(run.kind)
                runs[run] = None
                yield self._lines(records.flatten(), [field.name for field in run.kind])

        # Other libraries refuse an empty CSV file, so a partition without rows gets none.
        remaining = blocks()
        if (first := next(remaining, None)) is not None:
            with self.folder.write(part) as out:
                write_compressed(out, self.codec, chain([first], remaining))
        return list(runs), part

    def finish(self, results: list[tuple[list[Run], Part]], expected: Expected) -> None:
        runs = [run for runs, _ in results for run in runs]
        kind = final_type(runs, self.given, expected)
        names = [field.name for field in kind]
        for run in runs:
            if not self.header and [field.name for field in run.kind] != names:
                raise ValueError(
                    f"The fields of partition {run.partition} are in another order than {names}. "
                    "Pass schema= to fix the order."
                )
        parts = [part for runs, part in results if runs] or [Part(0, DRIVER)]
        if not runs:
            with self.folder.write(parts[0]) as out:
                write_compressed(out, self.codec, self._header(kind))
        self.folder.commit(parts)

    def _header(self, kind: pa.DataType) -> list[bytes]:
        if not kind.num_fields:
            raise ValueError("The rows have no column to store.")
        # Always quoted, as DuckDB looks at the first part alone to see whether a folder has quotes.
        line = self.sep.join('"' + field.name.replace('"', '""') + '"' for field in kind)
        return [f"{line}\n".encode()] if self.header else []

    def _lines(self, columns: list[pa.Array], names: list[str]) -> pa.Buffer:
        cells = [self._cells(*pair) for pair in zip(columns, names, strict=True)]
        if not self.null_value and all(column.null_count for column in columns):
            # Readers skip a row that is empty, but not one that starts with empty quotes.
            is_empty = pc.coalesce(*cells).is_null()
            cells[0] = pc.if_else(is_empty, pa.scalar('""', pa.large_string()), cells[0])
        filled = [each.fill_null(self.null_value) if each.null_count else each for each in cells]
        return lines_of([piece for each in filled for piece in (self.sep, each)][1:])

    def _cells(self, column: pa.Array, name: str) -> pa.Array:
        kind = column.type.value_type if types.is_dictionary(column.type) else column.type
        is_text = kind in (pa.string(), pa.large_string(), pa.string_view())
        is_plain = types.is_primitive(kind) and not (types.is_duration(kind) or types.is_interval(kind))
        if not (is_text or is_plain or types.is_decimal(kind) or types.is_null(kind)):
            raise ValueError(
                f"CSV cannot hold the {kind} of column {name!r}. Convert it, or save as Parquet."
            )
        text = printed(column.cast(kind))
        if types.is_floating(kind) and pc.is_nan(column.cast(kind)).true_count:
            # Readers take `nan` and `NaN` for a missing value.
            text = pc.replace_substring(text, "nan", "NAN")
        if not is_text and self.sep in COMMON_SEPARATORS:
            return text
        # Any common separator is quoted, so that a reader cannot take it for the file's.
        special = "".join(f"\\x{ord(character):02x}" for character in f'{COMMON_SEPARATORS}{self.sep}"\r\n')
        needs_quotes = pc.match_substring_regex(text, f"[{special}]|^[ \ufeff]|^$")
        if not needs_quotes.true_count:
            return text
        return pc.if_else(needs_quotes, joined('"', pc.replace_substring(text, '"', '""'), '"'), text)
