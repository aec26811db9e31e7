from colspark.scheduler import messages

ONE_EXECUTOR = [("a", "h", 8)]


def test_fourth_failure_fails_the_job_with_the_first_cause(cluster, rdd):
    job, other = cluster.submit(rdd.source(2)), cluster.submit(rdd.source(1))
    for text in ("first", "second", "third"):
        cluster.fail(0, 1, text)
    assert cluster.live(0, 1)[0].started.attempt == 3
    cluster.fail(0, 1, "fourth")
    assert "Partition 1 of stage 0" in job.failure and "4 times" in job.failure
    assert job.failure.endswith("first") and job.cause.args == ("first",)
    assert cluster.running() == [(1, 0)] and not other.ended


def test_failure_that_cannot_be_retried_fails_the_job_at_once(cluster, rdd):
    job = cluster.submit(rdd.source(1))
    cluster.send(messages.TaskFinished(0, messages.Failed("no use", may_retry=False)))
    assert "no use" in job.failure


def test_lost_map_output_reruns_only_its_partition(cluster, rdd):
    job = cluster.submit(rdd.shuffled(rdd.source(3), into=2))
    cluster.finish(stage=0)
    cluster.finish(stage=1, partition=0)
    cluster.fail_fetch(stage=1, of_map=2)
    cluster.wait(0.2)
    assert cluster.running() == [(0, 2)]
    cluster.finish(stage=0)
    assert cluster.running() == [(1, 1)]
    cluster.finish()
    assert job.succeeded and cluster.merged[0, 2] == 1


def test_second_fetch_failure_drops_all_that_the_executor_holds(make_cluster, rdd):
    cluster = make_cluster(ONE_EXECUTOR)
    cluster.submit(rdd.shuffled(rdd.source(3), into=1))
    for of_map in (0, 1):
        cluster.finish(stage=0)
        cluster.fail_fetch(stage=1, of_map=of_map)
        cluster.wait(0.2)
    assert cluster.running() == [(0, 0), (0, 1), (0, 2)]


def test_fourth_failed_stage_attempt_fails_the_job(cluster, rdd):
    job = cluster.submit(rdd.shuffled(rdd.source(4), into=1))
    for of_map in range(4):
        assert not job.ended
        cluster.finish(stage=0)
        cluster.fail_fetch(stage=1, of_map=of_map)
        cluster.wait(0.2)
    assert "failed 4 times" in job.failure and "map 0 is damaged" in job.failure


def test_fetch_failures_do_not_count_against_the_task(make_cluster, rdd):
    cluster = make_cluster(**{"spark.task.maxFailures": 1})
    job = cluster.submit(rdd.shuffled(rdd.source(1), into=1))
    cluster.finish(stage=0)
    cluster.fail_fetch(stage=1, of_map=0)
    cluster.wait(0.2)
    cluster.finish()
    assert job.succeeded


def test_late_fetch_failure_does_not_drop_the_new_output(cluster, rdd):
    cluster.submit(rdd.shuffled(rdd.source(1), into=2))
    cluster.finish(stage=0)
    cluster.fail_fetch(stage=1, of_map=0, partition=0)
    cluster.wait(0.2)
    cluster.finish(stage=0)
    cluster.fail_fetch(stage=1, of_map=0, partition=1)
    cluster.wait(1)
    assert cluster.running() == [(1, 0), (1, 1)]


def test_task_of_a_failed_attempt_still_counts_and_stops_its_successor(cluster, rdd):
    job = cluster.submit(rdd.shuffled(rdd.source(1), into=2))
    cluster.finish(stage=0)
    cluster.fail_fetch(stage=1, of_map=0, partition=0)
    cluster.wait(0.2)
    cluster.finish(stage=0)
    old, _ = cluster.live(1, 1)
    cluster.succeed(old)
    assert job.results == {1: 1} and cluster.running() == [(1, 0)]


def test_lost_executor_gives_up_its_running_and_finished_maps(make_cluster, rdd):
    cluster = make_cluster([("a", "h1", 2)])
    cluster.submit(rdd.shuffled(rdd.source(3), into=1))
    cluster.add("b", "h2", 4)
    cluster.finish(partition=0)
    cluster.finish(partition=2)
    [late] = cluster.live(on="a")
    cluster.lose("a")
    cluster.succeed(late)
    assert cluster.running() == cluster.running(on="b") == [(0, 0), (0, 1)]


def test_crashes_count_against_a_task_but_shutdowns_do_not(make_cluster, rdd):
    cluster = make_cluster([], **{"spark.task.maxFailures": 2})
    job = cluster.submit(rdd.source(1))
    for number, is_crash in enumerate([False, False, True, False, True]):
        assert not job.ended
        cluster.add(f"e{number}", "h", 1)
        cluster.lose(f"e{number}", is_crash)
    assert "Executor e2 was lost" in job.failure


def test_doubled_report_counts_once(cluster, rdd):
    cluster.submit(rdd.source(2))
    [task] = cluster.live(partition=0)
    cluster.succeed(task)
    cluster.succeed(task)
    assert cluster.merged == {(0, 0): 1}


def straggling(make_cluster, rdd, executors, **settings):
    cluster = make_cluster(
        executors, **{"spark.speculation": True, "spark.speculation.quantile": 0.75, **settings}
    )
    job = cluster.submit(rdd.source(4))
    cluster.wait(1)
    for partition in range(3):
        cluster.finish(partition=partition)
    return cluster, job


def test_straggler_gets_one_copy_on_another_host_and_the_winner_stops_the_loser(make_cluster, rdd):
    cluster, job = straggling(make_cluster, rdd, [("a", "h1", 4), ("b", "h1", 4), ("c", "h2", 4)])
    cluster.wait(1.9)
    assert cluster.running() == [(0, 3)]
    cluster.wait(60)
    first, copy = cluster.live()
    assert copy.started.speculative and copy.executor.host != first.executor.host
    cluster.succeed(copy)
    assert job.succeeded and first.id in cluster.killed
    cluster.succeed(first)
    assert cluster.merged[0, 3] == 1


def test_on_one_host_the_copy_goes_to_another_executor(make_cluster, rdd):
    cluster, _ = straggling(make_cluster, rdd, [("a", "h", 4), ("b", "h", 4)])
    cluster.wait(60)
    assert {task.executor.id for task in cluster.live()} == {"a", "b"}


def test_failed_copy_leaves_the_other_running_alone(make_cluster, rdd):
    cluster, _ = straggling(make_cluster, rdd, [("a", "h1", 4), ("b", "h2", 4)])
    cluster.wait(60)
    cluster.fail(0, 3)
    assert cluster.running() == [(0, 3)]


def test_no_copies_unless_asked_for(make_cluster, rdd):
    cluster, _ = straggling(
        make_cluster, rdd, [("a", "h1", 4), ("b", "h2", 4)], **{"spark.speculation": False}
    )
    cluster.wait(60)
    assert cluster.running() == [(0, 3)]
