"""What the parts of a running task share."""

from __future__ import annotations

import itertools
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from colspark.columns.column import Chunk
from colspark.core.metrics import TaskMetrics
from colspark.core.scope import TaskScope
from colspark.core.task_context import BarrierTaskContext, TaskContext, TaskIdentity
from colspark.executor.cancel import Cancel
from colspark.executor.task import Task
from colspark.executor.worker.lease import Lease
from colspark.storage.block import BlockId, BlockStatus
from colspark.storage.spool import Spool

if TYPE_CHECKING:
    from colspark.executor.executor import Executor
    from colspark.shuffle import MapOutput, ShuffleStore

# Below this many rows, interpreting takes less time than loading or making a kernel.
COMPILE_ROWS = 10_000


class TaskState:
    def __init__(self, executor: Executor, task: Task, cancel: Cancel) -> None:
        self.executor = executor
        self.task = task
        self.cancel = cancel
        self.settings = executor.settings
        self.peers = executor.peers
        # The task's own partition. Behind a union or a coalesce, a node's is another: see `BoundStep`.
        self.partition = task.partition
        self.attempt_id = task.attempt_id
        self.stage_id = task.stage_id
        self.stage_attempt = task.stage_attempt
        self.map_outputs: Mapping[int, Sequence[MapOutput]] = task.map_outputs
        # The bytes that the task's tables, sorts and buffers may take together.
        self.memory_share: int = executor.budget.task_share
        # The part of that share that one spool may keep in memory.
        self.spool_bytes = self.memory_share // 4
        self.compile_mode: str = self.settings["colspark.compile"]
        self.metrics = TaskMetrics()
        cpus = self.settings["spark.task.cpus"]
        self.identity = TaskIdentity(
            task.stage_id, task.partition, task.attempt_number, task.attempt_id, cpus, task.properties
        )
        context = TaskContext(self.identity)
        if task.barrier_addresses is not None:
            gather = partial(self.peers.all_gather, task)
            context = BarrierTaskContext(self.identity, task.barrier_addresses, gather)
        self.scope = TaskScope(context, self.metrics)
        self.block_updates: list[BlockStatus] = []
        self.missing_blocks: set[BlockId] = set()
        # A guess at the rows of the cached RDD that the task reads, since its lineage may not say.
        self.cached_rows = 0
        self._lease: Lease | None = None
        self._cleanup: ExitStack | None = None
        self._spill_numbers = itertools.count()

    @property
    def shuffle_store(self) -> ShuffleStore:
        return self.executor.shuffle_store

    @property
    def worker(self) -> Lease:
        """The task's Python worker, taken from the pool on first use."""
        if self._lease is None:
            self._lease = Lease(self)
            self.on_end(self._lease.release)
        return self._lease

    def should_compile(self, rows_at_hand: int) -> bool:
        """Whether kernels are worth their start-up here. It never depends on what is in their cache."""
        if self.compile_mode != "auto":
            return self.compile_mode != "never"
        return (
            max(rows_at_hand, self.cached_rows) >= COMPILE_ROWS
            or self.executor.estimated_rows(self.task) >= COMPILE_ROWS
        )

    def spool(self, chunks: Iterable[Chunk]) -> Spool:
        """Compute the chunks now, and keep them to be read any number of times."""
        spool = Spool(chunks, self.spool_bytes, self.spill_path)
        if spool.is_on_disk:
            self.metrics.spill_rows += spool.rows
            self.metrics.spill_bytes += spool.nbytes
        return spool

    def spill_path(self) -> Path:
        """A fresh name for a file or a folder. Whatever is there is removed when the task ends."""
        return self._spill_folder / str(next(self._spill_numbers))

    def on_end(self, callback: Callable[[], object]) -> None:
        """Call this when the task ends, however it ends. Later callbacks go first."""
        if self._cleanup is None:
            self._cleanup = ExitStack()
        self._cleanup.callback(callback)

    def finish_in_worker(self) -> list[bytes]:
        """Take over the worker's metrics, and return its accumulator updates."""
        return self._lease.finish() if self._lease else []

    def close(self) -> None:
        if self._cleanup is not None:
            self._cleanup.close()
        self._lease = None

    @cached_property
    def _spill_folder(self) -> Path:
        folder = self.executor.scratch.folder("spill") / str(self.attempt_id)
        folder.mkdir()
        self.on_end(partial(shutil.rmtree, folder, ignore_errors=True))
        return folder
