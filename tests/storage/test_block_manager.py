import errno

import numpy as np
import pytest

from colspark.columns.buffers import Pool
from colspark.columns.column import Column
from colspark.columns.reshape import compact
from colspark.columns.shapes import INT
from colspark.core.errors import DiskFull
from colspark.core.metrics import TaskMetrics
from colspark.core.storage_level import StorageLevel
from colspark.storage import block_manager
from colspark.storage.block_manager import BlockManager
from colspark.storage.scratch import Scratch

MEMORY, BOTH, DISK = StorageLevel.MEMORY_ONLY, StorageLevel.MEMORY_AND_DISK, StorageLevel.DISK_ONLY


class Cache:
    """Room for three chunks of 100 rows."""

    def __init__(self, folder):
        self.scratch = Scratch(str(folder))
        self.blocks = BlockManager("e", 2400, self.scratch)
        self.updates = []

    def put(self, block, level, chunks=1):
        columns = (Column(INT, 100, (np.arange(100),)) for _ in range(chunks))
        return sum(map(len, self.blocks.write(block, level, columns, True, TaskMetrics(), self.updates)))

    def get(self, block):
        chunks = self.blocks.read(block, TaskMetrics(), self.updates)
        return None if chunks is None else sum(map(len, chunks))

    def places(self):
        latest = {(status.node_id, status.partition): status for status in self.updates}
        return {block: "memory" if s.in_memory else "disk" for block, s in latest.items() if s.is_stored}

    def files(self):
        return list(self.scratch.path.glob("blocks/*"))


@pytest.fixture
def cache(tmp_path):
    cache = Cache(tmp_path)
    yield cache
    cache.scratch.close()


def test_least_recently_used_goes_to_disk_or_is_dropped(cache):
    cache.put((1, 0), MEMORY)
    cache.put((2, 0), BOTH)
    cache.put((3, 0), MEMORY)
    cache.get((1, 0))
    cache.put((4, 0), MEMORY, chunks=2)
    assert cache.places() == {(1, 0): "memory", (2, 0): "disk", (4, 0): "memory"}
    assert (cache.get((2, 0)), cache.get((3, 0)), cache.blocks.memory_used) == (100, None, 2400)


def test_an_rdd_does_not_evict_itself(cache):
    assert [cache.put((1, partition), MEMORY) for partition in range(5)] == [100] * 5
    assert list(cache.places()) == [(1, 0), (1, 1), (1, 2)]


@pytest.mark.parametrize(
    ("level", "places"), [(MEMORY, {}), (BOTH, {(1, 0): "disk"}), (DISK, {(1, 0): "disk"})]
)
def test_block_larger_than_memory_still_gives_all_its_rows(cache, level, places):
    assert cache.put((1, 0), level, chunks=10) == 1000
    assert (cache.places(), cache.blocks.memory_used) == (places, 0)


def test_cached_view_does_not_keep_its_buffer_alive(cache):
    large = np.arange(10**5)
    view = Column(INT, 10, (large[:10],))
    [kept] = cache.blocks.write((1, 0), MEMORY, iter([view]), True, TaskMetrics(), [])
    assert not np.shares_memory(kept.buffers[0], large)


@pytest.mark.parametrize(("rows", "is_copied"), [(2**16, False), (2**16 - 100, False), (2**15, True)])
def test_a_buffer_is_copied_only_if_much_of_it_is_spare(rows, is_copied):
    buffer = Pool(0).lend(2**16, np.dtype(np.int64))
    kept = compact(Column(INT, rows, (buffer[:rows],)))
    assert np.shares_memory(kept.buffers[0], buffer) != is_copied


@pytest.mark.parametrize("level", [MEMORY, DISK])
def test_failed_computation_leaves_nothing(cache, level):
    failing = (Column(INT, 1, (np.array([1 // x]),)) for x in (1, 0))
    with pytest.raises(ZeroDivisionError):
        cache.blocks.write((1, 0), level, failing, True, TaskMetrics(), [])
    assert (cache.get((1, 0)), cache.blocks.memory_used, cache.files()) == (None, 0, [])


def test_removal_frees_memory_and_files(cache):
    for partition in range(5):
        cache.put((1, partition), BOTH)
    assert len(cache.files()) == 2
    cache.blocks.remove(1)
    assert (cache.blocks.memory_used, cache.files()) == (0, [])


def test_full_disk_is_explained_and_loses_no_block(cache, monkeypatch, tmp_path):
    def no_room(file, chunks):
        raise OSError(errno.ENOSPC, "No space left on device")

    cache.put((1, 0), BOTH, chunks=3)
    monkeypatch.setattr(block_manager, "write_chunks", no_room)
    with pytest.raises(DiskFull, match=f"{tmp_path}.*spark.local.dir"):
        cache.put((2, 0), MEMORY)
    assert (cache.get((1, 0)), cache.blocks.memory_used, cache.files()) == (300, 2400, [])
