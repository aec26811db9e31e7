"""Operators that pass chunks on as they come."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from colspark.columns.column import Chunk, Column
from colspark.columns.ranges import Judge
from colspark.columns.reshape import unify_all
from colspark.executor.lines import Line
from colspark.executor.operators.flow import Flow
from colspark.executor.operators.interface import Operator, Shapes
from colspark.executor.state import TaskState
from colspark.plan.needs import Needs
from colspark.plan.operations import Source, Split

# How many partitions of an input, and chunks of them, are searched for rows that have a shape.
_SPLITS_TRIED = 64
_CHUNKS_TRIED = 4


class Scan(Operator):
    """Reads a source. A table's columns are lazy, so it reads only those that an operator then asks for."""

    def __init__(self, line: Line, source: Source) -> None:
        super().__init__(line)
        self._splits, self._needs = source.splits, source.needs

    def line_for(self, shapes: Shapes) -> Line:
        """This reads the first chunks."""
        shape = getattr(self._splits[0], "declared_shape", None) if self._splits else None
        return replace(self.line, shape=shape or next((c.shape for c in self.first_columns()), None))

    def first_columns(self) -> Iterator[Column]:
        chunks = (chunk for split in self._splits[:_SPLITS_TRIED] for chunk in split.read())
        return (chunk for chunk in itertools.islice(chunks, _CHUNKS_TRIED) if isinstance(chunk, Column))

    def run(self, task: TaskState, inputs: Sequence[Flow], partition: int) -> Flow:
        split = self._splits[partition]
        task.counts(self.line)
        return ScanFlow(task, split, self._needs)

    def skipping_text(self, judge: Judge) -> str | None:
        """What `explain` says of the row groups that are skipped, if any are."""
        splits: list[Any] = [split for split in self._splits if hasattr(split, "groups_kept")]
        total = sum(split.group_count for split in splits)
        skipped = total - sum(split.groups_kept(judge) for split in splits)
        return (
            f"skips {skipped:,} of {total:,} row groups, in which the filter keeps no row"
            if skipped
            else None
        )


class ScanFlow(Flow):
    def __init__(self, task: TaskState, split: Split, needs: Needs) -> None:
        super().__init__(task, lambda: task.pruned(_read(split, task), needs), getattr(split, "length", None))
        self._split: Any = split
        self._needs = needs

    def skipping(self, analysis: Callable[[], Judge | None]) -> Flow:
        """Without the row groups that the analysis rules out, if the source has such."""
        if not hasattr(self._split, "groups_kept") or (judge := analysis()) is None:
            return self
        task = self.task
        return Flow(task, lambda: task.pruned(_read_some(self._split, task, judge), self._needs))


def _read_some(split: Any, task: TaskState, judge: Judge) -> Iterator[Chunk]:
    for chunk in split.read(judge):
        task.metrics.input_rows += chunk.length
        task.metrics.input_bytes += split.input_bytes * chunk.length // split.length
        yield chunk


def _read(split: Split, task: TaskState) -> Iterator[Chunk]:
    task.metrics.input_bytes += getattr(split, "input_bytes", 0)
    for chunk in split.read():
        task.metrics.input_rows += chunk.length
        yield chunk


class Chain(Operator):
    """The rows of each input in turn."""

    def line_for(self, shapes: Shapes) -> Line:
        known = [shape for shape in shapes if shape]
        return replace(self.line, shape=unify_all(known) if known and len(known) == len(shapes) else None)

    def run(self, task: TaskState, inputs: Sequence[Flow], partition: int) -> Flow:
        task.counts(self.line)
        if len(inputs) == 1:
            return inputs[0]
        lengths = [flow.length for flow in inputs if flow.length is not None]
        length = sum(lengths) if len(lengths) == len(inputs) else None
        return Flow(task, lambda: itertools.chain.from_iterable(flow.chunks() for flow in inputs), length)
