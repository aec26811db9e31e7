import os
import pickle
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from colspark.api.context import inputs
from colspark.columns.decode import decode
from colspark.core.row import Row
from colspark.io import memory
from colspark.io.parquet.scan import FieldReader


def chunks_of(path, count=2, **options):
    splits = pickle.loads(pickle.dumps(inputs.parquet_file(path, count, **options).splits))
    return [chunk for split in splits for chunk in split.read()]


def rows_of(path, **options):
    return [row for chunk in chunks_of(path, **options) for row in decode(chunk)]


@pytest.mark.parametrize("statistics", [True, False])
def test_values_are_those_that_pyarrow_reads(tmp_path, monkeypatch, statistics):
    monkeypatch.setattr(memory, "BATCH_ROWS", 4)
    columns = {
        "n": pa.array([1, 2, 3], pa.int16()),
        "a.b": ["x", "é", None],
        "a": [{"b": 1, "c": [date.max]}, None, {"b": None, "c": []}],
        "u": pa.array([1, 2, 2**64 - 1], pa.uint64()),
        "small": pa.array([1, 2, 3], pa.uint64()),
        "kind": pa.array(["p", "q", "p"]).dictionary_encode(),
        "cost": [Decimal("1.5"), None, Decimal("2.0")],
        "runs": [[1], [2, 3], [4]],
        "map": pa.array([[("k", 1)], [], None], pa.map_(pa.string(), pa.int8())),
        "none": [None] * 3,
    }
    table = pa.concat_tables([pa.table(columns)] * 9)
    pq.write_table(table, tmp_path / "t", row_group_size=10, write_statistics=statistics)
    assert repr([row.asDict() for row in rows_of(tmp_path / "t")]) == repr(table.to_pylist())
    backwards = [decode(chunk) for chunk in reversed(chunks_of(tmp_path / "t"))]
    assert [row.asDict() for rows in reversed(backwards) for row in rows] == table.to_pylist()
    (shape,) = {chunk.shape.describe() for chunk in chunks_of(tmp_path / "t", columns=["small", "n", "runs"])}
    assert (shape == "Row(small: int, n: int, runs: list[int])") == statistics


def test_only_the_fields_that_are_touched_are_read(tmp_path, monkeypatch):
    pq.write_table(pa.table({name: np.arange(100) for name in "abc"}), tmp_path / "t", row_group_size=10)
    assert [split.length for split in inputs.parquet_file(tmp_path / "t", 4).splits] == [20, 30, 20, 30]
    opened, original = set(), FieldReader.read
    monkeypatch.setattr(
        FieldReader, "read", lambda *given: opened.add(given[0]._field.label) or original(*given)
    )
    assert sum(sum(decode(chunk.children[1])) for chunk in chunks_of(tmp_path / "t")) == 4950
    assert opened == {"b"}


def test_partitioned_folders(tmp_path):
    table = pa.table({"n": [1, 2, 3], "year": [0, 2024, None], "city": ["São/Paulo", "7", "7"]})
    pq.write_to_dataset(table, tmp_path / "k=v", ["year", "city"])
    (tmp_path / "k=v/_SUCCESS").touch()
    assert [row.asDict() for row in sorted(rows_of(tmp_path / "k=v"))] == table.to_pylist()
    with pytest.raises(ValueError, match="no column 'month'.*'year'"):
        rows_of(tmp_path, columns=["month"])


def test_files_with_differing_columns(tmp_path):
    pq.write_table(pa.table({"n": [1]}), tmp_path / "a")
    pq.write_table(pa.table({"s": ["x"], "n": [2.5]}), tmp_path / "b")
    assert repr(rows_of(tmp_path)) == repr([Row(n=1.0, s=None), Row(n=2.5, s="x")])
    pq.write_table(pa.table({"n": ["three"]}), tmp_path / "c")
    with pytest.raises(ValueError, match="/c do not make one schema"):
        rows_of(tmp_path)
    (tmp_path / "c").write_text("n\n1\n")
    with pytest.raises(ValueError, match="Could not read .*/c: .*Parquet"):
        rows_of(tmp_path)


@pytest.mark.parametrize("rows", [0, 4])
def test_a_result_without_rows_keeps_its_columns(any_sc, tmp_path, rows):
    table = pa.table({"name": ["oak", None, "ash", "elm"], "metres": [31, 24, 12, 9]}).slice(0, rows)
    tall = any_sc.fromArrow(table).filter(lambda row: row.metres > 99)
    assert list(tall.toPandas().columns) == ["name", "metres"]
    feet = tall.map(lambda row: {"name": row.name, "feet": row.metres * 3.28})
    feet.saveAsParquetFile(tmp_path / "feet")
    for result in (feet.toArrow(), pa.table(feet), pq.read_table(tmp_path / "feet")):
        assert result.schema == pa.schema({"name": pa.large_string(), "feet": pa.float64()})
        assert result.num_rows == 0
    assert tall.map(lambda row: id(row)).toArrow().shape == (0, 0)


