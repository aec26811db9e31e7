"""The text of `RDD.explain`: the planner's, with what each stage did when it last ran."""

from __future__ import annotations

from typing import Any

from colspark.columns.shapes import Shape
from colspark.core.metrics import OperatorMetrics
from colspark.core.settings import Settings
from colspark.executor.planner.printing import Printer
from colspark.plan.lineage import Node
from colspark.plan.operations import Narrow
from colspark.ui.monitor import Monitor


class Explanation(str):
    """A string that a prompt or a notebook shows as it would be printed."""

    def __repr__(self) -> str:
        return str(self)

    def _repr_pretty_(self, printer: Any, is_cycle: bool) -> None:
        printer.text(str(self))


def explanation(root: Node, settings: Settings, monitor: Monitor) -> str:
    def last_run(end: Node, shuffle_id: int | None) -> list[str]:
        step_id = end.operation.steps[-1].id if isinstance(end.operation, Narrow) else None
        return [line for entry in monitor.last_plan(end.id, step_id, shuffle_id) for line in _lines(entry)]

    return Explanation(Printer(root, settings).text(last_run))


def _lines(entry: OperatorMetrics) -> list[str]:
    counts = {
        "compiled": entry.rows_compiled,
        "stepped aside": entry.rows_stepped_aside,
        "interpreted": entry.rows_interpreted,
    }
    note = ", ".join(f"{rows:,} {how}" for how, rows in counts.items() if rows)
    return (f"{entry.text}  [rows: {note}]" if note else entry.text).splitlines()


def row_shape(root: Node) -> Shape | None:
    """The shape of the node's rows, if the compiler can tell it without running them."""
    return Printer(root, Settings({"colspark.compile": "always"})).shape
