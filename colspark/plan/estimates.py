"""Rough guesses at a node's rows, made before any are computed. They only choose which stage runs first."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from colspark.plan.operations import Combine, Group, Join, Narrow, Operation, Source
from colspark.plan.steps import Kind

# What a filter is taken to keep, and how many keys there are taken to be for each row.
FILTER_SHARE = 0.1
KEY_SHARE = 0.25
# A loop of unions doubles its rows in every round.
_MOST_ROWS = 1e18


class Estimate(NamedTuple):
    # The rows of the sources behind it, and the share of those that is left.
    source_rows: float
    share: float = 1.0

    @property
    def rows(self) -> float:
        return self.source_rows * self.share


def estimate(operation: Operation, inputs: Sequence[Estimate]) -> Estimate:
    if isinstance(operation, Source):
        return Estimate(operation.estimated_rows)
    if isinstance(operation, Join) and operation.how == "inner":
        # Most joins look up one row of a smaller table for each row of a larger.
        return Estimate(max(inputs).source_rows, inputs[0].share * inputs[1].share)
    total = sum([each.source_rows for each in inputs])
    share = sum([each.rows for each in inputs]) / total if total else 1.0
    if isinstance(operation, Narrow):
        share *= FILTER_SHARE ** sum([step.kind is Kind.FILTER for step in operation.steps])
    elif isinstance(operation, Combine | Group):
        share *= KEY_SHARE
    return Estimate(min(total, _MOST_ROWS), share)
