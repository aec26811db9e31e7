"""Which rows of a source need not be read, as the first filters of their stage would drop them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

from colspark.columns.ranges import RowRanges
from colspark.compiler.python.range_analysis import RangeAnalysis
from colspark.executor.operators.scan import MayKeep
from colspark.executor.planner.functions import arguments_of
from colspark.executor.planner.sharing import Sharing
from colspark.plan.steps import BoundStep, Kind


def leading_filters(steps: Sequence[BoundStep]) -> MayKeep | None:
    """None unless the steps start with a filter, or with maps and then a filter."""
    stop = 0
    for number, step in enumerate(steps):
        if step.kind not in (Kind.MAP, Kind.FILTER):
            break
        stop = number + 1 if step.kind is Kind.FILTER else stop
    if not stop:
        return None
    analysis = RangeAnalysis([(step.kind is Kind.FILTER, arguments_of(step)[0]) for step in steps[:stop]])

    @cache
    def is_steady() -> bool:
        """Whether no step may change what the filters compare with."""
        return Sharing(steps).may_run_apart(range(stop), range(len(steps)))

    def may_keep(rows: RowRanges) -> bool:
        return analysis.may_keep(rows) or not is_steady()

    return may_keep
