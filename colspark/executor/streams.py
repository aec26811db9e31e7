"""Small adaptors for streams of chunks."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Iterator

from colspark.columns.column import Chunk, Column
from colspark.core.scope import TaskScope
from colspark.executor.cancel import Cancel

# How far to look for a Column. A few odd rows at the start must not decide how a partition runs.
_PEEK_CHUNKS = 4


class Tap(Iterator[Chunk]):
    """Passes on the chunks that have rows, and stops the task between them once it is cancelled."""

    __slots__ = ("_cancel", "_chunks", "error", "rows")

    def __init__(self, chunks: Iterator[Chunk], cancel: Cancel) -> None:
        self._chunks = chunks
        self._cancel = cancel
        self.rows = 0
        # What the stream raised, if it did.
        self.error: Exception | None = None

    def __next__(self) -> Chunk:
        try:
            for chunk in self._chunks:
                self._cancel.check()
                if chunk.length:
                    self.rows += chunk.length
                    return chunk
        except Exception as error:
            self.error = error
            raise
        raise StopIteration


def peek(chunks: Iterator[Chunk]) -> tuple[Column | None, Iterator[Chunk]]:
    """The first Column near the start, and all the chunks. A later error waits until it is reached."""
    seen: deque[Chunk] = deque()
    try:
        for chunk in itertools.islice(filter(len, chunks), _PEEK_CHUNKS):
            seen.append(chunk)
            if isinstance(chunk, Column):
                return chunk, resume(seen, chunks)
    except Exception as error:
        if not seen:
            raise
        chunks = _failing(error)
    return None, resume(seen, chunks)


def resume(seen: deque[Chunk], rest: Iterator[Chunk]) -> Iterator[Chunk]:
    """Both in turn. Unlike `itertools.chain`, it lets go of each chunk once that is passed on."""
    while seen:
        yield seen.popleft()
    yield from rest


def replay(chunks: Iterator[Chunk], rows: int, scope: TaskScope) -> Iterator[Chunk]:
    """The chunks, with accumulators switched off while the first `rows` rows are computed."""
    while rows > 0:
        was_replaying, scope.is_replaying = scope.is_replaying, True
        try:
            chunk = next(chunks, None)
        finally:
            scope.is_replaying = was_replaying
        if chunk is None:
            return
        rows -= chunk.length
        yield chunk
    yield from chunks


def _failing(error: Exception) -> Iterator[Chunk]:
    yield from ()
    raise error
