"""Reading Parquet files, a field at a time and only when a step asks for that field."""

from __future__ import annotations

import re
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from colspark.columns.arrow_in import shape_of_arrays, to_column
from colspark.columns.column import Column, LazyColumn
from colspark.columns.reshape import blank, cast, concat, options_of
from colspark.columns.shapes import INT, NONE, STR, Shape, Struct, union
from colspark.io.memory import rows_per_chunk
from colspark.io.paths import Location, Path, list_with_roots
from colspark.io.tables import READ_SHARE
from colspark.plan.operations import Source

# Spark's `spark.sql.files.maxPartitionBytes`, here of uncompressed data.
MAX_SPLIT_BYTES = 128 << 20
# Bytes of one column that are read ahead, so that a huge row group streams.
READ_BYTES = 1 << 20
HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class Part:
    """Consecutive row groups of one file."""

    file: Location
    groups: range
    # The values that the names of its folders give.
    constants: dict[str, Any]


def parquet_source(path: Path, min_partitions: int, columns: Sequence[str] | None) -> Source:
    found = list(list_with_roots(path, subfolders="descend"))
    files = [file for _, file in found]
    footers = [_footer(file) for file in files]
    schemas = [footer.schema.to_arrow_schema() for footer in footers]
    schema = _common_schema(files, schemas)
    folder_shapes, constants = _folder_values(found, stored=schema.names)
    available = schema.names + list(folder_shapes)
    names = available if columns is None else [columns] if isinstance(columns, str) else list(columns)
    if missing := [name for name in names if name not in available]:
        raise ValueError(f"{path} has no column {missing[0]!r}; its columns are {available}.")
    nullable, large = _statistics(footers, schemas, schema.names)
    shapes = [
        folder_shapes.get(name) or _shape(schema.field(name), name in nullable, name in large)
        for name in names
    ]
    layout = Layout(Struct(tuple(shapes), "row", tuple(names)), schema)
    splits = list(_splits(layout, files, footers, constants, min_partitions))
    return Source(splits, sum(split.length for split in splits))


def _footer(file: Location) -> pq.FileMetaData:
    with file.named_in_errors(), file.open() as raw:
        return pq.read_metadata(raw)


def _common_schema(files: list[Location], schemas: list[pa.Schema]) -> pa.Schema:
    common = pa.schema([])
    for file, schema in zip(files, schemas, strict=True):
        try:
            common = (
                common
                if schema == common
                else pa.unify_schemas([common, schema], promote_options="permissive")
            )
        except pa.ArrowException as error:
            raise ValueError(
                f"The columns of {file} do not make one schema with those before: {error}"
            ) from None
    return common


def _statistics(
    footers: list[pq.FileMetaData], schemas: list[pa.Schema], names: list[str]
) -> tuple[set[str], set[str]]:
    """The fields that may hold nulls, and those that may hold unsigned numbers beyond int64."""
    nullable, large = set(), set()
    for footer, schema in zip(footers, schemas, strict=True):
        if not footer.num_rows:
            continue
        nullable |= set(names) - set(schema.names)
        owners = [field for field in schema for _ in range(_leaf_count(field.type))]
        groups = [footer.row_group(i) for i in range(footer.num_row_groups)]
        for leaf, field in enumerate(owners):
            for known in (group.column(leaf).statistics for group in groups if group.num_rows):
                may_be_null = footer.schema.column(leaf).max_definition_level > 0
                if may_be_null and not (known is not None and known.has_null_count and not known.null_count):
                    nullable.add(field.name)
                if field.type == pa.uint64() and not (
                    known is not None and known.has_min_max and known.max < 2**63
                ):
                    large.add(field.name)
    return nullable, large


def _leaf_count(kind: pa.DataType) -> int:
    kind = getattr(kind, "storage_type", kind)
    return sum(_leaf_count(kind.field(i).type) for i in range(kind.num_fields)) or 1


def _shape(field: pa.Field, is_nullable: bool, is_large: bool) -> Shape:
    if field.type == pa.uint64() and not is_large:
        return union(NONE, INT) if is_nullable else INT
    return shape_of_arrays(field.type, None if is_nullable else [])


def _folder_values(
    found: list[tuple[str, Location]], stored: list[str]
) -> tuple[dict[str, Shape], list[dict[str, Any]]]:
    """The shapes of the columns that folders such as `year=2024` stand for, and each file's values."""
    constants: list[dict[str, Any]] = []
    for root, file in found:
        folders = [name.split("=", 1) for name in file.path[len(root) :].split("/")[:-1] if "=" in name]
        constants.append(
            {unquote(key): None if value == HIVE_NULL else unquote(value) for key, value in folders}
        )
    shapes = {}
    for key in dict.fromkeys(key for values in constants for key in values if key not in stored):
        texts = [values.setdefault(key, None) for values in constants]
        are_ints = all(text is None or re.fullmatch(r"-?[0-9]{1,18}", text) for text in texts)
        if are_ints:
            for values in constants:
                values[key] = values[key] and int(values[key])
        shapes[key] = union(*([NONE] if None in texts else []), INT if are_ints else STR)
    return shapes, [{key: values[key] for key in shapes} for values in constants]


