"""From a path or a URI to a file on an Arrow file system."""

from __future__ import annotations

import contextlib
import os
import posixpath
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace

import pyarrow as pa
from pyarrow import fs

from colspark.io.compression import CODECS, DAMAGE, decompressed

Path = str | os.PathLike[str]

CHANGED = "it has changed since the RDD was first used. Make a new RDD to read it as it is now."
# A file that has grown, and still has this many bytes where it used to end, is taken to have been added to.
ENDING_BYTES = 4096

_URI = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]+://")


@dataclass(frozen=True)
class Location:
    """A file or folder, which need not exist."""

    system: fs.FileSystem
    path: str
    # What stands before the path in its URI: "file:", or such as "s3://".
    prefix: str
    # The size when the file was listed, and the checksum of its last bytes if `with_ending` has noted that.
    size: int = 0
    ending: int | None = None

    @property
    def uri(self) -> str:
        return self.prefix + self.path

    @property
    def is_local(self) -> bool:
        return self.prefix == "file:"

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def parent(self) -> Location:
        return Location(self.system, posixpath.dirname(self.path), self.prefix)

    @property
    def codec(self) -> str | None:
        return CODECS.get(posixpath.splitext(self.path)[1].lower())

    def __str__(self) -> str:
        return self.path if self.is_local else self.uri

    def __truediv__(self, name: str) -> Location:
        return Location(self.system, posixpath.join(self.path, name), self.prefix)

    def exists(self) -> bool:
        return bool(self.system.get_file_info(self.path).type != fs.FileType.NotFound)

    def open(self) -> pa.NativeFile:
        """The bytes as they are stored, with random access."""
        return self.system.open_input_file(self.path)

    def create(self) -> pa.NativeFile:
        """A stream that stores the bytes as they are, whatever the name ends in."""
        return self.system.open_output_stream(self.path, compression=None)

    @contextlib.contextmanager
    def stream(self) -> Iterator[pa.NativeFile]:
        """The bytes, decompressed if the name says so."""
        with self.open() as raw, decompressed(raw, self.codec) as content:
            yield content

    def with_ending(self) -> Location:
        """The file, ready for `open_as_listed`. Nothing is ever added to an object in a store."""
        if not self.is_local:
            return self
        with self.named_in_errors(), self.open() as raw:
            return replace(self, ending=self._ending_in(raw))

    @contextlib.contextmanager
    def open_as_listed(self) -> Iterator[pa.NativeFile]:
        """Like `open`, if the first `size` bytes still make a whole: a log may grow, but not be replaced."""
        with self.open() as raw:
            if raw.size() < self.size or (raw.size() > self.size and self._ending_in(raw) != self.ending):
                raise OSError(CHANGED)
            yield raw

    def _ending_in(self, raw: pa.NativeFile) -> int:
        count = min(self.size, ENDING_BYTES)
        return zlib.crc32(raw.read_at(count, self.size - count))

    @contextlib.contextmanager
    def named_in_errors(self) -> Iterator[None]:
        """Arrow's messages about a damaged file do not say which file it is."""
        try:
            yield
        except (OSError, pa.ArrowException, *DAMAGE) as error:
            if self.path in str(error) or isinstance(error, MemoryError):
                raise
            kind = ValueError if isinstance(error, pa.ArrowException) else OSError
            raise kind(f"Could not read {self}: {error}") from error


def locate(path: Path) -> Location:
    """Where a local path or a URI points."""
    text = os.fspath(path)
    if not text:
        raise ValueError("The path is empty.")
    if text.startswith("file:"):
        # As in Hadoop, these are not percent-encoded.
        text = re.sub(r"^file:(//(localhost)?(?=/))?", "", text)
    elif _URI.match(text):
        # A `?` is a wildcard unless it starts the options that Arrow reads, which have values.
        text, options = text.rsplit("?", 1) if re.search(r"\?\w+=", text) else (text, "")
        scheme, rest = text.split("://", 1)
        authority, _, tail = rest.partition("/")
        arrow_scheme = "s3" if scheme in ("s3a", "s3n") else scheme
        system, root = fs.FileSystem.from_uri(f"{arrow_scheme}://{authority}/" + (options and f"?{options}"))
        host = authority.rpartition("@")[2]
        prefix = f"{scheme}://" if root.strip("/") else f"{scheme}://{host}"
        return Location(system, f"{root.rstrip('/')}/{tail}".rstrip("/"), prefix)
    return Location(fs.LocalFileSystem(), os.path.abspath(text), "file:")
