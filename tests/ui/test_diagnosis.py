import os
import subprocess
import sys

import pytest

from colspark.core import events
from colspark.core.metrics import OperatorMetrics, StepMetrics
from colspark.ui import views
from colspark.ui.event_log import newest_log
from colspark.ui.report import read_history

FAST = {"rows_compiled": 1000, "input_rows": 1000}
PLAN = {"plan": [OperatorMetrics(text="range")]}


def titles(story):
    return [finding["title"] for finding in story.job_view()["findings"]]


def test_a_refused_step_is_named_with_its_reason(story):
    step = StepMetrics("map", rows_interpreted=500, reason="it calls re.match")
    slow = {"rows_interpreted": 500, "steps": {(0, 0): step}}
    [finding] = story.simple_job((0, 2, slow), (0, 2, slow)).job_view()["findings"]
    assert finding["title"] == "map ran in Python, on 1,000 rows"
    assert finding["reasons"] == ("it calls re.match",)
    assert finding["seconds"] == pytest.approx(2)


@pytest.mark.parametrize(
    ("tasks", "title"),
    [
        ([(0, 1, FAST)] * 2, "No cause stands out. The longest stage is collect at job.py:3"),
        ([(0, 1, FAST | {"rows_stepped_aside": 1})] * 2, "No cause stands out"),
        ([(0, 1, FAST | {"rows_stepped_aside": 1000})] * 2, "2,000 rows (50%) stepped aside to Python"),
        ([(0, 1, {"run_seconds": 1.0, "worker_seconds": 0.9})] * 2, "collect at job.py:3 ran in Python"),
        ([(0, 1, FAST | {"compile_seconds": 0.8})] * 2, "Kernels were compiled"),
        ([(0, 1, FAST | {"spill_bytes": 2**20})] * 2, "2.0 MiB spilled to disk"),
        ([(0, 1, FAST | {"fetch_wait_seconds": 0.5})] * 2, "Tasks waited for data"),
        ([(0, 1, FAST)], "Only 1 partition for 2 cores"),
        ([(3, 4, FAST)] * 2, "No task of this job was running"),
        ([(i / 1000, (i + 1) / 1000, FAST) for i in range(100)], "100 tasks of 1.00 ms on average"),
        (
            [(0, 1, FAST), (0, 9, FAST | {"input_rows": 9000}), (1, 2, FAST)],
            "Partition 1 took 9 times as long as usual, with 9,000 rows against 1,000",
        ),
        (
            [(0, 1, FAST), (0, 9, FAST | {"produced_rows": 10**6}), (1, 2, FAST | {"produced_rows": 2000})],
            "Partition 1 took 9 times as long as usual, as it produced 1,000,000 rows against 1,000",
        ),
        ([(0, 1, FAST), (0, 9, FAST), (1, 2, FAST)], "Partition 1 took 9 times as long as usual"),
        ([(0, 0.5, FAST), (0, 0.1, FAST), (0.1, 0.2, FAST)], "No cause stands out"),
        (
            [(0, 0.9, FAST), *[(0, 0.1, FAST)] * 3, (0.1, 0.6, FAST | {"input_rows": 9000})],
            "Partition 4 took 5 times as long as usual, with 9,000 rows",
        ),
        ([(0, 1, FAST | PLAN | {"compile_seconds": 0.8, "code_built": 1})] * 2, "Kernels were compiled"),
        ([(0, 1, FAST | PLAN | {"compile_seconds": 0.8})] * 2, "No cause stands out"),
    ],
)
def test_each_cause_is_found_alone(story, tasks, title):
    [found] = titles(story.simple_job(*tasks))
    assert found.startswith(title)


def test_one_partition_is_no_fault_when_a_task_takes_both_cores(make_story):
    story = make_story(settings={"spark.task.cpus": "2"})
    assert titles(story.simple_job((0, 1, FAST)))[0].startswith("No cause")


def test_a_small_cost_in_every_round_adds_up(story):
    stages = [story.stage(number, 1) for number in range(40)]
    story.start_job(*stages)
    for at, stage in enumerate(stages):
        story.submit(stage, at)
        story.task(stage, 0, at, at + 1, **FAST)
        story.end_stage(stage, at + 1)
    story.end_job(40)
    assert titles(story) == ["Only 1 partition for 2 cores; likewise in 39 more stages"]


def test_the_split_accounts_for_every_slot(story):
    stage = story.stage(0, 2)
    story.start_job(stage)
    story.submit(stage)
    story.task(stage, 0, 0, 1, "failed", failure="boom")
    story.task(stage, 0, 1, 4, attempt=1, compile_seconds=1.0, **FAST)
    story.task(stage, 1, 0, 2.5, rows_interpreted=5)
    story.end_stage(stage, 4)
    story.end_job(4)
    view = story.job_view()
    expected = {"kernel": 2, "python": 2.5, "compile": 1, "wasted": 1, "killed": 0, "running": 0, "idle": 1.5}
    assert view["split"] == pytest.approx(expected)
    assert view["stages"][0]["failures"] == [("boom", 1)]
    assert "1 task failed" in titles(story)


