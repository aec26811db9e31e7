"""Fields that no later step reads stay out of shuffles, and nobody can tell."""

import random
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import numpy as np
import pytest

from colspark import JobFailed, Row, SparkConf, SparkContext
from colspark.compiler.python.field_reads import use_of
from colspark.plan import pruning
from colspark.plan.needs import EVERYTHING, NOTHING, covers

COUNT = 300
Tree = namedtuple("Tree", "id kind height at note")
TREES = [
    Row(id=i, kind=f"k{i % 7}", height=i / 2 if i % 9 else None, at=Row(x=i, y=-i, z=0, w=1), note="n" * 500)
    for i in range(COUNT)
]
PLOTS = [(i, {"owner": f"o{i}", "area": i, "soil": "s" * 500, "tags": [i]}) for i in range(0, 2 * COUNT, 2)]
# A shuffle that carries a note or a soil for every row.
WIDE_BYTES = 500 * COUNT


@pytest.fixture(scope="module")
def sc():
    with SparkContext("local[2]", conf=SparkConf().set("colspark.compile", "auto")) as context:
        yield context


@pytest.fixture(autouse=True)
def prunes_small_jobs(monkeypatch):
    monkeypatch.setattr(pruning, "FEWEST_ROWS", 0)
    monkeypatch.setattr("colspark.executor.planner.stage.COMPILE_ROWS", COUNT)


def joined(sc, how="join", trees=TREES):
    return getattr(sc.parallelize(trees, 2).keyBy(lambda t: t.id), how)(sc.parallelize(PLOTS, 2))


def script_functions():
    """Local functions are pickled by value, as a script's are."""

    def density(pair):
        tree, plot = pair
        if plot is None:
            return tree.kind
        return tree.at.x / (plot["area"] + 1)

    def kinds(pair):
        yield pair[1][0].kind
        yield (lambda: pair[1][1]["owner"])()

    return density, kinds


