"""An RDD as a DataFrame. Its tasks write it into a file at once, and Sail reads that."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import types as spark
from pyspark.sql.pandas.types import to_arrow_schema

from colspark.api.rdd.rdd import RDD
from colspark.api.unsupported import NotOffered
from colspark.backends import masters
from colspark.columns.arrow_types import Misfit
from colspark.columns.blanks import blank
from colspark.columns.column import Chunk, Column
from colspark.columns.decode import decode
from colspark.columns.gather import take
from colspark.columns.shapes import NONE, List, Struct
from colspark.runtime.rows import pieces
from colspark.sql._bridge import files, to_spark

# PySpark looks at this many rows for the type of a field that is None in the first.
_ROWS_TO_INFER_FROM = 100


def to_dataframe(connection: Any, rdd: RDD[Any], schema: Any, ratio: float | None, verifies: bool) -> Any:
    schema = connection._parse_ddl(schema) if isinstance(schema, str) else schema
    is_bare = isinstance(schema, spark.DataType) and not isinstance(schema, spark.StructType)
    if isinstance(schema, spark.DataType):
        declared = spark.StructType().add("value", schema) if is_bare else schema
        names = declared.names
    elif schema is None or isinstance(schema, list | tuple):
        declared, verifies = _inferred(connection, rdd, ratio, list(schema or ())), False
        if len(schema or ()) > len(declared):
            raise ValueError(f"{len(schema or ())} names were given for rows of {len(declared)} fields.")
        names = [*(schema or ()), *declared.names[len(schema or ()) :]]
    else:
        raise TypeError(
            f"[NOT_EXPECTED_TYPE] A schema is a type, a string or a list of names, not {schema!r}."
        )
    if spark._has_type(declared, spark.UserDefinedType):
        raise NotOffered("Sail has no columns of user-defined types, such as MLlib's vectors. Use lists.")
    zone = connection.conf.get("spark.sql.session.timeZone")
    writer = _Writer(connection.new_folder(), declared, zone, is_bare, verifies)
    path = files.join(*_write(rdd, writer))
    return connection.read.format("arrow").load(str(path)).toDF(*names)


def _inferred(connection: Any, rdd: RDD[Any], ratio: float | None, names: list[str]) -> spark.StructType:
    dicts, stamps = connection.client.get_configs(
        "spark.sql.pyspark.inferNestedDictAsStruct.enabled", "spark.sql.timestampType"
    )
    infer = functools.partial(
        spark._infer_schema,
        names=names,
        infer_dict_as_struct=dicts == "true",
        prefer_timestamp_ntz=stamps == "TIMESTAMP_NTZ",
    )
    schema = infer(rdd.first())
    if not len(schema):
        raise ValueError("[CANNOT_INFER_EMPTY_SCHEMA] The first row has no fields. Give a schema.")
    if ratio is not None:
        sample = rdd.sample(False, ratio) if ratio < 0.99 else rdd
        return functools.reduce(spark._merge_type, map(infer, sample.toLocalIterator()), schema)
    later = iter(rdd.take(_ROWS_TO_INFER_FROM)[1:] if spark._has_nulltype(schema) else ())
    while spark._has_nulltype(schema):
        if (row := next(later, later)) is later:
            raise ValueError(
                f"[CANNOT_DETERMINE_TYPE] The first {_ROWS_TO_INFER_FROM} rows leave a type open in "
                f"{schema.simpleString()}. Give a schema."
            )
        schema = spark._merge_type(schema, infer(row))
    return schema


def _write(rdd: RDD[Any], writer: _Writer) -> tuple[list[Path], pa.Schema, int]:
    jobs, node = rdd.ctx._jobs, rdd._recipe.snapshot()
    if masters.is_local(rdd.ctx.master) and node.num_partitions:
        written = jobs.run(node, None, writer)
    else:
        # Executors elsewhere cannot reach the folder, so their partitions come here one at a time.
        written = [writer(itertools.chain.from_iterable(jobs.one_by_one(node, prefetch=True)), 0, 0)]
    return [path for path, _ in written], writer.arrow_schema, sum(rows for _, rows in written)


@dataclass(frozen=True)
class _Writer:
    folder: Path
    schema: spark.StructType
    # Sail shows a timestamp in the zone of its column, and not in that of the session.
    zone: str
    # Whether a row is the value of the only field, and not a record.
    is_bare: bool
    # Whether a value of the wrong type is an error, and not a null.
    verifies: bool

    @functools.cached_property
    def arrow_schema(self) -> pa.Schema:
        """Its fields go by number, as the real names may repeat or differ only in case."""
        fields = to_arrow_schema(self.schema, timezone=self.zone)
        return pa.schema([field.with_name(f"c{i}") for i, field in enumerate(fields)])

    def __call__(self, chunks: Iterable[Chunk], partition: int, attempt: int) -> tuple[Path, int]:
        path = self.folder / f"{partition}-{attempt}.arrow"
        batches = itertools.chain.from_iterable(map(self._batches, filter(len, chunks)))
        return path, files.write(path, self.arrow_schema, batches)

    def _batches(self, chunk: Chunk) -> Iterator[pa.RecordBatch]:
        schema, arrays = self.arrow_schema, None
        if isinstance(chunk, Column) and (columns := self._fields_of(chunk)):
            with suppress(Misfit):
                arrays = list(map(functools.partial(to_spark.cast, to_text=True), columns, schema))
        if arrays:
            yield pa.record_batch(arrays, schema=schema)
            return
        verify = spark._make_type_verifier(self.schema)
        for piece in pieces(chunk):
            rows = list(zip(decode(piece))) if self.is_bare else decode(piece)
            for row in rows if self.verifies else ():
                verify(row)
            for batch in to_spark.from_rows(rows, self.schema).to_batches():
                yield batch.rename_columns(schema.names).cast(schema)

    def _fields_of(self, rows: Column) -> list[Column] | None:
        shape, width = rows.shape, len(self.schema)
        if self.is_bare:
            return [rows]
        if isinstance(shape, Struct) and shape.kind == "dict":
            fields = dict(zip(shape.names, rows.children, strict=True))
            return [fields.get(name, blank(NONE, rows.length)) for name in self.schema.names]
        if isinstance(shape, Struct) and shape.kind in ("tuple", "named", "row", "list"):
            return list(rows.children) if len(shape.items) == width else None
        if isinstance(shape, List) and np.all(np.diff(rows.buffers[0]) == width):
            return [take(rows.children[0], rows.buffers[0][:-1] + i) for i in range(width)]
        return None
