"""What a source need not read, as ranges of its values show what the first filters of its stage will do."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import cache

from colspark.columns.ranges import Judge, RowRanges
from colspark.columns.shapes import INT, Struct
from colspark.compiler.python.field_reads import field_reads
from colspark.compiler.python.range_analysis import Kept, RangeAnalysis
from colspark.executor.planner.functions import arguments_of
from colspark.executor.planner.sharing import Sharing
from colspark.plan.steps import ROW_WISE, BoundStep, Kind


def judge_by_filters(steps: Sequence[BoundStep]) -> Judge | None:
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

    @cache
    def unread_later(names: tuple[str, ...]) -> Collection[int]:
        if stop == len(steps) or any(step.kind is not Kind.FILTER for step in steps[:stop]):
            return ()
        if steps[stop].kind not in ROW_WISE:
            return range(len(names)) if steps[stop].kind is Kind.COUNT else ()
        reads = field_reads(arguments_of(steps[stop])[:1], Struct((INT,) * len(names), "row", names))
        return () if reads.is_whole else set(range(len(names))) - reads.fields.keys()

    def judge(rows: RowRanges) -> Collection[int] | None:
        kept = analysis.kept(rows)
        if kept is Kept.SOME or not is_steady():
            return ()
        return None if kept is Kept.NONE else unread_later(tuple(rows.names))

    return judge
