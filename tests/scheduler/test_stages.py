import gc
import weakref

import pytest

from colspark.core import events
from colspark.core.errors import FetchFailed
from colspark.scheduler import commands, messages
from colspark.scheduler.stage import SPARE_NODES


def test_reduce_stage_waits_for_every_map(cluster, rdd):
    job = cluster.submit(rdd.shuffled(rdd.source(3), into=2))
    cluster.finish(stage=0, partition=0)
    assert cluster.running() == [(0, 1), (0, 2)]
    cluster.finish(stage=0)
    assert cluster.running() == [(1, 0), (1, 1)]
    cluster.finish()
    assert job.succeeded and job.results == {0: 0, 1: 1}


def test_independent_parents_run_together(cluster, rdd):
    cluster.submit(rdd.shuffled(rdd.source(1), rdd.source(2), into=1))
    assert cluster.running() == [(0, 0), (1, 0), (1, 1)]


def test_only_the_partitions_asked_for_run(cluster, rdd):
    cluster.submit(rdd.source(5), [3, 1, 3])
    assert cluster.running() == [(0, 1), (0, 3)]


def test_job_without_partitions_ends_at_once(cluster, rdd):
    job = cluster.submit(rdd.shuffled(rdd.source(2), into=2), [])
    assert job.succeeded and job.settled and cluster.running() == []


def test_finished_shuffle_is_skipped_by_the_next_job(cluster, rdd):
    node = rdd.shuffled(rdd.source(2), into=1)
    cluster.submit(node)
    cluster.finish()
    cluster.submit(node)
    assert cluster.running() == [(2, 0)]
    started = cluster.seen(events.JobStarted)[1]
    assert [stage.id for stage in started.stages] == [0, 2] and started.skipped == (0,)


def test_cached_node_hides_the_shuffle_behind_it(cluster, rdd):
    shuffled = rdd.shuffled(rdd.source(2), into=1)
    node = rdd.cached(shuffled)
    cluster.submit(node)
    cluster.finish()
    cluster.send(messages.ShuffleDropped(shuffled.dependencies[0].shuffle_id, for_good=False))
    cluster.submit(node)
    assert cluster.running() == [(2, 0)]


def test_evicted_block_brings_back_the_shuffle_behind_it(cluster, rdd):
    shuffled = rdd.shuffled(rdd.source(2), into=1)
    node, shuffle_id = rdd.cached(shuffled), shuffled.dependencies[0].shuffle_id
    cluster.submit(node)
    cluster.finish()
    cluster.send(messages.ShuffleDropped(shuffle_id, for_good=False))
    job = cluster.submit(node)
    cluster.send(messages.TaskFinished(cluster.live()[0].id, FetchFailed(shuffle_id, None, None, "unknown")))
    cluster.wait(1)
    assert cluster.running() == [(0, 0), (0, 1)]
    cluster.finish()
    assert job.succeeded


def cached_rounds(cluster, rdd, node):
    for _ in range(2 * SPARE_NODES):
        node = rdd.cached(node)
        cluster.submit(node)
        cluster.finish()
    return node


def test_long_lineage_behind_a_cached_node_is_left_out_until_a_task_needs_it(cluster, rdd):
    job = cluster.submit(rdd.mapped(cached_rounds(cluster, rdd, rdd.source(1))))
    [task] = cluster.live()
    assert len(task.task_set.stage.plan().nodes) == 2
    cluster.send(messages.TaskFinished(task.id, FetchFailed(None, None, None, "evicted")))
    cluster.wait(1)
    assert len(cluster.live()[0].task_set.stage.plan().nodes) == 2 * SPARE_NODES + 2
    cluster.finish()
    assert job.succeeded


@pytest.mark.parametrize("is_last", [False, True])
def test_barrier_stage_keeps_its_whole_lineage(cluster, rdd, is_last):
    node = cached_rounds(cluster, rdd, rdd.source(1) if is_last else rdd.barrier(rdd.source(1)))
    cluster.submit(rdd.barrier(node) if is_last else node)
    stage = cluster.live()[0].task_set.stage
    assert stage.is_barrier and len(stage.plan().nodes) == 2 * SPARE_NODES + 2


