"""What the savers of tables share: rows as Arrow records, and one type for those of all tasks."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import pyarrow as pa

from colspark.columns.arrow_types import VALUE, Misfit, common_type
from colspark.columns.batches import Expected, pieces_of, type_without_rows
from colspark.columns.column import Chunk


@dataclass(frozen=True)
class Run:
    """Rows of a partition that have one type, which holds those of the runs before it too."""

    kind: pa.DataType
    partition: int
    # The first row's place in its partition, and how it prints.
    start: int
    first_row: str


def typed_records(
    chunks: Iterable[Chunk], partition: int, given: pa.DataType | None, restores_types: bool = True
) -> Iterator[tuple[Run, pa.StructArray]]:
    """The rows as records of the given type, or else of one that widens as they need."""
    run = None
    for piece in pieces_of(chunks, partition, restores_types):
        records = piece.records(run.kind if run else given, may_widen=given is None)
        if run is None or records.type != run.kind:
            run = Run(records.type, partition, piece.start, piece.describe(0))
        yield run, records


def final_type(runs: Iterable[Run], given: pa.DataType | None, expected: Expected) -> pa.DataType:
    """The type that holds the rows of all tasks."""
    kind = given
    for run in runs:
        try:
            kind = run.kind if kind is None else common_type(kind, run.kind)
        except Misfit as misfit:
            raise ValueError(
                f"The rows of partition {run.partition} from row {run.start} on, starting with "
                f"{run.first_row}, do not fit one schema with the rows before: {misfit}."
            ) from None
    # A file cannot hold a table without columns.
    return kind or type_without_rows(expected) or pa.struct([(VALUE, pa.null())])
