import pytest

from colspark.scheduler import commands, messages
from colspark.scheduler.scheduler import Capacity


@pytest.fixture
def dynamic(make_cluster):
    def make(executors=(), **settings):
        given = {f"spark.dynamicAllocation.{name}": value for name, value in settings.items()}
        return make_cluster(executors, **{"spark.dynamicAllocation.enabled": True}, **given)

    return make


def targets(cluster):
    return [request.total for request in cluster.seen(commands.RequestExecutors)]


def test_backlog_doubles_the_request_up_to_the_need(dynamic, rdd):
    cluster = dynamic()
    cluster.submit(rdd.source(10))
    cluster.wait(0.9)
    assert targets(cluster) == []
    cluster.wait(10)
    assert targets(cluster) == [1, 3, 7, 10]


def test_request_keeps_to_the_maximum_the_ratio_and_the_slots(dynamic, rdd):
    for cluster, most in [
        (dynamic(maxExecutors=2), 2),
        (dynamic(executorAllocationRatio=0.5), 6),
        (dynamic([("a", "h", 4)]), 3),
    ]:
        cluster.submit(rdd.source(12))
        cluster.wait(10)
        assert targets(cluster)[-1] == most


def test_target_drops_at_once_and_idle_executors_go_down_to_the_minimum(dynamic, rdd):
    cluster = dynamic([(name, "h", 1) for name in "abc"], minExecutors=1, initialExecutors=3)
    cluster.submit(rdd.source(3))
    cluster.wait(1)
    cluster.finish()
    cluster.wait(59)
    assert targets(cluster) == [1] and len(cluster.cores) == 3
    cluster.wait(2)
    assert len(cluster.cores) == 1


def test_executor_with_blocks_or_shuffle_files_is_kept_until_they_go(dynamic, rdd):
    cluster = dynamic([("a", "h", 1)])
    shuffled = rdd.shuffled(rdd.source(1), into=1)
    node = rdd.cached(shuffled)
    cluster.submit(node)
    cluster.finish()
    for message in (
        messages.BlocksDropped(node.id),
        messages.ShuffleDropped(shuffled.dependencies[0].shuffle_id),
    ):
        cluster.wait(100)
        assert list(cluster.cores) == ["a"]
        cluster.send(message)
    cluster.wait(0.2)
    assert not cluster.cores


def test_barrier_stage_asks_for_all_its_slots(dynamic, rdd):
    cluster = dynamic(executorAllocationRatio=0.1)
    cluster.submit(rdd.barrier(rdd.source(3)))
    cluster.wait(5)
    assert targets(cluster)[-1] == 3


@pytest.mark.parametrize("settings", [{"minExecutors": 3, "maxExecutors": 2}, {"executorAllocationRatio": 0}])
def test_impossible_settings_are_refused(dynamic, settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        dynamic(**settings)


@pytest.fixture
def elastic(make_cluster):
    return lambda executors, **settings: make_cluster(
        executors, capacity=Capacity(is_elastic=True), **settings
    )


def demand(cluster, after=0.3):
    cluster.wait(after)
    last = cluster.seen(commands.ReportDemand)[-1]
    return last.has_jobs, last.wanted, sorted(last.in_use)


def test_demand_is_one_executor_until_its_size_is_known_and_then_follows_the_backlog(elastic, rdd):
    cluster = elastic([])
    cluster.submit(rdd.source(40))
    assert demand(cluster, after=60) == (True, 1, [])
    cluster.add("a", "h", 8)
    assert demand(cluster) == (True, 5, ["a"])
    cluster.finish()
    assert demand(cluster, after=600) == (False, 0, [])
    assert list(cluster.cores) == ["a"] and targets(cluster) == []


def test_shuffle_files_hold_an_executor_during_jobs_and_blocks_until_they_go(elastic, rdd):
    cluster = elastic([(name, "h", 1) for name in "abc"])
    node = rdd.cached(rdd.shuffled(rdd.source(2), into=1))
    cluster.submit(node)
    writers = {task.executor.id for task in cluster.live()}
    cluster.finish(stage=0)
    [reader] = (task.executor.id for task in cluster.live())
    assert demand(cluster) == (True, 0, sorted({*writers, reader}))
    cluster.finish()
    assert demand(cluster) == (False, 0, [reader])
    cluster.send(messages.BlocksDropped(node.id))
    assert demand(cluster) == (False, 0, [])


def test_job_between_two_reviews_is_reported(elastic, rdd):
    cluster = elastic([("a", "h", 1)])
    cluster.wait(1.05)
    cluster.submit(rdd.source(1))
    cluster.finish()
    cluster.wait(1)
    assert [report.has_jobs for report in cluster.seen(commands.ReportDemand)] == [True, False]


def test_demand_follows_executor_instances_or_dynamic_allocation(elastic, rdd):
    fixed = elastic([], **{"spark.executor.instances": 8})
    fixed.submit(rdd.source(2))
    assert demand(fixed) == (True, 8, [])
    dynamic = elastic([("a", "h", 1)], **{"spark.dynamicAllocation.enabled": True})
    assert demand(dynamic, after=59) == (False, 0, ["a"])
    assert demand(dynamic, after=2) == (False, 0, [])
