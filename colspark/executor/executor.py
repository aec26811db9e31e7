"""The executor: runs tasks on one process's resources."""

from __future__ import annotations

import time
import weakref
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from colspark import native
from colspark.columns.column import Chunk
from colspark.core import scope
from colspark.core.cores import usable_cores
from colspark.core.failure import Failure, Relayed
from colspark.core.settings import Settings
from colspark.executor import numpy_warnings
from colspark.executor.added_files import FileKind
from colspark.executor.error_context import with_context
from colspark.executor.planner.functions import exported_by_worker
from colspark.executor.planner.stage import StagePlanner
from colspark.executor.state import Resources, TaskState
from colspark.executor.task import Peers, Task, TaskResult
from colspark.plan.stage import StagePlan
from colspark.runtime.cancel import Cancel
from colspark.shuffle import FetchRequest
from colspark.storage.block import BlockId
from colspark.storage.scratch import is_disk_full


class Executor(Resources):
    """It has no threads of its own: a backend calls `run` from as many as it has slots."""

    def __init__(
        self, id: str, cores: int, settings: Settings, peers: Peers, memory_limit: int | None = None
    ) -> None:
        super().__init__(id, cores, settings, peers, memory_limit)
        self._planners: weakref.WeakKeyDictionary[StagePlan, StagePlanner] = weakref.WeakKeyDictionary()
        self._is_stopped = False
        native.turns.allow_spinning(1 < self.budget.slots <= usable_cores())

    def run(self, task: Task, cancel: Cancel) -> TaskResult:
        """Run a task on the calling thread. It does not raise: a failure is part of the result."""
        started = time.perf_counter()
        planner = self._planners.get(task.plan)
        if planner is None:
            planner = self._planners.setdefault(task.plan, StagePlanner(task.plan, self.settings))
        state = TaskState(self, task, cancel, planner.compiled_rows)
        result = TaskResult(None, None, (), state.metrics, state.block_updates)
        scope.set_for_thread(state.scope)
        self.running.add(task.attempt_id)
        try:
            world = planner.world.entered(partial(exported_by_worker, state))
            with native.costs.measured() as cost, world, numpy_warnings.never_raised():
                try:
                    cancel.check()
                    value = self._compute(planner, state)
                    updates = state.finish()
                finally:
                    state.close()
                    state.metrics.compile_seconds += cost.seconds
                    state.metrics.code_built += cost.built
            result.value, result.accumulator_updates = value, updates
        except BaseException as error:
            failure = Failure("killed", cancel.reason) if cancel.is_set else Failure.of(error)
            result.failure = with_context(failure, state.scope)
        finally:
            self.running.discard(task.attempt_id)
            scope.set_for_thread(None)
        state.metrics.run_seconds = time.perf_counter() - started
        return result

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

    def _compute(self, planner: StagePlanner, state: TaskState) -> Any:
        with planner.world.lock:
            if not planner.has_begun:
                self.scratch.restore()
                self.files.restore()
                planner.has_begun = True
        task, chunks = state.task, self._chunks(planner, state)
        if task.plan.consume is not None:
            return task.plan.consume(chunks, task.partition, task.attempt_id)
        next(chunks, None)
        return state.map_output

    def _chunks(self, planner: StagePlanner, state: TaskState) -> Iterator[Chunk]:
        """Only the computing is watched for a full disk: what `consume` writes goes to the user's folder."""
        try:
            yield from planner.flow(state).chunks()
        except (OSError, Relayed) as error:
            is_ours = isinstance(error, Relayed) and error.failure.is_in_colspark
            cause = error.failure.cause() if isinstance(error, Relayed) and is_ours else error
            if is_disk_full(cause):
                raise self.scratch.full(cause) from cause
            raise
