"""Arrow IPC streams in files, which is how tables cross."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa

# Each of Sail's batches costs us some Python, in a udf or on its way to an RDD. Its own default is 8,192.
SAIL_BATCH_ROWS = 65536
_END_OF_STREAM_BYTES = 8


def write(path: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> int:
    """Gives the number of rows."""
    rows = 0
    with pa.OSFile(str(path), "w") as file, pa.ipc.new_stream(file, schema) as writer:
        for batch in batches:
            writer.write_batch(batch)
            rows += len(batch)
    return rows


def read(path: Path) -> Iterator[pa.RecordBatch]:
    """The file is mapped, so what has been read counts as this process's memory until all is let go."""
    with pa.memory_map(str(path)) as file:
        yield from pa.ipc.open_stream(file)


def join(parts: Sequence[Path], schema: pa.Schema, rows: int) -> Path:
    """Make the first of some streams the whole, since Sail keeps the order of rows only within one."""
    first, *others = parts
    if rows <= SAIL_BATCH_ROWS:
        # Sail deals batches out to its threads, so only the rows of one keep their order through a filter.
        table = pa.Table.from_batches([batch for part in parts for batch in read(part)], schema)
        first.unlink()
        write(first, schema, table.combine_chunks().to_batches())
    else:
        with first.open("r+b", buffering=0) as whole:
            for part in others:
                whole.seek(-_END_OF_STREAM_BYTES, os.SEEK_END)
                with part.open("rb") as file:
                    _copy(file, schema.serialize().size, whole)
                part.unlink()
    return first


def _copy(source: BinaryIO, start: int, target: BinaryIO) -> None:
    """On other systems than Linux, `sendfile` writes only to sockets."""
    if sys.platform == "linux":
        while sent := os.sendfile(target.fileno(), source.fileno(), start, 1 << 30):
            start += sent
    else:
        source.seek(start)
        shutil.copyfileobj(source, target)
