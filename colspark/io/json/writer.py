"""Saving rows as JSON Lines. The rows need not be alike."""

from __future__ import annotations

import base64
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, time
from decimal import Decimal
from itertools import chain
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from colspark.columns.arrow_out import to_array
from colspark.columns.arrow_types import VALUE
from colspark.columns.column import Chunk, Column
from colspark.columns.decode import decode
from colspark.columns.instances import attributes_of, is_plain_class
from colspark.columns.reshape import options_of
from colspark.columns.shapes import BOOL, DATE, FLOAT, INT, NONE, STR, Struct
from colspark.columns.types.records import positional_names
from colspark.core.result_iterable import ResultIterable
from colspark.core.row import record_names
from colspark.io.compression import write_compressed
from colspark.io.output.folder import DRIVER, OutputFolder, Part
from colspark.io.printing import joined, lines_of, printed

# Records of these, each perhaps with None, are written a column at a time.
_FLAT = [{shape, NONE} for shape in (BOOL, INT, FLOAT, STR, DATE)]

_dumps = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


@dataclass(frozen=True)
class JsonWriter:
    folder: OutputFolder
    codec: str | None

    def __call__(self, chunks: Iterator[Chunk], partition: int, attempt_id: int) -> Part | None:
        # Other libraries refuse an empty JSON file, so a partition without rows gets none.
        remaining, part = filter(len, chunks), Part(partition, attempt_id)
        if (first := next(remaining, None)) is None:
            return None
        with self.folder.write(part) as out:
            write_compressed(out, self.codec, map(_lines, chain([first], remaining)))
        return part

    def finish(self, results: list[Part | None]) -> None:
        parts = [part for part in results if part] or [Part(0, DRIVER)]
        if not any(results):
            with self.folder.write(parts[0]) as out:
                write_compressed(out, self.codec, [])
        self.folder.commit(parts)


def _lines(chunk: Chunk) -> pa.Buffer | bytes:
    if isinstance(chunk, Column) and isinstance(shape := chunk.shape, Struct) and _is_flat(shape):
        names = shape.names or positional_names(len(shape.items))
        _require_distinct(names)
        pieces: list[pa.Array | str] = []
        for name, column in zip(names, chunk.children, strict=True):
            pieces += [f"{',' if pieces else '{'}{_dumps(name)}:", _values(to_array(column))]
        return lines_of([*pieces, "}"])
    # Half of a surrogate pair comes out as JSON's escape for it.
    return "".join(_dumps(_record(row)) + "\n" for row in decode(chunk)).encode(errors="backslashreplace")


def _require_distinct(names: Sequence[str]) -> None:
    if len(set(names)) < len(names):
        raise ValueError(f"A JSON object cannot repeat a key, but a row's fields are {list(names)}.")


def _is_flat(shape: Struct) -> bool:
    is_flat = [any(flat.issuperset(options_of(item)) for flat in _FLAT) for item in shape.items]
    return shape.kind != "list" and bool(is_flat) and all(is_flat)


def _values(array: pa.Array) -> pa.Array:
    text = printed(array)
    if pa.types.is_floating(array.type) and pc.is_finite(array).false_count:
        text = pc.replace_substring(pc.replace_substring(text, "nan", "NaN"), "inf", "Infinity")
    elif pa.types.is_date(array.type):
        text = joined('"', text, '"')
    elif array.type == text.type:
        is_odd = pc.match_substring_regex(text, r'["\\\x00-\x1f]').fill_null(False)
        escaped = pa.array(map(_dumps, text.filter(is_odd).to_pylist()), text.type)
        text = pc.replace_with_mask(joined('"', text, '"'), is_odd, escaped)
    return text.fill_null("null")


def _record(row: Any) -> dict[Any, Any]:
    """The row with the names that `toArrow` would give its fields."""
    value = _plain(row)
    if isinstance(value, dict):
        return value
    if isinstance(row, tuple):
        return dict(zip(positional_names(len(row)), value, strict=True))
    return {VALUE: value}


def _plain(value: Any) -> Any:
    """The value in JSON's own types."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, tuple) and (names := record_names(value)):
        _require_distinct(names)
        return dict(zip(names, map(_plain, value), strict=False))
    if isinstance(value, list | tuple | ResultIterable):
        return list(map(_plain, value))
    if isinstance(value, np.ndarray | np.number | np.bool_):
        return _plain(value.tolist())
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, Decimal | UUID):
        return str(value)
    if isinstance(value, bytes | bytearray):
        return base64.b64encode(value).decode()
    if is_plain_class(type(value)):
        return _plain(attributes_of(value))
    raise ValueError(f"JSON cannot hold the {type(value).__name__} {value!r:.60}. Convert it first.")
