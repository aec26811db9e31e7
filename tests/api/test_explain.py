import os
import pickle
import re
from operator import add

import pytest

from colspark import Row
from colspark.events import JobStarted, TaskEnded


def lines_of(rdd):
    return [re.sub(r"test_explain\.py:\d+", "here", line.strip()) for line in rdd.explain().splitlines()]


def encoded(pair):
    return pickle.dumps(pair)


def test_it_follows_the_rows_through_shuffles_without_a_job(make_sc):
    sc = make_sc(**{"colspark.compile": "always"})
    heard = []
    sc.addSparkListener(heard.append)
    totals = sc.range(9, numSlices=3).keyBy(lambda x: x % 2).filter(lambda p: p[1] > 0).reduceByKey(add, 1)
    assert lines_of(totals.leftOuterJoin(totals.mapValues(lambda n: n / 2)).values()) == [
        "Stage 1, 3 tasks",
        "range at here -> int",
        "compiled and fused: keyBy, filter, reduceByKey -> tuple[int, int]",
        "shuffle into 1 partition for reduceByKey",
        "Stage 2, 1 task",
        "read a shuffle: that of stage 1",
        "compiled, merging by key: reduceByKey -> tuple[int, int]",
        "compiled and fused: mapValues -> tuple[int, float]",
        "leftOuterJoin at here -> tuple[int, tuple[int, None | float]]",
        "compiled and fused: values -> tuple[int, None | float]",
    ]
    sc.removeSparkListener(heard.append)
    assert not any(isinstance(event, JobStarted) for event in heard)


def test_it_names_each_function_that_does_not_compile(sc):
    rdd = sc.range(9).keyBy(abs).mapValues(encoded).map(lambda p: p[::-1]).map(lambda p: (os.getpid(), p))
    fused, first, between, second, reducer = lines_of(rdd.reduceByKey(lambda a, b: encoded(a)))[2:7]
    assert fused == "compiled and fused: keyBy -> tuple[int, int]"
    assert re.match(r"mapValues at here: not compiled: encoded \(here\): .*dumps", first)
    assert between.startswith("map: whether it compiles depends on the type of its rows")
    assert re.match(r"map at here: not compiled: <lambda> \(here\): .*getpid", second)
    assert re.match(r"reduceByKey at here, <lambda> \(here\): not compiled: encoded .*dumps", reducer)


def test_it_says_when_the_rows_or_the_setting_are_the_reason(make_sc):
    assert "no rows of a type that columns hold" in make_sc().parallelize([object()]).map(str).explain()
    assert "colspark.compile is never" in make_sc(**{"colspark.compile": "never"}).range(3).map(abs).explain()


def test_it_names_each_callee_when_it_knows_no_types(sc):
    rdd = sc.range(9).map(encoded).map(lambda _: os.getpid()).map(lambda _: os.getcwd())
    first, second, reducer = lines_of(rdd.keyBy(abs).reduceByKey(add))[3:5] + lines_of(rdd.distinct())[-3:-2]
    assert "`os.getpid` does not compile" in first and "`os.getcwd` does not compile" in second
    assert "merging by key: whether it compiles depends" in reducer


@pytest.mark.parametrize(
    ("rows", "line"),
    [
        (20_000, "compiled and fused: map -> int  [rows: 20,000 compiled]"),
        (20, "compiles, but ran in Python: map -> int  [rows: 20 interpreted]"),
    ],
)
def test_it_and_the_event_log_show_the_plan_that_ran(make_sc, tmp_path, rows, line):
    sc = make_sc(**{"spark.eventLog.enabled": "true", "spark.eventLog.dir": str(tmp_path)})
    rdd = sc.range(rows, numSlices=1).map(lambda x: x + 1)
    assert "When it last ran:" not in lines_of(rdd)
    rdd.collect()
    assert lines_of(rdd)[3:6] == ["When it last ran:", "range at here", line]
    sc.stop()
    assert line.partition("  [")[0] in next(tmp_path.iterdir()).read_text()


def test_it_is_short_for_wide_rows_and_shows_as_text(sc):
    text = sc.parallelize([Row(**{f"field_{i}": i for i in range(30)})]).filter(lambda r: r.field_9).explain()
    assert "... 26 more)" in text and max(map(len, text.splitlines())) < 120
    assert repr(text) == str(text)


BUILT_INS = {
    "stats": lambda rdd: rdd.stats(),
    "mean": lambda rdd: rdd.mean(),
    "max": lambda rdd: rdd.max(),
    "min by key": lambda rdd: rdd.min(key=lambda x: -x),
    "even histogram": lambda rdd: rdd.histogram(3),
    "uneven histogram": lambda rdd: rdd.histogram([0, 1, 10]),
    "countByValue": lambda rdd: rdd.countByValue(),
    "intersection": lambda rdd: rdd.intersection(rdd).count(),
    "lookup": lambda rdd: rdd.zipWithUniqueId().lookup(3),
    "flatMapValues": lambda rdd: rdd.keyBy(abs).flatMapValues(range).count(),
}


@pytest.mark.parametrize("name", BUILT_INS)
def test_built_in_methods_run_in_kernels(make_sc, name):
    sc = make_sc(**{"colspark.compile": "always"})
    heard = []
    sc.addSparkListener(heard.append)
    BUILT_INS[name](sc.parallelize([i % 7 for i in range(1000)], 1))
    sc.removeSparkListener(heard.append)
    metrics = [event.metrics for event in heard if isinstance(event, TaskEnded)]
    assert [(step.name, step.reason) for task in metrics for step in task.steps.values() if step.reason] == []
    assert sum(task.rows_compiled for task in metrics) >= 1000
