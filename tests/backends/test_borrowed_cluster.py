"""Clusters that someone else started. Their workers run in this process, over loopback connections."""

import logging
import socket
import time
from operator import add

import dask
import pytest
from distributed import Client, LocalCluster, Security

from colspark.backends.dask import claims, host, roster
from colspark.core import events
from colspark.core.errors import ColsparkError, JobFailed

ON_LOOPBACK = {
    "host": "127.0.0.1",
    "processes": False,
    "threads_per_worker": 1,
    "dashboard_address": "127.0.0.1:0",
    "worker_dashboard_address": "127.0.0.1:0",
    "scheduler_kwargs": {"dashboard": False},
    "silence_logs": logging.CRITICAL,
}


@pytest.fixture
def cluster():
    with LocalCluster(n_workers=2, protocol="tcp://", **ON_LOOPBACK) as cluster:
        yield cluster


def master(cluster):
    return cluster.scheduler_address.replace("tcp://", "dask://")


def sums(sc):
    return sc.range(100, numSlices=4).map(lambda x: (x % 3, x)).reduceByKey(add, 2)


SUMS = [(0, 1683), (1, 1617), (2, 1650)]


def executors(sc):
    return len(sc.statusTracker().getExecutorInfos())


def test_stopping_leaves_the_current_clients_cluster_clean_and_running(cluster, make_sc, until, tmp_path):
    def fittings():
        nodes = [*cluster.workers.values(), cluster.scheduler]
        return [(dict(node.handlers), set(node.plugins)) for node in nodes]

    with Client(cluster) as client:
        before = fittings()
        for _ in range(2):
            sc = make_sc("dask", **{"spark.local.dir": tmp_path})
            rdd = sums(sc).cache()
            assert sorted(rdd.collect()) == SUMS and executors(sc) == 2
            sc.stop()
            assert list(tmp_path.iterdir()) == []
            until(lambda: fittings() == before)
        assert client.submit(add, 1, 2).result() == 3


def test_the_clients_tls_settings_are_used(make_sc, certificate):
    key, cert = certificate
    roles = ("client", "scheduler", "worker")
    files = {f"tls_{role}_{kind}": path for role in roles for kind, path in (("key", key), ("cert", cert))}
    security = Security(require_encryption=True, tls_ca_file=cert, **files)
    with LocalCluster(n_workers=2, protocol="tls://", security=security, **ON_LOOPBACK) as tls, Client(tls):
        sc = make_sc("dask")
        assert sorted(sums(sc).collect()) == SUMS
        sc.stop()


def test_job_waits_for_workers_which_may_join_and_leave(cluster, make_sc, hear, until, caplog, monkeypatch):
    monkeypatch.setattr("colspark.scheduler.scheduler.FIRST_WARNING_SECONDS", 0.05)
    cluster.scale(0)
    until(lambda: not cluster.scheduler.workers)
    sc = make_sc(master(cluster))
    heard, rdd = hear(sc), sums(sc)
    job = rdd.collectAsync()
    until(lambda: "waiting for executors" in caplog.text)
    cluster.scale(1)
    assert sorted(job.result()) == SUMS
    [first] = cluster.workers.values()
    cluster.scale(2)
    until(lambda: executors(sc) == 2)
    cluster.sync(first.close)
    assert sorted(rdd.collect()) == SUMS
    assert "was shut down" in heard(events.ExecutorRemoved)[0].reason


def test_executors_are_taken_as_tasks_queue_and_given_back(cluster, make_sc, until):
    def handlers():
        return [name for worker in cluster.workers.values() for name in list(worker.handlers)]

    dynamic = {"enabled": True, "schedulerBacklogTimeout": "50ms", "executorIdleTimeout": "200ms"}
    sc = make_sc(master(cluster), **{f"spark.dynamicAllocation.{k}": v for k, v in dynamic.items()})
    assert executors(sc) == 0
    for _ in range(2):
        assert sorted(sums(sc).collect()) == SUMS
        # One that was asked for may arrive after the job has ended.
        until(lambda: executors(sc) == 0 and not any("colspark" in name for name in handlers()))


def waits_for(gate):
    def wait(x):
        while not gate.exists():
            time.sleep(0.02)
        return x

    return wait


