"""Native, interpreted and spilling operators all give what plain Python gives."""

import gc
import math
import os
import pickle
import random
import re
from collections import defaultdict, namedtuple
from dataclasses import dataclass
from itertools import chain, product
from operator import add, itemgetter

import numpy as np
import pytest

from colspark import SparkConf, SparkContext
from colspark.columns import decode
from colspark.columns.column import Column
from colspark.core.errors import JobFailed
from colspark.executor.operators import aggregate, heavy_groups, sort
from colspark.executor.operators.buckets import limits
from colspark.shuffle.ipc import IpcFile

SETTINGS = {
    "native": {"colspark.compile": "always"},
    "native spilling": {"colspark.compile": "always", "colspark.memory": "48k"},
    "small": {},
    "interpreted": {"colspark.compile": "never"},
    "interpreted spilling": {"colspark.compile": "never", "colspark.memory": "48k"},
}
KEYS = {
    "int": lambda r: r.randrange(-60, 60) << r.choice([0, 32]),
    "skewed": lambda r: 7 if r.random() < 0.2 else r.randrange(400),
    "float": lambda r: r.randrange(-50, 50) / 4,
    "str": lambda r: "é" * r.randrange(3) + str(r.randrange(60)),
    "tuple": lambda r: (r.randrange(12), r.choice(["", "a", "a\0", "willow trees"])),
    "int or float": lambda r: r.choice([int, float])(r.randrange(80)),
    "some huge": lambda r: r.randrange(100) + (2**70 if r.random() < 0.004 else 0),
}
VALUES = [
    lambda r: r.random(),
    lambda r: r.choice([None, str(r.random())]),
    lambda r: (r.randrange(9), [r.random()] * r.randrange(3)),
    lambda r: None,
]


@pytest.fixture(params=SETTINGS, scope="class")
def engine(request):
    """One context serves a mode's tests, as starting its workers takes longer than most of them."""
    with SparkContext("local[2]", "test", conf=SparkConf().setAll(SETTINGS[request.param].items())) as sc:
        sc.mode = request.param
        yield sc


@pytest.fixture
def native(make_sc):
    return make_sc(**SETTINGS["native"])


