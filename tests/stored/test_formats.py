"""Checkpoints and pickle files of every version open, whole.

The samples were written by the release that brought each version in, and must never be written again. For a
new version, run this file as a script with the folder to fill.
"""

import collections
import difflib
import importlib
import shutil
import sys
from collections import namedtuple
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from types import FunctionType

import numpy as np
import pyarrow as pa
import pytest
from pyarrow.fs import LocalFileSystem

import colspark
from colspark import JobFailed, Row, SparkConf, StorageLevel
from colspark.columns.decode import decode
from colspark.resultiterable import ResultIterable
from colspark.statcounter import StatCounter
from colspark.storage.checkpoint import read_checkpoint

HERE = Path(__file__).parent
VERSIONS = [1, 2]
# A pickle names these by the private module that held them at the time.
PUBLIC = """
    SparkConf SparkContext RDD RDDBarrier StorageLevel Row Accumulator AccumulatorParam Broadcast SparkFiles
    TaskContext BarrierTaskContext BarrierTaskInfo InheritableThread inheritable_thread_target JobFailed
    rdd.BoundedFloat rdd.JobHandle rdd.Partitioner rdd.portable_hash accumulators.AddingAccumulatorParam
    statcounter.StatCounter resultiterable.ResultIterable status.SparkJobInfo status.SparkStageInfo
    status.SparkExecutorInfo status.StatusTracker errors.ColsparkError errors.DamagedFile errors.DiskFull
    errors.NotCompiled errors.NotOffered errors.PythonException errors.WorkerDied events.Event events.JobEnded
    events.TaskEnded serializers.CPickleSerializer serializers.MarshalSerializer sql.SparkSession
"""
TABLE = pa.table(
    {
        "price": pa.array([Decimal("1.50"), None, Decimal("-2.25")], pa.decimal128(15, 2)),
        "at": pa.array([datetime(2020, 1, 2, tzinfo=UTC)] * 3, pa.timestamp("ms", "UTC")),
        "large": pa.array([1, 2**64 - 1, None], pa.uint64()),
        "spans": pa.array([[("a", timedelta(1))], [], None], pa.map_(pa.string(), pa.duration("s"))),
        "kind": pa.array(["a", "b", "a"]).dictionary_encode(),
        "id": pa.array([bytes(16)] * 3, pa.uuid()),
    }
)


def public(name):
    module, _, name = f"colspark.{name}".rpartition(".")
    return getattr(importlib.import_module(module), name)


def partitions():
    """Between them these have every shape, and rows that have none."""
    scalars = [np.dtype(code).type(1) for code in "?bhilBHILfd"]
    return [
        [
            (1, 0.5, True, "é", b"\xff", date.max, datetime.min, None),
            (-1, -0.0, False, "", b"", date.min, datetime.max, None),
        ],
        [1, None, 2.5],
        [tuple(scalars)],
        [(np.arange(3.0), np.array([True, False]))] * 2,
        [[[1], []], [], [[2, 3]]],
        [([], [None], ()), ([], [None, None], ())],
        [Row(a={"b": difflib.Match(1, 2, 3)}, c=None), Row(a=None, c="x")],
        [("k", ResultIterable(["a", "b"])), ("l", ResultIterable([]))],
        [*range(70), 2**70, *range(70)],
        [{1}, Decimal("1.50"), Row(big=2**70), Row("a", "b"), Row(1, 2), ResultIterable([{2}])],
        [StatCounter([1.0, 2.0]), StorageLevel.DISK_ONLY, public("rdd.BoundedFloat")(1.0, 0.9, 0.5, 1.5)],
        [public("status.SparkJobInfo")(1, [2], "RUNNING"), public("errors.DiskFull")("full")],
        [SparkConf(loadDefaults=False).set("spark.app.name", "a"), public("serializers.MarshalSerializer")()],
        list(map(public, PUBLIC.split())),
        [],
    ]


def exact(value):
    if isinstance(value, SparkConf):
        return value.getAll()
    if isinstance(value, tuple | list | ResultIterable):
        return type(value), getattr(value, "__fields__", None), list(map(exact, value))
    return type(value), None if " at 0x" in repr(value) else repr(value)


def expected_rows():
    return [row for rows in partitions() for row in rows] + [Row(**row) for row in TABLE.to_pylist()]


