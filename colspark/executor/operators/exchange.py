"""The two ends of a shuffle."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from operator import itemgetter

from colspark.columns.column import Chunk, Column
from colspark.core.errors import FetchFailed
from colspark.executor.lines import Line
from colspark.executor.operators.buckets.join_routers import LargeSideRouter, SmallSide, SmallSideRouter
from colspark.executor.operators.buckets.limits import FEW_BYTES, FEW_ROWS, Limits
from colspark.executor.operators.buckets.plain import has_plain_keys, plain_rows
from colspark.executor.operators.buckets.routers import KeyRouter, Router, router_for
from colspark.executor.operators.buckets.segments import batched
from colspark.executor.operators.by_key import SegmentFlow
from colspark.executor.operators.flow import Flow, messages
from colspark.executor.operators.interface import Operator
from colspark.executor.state import TaskState
from colspark.plan.needs import is_everything
from colspark.plan.operations import Group
from colspark.plan.pruning import counts_in, rankings_in
from colspark.plan.stage import ShuffleSpec
from colspark.runtime.groups.counting import Counter
from colspark.runtime.groups.thinning import Thinner
from colspark.shuffle.output import Summary
from colspark.shuffle.pieces import PieceTable
from colspark.shuffle.reader import Reader
from colspark.shuffle.tags import Role, Tag
from colspark.shuffle.writer import BucketWriter

# A smaller output is not split within its partitions, so a small job's rows keep their first-seen order.
FINE_OUTPUT_ROWS = 16_384
# Nor is a batch that would leave its buckets fewer rows than this.
FINE_PIECE_ROWS = 8


class ShuffleWrite(Operator):
    """It gives no rows. Reading them writes its input to the shuffle store, and sets `task.map_output`."""

    def __init__(self, line: Line, spec: ShuffleSpec, address: Callable[[Flow, int], Flow] | None) -> None:
        """`address` pairs rows with their partitions, for a partitioner that is a function of the user's."""
        super().__init__(line)
        self._spec, self._address = spec, address
        self._small_side: SmallSide | None = None
        self._lock = threading.Lock()

    def run(self, task: TaskState, inputs: Sequence[Flow], partition: int) -> Flow:
        task.counts(self.line)
        return Flow(task, partial(self._write, task, inputs[0], partition))

    def _write(self, task: TaskState, flow: Flow, partition: int) -> tuple[()]:
        limits, store = Limits(task.memory), task.executor.shuffle_store
        router = self._router(task, partition, limits)
        thinner = self._thinner(task)
        name = self._spec.shuffle_id, partition, task.task.attempt_id
        with store.writer(*name, router.partitions, limits.waiting_bytes) as writer:
            for role, run in groupby(flow.with_roles(), itemgetter(0)):
                chunks: Iterator[Chunk] = map(itemgetter(1), run)
                chunks = task.pruned(chunks, self._spec.needs)
                chunks = thinner.thinned(chunks) if thinner else chunks
                if self._address is not None:
                    chunks = self._address(Flow(task, chunks.__iter__), partition).chunks()
                for chunk in batched(chunks, limits):
                    _add(chunk, router, Tag(role, partition), writer, task, limits)
                    router.advance(chunk.length)
            task.map_output = router.noted(store.commit(*name, writer))
        if thinner:
            is_pruned, is_odd = thinner.has_dropped_rows, thinner.has_met_odd_rows
            is_counted = is_pruned and isinstance(thinner, Counter)
            task.map_output = replace(
                task.map_output, is_pruned=is_pruned, is_counted=is_counted, needs_whole_groups=is_odd
            )
        elif task.has_pruned_rows and not is_everything(self._spec.needs):
            task.map_output = replace(task.map_output, is_pruned=True)
        task.metrics.shuffle_write_rows += writer.rows_added
        task.metrics.shuffle_write_bytes += writer.bytes_held + writer.bytes_written
        return ()

    def _thinner(self, task: TaskState) -> Thinner | Counter | None:
        if not (isinstance(self._spec.reader, Group) and task.as_columns):
            return None
        rankings, counts = rankings_in(self._spec.needs), counts_in(self._spec.needs)
        # Jobs that run at once may want both.
        if bool(rankings) == bool(counts):
            return None
        return Thinner(rankings, task.memory) if rankings else Counter("sum" in counts)

    def _router(self, task: TaskState, partition: int, limits: Limits) -> Router:
        spec, router = self._spec, router_for(self._spec, partition)
        if spec.reported_keys and task.as_columns:
            return SmallSideRouter(router.partitions, router.bits, spec.reported_keys)
        if spec.small_side_id is None or (outputs := task.task.map_outputs.get(spec.small_side_id)) is None:
            return router
        with self._lock:
            if (small := self._small_side) is None or small.outputs is not outputs:
                small = self._small_side = SmallSide(outputs, router.partitions, spec.drops_unmatched)
        return LargeSideRouter(router.partitions, router.bits, small, limits)


