"""Rows as record batches of one schema: for tables, streams, Parquet files and `mapBatches`."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import pyarrow as pa

from colspark.columns.arrow_in import from_batch
from colspark.columns.arrow_out import to_array
from colspark.columns.arrow_types import VALUE, Misfit, common_type, conform
from colspark.columns.blanks import blank
from colspark.columns.column import Chunk, Column
from colspark.columns.decode import decode
from colspark.columns.pickling import pickle_rows
from colspark.columns.shapes import Shape

# Says what shape the rows would have had. It is asked only if there are none.
Expected = Callable[[], Shape | None]

SCHEMA_IS_FIXED = (
    "A stream takes its schema from its first rows; toArrow() looks at them all, and takes schema= too."
)


@dataclass(frozen=True)
class Piece:
    """A chunk, with its partition and the number of its first row, for error messages."""

    chunk: Chunk
    partition: int | None
    start: int
    # Whether a table's rows get back the types that they came with.
    restores_types: bool = True
    # Whether floats may be rounded to fit a type, as they may to fit one that the user chose.
    may_round: bool = True

    def records(
        self,
        kind: pa.DataType | None,
        may_widen: bool,
        advice: str = "",
        admit: Callable[[pa.DataType], None] = lambda kind: None,
    ) -> pa.StructArray:
        """The rows as records of the type `kind`; with `may_widen`, of a type that holds `kind` and them.

        `admit` may refuse that type by raising `Misfit`.
        """
        try:
            records = self._convert(self.chunk, kind, may_widen)
            admit(records.type)
            return records
        except Misfit as misfit:
            reasons = [misfit]
        rows = decode(self.chunk)
        if isinstance(self.chunk, Column):
            # A shape may have room for more than its rows hold.
            return replace(self, chunk=pickle_rows(rows)).records(kind, may_widen, advice, admit)

        def fails(row: int) -> bool:
            try:
                admit(self._convert(pickle_rows(rows[: row + 1]), kind, may_widen).type)
            except Misfit as misfit:
                reasons.append(misfit)
                return True
            return False

        row = bisect_left(range(len(rows) - 1), True, key=fails)
        where = "" if self.partition is None else f" of partition {self.partition}"
        what = "one Arrow schema with the rows before it" if may_widen else "the schema"
        problem = f"Row {self.start + row}{where}, {self.describe(row)}, does not fit {what}: {reasons[-1]}."
        raise ValueError(f"{problem} {advice}".strip())

    def describe(self, row: int) -> str:
        chunk = self.chunk
        value = decode(chunk.slice(row, row + 1))[0] if isinstance(chunk, Column) else decode(chunk)[row]
        return f"{value!r:.200}"

    def _convert(self, chunk: Chunk, kind: pa.DataType | None, may_widen: bool) -> pa.StructArray:
        array = _records(to_array(chunk, self.restores_types, unites_keys=not may_widen))
        if kind is None:
            return array
        return conform(array, common_type(kind, array.type) if may_widen else kind, self.may_round)


def _records(array: pa.Array) -> pa.StructArray:
    if not pa.types.is_struct(array.type):
        return pa.StructArray.from_arrays([array], [VALUE])
    if array.null_count:
        raise Misfit("a table's row cannot be None")
    return array


def pieces_of(chunks: Iterable[Chunk], partition: int | None, restores_types: bool = True) -> Iterator[Piece]:
    start = 0
    for chunk in filter(len, chunks):
        yield Piece(chunk, partition, start, restores_types)
        start += len(chunk)


def _all_pieces(partitions: Iterable[Iterable[Chunk]]) -> Iterator[Piece]:
    return chain.from_iterable(pieces_of(chunks, i) for i, chunks in enumerate(partitions))


def record_type(schema: Any) -> pa.DataType | None:
    """The type of a row of `schema`, which is None or anything that `pyarrow.schema` takes."""
    return None if schema is None else pa.struct(list(pa.schema(schema)))


def type_without_rows(expected: Expected) -> pa.DataType:
    """The type of a row that an empty table gets. It has no fields if they are unknown."""
    if (shape := expected()) is not None:
        with suppress(Misfit):
            return _records(to_array(blank(shape, 0))).type
    return pa.struct([])


def _after(earlier: Sequence[tuple[Piece, pa.Array]], piece: Piece, kind: pa.DataType | None) -> pa.Array:
    """The piece's records, in a type that holds the earlier ones too, as floats may not hold large ints."""

    def admit(wider: pa.DataType) -> None:
        if wider != kind:
            for _, array in earlier:
                conform(array, wider)

    return piece.records(kind, True, admit=admit)