def write_files(folder, *columns):
    for number, column in enumerate(columns):
        pq.write_table(pa.table({"v": column}), folder / f"{number}.parquet")


REQUIRED_B = pa.struct([pa.field("b", pa.string(), nullable=False)])
FAR, FINE = datetime(9999, 12, 31), pd.Timestamp("2021-06-01 00:00:00.000000007")


@pytest.mark.parametrize(
    "older, newer, values",
    [
        ([{"a": 1}], [{"b": 2.5, "a": 3}], [{"a": 1, "b": None}, {"a": 3, "b": 2.5}]),
        ([[{"a": 1}]], [[{"b": True}]], [[{"a": 1, "b": None}], [{"a": None, "b": True}]]),
        ([{"a": 1}], pa.array([{"b": "x"}], REQUIRED_B), [{"a": 1, "b": None}, {"a": None, "b": "x"}]),
        (["oak"], pa.array(["ash"]).dictionary_encode(), ["oak", "ash"]),
        (pa.array(["oak"], pa.string_view()), pa.array(["ash"], pa.large_string()), ["oak", "ash"]),
        (pa.array([], pa.float64()), ["ash"], ["ash"]),
        (pa.array([None], pa.float64()), ["ash"], [None, "ash"]),
        (pa.array([None], pa.float64()), [None], [None, None]),
        ([FAR], pa.array([FINE], pa.timestamp("ns")), [FAR, FINE]),
        (pa.array([2**64 - 1], pa.uint64()), pa.array([-1], pa.int8()), [2**64 - 1, -1]),
    ],
)
def test_a_column_whose_type_has_changed_keeps_its_values(tmp_path, older, newer, values):
    write_files(tmp_path, older, newer)
    assert repr([row.v for row in rows_of(tmp_path)]) == repr(values)


def test_only_the_columns_asked_for_must_agree(tmp_path):
    pq.write_table(pa.table({"n": [1], "v": ["x"]}), tmp_path / "a")
    pq.write_table(pa.table({"n": [2], "v": [3]}), tmp_path / "b")
    assert rows_of(tmp_path, columns=["n"]) == [(1,), (2,)]


def test_columns_of_one_name_keep_their_own_values(tmp_path):
    pq.write_table(pa.table([[1], [{"x": 2, "y": 3}], ["z"]], ["v"] * 3), tmp_path / "t")
    assert repr(rows_of(tmp_path)) == "[Row(v=1, v={'x': 2, 'y': 3}, v='z')]"


@pytest.mark.parametrize("store_schema", [True, False])
def test_int96_keeps_far_years_and_nanoseconds(tmp_path, store_schema):
    table = pa.table(
        {
            "far": [FAR, datetime.min],
            "fine": pa.array([FINE, None], pa.timestamp("ns")),
            "nested": [[FAR], []],
        }
    )
    pq.write_table(table, tmp_path / "t", use_deprecated_int96_timestamps=True, store_schema=store_schema)
    assert rows_of(tmp_path) == [(FAR, FINE, [FAR]), (datetime.min, None, [])]


def test_rows_are_counted_by_row_group(tmp_path):
    write_files(tmp_path, [5, 6])
    file = tmp_path / "0.parquet"
    # Thrift for the file's total of two rows, and for the list of one row group that follows it.
    file.write_bytes(file.read_bytes().replace(b"\x16\x04\x19\x1c", b"\x16\x00\x19\x1c"))
    assert pq.read_metadata(file).num_rows == 0
    assert rows_of(file) == [(5,), (6,)]


def test_a_folder_gives_the_key_that_its_file_does_not_store(tmp_path):
    for day, columns in [(1, {"day": [date(2024, 1, 1)], "n": [1]}), (2, {"n": [2]})]:
        (tmp_path / f"day=2024-01-0{day}").mkdir()
        pq.write_table(pa.table(columns), tmp_path / f"day=2024-01-0{day}" / "t")
    assert rows_of(tmp_path) == [(date(2024, 1, 1), 1), (date(2024, 1, 2), 2)]


@pytest.mark.parametrize("again", [[7, 8], [7, 8, 9]])
def test_a_file_that_is_written_again_is_not_mixed_with_the_old(tmp_path, again):
    write_files(tmp_path, [1, 2])
    (split,) = inputs.parquet_file(tmp_path, 1).splits
    (unread,) = split.read()
    write_files(tmp_path, again)
    os.utime(tmp_path / "0.parquet", (0, 0))
    for read in (lambda: list(split.read()), lambda: decode(unread)):
        with pytest.raises(OSError, match="0.parquet: it has changed"):
            read()
