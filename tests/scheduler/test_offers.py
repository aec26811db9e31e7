import cProfile
import os
import pstats
from collections import Counter

from colspark.scheduler import commands
from colspark.scheduler.pool import PoolRule
from colspark.scheduler.scheduler import Capacity

FAIR = {"spark.scheduler.mode": "FAIR"}


def pool(name):
    return {"spark.scheduler.pool": name}


def tasks_by_stage(cluster):
    return Counter(stage for stage, _ in cluster.running())


def test_each_task_takes_its_cpus(make_cluster, rdd):
    cluster = make_cluster([("a", "h", 5)], **{"spark.task.cpus": 2})
    cluster.submit(rdd.source(9))
    assert cluster.running() == [(0, 0), (0, 1)]


def test_task_that_fits_no_executor_fails_at_once(make_cluster, rdd):
    cluster = make_cluster([("a", "h", 1)], **{"spark.task.cpus": 2})
    assert "spark.task.cpus" in cluster.submit(rdd.source(1)).failure


def test_tasks_are_spread_and_offers_are_shuffled(make_cluster, rdd):
    chosen = set()
    for seed in range(10):
        cluster = make_cluster(seed=seed)
        cluster.submit(rdd.source(2))
        assert len(cluster.running(on="a")) == 1
        chosen.add(cluster.live(partition=0)[0].executor.id)
    assert chosen == {"a", "b"}


def test_fifo_serves_the_earlier_job_first_even_in_its_later_stage(make_cluster, rdd):
    cluster = make_cluster([("a", "h", 1)])
    cluster.submit(rdd.shuffled(rdd.source(1), into=1), **pool("ignored"))
    cluster.submit(rdd.source(3))
    cluster.finish(stage=0)
    assert cluster.running() == [(1, 0)]


def test_fair_pools_share_by_weight(make_cluster, rdd):
    cluster = make_cluster([], [PoolRule("heavy", weight=3)], **FAIR)
    cluster.submit(rdd.source(20), **pool("undeclared"))
    cluster.submit(rdd.source(20), **pool("heavy"))
    cluster.add("a", "h", 8)
    assert tasks_by_stage(cluster) == {0: 2, 1: 6}


def test_minimum_share_comes_before_weight(make_cluster, rdd):
    cluster = make_cluster([], [PoolRule("heavy", weight=100), PoolRule("owed", min_share=3)], **FAIR)
    cluster.submit(rdd.source(20), **pool("heavy"))
    cluster.submit(rdd.source(20), **pool("owed"))
    cluster.add("a", "h", 4)
    assert tasks_by_stage(cluster) == {0: 1, 1: 3}


def test_jobs_of_one_pool_go_in_order_unless_it_is_fair_inside(make_cluster, rdd):
    for is_fair, expected in [(False, {0: 4}), (True, {0: 2, 1: 2})]:
        cluster = make_cluster([], [PoolRule("p", is_fair=is_fair)], **FAIR)
        cluster.submit(rdd.source(9), **pool("p"))
        cluster.submit(rdd.source(9), **pool("p"))
        cluster.add("a", "h", 4)
        assert tasks_by_stage(cluster) == expected


def cached_on_a(make_cluster, rdd):
    cluster = make_cluster([("a", "h1", 1)])
    node = rdd.cached(rdd.source(4))
    cluster.submit(node)
    cluster.finish()
    cluster.add("b", "h1", 1)
    cluster.add("c", "h2", 1)
    cluster.submit(rdd.mapped(node))
    return cluster, node


def test_tasks_wait_for_their_block_then_its_host_then_go_anywhere(make_cluster, rdd):
    cluster, node = cached_on_a(make_cluster, rdd)

    def places():
        return [(task.executor.id, task.started.locality) for task in cluster.live()]

    cluster.wait(2.9)
    assert places() == [("a", "PROCESS_LOCAL")]
    cluster.wait(3)
    assert places()[1:] == [("b", "NODE_LOCAL")]
    cluster.wait(0.2)
    assert places()[2:] == [("c", "ANY")]
    assert cluster.seen(commands.Launch)[-1].blocks == {(node.id, 2): "a"}