def _batches(
    pieces: Iterable[Piece], kind: pa.DataType | None
) -> tuple[pa.DataType | None, list[pa.RecordBatch]]:
    """The pieces as batches of the type `kind`, or else of the narrowest that holds them all."""
    may_widen, converted = kind is None, list[tuple[Piece, pa.Array]]()
    for piece in pieces:
        array = _after(converted, piece, kind) if may_widen else piece.records(kind, False)
        converted.append((piece, array))
        kind = array.type
    arrays = [array if array.type == kind else piece.records(kind, False) for piece, array in converted]
    return kind, list(map(pa.RecordBatch.from_struct_array, arrays))


def to_table(
    partitions: Iterable[Iterable[Chunk]], schema: Any = None, expected: Expected = lambda: None
) -> pa.Table:
    kind, batches = _batches(_all_pieces(partitions), record_type(schema))
    kind = type_without_rows(expected) if kind is None else kind
    return pa.Table.from_batches(batches, pa.schema(list(kind) if schema is None else schema))


def to_reader(
    partitions: Iterable[Iterable[Chunk]], expected: Expected = lambda: None
) -> pa.RecordBatchReader:
    """A stream whose schema is that of the first partition, or of as many as give every field a type."""
    remaining = (list(pieces_of(chunks, i)) for i, chunks in enumerate(partitions))
    kind, first = pa.struct([]), list[Piece]()
    for pieces in filter(None, remaining):
        for piece in pieces:
            kind = piece.records(kind if first else None, may_widen=True).type
            first.append(piece)
        if not _lacks_a_type(kind):
            break
    kind = _wide_enough(kind, first[0], expected) if first else type_without_rows(expected)
    arrays = _streamed(kind, first, remaining)
    return pa.RecordBatchReader.from_batches(
        pa.schema(list(kind)), map(pa.RecordBatch.from_struct_array, arrays)
    )


def _wide_enough(kind: pa.DataType, first: Piece, expected: Expected) -> pa.DataType:
    """The first rows may have the narrow types of one table, where a `union` goes on with another's."""
    try:
        usual = common_type(kind, _records(to_array(first.chunk, restores_types=False)).type)
    except Misfit:
        return kind
    return kind if usual == kind or (shape := expected()) is None or _remembers_types(shape) else usual


def _remembers_types(shape: Shape) -> bool:
    return bool(getattr(shape, "arrow_types", None)) or any(map(_remembers_types, shape.children))


def _streamed(kind: pa.DataType, first: list[Piece], remaining: Iterator[list[Piece]]) -> Iterator[pa.Array]:
    first.reverse()
    while first:
        yield first.pop().records(kind, may_widen=False)
    for piece in chain.from_iterable(remaining):
        # Arrow's casts alone would turn numbers into text to make them fit.
        records = piece.records(kind, may_widen=True)
        if records.type != kind:
            records = replace(piece, may_round=False).records(kind, False, SCHEMA_IS_FIXED)
        yield records


def _lacks_a_type(kind: pa.DataType) -> bool:
    return pa.types.is_null(kind) or any(_lacks_a_type(kind.field(i).type) for i in range(kind.num_fields))


def map_batches(f: Callable[[pa.RecordBatch], Any], chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    """The `Row`s of what `f` makes of each chunk. A field keeps the widest type that it has had so far."""
    kind = None
    # Most of Arrow's functions take neither dictionaries nor views, and its narrow ints wrap.
    for piece in pieces_of(chunks, None, restores_types=False):
        records = piece.records(kind, may_widen=True)
        kind = records.type
        result = f(pa.RecordBatch.from_struct_array(records))
        if isinstance(result, pa.RecordBatch):
            batches = [result]
        elif hasattr(result, "__arrow_c_stream__"):
            batches = pa.RecordBatchReader.from_stream(result)
        else:
            raise TypeError(
                "The function of mapBatches must return a record batch, or a table with __arrow_c_stream__, "
                f"not {type(result).__name__}."
            )
        yield from map(from_batch, filter(len, batches))
