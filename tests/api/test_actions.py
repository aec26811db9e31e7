import math
import statistics
import time
from operator import add

import numpy as np
import pytest

from colspark import JobFailed
from colspark.events import JobStarted, TaskEnded
from colspark.statcounter import StatCounter


def test_actions_on_no_rows(sc):
    for empty in (sc.parallelize([], 3), sc.emptyRDD()):
        assert (empty.sum(), empty.count(), empty.mean(), empty.countByValue()) == (0, 0, 0.0, {})
        assert empty.take(2) == empty.top(2) == empty.takeOrdered(2) == empty.takeSample(True, 2) == []
        assert math.isnan(empty.stdev())
        for action in (empty.first, empty.max, lambda: empty.reduce(add), lambda: empty.treeReduce(add)):  # noqa: B023
            with pytest.raises(ValueError, match="empty"):
                action()
        with pytest.raises(ValueError, match="empty"):
            empty.histogram(2)


def test_the_zero_is_applied_once_per_partition_and_once_more(any_sc):
    rdd = any_sc.range(4, numSlices=3)
    assert (rdd.fold(100, add), rdd.treeAggregate(100, add, add)) == (406, 306)


def test_take_scans_partitions_in_growing_rounds(sc):
    heard = []
    sc.addSparkListener(heard.append)
    assert sc.parallelize([], 100).take(1) == []
    sc.removeSparkListener(heard.append)
    rounds = "".join({JobStarted: " ", TaskEnded: "t"}.get(type(event), "") for event in heard)
    assert list(map(len, rounds.split())) == [1, 4, 20, 75]


def test_tree_actions_merge_in_pysparks_order(any_sc):
    letters = any_sc.parallelize("abcdefghi", 9)
    assert letters.treeReduce(add) == letters.treeAggregate("", add, add) == "adgbehcfi"
    assert letters.treeReduce(add, depth=1) == "abcdefghi"


def test_counts_come_in_order_of_first_appearance(any_sc):
    rows = [i * 7919 % 1000 for i in range(30_000)]
    counts = any_sc.parallelize(rows, 3).countByValue()
    assert list(counts.items()) == [(row, 30) for row in rows[:1000]]


def test_stats_equal_those_of_one_counter_per_partition(any_sc):
    rows = [math.sin(i) * 1e3 for i in range(20_000)]
    expected = StatCounter(rows[:10_000]).mergeStats(StatCounter(rows[10_000:]))
    rdd = any_sc.parallelize(rows[:10_000], 1) + any_sc.parallelize(rows[10_000:], 1)
    assert repr(rdd.stats().asDict()) == repr(expected.asDict())
    assert (rdd.mean(), rdd.sampleVariance()) == (expected.mean(), expected.sampleVariance())
    assert expected.sampleVariance() == pytest.approx(statistics.variance(rows))


def test_stats_of_vectors_and_of_nan(any_sc):
    vectors = any_sc.parallelize([np.array([1.0, 8.0]), np.array([3.0, 2.0])], 3).stats()
    assert [figure.tolist() for figure in (vectors.mean(), vectors.max(), vectors.min())] == [
        [2, 5],
        [3, 8],
        [1, 2],
    ]
    assert math.isnan(any_sc.parallelize([1.0, math.nan, 2.0], 1).stats().max())


def test_a_counter_can_merge_itself():
    counter = StatCounter([1, 3])
    assert (counter.mergeStats(counter).count(), counter.mean(), counter.variance()) == (4, 2.0, 1.0)


def test_histograms(any_sc):
    rdd = any_sc.parallelize([0, 1, 2.5, 5, None, math.nan, 10], 2)
    assert rdd.histogram(4) == ([0.0, 2.5, 5.0, 7.5, 10], [2, 1, 1, 1])
    assert rdd.histogram([0, 0.5, 1, 2.5, 3, 10])[1] == [1, 0, 1, 1, 2]
    assert rdd.histogram(1) == ([0, 10], [5])
    assert rdd.histogram((1, 2, 5)) == ((1, 2, 5), [1, 2])
    assert rdd.histogram([-math.inf, 1, math.inf]) == ([-math.inf, 1, math.inf], [1, 4])
    assert any_sc.parallelize(["ash", "elm", "oak"]).histogram(["a", "f", "z"]) == (["a", "f", "z"], [2, 1])


@pytest.mark.parametrize(
    "buckets, error, words",
    [
        (0, ValueError, ">= 1"),
        ([1], ValueError, "more than one"),
        ([1, None], ValueError, "None or NaN"),
        ([2, 1], ValueError, "sorted"),
        ([1, 1], ValueError, "duplicated"),
        (2.0, TypeError, "list or tuple"),
        (2, ValueError, "infinite"),
    ],
)
def test_bad_buckets(sc, buckets, error, words):
    with pytest.raises(error, match=words):
        sc.parallelize([1, math.inf]).histogram(buckets)


def test_estimates_come_from_the_partitions_that_finish(sc):
    def stall_the_last(index, rows):
        time.sleep(600 if index == 3 else 0)
        return rows

    rdd = sc.parallelize([1, 3] * 4, 4).mapPartitionsWithIndex(stall_the_last)
    total, mean = rdd.sumApprox(200, 0.9), rdd.meanApprox(200)
    assert (rdd.countApprox(200), total, total.confidence, mean) == (8, 16, 0.9, 2)
    assert total.low <= 16 <= total.high and mean.low <= 2 <= mean.high
    assert (sc.emptyRDD().countApprox(0), sc.emptyRDD().meanApprox(0).high) == (0, 0)


def test_each_key_gets_its_own_zero(any_sc):
    def append(values, value):
        values[0].append(value)
        return values

    pairs = any_sc.parallelize([(1, 1.0), (2, 2.0), (1, 3.0)], 1)
    assert sorted(pairs.aggregateByKey(([],), append, add).collect()) == [(1, ([1.0, 3.0],)), (2, ([2.0],))]
    sums = pairs.aggregateByKey(np.zeros(1), np.ndarray.__iadd__, add).mapValues(lambda total: total[0])
    assert sorted(sums.collect()) == [(1, 4.0), (2, 2.0)]


def test_foreach_partition_runs_a_generator_to_its_end(sc):
    seen = sc.accumulator(0)

    def visit(rows):
        for row in rows:
            yield seen.add(row)

    sc.range(5).foreachPartition(visit)
    assert seen.value == 10


def test_local_iterator_computes_partitions_as_they_are_read(sc):
    rows = sc.range(4, numSlices=2).map(lambda x: 6 // (3 - x)).toLocalIterator(prefetchPartitions=True)
    assert [next(rows), next(rows)] == [2, 3]
    with pytest.raises(JobFailed, match="ZeroDivisionError"):
        next(rows)


def test_pipe_streams_more_than_a_pipe_holds(sc):
    assert sc.range(200_000, numSlices=1).pipe("cat").map(int).sum() == sum(range(200_000))


def test_pipe_to_a_command_that_stops_reading(sc):
    assert sc.range(10**12, numSlices=1).pipe("head -n 2").collect() == ["0", "1"]
    assert sc.range(1, numSlices=1).pipe("printf 'é\\n\\nz'").collect() == ["é", "", "z"]


def test_pipe_reports_failures(sc):
    assert sc.range(3).pipe("false").collect() == []
    with pytest.raises(JobFailed, match="'false' exited with 1"):
        sc.range(3).pipe("false", checkCode=True).collect()
    with pytest.raises(JobFailed, match="ZeroDivisionError"):
        sc.range(3).map(lambda x: 1 / x).pipe("cat").collect()
