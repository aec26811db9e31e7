"""Partition counts, partitioners and shuffles are PySpark's."""

from dataclasses import dataclass
from operator import add

import pytest

from colspark.events import StageSubmitted


@pytest.fixture
def a(sc):
    return sc.parallelize([(i % 5, i) for i in range(20)], 2)


@pytest.fixture
def b(sc):
    return sc.parallelize([(i, -i) for i in range(3, 9)], 3)


def stages_run(sc, action):
    heard = []
    sc.addSparkListener(heard.append)
    action()
    sc.removeSparkListener(heard.append)
    return sum(isinstance(event, StageSubmitted) for event in heard)


def results(a, b):
    return {
        "reduceByKey": a.reduceByKey(add),
        "groupByKey": a.groupByKey(),
        "distinct": a.distinct(),
        "sortByKey": a.sortByKey(),
        "sortBy": a.sortBy(lambda pair: pair[1]),
        "join": a.join(b),
        "cogroup": a.cogroup(b),
        "subtractByKey": a.subtractByKey(b),
        "subtract": a.subtract(b),
        "intersection": a.intersection(b),
    }


def test_default_partition_counts(a, b):
    assert [rdd.getNumPartitions() for rdd in results(a, b).values()] == [2] * 5 + [5] * 5
    assert [rdd.getNumPartitions() for rdd in (a + b, a.cartesian(b), a.coalesce(9))] == [5, 6, 2]


def test_default_parallelism_sets_every_shuffle(make_sc):
    sc = make_sc(**{"spark.default.parallelism": 7})
    a, b = sc.parallelize([(1, 1), (2, 2)], 2), sc.parallelize([(1, 1)], 3)
    assert {rdd.getNumPartitions() for rdd in results(a, b).values()} == {7}


def test_which_operations_set_a_partitioner(a, b):
    placed = {name for name, rdd in results(a, b).items() if rdd.partitioner is not None}
    assert placed == {"reduceByKey", "groupByKey", "sortByKey", "join", "cogroup", "subtractByKey"}


def test_which_operations_keep_a_partitioner(sc, a):
    placed = a.partitionBy(3)
    keeping = [
        placed.filter(bool),
        placed.mapValues(str),
        placed.flatMapValues(range),
        placed.sample(False, 0.5),
        placed.sampleByKey(False, {}),
        placed.randomSplit([1, 1])[0],
        placed.map(tuple, preservesPartitioning=True),
        placed + placed,
    ]
    dropping = [
        placed.map(tuple),
        placed.mapPartitions(list),
        placed.keys(),
        placed.glom(),
        placed.coalesce(3),
        placed.repartition(3),
        sc.union([placed, placed]),
    ]
    assert all(rdd.partitioner == placed.partitioner for rdd in keeping)
    assert all(rdd.partitioner is None for rdd in dropping)


def test_union_of_inputs_placed_alike_merges_partitions(a):
    placed = a.partitionBy(3)
    assert (placed + placed).glom().collect() == [rows * 2 for rows in placed.glom().collect()]


def test_inputs_placed_alike_are_not_shuffled_again(sc, a, b):
    left, right = a.partitionBy(4), b.reduceByKey(add, 4)
    left.count(), right.count()
    joined = left.join(right).mapValues(sum).reduceByKey(add)
    assert stages_run(sc, joined.count) == 1
    assert joined.getNumPartitions() == 4
    assert sorted(joined.collect()) == [(3, 30), (4, 30)]
    assert left.partitionBy(4) is left


def test_join_reshuffles_inputs_placed_by_a_function(a, b):
    def place(key):
        return key // 2

    joined = a.partitionBy(3, place).join(b.partitionBy(3, place))
    assert joined.keys().glom().map(set).collect() == [{3}, {4}, set()]


def test_sort_bounds_are_pysparks_for_small_inputs(sc):
    rows = sc.parallelize([(key, None) for key in (5, 1, 4, 2, 6, 3, 9, 8, 7)], 2)
    assert rows.sortByKey(True, 3).keys().glom().collect() == [[1, 2, 3, 4], [5, 6, 7], [8, 9]]
    assert rows.sortByKey(False, 3).keys().glom().collect() == [[9, 8], [7, 6, 5], [4, 3, 2, 1]]


def test_sort_by_key_with_a_key_function(any_sc):
    rows = [(i * 7 % 101, i) for i in range(500)]
    for partitions in (1, 3):
        ordered = any_sc.parallelize(rows, 4).sortByKey(numPartitions=partitions, keyfunc=lambda key: -key)
        assert ordered.collect() == sorted(rows, key=lambda row: -row[0])
        assert ordered.lookup(7) == [value for key, value in rows if key == 7]


@pytest.mark.parametrize("key", ["oak", 3, (1, "ash"), frozenset({"elm", "yew"}), None])
def test_lookup_finds_any_kind_of_key(sc, key):
    pairs = sc.parallelize([(key, 1), ("other", 2), (key, 3)], 2)
    assert pairs.partitionBy(5).lookup(key) == pairs.partitionBy(5, hash).lookup(key) == [1, 3]


def test_rdds_without_partitions_pass_through_shuffles(sc, a):
    nothing = sc.emptyRDD()
    for name, rdd in results(nothing, nothing).items():
        assert (name, rdd.getNumPartitions(), rdd.collect()) == (name, 0, [])
    assert nothing.repartition(2).glom().collect() == [[], []]
    assert nothing.coalesce(2).collect() == nothing.cartesian(a).collect() == a.join(nothing).collect() == []
    assert a.leftOuterJoin(nothing).count() == (nothing + a).count() == 20


def test_bad_partition_counts_are_refused_at_the_call(a, b):
    for make in (a.coalesce, a.repartition, a.partitionBy, a.groupByKey, a.distinct):
        with pytest.raises(ValueError, match="must be positive"):
            make(0)
    with pytest.raises(ValueError, match="same number of partitions: these have 2 and 3"):
        a.zip(b)


def test_only_rdds_combine(a):
    for combine in (a.union, a.join, a.zip, a.cartesian, a.subtract, a.intersection, a.cogroup):
        with pytest.raises(TypeError, match="Expected an RDD, not list"):
            combine([(1, 2)])


def test_join_reads_the_first_two_fields_of_longer_rows(any_sc):
    left, right = any_sc.parallelize([(1, "oak", 31)]), any_sc.parallelize([[1, "acorn"]])
    assert left.join(right).collect() == [(1, ("oak", "acorn"))]


def test_keys_that_hash_by_address_meet_across_workers(sc):
    @dataclass(frozen=True)
    class Plot:
        owner: object

    keys = [int, Plot, len, str.lower, (float, 1), frozenset([None, 1]), Plot(None), Plot(int)]
    # A barrier stage's tasks run at once, and so in different processes.
    pairs = sc.range(2, numSlices=2).barrier().mapPartitions(lambda _: [(key, 1) for key in keys])
    assert pairs.reduceByKey(lambda a, b: a + b, 101).values().collect() == [2] * len(keys)
