"""From what users give a reader as its path to files, and from files to byte ranges."""

from __future__ import annotations

import fnmatch
import os
import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

from pyarrow import fs

from colspark.io.output.markers import committed
from colspark.io.paths import Location, Path, locate

# What a reader does with a folder inside a folder.
Subfolders = Literal["refuse", "skip", "descend"]

# Hadoop's block size for local files. With it, and with its slack, partitions are as many as in Spark.
MAX_SPLIT_BYTES = 32 << 20
LAST_SPLIT_SLACK = 1.1

_WILDCARD = re.compile(r"[*?\[]")
_INNERMOST_BRACES = re.compile(r"\{([^{}]*)\}")
_PATTERN = re.compile(r"[*?\[{]")


def list_files(path: Path, subfolders: Subfolders) -> list[Location]:
    """The files that a file, folder, glob or comma list of them names."""
    return [file for _, file in list_with_roots(path, subfolders)]


def list_with_roots(path: Path, subfolders: Subfolders) -> Iterator[tuple[str, Location]]:
    """Each file, after the path of the match that it was found under."""
    for pattern in _split_at_commas(os.fspath(path)):
        place = locate(pattern)
        for match in _matches(place):
            for info in _files_under(place.system, match, subfolders):
                yield match.path, replace(place, path=info.path, size=info.size)


def _split_at_commas(text: str) -> list[str]:
    """The items of a list. A comma inside braces, or in a local name that exists, does not end one."""
    patterns, depth = [""], 0
    for name in re.split("(?=/)", text):
        is_literal = "," in name and os.path.exists(patterns[-1] + name)
        for character in name:
            depth += {"{": 1, "}": -1}.get(character, 0)
            if character == "," and depth <= 0 and not is_literal:
                patterns.append("")
            else:
                patterns[-1] += character
    return patterns


def _matches(place: Location) -> list[fs.FileInfo]:
    # The part of the path that exists as it is written is no pattern, even a folder named `run[1]`.
    base = place
    while _PATTERN.search(base.path) and not base.exists():
        base = base.parent
    patterns = _alternatives(place.path[len(base.path) :])
    found = {info.path: info for pattern in patterns for info in _glob(place.system, base.path, pattern)}
    visible = [found[path] for path in sorted(found) if not _is_hidden(found[path])]
    if visible:
        return visible
    problem = (
        f"Input path does not exist: {place}" if base is place else f"Input pattern {place} matches no files"
    )
    raise FileNotFoundError(problem + (" (names that start with _ or . are skipped)" if found else ""))


def _alternatives(pattern: str) -> list[str]:
    braces = _INNERMOST_BRACES.search(pattern)
    if braces is None:
        return [pattern]
    before, after = pattern[: braces.start()], pattern[braces.end() :]
    return [whole for choice in braces[1].split(",") for whole in _alternatives(before + choice + after)]


def _glob(system: fs.FileSystem, base: str, pattern: str) -> list[fs.FileInfo]:
    if not _WILDCARD.search(pattern):
        found = [system.get_file_info(base + pattern)]
    else:
        parent, _, name = pattern.rpartition("/")
        folders = [info.path for info in _glob(system, base, parent) if info.type == fs.FileType.Directory]
        found = [
            info
            for folder in folders
            for info in committed(system.get_file_info(fs.FileSelector(folder)))
            if fnmatch.fnmatchcase(info.base_name, name.replace("[^", "[!"))
        ]
    return [info for info in found if info.type != fs.FileType.NotFound]


def _is_hidden(info: fs.FileInfo) -> bool:
    name = info.base_name
    # Folders such as `_day=3` hold partitions, and some Hadoop clients mark folder `a` with `a_$folder$`.
    is_partition = info.type == fs.FileType.Directory and "=" in name
    return (name.startswith(("_", ".")) and not is_partition) or name.endswith("_$folder$")


def _files_under(system: fs.FileSystem, match: fs.FileInfo, subfolders: Subfolders) -> list[fs.FileInfo]:
    if match.type == fs.FileType.File:
        return [match]
    if match.type != fs.FileType.Directory:
        raise OSError(f"{match.path} is neither a regular file nor a folder, so it cannot be read again.")
    # In an object store each listing is a request, so one takes in the whole tree, hidden folders and all.
    selector = fs.FileSelector(match.path, recursive=subfolders == "descend" and system.type_name != "local")
    files, visible = [], {match.path}
    for info in sorted(committed(system.get_file_info(selector)), key=lambda info: info.path.split("/")):
        if _is_hidden(info) or posixpath.dirname(info.path) not in visible:
            continue
        if info.type != fs.FileType.Directory or (subfolders == "descend" and not selector.recursive):
            files += _files_under(system, info, subfolders)
        elif subfolders == "refuse":
            raise IsADirectoryError(
                f"Not a file: {info.path}. To read the folders inside a folder, use a glob: {match.path}/*"
            )
        visible.add(info.path)
    return files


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
