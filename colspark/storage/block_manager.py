"""One executor's cached partitions, in memory and on disk."""

from __future__ import annotations

import contextlib
import io
import itertools
import logging
import threading
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from colspark.columns.buffers import Slabs
from colspark.columns.column import Chunk, Column
from colspark.columns.reshape import compact
from colspark.core.errors import DamagedFile, NewerFormat
from colspark.core.metrics import TaskMetrics
from colspark.core.storage_level import StorageLevel
from colspark.storage.block import BlockId, BlockStatus
from colspark.storage.chunk_file import read_chunks, verify, write_chunks
from colspark.storage.scratch import Scratch

logger = logging.getLogger(__name__)

# How often a task that waits for another to compute a block looks whether it has been cancelled.
_WAIT_SECONDS = 0.1


@dataclass(slots=True, eq=False)
class _Block:
    id: BlockId
    may_use_disk: bool
    rows: int
    nbytes: int
    # One of these two is set.
    chunks: list[Chunk] | None = None
    path: Path | None = None


class BlockManager:
    """Safe to use from many threads. Methods that change a block append its status to `updates`."""

    def __init__(self, executor: str, capacity: int, scratch: Scratch) -> None:
        self._executor = executor
        self._capacity = capacity
        self._scratch = scratch
        self._lock = threading.Condition()
        # By node id, then partition.
        self._blocks: dict[int, dict[int, _Block]] = {}
        # The blocks in memory, least recently used first. One that is being written out is no longer here.
        self._in_memory: OrderedDict[BlockId, _Block] = OrderedDict()
        # The bytes of `_in_memory`, in all and by node; the first includes blocks that are still growing.
        self._used = 0
        self._used_by_node: dict[int, int] = {}
        self._computing: set[BlockId] = set()
        self._file_numbers = itertools.count()

    @property
    def memory_used(self) -> int:
        return self._used

    def rows_of(self, block_id: BlockId) -> int | None:
        """The rows of a block, or None if it is not here."""
        block = self._find(block_id)
        return None if block is None else block.rows

    @contextlib.contextmanager
    def computing(self, block_id: BlockId, check_cancelled: Callable[[], None]) -> Iterator[None]:
        """Admit one task at a time, so that all of them see the same rows, computed once."""
        with self._lock:
            while block_id in self._computing:
                check_cancelled()
                self._lock.wait(_WAIT_SECONDS)
            self._computing.add(block_id)
        try:
            yield
        finally:
            with self._lock:
                self._computing.remove(block_id)
                self._lock.notify_all()

    def read(
        self, block_id: BlockId, metrics: TaskMetrics, updates: list[BlockStatus]
    ) -> Iterator[Chunk] | None:
        """The block's chunks, or None if it is not here. A damaged file counts as not here."""
        with self._lock:
            block = self._find(block_id)
            if block is None:
                return None
            if block_id in self._in_memory:
                self._in_memory.move_to_end(block_id)
            held = block.chunks
        chunks = iter(held) if held is not None else self._read_file(block, updates)
        if chunks is not None:
            metrics.cache_read_rows += block.rows
            metrics.cache_read_bytes += block.nbytes
        return chunks

    def write(
        self,
        block_id: BlockId,
        level: StorageLevel,
        chunks: Iterator[Chunk],
        copy: bool,
        metrics: TaskMetrics,
        updates: list[BlockStatus],
    ) -> Iterator[Chunk]:
        """Keep the chunks where the level and the budget allow, and give them back whether kept or not.

        With `copy`, columns are first freed from any larger buffers that they are views of.
        """
        block = _Block(block_id, level.useDisk, 0, 0)
        held: deque[Chunk] = deque()
        fits, slabs = level.useMemory, Slabs()
        try:
            while fits and (chunk := next(chunks, None)) is not None:
                size = chunk.nbytes
                if fits := self._reserve(size, block, updates):
                    block.rows, block.nbytes = block.rows + chunk.length, block.nbytes + size
                held.append(
                    compact(chunk, slabs.allocate) if fits and copy and isinstance(chunk, Column) else chunk
                )
        except BaseException:
            fits = False
            raise
        finally:
            if not fits:
                with self._lock:
                    self._used -= block.nbytes
        if fits:
            block.chunks = list(held)
            result = iter(block.chunks)
        elif level.useDisk:
            block.path, block.rows, block.nbytes = self._write_file(_drain(held, chunks))
            result = _read_and_close(block.path.open("rb"), is_verified=False)
        else:
            return _drain(held, chunks)
        with self._lock:
            self._blocks.setdefault(block_id[0], {})[block_id[1]] = block
            if fits:
                self._used -= block.nbytes
                self._admit(block)
            updates.append(self._status(block))
        metrics.cache_write_rows += block.rows
        metrics.cache_write_bytes += block.nbytes
        return result

    def export(self, block_id: BlockId) -> bytes | None:
        """The block as the bytes of a chunk file, for a peer."""
        chunks = self.read(block_id, TaskMetrics(), [])
        if chunks is None:
            return None
        file = io.BytesIO()
        write_chunks(file, chunks)
        return file.getvalue()

    def remove(self, node_id: int) -> None:
        with self._lock:
            for block in list(self._blocks.get(node_id, {}).values()):
                self._drop(block)

    def clear(self) -> None:
        for node_id in list(self._blocks):
            self.remove(node_id)

    def _find(self, block_id: BlockId) -> _Block | None:
        return self._blocks.get(block_id[0], {}).get(block_id[1])

    def _status(self, block: _Block) -> BlockStatus:
        if self._find(block.id) is not block:
            return BlockStatus(*block.id, self._executor)
        return BlockStatus(
            *block.id, self._executor, block.path is None, block.path is not None, block.nbytes
        )

    def _admit(self, block: _Block) -> None:
        self._in_memory[block.id] = block
        self._used += block.nbytes
        self._used_by_node[block.id[0]] = self._used_by_node.get(block.id[0], 0) + block.nbytes

    def _expel(self, block: _Block) -> None:
        if self._in_memory.pop(block.id, None) is not None:
            self._used -= block.nbytes
            self._used_by_node[block.id[0]] -= block.nbytes

    def _drop(self, block: _Block) -> None:
        if self._find(block.id) is not block:
            return
        node_id, partition = block.id
        self._expel(block)
        del self._blocks[node_id][partition]
        if not self._blocks[node_id]:
            del self._blocks[node_id]
            self._used_by_node.pop(node_id, None)
        if block.path is not None:
            block.path.unlink(missing_ok=True)

    def _reserve(self, size: int, growing: _Block, updates: list[BlockStatus]) -> bool:
        """Make room by evicting the least recently used blocks of other nodes.

        A node's own blocks stay. Otherwise each pass over an RDD larger than the cache would evict every
        block just before its turn came.
        """
        node_id = growing.id[0]
        while True:
            with self._lock:
                if self._used + size <= self._capacity:
                    self._used += size
                    return True
                evictable = sum(self._used_by_node.values()) - self._used_by_node.get(node_id, 0)
                if self._used - evictable + size > self._capacity:
                    return False
                victim = next(block for block in self._in_memory.values() if block.id[0] != node_id)
                if victim.may_use_disk:
                    self._expel(victim)
                else:
                    self._drop(victim)
            if victim.may_use_disk:
                self._move_to_disk(victim)
            updates.append(self._status(victim))

    def _move_to_disk(self, block: _Block) -> None:
        assert block.chunks is not None
        try:
            path, _, size = self._write_file(block.chunks)
        except BaseException:
            # It may be a local checkpoint, which nothing could compute again.
            with self._lock:
                if self._find(block.id) is block:
                    self._admit(block)
            raise
        with self._lock:
            if self._find(block.id) is block:
                block.path, block.chunks, block.nbytes = path, None, size
            else:
                path.unlink(missing_ok=True)

    def _write_file(self, chunks: Iterable[Chunk]) -> tuple[Path, int, int]:
        with self._scratch.writing():
            path = self._scratch.folder("blocks") / str(next(self._file_numbers))
            try:
                with path.open("wb") as file:
                    return path, *write_chunks(file, chunks)
            except BaseException:
                path.unlink(missing_ok=True)
                raise

    def _read_file(self, block: _Block, updates: list[BlockStatus]) -> Iterator[Chunk] | None:
        """All of it is checked first, since a reader cannot take back the rows that it has passed on."""
        assert block.path is not None
        with contextlib.ExitStack() as on_error:
            try:
                file = on_error.enter_context(block.path.open("rb"))
                verify(file)
            except (FileNotFoundError, DamagedFile, NewerFormat) as error:
                logger.warning("The cache file %s is unusable and will be recomputed: %s", block.path, error)
                with self._lock:
                    self._drop(block)
                    updates.append(self._status(block))
                return None
            on_error.pop_all()
        return _read_and_close(file, is_verified=True)


def _read_and_close(file: IO[bytes], is_verified: bool) -> Iterator[Chunk]:
    with file:
        yield from read_chunks(file, is_verified)


def _drain(held: deque[Chunk], rest: Iterator[Chunk]) -> Iterator[Chunk]:
    while held:
        yield held.popleft()
    yield from rest
