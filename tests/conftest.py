"""Fixtures for every layer's tests. Only one context can run at a time, so each test gets its own."""

import os
from pathlib import Path

import pytest

# Set here, so that the processes that tests start check their kernels too.
os.environ["COLSPARK_CHECK_IR"] = "1"


@pytest.fixture(scope="session", autouse=True)
def kernel_cache(tmp_path_factory):
    """One kernel cache for the whole run, shared by its parallel workers and apart from the user's own.

    Several runs share the one that COLSPARK_TEST_CACHE_DIR names.
    """
    base = tmp_path_factory.getbasetemp()
    own = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "kernel-cache"
    folder = Path(os.environ.get("COLSPARK_TEST_CACHE_DIR", own))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COLSPARK_CACHE_DIR", str(folder))
        yield folder


@pytest.fixture(scope="session", autouse=True)
def patient_monitor():
    """`explain` and `uiWebUrl` wait only briefly for a job's events, which a busy machine may delay."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("colspark.ui.monitor._FLUSH_SECONDS", 60)
        yield


@pytest.fixture
def make_sc():
    """`make_sc("local[4]", **{"spark.task.cpus": 2})` stops the test's earlier context and starts one."""
    from colspark import SparkConf, SparkContext

    contexts = []

    def make(master="local[2]", **settings):
        if contexts:
            contexts.pop().stop()
        contexts.append(SparkContext(master, "test", conf=SparkConf().setAll(settings.items())))
        return contexts[-1]

    yield make
    if contexts:
        contexts.pop().stop()


@pytest.fixture
def sc(make_sc):
    return make_sc()


@pytest.fixture(params=["auto", "always", "never"])
def any_sc(request, make_sc):
    return make_sc(**{"colspark.compile": request.param})


@pytest.fixture(scope="session")
def measured():
    """`measured(sc, action)` gives the action's result, and the metrics of all its tasks."""
    from colspark.core.metrics import TaskMetrics
    from colspark.events import TaskEnded

    def measure(sc, action):
        total = TaskMetrics()

        def listen(event):
            if isinstance(event, TaskEnded) and event.metrics:
                total.add(event.metrics)

        sc.addSparkListener(listen)
        try:
            return action(), total
        finally:
            sc.removeSparkListener(listen)

    return measure