def _splits(
    layout: Layout,
    files: list[Location],
    footers: list[pq.FileMetaData],
    constants: list[dict[str, Any]],
    min_partitions: int,
) -> Iterator[ParquetSplit]:
    """Runs of row groups, across files, of about equal numbers of rows."""
    groups = [
        (i, number, group.num_rows, group.total_byte_size)
        for i, footer in enumerate(footers)
        for number, group in enumerate(map(footer.row_group, range(footer.num_row_groups)))
    ]
    total = sum(footer.num_rows for footer in footers)
    count = max(min_partitions, -(-sum(group[3] for group in groups) // MAX_SPLIT_BYTES))
    runs: dict[int, list[tuple[int, int, int, int]]] = {}
    passed = 0
    for group in groups:
        if group[2]:
            runs.setdefault((2 * passed + group[2]) * count // (2 * total), []).append(group)
            passed += group[2]
    for run in runs.values():
        spans: dict[int, range] = {}
        for i, number, _, _ in run:
            spans[i] = range(spans[i].start if i in spans else number, number + 1)
        parts = [Part(files[i], span, constants[i]) for i, span in spans.items()]
        yield ParquetSplit(layout, parts, sum(group[2] for group in run), sum(group[3] for group in run))


@dataclass(frozen=True)
class Layout:
    shape: Struct
    # The types of the stored columns, wide enough for every file.
    schema: pa.Schema


@dataclass(frozen=True)
class ParquetSplit:
    layout: Layout
    parts: list[Part]
    length: int
    input_bytes: int

    def read(self) -> Iterator[Column]:
        shape = self.layout.shape
        for part in self.parts:
            footer = _footer(part.file)
            stored = set(footer.schema.to_arrow_schema().names)
            for number in part.groups:
                group = footer.row_group(number)
                step = rows_per_chunk(group.num_rows, group.total_byte_size // READ_SHARE)
                loaders = [
                    Cursor(part.file, footer, number, self.layout.schema.field(name), item, step).read
                    if name in stored
                    else partial(_constant, part.constants.get(name), item)
                    for name, item in zip(shape.names, shape.items, strict=True)
                ]
                for start in range(0, group.num_rows, step):
                    length = min(step, group.num_rows - start)
                    fields = [
                        LazyColumn(item, length, partial(load, start, length))
                        for item, load in zip(shape.items, loaders, strict=True)
                    ]
                    yield Column(shape, length, (), fields)


def _constant(value: Any, shape: Shape, start: int, length: int) -> Column:
    if value is None:
        return blank(shape, length)
    if isinstance(value, int):
        return cast(Column(INT, length, (np.full(length, value, np.int64),)), shape)
    text = value.encode()
    offsets = np.arange(length + 1, dtype=np.int64) * len(text)
    return cast(Column(STR, length, (offsets, np.frombuffer(text * length, np.uint8))), shape)


class Cursor:
    """One field of one row group. It reads forward, and has the file open only while it is part way."""

    def __init__(
        self, file: Location, footer: pq.FileMetaData, group: int, field: pa.Field, shape: Shape, step: int
    ) -> None:
        self._file, self._footer, self._group = file, footer, group
        self._field, self._shape, self._step = field, shape, step
        self._batches: Iterator[pa.RecordBatch] | None = None
        self._position = 0
        self._lock = threading.Lock()

    def read(self, start: int, length: int) -> Column:
        with self._lock, self._file.named_in_errors():
            # Left unset meanwhile, so that a read after a failure starts again.
            batches, self._batches = self._batches, None
            if batches is None or start < self._position:
                batches, self._position = self._open(), 0
            columns = []
            while self._position < start + length:
                array = next(batches).column(self._field.name)
                wanted = array[max(start - self._position, 0) : start + length - self._position]
                self._position += len(array)
                if len(wanted):
                    columns.append(self._convert(wanted))
            if self._position < self._footer.row_group(self._group).num_rows:
                self._batches = batches
            return concat(columns)

    def _open(self) -> Iterator[pa.RecordBatch]:
        reader = pq.ParquetFile(
            self._file.open(),
            metadata=self._footer,
            buffer_size=READ_BYTES,
            pre_buffer=False,
            page_checksum_verification=True,
        )
        return reader.iter_batches(self._step, [self._group], [self._field.name], use_threads=False)

    def _convert(self, array: pa.Array) -> Column:
        if array.null_count and NONE not in options_of(self._shape):
            raise OSError(f"its statistics say that column {self._field.name!r} has no nulls, but it has")
        # Parquet's reader does not check text, and kernels rely on its being UTF-8.
        array.validate(full=True)
        return to_column(
            array if array.type == self._field.type else array.cast(self._field.type), self._shape
        )
