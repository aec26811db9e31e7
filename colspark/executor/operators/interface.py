"""The interface of operators."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from colspark.columns.shapes import Shape
from colspark.executor.lines import Line
from colspark.executor.operators.flow import Flow

if TYPE_CHECKING:
    from colspark.executor.state import TaskState

# Those of an operator's inputs, where they are known.
Shapes = tuple[Shape | None, ...]


class Operator:
    """All the tasks of a stage share it, so it keeps nothing of theirs."""

    def __init__(self, line: Line) -> None:
        self.line = line

    def line_for(self, shapes: Shapes) -> Line:
        """What it does with such inputs. One that runs steps was planned for their shape already."""
        return self.line

    def run(self, task: TaskState, inputs: Sequence[Flow], partition: int) -> Flow:
        """Its rows, which are computed only as they are read.

        Behind a union, a coalesce or a cartesian, `partition` is not the task's own.
        """
        raise NotImplementedError