density, kinds = script_functions()
NARROW = {
    "fields": lambda sc: joined(sc).map(lambda p: (p[1][0].kind, p[1][1]["area"])),
    "helper": lambda sc: joined(sc, "leftOuterJoin").values().map(density),
    "generator": lambda sc: joined(sc).flatMap(kinds),
    "filter": lambda sc: joined(sc).filter(lambda p: p[1][0].height is None).keys(),
    "two joins": lambda sc: (
        joined(sc)
        .map(lambda p: (p[1][0].at.x // 2 * 2, (p[1][1], p[1][0])))
        .join(sc.parallelize(PLOTS, 2))
        .mapValues(lambda v: (v[0][0]["tags"], v[0][1].kind, v[1]["owner"]))
    ),
    "sort": lambda sc: sc.parallelize(TREES, 2).sortBy(lambda t: -t.id).map(lambda t: t[1]),
    "repartition": lambda sc: sc.parallelize([Tree(*t) for t in TREES], 2).repartition(3).map(lambda t: t.at),
    "odd rows": lambda sc: joined(sc, trees=[*TREES, Tree(2, 2**70, 0, 0, 0)]).map(
        lambda p: str(p[1][0].kind)
    ),
}
WIDE = {
    "whole": lambda sc: joined(sc).map(lambda p: p[1][0]),
    "method": lambda sc: joined(sc).map(lambda p: p[1][0].count(None)),
    "slice": lambda sc: joined(sc).map(lambda p: p[1][0][3:]),
    "either": lambda sc: joined(sc).map(lambda p: (p[1][0] if p[0] % 4 else p[1][0].at)[-1]),
    "partitions": lambda sc: joined(sc).mapPartitions(lambda rows: (p[1][0].note for p in rows)),
    "cached": lambda sc: joined(sc).cache().keys(),
    "effects": lambda sc: sc.parallelize(TREES).map(lambda t: (random.random(), t)[1]).repartition(2).keys(),
}


@pytest.mark.parametrize("name", NARROW | WIDE)
def test_the_answer_is_that_of_whole_rows(sc, monkeypatch, measured, name):
    job = (NARROW | WIDE)[name]
    found, metrics = measured(sc, lambda: job(sc).map(repr).top(2 * COUNT + 2))
    monkeypatch.setattr(pruning, "FEWEST_ROWS", 10**9)
    assert found == sorted(map(repr, job(sc).collect()), reverse=True)
    assert (metrics.shuffle_write_bytes < WIDE_BYTES) == (name in NARROW)


def test_a_filter_before_the_shuffle_copies_no_unread_field(sc, measured):
    kept = sc.parallelize(TREES, 2).filter(lambda t: t.height).repartition(2)
    found, metrics = measured(sc, kept.map(lambda t: t.id).sum)
    assert found == sum(t.id for t in TREES if t.height)
    assert any(line.text.endswith("at: None, note: None)") for line in metrics.plan if "filter" in line.text)
    assert sorted(kept.collect()) == [t for t in TREES if t.height]


def test_a_later_job_that_needs_more_writes_the_shuffle_once_more(sc, measured):
    seen = sc.accumulator(0)
    rows = sc.parallelize(TREES, 2).filter(lambda t: seen.add(1) is None).repartition(2)
    pairs = rows.keyBy(lambda t: t.id).partitionBy(3)
    jobs = [
        lambda: pairs.map(lambda p: p[1].kind).collect(),
        lambda: pairs.keys().collect(),
        lambda: pairs.map(lambda p: p[1].height).collect(),
        lambda: pairs.values().collect(),
    ]
    results = [measured(sc, job) for job in jobs]
    assert [metrics.shuffle_write_rows for _, metrics in results] == [2 * COUNT, 0, 2 * COUNT, 0]
    assert sorted(results[3][0]) == TREES and seen.value == COUNT


@pytest.mark.parametrize(
    "ids",
    [
        lambda rows: rows.map(lambda p: p[1][0].id).collect(),
        lambda rows: rows.map(lambda p: p[1][0].id).zipWithUniqueId().top(COUNT),
        lambda rows: rows.map(lambda p: p[1][0].id).sample(False, 0.5, 1).sum(),
        lambda rows: rows.map(lambda p: p[1][0].id).cache().reduce(lambda a, b: (2 * a + b) % 9973),
        lambda rows: rows.coalesce(1).repartition(2).map(lambda p: p[1][0].id).collect(),
    ],
)
def test_every_job_on_a_join_sees_one_order(sc, ids):
    """Without its notes, the right side would be small enough to be the one in the table."""
    left = sc.parallelize([(i, Tree(i, 0, 0, 0, 0)) for i in range(COUNT)], 2)
    right = sc.range(COUNT).map(lambda i: (COUNT - 1 - i, (i, 0, 0, "n" * 60_000)))
    rows = left.join(right, 1)
    before = ids(rows)
    assert rows.map(lambda p: len(p[1][1][3])).sum() == 60_000 * COUNT
    assert ids(rows) == before


def test_what_would_differ_next_time_is_computed_once(sc):
    function, generator = sc.broadcast(lambda: random.random()), sc.broadcast(np.random.default_rng(1))
    for stamp in lambda: datetime.now(), lambda: function.value(), lambda: generator.value.random():
        rows = sc.parallelize(TREES, 2).map(lambda t, stamp=stamp: (stamp(), *t)).repartition(2)
        assert rows.map(lambda r: r[0]).collect() == [r[0] for r in rows.collect()]


def test_a_broadcast_of_data_leaves_fields_out(sc, measured):
    table = sc.broadcast({"ids": np.arange(COUNT), "day": datetime(2020, 1, 1)})
    rows = sc.parallelize(TREES, 2).filter(lambda t: t.id < len(table.value["ids"])).repartition(2)
    assert measured(sc, rows.map(lambda t: t.id).sum)[1].shuffle_write_bytes < WIDE_BYTES


def test_a_shuffle_that_lost_nothing_is_not_written_again(sc, measured):
    pairs = sc.parallelize(TREES, 2).map(lambda t: (t.id, t.note)).partitionBy(2)
    assert pairs.keys().count() == COUNT
    assert measured(sc, pairs.collect)[1].shuffle_write_rows == 0


def test_what_is_cached_afterwards_is_whole(sc):
    rows = sc.parallelize(TREES, 2).repartition(2)
    ids = rows.map(lambda t: t.id)
    assert ids.sum() == rows.cache().map(lambda t: t.id).sum() == ids.sum()
    assert sorted(rows.collect()) == TREES


def test_jobs_that_run_at_once_each_get_their_fields(sc):
    def field(rows, i):
        return rows.map(lambda tree: (tree.id, tree[i])).collect()

    for _ in range(5):
        rows = sc.parallelize(TREES, 6).repartition(4).repartition(3)
        with ThreadPoolExecutor(5) as pool:
            found = pool.map(field, [rows] * 5, range(5))
        assert [sorted(each) for each in found] == [[(t.id, t[i]) for t in TREES] for i in range(5)]


def test_taking_an_unused_part_still_fails_where_it_would(sc):
    rows = sc.parallelize([(i, "" if i == 9 else "a", 0, 0) for i in range(COUNT)], 2).repartition(2)
    assert rows.filter(lambda r: r[0] != 9).map(lambda r: (r[0], r[1][0])).keys().count() == COUNT - 1
    with pytest.raises(JobFailed, match="IndexError"):
        rows.map(lambda r: (r[0], r[1][0])).keys().sum()


def test_needs_cover_their_parts():
    whole, part = (use_of(f).before(EVERYTHING) for f in (lambda r: r.at, lambda r: r.at.x))
    assert covers(whole, part) and covers(EVERYTHING, whole) and covers(part, NOTHING)
    assert not covers(part, whole) and not covers(whole, EVERYTHING)
