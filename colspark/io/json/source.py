"""Reading JSON Lines as `Row`s of the values that `json.loads` gives.

Arrow's parser is fast, but would turn text into dates, round long ints, and give an object keyed by ids a
column for each. So it is only ever handed the type of what has been seen, and refuses anything else.
Python's parser reads the blocks that it refuses, and that is how the type grows.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import json as arrow_json

from colspark.columns.arrow_in import lazy_column, shape_of_arrays
from colspark.columns.column import Chunk, Column
from colspark.columns.encode import encode
from colspark.columns.shapes import Struct
from colspark.core.row import make_row
from colspark.io.json.kinds import MAX_DEPTH, TooDeep, ValuesSeen, may_have_rounded
from colspark.io.paths import Path
from colspark.io.surveying import BadRecord, FilePass, end_of_lines, surveyed_source
from colspark.plan.operations import Source

# A key that is new costs a pass of Python's over its block, so blocks are small.
MAX_BLOCK_BYTES = 1 << 20
# Python reads this much of a refused block before Arrow gets another try.
TRIAL_BYTES = 16 << 10
# Each row has a field for every key, so beyond this the rows would be nearly all None.
MAX_COLUMNS = 10_000

_AS_TEXT = "To read other JSON, apply json.loads to textFile or wholeTextFiles"


def json_source(path: Path, min_partitions: int, encoding: str) -> Source:
    survey = Survey()
    return surveyed_source(
        path, min_partitions, encoding, MAX_BLOCK_BYTES, survey.scan, lambda _: survey.reader
    )


@dataclass
class Survey:
    top: ValuesSeen = field(default_factory=lambda: ValuesSeen(MAX_COLUMNS))
    # The type of the objects so far; None before the first, and once no type holds them.
    kind: pa.DataType | None = None

    def scan(self, file_pass: FilePass) -> None:
        file_pass.read_blocks(end_of_lines, "", self._examine, self._learn)

    def _examine(self, block: bytes) -> pa.StructArray | None:
        records = _parsed_by_arrow(block, self.kind)
        return None if records is None or may_have_rounded(records) else records

    def _learn(self, block: bytes, records: pa.StructArray | None) -> int:
        before = self.top.count
        if records is None:
            cut = end_of_lines(block[:TRIAL_BYTES])
            self._add(block, 0, cut)
            if (records := self._examine(block[cut:])) is None:
                self._add(block, cut, len(block))
        if records is not None:
            self.top.add_array(records)
        return self.top.count - before

    def _add(self, block: bytes, start: int, stop: int) -> None:
        for position, record in _parsed_by_python(block, start, stop):
            try:
                self.top.add(record)
            except TooDeep:
                raise BadRecord(position, f"values are nested over {MAX_DEPTH} deep. {_AS_TEXT}") from None
            if self.top.has_misfit:
                problem = f"the objects have over {MAX_COLUMNS:,} different keys, or one that is not Unicode"
                raise BadRecord(position, f"{problem}. {_AS_TEXT}")
        self.kind = self.top.arrow_type() if self.top.count else None

    @cached_property
    def reader(self) -> ColumnReader | RowReader:
        kind, top = self.top.arrow_type(), self.top
        if kind is None:
            return RowReader(top)
        shapes = [
            shape_of_arrays(kind.field(key).type, None if place.has_nulls(top.count) else [])
            for key, place in top.keys.items()
        ]
        return ColumnReader(kind, Struct(tuple(shapes), "row", tuple(top.keys)))


@dataclass(frozen=True)
class ColumnReader:
    kind: pa.DataType
    shape: Struct

    def chunks(self, block: bytes) -> Iterator[Chunk]:
        records = _parsed_by_arrow(block, self.kind)
        if records is None:
            # Arrow refuses some of what Python takes, such as NaN or a repeated key.
            records = pa.array([record for _, record in _parsed_by_python(block, 0, len(block))], self.kind)
        yield Column(
            self.shape, len(records), (), list(map(lazy_column, records.flatten(), self.shape.items))
        )


@dataclass(frozen=True)
class RowReader:
    """For objects that no Arrow type holds."""

    top: ValuesSeen

    def chunks(self, block: bytes) -> Iterator[Chunk]:
        names, records = list(self.top.keys), _parsed_by_python(block, 0, len(block))
        yield from encode([make_row(names, self.top.fitted(record).values()) for _, record in records])


def _parsed_by_arrow(block: bytes, kind: pa.DataType | None) -> pa.StructArray | None:
    if not kind or not block:
        return None
    try:
        table = arrow_json.read_json(
            pa.py_buffer(block),
            arrow_json.ReadOptions(use_threads=False, block_size=len(block) + 1),
            arrow_json.ParseOptions(pa.schema(list(kind)), unexpected_field_behavior="error"),
        )
        # Older releases build a list of nothing but nulls wrongly.
        table.validate(full=True)
    except pa.ArrowInvalid:
        return None
    if not len(table) or not _has_an_object_a_line(block, len(table)):
        return None
    (batch,) = table.combine_chunks().to_batches()
    return batch.to_struct_array()


def _has_an_object_a_line(block: bytes, objects: int) -> bool:
    """Arrow ignores line ends. But how a file reads must not depend on where its blocks are cut."""
    data = np.frombuffer(block, np.uint8)
    firsts = data[np.append(0, np.flatnonzero(data[:-1] == ord("\n")) + 1)]
    if len(firsts) == objects and (firsts == ord("{")).all():
        return True
    starts = [line[:1] for line in map(bytes.strip, block.splitlines()) if line]
    return starts == [b"{"] * objects


def _parsed_by_python(block: bytes, position: int, stop: int) -> Iterator[tuple[int, dict[str, Any]]]:
    for line in block[position:stop].splitlines(keepends=True):
        if line.strip():
            try:
                record = json.loads(line.decode())
            except (ValueError, RecursionError) as error:
                raise BadRecord(position, _problem_of(line, error)) from None
            if type(record) is not dict:
                raise BadRecord(position, _problem_of(line, None))
            yield position, record
        position += len(line)


def _problem_of(line: bytes, error: Exception | None) -> str:
    text = line.decode().strip()
    if text.startswith("["):
        return f"this is a JSON array, but each line must hold one object. {_AS_TEXT}"
    if error is None or not text.startswith("{") or text == "{":
        return f"each line must hold one whole JSON object, not {text!r:.80}. {_AS_TEXT}"
    if isinstance(error, json.JSONDecodeError):
        near = error.doc[max(error.pos - 20, 0) : error.pos + 20].strip()
        return f"invalid JSON at column {error.pos + 1}, near {near!r}: {error.msg}"
    return f"invalid JSON: {error}"
