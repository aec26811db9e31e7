"""A task's own copy of a stream of chunks."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from colspark.columns.column import Chunk
from colspark.storage.chunk_file import read_chunks, write_chunks


class Spool:
    """Reads the chunks at once. They stay in memory if they fit in `most_bytes`, and else go to a file."""

    def __init__(self, chunks: Iterable[Chunk], most_bytes: int, new_path: Callable[[], Path]) -> None:
        self.rows = self.nbytes = 0
        self._held: list[Chunk] = []
        self._path: Path | None = None
        rest = filter(len, chunks)
        for chunk in rest:
            self._held.append(chunk)
            self.rows += chunk.length
            self.nbytes += chunk.nbytes
            if self.nbytes > most_bytes:
                self._path = new_path()
                weakref.finalize(self, self._path.unlink, missing_ok=True)
                with self._path.open("wb") as file:
                    self.rows, self.nbytes = write_chunks(file, itertools.chain(self._held, rest))
                self._held = []
                return

    @property
    def is_on_disk(self) -> bool:
        return self._path is not None

    def chunks(self) -> Iterator[Chunk]:
        if self._path is None:
            yield from self._held
        else:
            with self._path.open("rb") as file:
                yield from read_chunks(file)
