"""What the tasks of an executor share, and what the operators of one task do."""

from __future__ import annotations

import contextlib
import itertools
import math
import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

from colspark.columns.column import Chunk
from colspark.core import accumulators
from colspark.core.metrics import OperatorMetrics, TaskMetrics
from colspark.core.scope import TaskScope
from colspark.core.settings import Settings
from colspark.core.task_context import BarrierTaskContext, TaskContext, TaskIdentity
from colspark.executor.added_files import AddedFiles
from colspark.executor.lines import Line
from colspark.executor.task import Peers, Task
from colspark.executor.worker.lease import Lease
from colspark.executor.worker.pipeline import Begin
from colspark.executor.worker.pool import WorkerPool
from colspark.plan import pruning
from colspark.plan.needs import Needs, is_everything
from colspark.runtime.cancel import Cancel
from colspark.runtime.host import Host
from colspark.shuffle import MapOutput, ShuffleStore
from colspark.storage.block import BlockId, BlockStatus
from colspark.storage.block_manager import BlockManager
from colspark.storage.budget import Budget
from colspark.storage.scratch import Scratch
from colspark.storage.spool import Spool


class Resources:
    """One process's memory, blocks, shuffle files and Python workers."""

    def __init__(
        self, id: str, cores: int, settings: Settings, peers: Peers, memory_limit: int | None = None
    ) -> None:
        """`memory_limit` is the bytes that this process may use, if that is less than the machine's."""
        self.id = id
        self.cores = cores
        self.settings = settings
        self.peers = peers
        self.task_cpus: int = settings["spark.task.cpus"]
        self.budget = Budget.of(settings["colspark.memory"], max(1, cores // self.task_cpus), memory_limit)
        self.scratch = Scratch(settings["spark.local.dir"])
        self.blocks = BlockManager(id, self.budget.cache, self.scratch)
        # Whoever names a folder for the shuffles finds all of them there.
        held_bytes = 0 if settings["spark.local.dir"] else self.budget.shuffles
        self.shuffle_store = ShuffleStore(id, self.scratch.folder("shuffle"), held_bytes)
        self.files = AddedFiles(self.scratch)
        self.workers = WorkerPool(settings)
        # The attempt ids of its tasks.
        self.running: set[int] = set()

    def has_idle_slot(self) -> bool:
        return len(self.running) < self.budget.slots


class TaskState(Host):
    def __init__(self, executor: Resources, task: Task, cancel: Cancel, compiled_rows: float) -> None:
        """Native code is worth loading for `compiled_rows` rows or more, which may be never."""
        super().__init__(cancel, executor.budget.task_share)
        self.executor = executor
        self.task = task
        self.compiled_rows = compiled_rows
        # Whether rows that fit a shape should be made columns.
        self.as_columns = compiled_rows < math.inf
        self.metrics = TaskMetrics()
        self._identity = identity = TaskIdentity(
            task.stage_id,
            task.partition,
            task.attempt_number,
            task.attempt_id,
            executor.task_cpus,
            task.properties,
        )
        self._gather = lambda message: executor.peers.all_gather(task, message)
        context = TaskContext(identity)
        if task.barrier_addresses is not None:
            context = BarrierTaskContext(identity, task.barrier_addresses, self._gather)
        self.scope = TaskScope(context, self.metrics, executor.has_idle_slot)
        self.block_updates: list[BlockStatus] = []
        self.missing_blocks: set[BlockId] = set()
        # What a map task has written.
        self.map_output: MapOutput | None = None
        # Whether any of its rows, read or made, lack fields that its stage does not need.
        self.has_pruned_rows = False
        self._counts: dict[Line, OperatorMetrics] = {}
        self._lease: Lease | None = None
        self._spill_numbers = itertools.count()

    @property
    def worker(self) -> Lease:
        """The task's Python worker, taken from the pool on first use."""
        if self._lease is None:
            working_folder, files = None, self.executor.files
            with contextlib.suppress(FileNotFoundError):
                working_folder = os.getcwd()
            addresses = self.task.barrier_addresses
            begin = Begin(
                self._identity, addresses, self.as_columns, sys.path, working_folder, files.root, files.count
            )
            self._lease = Lease(self.executor.workers, begin, self.scope, self.cancel, self._gather)
        return self._lease

    def is_worth_compiling(self, rows: int) -> bool:
        """The answer never depends on what is in the cache of kernels."""
        return rows >= self.compiled_rows

    def expect_rows(self, rows: int) -> None:
        """Note that the stage as a whole reads about this many, for which compiling may pay."""
        if self.is_worth_compiling(rows):
            self.compiled_rows = 0

    def counts(self, line: Line) -> OperatorMetrics:
        """Make the line part of the plan that ran, and give its row counts."""
        if line not in self._counts:
            self._counts[line] = OperatorMetrics(text=line.text, position=line.position)
        return self._counts[line]

    def pruned(self, chunks: Iterator[Chunk], needs: Needs) -> Iterator[Chunk]:
        """The chunks without the fields that are not needed."""

        def prune(chunk: Chunk) -> Chunk:
            narrow = pruning.pruned(chunk, needs)
            self.has_pruned_rows |= narrow is not chunk
            return narrow

        return chunks if is_everything(needs) else map(prune, chunks)

    def spool(self, chunks: Iterable[Chunk]) -> Spool:
        """Compute the chunks now, and keep them to be read any number of times."""
        spool = Spool(chunks, self.memory // 4, self.spill_path)
        if spool.is_on_disk:
            self.metrics.spill_rows += spool.rows
            self.metrics.spill_bytes += spool.nbytes
        return spool

    def spill_path(self) -> Path:
        """A fresh name for a file or a folder. Whatever is there is removed when the task ends."""
        return self._spill_folder / str(next(self._spill_numbers))

    def finish(self) -> list[bytes]:
        """The accumulator updates of a task that has succeeded, its worker's included."""
        written = self.task.plan.write
        in_worker = self._lease.finish(written.partitioner if written else None) if self._lease else []
        return accumulators.pack(self.scope.updates) + in_worker

    def close(self) -> None:
        """Complete the metrics and give back what the task holds, however it has ended."""
        lease, self._lease = self._lease, None
        try:
            if lease is not None:
                lease.release()
        finally:
            if "_spill_folder" in vars(self):
                shutil.rmtree(self._spill_folder, ignore_errors=True)
        for line in sorted(self._counts, key=lambda line: line.position):
            line.report(self._counts[line], self.metrics)

    @cached_property
    def _spill_folder(self) -> Path:
        folder = self.executor.scratch.folder("spill") / str(self.task.attempt_id)
        folder.mkdir()
        return folder