def test_nobody_waits_for_a_lost_executor(make_cluster, rdd):
    cluster, _ = cached_on_a(make_cluster, rdd)
    cluster.lose("a")
    assert {task.executor.id for task in cluster.live()} == {"b", "c"}


def test_slots_that_one_job_turns_down_go_to_the_next(make_cluster, rdd):
    cluster, _ = cached_on_a(make_cluster, rdd)
    cluster.submit(rdd.source(2))
    assert tasks_by_stage(cluster) == {1: 1, 2: 2}


def test_reducers_go_where_most_of_their_input_is(make_cluster, rdd):
    for seed in range(5):
        cluster = make_cluster(seed=seed)
        cluster.submit(rdd.shuffled(rdd.source(2), into=3))
        cluster.succeed(cluster.live(on="a")[0], size=1)
        cluster.succeed(cluster.live(on="b")[0], size=99)
        assert cluster.running(on="b") == [(1, 0), (1, 1), (1, 2)]


def test_source_partition_returns_to_the_executor_that_read_it(cluster, rdd):
    node, places = rdd.source(6), []
    for _ in range(5):
        cluster.submit(node)
        places.append({task.partition: task.executor.id for task in cluster.live()})
        cluster.finish()
    assert all(place == places[0] for place in places)


def test_job_waits_for_executors_with_a_warning(make_cluster, rdd):
    cluster = make_cluster([])
    cluster.submit(rdd.source(1))
    cluster.wait(5)
    [warning] = cluster.seen(commands.Warn)
    assert "waiting for executors" in warning.text
    cluster.add("a", "h", 1)
    assert cluster.running() == [(0, 0)]


def test_tasks_wait_for_the_registered_ratio_but_not_for_ever(make_cluster, rdd):
    for go_on in (lambda cluster: cluster.add("b", "h", 1), lambda cluster: cluster.wait(2)):
        ratio = {"spark.scheduler.minRegisteredResourcesRatio": 0.5}
        cluster = make_cluster([("a", "h", 1)], capacity=Capacity(expected_executors=4), **ratio)
        cluster.submit(rdd.source(1))
        cluster.wait(29)
        assert cluster.running() == []
        go_on(cluster)
        assert cluster.running() == [(0, 0)]


def test_work_per_task_is_flat_up_to_a_thousand_executors(make_cluster, rdd):
    """Work is counted in function calls. COLSPARK_SIMULATION_TASKS sets the size of the large run."""

    def calls_per_task(executors, tasks):
        cluster = make_cluster([(f"e{i}", f"h{i // 4}", 2) for i in range(executors)])
        cached = rdd.cached(rdd.source(tasks // 4))
        with cProfile.Profile(builtins=False) as profile:
            for node in (cached, rdd.shuffled(cached, into=tasks // 2)):
                job = cluster.submit(node)
                while cluster.tasks:
                    for task in list(cluster.tasks.values()):
                        cluster.now += 1e-5
                        cluster.succeed(task, size=0)
                assert job.succeeded
        return pstats.Stats(profile).total_calls / tasks

    many = int(os.environ.get("COLSPARK_SIMULATION_TASKS", "20000"))
    assert calls_per_task(1000, many) < 1.2 * calls_per_task(10, 1000)


def test_work_per_task_is_flat_in_a_long_chain_of_unions(make_cluster, rdd):
    def calls_per_task(length):
        cluster, node = make_cluster(), rdd.source(1)
        for _ in range(length):
            node = rdd.union(node, rdd.source(1))
        with cProfile.Profile(builtins=False) as profile:
            job = cluster.submit(node)
            cluster.finish()
        assert job.succeeded
        return pstats.Stats(profile).total_calls / length

    assert calls_per_task(1000) < 1.2 * calls_per_task(100)
