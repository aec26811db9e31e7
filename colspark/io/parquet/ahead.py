"""Decoding a task's next chunk on another thread, while its executor has a core to spare.

That is so at the end of most stages, and all along if the rows that matter lie in few partitions.
"""

from __future__ import annotations

import contextlib
from collections import deque
from collections.abc import Callable, Iterator

from colspark.columns.column import Column, LazyColumn
from colspark.core.thread_pool import ThreadPool
from colspark.native import turns


def read_ahead(chunks: Iterator[Column], has_idle_core: Callable[[], bool]) -> Iterator[Column]:
    """The same chunks. It is guessed that the fields which were read of one will be read of the next."""
    wanted: list[int] = []
    chunk = next(chunks, None)
    with ThreadPool(1, "colspark-reader") as helper:
        while chunk is not None:
            if not (wanted and has_idle_core()):
                yield chunk
                wanted, chunk = _read_fields(chunk), next(chunks, None)
                continue
            # A field's pages are read in order.
            _load(_fields(chunk, wanted))
            try:
                following = next(chunks, None)
            except Exception:
                # A `take` may stop before it.
                yield chunk
                raise
            fields = _fields(following, wanted) if following else deque()
            helping = helper.submit(_help, fields)
            yield chunk
            _load(fields)
            turns.note_turn(False)
            helping.result()
            wanted, chunk = _read_fields(chunk), following


def _fields(chunk: Column, numbers: list[int]) -> deque[LazyColumn]:
    return deque(field for i in numbers if isinstance(field := chunk.children[i], LazyColumn))


def _read_fields(chunk: Column) -> list[int]:
    return [i for i, field in enumerate(chunk.children) if isinstance(field, LazyColumn) and field.is_loaded]


def _help(fields: deque[LazyColumn]) -> None:
    _load(fields)
    turns.note_turn(False)


def _load(fields: deque[LazyColumn]) -> None:
    """Both threads take from the same queue. A field that fails does so again, if a step does read it."""
    with contextlib.suppress(Exception):
        while fields:
            fields.popleft().load_ahead()
