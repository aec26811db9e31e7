"""Checkpoints: after a job, the marked nodes behind it get their rows stored and their lineage cut."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary, WeakSet

from colspark.columns.column import Chunk
from colspark.plan.lineage import Node
from colspark.plan.stage import Consume
from colspark.storage.checkpoint import CheckpointWriter, cut_lineage

if TYPE_CHECKING:
    from colspark.io.paths import Location


@dataclass
class Mark:
    # None for a local checkpoint, which is kept as cached blocks.
    folder: Location | None
    is_written: bool = False


def drain(chunks: Iterator[Chunk], partition: int, attempt_id: int) -> None:
    for _ in chunks:
        pass


class Checkpoints:
    def __init__(self, run: Callable[[Node, Consume], list[Any]]) -> None:
        # The folder of this context's checkpoints.
        self.directory: Location | None = None
        self._run = run
        self._marks: WeakKeyDictionary[Node, Mark] = WeakKeyDictionary()
        self._unwritten: WeakSet[Node] = WeakSet()
        self._writing = threading.Lock()

    def mark(self, node: Node, local: bool) -> None:
        """Ask for a checkpoint. Until it is written, a local one overrides one in files, as in Spark."""
        if local:
            folder = None
        elif self.directory is None:
            raise RuntimeError("Checkpoint directory has not been set: call sc.setCheckpointDir first.")
        else:
            folder = self.directory / f"rdd-{node.id}"
        earlier = self._marks.get(node)
        if earlier is None or (local and not earlier.is_written):
            self._marks[node] = Mark(folder)
            self._unwritten.add(node)

    def mark_of(self, node: Node | None) -> Mark | None:
        return None if node is None else self._marks.get(node)

    def write_those_behind(self, root: Node) -> None:
        """Write the nearest marked nodes. Those behind them are cut off, and so are left unwritten."""
        pending, seen = [root], {root}
        while pending and self._unwritten:
            node = pending.pop()
            if node in self._unwritten:
                self._write(node)
                continue
            for dependency in node.dependencies:
                if dependency.parent not in seen:
                    seen.add(dependency.parent)
                    pending.append(dependency.parent)

    def _write(self, node: Node) -> None:
        with self._writing:
            mark = self._marks[node]
            if mark.is_written:
                return
            if mark.folder is None:
                self._run(node, drain)
                source = cut_lineage(node)
            else:
                writer = CheckpointWriter(mark.folder.system, mark.folder.path)
                source = writer.commit(self._run(node, writer))
            node.operation, node.dependencies, node.is_barrier = source, (), False
            mark.is_written = True
            self._unwritten.discard(node)
