"""A persisted node's rows: from this executor's blocks, from a peer's, or computed and kept."""

from __future__ import annotations

import io
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from colspark.columns.column import Chunk
from colspark.executor.lines import Line
from colspark.executor.operators.flow import Flow
from colspark.executor.operators.interface import Operator
from colspark.executor.state import TaskState
from colspark.plan.operations import Source
from colspark.plan.stage import StageNode
from colspark.storage.block import BlockId, BlockStatus
from colspark.storage.chunk_file import read_chunks

logger = logging.getLogger(__name__)


class Cache(Operator):
    """Computes the whole partition and keeps it, unless another task has done so by then."""

    def __init__(self, line: Line, node: StageNode) -> None:
        super().__init__(line)
        self._node = node

    def run(self, task: TaskState, inputs: Sequence[Flow], partition: int) -> Flow:
        task.counts(self.line)
        return Flow(task, partial(self._compute, task, (self._node.id, partition), *inputs))

    def stored(self, task: TaskState, partition: int, recompute: Callable[[], Flow]) -> Flow | None:
        """The flow of a block that is kept here or by a peer; None if it has to be computed."""
        block = self._node.id, partition
        rows, holder = task.executor.blocks.rows_of(block), _holder(task, block)
        if rows is None and holder in (None, task.executor.id):
            if holder is not None:
                _report_missing(task, block, holder)
            return None

        def read() -> Iterator[Chunk]:
            # If neither has it, it is known to be missing, so planning again finds the lineage.
            return self._read_here(task, block) or self._fetch(task, block) or recompute().chunks()

        task.counts(self.line)
        return Flow(task, read, rows)

    def _compute(self, task: TaskState, block: BlockId, flow: Flow) -> Iterator[Chunk]:
        blocks, level = task.executor.blocks, self._node.storage_level
        assert level is not None
        with blocks.computing(block, task.cancel.check):
            chunks = self._read_here(task, block)
            if chunks is None:
                # A source's chunks are new or else views of the driver's data, which stays alive anyway.
                copy = not isinstance(self._node.operation, Source)
                chunks = blocks.write(block, level, flow.chunks(), copy, task.metrics, task.block_updates)
                task.expect_rows((blocks.rows_of(block) or 0) * self._node.num_partitions)
            return chunks

    def _read_here(self, task: TaskState, block: BlockId) -> Iterator[Chunk] | None:
        task.expect_rows((task.executor.blocks.rows_of(block) or 0) * self._node.num_partitions)
        return task.executor.blocks.read(block, task.metrics, task.block_updates)

    def _fetch(self, task: TaskState, block: BlockId) -> Iterator[Chunk] | None:
        holder = _holder(task, block)
        if holder is None or holder == task.executor.id:
            return None
        started = time.perf_counter()
        try:
            data = task.executor.peers.fetch_block(holder, block)
            chunks = None if data is None else list(read_chunks(io.BytesIO(data)))
        except Exception as error:
            task.cancel.check()
            logger.warning("Block %s could not be fetched from %s: %s", block, holder, error)
            chunks = None
        task.metrics.fetch_wait_seconds += time.perf_counter() - started
        if chunks is None:
            _report_missing(task, block, holder)
            return None
        rows = sum(map(len, chunks))
        task.expect_rows(rows * self._node.num_partitions)
        task.metrics.cache_read_rows += rows
        task.metrics.cache_read_bytes += len(data)
        return iter(chunks)


def _holder(task: TaskState, block: BlockId) -> str | None:
    """Where the scheduler says that the block is, unless this task has found otherwise."""
    return None if block in task.missing_blocks else task.task.block_locations.get(block)


def _report_missing(task: TaskState, block: BlockId, holder: str) -> None:
    task.missing_blocks.add(block)
    task.block_updates.append(BlockStatus(*block, holder))
