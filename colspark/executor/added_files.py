"""The files of `addFile`, `addPyFile` and `addArchive`, as one process keeps them."""

from __future__ import annotations

import contextlib
import importlib
import io
import shutil
import sys
import tarfile
import zipfile
from pathlib import Path
from typing import Literal

from colspark.core import files
from colspark.storage.scratch import Scratch

# A "folder" that is given as bytes is a tar archive of its contents.
FileKind = Literal["file", "folder", "py", "archive"]


class AddedFiles:
    """While it is open, `SparkFiles` looks here and the added modules can be imported."""

    def __init__(self, scratch: Scratch) -> None:
        self.root = str(scratch.folder("files"))
        self.count = 0
        self._scratch = scratch
        self._import_path: list[str] = []
        self._local_sources: dict[str, tuple[Path, FileKind]] = {}
        self._find_root = lambda: self.root
        files.set_root(self._find_root)

    def add(self, name: str, source: Path | bytes, kind: FileKind) -> None:
        if name in ("", "..") or name != Path(name).name:
            raise ValueError(f"An added file needs a plain name, not {name!r}.")
        target = Path(self.root, name)
        with self._scratch.writing():
            if isinstance(source, Path) and source.is_dir():
                shutil.copytree(source, target, dirs_exist_ok=True)
            elif kind in ("archive", "folder"):
                _unpack(source, target)
            elif isinstance(source, Path):
                shutil.copy(source, target)
            else:
                target.write_bytes(source)
        if kind == "py":
            entry = str(target) if target.is_file() and zipfile.is_zipfile(target) else self.root
            if entry not in self._import_path:
                self._import_path.append(entry)
                sys.path.insert(1, entry)
        importlib.invalidate_caches()
        self.count += 1
        if isinstance(source, Path):
            self._local_sources[name] = source, kind

    def restore(self) -> None:
        """Copy again what a cleaner of temporary files has removed, where its source is at hand."""
        for name, (source, kind) in [*self._local_sources.items()]:
            if not Path(self.root, name).exists() and source.exists():
                self.add(name, source, kind)

    def close(self) -> None:
        files.clear_root(self._find_root)
        for entry in self._import_path:
            with contextlib.suppress(ValueError):
                sys.path.remove(entry)


def _unpack(source: Path | bytes, target: Path) -> None:
    with source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as file:
        if tarfile.is_tarfile(file):
            with tarfile.open(fileobj=file) as tar:
                tar.extractall(target, filter="data")
        elif zipfile.is_zipfile(file):
            with zipfile.ZipFile(file) as archive:
                archive.extractall(target)
        else:
            raise ValueError(
                f"{target.name} is neither a zip nor a tar archive; add it with addFile instead."
            )
