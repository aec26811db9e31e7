"""Every public method has an example, and every example is right.

An example finds a running context as `sc`, and an empty folder as `folder`.
"""

import doctest
import importlib
import pkgutil

import pytest

import colspark.api
import colspark.core
from colspark import RDD, RDDBarrier, SparkConf, SparkContext, StatusTracker
from colspark.api import unsupported
from colspark.core import sql_extra

MODULES = [
    module.name
    for package in (colspark.api, colspark.core)
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
] + ["colspark.sql.session"]
EXAMPLES = [
    test
    for name in MODULES
    for test in doctest.DocTestFinder().find(importlib.import_module(name))
    if test.examples
]


@pytest.fixture(scope="module")
def running_context():
    """The examples share a context, since starting workers for each would take most of the time."""
    conf = SparkConf().setMaster("local[2]").set("spark.ui.port", 0)
    yield lambda: SparkContext.getOrCreate(conf)
    SparkContext.getOrCreate(conf).stop()


@pytest.mark.parametrize("test", EXAMPLES, ids=lambda test: test.name.removeprefix("colspark."))
def test_example(test, running_context, tmp_path, monkeypatch):
    # Sail has tests of its own, in other processes.
    monkeypatch.setattr(sql_extra, "client_folder", lambda: None)
    sc = running_context()
    sc._jobs.thread.properties = {}
    test.globs.update(sc=sc, folder=tmp_path, SparkContext=SparkContext)
    report = []
    failed, _ = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test, out=report.append)
    assert not failed, "".join(report)


@pytest.mark.parametrize("cls", [RDD, RDDBarrier, SparkContext, SparkConf, StatusTracker])
def test_every_public_method_has_an_example(cls):
    public = {name: getattr(cls, name) for name in vars(cls) if not name.startswith("_")}
    offered = {name: m for name, m in public.items() if getattr(m, "__module__", "") != unsupported.__name__}
    assert [name for name, member in offered.items() if ">>>" not in (member.__doc__ or "")] == []
