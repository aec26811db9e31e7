"""The executor: one process's cores, blocks, shuffle files and Python workers."""

from __future__ import annotations

import time
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from colspark.columns.column import Chunk
from colspark.core import accumulators, scope
from colspark.core.failure import Failure, Relayed
from colspark.core.settings import Settings
from colspark.executor import wide
from colspark.executor.added_files import AddedFiles, FileKind
from colspark.executor.cancel import Cancel
from colspark.executor.evaluate import flow_of
from colspark.executor.state import TaskState
from colspark.executor.task import Peers, Task, TaskResult
from colspark.executor.worker.pool import WorkerPool
from colspark.plan.stage import StagePlan
from colspark.shuffle import FetchRequest, ShuffleStore
from colspark.storage.block import BlockId
from colspark.storage.block_manager import BlockManager
from colspark.storage.budget import Budget
from colspark.storage.scratch import Scratch, is_disk_full


class Executor:
    """It has no threads of its own: a backend calls `run` from as many as it has slots."""

    def __init__(
        self, id: str, cores: int, settings: Settings, peers: Peers, memory_limit: int | None = None
    ) -> None:
        """`memory_limit` is the bytes that this process may use, if that is less than the machine's."""
        self.id = id
        self.cores = cores
        self.settings = settings
        self.peers = peers
        slots = max(1, cores // settings["spark.task.cpus"])
        self.budget = Budget.of(settings["colspark.memory"], slots, memory_limit)
        self.scratch = Scratch(settings["spark.local.dir"])
        self.blocks = BlockManager(id, self.budget.cache, self.scratch)
        self.shuffle_store = ShuffleStore(id, self.scratch.folder("shuffle"))
        self.files = AddedFiles(self.scratch)
        self.workers = WorkerPool(settings)
        self._estimates: weakref.WeakKeyDictionary[StagePlan, int] = weakref.WeakKeyDictionary()
        self._is_stopped = False

    def run(self, task: Task, cancel: Cancel) -> TaskResult:
        """Run a task on the calling thread. It does not raise: a failure is part of the result."""
        started = time.perf_counter()
        state = TaskState(self, task, cancel)
        result = TaskResult(None, None, (), state.metrics, state.block_updates)
        scope.set_for_thread(state.scope)
        try:
            try:
                cancel.check()
                value = self._compute(state)
                updates = accumulators.pack(state.scope.updates) + state.finish_in_worker()
            finally:
                state.close()
            result.value, result.accumulator_updates = value, updates
        except BaseException as error:
            result.failure = Failure("killed", cancel.reason) if cancel.is_set else Failure.of(error)
        finally:
            scope.set_for_thread(None)
        state.metrics.run_seconds = time.perf_counter() - started
        return result

    def estimated_rows(self, task: Task) -> int:
        """A guess at the rows that all the tasks of the stage read."""
        rows = self._estimates.get(task.plan)
        if rows is None:
            outputs = (output for outputs in task.map_outputs.values() for output in outputs)
            rows = task.plan.source_rows + sum(int(output.rows.sum()) for output in outputs)
            self._estimates[task.plan] = rows
        return rows

    def serve_shuffle(self, request: FetchRequest) -> Any:
        return self.shuffle_store.serve(request)

    def serve_block(self, block: BlockId) -> bytes | None:
        """The block as the bytes of a chunk file, or None if it is not here."""
        return self.blocks.export(block)

    def remove_shuffle(self, shuffle_id: int) -> None:
        self.shuffle_store.remove(shuffle_id)

    def remove_blocks(self, node_id: int) -> None:
        self.blocks.remove(node_id)

    def add_file(self, name: str, source: Path | bytes, kind: FileKind) -> None:
        self.files.add(name, source, kind)

    def stop(self) -> None:
        """End the workers and delete every temporary file. Cancel running tasks first."""
        if self._is_stopped:
            return
        self._is_stopped = True
        self.workers.stop()
        self.files.close()
        self.blocks.clear()
        self.shuffle_store.close()
        self.scratch.close()

    def _compute(self, state: TaskState) -> Any:
        plan = state.task.plan
        if plan.consume is not None:
            # Only the computing is watched for a full disk: what `consume` writes goes to the user's folder.
            return plan.consume(self._result_chunks(state), state.partition, state.attempt_id)
        assert plan.write is not None
        try:
            return wide.write_shuffle(plan.write, flow_of(plan.root, state.partition, state), state)
        except (OSError, Relayed) as error:
            self._explain_full_disk(error)
            raise

    def _result_chunks(self, state: TaskState) -> Iterator[Chunk]:
        try:
            yield from flow_of(state.task.plan.root, state.partition, state).chunks()
        except (OSError, Relayed) as error:
            self._explain_full_disk(error)
            raise

    def _explain_full_disk(self, error: BaseException) -> None:
        if isinstance(error, Relayed):
            if not error.failure.is_in_colspark:
                return
            error = error.failure.cause()
        if is_disk_full(error):
            raise self.scratch.full(error) from error
