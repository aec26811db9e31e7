"""The flow of a persisted node: from this executor's blocks, from a peer's, or computed and kept."""

from __future__ import annotations

import io
import logging
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING

from colspark.columns.column import Chunk
from colspark.executor.flow import Flow
from colspark.plan.operations import Source
from colspark.plan.stage import StageNode
from colspark.storage.block import BlockStatus
from colspark.storage.chunk_file import read_chunks

if TYPE_CHECKING:
    from colspark.executor.state import TaskState

logger = logging.getLogger(__name__)


def stored(
    node: StageNode, partition: int, task: TaskState, flow_of: Callable[[int, int, TaskState], Flow]
) -> Flow | None:
    """The flow of a block that is kept here or by a peer; None if it has to be computed."""
    block = node.id, partition
    rows = task.executor.blocks.rows_of(block)
    holder = _holder(node, partition, task)
    if rows is None and holder in (None, task.executor.id):
        if holder is not None:
            _report_missing(node, partition, holder, task)
        return None

    def read() -> Iterator[Chunk]:
        chunks = _read_here(node, partition, task)
        if chunks is None:
            chunks = _fetch(node, partition, task)
        # By now the block is known to be missing, so building its flow again finds the lineage.
        return flow_of(node.id, partition, task).chunks() if chunks is None else chunks

    return Flow(task, read, rows)


def storing(node: StageNode, partition: int, flow: Flow, task: TaskState) -> Flow:
    """The flow that computes the whole partition and keeps it, unless another task has done so by then."""
    return Flow(task, partial(_compute, node, partition, flow, task))


def _compute(node: StageNode, partition: int, flow: Flow, task: TaskState) -> Iterator[Chunk]:
    assert node.storage_level is not None
    blocks, block = task.executor.blocks, (node.id, partition)
    with blocks.computing(block, task.cancel.check):
        chunks = _read_here(node, partition, task)
        if chunks is None:
            # A source's chunks are new or else views of the driver's data, which stays alive anyway.
            copy = not isinstance(node.operation, Source)
            chunks = blocks.write(
                block, node.storage_level, flow.chunks(), copy, task.metrics, task.block_updates
            )
            _note_size(node, partition, task)
        return chunks


def _read_here(node: StageNode, partition: int, task: TaskState) -> Iterator[Chunk] | None:
    _note_size(node, partition, task)
    return task.executor.blocks.read((node.id, partition), task.metrics, task.block_updates)


def _note_size(node: StageNode, partition: int, task: TaskState) -> None:
    rows = task.executor.blocks.rows_of((node.id, partition)) or 0
    task.cached_rows = max(task.cached_rows, rows * node.num_partitions)


def _fetch(node: StageNode, partition: int, task: TaskState) -> Iterator[Chunk] | None:
    holder = _holder(node, partition, task)
    if holder is None or holder == task.executor.id:
        return None
    started = time.perf_counter()
    try:
        data = task.peers.fetch_block(holder, (node.id, partition))
        chunks = None if data is None else list(read_chunks(io.BytesIO(data)))
    except Exception as error:
        task.cancel.check()
        logger.warning("Block %s could not be fetched from %s: %s", (node.id, partition), holder, error)
        chunks = None
    task.metrics.fetch_wait_seconds += time.perf_counter() - started
    if chunks is None:
        _report_missing(node, partition, holder, task)
        return None
    rows = sum(map(len, chunks))
    task.cached_rows = max(task.cached_rows, rows * node.num_partitions)
    task.metrics.cache_read_rows += rows
    task.metrics.cache_read_bytes += len(data)
    return iter(chunks)


def _holder(node: StageNode, partition: int, task: TaskState) -> str | None:
    """Where the scheduler says that the block is, unless this task has found otherwise."""
    block = node.id, partition
    return None if block in task.missing_blocks else task.task.block_locations.get(block)


def _report_missing(node: StageNode, partition: int, holder: str, task: TaskState) -> None:
    task.missing_blocks.add((node.id, partition))
    task.block_updates.append(BlockStatus(node.id, partition, holder))
