"""When closures freeze and inputs open, and that depth costs no recursion."""

import pickle
import threading

import pytest

DEPTH = 10_000


@pytest.fixture
def offset():
    return [1]


@pytest.fixture
def shifted(sc, offset):
    return sc.range(3).map(lambda x: x + offset[0])


def test_collect_freezes_the_rdd(shifted, offset):
    offset[0] = 10
    first = shifted.collect()
    offset[0] = 20
    assert first == shifted.collect() == [10, 11, 12]


def test_other_actions_freeze_afresh(shifted, offset):
    shifted.collect()
    offset[0] = 10
    assert (shifted.sum(), shifted.first(), shifted.collect()) == (33, 10, [1, 2, 3])


def test_a_shuffle_freezes_its_input_at_the_call(shifted, offset):
    unique = shifted.distinct()
    offset[0] = 10
    assert (sorted(unique.collect()), shifted.collect()) == ([1, 2, 3], [10, 11, 12])


def test_cache_freezes_at_the_call(shifted, offset):
    shifted.cache()
    offset[0] = 10
    assert shifted.map(str).collect() == ["1", "2", "3"]


def test_looking_at_an_rdd_freezes_nothing(shifted, offset):
    assert "test_laziness.py" in repr(shifted)
    shifted._repr_html_(), shifted.explain(), shifted.getNumPartitions(), shifted.getStorageLevel()
    offset[0] = 10
    assert shifted.collect() == [10, 11, 12]


def test_a_closure_that_does_not_pickle_fails_at_the_action(sc):
    lock = threading.Lock()
    rdd = sc.range(3).map(lambda x: lock.locked())
    with pytest.raises(pickle.PicklingError, match="Could not serialize object.*lock"):
        rdd.count()


def test_tasks_cannot_use_an_rdd_or_the_context(sc):
    rdd = sc.range(3)
    with pytest.raises(pickle.PicklingError, match="RDD_TRANSFORM_ONLY_VALID_ON_DRIVER"):
        rdd.map(lambda x: rdd.count()).collect()
    with pytest.raises(pickle.PicklingError, match="CONTEXT_ONLY_VALID_ON_DRIVER"):
        rdd.map(lambda x: sc.range(x)).collect()


def test_files_are_looked_for_at_first_use(sc, tmp_path):
    lengths = sc.textFile(tmp_path / "late.txt").map(len)
    assert lengths._repr_html_() is None
    with pytest.raises(FileNotFoundError, match="late.txt"):
        lengths.sum()
    (tmp_path / "late.txt").write_text("oak\nwillow\n")
    assert lengths.sum() == 9


def test_a_long_chain_of_steps(sc):
    rdd = sc.range(4)
    for _ in range(DEPTH):
        rdd = rdd.map(abs).filter(bool) if _ == 0 else rdd.map(lambda x: x + 1)
    assert rdd.collect() == [DEPTH, DEPTH + 1, DEPTH + 2]


def test_a_long_chain_of_cached_steps(sc):
    rdd = sc.range(4, numSlices=1)
    for _ in range(DEPTH):
        rdd = rdd.map(abs).cache()
    assert rdd.map(str).getNumPartitions() == 1
    assert rdd.take(2) == [0, 1]


def test_a_long_chain_of_unions(sc):
    one = sc.parallelize([1], 1)
    rdd = sc.emptyRDD()
    for _ in range(DEPTH):
        rdd = rdd + one
    assert rdd.count() == DEPTH
    assert rdd.toDebugString().count(b"UnionRDD") == DEPTH
