"""Operators that pass chunks on as they come."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from colspark.columns.column import Chunk, Column
from colspark.columns.reshape import unify_all
from colspark.executor.lines import Line
from colspark.executor.operators.flow import Flow
from colspark.executor.operators.interface import Operator, Shapes
from colspark.executor.state import TaskState
from colspark.plan.operations import Source, Split

# How many partitions of an input, and chunks of them, are searched for rows that have a shape.
_SPLITS_TRIED = 64
_CHUNKS_TRIED = 4


class Scan(Operator):
    """Reads a source. A table's columns are lazy, so it reads only those that an operator then asks for."""

    def __init__(self, line: Line, source: Source) -> None:
        super().__init__(line)
        self._splits = source.splits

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
        return Flow(task, partial(_read, split, task), getattr(split, "length", None))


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
