from random import Random

import numpy as np
import pytest

from colspark import JobFailed
from colspark.columns.column import Column, LazyColumn
from colspark.columns.decode import decode
from colspark.columns.encode import encode
from colspark.columns.shapes import INT, Struct
from colspark.executor.operators.sampling import Between, FractionByKey


def drawn(rdd, seed):
    """Each row with the number that PySpark draws for it."""
    for partition, rows in enumerate(rdd.glom().collect()):
        stream = Random(seed ^ partition)
        for _ in range(10):
            stream.randint(0, 1)
        yield from ((row, stream.random()) for row in rows)


def test_masks_keep_the_rows_that_python_would(any_sc):
    rows = [(i % 3, 2**70 if i % 997 == 0 else i) for i in range(6000)]
    pairs = any_sc.parallelize(rows, 3).filter(lambda p: p[1] % 5 != 1)
    draws, fractions = list(drawn(pairs, 11)), {0: 0.1, 1: 1, 2: 0.5}
    assert pairs.sample(False, 0.3, 11).collect() == [row for row, u in draws if u < 0.3]
    assert pairs.sampleByKey(False, fractions, 11).collect() == [r for r, u in draws if u < fractions[r[0]]]
    assert pairs.randomSplit([1, 3], 11)[1].values().sum() == sum(r[1] for r, u in draws if u >= 0.25)


def test_steps_around_samples_compile(make_sc):
    sc = make_sc(**{"colspark.compile": "require"})
    doubled = sc.range(1000).map(lambda x: 2 * x)
    rdd = doubled.sample(False, 0.5, 1).sample(False, 1.0).map(lambda x: x + 1)
    assert rdd.collect() == [row + 1 for row, u in drawn(doubled, 1) if u < 0.5]
    assert "on whole batches: sample -> int\n  compiled and fused: map" in rdd.explain()


def test_rows_that_share_a_list_still_do_after_a_sample(any_sc):
    def twice(x):
        shared = [x]
        return shared, shared

    rdd = any_sc.range(3).map(twice).sample(False, 1.0)
    assert rdd.map(lambda p: (p[0].reverse(), p[0] is p[1])[1]).collect() == [True] * 3


def test_a_key_without_a_fraction_fails_only_once_it_is_reached(any_sc):
    sampled = any_sc.parallelize([("oak", 1), ("ash", 2)], 1).sampleByKey(False, {"oak": 1.0})
    assert sampled.take(1) == [("oak", 1)]
    with pytest.raises(JobFailed, match="KeyError: 'ash'"):
        sampled.collect()


@pytest.mark.parametrize("sampler", [Between(3, 0.0, np.float32(0.4)), FractionByKey(3, {0: 0.2, 1: 0.7})])
def test_chunks_of_any_kind_share_one_stream(sampler):
    parts = [[(i % 2, i) for i in range(50)], [[i % 2, i] for i in range(50)], [(1, range(3))] * 50]
    chunks = sampler.of_chunks(2, [chunk for part in parts for chunk in encode(part)])
    expected = list(sampler(2, [row for part in parts for row in part]))
    assert [row for chunk in chunks for row in decode(chunk)] == expected


def test_a_mask_loads_no_field():
    unread = LazyColumn(INT, 100, lambda: pytest.fail("loaded"))
    [numbers] = encode(list(range(100)))
    [kept] = Between(1, 0.0, 0.5).of_chunks(0, [Column(Struct((INT, INT)), 100, (), [numbers, unread])])
    assert decode(kept.children[0]) == list(Between(1, 0.0, 0.5)(0, range(100)))
