"""Saving rows as Parquet files that all have one schema."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from colspark.columns.arrow_types import VALUE, Misfit, common_type, conform
from colspark.columns.batches import Expected, Piece, pieces_of, record_type, type_without_rows
from colspark.columns.column import Chunk
from colspark.io.commit import OutputFolder, attempt_name

# A row group is held in memory until it is written, and is the least that a reader's partition can be.
GROUP_ROWS = 1 << 20
GROUP_BYTES = 32 << 20


@dataclass(frozen=True)
class Segment:
    """A temporary file of consecutive rows of one type."""

    name: str
    kind: pa.DataType
    # The first row's place in its partition, and how it prints.
    start: int
    first_row: str


class ParquetWriter:
    """A task cannot know the types of later rows, or of other tasks' rows.

    So it starts a new file when its own types widen, and the driver rewrites those parts that did not come
    out as one file of the final type. Usually none need it.
    """

    def __init__(self, folder: OutputFolder, schema: Any, compression: str | None) -> None:
        self._folder, self._kind, self._compression = folder, record_type(schema), compression or "none"
        if self._compression.lower() not in ("none", "snappy", "gzip", "brotli", "lz4", "zstd"):
            raise ValueError(
                f"Unknown compression {compression!r}. Use snappy, zstd, gzip, brotli, lz4 or none."
            )

    def __call__(self, chunks: Iterator[Chunk], partition: int, attempt_id: int) -> list[Segment]:
        segments: list[Segment] = []
        for kind, run in itertools.groupby(self._converted(chunks, partition), lambda pair: pair[1].type):
            first, records = next(run)
            name = f"{attempt_name(partition, attempt_id)}-{len(segments)}"
            segments.append(Segment(name, kind, first.start, first.describe(0)))
            self._write(name, kind, itertools.chain([records], (records for _, records in run)))  # noqa: B031
        return segments

    def _converted(self, chunks: Iterator[Chunk], partition: int) -> Iterator[tuple[Piece, pa.StructArray]]:
        kind = self._kind
        for piece in pieces_of(chunks, partition):
            records = piece.records(kind, may_widen=self._kind is None)
            kind = records.type
            yield piece, records

    def _write(self, name: str, kind: pa.DataType, arrays: Iterable[pa.StructArray]) -> None:
        schema = pa.schema(list(kind))
        with (
            self._folder.write(name) as out,
            pq.ParquetWriter(out, schema, compression=self._compression) as writer,
        ):
            group, rows, size = [], 0, 0
            for array in arrays:
                group.append(pa.RecordBatch.from_struct_array(array))
                rows, size = rows + len(array), size + array.nbytes
                if rows >= GROUP_ROWS or size >= GROUP_BYTES:
                    writer.write_table(pa.Table.from_batches(group, schema), row_group_size=rows)
                    group, rows, size = [], 0, 0
            if group:
                writer.write_table(pa.Table.from_batches(group, schema), row_group_size=rows)

    def finish(self, partitions: list[list[Segment]], expected: Expected) -> list[str]:
        """The temporary file for each part, in the type that holds them all."""
        kind = self._kind
        for partition, segments in enumerate(partitions):
            for segment in segments:
                try:
                    kind = segment.kind if kind is None else common_type(kind, segment.kind)
                except Misfit as misfit:
                    raise ValueError(
                        f"The rows of partition {partition} from row {segment.start} on, starting with "
                        f"{segment.first_row}, do not fit one schema with the rows before: {misfit}."
                    ) from None
        if kind is None:
            # Parquet cannot hold a table without columns.
            kind = type_without_rows(expected) or pa.struct([(VALUE, pa.null())])
        names = []
        for partition, segments in enumerate(partitions):
            if len(segments) == 1 and segments[0].kind == kind:
                names.append(segments[0].name)
            else:
                names.append(f"part-{partition}-merged")
                self._write(names[-1], kind, self._reread(segments, kind, partition))
        return names

    def _reread(self, segments: list[Segment], kind: pa.DataType, partition: int) -> Iterator[pa.StructArray]:
        for segment in segments:
            with (self._folder.temporary / segment.name).open() as raw:
                for batch in pq.ParquetFile(raw).iter_batches():
                    try:
                        yield conform(batch.to_struct_array(), kind)
                    except Misfit as misfit:
                        raise ValueError(
                            f"Partition {partition} does not fit the schema of the other rows: {misfit}."
                        ) from None
