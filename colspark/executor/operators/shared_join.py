"""A join after which rows are changed in place.

In PySpark, a value that meets several partners is one object in all their pairs. Columns hold copies.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from colspark.columns.shapes import Shape
from colspark.core.errors import NotCompiled
from colspark.executor.lines import Line
from colspark.executor.operators.buckets.limits import Limits
from colspark.executor.operators.buckets.segments import Side, load, rows_in, shape_of, weight_of
from colspark.executor.operators.by_key import SegmentFlow, pair_shapes, segments_of
from colspark.executor.operators.flow import DeferredFlow, Flow
from colspark.executor.operators.join import HashJoin
from colspark.keys.normalized import Keys
from colspark.keys.table import KeyTable
from colspark.plan.operations import Join

if TYPE_CHECKING:
    from colspark.executor.state import TaskState


class SharedJoin(HashJoin):
    """Runs in the worker, with the steps after it, if a mutable value may be in several pairs."""

    def __init__(
        self, line: Line, operation: Join, may_change: Callable[[Shape | None], bool], must_compile: bool
    ) -> None:
        """`may_change` says whether the later steps may change rows of a shape, or of none."""
        super().__init__(line, operation)
        self._may_change, self._must_compile = may_change, must_compile

    def run(self, task: TaskState, inputs: Sequence[Flow], partition: int) -> Flow:
        return DeferredFlow(task, partial(self._choose, task, inputs, partition))

    def _choose(self, task: TaskState, inputs: Sequence[Flow], partition: int) -> Flow:
        limits = Limits(task.memory)
        left, right = sides = [segments_of(flow, True, limits) for flow in inputs]
        shares = self._is_repeated(left, right, limits) or self._is_repeated(right, left, limits)
        if shares and self._must_compile:
            raise NotCompiled(
                f"colspark.compile is require, but the steps after {self.line.text} may change a value that "
                "is in several pairs. Change a copy of it, under a new name."
            )
        routers = [flow.router if isinstance(flow, SegmentFlow) else None for flow in inputs]
        held = [
            SegmentFlow(task, side.copy, rows_in(side), router, shares)
            for side, router in zip(sides, routers, strict=True)
        ]
        return super().run(task, held, partition)

    def _is_repeated(self, side: Side, other: Side, limits: Limits) -> bool:
        """Whether a side's values may be changed, and the other may have some key more than once."""
        if not side or not other or not self._may_change(shape_of(side)):
            return False
        pairs = pair_shapes((shape_of(other),))
        if not pairs or not self.takes_keys(pairs[0].items[0]) or weight_of(other) > limits.table_bytes:
            return True
        return not KeyTable(Keys(load(other, pairs[0]).children[0])).is_unique