def test_a_job_that_joins_a_running_stage_shows_only_its_own_time(story):
    stage = story.stage(0, 1)
    story.start_job(stage)
    story.submit(stage)
    story.start_job(stage, job=1, at=3)
    story.task(stage, 0, 0, 4, **FAST)
    story.end_stage(stage, 4)
    story.end_job(4, job=1)
    assert story.job_view(1)["split"]["kernel"] == pytest.approx(1)


def test_cached_blocks_are_followed_until_they_go(make_story):
    story = make_story(executors=("one", "two"))
    story.start_job(story.stage(0, 1))
    for block in [(0, "one", "memory", 10), (1, "one", "memory", 20), (1, "one", "disk", 15)]:
        story.add(events.BlockUpdated, 1, 7, *block)
    story.add(events.BlockUpdated, 1, 7, 2, "two", "memory", 40)
    story.add(events.ExecutorRemoved, 1, "two", "died")
    [cached] = views.application(story.history(), None)["cached"]
    assert (cached["cached"], cached["memory"], cached["disk"]) == (2, 10, 15)
    story.add(events.BlockUpdated, 1, 7, 0, "one", None, 0)
    assert "Lack of memory dropped 1 cached partition" in titles(story)
    story.add(events.NodeUnpersisted, 2, 7)
    assert views.application(story.history(), None)["cached"] == []


def test_old_jobs_are_forgotten_by_count_and_by_weight(story, monkeypatch):
    for job in range(5):
        story.simple_job((0, 1, FAST), job=job)
    assert list(story.history(retained_jobs=2).jobs) == [3, 4]
    monkeypatch.setattr("colspark.ui.history.MAX_WEIGHT", 1)
    assert list(story.history(retained_jobs=2).jobs) == [4]
    assert len(story.history().jobs) == 5


def test_a_long_stage_still_lists_its_refused_step(story):
    stage = story.stage(0, 1, steps=("map",) * 10_000)
    story.start_job(stage)
    story.submit(stage)
    story.task(stage, 0, 0, 1, steps={(0, 5000): StepMetrics("map", reason="odd")})
    steps = story.job_view()["stages"][0]["steps"]
    assert len(steps) < 30
    assert [step["reason"] for step in steps if "reason" in step] == ["odd"]


def test_real_tasks_report_how_each_step_ran(make_sc, tmp_path):
    sc = make_sc(
        **{"colspark.compile": "always", "spark.eventLog.enabled": True, "spark.eventLog.dir": tmp_path}
    )
    rows = sc.range(100).map(lambda x: (x % 3, x * 2**57 % 5)).reduceByKey(lambda a, b: a + b)
    rows.map(lambda _: os.getpid()).collect()
    sc.stop()
    first, second = views.job(read_history(newest_log(tmp_path)), 0, now=None)["stages"]
    assert [step["name"] for step in first["steps"]] == ["range", "map", "reduceByKey"]
    # From 64 on, the product overflows.
    assert (first["steps"][1]["compiled"], first["steps"][1]["stepped_aside"]) == (64, 36)
    combine, refused = second["steps"]
    assert combine["compiled"] > 0
    assert (refused["interpreted"], "getpid" in refused["reason"]) == (3, True)


@pytest.mark.parametrize("mode", ["always", "never"])
def test_real_joins_report_the_rows_that_they_produce(make_sc, mode):
    sc, heard = make_sc(**{"colspark.compile": mode}), []
    sc.addSparkListener(listener := heard.append)
    pairs = sc.range(400, numSlices=2).map(lambda x: (0 if x < 200 else x, x))
    assert pairs.join(pairs, 2).count() == 40_200
    sc.removeSparkListener(listener)
    ended = [event for event in heard if isinstance(event, events.TaskEnded)]
    assert max(event.metrics.produced_rows for event in ended) == 40_100


def test_only_the_run_that_compiles_counts_code_as_built(tmp_path):
    job = (
        "import sys, colspark\n"
        "conf = colspark.SparkConf().set('spark.eventLog.enabled', True)\n"
        "conf.set('spark.eventLog.dir', sys.argv[1])\n"
        "colspark.SparkContext('local', conf=conf).range(10**5).map(lambda x: x * 3).sum()\n"
    )
    built = []
    for logs in (tmp_path / "first", tmp_path / "second"):
        environment = os.environ | {"COLSPARK_CACHE_DIR": str(tmp_path / "cache")}
        subprocess.run([sys.executable, "-c", job, logs], env=environment, check=True)
        [stage] = views.job(read_history(newest_log(logs)), 0, now=None)["stages"]
        built.append(stage["metrics"]["code_built"])
    assert built[0] > 0 and built[1] == 0
