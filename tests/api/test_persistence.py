import gc
import weakref
from operator import add

import pytest

from colspark import JobFailed, StorageLevel


def counted(sc):
    calls = sc.accumulator(0)

    def square(x):
        calls.add(1)
        return x * x

    return calls, sc.range(10, numSlices=2).map(square)


@pytest.mark.parametrize("level", [StorageLevel.MEMORY_ONLY, StorageLevel.DISK_ONLY, StorageLevel.OFF_HEAP])
def test_persisted_rows_are_computed_once_until_dropped(sc, level):
    calls, squares = counted(sc)
    squares.persist(level)
    assert (squares.sum(), squares.map(str).count(), squares.distinct().count(), calls.value) == (
        285,
        10,
        10,
        10,
    )
    assert squares.getStorageLevel() == level
    squares.unpersist()
    assert (squares.sum(), calls.value, squares.getStorageLevel()) == (285, 20, StorageLevel.NONE)


def test_the_level_cannot_change_while_persisted(sc):
    rdd = sc.range(3).cache().cache()
    with pytest.raises(ValueError, match="Call unpersist first"):
        rdd.persist(StorageLevel.DISK_ONLY)
    with pytest.raises(TypeError, match="StorageLevel"):
        rdd.persist("MEMORY_ONLY")
    assert rdd.unpersist().persist(StorageLevel.DISK_ONLY).count() == 3


def test_checkpoint_needs_a_directory(sc):
    with pytest.raises(RuntimeError, match="setCheckpointDir"):
        sc.range(3).checkpoint()


def test_an_action_on_a_descendant_writes_the_checkpoint(sc, tmp_path):
    sc.setCheckpointDir(tmp_path)
    calls, squares = counted(sc)
    squares.checkpoint()
    assert squares.keyBy(lambda x: x % 2).reduceByKey(add).count() == 2
    assert (squares.isCheckpointed(), calls.value) == (True, 20)
    assert (squares.glom().map(sum).collect(), calls.value) == ([30, 255], 20)
    assert len(list(tmp_path.glob(f"*/rdd-{squares.id()}/part-*"))) == 2


@pytest.mark.parametrize("prefix", ["", "file://"])
@pytest.mark.parametrize("name", ["my runs", "année", "a%20b", "run#2", "why?"])
def test_a_checkpoint_goes_to_the_folder_that_was_named(sc, tmp_path, prefix, name):
    sc.setCheckpointDir(f"{prefix}{tmp_path}/{name}")
    rdd = sc.range(3, numSlices=1).map(str)
    rdd.checkpoint()
    assert rdd.collect() == rdd.collect() == ["0", "1", "2"]
    [part] = tmp_path.rglob("part-*")
    assert part.parents[2] == tmp_path / name
    assert rdd.getCheckpointFile() == f"file:{part.parent}"


@pytest.mark.parametrize("method", ["checkpoint", "localCheckpoint"])
def test_a_checkpoint_frees_the_lineage_and_keeps_the_partitioner(sc, tmp_path, method):
    sc.setCheckpointDir(tmp_path)
    totals = sc.range(10).keyBy(lambda x: x % 3).reduceByKey(add, 3)
    ancestor = weakref.ref(totals._recipe.node)
    totals = totals.mapValues(str)
    getattr(totals, method)()
    assert totals.first() == (0, "18")
    assert (totals.lookup(2), len(totals.toDebugString().splitlines())) == (["15"], 1)
    gc.collect()
    assert ancestor() is None


def test_a_dropped_local_checkpoint_is_an_error(sc):
    _, squares = counted(sc)
    squares.localCheckpoint()
    squares.count()
    with pytest.raises(JobFailed, match="(?i)checkpoint"):
        squares.unpersist(blocking=True).count()


def test_cleaned_shuffles_are_written_again(sc):
    calls, squares = counted(sc)
    unique = squares.distinct()
    assert (unique.count(), unique.count(), calls.value) == (10, 10, 10)
    unique.cleanShuffleDependencies(blocking=True)
    assert (unique.count(), calls.value) == (10, 20)


@pytest.mark.parametrize(
    "then",
    [lambda rdd: rdd, lambda rdd: rdd.repartition(3), lambda rdd: rdd.mapPartitions(lambda rows: set(rows))],
)
def test_lost_block_at_the_end_of_a_long_loop_is_recomputed(make_sc, tmp_path, then):
    sc = make_sc(**{"spark.local.dir": str(tmp_path)})
    rdd = sc.range(10).repartition(2)
    for _ in range(50):
        rdd = rdd.map(lambda x: x + 1).persist(StorageLevel.DISK_ONLY)
        assert rdd.count() == 10
    files = list(tmp_path.glob("*/blocks/*"))
    assert len(files) == 100
    for file in files:
        file.unlink()
    assert sorted(then(rdd).collect()) == list(range(50, 60))
