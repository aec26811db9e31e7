"""Saving strings as lines."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from colspark.columns.column import Chunk, Column
from colspark.columns.decode import decode
from colspark.columns.reshape import terminated
from colspark.columns.shapes import STR
from colspark.io.commit import OutputFolder, attempt_name
from colspark.io.paths import CODECS

_HADOOP_CODECS = {"GzipCodec": "gzip", "BZip2Codec": "bz2", "ZStandardCodec": "zstd", "bzip2": "bz2"}


def codec_and_suffix(name: str | None) -> tuple[str | None, str]:
    """Arrow's name for a codec given by that or by Hadoop's class, and the ending of its files."""
    if not name:
        return None, ""
    wanted = _HADOOP_CODECS.get(name.removeprefix("org.apache.hadoop.io.compress."), name)
    for suffix, codec in CODECS.items():
        if codec == wanted:
            return codec, suffix
    raise ValueError(
        f'Unknown compression {name!r}. Use "gzip", "bz2" or "zstd", or Hadoop\'s class for one.'
    )


@dataclass(frozen=True)
class TextWriter:
    folder: OutputFolder
    codec: str | None

    def __call__(self, chunks: Iterator[Chunk], partition: int, attempt_id: int) -> str:
        name = attempt_name(partition, attempt_id)
        with self.folder.write(name, self.codec) as out:
            for chunk in chunks:
                if isinstance(chunk, Column) and chunk.shape == STR:
                    out.write(terminated(chunk, ord("\n")))
                else:
                    out.write(b"\n".join([*map(str.encode, decode(chunk)), b""]))
        return name
