"""Context methods for what the driver and the tasks share: values, totals, files and a checkpoint folder."""

from __future__ import annotations

import hashlib
import importlib
import os
import tempfile
import uuid
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeVar

from colspark.api.context.inputs import Path
from colspark.core.accumulators import Accumulator, AccumulatorParam
from colspark.core.broadcast import Broadcast
from colspark.executor.added_files import FileKind

if TYPE_CHECKING:
    from colspark.api.context.context import SparkContext

T = TypeVar("T")


@dataclass
class AddedUris:
    """The URIs that have been added, in order."""

    files: list[str] = field(default_factory=list)
    archives: list[str] = field(default_factory=list)
    # The contents of each plain file, as a digest, by the name that tasks know it by.
    digests: dict[str, bytes] = field(default_factory=dict)


def broadcast(self: SparkContext, value: T) -> Broadcast[T]:
    """Send `value`, as it is now, to each executor once. Tasks read it as `.value`.

    >>> fruits = sc.broadcast({"oak": "acorn", "beech": "mast"})
    >>> sc.parallelize(["beech", "oak"]).map(lambda tree: fruits.value[tree]).collect()
    ['mast', 'acorn']
    """
    self._require_running()
    return Broadcast(value)


def accumulator(
    self: SparkContext, value: T, accum_param: AccumulatorParam[T] | None = None
) -> Accumulator[T]:
    """A total that starts at `value` and that tasks add to. Any type but a number needs `accum_param`.

    >>> blanks = sc.accumulator(0)
    >>> sc.parallelize(["oak", "", ""]).foreach(lambda tree: blanks.add(0 if tree else 1))
    >>> blanks.value
    2
    """
    self._require_running()
    return Accumulator(value, accum_param)


def addFile(self: SparkContext, path: Path, recursive: bool = False) -> None:
    """Give tasks a copy of a file or, with `recursive`, of a folder. `SparkFiles.get(name)` finds it.

    >>> from pathlib import Path
    >>> from colspark import SparkFiles
    >>> _ = (folder / "unit.txt").write_text("metres")
    >>> sc.addFile(folder / "unit.txt")
    >>> sc.parallelize([31]).map(lambda n: f"{n} {Path(SparkFiles.get('unit.txt')).read_text()}").collect()
    ['31 metres']
    """
    _add(self, path, "file", self._added.files, recursive)


def addPyFile(self: SparkContext, path: Path) -> None:
    """Make a `.py` file, or the modules in a `.zip`, importable in tasks and on the driver.

    >>> _ = (folder / "girths.py").write_text("def girth(radius): return 6 * radius")
    >>> sc.addPyFile(folder / "girths.py")
    >>> import girths
    >>> sc.parallelize([2, 5]).map(girths.girth).collect()
    [12, 30]
    """
    _add(self, path, "py", self._added.files, recursive=True)
    importlib.invalidate_caches()


def addArchive(self: SparkContext, path: Path) -> None:
    """Unpack a zip or tar file for tasks, into the folder `SparkFiles.get(name)`.

    A path that ends in `#name` gives the folder that name rather than the archive's.

    >>> import os, zipfile
    >>> from colspark import SparkFiles
    >>> with zipfile.ZipFile(folder / "maps.zip", "w") as archive:
    ...     archive.writestr("north.txt", "oak")
    >>> sc.addArchive(folder / "maps.zip")
    >>> sc.range(1).map(lambda _: os.listdir(SparkFiles.get("maps.zip"))).collect()
    [['north.txt']]
    """
    _add(self, path, "archive", self._added.archives, recursive=False)


def listFiles(self: SparkContext) -> list[str]:
    """The URIs of what `addFile` and `addPyFile` have added.

    >>> _ = (folder / "notes.txt").write_text("")
    >>> sc.addFile(folder / "notes.txt")
    >>> sc.listFiles[-1]
    'file:/.../notes.txt'
    """
    return list(self._added.files)


def listArchives(self: SparkContext) -> list[str]:
    """The URIs of what `addArchive` has added.

    >>> import shutil
    >>> sc.addArchive(shutil.make_archive(folder / "empty", "zip", folder, "."))
    >>> sc.listArchives[-1]
    'file:/.../empty.zip'
    """
    return list(self._added.archives)


def add_configured_files(context: SparkContext, py_files: Iterable[str]) -> None:
    for path in (*py_files, *context._settings["spark.submit.pyFiles"]):
        context.addPyFile(path)
    for path in context._settings["spark.files"]:
        context.addFile(path, recursive=True)
    for path in context._settings["spark.archives"]:
        context.addArchive(path)


def _add(context: SparkContext, path: Path, kind: FileKind, added: list[str], recursive: bool) -> None:
    from pyarrow import fs

    from colspark.io.paths import locate

    context._require_running()
    source, _, alias = os.fspath(path).partition("#") if kind == "archive" else (path, "", "")
    location = locate(source)
    found = location.system.get_file_info(location.path).type
    if found == fs.FileType.NotFound:
        raise FileNotFoundError(f"Cannot add {location}: it does not exist.")
    if found == fs.FileType.Directory and not recursive:
        raise IsADirectoryError(f"{location} is a folder. To add one, call addFile with recursive=True.")
    uri = location.uri + (alias and f"#{alias}")
    if uri in added:
        return
    if location.is_local:
        _hand_over(context, location.path, kind, alias or location.name)
    else:
        with tempfile.TemporaryDirectory() as folder:
            copy = os.path.join(folder, location.name)
            fs.copy_files(location.path, copy, source_filesystem=location.system)
            _hand_over(context, copy, kind, alias or location.name)
    added.append(uri)


def _hand_over(context: SparkContext, path: str, kind: FileKind, name: str) -> None:
    if kind != "archive" and os.path.isfile(path) and not context._settings["spark.files.overwrite"]:
        with open(path, "rb") as file:
            digest = hashlib.file_digest(file, "sha256").digest()
        if context._added.digests.setdefault(name, digest) != digest:
            raise ValueError(
                f"A different file named {name} has already been added. "
                "Rename one of them, or set spark.files.overwrite to replace it."
            )
    context._jobs.driver.add_file(name, path, kind)


def setCheckpointDir(self: SparkContext, dirName: Path) -> None:
    """Choose where `RDD.checkpoint` writes. On a cluster, every executor must be able to reach it.

    >>> sc.setCheckpointDir(folder / "checkpoints")
    >>> (folder / "checkpoints").is_dir()
    True
    """
    from colspark.io.paths import locate

    own = locate(dirName) / str(uuid.uuid4())
    own.system.create_dir(own.path)
    self._jobs.checkpoints.directory = own


def getCheckpointDir(self: SparkContext) -> str | None:
    """The URI of this context's own folder inside the checkpoint directory, or None if none is set.

    >>> sc.setCheckpointDir(folder / "checkpoints")
    >>> sc.getCheckpointDir()
    'file:/.../checkpoints/...'
    """
    directory = self._jobs.checkpoints.directory
    return None if directory is None else directory.uri
