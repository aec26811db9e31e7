"""A line of a plan: what an operator does, as `explain`, the page and the event log show it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from colspark.columns.shapes import Shape
from colspark.core.metrics import OperatorMetrics, TaskMetrics, add_counts
from colspark.plan.steps import BoundStep, Kind

# What an aggregator's row counts are filed under, as it is no node's step.
_AGGREGATOR_STEP = (-1, 0)

FUSED, MERGING = "compiled and fused", "compiled, merging by key"
# Replaces those two for a task whose kernel never ran, as its rows were too few or fit no column.
_NOT_RUN = "compiles, but ran in Python"


class PlannedStep(NamedTuple):
    step: BoundStep
    # The user's function and where it is.
    function: str | None
    # Why it is interpreted.
    reason: str | None = None


@dataclass(frozen=True, eq=False)
class Line:
    # Its node's id and its first step's index.
    position: tuple[int, int]
    title: str
    # The shape of the operator's output, if that is known in advance.
    shape: Shape | None = None
    steps: Sequence[PlannedStep] = ()

    @cached_property
    def text(self) -> str:
        return self.title if self.shape is None else f"{self.title} -> {self.shape.describe()}"

    def report(self, counts: OperatorMetrics, metrics: TaskMetrics) -> None:
        """Add to a task's metrics what the operator has counted."""
        how, _, rest = counts.text.partition(": ")
        if how in (FUSED, MERGING) and counts.rows_interpreted and not counts.rows_compiled:
            counts.text = f"{_NOT_RUN}: {rest}"
        metrics.plan.append(counts)
        add_counts(metrics, counts)
        # Rows that stay in the worker are counted only as they enter the next operator.
        metrics.produced_rows = max(metrics.produced_rows, counts.rows_interpreted)
        for step, function, reason in self.steps:
            key = _AGGREGATOR_STEP if step.kind is Kind.COMBINE else (step.node_id, step.index)
            entry = metrics.step(*key, step.name)
            entry.function, entry.reason = function, reason or entry.reason
            add_counts(entry, counts)


def line_of_steps(steps: Sequence[PlannedStep], shape: Shape | None, how: str = FUSED) -> Line:
    """`how` describes the steps that compile."""
    texts = []
    for reason, run in groupby(steps, lambda planned: planned.reason):
        first = (planned := list(run))[0]
        names = _names(step.name for step, _, _ in planned)
        if reason is None:
            texts.append(f"{how}: {names}")
            continue
        subject = f"{names} at {first.step.place}" if len(planned) == 1 and first.step.place else names
        # A reason names the function that holds the construct, which may be one that this one calls.
        if len(planned) == 1 and first.function and first.function.rpartition(":")[0] not in reason:
            subject += f", {first.function}"
        texts.append(f"{subject}: not compiled: {reason}")
    return Line((steps[0].step.node_id, steps[0].step.index), "\n".join(texts), shape, steps)


def _names(names: Iterable[str]) -> str:
    runs = ((name, sum(1 for _ in repeats)) for name, repeats in groupby(names))
    return ", ".join(name if count == 1 else f"{name} ({count} times)" for name, count in runs)
