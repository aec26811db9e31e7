"""Compressed files, which are known by the endings of their names."""

from __future__ import annotations

import contextlib
import lzma
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".xz": "xz", ".deflate": "deflate", ".zip": "zip"}
# What Python's own decompressors raise for a damaged file. Arrow's raise OSError.
DAMAGE = (EOFError, lzma.LZMAError, zipfile.BadZipFile, zlib.error)

_OTHER_NAMES = {
    "GzipCodec": "gzip",
    "BZip2Codec": "bz2",
    "bzip2": "bz2",
    "ZStandardCodec": "zstd",
    "DefaultCodec": "deflate",
    "DeflateCodec": "deflate",
}


@contextlib.contextmanager
def decompressed(raw: pa.NativeFile, codec: str | None) -> Iterator[pa.NativeFile]:
    if codec == "xz":
        with lzma.open(raw) as content:
            yield pa.PythonFile(content, "r")
    elif codec == "zip":
        with zipfile.ZipFile(raw) as archive, archive.open(_only_member(archive)) as content:
            yield pa.PythonFile(content, "r")
    else:
        # Hadoop's `.deflate` is a zlib stream, which Arrow's gzip reader takes too.
        yield pa.input_stream(raw, "gzip" if codec == "deflate" else codec)


def _only_member(archive: zipfile.ZipFile) -> str:
    # macOS adds a hidden companion for each file.
    names = [name for name in archive.namelist() if name.rpartition("/")[2][:1] not in ("", ".")]
    if len(names) != 1:
        raise OSError(f"it holds {len(names)} files, and only a .zip of one can be read. Unpack it first.")
    return names[0]


def codec_and_suffix(name: str | None) -> tuple[str | None, str]:
    """The codec to save with, given by its name or by Hadoop's class, and the ending of its files."""
    if not name or name == "none":
        return None, ""
    wanted = _OTHER_NAMES.get(name.removeprefix("org.apache.hadoop.io.compress."), name)
    for suffix, codec in CODECS.items():
        if codec == wanted != "zip":
            return codec, suffix
    raise ValueError(
        f"Unknown compression {name!r}. Use gzip, bz2, zstd, xz or deflate, or Hadoop's class for one."
    )


def write_compressed(out: pa.NativeFile, codec: str | None, blocks: Iterable[Any]) -> None:
    """Write blocks of bytes as one compressed stream."""
    if codec in ("xz", "deflate"):
        compressor = lzma.LZMACompressor() if codec == "xz" else zlib.compressobj()
        out.writelines(map(compressor.compress, blocks))
        out.write(compressor.flush())
    else:
        with pa.output_stream(out, codec) as stream:
            stream.writelines(blocks)