def cases(sc, count=600):
    """Only native code has a path for each kind of key, so Python gets a few of them."""
    is_native = sc.getConf().get("colspark.compile") == "always"
    for seed, (kind, key) in enumerate(KEYS.items()):
        if not is_native and kind not in ("skewed", "tuple", "int or float"):
            continue
        rng = random.Random(seed)
        left = [(key(rng), VALUES[seed % 4](rng)) for _ in range(count)]
        right = [(key(rng), VALUES[(seed + 1) % 4](rng)) for _ in range(count // (3 if seed % 2 else 1))]
        yield kind, *([left, right] if seed % 3 else [right, left])


def cogrouped(*sides):
    groups = defaultdict(lambda: [[] for _ in sides])
    for i, side in enumerate(sides):
        for key, value in side:
            groups[key][i].append(value)
    return groups


def exactly(rows):
    """Rows in any order, with their types."""
    return sorted(map(repr, rows))


@dataclass(frozen=True, order=True)
class Species:
    name: str


class TestEveryMode:
    def test_groups_keep_their_values_in_order(self, engine):
        for kind, left, right in cases(engine):
            a, b = engine.parallelize(left, 3), engine.parallelize(right, 2)
            found = [(key, [list(values)]) for key, values in a.groupByKey(2).collect()]
            assert exactly(found) == exactly(cogrouped(left).items()), kind
            three = a.groupWith(b.partitionBy(2), engine.parallelize([], 2).partitionBy(2))
            found = [(key, list(map(list, groups))) for key, groups in three.collect()]
            assert exactly(found) == exactly(cogrouped(left, right, []).items()), kind

    @pytest.mark.parametrize("method", ["join", "leftOuterJoin", "rightOuterJoin", "fullOuterJoin"])
    def test_joins(self, engine, method):
        no_left, no_right = [None] * (method[0] in "rf"), [None] * (method[0] in "lf")
        # Each method takes every other kind of key.
        for i, (kind, left, right) in list(enumerate(cases(engine, 300)))[method[0] in "jr" :: 2]:
            a, b = engine.parallelize(left, 3), engine.parallelize(right, 2)
            a, b = a.partitionBy(2) if i % 2 else a, b.partitionBy(2) if i % 3 == 1 else b
            expected = [
                (key, both)
                for key, (ours, theirs) in cogrouped(left, right).items()
                for both in product(ours or no_left, theirs or no_right)
            ]
            assert exactly(getattr(a, method)(b, 2).collect()) == exactly(expected), kind

    def test_subtract_by_key(self, engine):
        for kind, left, right in cases(engine, 300):
            found = engine.parallelize(left, 2).subtractByKey(engine.parallelize(right, 2), 2).collect()
            groups = cogrouped(left, right).items()
            assert exactly(found) == exactly((k, v) for k, (a, b) in groups if not b for v in a), kind

    def test_sorts_are_stable(self, engine):
        for i, (kind, rows, _) in enumerate(cases(engine)):
            rdd, ascending = engine.parallelize(rows, 3), i % 2 == 0
            expected = sorted(rows, key=itemgetter(0), reverse=not ascending)
            assert repr(rdd.sortByKey(ascending, 1 + i % 3).collect()) == repr(expected), kind
            assert repr(rdd.sortBy(lambda row: row[0], not ascending, 2).collect()) == repr(
                sorted(rows, key=itemgetter(0), reverse=ascending)
            ), kind

    def test_combines_make_pysparks_calls_in_pysparks_order(self, engine):
        def create(value):
            return value + 0.1

        def merge_value(total, value):
            return total * 0.9 + value

        def merge_totals(a, b):
            return a * 0.7 - b

        for kind, left, _ in cases(engine, 1500):
            rdd = engine.parallelize([(key, i / 7) for i, (key, _) in enumerate(left)], 3)
            expected = {}
            for part in rdd.glom().collect():
                own = {}
                for key, value in part:
                    own[key] = merge_value(own[key], value) if key in own else create(value)
                for key, total in own.items():
                    expected[key] = merge_totals(expected[key], total) if key in expected else total
            found = rdd.combineByKey(create, merge_value, merge_totals, 2).collect()
            assert exactly(found) == exactly(expected.items()), kind

    def test_a_combine_without_a_shuffle(self, engine):
        rows = [(i * 7 % 1500, i / 3) for i in range(3000)]
        found = engine.parallelize(rows, 2).partitionBy(2).reduceByKey(add, 2).collect()
        assert exactly(found) == exactly((key, a + b) for key, ((a, b),) in cogrouped(rows).items())

    def test_partitioning_keeps_the_order_of_rows(self, engine):
        rows = [(i * 7 % 100, str(i)) for i in range(1000)]
        rdd = engine.parallelize(rows, 3)
        assert rdd.partitionBy(3).glom().collect() == [[r for r in rows if r[0] % 3 == p] for p in range(3)]
        placed = rdd.partitionBy(2, lambda key: -(key // 50)).glom().collect()
        assert placed == [[r for r in rows if r[0] // 50 == p] for p in range(2)]
        dealt = rdd.values().repartition(4).glom().collect()
        assert sorted(chain(*dealt), key=int) == [value for _, value in rows]
        assert all(abs(len(part) - 250) <= 3 and part == sorted(part, key=int) for part in dealt)

    def test_each_mode_takes_its_own_path(self, engine, measured):
        rdd = engine.parallelize([(i % 900, i) for i in range(2000)], 2)
        placed = rdd.partitionBy(2)
        for wide in placed.groupByKey(), placed.join(placed), rdd.sortByKey():
            _, metrics = measured(engine, wide.collect)
            assert (metrics.rows_compiled >= 2000) == engine.mode.startswith("native")
            assert (metrics.spill_bytes > 0) == engine.mode.endswith("spilling")
        _, metrics = measured(engine, rdd.reduceByKey(add).collect)
        assert (metrics.shuffle_write_rows > 1800) == engine.mode.endswith("spilling")

    def test_objects_as_keys_and_values(self, engine):
        rows = [(Species(str(i % 150)), {i}) for i in range(450)]
        rdd = engine.parallelize(rows, 3)
        assert dict(rdd.groupByKey(2).mapValues(lambda v: [list(v)]).collect()) == cogrouped(rows)
        assert rdd.sortByKey(numPartitions=2).collect() == sorted(rows, key=itemgetter(0))
        assert rdd.reduceByKey(set.union).collectAsMap() == {
            k: {i, i + 150, i + 300} for k, (i,) in rows[:150]
        }
        sets = engine.parallelize([(frozenset(["oak", str(i % 9)]), 1) for i in range(90)], 4)
        assert sets.reduceByKey(add).values().collect() == [10] * 9


def test_rows_on_their_way_into_a_combine_need_not_pickle(any_sc):
    lines, seen = any_sc.parallelize(["oak 1", "ash 2", "oak 3"], 2), any_sc.accumulator(0)
    matches = lines.mapPartitions(lambda rows: (seen.add(1) or re.match(r"(\w+) (\d)", row) for row in rows))
    assert matches.map(lambda m: (m[1], int(m[2]))).reduceByKey(add).collectAsMap() == {"oak": 4, "ash": 2}
    assert seen.value == 3


def test_a_map_task_gives_up_only_on_keys_that_rarely_repeat(native, measured):
    def rows_shuffled(keys):
        def pairs(i):
            return [((i * 10 + j) * (i * 10 + j) * 31 % 1_000_003 % keys, 1) for j in range(10)]

        combined = native.range(20_000, numSlices=1).flatMap(pairs).reduceByKey(add)
        total, metrics = measured(native, combined.values().sum)
        assert total == 200_000
        return metrics.shuffle_write_rows

    assert rows_shuffled(30_000) <= 30_000
    assert rows_shuffled(300_000) > 190_000


def test_keys_that_go_round_are_combined(native, measured):
    counts = native.range(2_000_000, numSlices=1).map(lambda i: (i % 50_000, 1)).reduceByKey(add, 2)
    assert measured(native, counts.count)[1].shuffle_write_rows == 50_000


def test_a_heavy_key_neither_delays_giving_up_nor_has_its_unit_split_again(make_sc, measured):
    sc = make_sc("local[1]", **SETTINGS["native"], **{"colspark.memory": "64m"})
    rows = 2_000_000
    pairs = sc.range(rows, numSlices=1).map(lambda i: (i * 7919 % 1_000_003 if i % 2 else -7, 1))
    counts = pairs.reduceByKey(add).values()
    top, metrics = measured(sc, lambda: counts.top(2))
    assert top == [rows // 2, 1]
    assert metrics.shuffle_write_rows > 0.95 * rows
    assert metrics.spill_rows == 0


def test_batches_are_freed_without_the_cycle_collector(native):
    def job():
        pairs = native.range(50_000).map(lambda i: (i % 999, i * 0.5))
        return pairs.reduceByKey(add).join(pairs.sortBy(lambda pair: pair[1])).count()

    job()
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        assert job() == 50_000
        gc.collect()
        assert not [found for found in gc.garbage if isinstance(found, Column)]
    finally:
        gc.set_debug(0)
        gc.garbage.clear()


def test_spilling_stays_within_bounds(make_sc, monkeypatch):
    monkeypatch.setenv("COLSPARK_CHECK_BOUNDS", "1")
    sc = make_sc("local[1]", **SETTINGS["native spilling"])
    for kind, left, right in list(cases(sc, 900))[1:5]:
        a, b = sc.parallelize(left, 2), sc.parallelize(right, 2)
        groups = cogrouped(left, right)
        assert a.fullOuterJoin(b, 2).count() == sum(len(x or [0]) * len(y or [0]) for x, y in groups.values())
        assert len(a.cogroup(b, 2).collect()) == len(groups), kind
        assert a.sortByKey().collect() == sorted(left, key=itemgetter(0)), kind


def test_large_outputs_are_read_bucket_by_bucket(native, monkeypatch):
    monkeypatch.setattr(limits, "UNIT_WEIGHT", 1 << 18)
    monkeypatch.setattr(aggregate, "MOST_KEYS", 10)
    rows = [(i * 7919 % 100_000, i) for i in range(200_000)]
    # The last maps are too small to be written in buckets, and one has a row that fits no column.
    rest = [(5, 1), (6, 2), (2**70, 3)]
    rdd = native.range(200_000, numSlices=2).map(lambda i: (i * 7919 % 100_000, i))
    rdd = rdd.union(native.parallelize(rest, 2))
    groups = cogrouped(rows + rest)
    assert rdd.reduceByKey(add, 2).collectAsMap() == {key: sum(values) for key, (values,) in groups.items()}
    assert {key: [list(values)] for key, values in rdd.groupByKey(2).collect()} == groups
    assert rdd.sortByKey(False, 2).collect() == sorted(rows + rest, key=itemgetter(0), reverse=True)
    some = native.parallelize([(key, "x") for key in range(0, 100_000, 1000)], 1)
    assert sorted(some.join(rdd, 2).values().values().collect()) == [v for k, v in rows if k % 1000 == 0]


def test_odd_floats_as_keys(native):
    rows = [(-0.0, 1), (math.nan, 2), (0.0, 3), (math.nan, 4), (1.5, 5)]
    rdd = native.parallelize(rows, 1)
    assert (
        repr(rdd.groupByKey().mapValues(list).collect())
        == "[(-0.0, [1, 3]), (nan, [2]), (nan, [4]), (1.5, [5])]"
    )
    assert repr(rdd.join(native.parallelize([(0.0, "z")], 1), 1).keys().collect()) == "[-0.0, -0.0]"
    assert repr(rdd.sortByKey().collect()) == repr(sorted(rows, key=itemgetter(0)))
    assert sorted(rdd.sortByKey(numPartitions=3).values().collect()) == [1, 2, 3, 4, 5]


def test_rows_that_are_not_plain_pairs(any_sc):
    point = namedtuple("Point", "x y")
    for rows in [[1, 2], [1, 3]], [point(1, 2), point(1, 3)]:
        rdd = any_sc.parallelize(rows, 1)
        assert (
            repr(rdd.partitionBy(2).collect()) == repr(rdd.sortByKey(True, 2).collect()) == "[(1, 2), (1, 3)]"
        )
    longer = any_sc.parallelize([(1, 2, 3)], 1)
    assert longer.join(longer).collect() == [(1, (2, 2))]
    assert [list(map(list, groups)) for _, groups in longer.cogroup(longer).collect()] == [[[2], [2]]]
    with pytest.raises(JobFailed, match="too many values to unpack"):
        longer.groupByKey().collect()
    with pytest.raises(JobFailed, match="cannot unpack non-iterable int"):
        any_sc.range(5).partitionBy(2).collect()
    with pytest.raises(JobFailed, match="must return an int, not float"):
        rdd.partitionBy(2, lambda key: key / 2).collect()


@pytest.mark.parametrize("mode", ["always", "never"])
def test_a_group_too_large_for_memory_is_refused(make_sc, monkeypatch, mode):
    monkeypatch.setattr(limits, "HARMLESS_GROUP_BYTES", 0)
    monkeypatch.setattr(heavy_groups, "MACHINE_SHARE", 0)
    sc = make_sc(**{"colspark.compile": mode, "colspark.memory": "48k"})
    rdd = sc.parallelize([(i % 2 * i, i) for i in range(8000)], 2)
    with pytest.raises(JobFailed, match="values of one key.*colspark.memory"):
        rdd.groupByKey().count()
    assert rdd.sortByKey().values().collect() == [*range(0, 8000, 2), *range(1, 8000, 2)]


@pytest.mark.parametrize("value", VALUES)
def test_heavy_groups_wait_in_files(make_sc, value):
    sc, rng = make_sc(**SETTINGS["native spilling"]), random.Random(0)
    left = [(rng.choice([-0.0, 0.0, 1.5, float(i)]) if i else -0.0, value(rng)) for i in range(3000)]
    right = [(1.5, np.ones(2) * i) for i in range(400)]
    rdd = sc.parallelize(left, 2).cogroup(sc.parallelize(right, 1), 1)
    assert exactly((k, list(map(list, v))) for k, v in rdd.collect()) == exactly(
        cogrouped(left, right).items()
    )


def test_a_join_that_multiplies_its_rows_streams_them(native):
    rdd = native.parallelize([(0, i) for i in range(100_000)], 1)
    assert rdd.join(rdd, 1).take(2) == [(0, (0, 0)), (0, (0, 1))]


def test_a_small_shuffle_needs_no_file(make_sc, monkeypatch, measured):
    monkeypatch.delattr(IpcFile, "write")
    sc = make_sc()
    total, metrics = measured(sc, sc.range(60_000).repartition(3).sum)
    assert total == sum(range(60_000))
    assert metrics.shuffle_write_bytes == metrics.shuffle_read_bytes == 480_000


@pytest.mark.parametrize("harm", ["alter", "cut", "delete"])
def test_a_damaged_shuffle_is_written_again(make_sc, tmp_path, harm):
    sc = make_sc(**{"spark.local.dir": str(tmp_path)})
    rdd = sc.range(60_000, numSlices=2).map(lambda i: (i, i)).partitionBy(2)
    expected = rdd.collect()
    path = min(tmp_path.rglob("*.arrows"))
    if harm == "alter":
        with open(path, "r+b") as file:
            file.seek(5000)
            file.write(b"\xff")
    elif harm == "cut":
        os.truncate(path, 5000)
    else:
        path.unlink()
    assert rdd.collect() == expected


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_full_disk_is_named_and_leaves_nothing(make_sc, tmp_path, monkeypatch):
    open_file = IpcFile.__init__

    def open_on_full_disk(self, path):
        path.symlink_to("/dev/full")
        open_file(self, path)

    sc = make_sc("local[1]", **{"spark.local.dir": str(tmp_path)})
    rdd = sc.parallelize([(1, 2)], 1).groupByKey()
    with monkeypatch.context() as patch, pytest.raises(JobFailed, match="spark.local.dir") as caught:
        patch.setattr(IpcFile, "__init__", open_on_full_disk)
        rdd.count()
    assert str(tmp_path) in str(caught.value)
    assert not list(tmp_path.rglob("*.arrows"))
    assert rdd.count() == 1


@pytest.mark.parametrize("odd", [7, 2**70, 0.5])
def test_a_huge_group_with_an_odd_value_stays_a_column(make_sc, monkeypatch, measured, odd):
    monkeypatch.setattr(limits, "HARMLESS_GROUP_BYTES", 0)
    monkeypatch.setattr(decode, "LONG_GROUP", 1000)
    sc = make_sc("local[1]", **{"colspark.memory": "2m"})
    values = [odd if i == 7 else i for i in range(100_000)]
    groups = sc.parallelize([(0, value) for value in values], 2).groupByKey()
    [(_, group)], metrics = measured(sc, groups.collect)
    assert (metrics.rows_compiled, len(group), list(group), group.data[5:9]) == (
        100_000,
        100_000,
        values,
        values[5:9],
    )
    assert type(group.data) is not list
    assert pickle.loads(pickle.dumps(group)).data == values
    assert groups.mapValues(sum).collect() == [(0, sum(values))]


@pytest.mark.parametrize("shape_of", [lambda n: n + 1, lambda n: (n % 3 + 1, n + 1)])
def test_a_join_repeats_arrays_of_varying_size(make_sc, shape_of):
    sc = make_sc(**{"colspark.compile": "always"})
    arrays, keys = [np.full(shape_of(n), n + 0.5) for n in range(20)], [n // 2 * 7 % 20 for n in range(500)]
    joined = sc.parallelize([(key, 1) for key in keys], 1).join(sc.parallelize(list(enumerate(arrays)), 1), 1)
    totals = joined.map(lambda pair: (pair[0], float(pair[1][1].sum())))
    assert sorted(totals.collect()) == sorted((key, arrays[key].sum()) for key in keys)


def test_sorted_rows_that_are_only_counted_are_not_read(make_sc, monkeypatch):
    sc = make_sc(**{"colspark.compile": "always"})
    ordered = sc.range(5000).map(lambda n: (str(n * 7 % 5000), n)).sortByKey()
    loads, load = [], sort.load
    monkeypatch.setattr(sort, "load", lambda *given: loads.append(given) or load(*given))
    numbered = ordered.keys().zipWithIndex()
    assert not loads
    assert numbered.collect() == [(key, i) for i, key in enumerate(sorted(map(str, range(5000))))]
    assert loads
