"""What grouping, joining and sorting share: each runs natively on the units of rows that allow it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from colspark.columns.column import Chunk, Column
from colspark.columns.pairs import as_pairs
from colspark.columns.reshape import unify_all
from colspark.columns.shapes import NONE, Shape, Struct
from colspark.executor.lines import Line
from colspark.executor.operators.buckets.limits import FEW_BYTES, FEW_ROWS, Limits
from colspark.executor.operators.buckets.routers import Router
from colspark.executor.operators.buckets.segments import (
    Side,
    batched,
    chunks_of,
    hold,
    rows_in,
    shape_of,
    unpickled,
)
from colspark.executor.operators.buckets.spill import ObjectBudget
from colspark.executor.operators.buckets.units import Unit, UnitCutter, total_weight
from colspark.executor.operators.flow import Flow, computed
from colspark.executor.operators.interface import Operator, Shapes
from colspark.keys.kinds import is_comparable
from colspark.shuffle.tags import Tag

if TYPE_CHECKING:
    from colspark.executor.state import TaskState


class SegmentFlow(Flow):
    """Rows that lie in memory or in files, where they can be measured and read a part at a time."""

    # Whether its values are the counts and totals of a group's.
    is_counted = False

    def __init__(
        self,
        task: TaskState,
        fetch: Callable[[], Side],
        length: int,
        router: Router | None,
        needs_worker: bool,
    ) -> None:
        """`router` is what put them in buckets. `needs_worker` is known before any row is read."""
        super().__init__(task, tuple, length)
        self.fetch, self.router, self.needs_worker = fetch, router, needs_worker

    def _chunks(self) -> Iterable[Chunk]:
        side, limits = self.fetch(), Limits(self.task.memory)
        if not self.needs_worker:
            side = unpickled(side, are_pairs=False) or side
        return batched(chunks_of(side, limits), limits)


class ByKey(Operator):
    # Whether native code takes keys of a shape.
    takes_keys = staticmethod(is_comparable)

    def __init__(self, line: Line) -> None:
        super().__init__(line)
        self._lines: dict[Shapes, Line] = {}

    def interpreted(self, budget: ObjectBudget) -> Callable[..., Iterable[Any]]:
        """The operator as a function of its inputs' rows, which pickles. Native code must give the same."""
        raise NotImplementedError

    def shape_of(self, key: Shape, values: list[Shape]) -> Shape:
        """That of its rows."""
        raise NotImplementedError

    def cutter(self, task: TaskState, limits: Limits) -> UnitCutter:
        raise NotImplementedError

    def natively(
        self, cutter: UnitCutter, unit: Unit, shapes: list[Struct], all_equal: bool
    ) -> Iterable[Chunk] | None:
        """The rows of a unit that is all columns, or None if only Python can say what they are."""
        raise NotImplementedError

    def with_odd_rows(self, cutter: UnitCutter, unit: Unit, shapes: list[Struct]) -> Iterable[Chunk] | None:
        """The same for a unit with some rows that the shapes do not hold."""
        return None

    def line_for(self, shapes: Shapes) -> Line:
        if shapes not in self._lines:
            line = self.line
            if pairs := pair_shapes(shapes):
                key = pairs[0].items[0]
                why = "" if self.takes_keys(key) else f": in Python, as its keys are {key.describe()}"
                line = replace(
                    line, title=line.title + why, shape=self.shape_of(key, [p.items[1] for p in pairs])
                )
            self._lines[shapes] = line
        return self._lines[shapes]

    def run(self, task: TaskState, inputs: Sequence[Flow], partition: int) -> Flow:
        shuffles = [flow for flow in inputs if isinstance(flow, SegmentFlow)]
        if len(shuffles) == len(inputs) and not any(flow.length for flow in shuffles):
            return Flow(task, tuple, 0)
        if task.as_columns and not any(flow.needs_worker for flow in shuffles):
            return Flow(task, partial(self._by_units, task, inputs))
        # As this is known before any row is read, later steps can take the worker's rows live.
        task.counts(self.line).rows_interpreted += sum(flow.length or 0 for flow in inputs)
        return computed(task, self.interpreted(object_budget(task)), inputs)

    def in_python(self, task: TaskState, unit: Unit, may_be_here: bool) -> Iterator[Chunk]:
        """The rows of a unit. If it `may_be_here`, its pickled rows are known to be plain."""
        segments, limits = [segment for side in unit for segment in side], Limits(task.memory)
        here = (
            may_be_here
            and rows_in(segments) <= FEW_ROWS
            and sum(segment.nbytes for segment in segments) <= FEW_BYTES
            and all(shape.is_plain for shape in {segment.shape for segment in segments} if shape is not None)
        )
        flows = [Flow(task, partial(chunks_of, side, limits)) for side in unit]
        return computed(task, self.interpreted(object_budget(task)), flows, here).chunks()

    def _by_units(self, task: TaskState, inputs: Sequence[Flow]) -> Iterator[Chunk]:
        limits = Limits(task.memory)
        raw = [segments_of(flow, len(inputs) > 1, limits) for flow in inputs]
        rows = sum(map(rows_in, raw))
        whole = [side for side in map(unpickled, raw) if side is not None]
        if len(whole) < len(raw):
            task.counts(self.line).rows_interpreted += rows
            yield from self.in_python(task, raw, may_be_here=False)
            return
        del raw
        columns = [[segment for segment in side if segment.shape is not None] for side in whole]
        found = tuple(shape_of(side) if side else _NO_ROWS for side in columns)
        counts, shapes = task.counts(self.line_for(found)), pair_shapes(found)
        # A unit with an odd row is interpreted, which pays only if most units have none, or memory is short.
        odd_rows = rows - sum(map(rows_in, columns))
        if not (
            shapes
            and self.takes_keys(shapes[0].items[0])
            and min(2 * odd_rows * limits.unit_weight, limits.largest_group_bytes) <= total_weight(whole)
            and task.is_worth_compiling(rows)
        ):
            counts.rows_interpreted += rows
            yield from self.in_python(task, whole, may_be_here=True)
            return
        routers = [flow.router for flow in inputs if isinstance(flow, SegmentFlow) and flow.router]
        cutter = self.cutter(task, limits)
        for unit, all_equal in cutter.units(
            whole, max(routers, key=lambda router: router.bits, default=None)
        ):
            is_odd = odd_rows and any(segment.shape is None for side in unit for segment in side)
            chunks = (
                self.with_odd_rows(cutter, unit, shapes)
                if is_odd
                else self.natively(cutter, unit, shapes, all_equal)
            )
            if chunks is None:
                counts.rows_interpreted += sum(map(rows_in, unit))
                chunks = self.in_python(task, unit, may_be_here=True)
            else:
                counts.rows_compiled += sum(map(rows_in, unit))
            yield from chunks