def test_idle_timeout_closes_the_cluster_only_after_the_job(cluster, make_sc, until, tmp_path):
    sc, scheduler = make_sc(master(cluster)), cluster.scheduler
    job = sc.range(1, numSlices=1).map(waits_for(tmp_path / "gate")).collectAsync()
    until(lambda: scheduler.idle_since is None)
    scheduler.idle_timeout, began = 1.0, time.time()
    until(lambda: time.time() > began + 2)
    assert scheduler.status.name == "running"
    (tmp_path / "gate").touch()
    assert job.result() == [0]
    until(lambda: scheduler.status.name == "closed")
    with dask.config.set({"distributed.comm.timeouts.connect": "200ms"}):
        cluster.close()


def test_adaptive_cluster_grows_with_the_backlog_and_keeps_only_what_is_in_use(
    make_sc, hear, until, tmp_path
):
    with LocalCluster(n_workers=0, protocol="tcp://", **ON_LOOPBACK) as cluster:
        cluster.adapt(maximum=3, interval="50ms", wait_count=10)
        sc = make_sc(master(cluster))
        heard, rows = hear(sc), sc.range(100, numSlices=4).map(waits_for(tmp_path / "gate"))
        rdd = rows.map(lambda x: (x % 3, x)).reduceByKey(add, 1).cache()
        job = rdd.collectAsync()
        until(lambda: executors(sc) == 3)
        (tmp_path / "gate").touch()
        assert sorted(job.result()) == SUMS
        until(lambda: executors(sc) == 1)
        assert sorted(rdd.collect()) == SUMS
        assert [event.outcome for event in heard(events.TaskEnded)] == ["succeeded"] * 6
        rdd.unpersist()
        until(lambda: not cluster.scheduler.workers)
        assert sorted(rdd.collect()) == SUMS
        sc.stop()


def test_scheduler_without_colspark_gets_a_warning_and_still_serves(cluster, make_sc, caplog, monkeypatch):
    class Missing:
        def __reduce__(self):
            return __import__, ("not_installed",)

    monkeypatch.setattr(claims, "_offer", Missing())
    assert sorted(sums(make_sc(master(cluster))).collect()) == SUMS
    assert "No module named 'not_installed'" in caplog.text and "Install colspark there" in caplog.text


def test_executor_instances_limits_the_workers_taken(cluster, make_sc):
    assert executors(make_sc(master(cluster), **{"spark.executor.instances": 1})) == 1
    assert executors(make_sc(master(cluster), **{"spark.executor.instances": 0})) == 2


def test_tasks_get_equal_memory_on_unequal_workers_or_a_warning(cluster, make_sc, until, caplog):
    sc = make_sc(master(cluster))
    limit = cluster.workers[0].memory_manager.memory_limit
    for count, factor in enumerate([0.9, 1.5, 0.3], start=3):
        cluster.new_spec["options"]["memory_limit"] = int(limit * factor)
        cluster.scale(count)
        until(lambda count=count: executors(sc) == count)
    assert sc.range(5, numSlices=5).count() == 5
    *alike, small = (each._executor.budget.task_share for each in host._hosts)
    assert len(set(alike)) == 1 and small < alike[0]
    assert caplog.text.count("less memory per task") == 1


def test_version_mismatch_is_named_at_the_start(cluster, make_sc, monkeypatch):
    ours = roster.versions() | {"colspark": "9.9"}
    monkeypatch.setattr(roster, "versions", lambda: ours)
    with pytest.raises(ColsparkError, match=r"worker tcp://127.0.0.1:\d+ has colspark .* driver has 9.9"):
        make_sc(master(cluster))


def test_workers_that_cannot_work_are_named_at_the_start(cluster, make_sc):
    with pytest.raises(ValueError, match="spark.task.cpus"):
        make_sc(master(cluster), **{"spark.task.cpus": 2})


def test_jobs_fail_once_the_cluster_is_gone(cluster, make_sc):
    sc = make_sc(master(cluster))
    with dask.config.set({"distributed.comm.timeouts.connect": "1s"}):
        cluster.close()
        with pytest.raises(JobFailed, match="cluster at .* is gone"):
            sums(sc).collect()


def test_missing_scheduler_or_client_is_named(make_sc):
    with socket.socket() as unused, dask.config.set({"distributed.comm.timeouts.connect": "200ms"}):
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(ColsparkError, match="Could not reach a Dask scheduler"):
            make_sc(f"dask://127.0.0.1:{unused.getsockname()[1]}")
    with pytest.raises(ValueError, match="there is none"):
        make_sc("dask")
    with pytest.raises(ValueError, match="has no port"):
        make_sc("dask://localhost")
