"""The map side of a shuffle."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import TYPE_CHECKING

from colspark.columns.column import Chunk, Column
from colspark.executor.flow import BoundStep, Flow, messages
from colspark.executor.wide.combine import for_shuffle
from colspark.executor.wide.limits import FEW_BYTES, FEW_ROWS, Limits
from colspark.executor.wide.plain import has_plain_keys, plain_rows
from colspark.executor.wide.routers import KeyRouter, Router, router_for
from colspark.executor.wide.segments import batched
from colspark.plan.partitioners import FunctionPartitioner
from colspark.plan.stage import ShuffleSpec
from colspark.plan.steps import Kind, Step
from colspark.shuffle import MapOutput
from colspark.shuffle.tags import Role, Tag
from colspark.shuffle.writer import BucketWriter

if TYPE_CHECKING:
    from colspark.executor.state import TaskState

# A smaller output is not split within its partitions, so a small job's rows keep their first-seen order.
FINE_OUTPUT_ROWS = 16_384
# Nor is a batch that would leave its buckets fewer rows than this.
FINE_PIECE_ROWS = 8


def write_shuffle(spec: ShuffleSpec, flow: Flow, task: TaskState) -> MapOutput:
    """Write the flow's rows to the executor's shuffle store."""
    limits, router, store = Limits(task.memory_share), router_for(spec, task.partition), task.shuffle_store
    name = spec.shuffle_id, task.partition, task.attempt_id
    stretches: Iterable[tuple[Role, Iterator[Chunk]]]
    if spec.aggregator is None:
        stretches = [(Role.WHOLE, flow.chunks())]
    else:
        combined = for_shuffle(spec.aggregator, flow, task, limits)
        stretches = ((role, map(itemgetter(1), run)) for role, run in groupby(combined, itemgetter(0)))
    with store.writer(*name, router.partitions, limits.waiting_bytes) as writer:
        for role, chunks in stretches:
            if isinstance(spec.partitioner, FunctionPartitioner):
                chunks = _addressed(chunks, spec, spec.partitioner, task)
            for chunk in batched(chunks, limits):
                _write(chunk, router, Tag(role, task.partition), writer, task, limits)
                router.advance(chunk.length)
        output = store.commit(*name, writer)
    task.metrics.shuffle_write_rows += writer.rows_written
    task.metrics.shuffle_write_bytes += writer.bytes_written
    return output


def _addressed(
    chunks: Iterator[Chunk], spec: ShuffleSpec, partitioner: FunctionPartitioner, task: TaskState
) -> Iterator[Chunk]:
    # The step belongs to no node, so its metrics go under an id that none has.
    step = BoundStep(
        Step(Kind.MAP, "partitionFunc"), partitioner.addressing, 0, -1 - spec.shuffle_id, task.partition
    )
    return Flow(task, lambda: chunks).then([step]).chunks()


def _write(
    chunk: Chunk, router: Router, tag: Tag, writer: BucketWriter, task: TaskState, limits: Limits
) -> None:
    so_far = writer.rows_added + chunk.length
    if isinstance(chunk, Column) and task.should_compile(so_far):
        is_fine = so_far >= min(FINE_OUTPUT_ROWS, limits.batch_rows) and chunk.length >= min(
            FINE_PIECE_ROWS * router.partitions << router.bits, limits.batch_rows // 4
        )
        bits = router.bits if is_fine else 0
        if routed := router.route(chunk, bits):
            writer.add(*routed, bits, tag)
            return
    rows = plain_rows(chunk) if chunk.length <= FEW_ROWS and chunk.nbytes <= FEW_BYTES else None
    if rows is not None and router.is_plain and (not isinstance(router, KeyRouter) or has_plain_keys(rows)):
        writer.add_pickles(router.deal(rows, 0), 0, tag)
    else:
        (dealt,) = messages(task, router.deal_in_worker, [Flow(task, lambda: [chunk])])
        writer.add_pickles(dealt, 0, tag)
