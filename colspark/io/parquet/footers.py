"""What the end of a Parquet file says about its columns."""

from __future__ import annotations

import zlib
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cached_property, lru_cache, wraps
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq

from colspark.columns.ranges import Between
from colspark.columns.types.decimals import WORD_DIGITS
from colspark.io.parquet.pages import Place, place_of
from colspark.io.parquet.statistics import options_of_chunk

F = TypeVar("F", bound=Callable[..., Any])

# Most footers are shorter, so that one read gets them.
TAIL_BYTES = 64 << 10
# Each task of a file needs its footer, and parsing one takes milliseconds.
KEPT_FOOTERS, MAX_KEPT_BYTES = 32, 1 << 20
_MAGIC = b"PAR1"


def open_parquet(raw: pa.NativeFile, int96_unit: str = "us", **options: Any) -> pq.ParquetFile:
    """INT96 stamps span more years than nanoseconds in 64 bits do, and Arrow would let them wrap around."""
    return pq.ParquetFile(
        raw, coerce_int96_timestamp_unit=int96_unit, arrow_extensions_enabled=False, **options
    )


def labels_of(names: Iterable[str]) -> list[str]:
    """Names that tell the columns apart: each repeat of one gets a further NUL at its end."""
    seen, labels = Counter[str](), []
    for name in names:
        labels.append(name + "\0" * seen[name])
        seen[name] += 1
    return labels


def name_of(label: str) -> str:
    return label.rstrip("\0")


def read_footer(raw: pa.NativeFile) -> Footer:
    size = raw.size()
    tail = raw.read_at(min(size, TAIL_BYTES), max(size - TAIL_BYTES, 0))
    length = int.from_bytes(tail[-8:-4], "little") + 8
    if not tail.endswith(_MAGIC) or length > size:
        # pyarrow says what is wrong.
        return Footer(raw, 0)
    data = tail[-length:] if length <= len(tail) else raw.read_at(length, size - length)
    return _parsed(data) if length <= MAX_KEPT_BYTES else _parsed.__wrapped__(data)


@lru_cache(maxsize=KEPT_FOOTERS)
def _parsed(data: bytes) -> Footer:
    return Footer(pa.BufferReader(_MAGIC + data), zlib.crc32(data))


def _remembered(method: F) -> F:
    @wraps(method)
    def recall(footer: Footer, *arguments: Hashable) -> Any:
        key = method, *arguments
        return (
            footer._known[key]
            if key in footer._known
            else footer._known.setdefault(key, method(footer, *arguments))
        )

    return recall  # type: ignore[return-value]


class Footer:
    """Its methods take the label of a column."""

    def __init__(self, raw: pa.NativeFile, checksum: int) -> None:
        reader = open_parquet(raw)
        # Changes when the file is written again with other data.
        self.checksum = checksum
        self.metadata: pq.FileMetaData = reader.metadata
        self.schema: pa.Schema = reader.schema_arrow
        self.types = dict(zip(labels_of(self.schema.names), self.schema.types, strict=True))
        self.groups = [self.metadata.row_group(i) for i in range(self.metadata.num_row_groups)]
        # Some writers leave the file's own total at zero.
        self.rows: int = sum(group.num_rows for group in self.groups)
        self._known: dict[Hashable, Any] = {}

    @cached_property
    def leaves(self) -> dict[str, range]:
        """Parquet numbers the columns that it stores, of which a nested field has several."""
        leaves, start = {}, 0
        for label, kind in self.types.items():
            leaves[label] = range(start, start := start + _leaf_count(kind))
        return leaves

    @_remembered
    def has_values(self, label: str) -> bool:
        """False if the column is known to hold only nulls, so that its type says nothing."""
        if not (self.rows and label in self.types):
            return False
        is_flat = not self.types[label].num_fields
        return not (is_flat and all(_nulls(known) == rows for rows, known in self._statistics(label)))

    @_remembered
    def may_have_nulls(self, label: str) -> bool:
        columns = map(self.metadata.schema.column, self.leaves[label])
        is_optional = any(column.max_definition_level for column in columns)
        return is_optional and any(_nulls(known) != 0 for _, known in self._statistics(label))

    def may_pass_int64(self, label: str) -> bool:
        return self.types[label] == pa.uint64() and not all(
            known is not None and known.has_min_max and known.max < 2**63
            for _, known in self._statistics(label)
        )

    @_remembered
    def may_have_int96_nanoseconds(self, label: str) -> bool:
        columns = map(self.metadata.schema.column, self.leaves[label])
        # Spark's own stamps stop at microseconds.
        return any(column.physical_type == "INT96" for column in columns) and not any(
            key.startswith(b"org.apache.spark.") for key in self.metadata.metadata or ()
        )

    @_remembered
    def has_short_decimals(self, label: str) -> bool:
        """Whether it is a column of decimals whose values are all known to fit in a word."""
        kind = self.types[label]
        if (
            not pa.types.is_decimal(kind)
            or kind.precision <= WORD_DIGITS
            or not 0 <= kind.scale <= WORD_DIGITS
        ):
            return False
        found = [self.options(number, label) for number, group in enumerate(self.groups) if group.num_rows]
        bounds = (
            option[:2] if isinstance(option, Between) else [option or 0]
            for own in found
            for option in own or ()
        )
        return None not in found and all(
            abs(bound) < 10 ** (WORD_DIGITS - kind.scale) for pair in bounds for bound in pair
        )

    @_remembered
    def options(self, group: int, label: str) -> list[Any] | None:
        """As `RowRanges.options` gives them."""
        own, kind = self.groups[group], self.types[label]
        return (
            None
            if kind.num_fields
            else options_of_chunk(own.column(self.leaves[label][0]), own.num_rows, kind)
        )

    @_remembered
    def leaf(self, label: str) -> pq.ColumnSchema:
        return self.metadata.schema.column(self.leaves[label][0])

    @_remembered
    def place(self, group: int, label: str) -> Place | None:
        return place_of(self.groups[group].column(self.leaves[label][0]))

    def _statistics(self, label: str) -> Iterator[tuple[int, pq.Statistics | None]]:
        """The rows and the statistics of each of the column's leaves in each row group."""
        for group in self.groups:
            if group.num_rows:
                yield from ((group.num_rows, group.column(leaf).statistics) for leaf in self.leaves[label])


def _nulls(known: pq.Statistics | None) -> int | None:
    return known.null_count if known is not None and known.has_null_count else None


def _leaf_count(kind: pa.DataType) -> int:
    kind = getattr(kind, "storage_type", kind)
    return sum(_leaf_count(kind.field(i).type) for i in range(kind.num_fields)) or 1
