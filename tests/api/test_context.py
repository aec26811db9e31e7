import concurrent.futures
import importlib
import pkgutil
import subprocess
import sys
import threading
import time
import zipfile
from pathlib import Path

import pytest

import colspark
from colspark import InheritableThread, JobFailed, SparkConf, SparkContext, SparkFiles
from colspark.core import sql_extra
from colspark.errors import ColsparkError, NotOffered
from colspark.events import JobStarted


def test_every_public_name_resolves(monkeypatch):
    # Those that come with the `sql` extra are tested with it.
    monkeypatch.setattr(sql_extra, "client_folder", lambda: None)
    modules = [colspark, *(importlib.import_module(f"colspark.{name}") for name in colspark._MODULES)]
    assert [(m.__name__, name) for m in modules for name in m.__all__ if not hasattr(m, name)] == []


def test_no_module_becomes_public_by_accident():
    plain = {m.name for m in pkgutil.iter_modules(colspark.__path__) if not m.ispkg}
    assert plain - {"__main__"} == set(colspark._MODULES) - {"sql"}
    of_sql = {m.name for m in pkgutil.iter_modules(colspark.sql.__path__)}
    assert {name for name in of_sql if not name.startswith("_")} == {
        "functions",
        "session",
        "types",
        "window",
    }


def test_only_one_context_runs_at_a_time(sc):
    with pytest.raises(ValueError, match=r"Cannot run multiple SparkContexts.*conftest\.py:\d+"):
        SparkContext("local")
    assert sc.range(3).count() == 3


def test_a_failed_start_leaves_no_context_behind(tmp_path):
    with pytest.raises(ValueError, match="nowhere"):
        SparkContext("nowhere")
    with pytest.raises(FileNotFoundError, match="absent.py"):
        SparkContext("local", pyFiles=[str(tmp_path / "absent.py")])
    assert SparkContext._active_spark_context is None


def test_a_stopped_context_says_so(make_sc):
    old = make_sc().range(3).cache()
    new = make_sc()
    old.unpersist().ctx.stop()
    assert SparkContext.getOrCreate() is new
    for use in (old.count, lambda: old.ctx.range(3), lambda: old.ctx.textFile("a", 2)):
        with pytest.raises(ColsparkError, match="has been stopped"):
            use()
    with pytest.raises(ValueError, match="different SparkContexts"):
        new.range(3).union(old)


def test_arguments_win_over_the_conf_which_is_copied():
    conf = SparkConf().setMaster("local[3]").setAppName("survey")
    with SparkContext("local[1]", conf=conf, environment={"PLOT": "north"}) as sc:
        conf.setAppName("changed")
        assert (sc.defaultParallelism, sc.getConf().get("spark.app.name")) == (1, "survey")
        assert sc.range(1).map(lambda _: __import__("os").environ["PLOT"]).collect() == ["north"]


def test_jobs_are_named_for_the_users_call(sc):
    heard = []
    sc.addSparkListener(heard.append)
    sc.range(3).isEmpty()
    line = sys._getframe().f_lineno - 1
    sc.removeSparkListener(heard.append)
    (job,) = (event for event in heard if isinstance(event, JobStarted))
    assert (job.name, job.call_site) == ("isEmpty", f"test_context.py:{line}")


def test_only_inheritable_threads_inherit_properties(sc):
    sc.setJobGroup("census", "count the trees")
    seen = []
    for kind in (threading.Thread, InheritableThread):
        thread = kind(
            target=lambda: (seen.append(sc.getLocalProperty("spark.jobGroup.id")), sc.addJobTag("x"))
        )
        thread.start()
        thread.join()
    assert (seen, sc.getJobTags()) == ([None, "census"], set())


@pytest.mark.parametrize("tag", ["", "a,b"])
def test_bad_tags(sc, tag):
    with pytest.raises(ValueError, match="empty or hold a comma"):
        sc.addJobTag(tag)


def test_a_cancelled_future_stops_its_job(sc):
    job = sc.range(2).map(lambda _: time.sleep(600)).collectAsync()
    assert job.running() and job.cancel()
    assert concurrent.futures.wait([job], timeout=60).done == {job}
    with pytest.raises(concurrent.futures.CancelledError):
        job.result()
    assert sc.range(4).map(str).countAsync().result(timeout=60) == 4
    assert sc.statusTracker().getJobInfo(job.jobId).status == "FAILED"


def test_cancelling_a_group_reaches_that_group_alone(sc):
    sleepers = sc.range(1, numSlices=1).map(lambda _: time.sleep(600))
    other = sleepers.collectAsync()
    sc.setJobGroup(7, "a group named by a number")
    grouped = sleepers.collectAsync()
    sc.cancelJobGroup(None)
    sc.cancelJobGroup(7)
    assert "group 7" in str(grouped.exception(timeout=60))
    assert sc.statusTracker().getActiveJobsIds() == [other.jobId]


def test_a_future_carries_its_jobs_error(sc):
    error = sc.submitJob(sc.range(2), lambda rows: [1 / 0]).exception(timeout=60)
    assert isinstance(error, JobFailed) and isinstance(error.__cause__, ZeroDivisionError)


def test_adding_files(sc, tmp_path):
    with pytest.raises(IsADirectoryError, match="recursive=True"):
        sc.addFile(tmp_path)
    with zipfile.ZipFile(tmp_path / "maps.zip", "w") as archive:
        archive.writestr("north.txt", "oak")
    sc.addArchive(f"{tmp_path}/maps.zip#plots")
    sc.addFile(f"file://{tmp_path}", recursive=True)
    with open(SparkFiles.get("plots/north.txt")) as file:
        assert file.read() == "oak"
    assert zipfile.is_zipfile(SparkFiles.get(f"{tmp_path.name}/maps.zip"))


def test_an_added_file_replaces_another_only_if_that_is_asked_for(make_sc, tmp_path):
    first, same, other = paths = [tmp_path / folder / "unit.txt" for folder in "abc"]
    for path, text in zip(paths, ["metres", "metres", "inches"], strict=True):
        path.parent.mkdir()
        path.write_text(text)
    sc = make_sc()
    sc.addFile(first)
    sc.addFile(same)
    with pytest.raises(ValueError, match="different file named unit.txt"):
        sc.addFile(other)
    assert Path(SparkFiles.get("unit.txt")).read_text() == "metres"
    sc = make_sc(**{"spark.files.overwrite": True})
    sc.addFile(first)
    sc.addFile(other)
    assert Path(SparkFiles.get("unit.txt")).read_text() == "inches"


def test_what_needs_a_jvm_says_what_to_use(sc):
    with pytest.raises(NotOffered, match="saveAsSequenceFile.*saveAsParquetFile"):
        sc.range(1).saveAsSequenceFile("out")
    with pytest.raises(NotOffered, match="hadoopFile.*textFile"):
        sc.hadoopFile("in")
    with pytest.raises(NotOffered, match="no JVM.*pyarrow.fs"):
        sc._jsc.hadoopConfiguration()


def test_as_a_guest_it_prints_and_takes_over_nothing():
    program = """
import signal, sys
def refuse_ports(event, arguments):
    assert event != "socket.bind", arguments
sys.addaudithook(refuse_ports)
handlers = lambda: [signal.getsignal(number) for number in signal.valid_signals()]
before = handlers()
from colspark import SparkContext
sc = SparkContext("local[2]")
assert sc.range(10).keyBy(lambda x: x % 2).reduceByKey(max).count() == 2
assert handlers() == before
assert not {"pyspark", "numba", "pandas", "distributed", "http.server"} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
