"""What the end of a Parquet file says about its columns."""

from __future__ import annotations

import pickle
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq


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


class Footer:
    """Its methods take the label of a column."""

    def __init__(self, raw: pa.NativeFile) -> None:
        reader = open_parquet(raw)
        self.metadata: pq.FileMetaData = reader.metadata
        self.schema: pa.Schema = reader.schema_arrow
        self.types = dict(zip(labels_of(self.schema.names), self.schema.types, strict=True))
        self.groups = [self.metadata.row_group(i) for i in range(self.metadata.num_row_groups)]
        # Some writers leave the file's own total at zero.
        self.rows: int = sum(group.num_rows for group in self.groups)

    @cached_property
    def checksum(self) -> int:
        """Changes when the file is written again with other data."""
        return zlib.crc32(pickle.dumps(self.metadata, protocol=4))

    @cached_property
    def leaves(self) -> dict[str, range]:
        """Parquet numbers the columns that it stores, of which a nested field has several."""
        leaves, start = {}, 0
        for label, kind in self.types.items():
            leaves[label] = range(start, start := start + _leaf_count(kind))
        return leaves

    def has_values(self, label: str) -> bool:
        """False if the column is known to hold only nulls, so that its type says nothing."""
        if not (self.rows and label in self.types):
            return False
        is_flat = not self.types[label].num_fields
        return not (is_flat and all(_nulls(known) == rows for rows, known in self._statistics(label)))

    def may_have_nulls(self, label: str) -> bool:
        columns = map(self.metadata.schema.column, self.leaves[label])
        is_optional = any(column.max_definition_level for column in columns)
        return is_optional and any(_nulls(known) != 0 for _, known in self._statistics(label))

    def may_pass_int64(self, label: str) -> bool:
        return self.types[label] == pa.uint64() and not all(
            known is not None and known.has_min_max and known.max < 2**63
            for _, known in self._statistics(label)
        )

    def may_have_int96_nanoseconds(self, label: str) -> bool:
        columns = map(self.metadata.schema.column, self.leaves[label])
        # Spark's own stamps stop at microseconds.
        return any(column.physical_type == "INT96" for column in columns) and not any(
            key.startswith(b"org.apache.spark.") for key in self.metadata.metadata or ()
        )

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
