"""What the sinks that fold their rows into a state have in common."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from colspark.columns.column import Chunk, Column
from colspark.compiler.stage.sinks import Columns
from colspark.runtime.columns import ColumnSink
from colspark.runtime.loop import FEW_ODD_ROWS, SinkState, StepLoop

# Waiting for CPython in the middle of a batch costs as much as passing this many rows through columns.
_ROWS_PER_WAIT = 10_000
# Each odd output that fits no column splits the batch. With more pieces than this, waiting is cheaper.
_MOST_PIECES = 4


class FoldingSink(SinkState):
    def add(self, outputs: Iterable[Any]) -> None:
        """Fold outputs in CPython."""
        raise NotImplementedError

    def needs_order(self) -> bool:
        """Whether, as the state stands, the order of the outputs can change the result."""
        return True


class Folder:
    """Takes chunks through a loop into a folding sink.

    A sink that needs its rows in order waits for CPython at each odd row. Once those keep coming, the steps
    run apart from it, past their odd rows, into columns that are mended afterwards. That costs a little for
    every row, and far less for each odd one.
    """

    def __init__(self, loop: StepLoop, sink: FoldingSink) -> None:
        self._loop, self._sink = loop, sink
        self._may_part = bool(loop.steps.steps)
        self._apart: tuple[ColumnSink, StepLoop] | None = None

    def fold(self, chunk: Chunk) -> None:
        if not (self._may_part and isinstance(chunk, Column) and self._pays_to_part(chunk)):
            self._run(self._loop, chunk)
            return
        loop = self._loop
        steps, no_steps = self._apart = self._apart or (
            ColumnSink(loop),
            StepLoop(loop.steps.none, loop.host),
        )
        for number, part in enumerate(steps.outputs(chunk)):
            self._may_part &= number < _MOST_PIECES
            self._run(no_steps, part)

    def _pays_to_part(self, chunk: Column) -> bool:
        counts = self._loop.counts
        if counts.rows_stepped_aside <= max(FEW_ODD_ROWS, counts.rows_compiled // _ROWS_PER_WAIT):
            return False
        frame = self._loop.frame(chunk, Columns()) if self._sink.needs_order() else None
        return frame is not None and frame.can_run_past and not frame.sink_plan.may_alias

    def _run(self, loop: StepLoop, chunk: Chunk) -> None:
        for outputs in loop.run(chunk, self._sink):
            if outputs is not None:
                with loop.interruptible():
                    self._sink.add(outputs)
