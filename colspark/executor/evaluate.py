"""Turns a stage's nodes into the flow of one partition."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from colspark.columns.column import Chunk
from colspark.core.errors import FetchFailed
from colspark.executor import cached, pairing, wide
from colspark.executor.flow import Flow, messages
from colspark.executor.interpret import BoundStep
from colspark.executor.streams import Tap, peek
from colspark.plan.operations import Cartesian, Concatenate, Narrow, Source, Split, Zip
from colspark.plan.stage import ShuffleSpec, StageNode

if TYPE_CHECKING:
    from colspark.executor.state import TaskState

# A flow that reads other flows adds some twenty frames to the stack. Deeper ones are computed at once.
_MOST_DEPTH = 12


class _Built(NamedTuple):
    flow: Flow
    # How many flows are nested in it.
    depth: int


def flow_of(node_id: int, partition: int, task: TaskState) -> Flow:
    """Parents are built before their children with an explicit stack, so that lineage may be of any depth."""
    nodes = task.task.plan.nodes
    built: list[_Built] = []
    # Persisted partitions met so far: a lineage that reads each one twice would otherwise take for ever.
    persisted: dict[tuple[int, int], _Built] = {}
    # A node is on the stack twice: first to push its parents, and then, with its reads, to be built.
    pending: list[tuple[int, int, list[tuple[int, int] | ShuffleSpec] | None]] = [(node_id, partition, None)]
    while pending:
        node_id, partition, reads = pending.pop()
        node, block = nodes[node_id], (node_id, partition)
        if reads is None:
            if block in persisted:
                built.append(persisted[block])
            elif node.storage_level and (stored := cached.stored(node, partition, task, flow_of)):
                built.append(_Built(stored, 0))
            else:
                reads = node.reads(partition)
                pending.append((node_id, partition, reads))
                pending += [(*read, None) for read in reversed(reads) if isinstance(read, tuple)]
            continue

        first = len(built) - sum(isinstance(read, tuple) for read in reads)
        flow, depth = _build(node, partition, reads, built[first:], task)
        del built[first:]
        if node.storage_level:
            flow, depth = cached.storing(node, partition, flow, task), depth + 1
        if depth > _MOST_DEPTH:
            spool = task.spool(flow.chunks())
            flow, depth = Flow(task, spool.chunks, spool.rows), 0
            persisted.clear()
        built.append(_Built(flow, depth))
        if node.storage_level:
            persisted[block] = built[-1]
    return built[0].flow


def _build(
    node: StageNode,
    partition: int,
    reads: Sequence[tuple[int, int] | ShuffleSpec],
    parents: Sequence[_Built],
    task: TaskState,
) -> tuple[Flow, int]:
    operation = node.operation
    if isinstance(operation, Source):
        split = operation.splits[partition]
        return Flow(task, partial(_read, split, task), getattr(split, "length", None)), 0
    if isinstance(operation, Narrow):
        arguments = operation.arguments
        steps = [BoundStep(step, arguments, i, node.id, partition) for i, step in enumerate(operation.steps)]
        return parents[0].flow.then(steps), parents[0].depth

    flows = [parent.flow for parent in parents]
    depth = 1 + max([parent.depth for parent in parents], default=0)
    if isinstance(operation, Zip):
        return _paired(pairing.zipper, flows, task), depth
    if isinstance(operation, Cartesian):
        return _paired(pairing.multiplier, flows, task), depth
    if isinstance(operation, Concatenate) and len(flows) == len(reads):
        return parents[0] if len(flows) == 1 else (_concatenated(flows, task), depth)

    narrow = iter(flows)
    inputs = [next(narrow) if isinstance(read, tuple) else _located(read, task) for read in reads]
    return wide.evaluate(operation, inputs, task, partition), depth


def _read(split: Split, task: TaskState) -> Iterator[Chunk]:
    task.metrics.input_bytes += getattr(split, "input_bytes", 0)
    for chunk in split.read():
        task.metrics.input_rows += chunk.length
        yield chunk


def _concatenated(flows: Sequence[Flow], task: TaskState) -> Flow:
    lengths = [flow.length for flow in flows if flow.length is not None]
    length = sum(lengths) if len(lengths) == len(flows) else None
    return Flow(task, lambda: itertools.chain.from_iterable(flow.chunks() for flow in flows), length)


def _paired(make: Callable[[TaskState], pairing.Pairing], flows: Sequence[Flow], task: TaskState) -> Flow:
    def read() -> Iterator[Chunk]:
        # Columns pair up without being read. Pickled rows have to be loaded, which is work for the worker.
        sides, here = [], True
        for flow in flows:
            tap = Tap(flow.chunks(), task.cancel)
            sample, chunks = peek(tap)
            here = here and (sample is not None or tap.rows == 0)
            sides.append(Flow(task, chunks.__iter__))
        return messages(task, make(task), sides, here)

    return Flow(task, read)


def _located(shuffle: ShuffleSpec, task: TaskState) -> ShuffleSpec:
    if shuffle.shuffle_id not in task.map_outputs:
        raise FetchFailed(shuffle.shuffle_id, None, None, "a cached block that stood in for it has gone")
    return shuffle