def _add(
    chunk: Chunk, router: Router, tag: Tag, writer: BucketWriter, task: TaskState, limits: Limits
) -> None:
    if isinstance(chunk, Column) and task.is_worth_compiling(writer.rows_added + chunk.length):
        bits = router.bits if _is_fine(chunk, router, tag, writer, limits) else 0
        if routed := router.route(chunk, bits):
            writer.add(routed.column, routed.buckets, bits, tag, routed.rows)
            return
    rows = plain_rows(chunk) if chunk.length <= FEW_ROWS and chunk.nbytes <= FEW_BYTES else None
    if rows is not None and router.is_plain and (not isinstance(router, KeyRouter) or has_plain_keys(rows)):
        writer.add_pickles(router.deal(rows, 0), 0, tag)
    else:
        (dealt,) = messages(task, router.deal_in_worker, [Flow(task, lambda: [chunk])])
        writer.add_pickles(dealt, 0, tag)


def _is_fine(chunk: Column, router: Router, tag: Tag, writer: BucketWriter, limits: Limits) -> bool:
    """Whether to split partitions. All of a large output is split, so that its reducers meet one kind."""
    if tag.role is not Role.WHOLE or writer.most_rows >= FINE_OUTPUT_ROWS:
        return True
    fills_pieces = chunk.length >= min(
        FINE_PIECE_ROWS * router.partitions << router.bits, limits.batch_rows // 4
    )
    return fills_pieces and writer.rows_added + chunk.length >= min(FINE_OUTPUT_ROWS, limits.batch_rows)


class ShuffledFlow(SegmentFlow):
    """A reduce partition, which can also be had as one table of pieces."""

    def __init__(
        self,
        task: TaskState,
        fetch_pieces: Callable[[], PieceTable],
        length: int,
        router: Router,
        needs_worker: bool,
    ) -> None:
        super().__init__(task, lambda: [*fetch_pieces().runs()], length, router, needs_worker)
        self.fetch_pieces = fetch_pieces


class ShuffleRead(Operator):
    def __init__(self, line: Line, spec: ShuffleSpec) -> None:
        super().__init__(line)
        self._spec = spec
        self._router = router_for(spec)

    def run(self, task: TaskState, inputs: Sequence[Flow], partition: int) -> Flow:
        shuffle_id, partitions = self._spec.shuffle_id, self._router.partitions
        if (outputs := task.task.map_outputs.get(shuffle_id)) is None:
            raise FetchFailed(shuffle_id, None, None, "a cached block that stood in for it has gone")
        task.counts(self.line)
        summary = task.executor.shuffle_store.summary(shuffle_id, outputs, partitions)
        task.has_pruned_rows |= summary.is_pruned
        rows = summary.rows.item(partition)
        needs_worker = not task.as_columns or (summary.is_mostly_pickled and rows > FEW_ROWS)
        fetch = partial(self._fetch, task, summary, partition)
        flow = ShuffledFlow(task, fetch, rows, self._router, needs_worker)
        flow.is_counted = summary.is_counted
        return flow

    def _fetch(self, task: TaskState, summary: Summary, partition: int) -> PieceTable:
        executor, held_bytes = task.executor, Limits(task.memory).held_bytes
        reader = Reader(executor.shuffle_store, executor.peers.fetch_shuffle, held_bytes, task.spill_path)
        pieces = reader.read(self._spec.shuffle_id, summary, partition)
        task.metrics.shuffle_read_rows += summary.rows.item(partition)
        task.metrics.shuffle_read_bytes += pieces.nbytes
        return pieces