def test_two_jobs_share_a_running_stage_which_outlives_the_first(cluster, rdd):
    node = rdd.shuffled(rdd.source(2), into=1)
    first, second = cluster.submit(node), cluster.submit(node)
    cluster.send(messages.CancelJobs("no reason", job_id=first.id))
    assert "[SPARK_JOB_CANCELLED]" in first.failure
    assert cluster.running() == [(0, 0), (0, 1)]
    cluster.finish()
    assert second.succeeded


def test_cancelling_picks_jobs_by_group_and_tag(cluster, rdd):
    grouped = cluster.submit(rdd.source(1), **{"spark.jobGroup.id": "g"})
    tagged = cluster.submit(rdd.source(1), **{"spark.job.tags": "s,t"})
    plain = cluster.submit(rdd.source(1))
    cluster.send(messages.CancelJobs("why", group="g"))
    assert [job.ended for job in (grouped, tagged, plain)] == [True, False, False]
    cluster.send(messages.CancelJobs("why", tag="t"))
    assert tagged.ended and cluster.running() == [(2, 0)]
    assert cluster.status.jobs[grouped.id].status == "FAILED"


def test_killed_task_keeps_its_core_until_it_reports(make_cluster, rdd):
    cluster = make_cluster([("a", "h", 1)])
    job = cluster.submit(rdd.source(2))
    cluster.send(messages.CancelJobs("why"))
    cluster.submit(rdd.source(1))
    assert cluster.running() == [] and not job.settled
    cluster.confirm_kills()
    assert cluster.running() == [(1, 0)] and job.settled


def test_unserializable_stage_fails_only_its_job(cluster, rdd):
    bad = rdd.source(2)
    cluster.unserializable.add(bad.id)
    failed, other = cluster.submit(rdd.shuffled(bad, rdd.source(1), into=1)), cluster.submit(rdd.source(1))
    assert "could not be serialized" in failed.failure and isinstance(failed.cause, TypeError)
    assert len(cluster.running()) == 1
    cluster.finish()
    assert other.succeeded


def test_lineage_ten_thousand_deep(cluster, rdd):
    node = rdd.source(1)
    for _ in range(10_000):
        node = rdd.shuffled(rdd.mapped(node), into=1)
    for _ in range(10_000):
        node = rdd.mapped(node)
    job = cluster.submit(node)
    cluster.finish()
    assert job.succeeded and len(cluster.seen(events.StageSubmitted)) == 10_001


def test_finished_job_keeps_no_lineage_alive(cluster, rdd):
    gc.disable()
    try:
        node = rdd.cached(rdd.shuffled(rdd.source(2), into=2))
        cluster.submit(node)
        cluster.finish()
        reference = weakref.ref(node)
        assert {type(watch.owner) for watch in cluster.seen(commands.Watch)} == {
            type(node),
            type(node.dependencies[0].parent.dependencies[0]),
        }
        del node, cluster.jobs[:], cluster.commands[:]
        assert reference() is None
    finally:
        gc.enable()


def test_status_counts_tasks_and_forgets_old_jobs(cluster, rdd):
    cluster.status._retained_jobs = 1
    cluster.submit(rdd.source(3))
    cluster.finish(partition=0)
    cluster.fail(stage=0, partition=1)
    stage = cluster.status.stages[0]
    assert (stage.active_tasks, stage.completed_tasks, stage.failed_tasks) == (2, 1, 1)
    cluster.finish()
    cluster.submit(rdd.source(1))
    cluster.finish()
    assert list(cluster.status.jobs) == list(cluster.status.stages) == [1]


def test_running_tasks_keep_a_shuffle_that_a_checkpoint_cuts_off(cluster, rdd):
    node = rdd.shuffled(rdd.source(1), into=1)
    dependency = weakref.ref(node.dependencies[0])
    cluster.submit(node)
    cluster.finish(stage=0)
    node.dependencies = ()
    cluster.commands.clear()
    assert dependency() is not None
    cluster.finish()
    assert dependency() is None
