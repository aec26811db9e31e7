from colspark.scheduler import commands, messages
from colspark.scheduler.scheduler import Capacity


def answers(cluster):
    return [command.answer for command in cluster.seen(commands.AnswerBarrier)]


def test_tasks_start_together_and_later_jobs_cannot_starve_them(make_cluster, rdd):
    cluster = make_cluster([("a", "h1", 2), ("b", "h2", 1)])
    cluster.submit(rdd.source(2))
    cluster.submit(rdd.barrier(rdd.source(3)))
    cluster.submit(rdd.source(5))
    cluster.finish(stage=0, partition=0)
    assert cluster.running() == [(0, 1)]
    cluster.finish(stage=0)
    assert cluster.running() == [(1, 0), (1, 1), (1, 2)]
    assert cluster.live()[0].task_set.hosts == [task.executor.host for task in cluster.live()]


def test_all_gather_answers_in_partition_order_once_all_have_come(cluster, rdd):
    cluster.submit(rdd.barrier(rdd.source(2)))
    first, second = cluster.live()
    cluster.send(messages.BarrierReached(second.id, "two"))
    assert answers(cluster) == []
    cluster.send(messages.BarrierReached(first.id, "one"))
    assert answers(cluster) == [["one", "two"]] * 2


def test_waiting_for_a_task_that_has_ended_is_an_error(cluster, rdd):
    cluster.submit(rdd.barrier(rdd.source(2)))
    cluster.send(messages.BarrierReached(cluster.live(partition=0)[0].id, ""))
    cluster.finish(partition=1)
    assert "ended without reaching" in answers(cluster)[0]


def test_barrier_call_times_out(make_cluster, rdd):
    cluster = make_cluster(**{"spark.barrier.sync.timeout": 5})
    cluster.submit(rdd.barrier(rdd.source(2)))
    cluster.send(messages.BarrierReached(0, ""))
    cluster.wait(5)
    assert "Only 1 of 2" in answers(cluster)[0]


def test_one_failure_reruns_a_whole_map_stage(cluster, rdd):
    job = cluster.submit(rdd.shuffled(rdd.barrier(rdd.source(3)), into=1))
    cluster.finish(stage=0, partition=0)
    cluster.fail(0, 1)
    assert cluster.running() == []
    cluster.wait(0.2)
    assert cluster.running() == [(0, 0), (0, 1), (0, 2)]
    cluster.finish()
    assert job.succeeded and cluster.merged[0, 0] == 1


def test_one_failure_fails_a_result_stage(cluster, rdd):
    job = cluster.submit(rdd.barrier(rdd.source(2)))
    cluster.fail(0, 1)
    assert "not retried" in job.failure and cluster.running() == []


def test_too_few_slots_fails_after_the_checks_unless_more_come(make_cluster, rdd):
    cluster = make_cluster()
    doomed, lucky = cluster.submit(rdd.barrier(rdd.source(20))), cluster.submit(rdd.barrier(rdd.source(9)))
    cluster.wait(38 * 15 + 1)
    cluster.add("c", "h3", 1)
    cluster.finish()
    assert lucky.succeeded and not doomed.ended
    cluster.wait(15)
    assert "needs 20 slots at once, but there are 9" in doomed.failure


def test_too_few_slots_fails_at_once_where_no_more_can_come(make_cluster, rdd):
    cluster = make_cluster(capacity=Capacity(most_slots=8))
    assert "needs 9 slots" in cluster.submit(rdd.barrier(rdd.source(9))).failure


def test_coalesce_union_and_partial_jobs_are_refused(cluster, rdd):
    node = rdd.barrier(rdd.source(4))
    assert "number of partitions" in cluster.submit(rdd.coalesced(node, 2)).failure
    assert "number of partitions" in cluster.submit(rdd.union(node, rdd.source(1))).failure
    assert "all its partitions" in cluster.submit(node, [0]).failure
