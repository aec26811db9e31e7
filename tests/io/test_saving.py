import base64
import bz2
import gzip
import lzma
import os
import zlib
from collections import namedtuple
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

from colspark import JobFailed, Row, TaskContext
from colspark.io.output.folder import Part
from colspark.io.output.modes import claim_folder
from colspark.io.parquet import writer

VERSION_1_ROWS = [
    (1, None, "é", [b"a"], {"d": date(2024, 2, 29)}, Row(f=np.float32(1.5))),
    (2.5, True, "", [], {"d": date(1969, 1, 1)}, Row(f=np.float32(2))),
    Row(big=2**70),
]
# As the first release saved them. Never regenerate this.
VERSION_1 = """
Y29sc3Bhcmsgcm93cwoBAAMDAAAAAAAAAgAAAAAAAACREYGegAWV+AIAAAAAAAAoKIwGc3RydWN0lIwFdHVwbGWUKU50lEsCXZRdlCgojAV1
bmlvbpSFlEsCXZSMA3x1MZRLAoWUlgIAAAAAAAAAAQCUh5RhXZQoKIwGc2NhbGFylIwFZmxvYXSUjAdmbG9hdDY0lIeUSwJdlIwDPGY4lEsC
hZSWEAAAAAAAAAAAAAAAAAAAAAAAAAAAAARAlIeUYV2UdJQoaA2MA2ludJSMBWludDY0lIeUSwJdlIwDPGk4lEsChZSWEAAAAAAAAAABAAAA
AAAAAAAAAAAAAAAAlIeUYV2UdJRldJQoaAZLAl2UjAN8dTGUSwKFlJYCAAAAAAAAAAABlIeUYV2UKCiMBG5vbmWUhZRLAl2UXZR0lChoDYwE
Ym9vbJSMBXVpbnQ4lIeUSwJdlIwDfHUxlEsChZSWAgAAAAAAAAAAAZSHlGFdlHSUZXSUKIwGYmluYXJ5lIwDc3RylIaUSwJdlCiMAzxpOJRL
A4WUlhgAAAAAAAAAAAAAAAAAAAACAAAAAAAAAAIAAAAAAAAAlIeUjAN8dTGUSwKFlJYCAAAAAAAAAMOplIeUZV2UdJQojARsaXN0lGhHhpRL
Al2UjAM8aTiUSwOFlJYYAAAAAAAAAAAAAAAAAAAAAQAAAAAAAAABAAAAAAAAAJSHlGFdlChoOYwFYnl0ZXOUhpRLAV2UKIwDPGk4lEsChZSW
EAAAAAAAAAAAAAAAAAAAAAEAAAAAAAAAlIeUjAN8dTGUSwGFlJYBAAAAAAAAAGGUh5RlXZR0lGF0lCgoaACMBGRpY3SUjAFklIWUTnSUSwJd
lF2UKGgNjARkYXRllGgZh5RLAl2UjAM8aTiUSwKFlJYQAAAAAAAAAEZNAAAAAAAAk/7///////+Uh5RhXZR0lGF0lCgoaACMA3Jvd5SMAWaU
hZROdJRLAl2UXZQojAVudW1weZSMB2Zsb2F0MzKUhpRLAl2UjAM8ZjSUSwKFlJYIAAAAAAAAAAAAwD8AAABAlIeUYV2UdJRhdJRldJQuWQAA
AAAAAAABAAAAAAAAAG9D2BaABZVOAAAAAAAAAENKgAWVPwAAAAAAAABdlIwRY29sc3BhcmsuY29yZS5yb3eUjAhtYWtlX3Jvd5STlF2UjANi
aWeUYYoJAAAAAAAAAABAhZSGlFKUYS6ULgAAAAAAAAAAAAAAAAAAAAAAAAAA
"""


def test_text(sc, tmp_path):
    sc.parallelize(["é", b"b", (1, None), 2.0], 5).saveAsTextFile(tmp_path / "out")
    assert sorted(os.listdir(tmp_path / "out")) == ["_SUCCESS", *(f"part-0000{i}" for i in range(5))]
    assert sc.textFile(tmp_path / "out").collect() == ["é", "b", "(1, None)", "2.0"]


@pytest.mark.parametrize(
    "codec, name, module",
    [
        ("org.apache.hadoop.io.compress.GzipCodec", "gz", gzip),
        ("bzip2", "bz2", bz2),
        ("xz", "xz", lzma),
        ("org.apache.hadoop.io.compress.DefaultCodec", "deflate", zlib),
    ],
)
def test_compressed_text(sc, tmp_path, codec, name, module):
    sc.range(3, numSlices=1).saveAsTextFile(f"file://{tmp_path}/out", codec)
    assert module.decompress((tmp_path / f"out/part-00000.{name}").read_bytes()) == b"0\n1\n2\n"


def test_existing_output_is_never_touched(sc, tmp_path):
    (tmp_path / "kept").write_text("mine")
    for path in (tmp_path, tmp_path / "kept"):
        with pytest.raises(FileExistsError, match="already exists"):
            sc.range(3).saveAsTextFile(path)
    assert (os.listdir(tmp_path), (tmp_path / "kept").read_text()) == (["kept"], "mine")


