"""From what users write as a path to files on an Arrow file system, and from files to byte ranges."""

from __future__ import annotations

import contextlib
import fnmatch
import os
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import pyarrow as pa
from pyarrow import fs

Path = str | os.PathLike[str]

CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
# Hadoop's block size for local files. With it, and with its slack, partitions are as many as in Spark.
MAX_SPLIT_BYTES = 32 << 20
LAST_SPLIT_SLACK = 1.1

_URI = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]+://")
_WILDCARD = re.compile(r"[*?\[]")
_INNERMOST_BRACES = re.compile(r"\{([^{}]*)\}")


@dataclass(frozen=True)
class Location:
    """A file or folder, which need not exist."""

    system: fs.FileSystem
    path: str
    # What stands before the path in its URI: "file:", or such as "s3://".
    prefix: str
    size: int = 0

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
    def codec(self) -> str | None:
        return CODECS.get(posixpath.splitext(self.path)[1].lower())

    def __str__(self) -> str:
        return self.path if self.is_local else self.uri

    def __truediv__(self, name: str) -> Location:
        return replace(self, path=posixpath.join(self.path, name))

    def open(self) -> pa.NativeFile:
        """The bytes as they are stored, with random access."""
        return self.system.open_input_file(self.path)

    def stream(self) -> pa.NativeFile:
        """The bytes, decompressed if the name says so."""
        return self.system.open_input_stream(self.path, compression=self.codec)

    @contextlib.contextmanager
    def named_in_errors(self) -> Iterator[None]:
        """Arrow's messages about a damaged file do not say which file it is."""
        try:
            yield
        except (OSError, pa.ArrowException) as error:
            if self.path in str(error) or isinstance(error, MemoryError):
                raise
            kind = OSError if isinstance(error, OSError) else ValueError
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
        scheme, rest = text.split("://", 1)
        authority, _, tail = rest.partition("/")
        arrow_scheme = "s3" if scheme in ("s3a", "s3n") else scheme
        # A `?` is a wildcard unless it starts the options that Arrow reads, which have values.
        tail, options = tail.rsplit("?", 1) if re.search(r"\?\w+=", tail) else (tail, "")
        system, root = fs.FileSystem.from_uri(f"{arrow_scheme}://{authority}/" + (options and f"?{options}"))
        host = authority.rpartition("@")[2]
        prefix = f"{scheme}://" if root.strip("/") else f"{scheme}://{host}"
        return Location(system, f"{root.rstrip('/')}/{tail}".rstrip("/"), prefix)
    return Location(fs.LocalFileSystem(), os.path.abspath(text), "file:")


def list_files(path: Path, subfolders: Literal["refuse", "skip", "descend"]) -> list[Location]:
    """The files that a file, folder, glob or comma list of them names."""
    return [file for _, file in list_with_roots(path, subfolders)]


def list_with_roots(
    path: Path, subfolders: Literal["refuse", "skip", "descend"]
) -> Iterator[tuple[str, Location]]:
    """Each file, after the path of the match that it was found under."""
    text = os.fspath(path)
    for pattern in [text] if "," not in text or os.path.exists(text) else _split_at_commas(text):
        place = locate(pattern)
        for match in _matches(place):
            for info in _files_under(place, match, subfolders):
                yield match.path, replace(place, path=info.path, size=info.size)


def _split_at_commas(text: str) -> list[str]:
    patterns, depth = [""], 0
    for character in text:
        depth += {"{": 1, "}": -1}.get(character, 0)
        if character == "," and depth <= 0:
            patterns.append("")
        else:
            patterns[-1] += character
    return patterns


def _is_hidden(info: fs.FileInfo) -> bool:
    # Folders such as `_day=3` hold partitions.
    is_partition = info.type == fs.FileType.Directory and "=" in info.base_name
    return info.base_name.startswith(("_", ".")) and not is_partition


def _matches(place: Location) -> list[fs.FileInfo]:
    found = {
        info.path: info for pattern in _alternatives(place.path) for info in _glob(place.system, pattern)
    }
    if not found and (literal := place.system.get_file_info(place.path)).type != fs.FileType.NotFound:
        found[literal.path] = literal
    visible = [found[path] for path in sorted(found) if not _is_hidden(found[path])]
    if visible:
        return visible
    is_pattern = _WILDCARD.search(place.path) or _INNERMOST_BRACES.search(place.path)
    problem = (
        f"Input pattern {place} matches no files" if is_pattern else f"Input path does not exist: {place}"
    )
    raise FileNotFoundError(problem + (" (names that start with _ or . are skipped)" if found else ""))


def _alternatives(pattern: str) -> list[str]:
    braces = _INNERMOST_BRACES.search(pattern)
    if braces is None:
        return [pattern]
    before, after = pattern[: braces.start()], pattern[braces.end() :]
    return [whole for choice in braces[1].split(",") for whole in _alternatives(before + choice + after)]


def _glob(system: fs.FileSystem, pattern: str) -> list[fs.FileInfo]:
    if not _WILDCARD.search(pattern):
        found = [system.get_file_info(pattern)]
    else:
        parent, name = posixpath.split(pattern)
        folders = [info.path for info in _glob(system, parent) if info.type == fs.FileType.Directory]
        found = [
            info
            for folder in folders
            for info in system.get_file_info(fs.FileSelector(folder))
            if fnmatch.fnmatchcase(info.base_name, name.replace("[^", "[!"))
        ]
    return [info for info in found if info.type != fs.FileType.NotFound]


def _files_under(place: Location, match: fs.FileInfo, subfolders: str) -> Iterator[fs.FileInfo]:
    if match.type == fs.FileType.File:
        yield match
        return
    if match.type != fs.FileType.Directory:
        raise OSError(f"{match.path} is neither a regular file nor a folder, so it cannot be read again.")
    for info in sorted(place.system.get_file_info(fs.FileSelector(match.path)), key=lambda info: info.path):
        if _is_hidden(info):
            continue
        if info.type != fs.FileType.Directory or subfolders == "descend":
            yield from _files_under(place, info, subfolders)
        elif subfolders == "refuse":
            raise IsADirectoryError(
                f"Not a file: {info.path}. To read the folders inside a folder, use a glob: {match.path}/*"
            )


def split_size(files: list[Location], min_partitions: int) -> int:
    return max(1, min(sum(file.size for file in files) // max(min_partitions, 1), MAX_SPLIT_BYTES))


def byte_ranges(file_size: int, size: int) -> Iterator[tuple[int, int]]:
    """The starts and stops of a file's splits. An empty file has none."""
    start = 0
    while (file_size - start) / size > LAST_SPLIT_SLACK:
        yield start, start + size
        start += size
    if start < file_size:
        yield start, file_size
