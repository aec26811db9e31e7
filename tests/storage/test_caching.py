"""Caching and temporary files, as a user meets them."""

import resource
import uuid
from operator import add

import pytest

from colspark import StorageLevel
from colspark.core.errors import DiskFull, PythonException

LEVELS = [name for name, value in vars(StorageLevel).items() if isinstance(value, StorageLevel)]


def counted(sc, rows):
    calls = sc.accumulator(0)
    return calls, sc.range(rows, numSlices=2).map(lambda x: calls.add(1) or [x])


def test_every_level_computes_once_and_is_safe_from_mutation(sc):
    for name in LEVELS:
        calls, rdd = counted(sc, 10)
        rdd.persist(getattr(StorageLevel, name))
        assert rdd.map(lambda row: row.append(0) or len(row)).sum() == 20
        rdd.collect()[0].append(0)
        assert rdd.collect() == [[x] for x in range(10)]
        assert calls.value == (30 if name == "NONE" else 10)


@pytest.mark.parametrize(("level", "calls_made"), [("MEMORY_ONLY", 4000), ("MEMORY_AND_DISK", 2000)])
def test_rdd_past_the_budget(make_sc, level, calls_made):
    calls, rdd = counted(make_sc(**{"colspark.memory": "8k"}), 2000)
    rdd.persist(getattr(StorageLevel, level))
    assert rdd.collect() == rdd.collect() == [[x] for x in range(2000)]
    assert calls.value == calls_made


def test_tasks_that_need_one_block_at_once_get_the_same_rows(sc):
    rdd = sc.parallelize([0], 1).map(lambda _: uuid.uuid4().hex).cache()
    assert len(set(sc.union([rdd] * 4).collect())) == 1


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-50], lambda data: data[:-50] + b"?" + data[-49:], None]
)
def test_damaged_cache_file_is_recomputed_through_its_shuffle(make_sc, tmp_path, damage):
    sc = make_sc(**{"spark.local.dir": str(tmp_path)})
    rdd = sc.range(100).map(lambda x: (x % 10, x)).reduceByKey(add, 2).persist(StorageLevel.DISK_ONLY)
    expected = rdd.collect()
    files = list(tmp_path.glob("*/blocks/*"))
    assert len(files) == 2
    for file in files:
        file.write_bytes(damage(file.read_bytes())) if damage else file.unlink()
    assert rdd.collect() == expected


@pytest.mark.parametrize(
    "job", [lambda rdd: rdd.persist(StorageLevel.DISK_ONLY).count(), lambda rdd: rdd.repartition(2).count()]
)
def test_full_disk_names_the_folder_and_cleans_up(make_sc, tmp_path, job):
    sc = make_sc("local[1]", **{"spark.local.dir": str(tmp_path), "colspark.compile": "never"})
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, limits[1]))
    try:
        with pytest.raises(PythonException, match=f"{tmp_path}.*spark.local.dir") as caught:
            job(sc.range(10**6, numSlices=1))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert isinstance(caught.value.__cause__, DiskFull)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]
    assert job(sc.range(10)) == 10
    sc.stop()
    assert not list(tmp_path.iterdir())


def test_checkpoint_replaces_the_lineage(sc, tmp_path):
    sc.setCheckpointDir(str(tmp_path))
    calls, rdd = counted(sc, 10)
    rdd.checkpoint()
    rdd.count()
    before = calls.value
    assert (rdd.collect(), calls.value) == ([[x] for x in range(10)], before)


def test_lost_local_checkpoint_is_explained(sc):
    _, rdd = counted(sc, 10)
    rdd.localCheckpoint()
    assert rdd.count() == 10
    rdd.unpersist(blocking=True)
    with pytest.raises(PythonException, match="is lost. A local checkpoint"):
        rdd.collect()
