"""A task set and the added files, in the form that is sent to executors."""

from __future__ import annotations

import copy
import dataclasses
import io
import tarfile
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from colspark.backends.dask.channel import LARGE_BYTES, Packed, pack
from colspark.core import shared
from colspark.core.frozen import Frozen
from colspark.executor.added_files import FileKind
from colspark.plan.operations import Narrow
from colspark.scheduler.task_set import TaskSet


class _SentOnce(Frozen):
    """Unpickles as the closure that it stands for, which each executor fetches once and keeps."""

    def __init__(self, original: Frozen) -> None:
        # A copy, or the original could never be collected.
        self._shared = shared.Shared(copy.copy(original))

    def __reduce__(self) -> tuple[Any, ...]:
        return shared.Shared.get, (self._shared,)


class StagePacker:
    def __init__(self) -> None:
        self._large: WeakKeyDictionary[Frozen, _SentOnce] = WeakKeyDictionary()

    def pack(self, task_set: TaskSet) -> Packed:
        plan = task_set.stage.plan()
        for node in list(plan.nodes.values()):
            steps = node.operation
            if isinstance(steps, Narrow) and len(steps.arguments.data) >= LARGE_BYTES:
                if steps.arguments not in self._large:
                    self._large[steps.arguments] = _SentOnce(steps.arguments)
                light = dataclasses.replace(steps, arguments=self._large[steps.arguments])
                plan.nodes[node.id] = dataclasses.replace(node, operation=light)
        stage = task_set.stage
        return pack((stage.id, task_set.attempt, plan, task_set.map_outputs, stage.job.properties))


def pack_file(name: str, path: Path, kind: FileKind) -> Packed:
    """The arguments of the `Executor.add_file` call that recreates a file or folder."""
    if not path.is_dir():
        return pack((name, path.read_bytes(), kind))
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w", dereference=True) as tar:
        tar.add(path, arcname=".")
    return pack((name, archive.getvalue(), "folder"))