# Stands for the shape of a side that has no rows, and so gives way to the others' keys.
_NO_ROWS = Struct(())


def pair_shapes(shapes: Shapes) -> list[Struct] | None:
    """For each side a (key, value) shape that holds its rows, with one key shape for all, if there is one."""
    found = [
        shape.items if isinstance(shape, Struct) and shape.kind == "tuple" else ()
        for shape in shapes
        if shape is not _NO_ROWS
    ]
    if not found or any(len(items) != 2 for items in found):
        return None
    key = unify_all(items[0] for items in found)
    if key is None:
        return None
    return [Struct((key, s.children[1] if s and s is not _NO_ROWS else NONE)) for s in shapes]


def object_budget(task: TaskState) -> ObjectBudget:
    return Limits(task.memory).for_objects(task.executor.shuffle_store.folder)


def segments_of(flow: Flow, allow_longer: bool, limits: Limits) -> Side:
    if isinstance(flow, SegmentFlow) and flow.router:
        return flow.fetch()

    def tidied(chunk: Chunk) -> tuple[Tag, Chunk]:
        pairs = as_pairs(chunk, allow_longer) if isinstance(chunk, Column) else None
        return Tag(), chunk if pairs is None else pairs

    return hold(flow.task, map(tidied, flow.chunks()), limits)