@pytest.mark.parametrize("saver", ["saveAsTextFile", "saveAsPickleFile", "saveAsParquetFile"])
def test_a_failed_job_leaves_nothing(sc, tmp_path, saver):
    with pytest.raises(JobFailed):
        getattr(sc.range(100, numSlices=4).map(lambda x: 1 // (x - 90)), saver)(tmp_path / "out")
    assert os.listdir(tmp_path) == []


def test_a_retried_task_counts_once(make_sc, tmp_path):
    def flaky(x):
        if x == 7 and TaskContext.get().attemptNumber() == 0:
            raise OSError("once")
        return x

    sc = make_sc("local[2,2]")
    sc.range(10, numSlices=2).map(flaky).saveAsTextFile(tmp_path / "out")
    assert sorted(os.listdir(tmp_path / "out")) == ["_SUCCESS", "part-00000", "part-00001"]
    assert sc.textFile(tmp_path / "out").collect() == [str(x) for x in range(10)]


def test_pickle_files_give_back_any_rows_however_they_are_split(sc, tmp_path):
    point = namedtuple("Point", "x y")
    rows = [*(point(i, np.ones(2)) for i in range(50)), {1}, *VERSION_1_ROWS]
    sc.parallelize(rows, 3).saveAsPickleFile(tmp_path / "out")
    for count in (1, 40):
        assert repr(sc.pickleFile(tmp_path / "out", count).collect()) == repr(rows)


def test_format_version_1_opens(sc, tmp_path):
    (tmp_path / "old").write_bytes(base64.b64decode(VERSION_1))
    assert repr(sc.pickleFile(tmp_path / "old").collect()) == repr(VERSION_1_ROWS)


@pytest.mark.parametrize(
    "damage, message",
    [
        (lambda data: data[:-20], "cut short"),
        (lambda data: data[:100], "cut short"),
        (lambda data: b"", "cut short"),
        (lambda data: data[:60] + b"?" + data[61:], "damaged"),
        (lambda data: data[:14] + b"\3" + data[15:], "version 3"),
        (lambda data: b"SEQ" + data, "SequenceFile"),
        (lambda data: b"some text, not rows", "not written by"),
    ],
)
def test_a_bad_pickle_file_is_named(sc, tmp_path, damage, message):
    (tmp_path / "bad").write_bytes(damage(base64.b64decode(VERSION_1)))
    with pytest.raises(JobFailed, match=f"bad .*{message}"):
        sc.pickleFile(tmp_path / "bad").collect()


def test_all_parquet_parts_have_one_schema(sc, tmp_path):
    parts = [[], [Row(n=1, s=None)], [Row(n=2.5, s="a")]]
    sc.union([sc.parallelize(rows, 1) for rows in parts]).saveAsParquetFile(tmp_path / "out")
    files = sorted(Path(tmp_path / "out").glob("part-*.parquet"))
    assert [pq.read_schema(file).types for file in files] == [[pa.float64(), pa.large_string()]] * 3
    assert repr(sc.parquetFile(tmp_path / "out").collect()) == "[Row(n=1.0, s=None), Row(n=2.5, s='a')]"
    with pytest.raises(ValueError, match="partition 1 from row 0 on, starting with 'a'"):
        sc.parallelize([1, "a"], 2).saveAsParquetFile(tmp_path / "mixed")
    assert os.listdir(tmp_path) == ["out"]


def test_other_libraries_read_an_rdd_as_a_stream(sc):
    squares = sc.range(5, numSlices=2).map(lambda x: {"side": x, "area": x * x})
    assert pl.DataFrame(squares)["area"].to_list() == squares.toPandas()["area"].tolist() == [0, 1, 4, 9, 16]
    assert duckdb.sql("select sum(area) from squares").fetchall() == [(30,)]
    assert squares.mapBatches(lambda batch: batch.select(["side"])).collect() == [(x,) for x in range(5)]


def test_an_overwrite_may_read_what_it_replaces(sc, tmp_path):
    (tmp_path / "link").symlink_to(out := tmp_path / "out")
    sc.range(6, numSlices=3).saveAsTextFile(out, mode="overwrite")
    sc.textFile(out).map(lambda s: s * 2).coalesce(1).saveAsTextFile(tmp_path / "link", mode="overwrite")
    assert sc.textFile(out).collect() == ["00", "11", "22", "33", "44", "55"]
    assert sorted(os.listdir(tmp_path)) == ["link", "out"]
    assert sorted(os.listdir(out)) == ["_SUCCESS", "part-00000"]


@pytest.mark.parametrize("failing", ["task", "part", "old folder", "new folder"])
def test_an_overwrite_that_fails_leaves_the_old_data(sc, tmp_path, monkeypatch, failing):
    sc.range(3).saveAsParquetFile(tmp_path / "out")
    renames, rename = iter(["part", "old folder", "new folder", "back"]), os.rename

    def rename_or_fail(source, target):
        if str(tmp_path) in str(source) and next(renames) == failing:
            raise OSError("no space")
        rename(source, target)

    monkeypatch.setattr(os, "rename", rename_or_fail)
    rows = sc.parallelize([0 if failing == "task" else 1], 1).map(lambda x: 9 // x)
    with pytest.raises((JobFailed, OSError), match="by zero|no space"):
        rows.saveAsParquetFile(tmp_path / "out", mode="overwrite")
    assert sc.parquetFile(tmp_path / "out").collect() == [(0,), (1,), (2,)]
    assert os.listdir(tmp_path) == ["out"]


def test_a_save_that_is_overtaken_leaves_the_other_output_alone(sc, tmp_path):
    slow = claim_folder(tmp_path / "out", "error", 1, "")
    slow.write(Part(0, 0)).close()
    sc.range(2).saveAsTextFile(tmp_path / "out", mode="overwrite")
    with pytest.raises(FileNotFoundError):
        slow.commit([Part(0, 0)])
    slow.abort()
    assert sc.textFile(tmp_path / "out").collect() == ["0", "1"]


def test_modes_and_places_that_are_refused(sc, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match="would delete the working folder"):
        sc.range(2).saveAsTextFile(".", mode="overwrite")
    with pytest.raises(ValueError, match="mode must be .* not 'append'"):
        sc.range(2).saveAsTextFile("out", mode="append")


@pytest.mark.parametrize(
    "keys",
    [
        ["007", "1", None],
        ["a/b=c", "", "é 50%", "..", "__HIVE_DEFAULT_PARTITION__"],
        [None, -3, 2**63 - 1],
        [1.0, 2.5],
        [True, False],
        [date(2024, 2, 29), None],
        [datetime(2024, 2, 29, 8, 30, 0, 5)],
        [datetime(2024, 2, 29, tzinfo=UTC)],
        [Decimal("1.50")],
    ],
)
def test_keys_come_back_from_their_folders_as_they_were(sc, tmp_path, keys):
    rows = [Row(n=n, k=k) for n, k in enumerate(keys * 2)]
    sc.parallelize(rows, 3).saveAsParquetFile(tmp_path / "out", partitionBy="k")
    found = sorted(sc.parquetFile(tmp_path / "out").collect())
    assert found == rows
    assert [type(row.k) for row in found] == [type(row.k) for row in rows]


def test_other_libraries_read_partitioned_folders(sc, tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "SORT_BYTES", 1)
    rows = [{"year": 2020 + n % 2, "city": ["São/Paulo", "a b", None][n % 3], "x": n} for n in range(12)]
    rows[-1]["x"] = 11.5
    out = tmp_path / "out"
    sc.union([sc.parallelize([row], 1) for row in rows]).coalesce(2).saveAsParquetFile(
        out, partitionBy=["year", "city"]
    )
    assert sorted(os.listdir(out)) == ["_SUCCESS", "year=2020", "year=2021"]
    for table in (
        sc.parquetFile(out).toArrow(),
        pq.read_table(out, partitioning=ds.HivePartitioning.discover()),
        pl.read_parquet(out / "**/*.parquet", hive_partitioning=True).to_arrow(),
        pa.table(duckdb.read_parquet(f"{out}/**/*.parquet", hive_partitioning=True)),
    ):
        assert table.sort_by("x").to_pylist() == rows


def test_partitioning_no_rows_keeps_the_columns(sc, tmp_path):
    schema = pa.schema({"k": pa.int64(), "n": pa.int64()})
    sc.emptyRDD().saveAsParquetFile(tmp_path / "out", schema, partitionBy=["k"])
    assert pq.read_table(tmp_path / "out") == schema.empty_table()


@pytest.mark.parametrize(
    "row, options, message",
    [
        (Row(a=1, b=2), {"partitionBy": "c"}, "partitionBy names 'c'"),
        (Row(a=1), {"partitionBy": "a"}, "no column to store but those of partitionBy"),
        (Row(a=[1], b=2), {"partitionBy": "a"}, "cannot name a folder after 'a'"),
        (Row(a=None), {"schema": [pa.field("a", pa.int64(), nullable=False)]}, "null"),
    ],
)
def test_rows_that_parquet_cannot_give_back_are_refused(sc, tmp_path, row, options, message):
    with pytest.raises(JobFailed, match=message):
        sc.parallelize([row], 1).saveAsParquetFile(tmp_path / "out", **options)
    assert os.listdir(tmp_path) == []


def test_pandas_gets_long_ints_exactly_beside_none(sc):
    long = 2**53 + 1
    rows = [(1, -long, 2**64 - 1, [long, None], {"id": long}), (None, None, None, [], {"id": None})]
    frame = sc.parallelize(rows, 2).toPandas()
    assert list(map(str, frame.dtypes[:3])) == ["float64", "Int64", "UInt64"]
    found = [frame["_2"][0], frame["_3"][0], frame["_4"][0][0], frame["_5"][0]["id"]]
    assert list(map(int, found)) == [-long, 2**64 - 1, long, long]
    assert frame["_2"].isna().tolist() == [False, True]