def write_samples(folder):
    with colspark.SparkContext("local[1]") as sc:
        rows = sc.union([*(sc.parallelize(rows, 1) for rows in partitions()), sc.fromArrow(TABLE, 1)])
        point = namedtuple("Point", "x y")
        for member in vars(point).values():
            # A sample should not say where Python was installed.
            if isinstance(function := getattr(member, "__func__", member), FunctionType):
                function.__code__ = function.__code__.replace(co_filename="collections")
        by_value = sc.parallelize([point(1, "a"), point(2, "b")], 1)
        sc.setCheckpointDir(str(folder / "checkpoints"))
        for name, rdd in ("rows", rows.coalesce(1)), ("script-class", by_value):
            rdd.saveAsPickleFile(str(folder / "saved"))
            (folder / "saved/part-00000").rename(folder / f"{name}.pickle-file")
            shutil.rmtree(folder / "saved")
            rdd.checkpoint()
            rdd.count()
            (manifest,) = folder.glob("checkpoints/**/_checkpoint.json")
            manifest.parent.rename(folder / f"{name}.checkpoint")
    shutil.rmtree(folder / "checkpoints")


def checkpoint_rows(folder):
    splits = read_checkpoint(LocalFileSystem(), str(folder)).splits
    return [row for split in splits for chunk in split.read() for row in decode(chunk)]


@pytest.mark.parametrize("version", VERSIONS)
def test_checkpoints_open(version):
    assert exact(checkpoint_rows(HERE / f"version-{version}/rows.checkpoint")) == exact(expected_rows())


@pytest.mark.parametrize("version", VERSIONS)
def test_pickle_files_open_however_they_are_split(sc, version):
    path = HERE / f"version-{version}/rows.pickle-file"
    for rows in (
        sc.pickleFile(path, 1),
        sc.pickleFile(path, 30),
        sc.pickleFile(path).map(lambda row: eval("row")),
    ):
        assert exact(rows.collect()) == exact(expected_rows())


@pytest.mark.skipif(
    sys.version_info[:2] != (3, 11), reason="a class of the script holds Python 3.11's bytecode"
)
@pytest.mark.parametrize("version", VERSIONS)
def test_classes_of_the_saving_script_come_back(sc, version):
    folder = HERE / f"version-{version}"
    saved = sc.pickleFile(folder / "script-class.pickle-file").collect()
    for rows in saved, checkpoint_rows(folder / "script-class.checkpoint"):
        assert repr(rows) == "[Point(x=1, y='a'), Point(x=2, y='b')]"


def test_what_is_written_today_is_the_newest_sample(tmp_path):
    write_samples(tmp_path)
    assert exact(checkpoint_rows(tmp_path / "rows.checkpoint")) == exact(expected_rows())
    for name, start in ("rows.pickle-file", 16), ("rows.checkpoint/part-00000", 12):
        assert (tmp_path / name).read_bytes()[:start] == (
            HERE / f"version-{VERSIONS[-1]}" / name
        ).read_bytes()[:start]


def test_a_saved_table_keeps_its_arrow_types(sc, tmp_path):
    sc.fromArrow(TABLE, 1).saveAsPickleFile(tmp_path / "table")
    assert sc.pickleFile(tmp_path / "table").toArrow().equals(TABLE)


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize(
    "damage, message",
    [
        (lambda data: data[:-20], "cut short"),
        (lambda data: data[:100], "cut short"),
        (lambda data: b"", "cut short"),
        (lambda data: data + data, "damaged"),
        (lambda data: data[:60] + b"?" + data[61:], "damaged"),
        (lambda data: data[:14] + b"\3" + data[15:], "version 3"),
        (lambda data: b"SEQ" + data, "SequenceFile"),
        (lambda data: b"some text, not rows", "not written by"),
    ],
)
def test_a_bad_pickle_file_is_named(sc, tmp_path, version, damage, message):
    (tmp_path / "bad").write_bytes(damage((HERE / f"version-{version}/rows.pickle-file").read_bytes()))
    with pytest.raises(JobFailed, match=f"bad .*{message}"):
        sc.pickleFile(tmp_path / "bad").count()


if __name__ == "__main__":
    collections.__file__, collections.__path__ = "collections", []
    write_samples(Path(sys.argv[1]).resolve())
