"""Saving rows as Parquet files that all have one schema."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from colspark.columns.arrow_types import Misfit, conform, usual_type
from colspark.columns.batches import Expected
from colspark.columns.column import Chunk
from colspark.io.output.folder import DRIVER, OutputFolder, Part
from colspark.io.parquet.folders import folder_of, key_metadata
from colspark.io.table_writing import Run, final_type, typed_records

# A row group is held in memory until it is written, and is the least that a reader's partition can be.
GROUP_ROWS = 1 << 20
GROUP_BYTES = 32 << 20
# With `partitionBy`, a task holds this much, then writes a file for each key in it. So one file is open at a
# time, however many keys there are.
SORT_BYTES = 128 << 20


@dataclass(frozen=True)
class ParquetWriter:
    """A task cannot know the types of later rows, or of other tasks' rows.

    So it starts a new file when its own types widen, and the driver rewrites those parts that did not come
    out in the final type. Usually none need it.
    """

    folder: OutputFolder
    given: pa.DataType | None
    compression: str
    keys: Sequence[str]

    def __post_init__(self) -> None:
        if self.compression.lower() not in ("none", "snappy", "gzip", "brotli", "lz4", "zstd"):
            raise ValueError(
                f"Unknown compression {self.compression!r}. Use snappy, zstd, gzip, brotli, lz4 or none."
            )

    def __call__(self, chunks: Iterator[Chunk], partition: int, attempt_id: int) -> list[tuple[Run, Part]]:
        written: list[tuple[Run, Part]] = []
        for run, pairs in itertools.groupby(typed_records(chunks, partition, self.given), itemgetter(0)):
            schema = self._stored_schema(run.kind)
            kind = pa.struct([field.with_type(_storable(field.type)) for field in run.kind])
            batches = (pa.RecordBatch.from_struct_array(conform(records, kind)) for _, records in pairs)
            for subfolder, rows in self._by_key(batches) if self.keys else [("", batches)]:
                part = Part(partition, attempt_id, subfolder, len(written))
                self._write(part, schema, rows)
                written.append((run, part))
        return written

    def _stored_schema(self, kind: pa.DataType) -> pa.Schema:
        names = [field.name for field in kind]
        if missing := [key for key in self.keys if key not in names]:
            raise ValueError(f"partitionBy names {missing[0]!r}, but the rows' columns are {names}.")
        stored = [f.with_type(_storable(f.type)) for f in kind if f.name not in self.keys]
        if not stored:
            raise ValueError("The rows have no column to store" + " but those of partitionBy" * bool(names))
        return pa.schema(stored, key_metadata([kind.field(key) for key in self.keys]))

    def _by_key(self, batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[str, list[pa.RecordBatch]]]:
        """Each key's folder and its rows, in their order and without the key's columns."""
        for table in _tables(batches, SORT_BYTES):
            # Rows are told apart by the very text that names their folders.
            texts = {str(i): table[key].cast(pa.large_string()) for i, key in enumerate(self.keys)}
            numbered = pa.table({**texts, "row": np.arange(len(table))})
            groups = numbered.group_by(list(texts), use_threads=False).aggregate([("row", "list")])
            stored = table.drop_columns(list(self.keys)).combine_chunks()
            for i, rows in enumerate(groups["row_list"]):
                values = {key: groups[name][i].as_py() for key, name in zip(self.keys, texts, strict=True)}
                yield folder_of(values), stored.take(rows.values).to_batches(GROUP_ROWS)

    def _write(self, part: Part, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
        with (
            self.folder.write(part) as out,
            pq.ParquetWriter(out, schema, compression=self.compression) as writer,
        ):
            for table in _tables(batches, GROUP_BYTES, GROUP_ROWS):
                writer.write_table(table, row_group_size=len(table))

    def finish(self, results: list[list[tuple[Run, Part]]], expected: Expected) -> None:
        """Commit the parts, each in the type that holds the rows of them all."""
        kind = final_type((run for written in results for run, _ in written), self.given, expected)
        # What each part to commit is made from.
        sources: dict[Part, list[tuple[Run, Part]]]
        if not self.keys:
            sources = {Part(i, DRIVER): written for i, written in enumerate(results)}
        elif any(results):
            sources = {replace(p, attempt_id=DRIVER): [(r, p)] for written in results for r, p in written}
        else:
            # There is no key to name a folder after, so one file keeps all the columns.
            replace(self, keys=()).finish([[]], expected)
            return
        schema, parts = self._stored_schema(kind), []
        for part, written in sources.items():
            if [run.kind for run, _ in written] == [kind]:
                parts.append(written[0][1])
            else:
                self._write(part, schema, self._reread([source for _, source in written], schema))
                parts.append(part)
        self.folder.commit(parts)

    def _reread(self, parts: list[Part], schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        for part in parts:
            with self.folder.written(part).open() as raw:
                for batch in pq.ParquetFile(raw).iter_batches():
                    try:
                        records = conform(batch.to_struct_array(), pa.struct(list(schema)))
                    except Misfit as misfit:
                        raise ValueError(
                            f"Partition {part.partition} does not fit the schema of the other rows: {misfit}."
                        ) from None
                    yield pa.RecordBatch.from_struct_array(records)


def _storable(kind: pa.DataType) -> pa.DataType:
    """Parquet has no place for some of the ways in which Arrow holds values, such as runs."""
    try:
        pq.ParquetWriter(pa.MockOutputStream(), pa.schema({"value": kind})).close()
    except pa.ArrowNotImplementedError:
        return usual_type(kind)
    return kind


def _tables(batches: Iterable[pa.RecordBatch], nbytes: int, rows: float = np.inf) -> Iterator[pa.Table]:
    """The batches in runs that each reach this many bytes or rows."""
    held, held_bytes, held_rows = [], 0, 0
    for batch in batches:
        held.append(batch)
        held_bytes, held_rows = held_bytes + batch.nbytes, held_rows + len(batch)
        if held_bytes >= nbytes or held_rows >= rows:
            yield pa.Table.from_batches(held)
            held, held_bytes, held_rows = [], 0, 0
    if held:
        yield pa.Table.from_batches(held)
