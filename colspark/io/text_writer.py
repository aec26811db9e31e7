"""Saving strings as lines."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from colspark.columns.column import Chunk, Column
from colspark.columns.decode import decode
from colspark.columns.runs import terminated
from colspark.columns.shapes import STR
from colspark.io.compression import write_compressed
from colspark.io.output.folder import OutputFolder, Part


@dataclass(frozen=True)
class TextWriter:
    folder: OutputFolder
    codec: str | None

    def __call__(self, chunks: Iterator[Chunk], partition: int, attempt_id: int) -> Part:
        part = Part(partition, attempt_id)
        with self.folder.write(part) as out:
            write_compressed(out, self.codec, map(_lines, chunks))
        return part


def _lines(chunk: Chunk) -> np.ndarray | bytes:
    if isinstance(chunk, Column) and chunk.shape == STR:
        return terminated(chunk.buffers[0], chunk.buffers[1], ord("\n"))
    return b"\n".join([*map(str.encode, decode(chunk)), b""])
