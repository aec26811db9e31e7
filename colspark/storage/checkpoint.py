"""Checkpoints: an RDD's partitions as files that stand in for its lineage.

A checkpoint is a folder with one chunk file per partition, `part-00000` and so on, and `_checkpoint.json`,
which is written last and holds the format's version and each partition's rows.
"""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from colspark.columns.column import Chunk
from colspark.columns.frames import VERSION
from colspark.core.errors import ColsparkError, DamagedFile, NewerFormat
from colspark.plan.lineage import Node
from colspark.plan.operations import Source
from colspark.storage.chunk_file import read_chunks, write_chunks

if TYPE_CHECKING:
    from pyarrow.fs import FileSystem

_MANIFEST = "_checkpoint.json"
_ATTEMPT = ".attempt-"


@dataclass(frozen=True)
class CheckpointWriter:
    """The `consume` of the job that writes a checkpoint. Every executor must be able to reach the folder."""

    system: FileSystem
    folder: str

    def __call__(self, chunks: Iterator[Chunk], partition: int, attempt_id: int) -> tuple[int, int]:
        system, folder = self.system, self.folder
        system.create_dir(folder)
        path = f"{folder}/{_ATTEMPT}{attempt_id}"
        try:
            with system.open_output_stream(path, compression=None) as file:
                rows, _ = write_chunks(file, chunks)
        except BaseException:
            with contextlib.suppress(OSError):
                system.delete_file(path)
            raise
        return attempt_id, rows

    def commit(self, results: Sequence[tuple[int, int]]) -> Source:
        """On the driver, given each partition's result in order: finish the checkpoint and open it."""
        system, folder = self.system, self.folder
        system.create_dir(folder)
        for partition, (attempt_id, _) in enumerate(results):
            system.move(f"{folder}/{_ATTEMPT}{attempt_id}", f"{folder}/{_part(partition)}")
        manifest = {"version": VERSION, "rows": [rows for _, rows in results]}
        with system.open_output_stream(f"{folder}/{_MANIFEST}") as file:
            file.write(json.dumps(manifest).encode())
        return read_checkpoint(system, folder)


@dataclass(frozen=True)
class CheckpointSplit:
    system: FileSystem
    path: str
    length: int

    def read(self) -> Iterator[Chunk]:
        try:
            with self.system.open_input_file(self.path) as file:
                yield from read_chunks(file)
        except (DamagedFile, NewerFormat) as error:
            raise type(error)(f"The checkpoint file {self.path} cannot be read: {error}.") from None


@dataclass(frozen=True)
class LostSplit:
    """A partition of a local checkpoint. It is read only if its block has gone."""

    node_id: int
    partition: int

    def read(self) -> Iterator[Chunk]:
        raise ColsparkError(
            f"Partition {self.partition} of RDD {self.node_id} is lost. A local checkpoint lives only in the "
            "executors' caches, so unpersist() or the loss of an executor ends it. "
            "Use checkpoint() for one that lasts."
        )


def read_checkpoint(system: FileSystem, folder: str) -> Source:
    try:
        with system.open_input_file(f"{folder}/{_MANIFEST}") as file:
            manifest = json.loads(file.read())
    except (FileNotFoundError, ValueError) as error:
        raise DamagedFile(
            f"{folder} is not a finished checkpoint: it has no readable {_MANIFEST}."
        ) from error
    if manifest["version"] > VERSION:
        raise NewerFormat(
            f"The checkpoint {folder} has format {manifest['version']}, "
            f"and this release of colspark reads up to {VERSION}."
        )
    splits = [
        CheckpointSplit(system, f"{folder}/{_part(i)}", rows) for i, rows in enumerate(manifest["rows"])
    ]
    return Source(splits, sum(manifest["rows"]))


def cut_lineage(node: Node) -> Source:
    """The operation of a node once its cached blocks are its only copy."""
    return Source([LostSplit(node.id, partition) for partition in range(node.num_partitions)], 0)


def _part(partition: int) -> str:
    return f"part-{partition:05d}"
