"""The top of a CSV file: the lines to skip, the dialect that the next ones show, and the names."""

from __future__ import annotations

import re
from dataclasses import dataclass
from itertools import islice

from colspark.columns.types.records import positional_names
from colspark.io.csv.dialect import Dialect
from colspark.io.csv.options import CsvOptions
from colspark.io.surveying import LINE, BadRecord, FilePass, check_utf8

COMMON_SEPARATORS = ",;\t|"
# So many lines must agree on the separator, or on an empty cell at their ends.
SAMPLE_LINES = 10

TITLE_ADVICE = "If there is a title above the header, pass skipRows= with the number of lines to skip"
OPEN_QUOTE = "a quote that opens here is never closed. If quotes are plain text, pass quote=None"

_EXCEL_NOTE = re.compile(rb'"?sep=([\t -~])"?[\r\n]')
# Commas that separate no cells, in a file that has another separator: `1,50` and `Leeds, UK`.
_COMMA_IN_A_VALUE = re.compile(rb"(?<![\d,])\d+,\d+(?![\d,])|, ")


@dataclass(frozen=True)
class Header:
    dialect: Dialect
    # One for each cell of a row. An empty cell at the end of the rows has a blank one.
    names: list[str]
    position: int
    # Whether it looks like a title: a blank line follows it, or a cell starts with a digit or a space.
    may_be_title: bool


def read_header(file_pass: FilePass, options: CsvOptions) -> Header | None:
    """Take the pass to the first row of data; None if the file has no record."""
    for _ in range(options.skip_rows):
        if not file_pass.take(LINE, ""):
            return None
    sep = options.sep
    if note := _EXCEL_NOTE.match(file_pass.sample()):
        file_pass.take(LINE, "")
        sep = sep or note[1].decode()
    dialect = _dialect(file_pass, sep, options)
    while True:
        position, record = file_pass.position, file_pass.take(dialect.record, OPEN_QUOTE)
        if not record:
            return None
        if not dialect.is_empty(record):
            break
    check_utf8(record, position)
    cells = dialect.cells(record)
    if not options.header:
        file_pass.put_back(position)
    names = [cell.strip() for cell in cells] if options.header else positional_names(len(cells))
    if options.names is not None:
        if len(options.names) > len(cells) or any(cell.strip() for cell in cells[len(options.names) :]):
            raise BadRecord(position, f"it has {len(cells)} columns, but names= gives {len(options.names)}")
        names = [*options.names, *[""] * (len(cells) - len(options.names))]
    below = file_pass.sample()
    may_be_title = below[:1] in b"\r\n" or any(re.match(r"[ \d]", cell) for cell in cells)
    return Header(dialect, _as_wide_as_the_rows(names, dialect, below), position, may_be_title)


def _dialect(file_pass: FilePass, sep: str | None, options: CsvOptions) -> Dialect:
    sample = file_pass.sample()
    if options.quote:
        # Each quoted value is reduced to one double quote.
        sample = re.sub(b"%b[^%b]*%b" % (3 * (re.escape(options.quote.encode()),)), b'"', sample)
    lines = list(islice(filter(bytes.strip, sample.splitlines()), SAMPLE_LINES))
    if not lines or len(options.names or ()) == 1:
        return Dialect(sep or ",", options.quote, options.escape)
    shown = _separator(lines)
    sep = sep or shown or ","
    if sep.encode() not in lines[0]:
        if shown:
            remedy = f"Pass sep={shown!r}, or names=[...] if there really is one column"
            raise BadRecord(file_pass.position, f"the separator seems to be {shown!r}, not {sep!r}. {remedy}")
        if options.header and (other := _separator_below_a_title(lines)) not in (None, sep):
            raise BadRecord(file_pass.position, f"the separator seems to be {other!r}. {TITLE_ADVICE}")
    unspaced = re.compile(b'%b[^ "%b]' % (2 * (re.escape(sep.encode()),)))
    is_spaced = sep != " " and f"{sep} ".encode() in lines[0] and not any(map(unspaced.search, lines))
    return Dialect(sep, options.quote, options.escape, is_spaced)


def _separator(lines: list[bytes]) -> str | None:
    """The separator that all the lines have equally often."""
    steady = [sep for sep in COMMON_SEPARATORS if _steady_count(lines, sep)]
    if steady[:2] in ([",", ";"], [",", "\t"]) and b"," not in _COMMA_IN_A_VALUE.sub(b"", b"\n".join(lines)):
        return steady[1]
    return steady[0] if steady else None


def _separator_below_a_title(lines: list[bytes]) -> str | None:
    """Without this, such a file would pass for one column of text."""
    lower = lines[len(lines) // 2 :]
    sep = _separator(lower) if len(lines) > 3 else None
    if sep is None:
        return None
    first = next(line for line in lines if sep.encode() in line)
    has_numbers_below_names = not re.search(rb"\d", first) and all(re.search(rb"\d", row) for row in lower)
    return sep if _steady_count(lower, sep) > 1 or has_numbers_below_names else None


def _steady_count(lines: list[bytes], sep: str) -> int:
    counts = {line.count(sep.encode()) for line in lines}
    return counts.pop() if len(counts) == 1 else 0


def _as_wide_as_the_rows(names: list[str], dialect: Dialect, sample: bytes) -> list[str]:
    """Some programs end every row with a separator but not the header, or the other way about."""
    records = [found[0].decode(errors="replace") for found in islice(dialect.rows_in(sample), SAMPLE_LINES)]
    rows = [dialect.cells(record.encode()) for record in records[:1]]
    if not rows or len(rows[0]) == len(names):
        return names
    rows += [dialect.cells(record.encode()) for record in records[1:]]
    width = len(rows[0])
    spare = [*names[width:], *(cell.strip() for row in rows for cell in row[len(names) :])]
    return names if any(spare) or any(len(row) != width for row in rows) else (names + [""] * width)[:width]
