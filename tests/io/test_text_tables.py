"""What `saveAsCsvFile` and `saveAsJsonFile` write, as we and other libraries read it."""

import json
import math
import os
from collections import namedtuple
from datetime import UTC, date, datetime
from decimal import Decimal

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pytest

from colspark import JobFailed, Row

TEXTS = ["oak", 'a "b", c;d', " é\t😀 ", "two\r\nlines\\", "\ufeffNA"]
NUMBERS = [2.0, 0.1 + 0.2, -1e300, 5e-324, None]
RECORDS = [
    {"text": text, "n": 2**62 - i, "x": x, "ok": i < 2}
    for i, (text, x) in enumerate(zip(TEXTS, NUMBERS, strict=True))
]


def test_csv_reads_back_everywhere(any_sc, tmp_path):
    records = [{**r, "day": date(9999, 1, 2), "at": datetime(2024, 1, 2, 3, 4, 5, 6)} for r in RECORDS]
    any_sc.parallelize(records, 7).saveAsCsvFile(out := tmp_path / "out")
    assert repr([row.asDict() for row in any_sc.csvFile(out).collect()]) == repr(records)
    kinds = {"x": pl.Float64}
    assert pl.read_csv(out / "*.csv", try_parse_dates=True, schema_overrides=kinds).to_dicts() == records
    assert pa.table(duckdb.sql(f"""from read_csv('{out}/*.csv', escape = '"')""")).to_pylist() == records


def test_json_reads_back_everywhere(any_sc, tmp_path):
    for name, records in [("flat", RECORDS), ("nested", [{**r, "in": {"ns": [r["n"]]}} for r in RECORDS])]:
        any_sc.parallelize(records * 50, 2).saveAsJsonFile(out := tmp_path / name)
        assert repr([row.asDict() for row in any_sc.jsonFile(out).collect()]) == repr(records * 50)
        assert ds.dataset(out, format="json").to_table().to_pylist() == records * 50
        assert pl.scan_ndjson(out).collect().to_dicts() == records * 50
        assert pa.table(duckdb.read_json(f"{out}/*.json")).to_pylist() == records * 50


def test_csv_with_types_and_a_null_value_is_exact(sc, tmp_path):
    rows = [
        Row(zip="007", cost=Decimal("1.50"), at=datetime(2024, 1, 2, tzinfo=UTC)),
        Row(zip="", cost=None, at=None),
        Row(zip=None, cost=None, at=None),
    ]
    saved = sc.parallelize(rows, 2)
    saved.saveAsCsvFile(tmp_path / "out", compression="gzip", sep="-", nullValue="NULL")
    found = sc.csvFile(tmp_path / "out", sep="-", nullValues="NULL", types=saved.toArrow().schema).collect()
    assert (found, str(found[0].cost)) == (rows, "1.50")


@pytest.mark.parametrize("rows", [[(1,), (None,), (2,)], [(None, None), (1, 2)], [("a;b",), ("c;d",)]])
def test_csv_loses_no_row_and_invents_no_column(sc, tmp_path, rows):
    sc.parallelize(rows, 1).saveAsCsvFile(tmp_path / "out", header=False)
    assert sc.csvFile(tmp_path / "out", header=False).collect() == rows


@pytest.mark.parametrize("form", ["Csv", "Json"])
def test_floats_that_are_not_finite_read_back(sc, tmp_path, form):
    numbers = [math.nan, math.inf, -math.inf, -0.0] * 50
    getattr(sc.parallelize([(x,) for x in numbers], 1), f"saveAs{form}File")(tmp_path / "out")
    assert repr(getattr(sc, f"{form.lower()}File")(tmp_path / "out").keys().collect()) == repr(numbers)


def test_no_rows_make_one_part(sc, tmp_path):
    sc.range(0, numSlices=3).saveAsCsvFile(tmp_path / "csv", pa.schema({"a": pa.int8(), "b,": pa.int8()}))
    assert (tmp_path / "csv/part-00000.csv").read_text() == '"a","b,"\n'
    sc.emptyRDD().saveAsJsonFile(tmp_path / "json", "gzip")
    assert sorted(os.listdir(tmp_path / "json")) == ["_SUCCESS", "part-00000.json.gz"]
    assert sc.csvFile(tmp_path / "csv").count() == sc.jsonFile(tmp_path / "json").count() == 0


def test_json_takes_rows_that_are_not_alike(sc, tmp_path):
    point = namedtuple("Point", "x y")
    rows = [
        7,
        (1, (2, point(3, b"\xff"))),
        Row(d=date.min, c=Decimal("1.50")),
        {"v": np.ones(1), 1: "\udc00"},
    ]
    sc.parallelize(rows, 1).saveAsJsonFile(tmp_path / "out")
    assert sc.textFile(tmp_path / "out").map(json.loads).collect() == [
        {"value": 7},
        {"_1": 1, "_2": [2, {"x": 3, "y": "/w=="}]},
        {"d": "0001-01-01", "c": "1.50"},
        {"v": [1.0], "1": "\udc00"},
    ]


@pytest.mark.parametrize(
    "form, rows, options, message",
    [
        ("Csv", [{"a": [1]}], {}, "CSV cannot hold .* column 'a'"),
        ("Csv", [1, "a"], {}, "do not fit one schema"),
        ("Csv", [{"a": 1, "b": 2}, {"b": 2, "a": 1}], {"header": False}, "another order"),
        ("Csv", [1], {"nullValue": "a,b"}, "nullValue cannot hold sep"),
        ("Json", [{"a": {1}}], {}, "JSON cannot hold the set"),
        ("Json", [Row("a", "a")(1, 2)], {}, "cannot repeat a key"),
        ("Json", [1], {"compression": "zip"}, "Unknown compression 'zip'"),
    ],
)
def test_what_would_not_read_back_is_refused(sc, tmp_path, form, rows, options, message):
    with pytest.raises((JobFailed, ValueError), match=message):
        getattr(sc.parallelize(rows, 2), f"saveAs{form}File")(tmp_path / "out", **options)
    assert os.listdir(tmp_path) == []
