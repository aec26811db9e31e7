"""The reduce side: chooses, for each partition and each unit of it, between native code and Python."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from colspark.columns.column import Chunk, Column
from colspark.columns.decode import row_reader
from colspark.columns.pairs import as_pairs
from colspark.columns.pickling import pickle_rows
from colspark.columns.shapes import Struct
from colspark.executor.flow import Flow
from colspark.executor.wide import combine, heavy, interpreted, native
from colspark.executor.wide.limits import FEW_BYTES, FEW_ROWS, Limits
from colspark.executor.wide.plain import is_plain
from colspark.executor.wide.routers import RangeRouter, Router, router_for
from colspark.executor.wide.segments import (
    Side,
    batched,
    chunks_of,
    columns_of,
    fetch,
    hold,
    rows_in,
    summary_of,
    unpickled,
    weight_of,
)
from colspark.executor.wide.units import Splitter, Unit, total_weight
from colspark.keys.kinds import for_ordering, is_comparable, is_hashable
from colspark.plan.operations import Combine, Concatenate, Group, Join, Operation, Sort
from colspark.plan.partitioners import RangePartitioner
from colspark.plan.stage import ShuffleSpec
from colspark.shuffle.tags import Role, Tag

if TYPE_CHECKING:
    from colspark.executor.state import TaskState

# The keys sampled for each range when a sort splits a unit again.
KEYS_PER_RANGE = 16

Input = Flow | ShuffleSpec


def evaluate(operation: Operation, inputs: Sequence[Input], task: TaskState, partition: int) -> Flow:
    """A partition of a wide operation. An input is a shuffle, or a flow that is partitioned already."""
    reducer = _Reducer(inputs, task, partition)
    if reducer.length == 0 and not any(isinstance(entry, Flow) for entry in inputs):
        return Flow(task, tuple, 0)
    if isinstance(operation, Concatenate):
        return Flow(task, reducer.concatenated, reducer.length)
    if isinstance(operation, Combine):
        return reducer.combined(operation)
    assert isinstance(operation, Group | Join | Sort)
    if reducer.needs_worker:
        flow = reducer.interpreted(operation, [reducer.flow_of(entry) for entry in inputs])
    else:
        flow = Flow(task, partial(reducer.by_units, operation))
    flow.length = reducer.length if isinstance(operation, Sort) else None
    return flow


class _Reducer:
    def __init__(self, inputs: Sequence[Input], task: TaskState, partition: int) -> None:
        self._inputs = inputs
        self._task = task
        self._partition = partition
        self._limits = Limits(task.memory_share)
        self._shuffles = [entry for entry in inputs if isinstance(entry, ShuffleSpec)]
        summaries = [summary_of(spec, task) for spec in self._shuffles]
        lengths = [summary.rows.item(partition) for summary in summaries]
        lengths += [entry.length for entry in inputs if isinstance(entry, Flow) and entry.length is not None]
        self.length = sum(lengths) if len(lengths) == len(inputs) else None
        # Known before any row is read, so that later steps can take the worker's rows live.
        self.needs_worker = task.compile_mode == "never" or any(
            summary.is_mostly_pickled and summary.rows[partition] > FEW_ROWS for summary in summaries
        )

    def flow_of(self, entry: Input) -> Flow:
        if isinstance(entry, Flow):
            return entry
        return Flow(self._task, lambda: chunks_of(self._fetch(entry), self._limits))

    def concatenated(self) -> Iterator[Chunk]:
        for entry in self._inputs:
            if isinstance(entry, Flow):
                yield from entry.chunks()
                continue
            side = self._fetch(entry)
            if not self.needs_worker:
                side = unpickled(side, are_pairs=False) or side
            yield from batched(chunks_of(side, self._limits), self._limits)

    def combined(self, operation: Combine) -> Flow:
        (entry,), task, limits = self._inputs, self._task, self._limits
        aggregator = operation.aggregator
        if isinstance(entry, Flow) or entry.aggregator is None:
            flow = self.flow_of(entry)
            if task.compile_mode == "never" or (flow.starts_in_worker and task.compile_mode != "require"):
                function = partial(
                    interpreted.combine, aggregator, limits.budget(task), [(Tag(Role.RAW), None)]
                )
                return Flow.of_rows(task, function, [flow])
            return Flow(task, partial(combine.of_flow, aggregator, flow, task, limits))
        return Flow(
            task, lambda: combine.of_side(aggregator, self._fetch(entry), self._router(), task, limits)
        )

    def interpreted(self, operation: Group | Join | Sort, flows: Sequence[Flow], here: bool = False) -> Flow:
        function = partial(interpreted.run, operation, self._limits.budget(self._task))
        return Flow.of_rows(self._task, function, flows, here)

    def by_units(self, operation: Group | Join | Sort) -> Iterator[Chunk]:
        task, limits = self._task, self._limits
        raw = [
            self._fetch(e) if isinstance(e, ShuffleSpec) else self._hold(e, operation) for e in self._inputs
        ]
        rows = sum(map(rows_in, raw))
        if not rows:
            return
        whole = [side for side in map(unpickled, raw) if side is not None]
        if len(whole) < len(raw):
            yield from self._in_python(operation, raw, here=False)
            return
        del raw
        columns = [[segment for segment in side if segment.shape is not None] for side in whole]
        # A unit with an odd row is interpreted, which pays only if most units have none.
        odd_rows = rows - sum(map(rows_in, columns))
        shapes = native.pair_shapes(columns)
        if not (
            shapes
            and (is_hashable if isinstance(operation, Sort) else is_comparable)(shapes[0].items[0])
            and 2 * odd_rows * limits.unit_weight <= total_weight(whole)
            and task.should_compile(rows)
        ):
            yield from self._in_python(operation, whole, here=_are_few_and_plain(whole))
            return
        splitter = Splitter(task, limits, streams_rows=isinstance(operation, Join))
        if isinstance(operation, Join):
            splitter.need = lambda unit: weight_of(unit[native.built_side(unit, limits)])
        elif isinstance(operation, Sort):
            splitter.router_for = partial(self._by_range, operation)
        else:
            splitter.router_for = partial(heavy.router_unless_heavy, limits)
        for unit, all_equal in splitter.units(whole, self._router()):
            chunks = self._natively(operation, unit, shapes, all_equal)
            if chunks is None:
                yield from self._in_python(operation, unit, here=_are_few_and_plain(unit))
            else:
                task.metrics.rows_compiled += sum(map(rows_in, unit))
                yield from chunks

    def _natively(
        self, operation: Group | Join | Sort, unit: Unit, shapes: list[Struct], all_equal: bool
    ) -> Iterator[Chunk] | None:
        limits = self._limits
        if any(segment.shape is None for side in unit for segment in side):
            return None
        if isinstance(operation, Group):
            return self._groups(unit, shapes)
        if isinstance(operation, Join):
            can_join = native.can_join(unit, shapes, limits)
            return iter(native.HashJoin(operation, unit, shapes, limits)) if can_join else None
        if all_equal:
            columns = columns_of(unit[0], shapes[0], limits)
            return (column.children[1] for column in columns) if operation.values_only else columns
        if total_weight(unit) > limits.largest_group_bytes:
            return None
        return native.sort(operation, unit[0], shapes[0], limits)

    def _groups(self, unit: Unit, shapes: list[Struct]) -> Iterator[Chunk]:
        rest = yield from heavy.peel(unit, shapes, self._task, self._limits)
        for part, _ in Splitter(self._task, self._limits).units(rest, None):
            if total_weight(part) <= self._limits.largest_group_bytes:
                yield from native.group(part, shapes, self._limits)
            else:
                # Many keys that share one hash, as NaNs do.
                yield from self._in_python(Group(), part, here=False)

    def _in_python(self, operation: Group | Join | Sort, unit: Unit, here: bool) -> Iterator[Chunk]:
        self._task.metrics.rows_interpreted += sum(map(rows_in, unit))
        flows = [Flow(self._task, partial(chunks_of, side, self._limits)) for side in unit]
        return self.interpreted(operation, flows, here).chunks()

    def _by_range(self, operation: Sort, unit: Unit, bits: int, depth: int) -> Router | None:
        """A router with bounds from the unit's own keys, which sets apart the keys equal to each."""
        stride = max(1, rows_in(unit[0]) // (KEYS_PER_RANGE << bits))
        sample: list[Any] = []
        passed = 0
        for chunk in chunks_of(unit[0], self._limits):
            keys = for_ordering(chunk.children[0]) if isinstance(chunk, Column) else None
            if keys is None:
                return None
            sample += map(row_reader(keys), range(-passed % stride, keys.length, stride))
            passed += keys.length
        bounds = list(dict.fromkeys(RangePartitioner.even_bounds([(len(sample), sample)], 1 << bits)))
        return RangeRouter(1, bits + 1, pickle_rows(bounds), operation.ascending, equal_apart=True)

    def _router(self) -> Router | None:
        """What split the shuffles' partitions into buckets."""
        routers = [router_for(spec) for spec in self._shuffles]
        return max(routers, key=lambda router: router.bits, default=None)

    def _fetch(self, spec: ShuffleSpec) -> Side:
        return fetch(spec, self._partition, self._task, self._limits)

    def _hold(self, flow: Flow, operation: Operation) -> Side:
        allow_longer = len(self._inputs) > 1

        def tidied(chunk: Chunk) -> tuple[Tag, Chunk]:
            pairs = as_pairs(chunk, allow_longer) if isinstance(chunk, Column) else None
            return Tag(), chunk if pairs is None else pairs

        return hold(self._task, map(tidied, flow.chunks()), self._limits)


def _are_few_and_plain(unit: Unit) -> bool:
    """Whether rows, of which the pickled ones are known to be plain, may be interpreted on this thread."""
    segments = [segment for side in unit for segment in side]
    return (
        rows_in(segments) <= FEW_ROWS
        and sum(segment.nbytes for segment in segments) <= FEW_BYTES
        and all(is_plain(shape) for shape in {segment.shape for segment in segments} if shape is not None)
    )
