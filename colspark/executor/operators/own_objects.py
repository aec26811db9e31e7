"""Keeps rows that bring code of the user's, which nothing has checked, off the task's own thread."""

from __future__ import annotations

import functools
import io
import itertools
import pickle
from collections.abc import Iterator
from typing import Any

from colspark.columns.column import Chunk, PickledRows
from colspark.columns.shapes import Shape, own_classes
from colspark.compiler.python import harmless
from colspark.executor.operators.flow import Flow, Tail

# What pickles call to make the values of libraries, beside their classes.
_MAKERS = ("copyreg", "numpy._core", "pandas._libs", "colspark.core.row")


class ForWorker(BaseException):
    """It passes through the user's function that is reading the rows, whatever that catches."""


def split(flow: Flow, planned: Shape) -> tuple[Flow, Tail]:
    """The chunks before the first that holds such a row, and the rest."""
    rest: list[Iterator[Chunk]] = []

    def head(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        rest.clear()
        for chunk in chunks:
            if _is_for_worker(chunk, planned):
                rest.append(itertools.chain([chunk], chunks))
                return
            yield chunk

    return flow.through(head), Tail(Flow(flow.task, rest.pop), lambda: not rest, is_live=False)


def refused(planned: Shape, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    """The chunks, until one holds such a row: then it raises `ForWorker`."""
    for chunk in chunks:
        if _is_for_worker(chunk, planned):
            raise ForWorker
        yield chunk


def _is_for_worker(chunk: Chunk, planned: Shape) -> bool:
    """The classes of the planned shape have been checked along with its kernel."""
    if not isinstance(chunk, PickledRows):
        return chunk.shape is not planned and _has_other_classes(chunk.shape, planned)
    try:
        _LibraryUnpickler(io.BytesIO(chunk.data)).load()
    except ForWorker:
        return True
    return False


@functools.lru_cache(maxsize=32)
def _has_other_classes(shape: Shape, planned: Shape) -> bool:
    return not own_classes(shape) <= own_classes(planned)


class _LibraryUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if not (module.startswith(_MAKERS) or harmless.is_listed(module, name)):
            raise ForWorker
        return super().find_class(module, name)
